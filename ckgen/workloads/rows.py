"""From the named cells of a table's row to its problem."""

from collections.abc import Mapping
from itertools import product

from ckgen.errors import Error, either, quoted
from ckgen.hardware.dtypes import DTYPES, FP4, U4, DType
from ckgen.workloads import aiter, rocblas
from ckgen.workloads.calls import (
    blas_layout,
    gemm_problem,
    input_types,
    take_d_for_c,
    trsm_problem,
)
from ckgen.workloads.epilogues import NO_EPILOGUE, PLAIN_B, SCALES_IN_ALPHA, Epilogue, switched, written
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import GemmProblem, Problem, Shape, TrsmProblem
from ckgen.workloads.scales import are_arguments

_IS_TRSM: Mapping[str, bool] = {
    "gemm": False,
    "batched_gemm": False,
    "matmul": False,
    "grouped_gemm": False,
    "trsm": True,
}
_LAYOUTS = {"".join(letters): "".join(letters).upper() for letters in product("rc", repeat=3)}
_ORDERS = {
    spelling + ending: spelling[0].upper()
    for spelling in ("r", "c", "row", "col", "column")
    for ending in ("", "major", "_major", "-major", " major")[: 1 if len(spelling) == 1 else None]
}
_NO_SCALES = ("none", "0", "false", "no", "-")
# What `scales` stands for, as scale_a and scale_b.
_SCALES = {"tensor": ("tensor", "tensor"), "row": ("row", "column"), "block": ("1x128", "128x128"), "mx": ("mx", "mx")}


def problem_of_row(fields: Fields, file_name: str = "") -> Problem:
    """`fields` has a type. `file_name` is in lower case."""
    a_type = fields.text("a_type", fields.values.get("q_dtype_w") or fields.values.get("dtype"))
    name = next(name for name in ("a_type", "q_dtype_w", "dtype") if name in fields)
    if _is_trsm(fields):
        return _trsm(fields, fields.dtype(name))
    a, b = fields.operand_type(name), fields.operand_type("q_dtype_w" if "q_dtype_w" in fields else "b_type", a_type)
    if a == b and not a.outputs:
        remedy = " Give A's type as dtype, and this one as b_type." * (a == U4)
        raise NotTunable(f"ckgen has no GEMM from {a}.{remedy}")
    _take_scales(fields, a, b)
    return _gemm(fields, a, b, file_name)


def _take_scales(fields: Fields, a: DType, b: DType) -> None:
    """`scales` and `group_size` are short for scale_a and scale_b."""
    stated = {}
    if (kind := fields.text("scales", "none")) not in _NO_SCALES:
        if kind not in _SCALES:
            raise NotTunable(f"scales is {quoted(kind)}; ckgen has {either(_SCALES)}.")
        stated = dict(zip(("scalea", "scaleb"), _SCALES[kind], strict=True))
        if a.bits == 16 > b.bits:
            del stated["scalea"]  # only the weights are quantised
    if (size := fields.text("group_size", "none")) not in _NO_SCALES:
        # Checkpoints write -1 for all of k.
        group = fields.integer("k") if size == "-1" else fields.integer("group_size")
        if b == U4 and (group in (32, 64, 128) or group >= fields.integer("k")):
            stated["scaleb"] = f"1x{group}" if group in (32, 64, 128) else "column"
        elif (b, group) != (FP4, 32):
            raise NotTunable(f"group_size is {size}; ckgen has 32, 64, 128 or all of k, for a b_type of u4.")
    for name, kind in stated.items():
        if fields.values.setdefault(name, kind) != kind:
            raise Error(f"scale_{name[-1]} is {quoted(fields.text(name))}, and another column says {kind}. Keep one.")


def _is_trsm(fields: Fields) -> bool:
    if "function" in fields and fields.text("function") != "matmul":
        if not (function := rocblas.FUNCTION.fullmatch(fields.text("function"))):
            raise NotTunable(f"{quoted(fields.text('function'))} is not a GEMM or TRSM that ckgen has.")
        return function["op"] == "trsm"
    if "op" in fields or not any(name in fields for name in ("side", "uplo", "diag")):
        return fields.choice("op", _IS_TRSM, "gemm")
    # TRMM has an ldc, and SYMM a beta.
    if any(name in fields for name in ("k", "ldc", "beta")):
        raise NotTunable("The row has a triangle, and k, ldc or beta. If it is a TRSM, say so in an op column.")
    fields.assumed.append("A row with side, uplo or diag is a TRSM, which is column-major.")
    return True


