"""Runs a grouped instance on a case, between guards, and compares each group with the dense reference.

All that must reach no result is NaN: the rows or columns of no group, and an empty group's weights.
"""

import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.dispatch.operation import parts_of
from ckgen.dispatch.timing import timing_stream
from ckgen.hardware.dtypes import DType
from ckgen.ops.grouped.api import GroupedGemm
from ckgen.runtime.device import Device
from ckgen.runtime.planner import Plan
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.verify.factors import Factor, arguments_of, in_slot_order, sample, storable_k
from ckgen.verify.grouped_cases import GroupedCase
from ckgen.verify.guarded import SPACED, Guarded, only_matrix, placed, poison
from ckgen.verify.reference import Bounded, gemm_reference, mismatch

Array = NDArray[Any]
_SPARE_ROWS = 5  # of a C that is scattered into


def ranges_of(ends: tuple[int, ...], extent: int, cuts_rows: bool) -> list[range]:
    """Each group's rows, or its part of K, as the docs give them for any offsets."""
    bounds = np.clip([0, *ends], 0, extent)
    return [range(*pair) for pair in pairwise(np.maximum.accumulate(bounds) if cuts_rows else bounds)]


class _Problem:
    """Each array has three axes here."""

    def __init__(self, instance: GemmInstance, device: Device, case: GroupedCase) -> None:
        self.instance, self.device, self.case = instance, device, case
        self._generator = generator = np.random.default_rng(zlib.crc32(str(case).encode()))
        (_, output, d_types, *_), groups, m, n = instance.types, len(case.ends), case.m, case.n
        self.ranges = ranges_of(case.ends, m if instance.cuts_rows else case.k, instance.cuts_rows)
        rows_of_a, rows_of_c = m // 2 + 2 if instance.gathers else m, m + _SPARE_ROWS * instance.scatters
        self.gather = generator.integers(0, rows_of_a, m) if instance.gathers else np.arange(m)
        self.scatter = generator.permutation(rows_of_c)[:m] if instance.scatters else np.arange(m)
        indices = self._indices(rows_of_a, rows_of_c)

        self.a, *self.b = self._factors(rows_of_a)
        shape = (1 if instance.cuts_rows else groups, rows_of_c, n)
        self.c = self._sample(shape, output) if case.beta else poison(shape, output.array_name)
        # From case to case, each D operand is in turn of every shape.
        shapes = [shape, (groups, 1, n), (1, rows_of_c, 1), (groups, 1, 1), (1, 1, n)] * 2
        shapes = [(groups, 1, n)] * 4 if case.has_only_rows else shapes[generator.integers(5) :]
        self.d = [self._sample(each, d_type) for each, d_type in zip(shapes, d_types, strict=False)]

        inputs = {f"d{index}": placed(device, values, "R", case.strides_of_c) for index, values in enumerate(self.d)}
        for factor, style in zip((self.a, *self.b), (case.strides, case.strides, SPACED), strict=False):
            inputs |= factor.placed(device, style)
        self.inputs = in_slot_order(inputs)
        if case.has_device_scalars:
            for name in ("alpha", "beta"):
                self.inputs[name] = Guarded(
                    device, np.array([getattr(case, name)], instance.math_type.array_name), (1,)
                )
        self.inputs |= {name: Guarded(device, each.astype(np.int32), (1,), 1) for name, each in indices.items()}
        order = "RC"[(instance.layout[2] == "C") != case.turns_c]
        before = [self.c, *(poison(shape, each.array_name) for each in instance.output_types[1:])]
        self.outputs = [[placed(device, each, order, case.strides_of_c) for each in before] for _ in range(case.runs)]

    def _sample(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return sample(self._generator, shape, dtype, self.case.is_random)

    def _indices(self, rows_of_a: int, rows_of_c: int) -> dict[str, Array]:
        """As the kernel gets them. It takes A's last row for one outside A, and stores no row outside C."""
        given = {"offsets": np.array(self.case.ends)}
        for name, rows, is_given, meaning in (
            ("gather", rows_of_a, self.instance.gathers, rows_of_a - 1),
            ("scatter", rows_of_c, self.instance.scatters, -1),
        ):
            if is_given:
                given[name] = getattr(self, name).copy()
            if is_given and self.case.has_bad_indices:
                given[name][::3] = np.resize([-1, rows, -(1 << 31), (1 << 31) - 1], len(given[name][::3]))
                getattr(self, name)[::3] = meaning
        return given

    def _factors(self, rows_of_a: int) -> list[Factor]:
        case, instance = self.case, self.instance
        cuts_rows, k = instance.cuts_rows, storable_k(instance.types, case.k)
        ranges = self.ranges if case.alpha != 0 else []
        used = np.array([index for each in ranges for index in each], int)
        a = Factor(instance, "a", (1, rows_of_a, k)).draw(self._generator, case.is_random)
        shape, names = (len(case.ends) if cuts_rows else 1, k, case.n), ("b", "b2")[: instance.products]
        weights = [Factor(instance, name, shape).draw(self._generator, case.is_random) for name in names]
        if cuts_rows:
            a.spoil((slice(None), np.setdiff1d(np.arange(rows_of_a), self.gather[used])))
            unread: Any = np.setdiff1d(np.arange(len(case.ends)), [group for group, rows in enumerate(ranges) if rows])
        else:
            unread = slice(None), np.setdiff1d(np.arange(case.k), used)
            a.spoil((0, *unread))
        for each in weights:
            each.spoil(unread)
        return [a, *weights]

    def references(self) -> Iterator[tuple[int, Any, list[Bounded]]]:
        """For each group, its place in C and what each output holds there."""
        case = self.case
        for group, part in enumerate(map(list, self.ranges)):
            if self.instance.cuts_rows:
                part = [row for row in part if self.scatter[row] >= 0]
                place: Any = 0, self.scatter[part]
                of_a, of_b = (0, self.gather[part]), group
                scales = [
                    np.broadcast_to(each.multipliers, each.numbers.shape)[of_b if each in self.b else of_a]
                    for each in (self.a, *self.b)
                ]
                a, (b, *b2) = self.a.numbers[of_a], (each.numbers[of_b] for each in self.b)
            else:
                place, scales = (group, slice(None)), []
                a, (b, *b2) = self.a.numbers[0][:, part], (each.numbers[0, part] for each in self.b)
            d = [np.broadcast_to(each[group % len(each)], self.c.shape[1:])[place[1]] for each in self.d]
            if (c := self.c[place]).size:
                options: Any = case.alpha, case.beta, d, not case.is_random, 0, *b2
                yield group, place, gemm_reference(self.instance, a, b, c, *options, scales=scales)  # type: ignore[misc]


def _run(problem: _Problem) -> None:
    instance, device, case = problem.instance, problem.device, problem.case
    shared = ("a",) if instance.cuts_rows else ("a", "b", "b2")
    views = {name: only_matrix(each) if name in shared else each.view for name, each in problem.inputs.items()}
    addresses = [each.address for each in views.values()]
    c = [only_matrix(each) if instance.cuts_rows else each.view for each in problem.outputs[0]]
    options: dict[str, Any] = {"alpha": case.alpha, "beta": case.beta, "tf32": instance.types.input.name == "tf32"}
    options |= {"c": c if len(c) > 1 else c[0], "epilogue": instance.epilogue.text, **arguments_of(views, problem.b[0])}
    impl = None if any(instance.types.scales) else instance.name  # as for a dense one
    dispatch, values = parts_of(GroupedGemm(**options, specs=instance, impl=impl))
    plan = Plan(instance, device, dispatch.call, **case.overrides)

    def enqueue(stream: int) -> None:
        for outputs in problem.outputs:
            dispatch.rehearse(plan, [*(each.view.address for each in outputs), *addresses], values, 0, stream)

    device.functions(instance)  # a kernel cannot be loaded during a capture
    stream = timing_stream(device)
    (device.capture(enqueue, stream) if case.runs > 1 else enqueue)(stream)
    device.synchronize(stream)


def check_grouped(instance: GemmInstance, device: Device, case: GroupedCase) -> str:
    """What is wrong, or nothing."""
    problem = _Problem(instance, device, case)
    _run(problem)
    references = list(problem.references())
    for outputs in problem.outputs:
        for index, (output, dtype) in enumerate(zip(outputs, instance.output_types, strict=True)):
            (result, is_intact), before, name = output.read(), output.values, "the second output" if index else "C"
            if not is_intact:
                return f"it writes outside {name}"
            for group, place, reference in references:
                if failure := mismatch(result[place], reference[index], dtype):
                    return f"in group {group} of {name}, {failure}"
                result[place] = before[place]
            if result.tobytes() != before.tobytes():
                return f"it writes to a row of {name} that is no group's"
    return "" if all(each.is_unchanged() for each in problem.inputs.values()) else "it writes to an input"
