"""Runs a GEMM instance on a case, between guards, and compares it with the reference."""

import zlib
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import View
from ckgen.dispatch.operation import parts_of
from ckgen.dispatch.timing import timing_stream
from ckgen.hardware.dtypes import DType
from ckgen.ops.gemm.api import Gemm
from ckgen.runtime.device import ALIGNMENT, Device
from ckgen.runtime.planner import Plan
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.verify.factors import Factor, Shape, arguments_of, in_slot_order, sample, storable_k
from ckgen.verify.gemm_cases import GemmCase
from ckgen.verify.guarded import Guarded, Padding, placed, poison
from ckgen.verify.periodic import PERIODS, difference
from ckgen.verify.reference import Bounded, gemm_reference, stored_range


class _Problem:
    """A case's arrays on the device. Each repeats a corner, which is all that the reference needs."""

    def __init__(self, instance: GemmInstance, device: Device, case: GemmCase) -> None:
        self.instance, self.device, self.case = instance, device, case
        self._generator = np.random.default_rng(zlib.crc32(str(case).encode()))
        (_, output, d_types, *_), batch, m, n = instance.types, case.batch, case.m, case.n
        k, scale = storable_k(instance.types, case.k), instance.types.scales.b
        styles = case.strides if isinstance(case.strides, tuple) else (case.strides,) * 4
        # Columns that share a scale repeat in whole blocks.
        self._periods = (*PERIODS[:2], 3 * scale.rows) if scale and scale.rows > 1 else PERIODS

        self.factors = [self._factor("a", (batch, m, k)), self._factor("b", (1 if case.broadcasts_b else batch, k, n))]
        self._c = self._corner((batch, m, n), output, case.beta != 0)
        # From case to case, each D operand is in turn full, a row, a column and a scalar.
        turn = int(self._generator.integers(4))
        d_shapes = ([(batch, m, n), (1, 1, n), (batch, m, 1), (1, 1, 1)] * 2)[turn : turn + len(d_types)]
        if case.has_only_rows:
            d_shapes = [(batch, m, 1) if i == case.column_operand else (1, 1, n) for i in range(len(d_types))]
        self._d = [self._corner(shape, each) for shape, each in zip(d_shapes, d_types, strict=True)]

        if instance.products > 1:
            # It has B's shape. Either may be one matrix for the whole batch.
            self.factors.append(self._factor("b2", (1 if case.broadcasts_b2 else batch, k, n)))
        inputs = {f"d{i}": placed(device, each, "R", styles[3], d_shapes[i]) for i, each in enumerate(self._d)}
        for factor, style in zip(self.factors, (*styles[:2], case.strides_of_b2), strict=False):
            inputs |= factor.placed(device, style)
        self.inputs = in_slot_order(inputs)
        # Only small integers keep the bound tight through several runs on one C.
        self._accumulates = case.beta != 0 and not case.is_random and instance.epilogue.is_identity
        self._accumulates &= not any(instance.types.transform)
        self.outputs = [self._outputs(styles[2], run) for run in range(1 if self._accumulates else case.runs)]
        self.scalars: list[Any] = [case.alpha, case.beta]
        if case.has_device_scalars:
            math = instance.math_type.array_name
            self.scalars = [Guarded(device, np.array([value], math), (1,)).view for value in self.scalars]

    def _factor(self, name: str, shape: Shape) -> Factor:
        matrices, rows, columns = map(min, shape, self._periods)
        corner = (matrices, rows, shape[2]) if name == "a" else (matrices, shape[1], columns)
        factor = Factor(self.instance, name, shape, corner)
        return factor.draw(self._generator, self.case.is_random) if self.case.alpha != 0 else factor

    def _corner(self, shape: Shape, dtype: DType, is_read: bool = True) -> NDArray[Any]:
        corner = tuple(map(min, shape, self._periods))
        is_random = self.case.is_random
        return sample(self._generator, corner, dtype, is_random) if is_read else poison(corner, dtype.array_name)

    def _output(self, corner: NDArray[Any], style: str | Padding, is_turned: bool, run: int) -> Guarded:
        if isinstance(style, Padding):
            # Another place in a cache line, with the alignment that the call was planned for.
            style = style._replace(offset=style.offset + run * ALIGNMENT // corner.itemsize)
        order = "RC"[(self.instance.layout[2] == "C") != is_turned]
        return placed(self.device, corner, order, style, (self.case.batch, self.case.m, self.case.n))

    def _outputs(self, style: str | Padding, run: int) -> list[Guarded]:
        case, second = self.case, self.instance.types.output2
        outputs = [self._output(self._c, style, case.turns_c, run)]
        if second:
            unread = poison(self._c.shape, second.array_name)
            outputs.append(self._output(unread, case.strides_of_c2, case.turns_c2, run))
        return outputs

    def references(self) -> list[Bounded]:
        case, c = self.case, Bounded(self._c, np.zeros(()))
        (a, b, *b2), scales = [each.numbers for each in self.factors], [each.multipliers for each in self.factors]
        of_operands = partial(gemm_reference, self.instance, a, b, b2=next(iter(b2), None), scales=scales)
        for _ in range(case.runs if self._accumulates else 1):
            results = of_operands(c.value, case.alpha, case.beta, self._d, not case.is_random, c.error)
            c = stored_range(results[0], self.instance.types.output)
        return results


def _run(problem: _Problem) -> Guarded:
    """Returns the workspace."""
    instance, device, case = problem.instance, problem.device, problem.case
    views = {name: each.view for name, each in problem.inputs.items()}
    (alpha, beta), c = problem.scalars, [each.view for each in problem.outputs[0]]
    options: dict[str, Any] = {"epilogue": instance.epilogue.text, "tf32": instance.types.input.name == "tf32"}
    if instance.products > 1:
        views |= {name: views[name].repeated(case.batch) for name in ("b", "b2")}
    options |= arguments_of(views, problem.factors[1])
    # The shape of a small scale may say less than the instance's block, so it is not asked for by name then.
    impl = None if any(instance.types.scales) else instance.name
    op = Gemm(c=c if len(c) > 1 else c[0], alpha=alpha, beta=beta, specs=instance, impl=impl, **options)
    dispatch, values = parts_of(op)
    plan = Plan(instance, device, dispatch.call, **case.overrides)
    workspace = Guarded(device, np.full(plan.workspace_size, 0xFF, np.uint8), (1,), case.workspace_offset)
    addresses = [each.address for each in (*views.values(), *problem.scalars) if isinstance(each, View)]

    def enqueue(stream: int) -> None:
        for run in range(case.runs):
            outputs = [each.view.address for each in problem.outputs[run % len(problem.outputs)]]
            dispatch.rehearse(plan, [*outputs, *addresses], values, workspace.view.address, stream)

    device.functions(instance)  # a kernel cannot be loaded during a capture
    stream = timing_stream(device)
    # From a graph the runs come close enough together to overlap.
    replay = device.capture(enqueue, stream) if case.runs > 1 else enqueue
    replay(stream)
    device.synchronize(stream)
    return workspace


def check_gemm(instance: GemmInstance, device: Device, case: GemmCase) -> str:
    """What is wrong, or nothing."""
    problem = _Problem(instance, device, case)
    if not _run(problem).read()[1]:
        return "it writes outside the workspace"
    references = problem.references()
    for outputs in problem.outputs:
        for index, (output, dtype) in enumerate(zip(outputs, instance.output_types, strict=True)):
            result, is_intact = output.read()
            if not is_intact:
                return f"it writes outside {'the second output' if index else 'C'}"
            if failure := difference(result, references[index], dtype):
                return f"in the second output, {failure}" if index else failure
    return "" if all(each.is_unchanged() for each in problem.inputs.values()) else "it writes to an input"
