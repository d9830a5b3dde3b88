"""What it costs to convert a narrow operand, as templates/tile/dequantize.h does it."""

from ckgen.hardware.dtypes import FP4, DType
from ckgen.hardware.targets import Target

# Vector instructions for one 32-bit word of stored values, to f16 and to bf16.
_FOR_WORD = {
    # A shift, and for each pair a mask and a subtraction. Or a shift and two masks, for each value a conversion and a
    # subtraction, and for each pair a permute.
    "u4": (1 + 4 * 2, 3 + 8 * 2 + 4),
    # A shift, and for each four values a spread, a mask, a look-up for each byte, two for the signs and two permutes.
    "f4e2m1": (1 + 2 * 7, 1 + 2 * 8),
    # An XOR, and for each pair a permute and a subtraction. Or two for each value, and a permute for each pair.
    "i8": (1 + 2 * 2, 4 * 2 + 2),
}
# For a pair of fp8 to f16, with its NaNs. From there to bf16 takes a shift, two conversions and a permute.
_FOR_PAIR = {"f8e5m2": 1, "f8e4m3": 9, "f8e4m3fnuz": 11, "f8e5m2fnuz": 14}
_F16_TO_BF16 = 4
_BY_PACKED_FMA = {"u4": 1, "f4e2m1": 2.5, "i8": 2}  # roughly, for each value


def conversion_instructions(target: Target, stored: DType, compute: DType) -> float:
    """Vector instructions for each value."""
    if stored == compute:
        return 0
    if not target.family.looks_up_bytes:
        return _BY_PACKED_FMA.get(stored.name, 4)
    is_own, is_bf16 = stored.is_fp8 and stored in target.input_types, compute.name == "bf16"
    if target.has_mx and (is_own or stored == FP4):
        return 1 / 2
    if target.widens_fp8 and is_own:
        return 1
    if stored.is_fp8:
        return (_FOR_PAIR[stored.name] + _F16_TO_BF16 * is_bf16) / 2
    return _FOR_WORD[stored.name][is_bf16] * stored.bits / 32
