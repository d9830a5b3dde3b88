"""TRSM, as the profiler and the tuner see it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ckgen.arrays.views import HOST, Form, View
from ckgen.errors import Unsupported
from ckgen.hardware.targets import target_named
from ckgen.integers import ceil_div
from ckgen.ops.trsm.api import Trsm
from ckgen.runtime.device import Bytes
from ckgen.spec.instance import Instance
from ckgen.spec.trsm.derive import TILE_SIDES
from ckgen.tuning.adapters.base import Adapter, Sample, Spec, matrices, other_waves, overlaps_itself
from ckgen.tuning.adapters.numbers import SMALL_INTEGERS, one_of, random_pool, scales_exactly
from ckgen.verify.reference import Bounded
from ckgen.verify.trsm_reference import operator, product, used_part
from ckgen.workloads import TrsmProblem

_BATCH_PERIOD, _RIGHT_HAND_SIDES = 3, 131
_IMAGE_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class TrsmAdapter(Adapter):
    problem: TrsmProblem
    alpha: float = 1

    def forms(self, place: str) -> list[Form]:
        p, name = self.problem, self.problem.dtype.array_name
        return [
            matrices(name, (p.batch, p.m, p.n), "C", p.ldb, p.stride_b, place),
            matrices(name, (p.batch if p.stride_a else 1, p.k, p.k), "C", p.lda, p.stride_a, place),
        ]

    def operation(self, views: Sequence[View], specs: Any) -> Trsm:
        p, (b, a) = self.problem, views
        if overlaps_itself(a.form):
            raise Unsupported(f"stride_a is {p.stride_a}, so the triangles overlap. Use 0, or a whole matrix's stride.")
        return Trsm(a, b, side=p.side, uplo=p.uplo, trans=p.trans, diag=p.diag, alpha=self.alpha, specs=specs)

    @property
    def moved_bytes(self) -> int:
        b, a = self.forms(HOST)
        return (2 * b.size + a.shape[0] * self.problem.k * (self.problem.k + 1) // 2) * b.item_size

    def sample(self, instance: Instance) -> Sample:
        """A is diagonally dominant, and it and X have so few bits that substitution in any order is exact."""
        p, generator, (b_form, a_form) = self.problem, np.random.default_rng(0), self.forms(HOST)
        variant, name, k = p.side + p.uplo + p.trans + p.diag, p.dtype.array_name, p.k
        small = np.ldexp(SMALL_INTEGERS, -k.bit_length() - 3)
        a = one_of(generator, small, (min(a_form.shape[0], _BATCH_PERIOD), k, k), name)
        a[:, range(k), range(k)] = one_of(generator, (-2, -1, 1, 2), a.shape[:2], name)
        limits = (_BATCH_PERIOD, *((k, _RIGHT_HAND_SIDES) if p.side == "L" else (_RIGHT_HAND_SIDES, k)))
        x = one_of(generator, SMALL_INTEGERS, tuple(map(min, b_form.shape, limits)), "float64")
        b = product(operator(a, variant), x, variant).astype(name)
        np.copyto(a, np.nan, where=~used_part(k, variant))
        # Else the backward error of substitution, times the norms of this A, its inverse and X.
        roundings = 0 if scales_exactly(self.alpha) else 12 * (k + 3)
        error = np.full((1, 1, 1), roundings * abs(self.alpha) * float(np.finfo(name).eps))
        return Sample([b, a], lambda _: [Bounded(self.alpha * x, error)])

    def timing_images(self) -> list[Bytes]:
        """A is nearly the identity, so that B stays finite however often it is solved for."""
        p, form = self.problem, self.forms(HOST)[1]
        pool, length = random_pool(form.type_name), form.reach()[1] // form.item_size
        if p.stride_a >= p.lda * p.k:
            count = min(p.batch, ceil_div(_IMAGE_ELEMENTS, p.stride_a))
            form, length = form._replace(shape=(count, p.k, p.k)), count * p.stride_a
        a = np.resize(pool.view(form.type_name)[:length] * 2.0**-20, length)
        View(a.ctypes.data, form, a).at()[:, range(p.k), range(p.k)] = 1
        return [pool, a.view(np.uint8)]

    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        p, (b, a) = self.problem, tensors
        modes = {"upper": (p.uplo == "U") != (p.trans == "T"), "left": p.side == "L", "unitriangular": p.diag == "U"}
        return partial(torch.linalg.solve_triangular, a.mT if p.trans == "T" else a, b, out=b, **modes)

    def variations(self, spec: Spec) -> Iterator[Spec]:
        m, n, *depth = spec["tile"].split("x")
        free = {field: value for field, value in spec.items() if field != "waves"}
        yield free | {"tile": ["x".join(map(str, (m, n, *depth))) for m in TILE_SIDES for n in TILE_SIDES]}
        yield spec | {"waves": other_waves(spec["waves"])}
        if depth:
            yield free | {"tile": [f"{m}x{n}x{k}" for k in (8, 16, 32, 64)]}
            instructions = target_named(spec["target"]).instructions_for(self.problem.dtype)
            yield free | {"instruction": [each.name for each in instructions]}
