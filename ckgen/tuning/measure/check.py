"""Checks a plan at a problem's full size, element by element, in about the time that it takes to copy it.

The operands repeat a small sample, so the result repeats too, and the reference is the sample's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import Form, View
from ckgen.dispatch.dispatch import Dispatch, Values
from ckgen.runtime.device import Buffer, Bytes, Device
from ckgen.runtime.planner import Plan
from ckgen.tuning.adapters.base import Sample
from ckgen.verify.guarded import poison_byte
from ckgen.verify.periodic import bits, difference, fill
from ckgen.verify.reference import Bounded

_MARGIN = 4096
_WORKSPACE_POISON = 0xFF


class Staging:
    """Host memory that is used again and again, since fresh pages cost more than the copy into them."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)

    def take(self, size: int) -> Bytes:
        if size > self._memory.size:
            self._memory = np.empty(size, np.uint8)
        return self._memory[:size]


class Checker:
    """Every check sets all operands anew, so that no candidate pays for what another overwrote."""

    def __init__(self, dispatch: Dispatch, values: Values, sample: Sample, staging: Staging) -> None:
        self._dispatch, self._values, self._sample, self._staging = dispatch, values, sample, staging
        self._device: Device = dispatch.device
        self._forms = [slot.form for slot in dispatch.slots]
        self._buffers = [self._device.allocate(form.reach()[1] + 2 * _MARGIN) for form in self._forms]

    def _elements(self, image: Bytes, form: Form) -> NDArray[Any]:
        """With three axes."""
        return View(image.ctypes.data + _MARGIN, form, image).at()[(None,) * (3 - len(form.shape))]

    def _place(self, buffer: Buffer, form: Form, corner: NDArray[Any] | None) -> None:
        image = self._staging.take(buffer.size)
        image.fill(poison_byte(form.type_name))
        if corner is not None:
            fill(self._elements(image, form), corner)
        self._device.upload(buffer.address, image)

    def _workspace(self, size: int) -> Buffer:
        buffer = self._device.allocate(size + 2 * _MARGIN)
        image = self._staging.take(buffer.size)
        image.fill(_WORKSPACE_POISON)
        self._device.upload(buffer.address, image)
        return buffer

    def _has_margins(self, buffer: Buffer, poison: int) -> bool:
        starts = buffer.address, buffer.address + buffer.size - _MARGIN
        return all((self._device.read(Buffer(start, _MARGIN)) == poison).all() for start in starts)

    def failure_of(self, plan: Plan) -> str:
        """What is wrong, or nothing."""
        for buffer, form, corner in zip(self._buffers, self._forms, self._sample.operands, strict=True):
            self._place(buffer, form, corner)
        workspace = self._workspace(plan.workspace_size)
        addresses = [buffer.address + _MARGIN for buffer in self._buffers]
        self._dispatch.rehearse(plan, addresses, self._values, workspace.address + _MARGIN, 0)
        self._device.synchronize()
        if not self._has_margins(workspace, _WORKSPACE_POISON):
            return "it writes outside the workspace"
        outputs = zip(self._buffers, self._forms, self._sample.results(plan.instance), strict=False)
        return next(filter(None, (self._failure_in(*each) for each in outputs)), "")

    def _failure_in(self, output: Buffer, form: Form, reference: Bounded) -> str:
        image, poison = self._staging.take(output.size), poison_byte(form.type_name)
        self._device.download(output.address, image)
        result = self._elements(image, form)
        if failure := difference(result, reference, form.dtype("the output")):
            return failure
        is_intact = self._has_margins(output, poison)
        if result.nbytes < form.reach()[1]:
            bits(result)[...] = int.from_bytes(bytes([poison]) * result.itemsize)
            is_intact = image.min() == image.max()
        return "" if is_intact else "it writes outside its output"
