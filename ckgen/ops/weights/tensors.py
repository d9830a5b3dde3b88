"""The little that packing needs beyond slices and operators, which NumPy, CuPy and PyTorch spell alike."""

import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ckgen.arrays.numpy_arrays import no_room
from ckgen.arrays.views import HOST, View
from ckgen.errors import Error
from ckgen.integers import ceil_div, round_up
from ckgen.ops.weights.formats import NIBBLES

Shape = tuple[int, ...]
Tensors = Mapping[str, Any]  # by the argument's name
# The temporaries of one step take a few bytes for each of these.
_WEIGHTS_AT_ONCE = 1 << 22


def pieces(shape: Shape) -> Iterator[tuple[Shape, slice]]:
    """Of a `b` of this shape: an expert's index, and some columns that start on a whole word of nibbles."""
    *experts, k, n = shape
    step = round_up(ceil_div(_WEIGHTS_AT_ONCE, max(k, 1)), NIBBLES)
    for expert in np.ndindex(*experts):
        for start in range(0, n, step):
            yield expert, slice(start, min(start + step, n))


class Library:
    """NumPy or CuPy. New arrays go where `like` is."""

    def __init__(self, module: ModuleType, like: View) -> None:
        self._module = module
        # It holds none of the caller's memory, which can then be freed.
        self._like = like._replace(array=None)

    def _dtype(self, name: str) -> Any:
        return np.dtype(name)

    def _zeros(self, shape: Shape, dtype: Any) -> Any:
        if self._like.form.place == HOST:
            return np.zeros(shape, dtype)
        with self._module.cuda.Device(int(self._like.form.place.partition(":")[2])):
            return self._module.zeros(shape, dtype)

    def zeros(self, shape: Shape, type_name: str) -> Any:
        try:
            return self._zeros(shape, self._dtype(type_name))
        except (MemoryError, RuntimeError) as error:
            raise no_room(self._like, shape, type_name) from error

    def viewed(self, array: Any, type_name: str) -> Any:
        """As a type of the same size, which any strides allow."""
        return array.view(self._dtype(type_name))

    def converted(self, array: Any, type_name: str) -> Any:
        """A contiguous copy."""
        return array.astype(self._dtype(type_name), order="C")


class _Torch(Library):
    def _dtype(self, name: str) -> Any:
        return getattr(self._module, name)

    def _zeros(self, shape: Shape, dtype: Any) -> Any:
        place = self._like.form.place
        return self._module.zeros(shape, dtype=dtype, device="cpu" if place == HOST else place.replace("hip", "cuda"))

    def converted(self, array: Any, type_name: str) -> Any:
        return array.to(self._dtype(type_name), copy=True, memory_format=self._module.contiguous_format)


def tensors_of(views: Mapping[str, View]) -> tuple[Library, Tensors]:
    """Plain arrays of one library, with no history. Host arrays of several libraries are read as NumPy's."""

    def are_all(package: str, kind: str) -> bool:
        base = getattr(sys.modules.get(package), kind, ())
        return all(isinstance(view.array, base) for view in views.values())

    like = views["q"]
    if are_all("torch", "Tensor"):
        torch = sys.modules["torch"]
        return _Torch(torch, like), {
            name: each.array.detach().as_subclass(torch.Tensor) for name, each in views.items()
        }
    if like.form.place == HOST:
        return Library(np, like), {name: view.at() for name, view in views.items()}
    if are_all("cupy", "ndarray"):
        return Library(sys.modules["cupy"], like), {name: view.array for name, view in views.items()}
    kinds = ", ".join(f"{name} is a {type(view.array).__name__}" for name, view in views.items())
    raise Error(f"On a GPU, weights are packed by PyTorch or by CuPy, and {kinds}. Pass each one's from_dlpack().")
