"""From a call's fields to a legal problem: the rules that all formats share."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from ckgen.errors import quoted
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.instance import INDICES
from ckgen.spec.trsm.derive import DTYPE_NAMES
from ckgen.workloads.epilogues import NO_EPILOGUE, Epilogue
from ckgen.workloads.fields import MAX_STRIDE, Fields, NotTunable
from ckgen.workloads.problems import GemmProblem, GroupedProblem, Problem, Shape, Storage, TrsmProblem
from ckgen.workloads.scales import kind_of, objection, scaled

# For real types, the conjugate transpose is the transpose.
_TRANSPOSES = {"n": "N", "t": "T", "c": "T"}
_SIDES = {"l": "L", "r": "R", "left": "L", "right": "R"}
_TRIANGLES = {"l": "L", "u": "U", "lower": "L", "upper": "U"}
_DIAGONALS = {"n": "N", "u": "U", "non_unit": "N", "unit": "U"}
_FLIPPED = {"R": "C", "C": "R"}
_TRANSPOSED_SHAPES: dict[Shape, Shape] = {"row": "column", "column": "row"}
_ZERO = re.compile(r"[-+]?[0.,]+(?:e[-+]?\d+)?")
_AROUND_COMPUTE_TYPE = re.compile(r"^(?:c_|(?:cublas_)?compute_)|_pedantic$|_emulated_.*|_r$")
_NARROWING = re.compile(r"(?:f32|32f)_(?:fast_)?(\w+)")

# One file may show a call twice: as it is made, and in a profile or the log of a library below. "own" has no
# second view, and "printed" is a row of a bench's results, which repeats the command above it if there is one.
View = Literal["made", "echoed", "own", "printed"]


@dataclass(frozen=True)
class Call:
    """What one line says."""

    problem: Problem
    assumed: tuple[str, ...]
    count: int = 1
    view: View = "made"
    has_vague_fp8: bool = False

    @classmethod
    def of(cls, problem: Problem, fields: Fields, count: int = 1, view: View = "made") -> "Call":
        return cls(problem, tuple(fields.assumed), count, view, fields.has_vague_fp8)


def require_product(fields: Fields) -> None:
    if _ZERO.fullmatch(fields.text("alpha", "1")):
        raise NotTunable("alpha is 0, so there is nothing to multiply or solve.")


def blas_layout(fields: Fields) -> str:
    """The three letters of a column-major call."""
    transposes = (fields.choice(name, _TRANSPOSES, "n") for name in ("transa", "transb"))
    return "".join("C" if transpose == "N" else "R" for transpose in transposes) + "C"


def take_d_for_c(fields: Fields) -> None:
    """The ROCm libraries read C and write D. ckgen's C is both, and it is the writing that must be fast."""
    for of_c, of_d in (("ldc", "ldd"), ("stride_c", "stride_d"), ("c_type", "d_type")):
        if of_d in fields:
            if fields.values.get(of_c, fields.values[of_d]) != fields.values[of_d]:
                fields.assumed.append(f"{of_d} stands for {of_c}, which differs from it.")
            fields.values[of_c] = fields.values[of_d]


def input_dtype(a: DType, b: DType) -> DType:
    if a != b:
        raise NotTunable(f"A is {a} and B is {b}; ckgen multiplies inputs of one type.")
    return a


def as_computed(fields: Fields, dtype: DType) -> DType:
    """The input type, or tf32 where `compute_type` allows it. Every library's spelling is taken."""
    stated = fields.text("compute_type", "")
    text = _AROUND_COMPUTE_TYPE.sub("", stated)
    if text == "x" or "xf32" in text or "tf32" in text:
        return DTYPES["tf32"] if dtype.name == "f32" else dtype
    if narrowing := _NARROWING.fullmatch(text):
        if dtype.size > 1 and narrowing[1] not in (dtype.name, "16" + dtype.name.removesuffix("16")):
            raise NotTunable(f"compute_type is {quoted(stated)}; ckgen does not convert {dtype} to multiply it.")
    elif text:
        wanted = Fields([("compute_type", f"r_{text}" if text[0].isdecimal() else text)]).dtype("compute_type")
        if wanted.bits > dtype.sum.bits:
            raise NotTunable(f"compute_type is {quoted(stated)}; ckgen sums products of {dtype} in {dtype.sum}.")
        if wanted != dtype.sum:
            fields.assumed.append(f"Products of {dtype} are summed in {dtype.sum}, not {wanted}.")
    return dtype