def _trsm(fields: Fields, dtype: DType) -> TrsmProblem:
    if set(fields.text("layout", "c")) != {"c"} or any(
        _ORDERS.get(fields.text(f"{x}_layout", "c")) != "C" for x in "ab"
    ):
        raise NotTunable("A TRSM's row is column-major. Leave its layout empty.")
    has_other_type = any(fields.dtype(name, dtype.name) != dtype for name in ("b_type", "out_dtype"))
    has_scales = any(fields.text(name, "none") not in _NO_SCALES for name in ("scales", "group_size"))
    if has_scales or are_arguments(fields):
        raise NotTunable("ckgen's TRSM has no scales.")
    if has_other_type or _epilogue(fields, dtype, "row") != NO_EPILOGUE or _beta(fields):
        raise NotTunable("ckgen's TRSM has one type, and no epilogue or beta.")
    return trsm_problem(fields, dtype, default_uplo="l")


def _take_groups(fields: Fields) -> None:
    """They are counted by `experts`, or by `batch` in a row that says that it is grouped."""
    if fields.text("experts", "0") != "0":
        if fields.integer("batch", 1) != 1:
            raise Error("The row has both experts and batch. Keep the one that counts its groups.")
        fields.values["batch"] = str(fields.integer("experts"))
        fields.assumed.append("With experts, m counts the rows of all the experts together.")
    elif fields.text("op", "") != "grouped_gemm" and "groups_along" not in fields:
        return
    if "transa" in fields:
        raise NotTunable("A grouped row has a layout such as RCR, and no transA or transB.")
    fields.values.setdefault("groups_along", "m")


def _gemm(fields: Fields, a: DType, b: DType, file_name: str) -> GemmProblem:
    layout, dtype = _layout(fields), b if b.bits > a.bits else a
    if "transa" not in fields:
        fields.values["weights"] = "b"
    _take_groups(fields)
    if "out_dtype" in fields:
        first, *others = fields.text("out_dtype").replace(",", " ").split() or [""]
        fields.values["out_dtype"] = fields.values["c_type"] = first if len(others) == 1 else fields.text("out_dtype")
        fields.dtype("out_dtype")  # so that an error names this column
        if others:
            fields.values["c2_type"] = others[0]
    elif "dtype" in fields and fields.operand_type("dtype") not in (a, dtype):
        fields.values.setdefault("c_type", fields.text("dtype"))
    take_d_for_c(fields)
    if aiter.is_scaled(fields, file_name, dtype):
        out_dtype, epilogue = aiter.scaled(fields, file_name)
    else:
        is_scaled_integer = dtype.is_integer and are_arguments(fields)
        usual = DTYPES["bf16"] if is_scaled_integer or not dtype.outputs else dtype.default_output
        out_dtype = fields.dtype("c_type", usual.name)
        epilogue = _epilogue(fields, out_dtype, "column" if "transa" in fields else "row")
    fields.values["beta"] = str(_beta(fields))
    dtype, b_dtype = input_types(fields, a, b)
    problem = gemm_problem(fields, dtype, out_dtype, layout, epilogue, b_dtype)
    if "c2_type" in fields and not problem.c2:
        raise Error("out_dtype gives two types, and the epilogue has one output. Give one type.")
    return problem


def _beta(fields: Fields) -> float:
    return float(fields.is_on("beta")) if fields.text("beta", "") in ("true", "false") else fields.real("beta", 0)


def _layout(fields: Fields) -> str:
    has_orders = any(f"{matrix}_layout" in fields for matrix in "abc")
    if "transa" in fields or "transb" in fields:
        if "transa" not in fields or "transb" not in fields or "layout" in fields or has_orders:
            raise Error("Give both transA and transB, as in a column-major BLAS, or a layout column, such as RCR.")
        fields.assumed.append("With transA and transB, the matrices are column-major, as in BLAS.")
        return blas_layout(fields)
    if fields.text("layout", "") in ("rr", "rc", "cr", "cc"):
        fields.values["layout"] += "r"
    layout = fields.choice("layout", _LAYOUTS, "rcr")
    stated = "".join(
        fields.choice(f"{x}_layout", _ORDERS, order.lower()) for x, order in zip("abc", layout, strict=True)
    )
    if "layout" in fields and stated != layout:
        raise Error(f"layout is {layout}, and the matrices' own columns say {stated}. Keep one.")
    return stated


def _epilogue(fields: Fields, out_dtype: DType, bias_shape: Shape) -> Epilogue:
    if fields.is_on("scaleab"):
        fields.assumed.append(SCALES_IN_ALPHA)
    if fields.is_on("bpreshuffle"):
        fields.assumed.append(PLAIN_B)
    by_switches = switched(fields, out_dtype, bias_shape)
    if "epilogue" not in fields:
        if "d" in fields:
            raise NotTunable("d describes an epilogue's operands, and the row has none. Rename the column.")
        return by_switches
    if by_switches != NO_EPILOGUE:
        raise Error("The row has an epilogue beside bias, activation or scales. Write those into the epilogue.")
    operands = [operand.partition(":") for operand in fields.text("d", "").replace(",", " ").split()]
    expression = "acc" if fields.text("epilogue") == "none" else fields.text("epilogue")
    return written(expression, [(shape, type_name or out_dtype.name) for shape, _, type_name in operands])
