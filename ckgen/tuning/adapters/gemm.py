"""GEMM, as the profiler and the tuner see it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import HOST, Form, View
from ckgen.dispatch.operation import Operation
from ckgen.hardware.instructions import Instruction
from ckgen.hardware.targets import target_named
from ckgen.ops.gemm.api import Gemm
from ckgen.runtime.device import Bytes
from ckgen.spec.epilogue import OPERANDS, parse_epilogue
from ckgen.spec.fields import tile_from
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.parts import BLOCK_SCHEDULERS
from ckgen.spec.instance import Instance
from ckgen.tuning.adapters.base import Adapter, Sample, Spec, matrices, other_waves, overlaps_itself
from ckgen.tuning.adapters.numbers import SMALL_INTEGERS, one_of, random_pool, scales_exactly
from ckgen.verify.periodic import PERIODS
from ckgen.verify.reference import Bounded, gemm_reference
from ckgen.workloads import GemmProblem

_TILE_SIDES = (8, *range(16, 257, 16))
_LOW_TILES = {"m": list(range(16, 129, 16)), "n": [64, 128]}
_LOW_TILE_ROW_BYTES = (128, 256)
T = TypeVar("T")


@dataclass(frozen=True)
class GemmAdapter(Adapter):
    problem: GemmProblem
    alpha: float = 1
    beta: float = 0
    split_k: int | None = None

    @classmethod
    def of(cls, problem: GemmProblem) -> "GemmAdapter":
        return cls(problem, beta=float(problem.beta_nonzero))

    def _named_forms(self, place: str) -> dict[str, Form]:
        p = self.problem
        name, (batch, m, n, k) = p.dtype.array_name, (p.batch, p.m, p.n, p.k)
        forms = {"c": matrices(p.out_dtype.array_name, (batch, m, n), p.layout[2], p.ldc, p.stride_c, place)}
        if p.c2 and p.out_dtype2:
            forms["c2"] = matrices(p.out_dtype2.array_name, (batch, m, n), *p.c2, place)
        forms["a"] = matrices(name, (batch if p.stride_a else 1, m, k), p.layout[0], p.lda, p.stride_a, place)
        forms["b"] = matrices(name, (batch if p.stride_b else 1, k, n), p.layout[1], p.ldb, p.stride_b, place)
        if p.b2:
            forms["b2"] = matrices(name, (batch if p.b2.stride else 1, k, n), *p.b2, place)
        shapes = {"scalar": (1, 1, 1), "row": (1, 1, n), "column": (1, m, 1), "full": (batch, m, n)}
        for key, operand in zip(OPERANDS, p.d, strict=False):
            shape = shapes[operand.shape]
            forms[key] = matrices(operand.dtype.array_name, shape, "R", shape[2], prod(shape[1:]), place)
        return forms

    def forms(self, place: str) -> list[Form]:
        return list(self._named_forms(place).values())

    def _named(self, arrays: Sequence[T]) -> tuple[dict[str, T], list[T]]:
        """Arrays in the order of the forms: all by name, and the D operands."""
        named = dict(zip(self._named_forms(HOST), arrays, strict=True))
        return named, [named[name] for name in OPERANDS if name in named]

    def operation(self, views: Sequence[View], specs: Any) -> Operation:
        named, d = self._named(views)
        if "b2" in named:
            named |= {name: named[name].repeated(self.problem.batch) for name in ("b", "b2")}
        return Gemm(
            named["a"],
            named["b"],
            (named["c"], named["c2"]) if "c2" in named else named["c"],
            b2=named.get("b2"),
            alpha=self.alpha,
            beta=self.beta,
            epilogue=self.problem.epilogue or "acc",
            d=d,
            tf32=self.problem.dtype.name == "tf32",
            split_k=self.split_k,
            specs=specs,
        )

    @property
    def moved_bytes(self) -> int:
        sizes = [form.size * form.item_size for form in self.forms(HOST)]
        return sum(sizes) + sizes[0] * (self.beta != 0)

    def sample(self, instance: Instance) -> Sample:
        assert isinstance(instance, GemmInstance)
        generator, forms = np.random.default_rng(0), self._named_forms(HOST)
        (batch, m, n), k = PERIODS, self.problem.k
        factors = {"a": (batch, m, k), "b": (batch, k, n), "b2": (batch, k, n)}

        def corner(name: str) -> NDArray[Any]:
            shape = tuple(map(min, forms[name].shape, factors.get(name, PERIODS)))
            return one_of(generator, SMALL_INTEGERS, shape, forms[name].type_name)

        def whole(name: str) -> NDArray[Any]:
            form = forms[name]
            memory = one_of(generator, SMALL_INTEGERS, (form.reach()[1] // form.item_size,), form.type_name)
            return View(memory.ctypes.data, form, memory).at().copy()

        # Matrices that share elements cannot repeat.
        can_repeat = not any(overlaps_itself(forms[name]) for name in factors if name in forms)
        named, d = self._named(list(map(corner if can_repeat else whole, forms)))
        is_exact = scales_exactly(self.alpha) and scales_exactly(self.beta)
        a, b, c = (named[name] for name in "abc")

        @cache
        def results_by(instruction: Instruction) -> list[Bounded]:
            own = replace(instance, instruction=instruction)
            return gemm_reference(own, a, b, c, self.alpha, self.beta, d, is_exact, b2=named.get("b2"))

        unread = ("c2",) if self.beta else ("c", "c2")
        operands = [None if name in unread else each for name, each in named.items()]
        return Sample(operands, lambda each: results_by(cast(GemmInstance, each).instruction))

    def timing_images(self) -> list[Bytes]:
        return [random_pool(form.type_name) for form in self.forms(HOST)]

    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        """Of an epilogue, PyTorch fuses a bias alone, so the rest is left out. b2 takes a second product."""
        named, d = self._named(tensors)
        first = self._vendor_product(torch, named["a"], named["b"], named["c"], d)
        if "b2" not in named:
            return first
        second = self._vendor_product(torch, named["a"], named["b2"], torch.empty_like(named["c"]), d)
        return lambda: (first(), second())

    def _vendor_product(self, torch: Any, a: Any, b: Any, c: Any, d: Sequence[Any]) -> Callable[[], object]:
        p = self.problem
        scalars = {"alpha": self.alpha, "beta": self.beta}
        if p.batch > 1:
            a, b = a.expand(p.batch, -1, -1), b.expand(p.batch, -1, -1)
            return partial(torch.baddbmm, c, a, b, out=c, **scalars) if self.beta else partial(torch.bmm, a, b, out=c)
        c, a, b = c[0], a[0], b[0]
        if p.dtype.is_integer:
            return partial(torch._int_mm, a, b, out=c)
        if p.dtype.size == 1:
            one = torch.ones((), device=c.device)
            return partial(torch._scaled_mm, a, b, one, one, out_dtype=c.dtype)
        if self.beta:
            return partial(torch.addmm, c, a, b, out=c, **scalars)
        if parse_epilogue(p.epilogue or "acc").adds_to_acc("d0") and p.d[0].shape == "row" and d[0].dtype == c.dtype:
            return partial(torch.addmm, d[0][0, 0], a, b, out=c)
        return partial(torch.mm, a, b, out=c)

    def variations(self, spec: Spec) -> Iterator[Spec]:
        (m, n, k), stages = tile_from(spec["tile"]), spec["stages"]
        p, target = self.problem, target_named(spec["target"])
        free = {field: value for field, value in spec.items() if field not in ("waves", "stages")}
        yield free | {"tile": {"m": list(_TILE_SIDES), "n": list(_TILE_SIDES), "k": k}}
        if target.has_instruction("mfma"):
            shared = {field: spec[field] for field in ("op", "target", "dtype", "layout", "epilogue")}
            depths = [size // p.dtype.size for size in _LOW_TILE_ROW_BYTES]
            yield shared | {"pipeline": "multistage", "tile": _LOW_TILES | {"k": depths}}
        if "cluster" in spec:
            yield free | {"cluster": ["1x1", "2x1", "1x2", "2x2"], "schedule": ["cooperative", "pingpong"]}
        yield free | {"tile": {"m": m, "n": n, "k": [k * 2, k // 2 or 1, k * 4]}}
        yield spec | {"stages": [count for count in (stages // 2, stages - 1, stages + 1, stages * 2) if count]}
        yield free | {"waves": other_waves(spec["waves"])}
        yield free | {"instruction": [each.name for each in target.instructions_for(p.dtype)]}
        # No block would get a second tile unless the tiles outnumber the compute units, at least those of one die.
        if p.batch * p.m * p.n > m * n * target.compute_units // target.dies:
            yield spec | {"scheduler": list(BLOCK_SCHEDULERS)}
