"""Quantising activations, as the tuner sees it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import ml_dtypes
import numpy as np

from ckgen.arrays.views import HOST, Form, View, row_major_strides
from ckgen.hardware.dtypes import DType
from ckgen.ops.quantize.api import Quantize
from ckgen.ops.quantize.request import scales_in_row
from ckgen.runtime.device import Bytes
from ckgen.spec.instance import Instance
from ckgen.spec.quantize.derive import THREADS
from ckgen.tuning.adapters.base import Adapter, Sample, Spec
from ckgen.tuning.adapters.numbers import one_of, random_pool
from ckgen.verify.reference import Bounded

_ROWS, _COLUMNS = 13, 32  # of a sample. The second divides a block, so all blocks of a row start alike.


@dataclass(frozen=True)
class QuantizeProblem:
    """On contiguous rows."""

    op: ClassVar[str] = "quantize"
    dtype: DType
    output: DType
    m: int
    k: int
    block: int = 0

    @property
    def flops(self) -> int:
        return self.m * self.k


@dataclass(frozen=True)
class QuantizeAdapter(Adapter):
    problem: QuantizeProblem  # type: ignore[assignment]  # no workload holds one

    def forms(self, place: str) -> list[Form]:
        p = self.problem
        arrays = (p.output.array_name, p.k), ("float32", scales_in_row(p.k, p.block)), (p.dtype.array_name, p.k)
        return [Form(name, (1, p.m, count), row_major_strides((1, p.m, count)), place, 0) for name, count in arrays]

    def operation(self, views: Sequence[View], specs: Any) -> Quantize:
        return Quantize(views, self.problem.block, specs)

    @property
    def moved_bytes(self) -> int:
        return sum(form.size * form.item_size for form in self.forms(HOST))

    def sample(self, instance: Instance) -> Sample:
        """Each row starts with the largest fp8 number, and is scaled by a power of two, so all of it is exact."""
        p, generator = self.problem, np.random.default_rng(0)
        shape = 1, min(p.m, _ROWS), min(p.k, _COLUMNS)
        q = one_of(generator, (-7, -3, -1, 0.5, 2, 5), shape, "float64")
        q[..., :1] = float(ml_dtypes.finfo(p.output.array_name).max)
        scale = one_of(generator, (1, 0.5, 0.25, 0.125), (*shape[:2], 1), "float64")
        results = [Bounded(each, np.zeros((1, 1, 1))) for each in (q, scale)]
        return Sample([None, None, (q * scale).astype(p.dtype.array_name)], lambda _: results)

    def timing_images(self) -> list[Bytes]:
        return [random_pool(form.type_name) for form in self.forms(HOST)]

    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        p, (q, scale, x) = self.problem, tensors
        length = p.block or p.k

        def call() -> None:
            blocks = torch.nn.functional.pad(x.float(), (0, -p.k % length)).unflatten(-1, (-1, length))
            scale.copy_((blocks.abs().amax(-1) / torch.finfo(q.dtype).max).clamp_min(2.0**-126))
            q.copy_((blocks / scale[..., None]).flatten(-2)[..., : p.k])

        return call

    def variations(self, spec: Spec) -> Iterator[Spec]:
        yield spec | {"threads": list(THREADS)}
