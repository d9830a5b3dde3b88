"""Grouped GEMM, as the profiler and the tuner see it. A problem has no sizes of groups, so they are drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import HOST, Form, View
from ckgen.ops.grouped.api import GroupedGemm
from ckgen.runtime.device import Bytes
from ckgen.spec.epilogue import OPERANDS
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.instance import Instance
from ckgen.tuning.adapters.base import Sample, Spec
from ckgen.tuning.adapters.gemm import GemmAdapter
from ckgen.verify.factors import Factor
from ckgen.verify.periodic import PERIODS
from ckgen.verify.reference import Bounded
from ckgen.workloads import GroupedProblem

Array = NDArray[Any]


@dataclass(frozen=True)
class GroupedAdapter(GemmAdapter):
    problem: GroupedProblem

    @cached_property
    def _indices(self) -> dict[str, Array]:
        """Routers are uneven, so group g's share falls as the root of g + 1. A row keeps its place in a sample."""
        p, generator = self.problem, np.random.default_rng(0)
        shares = np.arange(1, p.batch + 1) ** -0.5
        indices = {"offsets": generator.multinomial(p.m if p.cuts_rows else p.k, shares / shares.sum()).cumsum()}
        for name in ("gather", "scatter"):
            if p.index in (name, "both"):
                indices[name] = np.arange(p.m)
                for first in range(PERIODS[1]):
                    generator.shuffle(indices[name][first :: PERIODS[1]])
        return {name: each.astype(np.int32) for name, each in indices.items()}

    def _named_forms(self, place: str) -> dict[str, Form]:
        p, forms = self.problem, super()._named_forms(place)
        for name, operand in zip(OPERANDS, p.d, strict=False):
            if operand.shape == "row":
                forms[name] = forms[name]._replace(shape=(p.batch, 1, p.n))
            elif p.cuts_rows:
                forms[name] = forms[name]._replace(shape=(1, *forms[name].shape[1:]))
        for name in {"a", "c", "c2"} & forms.keys() if p.cuts_rows else {"a", "b", "b2"} & forms.keys():
            forms[name] = forms[name]._replace(shape=forms[name].shape[1:], strides=forms[name].strides[1:])
        return forms | {name: Form("int32", each.shape, (1,), place, 0) for name, each in self._indices.items()}

    def operation(self, views: Sequence[View], specs: Any) -> GroupedGemm:
        named, _ = self._named(views)
        if self.problem.cuts_rows:
            named |= {name: named[name].repeated(self.problem.batch) for name in ("b", "b2") if name in named}
        return GroupedGemm(**self._keywords(named), specs=specs)

    @property
    def moved_bytes(self) -> int:
        """An empty group's weights are not read."""
        p, empty = self.problem, np.count_nonzero(np.diff(self._indices["offsets"], prepend=0) == 0)
        weights = [form for name, form in self._named_forms(HOST).items() if name.removeprefix("scale_")[0] == "b"]
        of_one = sum(form.size * form.item_size // form.shape[0] for form in weights if form.shape[0] > 1)
        return super().moved_bytes - p.cuts_rows * int(empty) * of_one

    def _results(self, instance: GemmInstance, named: dict[str, Array], factors: dict[str, Factor]) -> list[Bounded]:
        """Along m, their corner has every row, since the groups do not repeat."""
        p, ends, reference = self.problem, self._indices["offsets"], self._reference(instance, factors)
        a, c, b = named["a"], named["c"], {name: named[name] for name in ("b", "b2") if name in named}
        d = [named[name] for name in OPERANDS if name in named]
        if p.cuts_rows:
            period = min(p.batch, PERIODS[0])
            table = reference(c=np.broadcast_to(c, (period, *c.shape[1:])), d=d)
            groups, rows = np.empty(p.m, int), np.arange(p.m)
            groups[self._indices.get("scatter", rows)] = np.searchsorted(ends, rows, "right")
            return [Bounded(*(part[None, groups % period, rows % c.shape[1]] for part in each)) for each in table]
        by_group = [
            reference(
                a=a[0, :, start:end],
                c=c[group % len(c)],
                d=[each[group % len(each)] for each in d],
                **{name: each[0, start:end] for name, each in b.items()},
            )
            for group, (start, end) in enumerate(pairwise([0, *ends]))
        ]
        return [Bounded(*map(np.stack, zip(*output, strict=True))) for output in zip(*by_group, strict=True)]

    def sample(self, instance: Instance) -> Sample:
        assert isinstance(instance, GemmInstance)
        arrays, factors = self._drawn(instance)
        arrays |= {name: each[None, None] for name, each in self._indices.items()}
        return self._sample_of(instance, arrays, partial(self._results, named=arrays, factors=factors))

    def timing_images(self) -> list[Bytes]:
        matrices = super().timing_images()[: -len(self._indices)]
        return [*matrices, *(each.view(np.uint8) for each in self._indices.values())]

    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        """The products alone, with no index and no epilogue."""
        if self.problem.is_quantized or not hasattr(torch, "_grouped_mm"):
            raise RuntimeError("This PyTorch has no such grouped GEMM.")
        named, _ = self._named(tensors)
        weights = [named[name] for name in ("b", "b2") if name in named]
        return lambda: [torch._grouped_mm(named["a"], each, named["offsets"]) for each in weights]

    def variations(self, spec: Spec) -> Iterator[Spec]:
        return (each | {field: spec[field] for field in ("groups", "index")} for each in super().variations(spec))