def input_types(fields: Fields, a: DType, b: DType) -> tuple[DType, DType | None]:
    """A's as computed, and B's if it is another."""
    wider = as_computed(fields, a if a.bits >= b.bits else b)
    return (wider, None) if a == b else (a, b)


def guess_interleaving(fields: Fields, layout: str) -> None:
    """For a batch whose strides are not recorded. A leading dimension with room for it all is taken to span it."""
    batch, m, n, k = _sizes(fields, "m", "n", "k")
    for matrix, order, (rows, columns) in zip("abc", layout, ((m, k), (k, n), (m, n)), strict=True):
        run_length = columns if order == "R" else rows
        if batch > 1 and fields.integer(f"ld{matrix}", 0) >= batch * run_length:
            fields.values[f"stride_{matrix}"] = str(run_length)
            fields.assumed.append("Where a leading dimension has room for the whole batch, it is interleaved.")


def take_pointer_arrays(fields: Fields, layout: str) -> None:
    """Their matrices lie anywhere. Padding alone may leave room for a small batch, which therefore says nothing."""
    if fields.integer("batch", 1) >= 8:
        guess_interleaving(fields, layout)


def gemm_problem(
    fields: Fields,
    dtype: DType,
    out_dtype: DType,
    layout: str,
    epilogue: Epilogue = NO_EPILOGUE,
    b_dtype: DType | None = None,
) -> GemmProblem:
    """The arguments speak of the call as it was logged, whichever order its C has."""
    graph = parse_epilogue(epilogue.expression or "acc")
    out_dtype2 = fields.dtype("c2_type", out_dtype.name) if len(graph.outputs) > 1 else None
    b_dtype = b_dtype or dtype
    kinds = kind_of(fields, "a", dtype), kind_of(fields, "b", b_dtype)
    # With two types or with scales of their own, only one of the matrices can be ckgen's b.
    weights = ""
    if b_dtype != dtype or any(kinds):
        objections = {"a": objection(b_dtype, dtype, kinds[::-1]), "b": objection(dtype, b_dtype, kinds)}
        is_a = layout[2] == "C" and (not objections["a"] or bool(objections["b"]))
        weights = fields.choice("weights", {"a": "a", "b": "b"}, "a" if is_a else "b")
        if objections[weights]:
            raise NotTunable(objections[weights])
    if weights == "a":
        dtype, b_dtype, kinds = b_dtype, dtype, kinds[::-1]
    for output in (out_dtype, out_dtype2):
        if output and output.name not in dtype.outputs:
            raise NotTunable(f"ckgen has no GEMM from {dtype} to {output}.")
    batch, m, n, k = _sizes(fields, "m", "n", "k")
    # A log of a row-major call has its groups along n. Only the matrix that lacks that axis is each group's own.
    axis = fields.choice("groups_along", {each: each for each in "mnk"}) if "groups_along" in fields else ""
    of_a, of_b, of_c = (batch if axis in ("", lacking) else 1 for lacking in "nmk")
    if axis == "n" and layout[2] == "R":
        raise NotTunable("groups_along is n. Use m or k.")
    a = _storage(fields, "a", layout[0], of_a, m, k)
    b = _storage(fields, "b", layout[1], of_b, k, n)
    c = _storage(fields, "c", layout[2], of_c, m, n, is_output=True)
    d, b2, c2 = epilogue.d, None, None
    if out_dtype2:
        order = _FLIPPED[c.order] if fields.choice("transc2", _TRANSPOSES, "n") == "T" else c.order
        c2 = _storage(fields, "c2", order, of_c, m, n, is_output=True) if "ldc2" in fields else c
    # A log of a row-major call has the second B as a second A.
    has_second_a = c.order == "C" and "lda2" in fields
    if graph.products > 1 and has_second_a:
        b2 = _turned(_storage(fields, "a2", a.order, of_a, m, k))
    elif graph.products > 1:
        b2 = _storage(fields, "b2", b.order, of_b, k, n) if "ldb2" in fields else b
    can_turn = c.order == "C" and (has_second_a or not b2) and axis != "m"
    if (weights == "a" and not can_turn) or (weights == "b" and (has_second_a or axis == "n")):
        raise NotTunable(f"The weights are {weights.upper()}, and a second matrix or the groups say otherwise.")
    if can_turn and weights != "b":
        # The same memory holds the row-major transpose of C, which is Bᵀ·Aᵀ.
        m, n = n, m
        a, b, c, c2 = _turned(b), _turned(a), _turned(c), c2 and _turned(c2)
        d = tuple(replace(each, shape=_TRANSPOSED_SHAPES.get(each.shape, each.shape)) for each in d)
    problem = GemmProblem(
        dtype=dtype,
        out_dtype=out_dtype,
        layout=a.order + b.order + c.order,
        batch=batch,
        m=m,
        n=n,
        k=k,
        lda=a.ld,
        ldb=b.ld,
        ldc=c.ld,
        stride_a=a.stride,
        stride_b=b.stride,
        stride_c=c.stride,
        beta_nonzero=fields.real("beta", 0) != 0,
        epilogue=epilogue.expression,
        d=d,
        b2=b2,
        out_dtype2=out_dtype2,
        c2=c2,
        b_dtype=None if b_dtype == dtype else b_dtype,
    )
    index = fields.choice("row_index", {each: each for each in INDICES}, "none")
    if index != "none" and axis in ("", "k"):
        raise NotTunable(f"row_index is {index}, which is for groups along m.")
    return scaled(GroupedProblem.of(problem, "k" if axis == "k" else "m", index) if axis else problem, kinds)


