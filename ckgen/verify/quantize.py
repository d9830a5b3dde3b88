"""Runs one case of an instance that quantises, and holds its results to float64."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ckgen.ops.quantize.api import Quantize
from ckgen.ops.quantize.request import scales_in_row
from ckgen.runtime.device import Device
from ckgen.spec.quantize.instance import QuantizeInstance
from ckgen.verify.guarded import placed
from ckgen.verify.quantize_cases import QuantizeCase

_ROUNDING = 2.0**-24  # of f32
_LEAST_SCALE = 2.0**-126
_STALE = 0x35  # outputs start as numbers, since NaN is a right result


def _input(case: QuantizeCase, type_name: str) -> NDArray[Any]:
    """Every row has an outlier, so a lane that a maximum misses is seen."""
    generator, limits = np.random.default_rng(case.seed), ml_dtypes.finfo(type_name)
    count = case.batch * case.m
    rows = generator.standard_normal((count, case.k)) * 2.0 ** generator.integers(-6, 6, (count, 1))
    if case.k:
        columns = generator.integers(0, case.k, count)
        columns[-1:] = case.k - 1
        rows[range(count), columns] = generator.choice([-1, 1], count) * generator.uniform(200, 900, count)
        if case.has_extremes:
            for row, column, value in zip(rows, columns, (np.nan, -np.inf, float(limits.max)), strict=False):
                row[column] = value
            rows[3:4] = 0
            rows[4:5] = generator.integers(-9, 9, case.k) * float(limits.smallest_subnormal)
    return rows.astype(type_name).reshape(case.batch, case.m, case.k)


def _first(name: str, is_wrong: NDArray[np.bool_], found: NDArray[Any], wanted: NDArray[Any]) -> str:
    at = tuple(map(int, np.argwhere(is_wrong)[0]))
    return f"{name} is wrong in {is_wrong.sum():,} places: at {at} it is {found[at]:.9g}, for {wanted[at]:.9g}"


def fault_in(x: NDArray[Any], q: NDArray[Any], scale: NDArray[Any], block: int) -> str:
    """Empty if they are right. A scale has one rounding, and q has two of f32 before its own."""
    limits, k = ml_dtypes.finfo(q.dtype), x.shape[-1]
    x, q, scale = (each.astype(np.float64) for each in (x, q, scale))
    largest = np.zeros(scale.shape)
    for index in range(scale.shape[-1]):
        largest[..., index] = np.abs(x[..., index * block :][..., : block or k]).max(-1, initial=0)
    wanted = np.where(np.isfinite(largest), np.maximum(largest / float(limits.max), _LEAST_SCALE), np.nan)
    is_right = np.isclose(scale, wanted, rtol=_ROUNDING, atol=0, equal_nan=True)
    if not is_right.all():
        return _first("scale", ~is_right, scale, wanted)
    exact = x / scale[..., np.arange(k) // (block or max(k, 1))]
    binade = 2.0 ** np.floor(np.log2(np.maximum(np.abs(exact), float(limits.smallest_normal))))
    bound = binade * float(limits.eps) / 2 + 3 * _ROUNDING * np.abs(exact)
    is_right = np.where(np.isnan(exact), np.isnan(q), np.abs(q - exact) <= bound)
    return "" if is_right.all() else _first("q", ~is_right, q, exact)


def check_quantize(instance: QuantizeInstance, device: Device, case: QuantizeCase) -> str:
    values = _input(case, instance.dtype.array_name)
    x = placed(device, values, case.order, case.padding)
    q = placed(device, np.full(values.shape, _STALE, np.uint8).view(instance.output.array_name), "R", case.padding)
    stale = np.full((case.batch, case.m, scales_in_row(case.k, case.block)), _STALE, np.float32)
    scale = placed(device, stale, case.order, case.padding)
    Quantize([q.view, scale.view, x.view], case.block, instance).run()
    (codes, q_is_intact), (scales, scale_is_intact) = q.read(), scale.read()
    if not (q_is_intact and scale_is_intact and x.is_unchanged()):
        return "it wrote outside q and scale"
    return fault_in(values, codes, scales, case.block)
