"""PyTorch's products and triangular solves, as its profiler records their arguments."""

import json
from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

from ckgen.errors import Error, quoted
from ckgen.hardware.dtypes import FP4, DType
from ckgen.integers import ceil_div
from ckgen.workloads.calls import Call, gemm_problem, input_dtype, require_product, trsm_problem
from ckgen.workloads.epilogues import SCALES_IN_ALPHA, fused, written
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import DOperand, Problem, Shape

_MAX_AXES = 64
_C_TYPES = {"signed char": "i8", "int": "i32"}
# The values of c10::ScalarType.
_TYPE_CODES = {
    **{"1": "i8", "3": "i32", "5": "f16", "6": "f32", "7": "f64", "15": "bf16"},
    **{"23": "f8e5m2", "24": "f8e4m3", "25": "f8e5m2fnuz", "26": "f8e4m3fnuz"},
}
# The values of ScalingType that are blocks, as a list of one.
_RECIPES = {"[2]": "1x16", "[3]": "mx", "[4]": "1x128", "[5]": "128x128"}
_BLOCK = 128


class Operator(NamedTuple):
    name: str
    inputs: str  # JSON: the lists of sizes, strides, types and values
    is_in_linear: bool = False


class _Argument(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]  # empty before PyTorch 2.4
    type: str
    value: str  # of a scalar; empty before PyTorch 2.1

    @property
    def is_tensor(self) -> bool:
        return self.type not in ("", "scalar", "scalarlist", "genericlist")


_ABSENT = _Argument((), (), "", "")


def read(operator: Operator) -> Call:
    if operator.name not in OPERATORS:
        raise NotTunable(f"ckgen does not read {quoted(operator.name)}, and it calls no product that ckgen reads.")
    order_of_b = "C" if operator.is_in_linear else "R"
    fields = Fields([("op", operator.name), ("default_order_b", order_of_b), ("weights", "b")])
    try:
        sizes, strides, types, values = json.loads(operator.inputs)
        if not sizes or not types:
            raise NotTunable("The operator has no shapes. Profile with record_shapes=True.")
        arguments = [_argument(*each) for each in zip_longest(sizes, strides or [], types, values or [])]
        return Call.of(OPERATORS[operator.name](fields, arguments), fields)
    except (TypeError, ValueError, IndexError, RecursionError):
        raise Error(f"The arguments of {operator.name} are not those that ckgen knows.") from None


def _argument(sizes: Any, strides: Any, type_name: Any, value: Any) -> _Argument:
    type_name = str(type_name or "").lower()
    if type_name == "tensorlist":
        # Only scales come in lists, and a second one is of a block format.
        sizes, strides, type_name = sizes[0] if len(sizes) == 1 else [0], [], "float"
    if len(sizes or []) > _MAX_AXES or any(type(each) is not int for each in [*(sizes or []), *(strides or [])]):
        raise ValueError
    return _Argument(sizes or [], strides or [], _C_TYPES.get(type_name, type_name), str(value or "").lower())


def _take_matrix(fields: Fields, name: str, tensor: _Argument, batch: int = 1) -> str:
    """Returns its order."""
    *leading, rows, columns = tensor.sizes
    fields.values[f"{name}_type"] = tensor.type
    if prod(leading) == 1:
        fields.values[f"stride_{name}"] = "0"
    if len(tensor.strides) != len(tensor.sizes):
        fields.assumed.append(
            "The matrices are packed and row-major, but a linear layer's B; the trace has no strides."
        )
        return fields.text(f"default_order_{name}", "R")
    *steps, down, along = tensor.strides
    fits = {"R": along == 1 and (down >= columns or rows == 1), "C": down == 1 and (along >= rows or columns == 1)}
    if not any(fits.values()):
        fields.assumed.append("A matrix in neither order is copied to a row-major one, as PyTorch does.")
        return "R"
    order = "R" if fits["R"] else "C"
    fields.values[f"ld{name}"] = str(max(down, columns) if order == "R" else max(along, rows))
    if list(leading) == [batch] and batch > 1:
        fields.values[f"stride_{name}"] = str(steps[0])
    return order


def _take_product(fields: Fields, a: _Argument, b: _Argument, out: _Argument) -> tuple[DType, str]:
    """Returns the input type and the layout."""
    (*leading, m, k), (*leading_of_b, rows_of_b, n) = a.sizes, b.sizes
    if k != rows_of_b or leading != leading_of_b or len(leading) > 1:
        raise NotTunable("The sizes of A and B do not fit each other.")
    batch = prod(leading)
    fields.values |= {"batch": str(batch), "m": str(m), "n": str(n), "k": str(k)}
    layout = _take_matrix(fields, "a", a, batch) + _take_matrix(fields, "b", b, batch)
    if out.is_tensor and list(out.sizes) == [*leading, m, n]:
        layout += _take_matrix(fields, "c", out, batch)
    dtype = input_dtype(fields.operand_type("a_type"), fields.operand_type("b_type"))
    if dtype.name == "f32":
        fields.assumed.append("f32 is not tf32; a trace does not say whether that is allowed.")
    return dtype, layout.ljust(3, "R")


