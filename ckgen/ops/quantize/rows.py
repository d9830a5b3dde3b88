"""Any number of leading axes, as the batch and the rows that one launch takes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ckgen.arrays.views import Form
from ckgen.runtime.device import ALIGNMENT

Part = tuple[int, Form]  # with its distance from the array's address, in bytes


def _merged_axes(forms: Sequence[Form]) -> list[tuple[int, list[int]]]:
    """At least two, each with its extent and its stride in every array."""
    axes: list[tuple[int, list[int]]] = []
    for axis, extent in enumerate(forms[0].shape[:-1]):
        strides = [form.strides[axis] for form in forms]
        if axes and axes[-1][1] == [extent * stride for stride in strides]:
            axes[-1] = axes[-1][0] * extent, strides
        elif extent != 1:
            axes.append((extent, strides))
    return [(1, [0] * len(forms))] * (2 - len(axes)) + axes


@lru_cache(maxsize=1024)
def launches_for(*forms: Form) -> list[list[Part]]:
    """Each has a part of every array. There is one, unless three or more leading axes cannot be merged."""
    axes = _merged_axes(forms)
    # The longest two go to the kernel.
    *outer, (batch, batch_strides), (rows, row_strides) = sorted(axes, key=lambda axis: axis[0]) if axes[2:] else axes

    def part(index: Sequence[int], which: int, form: Form) -> Part:
        offset = form.item_size * sum(at * strides[which] for at, (_, strides) in zip(index, outer, strict=True))
        shape, strides = (batch, rows, form.shape[-1]), (batch_strides[which], row_strides[which], form.strides[-1])
        return offset, form._replace(shape=shape, strides=strides, skew=(form.skew + offset) % ALIGNMENT)

    indices = np.ndindex(*(extent for extent, _ in outer))
    return [[part(index, which, form) for which, form in enumerate(forms)] for index in indices]
