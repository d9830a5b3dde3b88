"""Fits any number of batch axes to kernels that have one: they become rows, the batch, or a loop of launches."""

from collections.abc import Collection, Mapping
from itertools import product
from math import prod
from typing import NamedTuple

from ckgen.arrays.views import Form
from ckgen.ops.gemm.shapes import RIGHT_OPERANDS

_MOST_FOLDED_ROWS = 1 << 30  # within the kernels' 32-bit extents


class _Axis(NamedTuple):
    extent: int
    strides: dict[str, int]  # of each array, in elements
    holds_rows: bool = False


class Batching(NamedTuple):
    forms: dict[str, Form]  # of the first launch, each with three axes
    offsets: list[dict[str, int]]  # for each launch, from each array's address, in bytes


def _stride(form: Form, axis: int) -> int:
    """Zero along an axis that is broadcast."""
    return form.strides[axis] if form.size and len(form.shape) >= -axis and form.shape[axis] > 1 else 0


def _collapsed(axes: list[_Axis], output: str) -> list[_Axis]:
    """Two axes are one where, in every array, a step along the outer passes exactly the whole of the inner."""
    kept: list[_Axis] = []
    for outer in sorted((each for each in axes if each.extent > 1), key=lambda each: abs(each.strides[output])):
        if kept:
            inner = kept[-1]
            both = _Axis(outer.extent * inner.extent, inner.strides, outer.holds_rows or inner.holds_rows)
            follows = all(outer.strides[name] == inner.extent * stride for name, stride in inner.strides.items())
            if follows and not (both.holds_rows and both.extent > _MOST_FOLDED_ROWS):
                kept[-1] = both
                continue
        kept.append(outer)
    return kept


def _can_be_rows(axis: _Axis, forms: Mapping[str, Form], outputs: Collection[str]) -> bool:
    """In place of a lone row, which needed no unit stride."""
    keeps_unit_stride = all(
        1 in (axis.strides[name], forms[name].strides[-1], forms[name].shape[-1]) for name in ("a", *outputs)
    )
    shares_b = not any(axis.strides.get(name) for name in RIGHT_OPERANDS)
    return shares_b and keeps_unit_stride and axis.extent <= _MOST_FOLDED_ROWS


def batching_of(forms: Mapping[str, Form], outputs: Collection[str]) -> Batching:
    """`forms` are stacks of matrices, by their arguments' names, whose batches broadcast to that of the outputs."""
    output = next(iter(outputs))
    *extents, m, _ = forms[output].shape
    none = _Axis(1, dict.fromkeys(forms, 0))
    rows = _Axis(m, {name: 0 if name in RIGHT_OPERANDS else _stride(form, -2) for name, form in forms.items()}, True)
    axes = [
        _Axis(extent, {name: _stride(form, axis) for name, form in forms.items()})
        for axis, extent in enumerate(extents, -len(extents) - 2)
    ]
    if forms[output].size:
        axes = sorted(_collapsed([*axes, rows], output), key=lambda each: -each.extent)
        usable = (each for each in axes if (each.holds_rows if m > 1 else _can_be_rows(each, forms, outputs)))
        rows = next(usable, rows)
        batch, *looped = [each for each in axes if each is not rows] or [none]
    else:
        batch, looped = none._replace(extent=prod(extents)), []

    def launched(name: str, form: Form) -> Form:
        *_, own_rows, columns = 1, 1, *form.shape
        height, pitch = (own_rows, _stride(form, -2)) if name in RIGHT_OPERANDS else (rows.extent, rows.strides[name])
        strides = batch.strides[name], pitch, _stride(form, -1)
        return form._replace(shape=(batch.extent, height, columns), strides=strides)

    offsets = [
        {
            name: form.item_size * sum(step * axis.strides[name] for step, axis in zip(steps, looped, strict=True))
            for name, form in forms.items()
        }
        for steps in product(*(range(axis.extent) for axis in looped))
    ]
    return Batching({name: launched(name, form) for name, form in forms.items()}, offsets)
