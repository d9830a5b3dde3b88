"""The epilogues that other libraries state as switches, written as ckgen's expressions."""

from collections.abc import Sequence
from math import isfinite
from typing import NamedTuple, get_args

from ckgen.errors import Error, quoted
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.spec.epilogue import ACTIVATIONS, parse_epilogue
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import DOperand, Shape
from ckgen.workloads.scales import library_scales

ACTIVATION_FORMS = {name: name + "({0})" for name in ACTIVATIONS} | {"swish": "silu({0})", "none": "{0}"}
SCALES_IN_ALPHA = "Scalar scales are part of alpha."
PLAIN_B = "B is a plain matrix; ckgen has no preshuffled layout."
# What `switched` reads, by hipBLASLt's names but for bias and activation.
SWITCHES = (
    *("bias", "bias_type", "bias_source", "bias_stride", "activation", "activation_arg1", "activation_arg2"),
    *("scalea", "scaleb", "scalec", "scaled", "scalealpha_vector", "amaxscalea", "amaxscaleb", "amaxd"),
    *("use_e", "aux_type", "lde", "stride_e", "gradient", "grouped_gemm", "swizzle_a", "swizzle_b"),
)
_NO_TYPE = ("default", "non-supported", "non-supported type", "invalid", "none")
_OFF = ("0", "false", "none")
_SHAPES: dict[str, Shape] = {shape: shape for shape in get_args(Shape)}


class Epilogue(NamedTuple):
    expression: str | None
    d: tuple[DOperand, ...]


NO_EPILOGUE = Epilogue(None, ())


def written(text: str, operands: Sequence[tuple[str, str]]) -> Epilogue:
    """An expression of the user's, with the shape and the type of each of its operands."""
    try:
        expression = parse_epilogue(text)
    except Error as error:
        raise Error(f"epilogue: {error}") from None
    if expression.operand_count != len(operands):
        raise Error(
            f"epilogue is {quoted(expression)}, and {len(operands)} operands are described. "
            "Give d a shape for each of d0, d1…, such as 'row full:f32'."
        )
    parts = (Fields([("d's shape", shape), ("d's type", type_name)]) for shape, type_name in operands)
    d = tuple(DOperand(each.dtype("d's type"), each.choice("d's shape", _SHAPES)) for each in parts)
    return NO_EPILOGUE if expression.is_identity else Epilogue(expression.text, d)


def fused(scales: Sequence[Shape] = (), bias: DOperand | None = None, activation: str = "{0}") -> Epilogue:
    """Scale by f32 vectors, add the bias, then activate."""
    d = [DOperand(DTYPES["f32"], shape) for shape in scales]
    expression = " * ".join(["acc", *(f"d{index}" for index in range(len(d)))])
    if bias:
        expression += f" + d{len(d)}"
        d.append(bias)
    expression = activation.format(expression)
    return NO_EPILOGUE if expression == "acc" else Epilogue(expression, tuple(d))


def switched(fields: Fields, out_dtype: DType, bias_shape: Shape) -> Epilogue:
    """What `SWITCHES` say."""
    for flag in ("grouped_gemm", "gradient", "swizzle_a", "swizzle_b"):
        if fields.is_on(flag):
            raise NotTunable(f"ckgen has nothing like {flag}.")
    if any(fields.text(flag, "0") not in _OFF for flag in ("scalec", "scaled", "amaxd")):
        fields.assumed.append("--scaleC, --scaleD and --amaxD cost nothing, and are left out.")
    activation = _activation(fields)
    if fields.is_on("use_e"):
        # E is a second output: the value before the activation.
        activation += ", {0}"
        for of_e, of_c2 in (("aux_type", "c2_type"), ("lde", "ldc2"), ("stride_e", "stride_c2")):
            if fields.text(of_e, "default") not in _NO_TYPE:
                fields.values[of_c2] = fields.values[of_e]
    return fused(_scales(fields), _bias(fields, out_dtype, bias_shape), activation)


def _bias(fields: Fields, out_dtype: DType, shape: Shape) -> DOperand | None:
    if not fields.is_on("bias"):
        return None
    if fields.text("bias_source", "d") != "d":
        raise NotTunable("bias_source is not d, so the bias is a gradient; ckgen has nothing like it.")
    if fields.text("bias_stride", "0") != "0" and fields.integer("batch", 1) > 1:
        raise NotTunable("Each matrix of the batch has its own bias; ckgen tunes one bias for all.")
    is_stated = fields.text("bias_type", "default") not in _NO_TYPE
    return DOperand(fields.dtype("bias_type") if is_stated else out_dtype, shape)


def _scales(fields: Fields) -> list[Shape]:
    of_a, of_b = library_scales(fields)
    if "tensor" in (of_a, of_b):
        fields.assumed.append(SCALES_IN_ALPHA)
    vectors: dict[Shape, object] = {"row": of_b, "column": of_a}
    scales = [shape for shape, kind in vectors.items() if kind == "vector"]
    return [*scales, "column"] if fields.is_on("scalealpha_vector") else scales


def _activation(fields: Fields) -> str:
    name, low = fields.text("activation", "none"), fields.real("activation_arg1", 0)
    if name == "swish" and low not in (0, 1):
        raise NotTunable(f"activation_arg1 is {low:g}; ckgen reads swish only as silu.")
    if name != "clamp":
        return fields.choice("activation", ACTIVATION_FORMS, "none")
    high = fields.real("activation_arg2", float("inf"))
    expression = f"max({{0}}, {low})" if isfinite(low) else "{0}"
    return f"min({expression}, {high})" if isfinite(high) else expression
