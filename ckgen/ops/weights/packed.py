"""Packed weights, as the kernels read them. One layout serves every target, and it is no stored format.

`values` is (…, length, n) and `scales` is (…, blocks of k, n or blocks of n). K is contiguous in `values`, and its
lines start on 16 bytes.

u4     uint8. A line is padded with zeros to whole chunks of 16 bytes, each of 32 weights. In a chunk, weight
       8 * j + 2 * t + e lies in 32-bit word t at bit 4 * j + 16 * e. So one shift and one mask give a pair of
       neighbours, and word t is all that lane t of a quad needs for wgmma.
       A scale is an f32, rounded to leave its low 5 bits to the zero point. That is exact for f16 and bf16. N is
       contiguous. One scale for all of k is one block.
fp4    uint8, with the even k in the low nibble. A scale is an e8m0 in a uint8. Those of a line are contiguous, and
       padded with zeros to a multiple of 4 bytes, on which they start.
fp8    The target's own e4m3, with f32 scales as `scale_b` takes them.

The shapes of u4 and fp4 include their padding, since a kernel reads it: a line has 16 * ⌈k/32⌉ bytes in both. That of
fp8 has a length of k.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ckgen.errors import Error
from ckgen.hardware.dtypes import DType

ZERO_POINT_BITS = 5


class Packing(NamedTuple):
    """What the arrays' own shapes and types do not say."""

    stored: DType
    k: int
    block: int  # how much of k shares a scale: 32, 64 or 128, or 0 for all of it


class Parts(NamedTuple):
    values: Any
    scales: Any
    packing: Packing


class PackedWeights:
    """What `ckgen.pack_weights` returns. It stands for a `b` of this `shape`, which is (k, n) or (experts, k, n)."""

    def __init__(self, shape: tuple[int, ...], parts_for: Callable[[bool], Parts]) -> None:
        """`parts_for` takes whether the target's fp8 is FNUZ. Weights on a GPU have their own, and ignore it."""
        self.shape, self._parts_for = shape, parts_for

    def __repr__(self) -> str:
        return f"PackedWeights({self._parts_for(False).packing.stored}, shape={self.shape})"

    def __copy__(self) -> "PackedWeights":
        return self

    def __deepcopy__(self, memo: object) -> "PackedWeights":
        """Nothing can change them, so copies share them. NumPy's own copy would drop the lines' padding."""
        return self

    def __reduce__(self) -> NoReturn:
        raise Error("Packed weights are no stored format. Save the checkpoint's tensors, and pack them when they load.")


def parts_of(weights: PackedWeights, is_fnuz: bool) -> Parts:
    return weights._parts_for(is_fnuz)
