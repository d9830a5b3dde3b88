"""Test data, made quickly."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.runtime.device import Bytes

# Sums of their products are exact. There is no zero, so each product counts.
SMALL_INTEGERS = (-3, -2, -1, 1, 2, 3)
_POOL_ELEMENTS = 2_000_003  # a prime, so that no rows of a matrix repeat


def scales_exactly(scalar: float) -> bool:
    """Whether it has so few bits that it adds no rounding to sums of small integers."""
    return abs(scalar) <= 8 and scalar % 0.25 == 0


@cache
def random_pool(type_name: str) -> Bytes:
    """Random normal values, or all of a byte's for integers. Zeros would draw less power, and run faster."""
    generator = np.random.default_rng(0)
    if np.issubdtype(type_name, np.integer):
        return generator.integers(-128, 128, _POOL_ELEMENTS).astype(type_name).view(np.uint8)
    return generator.standard_normal(_POOL_ELEMENTS).astype(type_name).view(np.uint8)


@cache
def scale_pool(type_name: str) -> Bytes:
    """Scales near 1. Their low bits are a zero point of 8, for the weights that have one."""
    generator = np.random.default_rng(0)
    if type_name != "float32":
        return generator.integers(126, 129, _POOL_ELEMENTS, np.uint8)
    scales = generator.uniform(0.5, 2, _POOL_ELEMENTS).astype(np.float16).astype(np.float32)
    return (scales.view(np.uint32) | 8).view(np.uint8)


def small_values(generator: np.random.Generator, shape: tuple[int, ...], type_name: str) -> NDArray[Any]:
    """A byte of uint8 is any two values of four bits."""
    if type_name == "uint8":
        return generator.integers(0, 256, shape, np.uint8)
    return one_of(generator, SMALL_INTEGERS, shape, type_name)


def one_of(generator: np.random.Generator, values: Any, shape: tuple[int, ...], type_name: str) -> NDArray[Any]:
    """Looked up, since NumPy converts to narrow floats slowly."""
    table = np.asarray(values, np.float64).astype(type_name)
    return table[generator.integers(0, len(table), shape, np.uint8)]  # type: ignore[no-any-return]
