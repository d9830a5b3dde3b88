"""Device arrays with hostile surroundings: what lies between and around their elements is NaN."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import Form, View
from ckgen.runtime.device import ALIGNMENT, Device
from ckgen.verify.periodic import fill

_MARGIN_BYTES = 256
# PACKED has no padding. ALIGNED pads lines to 16 bytes. SPACED pads them further. ODD misaligns pointers, lines and
# batches.
ALIGNED, ODD, PACKED, SPACED = "aligned", "odd", "packed", "spaced"


class Padding(NamedTuple):
    """In elements. Lines and matrices are padded to a multiple, and then by more."""

    offset: int = 0  # from an address that is a multiple of 256
    multiple: int = 1
    after_line: int = 0
    after_matrix: int = 0


def poison_byte(type_name: str) -> int:
    """Repeated, it is a NaN of this type, or an integer that no small sum hides."""
    for byte in (0xFF, 0x80):  # the FNUZ types have only the second
        if np.isnan(np.full(8, byte, np.uint8).view(type_name)[0]):
            return byte
    return 0x55


def poison(shape: tuple[int, ...], type_name: str) -> NDArray[Any]:
    item = np.full(np.dtype(type_name).itemsize, poison_byte(type_name), np.uint8).view(type_name)
    return np.broadcast_to(item[0], shape)


class Guarded:
    """`strides` and `skew`, the distance from an aligned address, count elements. `values` repeat to fill `shape`."""

    def __init__(
        self,
        device: Device,
        values: NDArray[Any],
        strides: tuple[int, ...],
        skew: int = 0,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        skew_bytes = skew * values.itemsize
        form = Form(values.dtype.name, shape or values.shape, strides, device.name, skew_bytes % ALIGNMENT)
        low, high = form.reach()
        self._device, self._start = device, _MARGIN_BYTES + -(low // ALIGNMENT) * ALIGNMENT + skew_bytes
        self._image = np.full(self._start + high + _MARGIN_BYTES, poison_byte(form.type_name), np.uint8)
        self._buffer = device.allocate(self._image.size)
        self.view = View(self._buffer.address + self._start, form, self._buffer)
        if form.shape == values.shape:
            self._elements(self._image)[...] = values
        else:
            fill(self._elements(self._image), values)
        self.restore()

    def restore(self) -> None:
        self._device.upload(self._buffer.address, self._image)

    def _elements(self, image: NDArray[np.uint8]) -> NDArray[Any]:
        return self.view.at(image.ctypes.data + self._start)

    @property
    def values(self) -> NDArray[Any]:
        """As they were uploaded. Where elements overlap, these are the ones that won."""
        return self._elements(self._image).copy()

    def is_unchanged(self) -> bool:
        return bool(np.array_equal(self._device.read(self._buffer), self._image))

    def read(self) -> tuple[NDArray[Any], bool]:
        """The elements now, and whether all around them is untouched."""
        image = self._device.read(self._buffer)
        values = self._elements(image).copy("K")
        self._elements(image)[...] = self._elements(self._image)
        return values, bool(np.array_equal(image, self._image))


def only_matrix(batch: Guarded) -> View:
    """With two axes."""
    form = batch.view.form
    return batch.view._replace(form=form._replace(shape=form.shape[1:], strides=form.strides[1:]))


def _padding(style: str, length: int, item_size: int) -> Padding:
    vector = ALIGNMENT // item_size
    aligned = Padding(0, vector, vector * (length % vector == 0), vector)
    spaced = Padding(vector, vector, 2 * vector, 3 * vector)
    return {PACKED: Padding(), ALIGNED: aligned, SPACED: spaced, ODD: Padding(1, 1, 1 + length % 2, 3)}[style]


def placed(
    device: Device, values: NDArray[Any], order: str, style: str | Padding, shape: tuple[int, ...] | None = None
) -> Guarded:
    """A batch of matrices in the memory order R or C."""
    _, rows, columns = shape or values.shape
    lines, length = (rows, columns) if order == "R" else (columns, rows)
    padding = style if isinstance(style, Padding) else _padding(style, length, values.itemsize)
    pitch = length + -length % padding.multiple + padding.after_line
    batch_stride = pitch * lines + padding.after_matrix
    strides = (batch_stride, pitch, 1) if order == "R" else (batch_stride, 1, pitch)
    return Guarded(device, values, strides, padding.offset, shape)
