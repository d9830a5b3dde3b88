"""A call's scales and packed weights, as the tensors and numbers that a custom op can take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ckgen.arrays.libraries import view_of
from ckgen.errors import Error
from ckgen.hardware.dtypes import DTYPES, FP4, U4
from ckgen.ops.gemm.scales import SCALES
from ckgen.ops.gemm.weights import unpacked
from ckgen.ops.weights.floats import as_fnuz
from ckgen.ops.weights.packed import PackedWeights, Packing, Parts, parts_of
from ckgen.ops.weights.tensors import tensors_of
from ckgen.torch.operands import require_dense

SCALING_PARAMETERS = "Tensor? scale_a, Tensor? scale_b, Tensor? scale_b2, str? stored, SymInt k, int block"
_STORED = {each.name: each for each in (U4, FP4, *DTYPES.values())}


class Scaling(NamedTuple):
    """In the order of the ops' schemas. For packed weights, `b` is their values, and the last three their `Packing`."""

    scale_a: Tensor | None
    scale_b: Tensor | None
    scale_b2: Tensor | None
    stored: str | None = None
    k: int = 0
    block: int = 0

    @property
    def scales(self) -> dict[str, Tensor | None]:
        return dict(zip(SCALES, self, strict=False))

    def with_axes(self, added: tuple[int, ...]) -> "Scaling":
        """A vector's scale lacks the axis that the vector lacks, which is -2 for `a` and -1 for `b`."""
        pairs = (self.scale_a, -2), (self.scale_b, -1), (self.scale_b2, -1)
        a, b, b2 = (s.unsqueeze(axis) if axis in added and s is not None and s.ndim else s for s, axis in pairs)
        return Scaling(a, b, b2, self.stored, self.k, self.block)

    def _packed(self, values: Tensor, scales: Tensor) -> PackedWeights:
        parts = Parts(values, scales, Packing(_STORED[str(self.stored)], self.k, self.block))

        def parts_for(is_fnuz: bool) -> Parts:
            if is_fnuz and values.dtype == torch.float8_e4m3fn:
                return as_fnuz(tensors_of({"q": view_of(values, "b")})[0], parts)
            return parts

        return PackedWeights((*values.shape[:-2], self.k, values.shape[-1]), parts_for)

    def multiply(
        self, function: Callable[..., Any], a: Tensor, b: Tensor, *others: Any, b2: Any, **options: Any
    ) -> Any:
        """Calls `ckgen.gemm` or `ckgen.grouped_gemm`."""
        scale_b = self.scale_b if self.scale_b2 is None else (self.scale_b, self.scale_b2)
        if self.stored:
            b, b2, scale_b = self._packed(b, self.scale_b), b2 if b2 is None else self._packed(b2, self.scale_b2), None
        return function(a, b, *others, b2=b2, scale_a=self.scale_a, scale_b=scale_b, **options)


class _OnGpu:
    """Stands for an `a` whose weights are taken as they were packed. The op converts fp8 on the host, as it runs."""

    is_cuda = True


def _as_tensor(array: Any, is_fp8: bool = False) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    if is_fp8:  # PyTorch does not know NumPy's
        return torch.from_numpy(array.view(np.uint8)).view(torch.float8_e4m3fn)
    return torch.from_numpy(array)


def split_scaling(a: Tensor, b: Any, b2: Any, scale_a: Any, scale_b: Any) -> tuple[Any, Any, Scaling | None]:
    """B and B2 as tensors, and the rest, which a plain call lacks."""
    values, values2, given = unpacked(_OnGpu, b, b2, scale_a, scale_b, "auto")
    if given is None:
        return b, b2, None
    scale_a, scale_b, scale_b2 = (given.arrays.get(name) for name in SCALES)
    scaling = Scaling(scale_a, scale_b, scale_b2)
    if isinstance(b, PackedWeights):
        stored, k, block = parts_of(b, False).packing
        values, values2 = _as_tensor(values, stored.bits == 8), _as_tensor(values2, stored.bits == 8)
        scale_b, scale_b2 = _as_tensor(scale_b), _as_tensor(scale_b2)
        scaling = Scaling(scale_a, scale_b, scale_b2, stored.name, k, block)
        for name, each in (("b", values), ("b2", values2)):
            if each is not None and not (isinstance(each, Tensor) and each.device == a.device):
                raise Error(f"{name} was not packed from tensors on {a.device}, where a is. Move them, and pack again.")
    for name, each in (("scale_a", scale_a), ("scale_b", scale_b), ("scale_b", scale_b2)):
        if each is not None and not isinstance(each, Tensor):
            raise Error(f"{name} is no tensor. Pass one, or use ckgen.gemm for other arrays.")
        require_dense(**{name: each})
    return values, values2, scaling
