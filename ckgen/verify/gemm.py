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
from ckgen.verify.gemm_cases import GemmCase
from ckgen.verify.guarded import Guarded, Padding, placed, poison
from ckgen.verify.periodic import PERIODS, difference
from ckgen.verify.reference import Bounded, gemm_reference, stored_range

Shape = tuple[int, int, int]


def sample(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType, is_random: bool) -> NDArray[Any]:
    if not is_random:
        # Looked up, since NumPy converts to narrow floats slowly.
        table = np.arange(-3, 4, dtype=np.float32).astype(dtype.array_name)
        return table[generator.integers(0, len(table), shape, np.uint8)]  # type: ignore[no-any-return]
    values = generator.integers(-128, 128, shape) if dtype.is_integer else generator.standard_normal(shape)
    return values.astype(dtype.array_name)


class _Problem:
    """A case's arrays on the device. Each repeats a corner, which is all that the reference needs."""

    def __init__(self, instance: GemmInstance, device: Device, case: GemmCase) -> None:
        self.instance, self.device, self.case = instance, device, case
        self._generator = np.random.default_rng(zlib.crc32(str(case).encode()))
        (dtype, output, d_types, *_), batch, m, n, k = instance.types, case.batch, case.m, case.n, case.k
        styles = case.strides if isinstance(case.strides, tuple) else (case.strides,) * 4
        (matrices, rows, columns), has_product = PERIODS, case.alpha != 0

        a_shape, b_shape = (batch, m, k), (1 if case.broadcasts_b else batch, k, n)
        self._a = self._corner(a_shape, (matrices, rows, k), dtype, has_product)
        self._b = self._corner(b_shape, (matrices, k, columns), dtype, has_product)
        self._c = self._corner((batch, m, n), PERIODS, output, case.beta != 0)
        # From case to case, each D operand is in turn full, a row, a column and a scalar.
        turn = int(self._generator.integers(4))
        d_shapes = ([(batch, m, n), (1, 1, n), (batch, m, 1), (1, 1, 1)] * 2)[turn : turn + len(d_types)]
        if case.has_only_rows:
            d_shapes = [(batch, m, 1) if i == case.column_operand else (1, 1, n) for i in range(len(d_types))]
        self._d = [self._corner(shape, PERIODS, each) for shape, each in zip(d_shapes, d_types, strict=True)]

        self.inputs = [
            placed(device, self._a, instance.layout[0], styles[0], a_shape),
            placed(device, self._b, instance.layout[1], styles[1], b_shape),
            *(placed(device, each, "R", styles[3], shape) for each, shape in zip(self._d, d_shapes, strict=True)),
        ]
        self._b2 = None
        if instance.products > 1:
            # It has B's shape. Either may be one matrix for the whole batch.
            count = 1 if case.broadcasts_b2 else batch
            self._b2 = self._corner((count, k, n), (matrices, k, columns), dtype, has_product)
            self.inputs.insert(2, placed(device, self._b2, instance.layout[1], case.strides_of_b2, (count, k, n)))
        # Only small integers keep the bound tight through several runs on one C.
        self._accumulates = case.beta != 0 and not case.is_random and instance.epilogue.is_identity
        self.outputs = [self._outputs(styles[2], run) for run in range(1 if self._accumulates else case.runs)]
        self.scalars: list[Any] = [case.alpha, case.beta]
        if case.has_device_scalars:
            math = instance.math_type.array_name
            self.scalars = [Guarded(device, np.array([value], math), (1,)).view for value in self.scalars]

    def _corner(self, shape: Shape, periods: Shape, dtype: DType, is_read: bool = True) -> NDArray[Any]:
        corner = tuple(map(min, shape, periods))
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
        of_operands = partial(gemm_reference, self.instance, self._a, self._b, b2=self._b2)
        for _ in range(case.runs if self._accumulates else 1):
            results = of_operands(c.value, case.alpha, case.beta, self._d, not case.is_random, c.error)
            c = stored_range(results[0], self.instance.types.output)
        return results


def _run(problem: _Problem) -> Guarded:
    """Returns the workspace."""
    instance, device, case = problem.instance, problem.device, problem.case
    a, b, *d = inputs = [each.view for each in problem.inputs]
    (alpha, beta), c = problem.scalars, [each.view for each in problem.outputs[0]]
    options: dict[str, Any] = {"epilogue": instance.epilogue.text, "tf32": instance.types.input.name == "tf32"}
    if instance.products > 1:
        b, options["b2"] = b.repeated(case.batch), d.pop(0).repeated(case.batch)
    op = Gemm(
        a, b, c if len(c) > 1 else c[0], alpha=alpha, beta=beta, d=d, specs=instance, impl=instance.name, **options
    )
    dispatch, values = parts_of(op)
    plan = Plan(instance, device, dispatch.call, **case.overrides)
    workspace = Guarded(device, np.full(plan.workspace_size, 0xFF, np.uint8), (1,), case.workspace_offset)
    addresses = [each.address for each in (*inputs, *problem.scalars) if isinstance(each, View)]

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
    return "" if all(each.is_unchanged() for each in problem.inputs) else "it writes to an input"
