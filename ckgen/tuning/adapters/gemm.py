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
from ckgen.hardware.dtypes import U4
from ckgen.hardware.instructions import Instruction
from ckgen.hardware.targets import target_named
from ckgen.ops.gemm.api import Gemm
from ckgen.ops.weights.packed import Packing
from ckgen.runtime.device import Bytes
from ckgen.spec.epilogue import OPERANDS, parse_epilogue
from ckgen.spec.fields import tile_from
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.operands import compute_type
from ckgen.spec.gemm.parts import BLOCK_SCHEDULERS
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, MX, Scales
from ckgen.spec.instance import Instance
from ckgen.tuning.adapters.base import Adapter, Sample, Spec, matrices, other_waves, overlaps_itself
from ckgen.tuning.adapters.numbers import random_pool, scale_pool, scales_exactly, small_values
from ckgen.verify.factors import E8M0, Factor, Shape, keywords_of, periods_of, scales_shape, values_shape
from ckgen.verify.reference import Bounded, gemm_reference
from ckgen.workloads import GemmProblem
from ckgen.workloads.problems import Storage

_TILE_SIDES = (8, *range(16, 257, 16))
_LOW_TILES = {"m": list(range(16, 129, 16)), "n": [64, 128]}
_LOW_TILE_ROW_BYTES = (128, 256)
_INNER_K_TILES = 8  # of PyTorch's int4 layout: the most that it takes
_VENDORS_BLOCKS = Scales(BY_ROW, BY_BLOCK), Scales(BY_ROW, BY_ROW)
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

    @property
    def _factors(self) -> dict[str, tuple[Shape, Storage]]:
        """A, B and any B2: the shape of their values, and where they lie."""
        p = self.problem
        stored = {
            "a": Storage(p.layout[0], p.lda, p.stride_a),
            "b": Storage(p.layout[1], p.ldb, p.stride_b),
            "b2": p.b2,
        }
        return {
            name: ((p.batch if each.stride else 1, *((p.m, p.k) if name == "a" else (p.k, p.n))), each)  # type: ignore[misc]
            for name, each in stored.items()
            if each
        }

    def _named_forms(self, place: str) -> dict[str, Form]:
        p = self.problem
        batch, m, n = p.batch, p.m, p.n
        forms = {"c": matrices(p.out_dtype.array_name, (batch, m, n), p.layout[2], p.ldc, p.stride_c, place)}
        if p.c2 and p.out_dtype2:
            forms["c2"] = matrices(p.out_dtype2.array_name, (batch, m, n), *p.c2, place)
        scales = {}
        for name, (extents, (order, ld, stride)) in self._factors.items():
            is_a = name == "a"
            stored, scale = (p.dtype, p.scales.a) if is_a else (p.b_type, p.scales.b)
            steps = (ld // 2, stride // 2) if stored.bits == 4 else (ld, stride)
            forms[name] = matrices(stored.array_name, values_shape(extents, stored, is_a), order, *steps, place)
            if scale:
                # As `quantize`, `pack_weights` and checkpoints lay them out.
                _, rows, columns = shape = scales_shape(extents, stored, is_a, scale)
                lines = ("R", columns) if is_a or stored == U4 else ("C", rows)
                type_name = E8M0 if scale == MX else "float32"
                scales[f"scale_{name}"] = matrices(type_name, shape, *lines, rows * columns, place)
        shapes = {"scalar": (1, 1, 1), "row": (1, 1, n), "column": (1, m, 1), "full": (batch, m, n)}
        for key, operand in zip(OPERANDS, p.d, strict=False):
            shape = shapes[operand.shape]
            forms[key] = matrices(operand.dtype.array_name, shape, "R", shape[2], prod(shape[1:]), place)
        return forms | scales

    def forms(self, place: str) -> list[Form]:
        return list(self._named_forms(place).values())

    def _named(self, arrays: Sequence[T]) -> tuple[dict[str, T], list[T]]:
        """Arrays in the order of the forms: all by name, and the D operands."""
        named = dict(zip(self._named_forms(HOST), arrays, strict=True))
        return named, [named[name] for name in OPERANDS if name in named]

    def _keywords(self, named: dict[str, View]) -> dict[str, Any]:
        p = self.problem
        packing = Packing(p.b_type, p.k, p.scales.b.k) if p.b_type.bits == 4 and p.scales.b else None
        keywords = keywords_of(named, packing)
        if "c2" in keywords:
            keywords["c"] = keywords["c"], keywords.pop("c2")
        options = {"epilogue": p.epilogue or "acc", "tf32": p.dtype.name == "tf32"}
        return keywords | options | {"alpha": self.alpha, "beta": self.beta}

    def operation(self, views: Sequence[View], specs: Any) -> Operation:
        named, _ = self._named(views)
        if "b2" in named:
            named |= {name: named[name].repeated(self.problem.batch) for name in ("b", "b2")}
        return Gemm(**self._keywords(named), split_k=self.split_k, specs=specs)

    @property
    def moved_bytes(self) -> int:
        sizes = [form.size * form.item_size for form in self.forms(HOST)]
        return sum(sizes) + sizes[0] * (self.beta != 0)

    def _drawn(
        self, instance: GemmInstance, can_repeat: bool = True
    ) -> tuple[dict[str, NDArray[Any]], dict[str, Factor]]:
        """The corner of each array but the indices, and the factors as numbers."""
        generator, periods = np.random.default_rng(0), periods_of(self.problem.scales)

        def values(form: Form, corner: tuple[int, ...]) -> NDArray[Any]:
            if can_repeat:
                return small_values(generator, corner, form.type_name)
            memory = small_values(generator, (form.reach()[1] // form.item_size,), form.type_name)
            return View(memory.ctypes.data, form, memory).at().copy()

        arrays, factors = {}, {}
        for name, form in self._named_forms(HOST).items():
            if name in self._factors:
                shape = self._factors[name][0]
                batch, rows, columns = map(min, shape, periods) if can_repeat else shape
                corner = (batch, rows, shape[2]) if name == "a" else (batch, shape[1], columns)
                factor = factors[name] = Factor(instance, name, shape, corner)
                arrays[name] = factor.draw(generator, False, values(form, factor.values.shape)).values
                if factor.scales is not None:
                    arrays[f"scale_{name}"] = factor.scales
            elif name in ("c", "c2", *OPERANDS):
                arrays[name] = values(form, tuple(map(min, form.as_batch().shape, periods)))
        return arrays, factors

    def _reference(self, instance: GemmInstance, factors: dict[str, Factor]) -> Callable[..., list[Bounded]]:
        """It still takes `c` and `d`."""
        numbers: dict[str, Any] = {name: each.numbers for name, each in factors.items()}
        return partial(
            gemm_reference,
            instance,
            **numbers,
            scales=[each.multipliers for each in factors.values()] if any(self.problem.scales) else (),
            alpha=self.alpha,
            beta=self.beta,
            is_exact=scales_exactly(self.alpha) and scales_exactly(self.beta),
        )

    def _sample_of(
        self, instance: GemmInstance, arrays: dict[str, NDArray[Any]], results: Callable[[GemmInstance], list[Bounded]]
    ) -> Sample:
        @cache
        def results_by(instruction: Instruction) -> list[Bounded]:
            return results(replace(instance, instruction=instruction))

        unread = ("c2",) if self.beta else ("c", "c2")
        operands = [None if name in unread else arrays[name] for name in self._named_forms(HOST)]
        return Sample(operands, lambda each: results_by(cast(GemmInstance, each).instruction))

    def sample(self, instance: Instance) -> Sample:
        assert isinstance(instance, GemmInstance)
        forms = self._named_forms(HOST)
        # Matrices that share elements cannot repeat.
        arrays, factors = self._drawn(instance, not any(overlaps_itself(forms[name]) for name in self._factors))
        d = [arrays[name] for name in OPERANDS if name in arrays]
        return self._sample_of(instance, arrays, lambda own: self._reference(own, factors)(c=arrays["c"], d=d))

    def timing_images(self) -> list[Bytes]:
        forms = self._named_forms(HOST).items()
        return [(scale_pool if name.startswith("scale") else random_pool)(form.type_name) for name, form in forms]

    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        """Of an epilogue, PyTorch fuses a bias alone, so the rest is left out. b2 takes a second product."""
        named, d = self._named(tensors)

        def product(name: str, c: Any) -> Callable[[], object]:
            if self.problem.is_quantized:
                return self._vendor_quantized(torch, named, name)
            return self._vendor_product(torch, named["a"], named[name], c, d)

        first = product("b", named["c"])
        if "b2" not in named:
            return first
        second = product("b2", torch.empty_like(named["c"]))
        return lambda: (first(), second())

    def _vendor_quantized(self, torch: Any, named: dict[str, Any], name: str) -> Callable[[], object]:
        """PyTorch has block-scaled fp8 and int4 weights, for one matrix."""
        p, a, b = self.problem, named["a"][0], named[name][0]
        if p.batch == 1 and p.dtype.is_fp8 and not p.b_dtype and p.scales in _VENDORS_BLOCKS:
            # It wants the scales of single rows or columns to be adjacent.
            of_a, of_b = named["scale_a"][0].T.contiguous().T, named[f"scale_{name}"][0]
            of_b = of_b if p.scales.b == BY_BLOCK else of_b.contiguous()
            return partial(torch._scaled_mm, a, b, of_a, of_b, out_dtype=named["c"].dtype)
        if p.batch == 1 and p.b_type == U4 and p.scales.b and not p.scales.a:
            weights = torch._convert_weight_to_int4pack(b.T.contiguous(), _INNER_K_TILES)
            scales = named[f"scale_{name}"][0].to(a.dtype)
            pairs = torch.stack([scales, torch.zeros_like(scales)], 2)
            return partial(torch._weight_int4pack_mm, a, weights, p.scales.b.k, pairs)
        raise RuntimeError("PyTorch has no such product.")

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
        if target.has_instruction("mfma") and not p.is_quantized:
            shared = {field: spec[field] for field in ("op", "target", "dtype", "layout", "epilogue")}
            depths = [size // p.dtype.size for size in _LOW_TILE_ROW_BYTES]
            yield shared | {"pipeline": "multistage", "tile": _LOW_TILES | {"k": depths}}
        if "cluster" in spec:
            yield free | {"cluster": ["1x1", "2x1", "1x2", "2x2"], "schedule": ["cooperative", "pingpong"]}
        yield free | {"tile": {"m": m, "n": n, "k": [k * 2, k // 2 or 1, k * 4]}}
        yield spec | {"stages": [count for count in (stages // 2, stages - 1, stages + 1, stages * 2) if count]}
        yield free | {"waves": other_waves(spec["waves"])}
        instructions = target.instructions_for(compute_type(p.dtype, p.b_type, p.scales) or p.dtype)
        yield free | {"instruction": [each.name for each in instructions]}
        # No block would get a second tile unless the tiles outnumber the compute units, at least those of one die.
        if p.batch * p.m * p.n > m * n * target.compute_units // target.dies:
            yield spec | {"scheduler": list(BLOCK_SCHEDULERS)}
