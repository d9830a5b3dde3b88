"""Copies fp4 and fp8 weights into aligned lines."""

from typing import Any

import numpy as np

from ckgen.hardware.dtypes import DTYPES
from ckgen.integers import round_up
from ckgen.ops.weights.packed import Packing, Parts
from ckgen.ops.weights.tensors import Library, Shape, Tensors, pieces
from ckgen.spec.gemm.instance import CHUNK_BYTES

_SCALE_WORD_BYTES = 4
_SIGN, _OCP_NAN = 0x80, 0x7F


def _padded_lines(library: Library, array: Any, shape: Shape, length: int, multiple: int) -> Any:
    """Bytes, with a line of `length` and its padding for each column of a `b` of this shape."""
    source = library.viewed(array, "uint8")
    lines = library.zeros((*shape[:-2], shape[-1], round_up(length, multiple)), "uint8")
    for expert, columns in pieces(shape):
        lines[expert][columns, :length] = source[expert][columns].reshape(columns.stop - columns.start, length)
    return lines


def pack_fp4(library: Library, tensors: Tensors, shape: Shape, packing: Packing) -> Parts:
    values = _padded_lines(library, tensors["q"], shape, packing.k // 2, CHUNK_BYTES)
    scales = _padded_lines(library, tensors["scales"], shape, tensors["scales"].shape[-1], _SCALE_WORD_BYTES)
    return Parts(values.swapaxes(-1, -2), scales.swapaxes(-1, -2), packing)


def _recode_as_fnuz(library: Library, codes: Any) -> None:
    """The same bits are half the value in FNUZ, but its NaN is OCP's -0, and OCP's NaNs are numbers."""
    magnitude = codes & _OCP_NAN
    codes *= library.converted((magnitude != 0) & (magnitude != _OCP_NAN), "uint8")
    codes |= library.converted(magnitude == _OCP_NAN, "uint8") * _SIGN


def pack_fp8(library: Library, tensors: Tensors, shape: Shape, packing: Packing, is_fnuz: bool) -> Parts:
    lines = _padded_lines(library, tensors["q"], shape, packing.k, CHUNK_BYTES)
    scales = library.converted(tensors["scales"].swapaxes(-1, -2), "float32")
    if is_fnuz:
        for expert, columns in pieces(shape):
            _recode_as_fnuz(library, lines[expert][columns])
        with np.errstate(over="ignore", invalid="ignore"):
            scales *= 2
        packing = packing._replace(stored=DTYPES["f8e4m3fnuz"])
    return Parts(library.viewed(lines, packing.stored.array_name)[..., : packing.k].swapaxes(-1, -2), scales, packing)


def as_fnuz(library: Library, parts: Parts) -> Parts:
    tensors = {"q": parts.values.swapaxes(-1, -2), "scales": parts.scales.swapaxes(-1, -2)}
    return pack_fp8(library, tensors, tuple(parts.values.shape), parts.packing, is_fnuz=True)