def _out_dtype(fields: Fields, stated: _Argument, usual: DType) -> DType:
    if stated.type == "scalar":
        fields.values["out_dtype"] = stated.value
        fields.values["c_type"] = fields.choice("out_dtype", _TYPE_CODES)
    return fields.dtype("c_type", usual.name)


def _out(arguments: Sequence[_Argument], inputs: int) -> _Argument:
    return arguments[-1] if len(arguments) > inputs and arguments[-1].is_tensor else _ABSENT


def _mm(fields: Fields, arguments: list[_Argument]) -> Problem:
    a, b, stated, *_ = *arguments, _ABSENT
    dtype, layout = _take_product(fields, a, b, _out(arguments, 2))
    usual = dtype.sum if fields.text("op") == "aten::_int_mm" else dtype
    return gemm_problem(fields, dtype, _out_dtype(fields, stated, usual), layout)


def _addmm(fields: Fields, arguments: list[_Argument]) -> Problem:
    addend, a, b, *rest = arguments
    is_in_place, scalars = fields.text("op").endswith("_"), [each for each in rest if not each.is_tensor]
    dtype, layout = _take_product(fields, a, b, addend if is_in_place else _out(arguments, 3))
    activation = "{0}"
    if fields.text("op") == "aten::_addmm_activation":
        # On a GPU this is cuBLASLt's or hipBLASLt's GELU.
        activation = "gelu_tanh({0})" if _flag(scalars.pop()) else "relu({0})"
    *stated, beta, alpha = scalars
    if not beta.value:
        fields.assumed.append("beta is 1; the trace has no values.")
    fields.values |= {"beta": beta.value or "1", "alpha": alpha.value or "1"}
    require_product(fields)

    epilogue, shape = fused(activation=activation), _addend_shape(addend, fields)
    if (scale := fields.real("beta", 1)) and shape != "full" and not is_in_place:
        fields.values["beta"] = "0"
        expression = activation.format("acc + d0" if scale == 1 else f"acc + {scale} * d0")
        epilogue = written(expression, [(shape, addend.type)])
    return gemm_problem(fields, dtype, _out_dtype(fields, stated[0] if stated else _ABSENT, dtype), layout, epilogue)


def _addend_shape(addend: _Argument, fields: Fields) -> Shape:
    """PyTorch copies a full one to C."""
    varies = [size > 1 and stride != 0 for size, stride in zip_longest(addend.sizes, addend.strides)]
    in_batch, down, along = [False, False, False, *varies][-3:]
    is_whole = list(addend.sizes[-2:]) == [fields.integer("m"), fields.integer("n")] and 0 not in addend.strides[-2:]
    if in_batch or (is_whole and fields.integer("batch") == 1) or (down and along):
        return "full"
    return "column" if down else "row" if along or list(addend.sizes) == [fields.integer("n")] else "scalar"


def _of_values(matrix: _Argument, axis_of_k: int) -> _Argument:
    """PyTorch counts fp4 in pairs."""
    if not matrix.type.endswith("_x2"):
        return matrix
    sizes = [size * (1 + (axis == axis_of_k)) for axis, size in enumerate(matrix.sizes)]
    strides = [stride * (1 + (axis != axis_of_k)) for axis, stride in enumerate(matrix.strides)]
    return matrix._replace(sizes=sizes, strides=strides)


def _blocks_of(scale: _Argument, sizes: Sequence[int], rows: int, k: int) -> str:
    """`sizes` are the scale's, with the rows of A or the columns of B first."""
    if "e8m0" in scale.type:
        return "mx"
    blocks = ceil_div(k, _BLOCK)
    kinds = {(ceil_div(rows, _BLOCK), blocks): "128x128", (rows, blocks): "1x128"}
    if scale.type != "float" or tuple(sizes) not in kinds:  # type: ignore[comparison-overlap]
        raise NotTunable("The scales are of blocks that ckgen lacks; it has 1x128, 128x128 and MX.")
    return kinds[sizes[0], sizes[1]]


def _vectors(fields: Fields, scale_a: _Argument, scale_b: _Argument, m: int, n: int) -> list[Shape] | None:
    """Those of the scales that are no scalars. None if one is of blocks."""
    vectors: list[tuple[Shape, _Argument, list[int]]] = [("column", scale_a, [m, 1]), ("row", scale_b, [1, n])]
    scales: list[Shape] = []
    for shape, scale, sizes in vectors:
        is_vector = list(scale.sizes) in (sizes, [prod(sizes)])
        if scale.type not in ("", "float") or not (is_vector or prod(scale.sizes) == 1):
            return None
        # One row's scale is a vector still, where the other matrix has one.
        if is_vector and prod(scale_a.sizes) * prod(scale_b.sizes) > 1 and (len(scale.sizes) == 2 or sizes != [1, 1]):
            scales.append(shape)
    if len(scales) < len(vectors):
        fields.assumed.append(SCALES_IN_ALPHA)
    return scales


