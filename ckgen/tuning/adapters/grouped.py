"""Grouped GEMM, as the profiler and the tuner see it. A problem has no sizes of groups, so they are drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import HOST, Form, View
from ckgen.hardware.instructions import Instruction
from ckgen.ops.grouped.api import GroupedGemm
from ckgen.runtime.device import Bytes
from ckgen.spec.epilogue import OPERANDS
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.instance import Instance
from ckgen.tuning.adapters.base import Sample, Spec
from ckgen.tuning.adapters.gemm import GemmAdapter
from ckgen.tuning.adapters.numbers import SMALL_INTEGERS, one_of, scales_exactly
from ckgen.verify.periodic import PERIODS
from ckgen.verify.reference import Bounded, gemm_reference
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
        named, d = self._named(views)
        arrays = {name: named[name] for name in ("a", "b", "b2", *self._indices) if name in named}
        if self.problem.cuts_rows:
            arrays |= {name: named[name].repeated(self.problem.batch) for name in ("b", "b2") if name in named}
        c = (named["c"], named["c2"]) if "c2" in named else named["c"]
        options = {"alpha": self.alpha, "beta": self.beta, "epilogue": self.problem.epilogue or "acc", "d": d}
        return GroupedGemm(**arrays, c=c, **options, tf32=self.problem.dtype.name == "tf32", specs=specs)  # type: ignore[arg-type]

    @property
    def moved_bytes(self) -> int:
        """An empty group's weights are not read."""
        p, empty = self.problem, np.count_nonzero(np.diff(self._indices["offsets"], prepend=0) == 0)
        return super().moved_bytes - p.cuts_rows * int(empty) * (2 if p.b2 else 1) * p.n * p.k * p.dtype.size

    def _results(self, instance: GemmInstance, named: dict[str, Array], d: list[Array]) -> list[Bounded]:
        """Along m, their corner has every row, since the groups do not repeat."""
        p, ends = self.problem, self._indices["offsets"]
        is_exact = scales_exactly(self.alpha) and scales_exactly(self.beta)
        reference: Callable[..., list[Bounded]] = partial(
            gemm_reference, instance, alpha=self.alpha, beta=self.beta, is_exact=is_exact
        )
        a, c, b = named["a"], named["c"], {name: named[name] for name in ("b", "b2") if name in named}
        if p.cuts_rows:
            period = min(p.batch, PERIODS[0])
            table = reference(a=a, c=np.broadcast_to(c, (period, *c.shape[1:])), d=d, **b)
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
        generator, (batch, m, n), k = np.random.default_rng(0), PERIODS, self.problem.k
        periods = {"a": (1, m, k), "b": (batch, k, n), "b2": (batch, k, n)}

        def corner(name: str, form: Form) -> Array:
            if name in self._indices:
                return self._indices[name][None, None]
            shape = tuple(map(min, form.as_batch().shape, periods.get(name, PERIODS)))
            return one_of(generator, SMALL_INTEGERS, shape, form.type_name)

        named, d = self._named([corner(*each) for each in self._named_forms(HOST).items()])

        @cache
        def results_by(instruction: Instruction) -> list[Bounded]:
            return self._results(replace(instance, instruction=instruction), named, d)

        unread = ("c2",) if self.beta else ("c", "c2")
        operands = [None if name in unread else each for name, each in named.items()]
        return Sample(operands, lambda each: results_by(cast(GemmInstance, each).instruction))

    def timing_images(self) -> list[Bytes]:
        matrices = super().timing_images()[: -len(self._indices)]
        return [*matrices, *(each.view(np.uint8) for each in self._indices.values())]

    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        """The products alone, with no index and no epilogue."""
        if not hasattr(torch, "_grouped_mm"):
            raise RuntimeError("This PyTorch has no grouped GEMM.")
        named, _ = self._named(tensors)
        weights = [named[name] for name in ("b", "b2") if name in named]
        return lambda: [torch._grouped_mm(named["a"], each, named["offsets"]) for each in weights]

    def variations(self, spec: Spec) -> Iterator[Spec]:
        return (each | {field: spec[field] for field in ("groups", "index")} for each in super().variations(spec))
