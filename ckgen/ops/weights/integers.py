"""Reorders 4-bit integers, and joins each scale with its zero point."""

from itertools import product
from typing import Any

from ckgen.integers import ceil_div
from ckgen.ops.weights.formats import NIBBLES, Format
from ckgen.ops.weights.packed import ZERO_POINT_BITS, Packing, Parts
from ckgen.ops.weights.tensors import Library, Shape, Tensors, pieces
from ckgen.spec.gemm.instance import CHUNK_BYTES

_CHUNK_WEIGHTS = 2 * CHUNK_BYTES
_MAGNITUDE, _INFINITY, _QUIET = 0x7FFFFFFF, 0x7F800000, 0x00400000  # of an f32


def _nibbles(library: Library, words: Any, order: tuple[int, ...]) -> Any:
    """Along the last of two axes, a byte for each."""
    rows, count = words.shape
    octets = library.viewed(library.converted(words, "int32").reshape(-1), "uint8").reshape(rows, count, 4)
    nibbles = library.zeros((rows, count, NIBBLES), "uint8")
    for place, index in enumerate(order):
        nibbles[..., index] = octets[..., place // 2] >> 4 * (place % 2) & 15
    return nibbles.reshape(rows, count * NIBBLES)


def _write_chunks(library: Library, weights: Any, chunks: Any) -> None:
    """`weights` is (lines, k), and `chunks` is (lines, chunks, 16)."""
    lines, count, _ = chunks.shape
    padded = library.zeros((lines, count * _CHUNK_WEIGHTS), "uint8")
    padded[:, : weights.shape[1]] = weights
    padded = padded.reshape(lines, count, 4, 4, 2)  # by j, t and e
    for t, e, j in product(range(4), range(2), (0, 2)):
        chunks[..., 4 * t + 2 * e + j // 2] = padded[..., j, t, e] | padded[..., j + 1, t, e] << 4


def _with_room_for_zero(library: Library, scales: Any) -> Any:
    """The bits of the nearest f32 that has the room. No finite scale becomes infinite, and NaN stays NaN."""
    bits, unit = library.viewed(library.converted(scales, "float32"), "int32"), 1 << ZERO_POINT_BITS
    magnitude = bits & _MAGNITUDE
    bits += library.converted(magnitude < _INFINITY - unit, "int32") * (unit // 2)
    bits |= library.converted(magnitude > _INFINITY, "int32") * _QUIET
    return bits & -unit


def pack_u4(kind: Format, library: Library, tensors: Tensors, shape: Shape, packing: Packing) -> Parts:
    *experts, k, n = shape
    given = {name: each if name == "scales" else library.viewed(each, "int32") for name, each in tensors.items()}
    given = {name: each.swapaxes(-1, -2) if kind.has_n_first else each for name, each in given.items()}
    chunks = ceil_div(k, _CHUNK_WEIGHTS)
    values = library.zeros((*experts, n, chunks, CHUNK_BYTES), "uint8")
    scales = library.zeros(tuple(given["scales"].shape), "int32")
    for expert, columns in pieces(shape):
        q, count = given["q"][expert], columns.stop - columns.start
        words = slice(columns.start // NIBBLES, ceil_div(columns.stop, NIBBLES))
        if kind.packs_n:
            weights = _nibbles(library, q[:, words], kind.order)[:, :count].T
        else:
            weights = _nibbles(library, q[:, columns].T, kind.order)[:, :k]
        _write_chunks(library, weights, values[expert][columns])
        zeros: Any = kind.default_zero
        if "zeros" in given:
            zeros = _nibbles(library, given["zeros"][expert][:, words] + kind.zeros_bias, kind.order)[:, :count]
        scales[expert][:, columns] = _with_room_for_zero(library, given["scales"][expert][:, columns]) | zeros
    lines = values.reshape(*experts, n, chunks * CHUNK_BYTES)
    return Parts(lines.swapaxes(-1, -2), library.viewed(scales, "float32"), packing)
