"""Operands that repeat a small corner. The result repeats too, so a large one is checked at the speed of a copy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.hardware.dtypes import DType
from ckgen.integers import ceil_div
from ckgen.verify.reference import Bounded, mismatch

# Of the batch, the rows and the columns. Primes, so that a result a whole number of tiles out of place differs.
PERIODS = (7, 131, 127)
_STRIP_ELEMENTS = 1 << 18


def bits(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def _strips(whole: NDArray[Any], corner: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The bits of parts that cover `whole`, each with those that the repeated `corner` has there."""
    whole, corner = bits(whole), bits(corner)
    if abs(whole.strides[1]) < abs(whole.strides[2]):
        whole, corner = whole.swapaxes(1, 2), corner.swapaxes(1, 2)  # along memory
    (_, rows, columns), (period, height, width) = whole.shape, corner.shape
    height *= max(1, min(rows // height, _STRIP_ELEMENTS // (height * columns)))
    for index in range(period):
        strip = np.tile(corner[index], (height // corner.shape[1], ceil_div(columns, width)))[:, :columns]
        for row in range(0, rows, height):
            yield whole[index::period, row : row + height], strip[: rows - row]


def fill(whole: NDArray[Any], corner: NDArray[Any]) -> None:
    for part, values in _strips(whole, corner) if whole.size else ():
        part[...] = values


def difference(result: NDArray[Any], reference: Bounded, dtype: DType) -> str:
    """What is wrong with a result whose corner has this reference, or nothing."""
    periods = reference.value.shape
    corner = result[tuple(map(slice, periods))].copy()
    if failure := mismatch(corner, reference, dtype):
        return failure if periods == result.shape else f"in its first {'x'.join(map(str, periods))} results, {failure}"
    if not any((part != same).any() for part, same in _strips(result, corner)):
        return ""
    # Other bits are not wrong bits: an edge tile may round its epilogue in another way.
    repeated = np.empty_like(result)
    fill(repeated, corner)
    places = np.nonzero(bits(result) != bits(repeated))
    in_corner = tuple(place % period for place, period in zip(places, periods, strict=True))
    expected = Bounded(*(np.broadcast_to(each, periods)[in_corner] for each in reference))
    failure = mismatch(result[places], expected, dtype, places)
    return failure and f"among the results that do not repeat its right first ones, {failure}"
