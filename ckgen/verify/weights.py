"""Packed weights as numbers, read as `ckgen.ops.weights.packed` describes them. It shares no code with the packer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.libraries import library_of, view_of
from ckgen.arrays.views import HOST
from ckgen.hardware.dtypes import FP4, U4
from ckgen.ops.weights.packed import ZERO_POINT_BITS, Parts
from ckgen.runtime.device import Buffer
from ckgen.runtime.registry import open_device

_E2M1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
_E8M0 = np.append(2.0 ** np.arange(-127, 128), np.nan)
_BLOCK_COLUMNS = 128


def _on_host(array: Any) -> NDArray[Any]:
    view = view_of(array, "a part of packed weights")
    if view.form.place == HOST or not view.form.size:
        return view.at().copy()
    device, (low, high) = open_device(view.form.place), view.form.reach()
    device.synchronize(library_of(array).stream(view))
    image = device.read(Buffer(view.address + low, high - low))
    return view.at(image.ctypes.data - low).copy()


def dequantised(parts: Parts) -> NDArray[np.float64]:
    """The (…, k, n) weights. They are exact, since a weight's bits and its scale's fit in a float64."""
    values, scales, (stored, k, block) = _on_host(parts.values), _on_host(parts.scales), parts.packing
    index, n = np.arange(k), values.shape[-1]
    scales = scales[..., index // (block or max(k, 1)), :]
    with np.errstate(invalid="ignore"):
        if stored == U4:
            j, t, e = index % 32 // 8, index % 8 // 2, index % 2
            bit = index // 32 * 128 + 32 * t + 4 * j + 16 * e
            bits = scales.view(np.uint32)
            zeros = bits % (1 << ZERO_POINT_BITS)
            numbers = (values[..., bit // 8, :] >> (bit % 8)[:, None] & 15) - zeros.astype(np.float64)
            scales = (bits - zeros).view(np.float32)
        elif stored == FP4:
            numbers, scales = _E2M1[values[..., index // 2, :] >> (index % 2 * 4)[:, None] & 15], _E8M0[scales]
        else:
            numbers = values.astype(np.float64)
            if scales.shape[-1] != n:
                scales = scales[..., np.arange(n) // _BLOCK_COLUMNS]
        return np.asarray(numbers * scales.astype(np.float64))
