"""GEMM in float64, with a bound on each element's error. It shares no arithmetic with the kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ckgen.hardware.dtypes import DType
from ckgen.spec.epilogue import OPERANDS, Epilogue
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.verify.epilogue import evaluate
from ckgen.verify.transform import computed

Floats = NDArray[np.float64]
# Of the sum of the magnitudes of small integers' products. A step loses up to 3 units of 2^-24 of its own two products,
# and the rounding of later steps can double that. It does not grow with k, since an accumulator that is much larger
# than the products has a grid so fine that the loss is rounded away.
_ONES_COMPLEMENT_SHARE = 8 * 2.0**-24
# Transformed values count as small integers up to these. Sums then stay exact in f32, with alpha and beta too.
_SMALL_VALUE, _SMALL_SUM = 16, 2**18


class Bounded(NamedTuple):
    value: Floats
    error: Floats  # the most by which a right kernel differs from it


def _relative_sum_error(instance: GemmInstance, k: int) -> float:
    """As a share of the sum of the products' magnitudes."""
    accumulator, instruction = instance.types.accumulator, instance.instruction
    if accumulator.is_integer:
        return 0
    # Matrix units truncate as they add, which costs twice a rounding.
    error = (k + 1) * 2.0 ** (1 - accumulator.precision)
    if any(instance.types.scales):
        # A run's sum and the sum of the runs have at most k + 1 terms between them. Three more things round: an integer
        # sum, the product of two scales, and its product with that sum.
        error += 3 * 2.0**-accumulator.precision
    if instruction.input_bits:
        error += 2 * 2.0 ** (1 - instruction.input_bits)
    if instruction.sum_bits:
        # Lost inside one short run of the instruction, so it does not grow with k.
        error += 2.0 ** (4 - instruction.sum_bits)
    return error


def _sum_error(instance: GemmInstance, a: Floats, b: Floats, scales: Sequence[Any], is_exact: bool, unit: float) -> Any:
    """Of `a @ b` with their `scales`, and of its product with alpha, which rounds by `unit`."""
    instruction, k = instance.instruction, a.shape[-1]

    def times(left: Floats, right: Floats) -> Any:
        return np.abs(left * scales[0]) @ np.abs(right * scales[1])

    if is_exact:
        return _ONES_COMPLEMENT_SHARE * times(a, b) if instruction.adds_ones_complement else 0
    a, b, share = np.abs(a), np.abs(b), _relative_sum_error(instance, k) + 4 * unit
    if not (instruction.flushes_subnormals or instruction.adds_ones_complement):
        return share * times(a, b)
    normal = float(ml_dtypes.finfo(instance.types.input.array_name).tiny)
    lost = k * float(np.finfo(np.float32).tiny)  # each step may flush the accumulator
    if instruction.flushes_subnormals:
        return share * times(a, b) + times(a * (a < normal), b) + times(a * (a >= normal), b * (b < normal)) + lost
    # The adder aligns by the exponent fields, so it loses as much on a subnormal as on the smallest normal number.
    a, b = (np.where(each == 0, 0, np.maximum(each, normal)) for each in (a, b))
    return share * times(a, b) + lost


def stored_as(values: Floats, dtype: DType) -> NDArray[Any]:
    """Rounded to nearest even, and saturated if the type is an integer or fp8."""
    if dtype.is_integer:
        limits = np.iinfo(dtype.array_name)
        values = np.clip(np.rint(np.nan_to_num(values)), limits.min, limits.max)
    elif dtype.is_fp8:
        largest = float(ml_dtypes.finfo(dtype.array_name).max)
        values = np.clip(values, -largest, largest)
    with np.errstate(over="ignore"):
        return values.astype(dtype.array_name)


def stored_range(reference: Bounded, dtype: DType) -> Bounded:
    """All that a right kernel may store. Next to a tie, the least error decides which way it rounds."""
    low, high = (stored_as(reference.value + sign * reference.error, dtype).astype(np.float64) for sign in (-1, 1))
    with np.errstate(invalid="ignore"):
        return Bounded(np.where(low == high, low, (low + high) / 2), np.where(low == high, 0, (high - low) / 2))


def _transformed(instance: GemmInstance, transform: Epilogue | None, matrix: NDArray[Any]) -> Bounded:
    """All that the instruction may be given."""
    dtype = instance.types.input
    if not transform:
        return Bounded(matrix.astype(np.float64), np.zeros(()))
    own = Bounded(*computed(transform, matrix, dtype))
    value, error = own if dtype.bits == 64 else stored_range(own, dtype)
    if instance.instruction.flushes_subnormals:
        may_flush = (error > 0) & (np.abs(value) - error < float(ml_dtypes.finfo(dtype.array_name).tiny))
        error = np.where(may_flush, np.maximum(error, np.abs(value)), error)
    return Bounded(value, error)


