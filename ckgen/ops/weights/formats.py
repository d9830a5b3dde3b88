"""How each library stores quantised weights, as data."""

from typing import NamedTuple

from ckgen.hardware.dtypes import DTYPES, FP4, U4, DType

E8M0 = "float8_e8m0fnu"
WORDS, _FLOATS = ("int32", "uint32"), ("float16", "bfloat16", "float32")
NIBBLES = 8  # in a word
ASCENDING = tuple(range(NIBBLES))


class Format(NamedTuple):
    name: str
    stored: DType
    q_shape: str  # for a message
    q_types: tuple[str, ...] = WORDS
    scale_types: tuple[str, ...] = _FLOATS
    has_n_first: bool = False  # in all three tensors
    # The rest is for u4.
    packs_n: bool = False  # a word of q holds 8 columns, as one of zeros does, and not 8 of k
    order: tuple[int, ...] = ASCENDING  # which of those each nibble holds
    zeros_bias: int = 0  # what is added to each word of zeros
    default_zero: int | None = None
    has_short_groups: bool = False  # its library takes a k that is no multiple of the group


_GPTQ_V2 = Format("gptq_v2", U4, "(k/8, n)", has_short_groups=True)
FORMATS = {
    each.name: each
    for each in (
        # GPTQModel subtracts this from whole words as it saves, and adds it as it loads. So a zero point of 0 is
        # stored as 15, and borrows 1 from the next column's.
        _GPTQ_V2._replace(name="gptq", zeros_bias=0x11111111),
        _GPTQ_V2,
        Format("awq", U4, "(k, n/8)", packs_n=True, order=(0, 2, 4, 6, 1, 3, 5, 7)),
        Format("compressed-tensors", U4, "(n, k/8)", has_n_first=True, default_zero=8),
        Format("mxfp4", FP4, "(n, k/32, 16) or (n, k/2)", ("uint8", "int8"), ("uint8", E8M0), has_n_first=True),
        Format("fp8", DTYPES["f8e4m3"], "(n, k)", ("float8_e4m3fn",), (*_FLOATS, E8M0), has_n_first=True),
    )
}
