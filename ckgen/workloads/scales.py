"""A problem's stored types and scales, placed as the call that has them places them."""

from dataclasses import replace
from typing import Literal

from ckgen.errors import either, quoted
from ckgen.hardware.dtypes import DTYPES, FP4, U4, DType
from ckgen.ops.gemm.scales import with_scales
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.fields import Illegal
from ckgen.spec.gemm.operands import compute_type, with_operands
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, MX, U4_SCALES, Scale, Scales, Types
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import DOperand, GemmProblem, GroupedProblem, Shape, Storage

Kind = Scale | Literal["tensor", "vector"] | None  # a vector has one scale for each row of A, or column of B

_OWN: dict[str, Kind] = {"tensor": "tensor", "row": "vector", "column": "vector"}
_OWN |= {str(each): each for each in (BY_BLOCK, *U4_SCALES, MX)}
# hipBLASLt's two orders of MX scales, and cuBLASLt's modes.
_BLOCKS: dict[str, Kind] = {"3": MX, "1001": MX, "vec32_ue8m0": MX, "vec128_32f": BY_ROW, "blk128x128_32f": BY_BLOCK}
_CHUNK_WEIGHTS = 32  # `pack_weights` pads a line to a multiple


def _kind(fields: Fields, matrix: str) -> Kind:
    name = f"scale{matrix}"
    mode = fields.text(name, "0")
    if mode in ("v", "2", "vector", "outer_vec_32f"):
        return "vector"
    if mode in ("", "s", "1", "scalar", "scalar_32f", "true") or "." in mode or fields.is_on(f"amax{name}"):
        return "tensor"
    if mode not in (*_OWN, *_BLOCKS, "0", "false", "none"):
        raise NotTunable(f"scale_{matrix} is {quoted(mode)}; ckgen has {either(_OWN)}.")
    return (_OWN | _BLOCKS).get(mode)


def are_arguments(fields: Fields) -> bool:
    """Whether they are read as `scale_a` and `scale_b`. A library's scalars and vectors alone are not."""
    return any(fields.text(f"scale{matrix}", "") in (*_OWN, *_BLOCKS) for matrix in "ab")


def library_scales(fields: Fields) -> list[Kind]:
    """Of A and B, where they go to alpha and to the epilogue."""
    return [None if are_arguments(fields) else _kind(fields, matrix) for matrix in "ab"]


def kind_of(fields: Fields, matrix: str, stored: DType) -> Kind:
    """The scales that `library_scales` leaves."""
    stated = _kind(fields, matrix)
    kind = stated if are_arguments(fields) else None
    if stored.bits == 4 and f"scale{matrix}" not in fields:
        kind = BY_ROW if stored == U4 else MX
        fields.assumed.append(f"{stored} has scales of {kind}, since none are stated.")
    return kind


def _in_main_loop(b: DType, kinds: tuple[Kind, Kind]) -> Scales:
    """It reads one scale for all of k as a block's, again and again."""
    of_a, of_b = (BY_ROW if isinstance(kind, str) else kind for kind in kinds)
    return Scales(of_a, BY_BLOCK if kinds[1] == "tensor" and b != U4 else of_b)


def objection(a: DType, b: DType, kinds: tuple[Kind, Kind]) -> str:
    """Why no call has these operands, or nothing."""
    scales = _in_main_loop(b, kinds)
    if not a.outputs and a == b:
        return f"ckgen has no GEMM from {a}."
    if not compute_type(a, b, scales):
        return f"A is {a} and B is {b}; ckgen multiplies inputs of one type, or f16 or bf16 by narrower weights."
    try:
        with_operands(Types(a, a.default_output).stored_as(a, b), scales)
    except Illegal as illegal:
        return str(illegal)
    return "A is f4e2m1, which needs an MX scale beside it." if a == FP4 and MX not in scales else ""


def _in_epilogue(problem: GemmProblem, kinds: tuple[Kind, Kind]) -> GemmProblem | None:
    """As `ckgen.gemm` lowers them. None where it leaves them to the main loop."""
    has_index = isinstance(problem, GroupedProblem) and problem.index != "none"
    if problem.beta_nonzero or problem.b_type.bits == 4 or (has_index and kinds[0] == "vector"):
        return None
    given: list[tuple[str, Kind, Shape]] = [("scale_a", kinds[0], "column"), ("scale_b", kinds[1], "row")]
    given = [each for each in given + [("scale_b2", kinds[1], "row")] * bool(problem.b2) if each[1]]  # type: ignore[list-item]
    if any(isinstance(kind, Scale) for _, kind, _ in given):
        return None
    scaled = with_scales(parse_epilogue(problem.epilogue or "acc"), [name for name, _, _ in given])
    d = (DOperand(DTYPES["f32"], shape if kind == "vector" else "scalar") for _, kind, shape in given)
    return replace(problem, epilogue=scaled.text, d=(*d, *problem.d)) if scaled else None


def _by_shape(problem: GemmProblem, of_a: Kind, of_b: Kind) -> tuple[Kind, Kind]:
    """A call knows a scale by its shape, in which a single block is a tensor's or a vector's."""
    if problem.b_type.bits == 4:
        return of_a, of_b
    if problem.n == 1 and of_b in (BY_ROW, "vector"):
        of_b = BY_BLOCK if of_b == BY_ROW else "tensor"
    if problem.k <= BY_ROW.k:
        of_a, of_b = ("vector" if kind == BY_ROW else kind for kind in (of_a, of_b))
        of_b = "tensor" if of_b == BY_BLOCK and problem.n <= BY_BLOCK.rows else of_b
    return "tensor" if of_a == "vector" and problem.m == 1 else of_a, of_b


def _packed(b: Storage, n: int, k: int) -> Storage:
    if b.order == "C" and b.ld % _CHUNK_WEIGHTS == b.stride % _CHUNK_WEIGHTS == 0:
        return b
    ld = k + -k % _CHUNK_WEIGHTS
    return Storage("C", ld, b.stride and n * ld)


def _with_four_bits(p: GemmProblem) -> GemmProblem:
    if FP4 in (p.dtype, p.b_type) and p.k % 2:
        raise NotTunable(f"k is {p.k}, and f4e2m1 comes in pairs. Make it even.")
    if p.dtype == FP4 and (p.layout[0] != "R" or p.lda % 2 or p.stride_a % 2):
        raise NotTunable("A is f4e2m1, so ckgen needs it row-major, with even strides.")
    if p.b_type.bits > 4:
        return p
    b, b2 = _packed(Storage(p.layout[1], p.ldb, p.stride_b), p.n, p.k), p.b2 and _packed(p.b2, p.n, p.k)
    return replace(p, layout=p.layout[0] + b.order + p.layout[2], ldb=b.ld, stride_b=b.stride, b2=b2)


def scaled(problem: GemmProblem, kinds: tuple[Kind, Kind]) -> GemmProblem:
    """`kinds` are those of its own A and B, to which there is no `objection`."""
    if not any(kinds):
        return problem
    problem, kinds = _with_four_bits(problem), _by_shape(problem, *kinds)
    if lowered := _in_epilogue(problem, kinds):
        return lowered
    if isinstance(problem, GroupedProblem) and not problem.cuts_rows:
        raise NotTunable("With groups along k, ckgen has only the scales that an epilogue applies.")
    return replace(problem, scales=_in_main_loop(problem.b_type, kinds))