def trsm_problem(fields: Fields, dtype: DType, default_uplo: str) -> TrsmProblem:
    if dtype.name not in DTYPE_NAMES:
        raise NotTunable(f"ckgen's TRSM takes f32 and f64, not {dtype}.")
    batch, m, n = _sizes(fields, "m", "n")
    side = fields.choice("side", _SIDES, "l")
    k = m if side == "L" else n
    a = _storage(fields, "a", "C", batch, k, k)
    b = _storage(fields, "b", "C", batch, m, n, is_output=True)
    return TrsmProblem(
        dtype=dtype,
        side=side,
        uplo=fields.choice("uplo", _TRIANGLES, default_uplo),
        trans=fields.choice("transa", _TRANSPOSES, "n"),
        diag=fields.choice("diag", _DIAGONALS, "n"),
        batch=batch,
        m=m,
        n=n,
        lda=a.ld,
        ldb=b.ld,
        stride_a=a.stride,
        stride_b=b.stride,
    )


def _sizes(fields: Fields, *names: str) -> list[int]:
    sizes = {"batch": fields.integer("batch", 1)} | {name: fields.integer(name) for name in names}
    for name, size in sizes.items():
        if size == 0:
            raise NotTunable(f"{name} is 0, so there is nothing to compute.")
    return list(sizes.values())


def _turned(storage: Storage) -> Storage:
    return storage._replace(order=_FLIPPED[storage.order])


def _storage(
    fields: Fields, matrix: str, order: str, batch: int, rows: int, columns: int, is_output: bool = False
) -> Storage:
    runs, run_length = (rows, columns) if order == "R" else (columns, rows)
    ld = fields.integer(f"ld{matrix}", run_length)
    if ld < run_length:
        fields.assumed.append(f"ld{matrix} is too short, and is raised to the least legal value.")
        ld = run_length
    if batch == 1:
        return Storage(order, ld, 0)

    name, packed = f"stride_{matrix}", runs * ld
    if name not in fields:
        fields.assumed.append("Where no batch stride is given, each matrix follows the one before.")
        return Storage(order, ld, packed)
    stride = fields.integer(name, most=MAX_STRIDE)
    one_after_another = stride >= packed - ld + run_length
    side_by_side = stride >= run_length and (batch - 1) * stride + run_length <= ld
    if is_output and not (one_after_another or side_by_side):
        fields.assumed.append(f"{name} would overlap the outputs, and is raised to a whole matrix.")
        stride = packed
    return Storage(order, ld, stride)