def _are_small_integers(a: Bounded, b: Bounded) -> bool:
    if any(each.error.any() or (each.value % 1).any() for each in (a, b)):
        return False
    of_a, of_b = (np.abs(each.value).max(initial=0) for each in (a, b))
    return bool(max(of_a, of_b) <= _SMALL_VALUE and of_a * of_b * a.value.shape[-1] <= _SMALL_SUM)


def _transformed_product(
    instance: GemmInstance, a: NDArray[Any], b: NDArray[Any], is_exact: bool, unit: float
) -> tuple[Bounded, bool]:
    """And whether it is still exact."""
    of_a, of_b = instance.types.transform
    left, right = _transformed(instance, of_a, a), _transformed(instance, of_b, b)
    is_exact = is_exact and _are_small_integers(left, right)
    most_a, most_b = (np.abs(each.value) + each.error for each in (left, right))
    error = _sum_error(instance, most_a, most_b, (1, 1), is_exact, unit)
    if left.error.any():
        error = error + left.error @ most_b
    if right.error.any():
        error = error + np.abs(left.value) @ right.error
    return Bounded(left.value @ right.value, error), is_exact


def gemm_reference(
    instance: GemmInstance,
    a: NDArray[Any],
    b: NDArray[Any],
    c: NDArray[Any],
    alpha: float,
    beta: float,
    d: Sequence[NDArray[Any]] = (),
    is_exact: bool = False,
    c_error: Floats | float = 0,
    b2: NDArray[Any] | None = None,
    scales: Sequence[Floats] = (),
) -> list[Bounded]:
    """Each output before it is stored. `is_exact` says that the data leave IEEE arithmetic no room to round.

    `scales` multiply the elements of `a`, `b` and `b2`.
    """
    unit = 2.0**-instance.math_type.precision
    of_a, of_b, of_b2, *_ = *scales, 1, 1, 1

    def accumulator(matrix: NDArray[Any], scale: Any, beta: float) -> Bounded:
        value, error = np.zeros(c.shape), np.zeros(c.shape)
        has_product, stays_exact = alpha != 0 and a.shape[-1], is_exact
        if has_product and any(instance.types.transform):
            product, stays_exact = _transformed_product(instance, a, matrix, is_exact, unit)
            value += alpha * product.value
            error += abs(alpha) * product.error
        elif has_product:
            wide_a, wide_b = a.astype(np.float64), matrix.astype(np.float64)
            value += alpha * ((wide_a * of_a) @ (wide_b * scale))
            error += abs(alpha) * _sum_error(instance, wide_a, wide_b, (of_a, scale), is_exact, unit)
        if beta != 0:
            value += beta * c.astype(np.float64)
            error += abs(beta) * c_error
            error += np.where(stays_exact & (error == 0), 0, 3 * unit * np.abs(beta * c.astype(np.float64)))
        return Bounded(value, error)

    with np.errstate(all="ignore"):
        inputs = {"acc": accumulator(b, of_b, beta)} | ({} if b2 is None else {"acc2": accumulator(b2, of_b2, 0)})
    if instance.epilogue.is_identity:
        return [inputs["acc"]]
    inputs |= {name: Bounded(each.astype(np.float64), np.zeros(())) for name, each in zip(OPERANDS, d, strict=False)}
    outputs = evaluate(instance.epilogue, inputs, instance.math_type)
    return [Bounded(*(np.broadcast_to(part, c.shape) for part in output)) for output in outputs]


def mismatch(result: NDArray[Any], reference: Bounded, dtype: DType, places: Sequence[NDArray[Any]] = ()) -> str:
    """Empty if every element is what some value within its bound would be stored as.

    `places` are the elements' indices along each axis, if they were picked from a larger array.
    """
    with np.errstate(all="ignore"):
        # An infinite or undefined bound belongs to a result that is itself infinite, or next to a pole.
        error = np.nan_to_num(reference.error, nan=0, posinf=np.inf) * np.isfinite(reference.value)
        error = np.nan_to_num(error, nan=0, posinf=np.inf)
        if not dtype.is_integer:
            # Fast exponentials flush results below the normal range to zero.
            error = error + (error > 0) * float(ml_dtypes.finfo(np.float32 if dtype.size < 8 else np.float64).tiny)
        low, high = (stored_as(reference.value + sign * error, dtype).astype(np.float64) for sign in (-1, 1))
        got = result.astype(np.float64)
        is_wrong = ~(((low <= got) & (got <= high)) | (np.isnan(got) & np.isnan(low)))
    if not is_wrong.any():
        return ""
    first = tuple(int(index) for index in np.argwhere(is_wrong)[0])
    place = [int(axis[first]) for axis in places] or list(first)
    return (
        f"{int(is_wrong.sum()):,} of {is_wrong.size:,} elements are wrong; the first, at {place}, "
        f"is {got[first]:.9g} and should be {reference.value[first]:.9g} ± {error[first]:.2g}"
    )
