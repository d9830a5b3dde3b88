"""CK's element-wise operations on C, as epilogues. Those with no Ds serve A and B too, as transforms."""

from typing import NamedTuple


class Operation(NamedTuple):
    epilogue: str
    operands: int = 0  # of CK's Ds
    change: str = ""  # for the caller, where CK's functor holds numbers


_HARDSWISH = "(acc + d0) * clamp(acc + d0 + 3, 0, 6) * 0.166667"
_SCALE = "its scale is the call's alpha."

OPERATIONS = {
    "PassThrough": Operation("acc"),
    "Scale": Operation("acc", change=_SCALE),
    "Relu": Operation("relu(acc)"),
    "Gelu": Operation("gelu(acc)"),
    "FastGelu": Operation("gelu_tanh(acc)"),
    "Silu": Operation("silu(acc)"),
    "Sigmoid": Operation("sigmoid(acc)"),
    "TanH": Operation("tanh(acc)"),
    "UnaryAbs": Operation("abs(acc)"),
    "UnarySquare": Operation("acc * acc"),
    "Neg": Operation("-acc"),
    "Exp": Operation("exp(acc)"),
    "Rcp": Operation("1 / acc"),
    "Add": Operation("acc + d0", 1),
    "Subtract": Operation("acc - d0", 1),
    "Multiply": Operation("acc * d0", 1),
    "Max": Operation("max(acc, d0)", 1),
    "Min": Operation("min(acc, d0)", 1),
    "ScaleAdd": Operation("acc + d0", 1, _SCALE),
    "Bilinear": Operation("acc", 1, "its D is the call's c, and its two factors are alpha and beta."),
    "AddRelu": Operation("relu(acc + d0)", 1),
    "AddSilu": Operation("silu(acc + d0)", 1),
    "AddFastGelu": Operation("gelu_tanh(acc + d0)", 1),
    "AddHardswish": Operation(_HARDSWISH, 1),
    "MultiplyFastGelu": Operation("gelu_tanh(acc * d0)", 1),
    "AddAdd": Operation("acc + d0 + d1", 2),
    "AddMultiply": Operation("(acc + d0) * d1", 2),
    "MultiplyAdd": Operation("acc * d0 + d1", 2),
    "MultiplyMultiply": Operation("acc * d0 * d1", 2),
    "AddReluAdd": Operation("relu(acc + d0) + d1", 2),
    "AddHardswishAdd": Operation(f"{_HARDSWISH} + d1", 2),
    "AddAddFastGelu": Operation("gelu_tanh(acc + d0 + d1)", 2),
    "MultiplyAddFastGelu": Operation("gelu_tanh(acc * d0 + d1)", 2),
}
