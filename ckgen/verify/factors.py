"""A, B and B2 of a case: as a call takes them, with their scales, and as numbers for the reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import View
from ckgen.hardware.dtypes import FP4, U4, DType
from ckgen.integers import ceil_div
from ckgen.ops.weights.packed import PackedWeights, Packing, Parts
from ckgen.runtime.device import Device
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.types import MX, Scale, Scales, Types
from ckgen.verify.guarded import ALIGNED, PACKED, SPACED, Guarded, Padding, placed, poison
from ckgen.verify.periodic import PERIODS
from ckgen.verify.transform import away_from_poles
from ckgen.verify.weights import dequantised

Array = NDArray[Any]
Shape = tuple[int, int, int]
E8M0, _E8M0_ONE = "float8_e8m0fnu", 127


def sample(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType, is_random: bool) -> Array:
    if not is_random:
        # Looked up, since NumPy converts to narrow floats slowly.
        table = np.arange(-3, 4, dtype=np.float32).astype(dtype.array_name)
        return table[generator.integers(0, len(table), shape, np.uint8)]  # type: ignore[no-any-return]
    values = generator.integers(-128, 128, shape) if dtype.is_integer else generator.standard_normal(shape)
    return values.astype(dtype.array_name)


def storable_k(types: Types, k: int) -> int:
    """fp4 comes in pairs."""
    return k + k % 2 * (FP4 in (types.a, types.b))


def periods_of(scales: Scales) -> Shape:
    """Columns that share a scale repeat in whole blocks."""
    return (*PERIODS[:2], 3 * scales.b.rows) if scales.b and scales.b.rows > 1 else PERIODS


def values_shape(shape: Shape, stored: DType, is_a: bool) -> Shape:
    """Of the array that holds matrices of `shape`."""
    matrices, rows, columns = shape
    if stored.bits > 4:
        return shape
    return (matrices, rows, columns // 2) if is_a else (matrices, 16 * ceil_div(rows, 32), columns)


def scales_shape(shape: Shape, stored: DType, is_a: bool, scale: Scale) -> Shape:
    matrices, rows, columns = shape
    if is_a:
        return matrices, rows, ceil_div(columns, scale.k)
    blocks = ceil_div(rows, scale.k)
    return matrices, blocks + -blocks % 4 * (stored == FP4), ceil_div(columns, scale.rows)


class Factor:
    """`shape` is (matrices, m, k) for `a`, and (matrices, k, n) for the others. Its arrays are a `corner` of that."""

    def __init__(self, instance: GemmInstance, name: str, shape: Shape, corner: Shape | None = None) -> None:
        self.name, self._is_a, types = name, name == "a", instance.types
        self._shape, self._corner, self._order = shape, corner or shape, instance.layout[name != "a"]
        self._dtype, self._scale = (types.a, types.scales.a) if self._is_a else (types.b, types.scales.b)
        self._transform = types.transform[not self._is_a]
        self._k = shape[2 if self._is_a else 1]
        self.is_packed = self._dtype.bits == 4 and not self._is_a
        self.values: Array = poison(self._values_shape(self._corner), self._dtype.array_name)
        self.scales = self._scale and poison(self._scales_shape(self._corner), E8M0 if self._scale == MX else "float32")
        # Their product is the matrix. The instruction sees the numbers.
        self.numbers: Array = self.values
        self.multipliers: Array = np.ones((1, 1, 1))

    def _values_shape(self, shape: Shape) -> Shape:
        return values_shape(shape, self._dtype, self._is_a)

    def _scales_shape(self, shape: Shape) -> Shape:
        assert self._scale
        return scales_shape(shape, self._dtype, self._is_a, self._scale)

    def draw(self, generator: np.random.Generator, is_random: bool, values: Array | None = None) -> "Factor":
        """Until then it is all NaN. Unless `is_random`, the scales are powers of two, so that sums stay exact."""
        if values is not None:
            self.numbers = self.values = values
        elif self._dtype.bits > 4:
            drawn = sample(generator, self.values.shape, self._dtype, is_random)
            self.numbers = self.values = away_from_poles(self._transform, drawn, self._dtype)
        else:
            self.values = generator.integers(0, 256, self.values.shape, np.uint8)
        zeros = self._draw_scales(generator, is_random)
        if self._dtype == U4:
            self.numbers = dequantised(
                Parts(self.values, (np.float32(1).view(np.uint32) | zeros).view(np.float32), self.packing)
            )
        elif self._dtype == FP4:
            values = self.values.swapaxes(1, 2) if self._is_a else self.values
            ones = np.full((1, ceil_div(self._k, MX.k), 1), _E8M0_ONE, np.uint8)
            numbers = dequantised(Parts(values, ones, Packing(FP4, self._k, MX.k)))
            self.numbers = numbers.swapaxes(1, 2) if self._is_a else numbers
        return self

    def _draw_scales(self, generator: np.random.Generator, is_random: bool) -> Array:
        """Returns the zero points."""
        zeros = np.zeros((), np.uint32)
        if not self._scale:
            return zeros
        shape = self._scales_shape(self._corner)
        scales = np.exp2(generator.integers(-1, 2, shape)).astype(np.float32)
        if self._scale == MX:
            self.scales = scales.astype(E8M0)
            self.scales[:, ceil_div(self._k, MX.k) if self.is_packed else shape[1] :].view(np.uint8)[...] = 255
        else:
            scales *= (generator.uniform(-1, 1, shape) if is_random else generator.choice([-1, 1], shape)).astype(
                np.float16
            )
            zeros = generator.integers(0, 16 if self._dtype == U4 else 1, shape, np.uint32)
            self.scales = (scales.view(np.uint32) | zeros).view(np.float32)
        steps = (1, self._scale.k) if self._is_a else (self._scale.k, self._scale.rows)
        rows, columns = (np.arange(extent) // step for extent, step in zip(self._corner[1:], steps, strict=True))
        self.multipliers = scales[:, rows][:, :, columns].astype(np.float64)
        return zeros

    def spoil(self, index: Any) -> None:
        """Makes NaN of what must reach no result. With scales, `index` is for matrices, or for rows of A."""
        for each in (self.values, self.scales):
            if each is not None:
                each[index] = poison((), each.dtype.name)

    @property
    def packing(self) -> Packing:
        assert self._scale
        return Packing(self._dtype, self._k, self._scale.k)

    def placed(self, device: Device, style: str | Padding) -> dict[str, Guarded]:
        """By their names in a call. From case to case, the scales are in either memory order."""
        own = style if not self.is_packed or style in (PACKED, ALIGNED) else SPACED
        arrays = {self.name: placed(device, self.values, self._order, own, self._values_shape(self._shape))}
        if self.scales is not None:
            order, own = ("C", own) if self._dtype == FP4 and self.is_packed else ("RC"[sum(self._shape) % 2], style)
            arrays[f"scale_{self.name}"] = placed(device, self.scales, order, own, self._scales_shape(self._shape))
        return arrays


def in_slot_order(arrays: Mapping[str, Guarded]) -> dict[str, Guarded]:
    """Of factors, their scales and D operands."""
    return dict(sorted(arrays.items(), key=lambda each: (each[0].startswith("scale"), each[0])))


def arguments_of(views: Mapping[str, View], b: Factor) -> dict[str, Any]:
    return keywords_of(views, b.packing if b.is_packed else None)


def keywords_of(views: Mapping[str, View], packing: Packing | None) -> dict[str, Any]:
    """`views` are named as the slots are, and the result as a call's keywords."""
    arguments: dict[str, Any] = dict(views)
    arguments["d"] = [arguments.pop(name) for name in views if name[0] == "d"]
    for name in ("b", "b2"):
        if packing and name in views:
            parts = Parts(views[name], arguments.pop(f"scale_{name}"), packing)
            *matrices, _, n = parts.values.form.shape
            arguments[name] = PackedWeights((*matrices, packing.k, n), lambda _, parts=parts: parts)  # type: ignore[misc]
    if "scale_b2" in arguments:
        arguments["scale_b"] = arguments["scale_b"], arguments.pop("scale_b2")
    return arguments