def _scaled_mm(fields: Fields, arguments: list[_Argument]) -> Problem:
    inputs, recipe_a, recipe_b = 8, _ABSENT, _ABSENT
    if fields.text("op").endswith("_v2"):
        a, b, scale_a, recipe_a, _, scale_b, recipe_b, _, bias, stated, axes, *_ = arguments
        inputs = 12
        if axes.value not in ("", "[]", "[1, 0]"):
            raise NotTunable("contraction_dim is given; ckgen reads only the usual one.")
    elif arguments[3].is_tensor:
        a, b, scale_a, scale_b, bias, _, stated, *_ = arguments
    else:  # before PyTorch 2.5
        a, b, bias, stated, scale_a, scale_b, *_ = arguments
    a, b = _of_values(a, 1), _of_values(b, 0)
    dtype, layout = _take_product(fields, a, b, _out(arguments, inputs))
    (m, k), n = a.sizes, b.sizes[1]
    vectors = None
    if recipe_a.value in _RECIPES and recipe_b.value in _RECIPES:
        fields.values |= {"scalea": _RECIPES[recipe_a.value], "scaleb": _RECIPES[recipe_b.value]}
    elif dtype == FP4 or (vectors := _vectors(fields, scale_a, scale_b, m, n)) is None:
        fields.values["scalea"] = _blocks_of(scale_a, scale_a.sizes, m, k)
        fields.values["scaleb"] = _blocks_of(scale_b, scale_b.sizes[::-1], n, k)
    addend = DOperand(fields.dtype("bias_type", bias.type), "row") if bias.is_tensor else None
    out_dtype = _out_dtype(fields, stated, dtype.default_output if dtype == FP4 else dtype)
    return gemm_problem(fields, dtype, out_dtype, layout, fused(vectors or (), addend))


def _packed_mm(fields: Fields, arguments: list[_Argument]) -> Problem:
    """How int4 weights are stored differs from device to device, so their scales give n."""
    a, weights, third, *others = arguments
    m, k = a.sizes
    if "int8" in fields.text("op"):
        n, columns = weights.sizes[0], {"b_type": "i8", "scaleb": "column"}
    else:
        groups, n = others[0].sizes[:2]
        group = int(third.value or k // max(groups, 1))
        if group not in (32, 64, 128) and groups > 1:
            raise NotTunable(f"The group size is {group}; ckgen has 32, 64, 128 or all of k.")
        columns = {"b_type": "u4", "scaleb": f"1x{group}" if group in (32, 64, 128) else "column"}
    fields.values |= {"m": str(m), "n": str(n), "k": str(k), **columns}
    layout, dtype = _take_matrix(fields, "a", a) + "CR", fields.dtype("a_type")
    return gemm_problem(fields, dtype, dtype, layout, b_dtype=fields.operand_type("b_type"))


def _flag(argument: _Argument) -> bool:
    if not argument.value:
        raise NotTunable("The trace has no values of flags. Profile with PyTorch 2.1 or later.")
    return Fields([("flag", argument.value)]).is_on("flag")


def _solve(fields: Fields, arguments: list[_Argument]) -> Problem:
    is_upper, second, is_unit = map(_flag, arguments[2:5])
    if fields.text("op") == "aten::triangular_solve":
        (b, a), is_left, is_transposed = arguments[:2], True, second
    else:
        (a, b), is_left, is_transposed = arguments[:2], second, False
    *leading, m, n = b.sizes
    if list(a.sizes[-2:]) != [m if is_left else n] * 2:
        raise NotTunable("The sizes of A and B do not fit each other.")
    pairs = zip_longest(reversed(leading), reversed(a.sizes[:-2]), fillvalue=1)
    batch = prod(other if size == 1 else size for size, other in pairs)
    # A row-major matrix is the transpose of a column-major one. The result is new, so only B's order counts.
    is_a_turned, is_b_turned = _take_matrix(fields, "a", a, batch) == "R", _take_matrix(Fields([]), "b", b) == "R"
    fields.values |= {
        "batch": str(batch),
        "m": str(n if is_b_turned else m),
        "n": str(m if is_b_turned else n),
        "side": "rl"[is_left != is_b_turned],
        "uplo": "lu"[is_upper != is_a_turned],
        "transa": "nt"[is_transposed ^ is_a_turned ^ is_b_turned],
        "diag": "nu"[is_unit],
    }
    return trsm_problem(fields, fields.dtype("a_type"), "l")


OPERATORS: dict[str, Callable[[Fields, list[_Argument]], Problem]] = {
    f"aten::{name}": reader
    for reader, names in (
        (_mm, "mm bmm _int_mm"),
        (_addmm, "addmm addmm_ baddbmm baddbmm_ _addmm_activation"),
        (_scaled_mm, "_scaled_mm _scaled_mm_v2"),
        (_packed_mm, "_weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu"),
        (_packed_mm, "_weight_int4pack_mm_with_scales_and_zeros"),
        (_solve, "linalg_solve_triangular triangular_solve"),
    )
    for name in names.split()
}
