"""Runs an instance for lists on a case, between guards, and compares each problem with the dense reference."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from ckgen.ops.grouped.api import grouped_gemm
from ckgen.runtime.abi import enum, struct
from ckgen.runtime.device import ALIGNMENT, Device
from ckgen.runtime.planner import Plan
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.verify.draws import log_uniform, rounded
from ckgen.verify.factors import sample
from ckgen.verify.guarded import ALIGNED, ODD, PACKED, SPACED, Guarded, Padding, only_matrix, placed, poison
from ckgen.verify.reference import gemm_reference, mismatch
from ckgen.verify.transform import away_from_poles

_STYLES = (ALIGNED, ODD, PACKED, SPACED)
_ENTRIES_AT_ONCE = 5  # so that a short batch goes in parts, as a long one does


@dataclass(frozen=True)
class ListCase:
    name: str
    sizes: tuple[tuple[int, int, int], ...]  # m, n and k
    is_random: bool = False  # else small integers, whose sums are exact
    alpha: float = 1
    beta: float = 0
    has_device_scalars: bool = False
    runs: int = 1
    has_pointers: bool = False  # arrays of them on the device, to problems of one size, as the C library has

    def __str__(self) -> str:
        return f"{self.name} ({', '.join('x'.join(map(str, each)) for each in self.sizes)})"


def list_cases(instance: GemmInstance) -> list[ListCase]:
    m, n, k = instance.tile
    unrelated = (m + 1, n - 1, k + 1), (1, 1, 1), (5, 2 * n + 3, (instance.stages + 1) * k), (m, n, k)
    return [
        ListCase("unrelated sizes", unrelated),
        ListCase("empty problems", ((0, 4, 4), (3, 5, 0), (4, 0, 4), (0, 0, 0), (6, 7, 8), (0, 1, 1)), beta=0.5),
        ListCase("one problem", ((9, 17, k + 3),), is_random=True, alpha=0.7, beta=-1.3),
        ListCase("a batch by its pointers", ((8, 16, 24),) * 13, alpha=-2, beta=3, has_device_scalars=True),
        ListCase("alpha = 0", ((9, 17, k), (2, 3, 4)), alpha=0, beta=2, has_device_scalars=True),
        ListCase("pointers on the device", ((m + 1, 16, k + 8),) * 7, alpha=2, beta=-1, has_pointers=True),
        ListCase("pointers and no product", ((3, 5, 7),) * 2, alpha=0, has_device_scalars=True, has_pointers=True),
    ]


def drawn_list(instance: GemmInstance, random: Random) -> ListCase:
    count = log_uniform(random, 1, 24)
    longest = [max(2, 6 * side // count) for side in instance.tile]

    def size(axis: int) -> int:
        return 0 if random.random() < 0.03 else rounded(random, log_uniform(random, 1, longest[axis]), 8)

    alpha, beta = random.choice([(1, 0), (1, 0), (2, -1), (0, 1)])
    sizes = tuple((size(0), size(1), size(2)) for _ in range(count))
    return ListCase("drawn", sizes, random.random() < 0.2, alpha, beta, random.random() < 0.1)


class _Problem:
    """Its arrays take the styles of padding in turn. A batch's share their strides, and differ in their alignment."""

    def __init__(self, instance: GemmInstance, device: Device, case: ListCase, index: int) -> None:
        generator = np.random.default_rng([zlib.crc32(str(case).encode()), index])
        (dtype, output, d_types, *_), (m, n, k) = instance.types, case.sizes[index]
        self.guards: list[Guarded] = []

        def array(shape: tuple[int, int], element: Any, order: str, is_read: bool = True, transform: Any = None) -> Any:
            full = 1, *shape
            values = sample(generator, full, element, case.is_random) if is_read else poison(full, element.array_name)
            values = away_from_poles(transform if is_read else None, values, element)
            turn = index + len(self.guards) // 3
            skewed = Padding(index * (1 + len(self.guards)) % ALIGNMENT, ALIGNMENT)
            style = skewed if case.has_pointers else _STYLES[turn % len(_STYLES)]
            self.guards.append(placed(device, values, order, style))
            return values[0]

        of_a, of_b = instance.types.transform
        a = array((m, k), dtype, instance.layout[0], case.alpha != 0, of_a)
        b = array((k, n), dtype, instance.layout[1], case.alpha != 0, of_b)
        c = array((m, n), output, instance.layout[2], case.beta != 0)
        for second in instance.output_types[1:]:
            array((m, n), second, "R", is_read=False)
        b2 = array((k, n), dtype, instance.layout[1], case.alpha != 0, of_b) if instance.products > 1 else None
        shapes = ([(m, n), (1, n), (m, 1), (1, 1)] * 2)[0 if case.has_pointers else index % 4 :]
        d = [array(shape, each, "R") for shape, each in zip(shapes, d_types, strict=False)]
        self.references = gemm_reference(instance, a, b, c, case.alpha, case.beta, d, not case.is_random, b2=b2)
        self.outputs = self.guards[2 : 2 + len(instance.output_types)]


def _run_by_pointers(
    instance: GemmInstance, device: Device, case: ListCase, problems: Sequence[_Problem], scalars: Mapping[str, Any]
) -> None:
    call, held = struct("GroupedCall")(has_pointers=True), []
    call.batch, (call.m, call.n, call.k) = len(problems), case.sizes[0]
    records = [call.a, call.b, call.out, *[call.out2] * bool(instance.types.output2)]
    records += [*[call.b2] * (instance.products > 1), *call.d]
    for record, guards in zip(records, zip(*(each.guards for each in problems), strict=True), strict=False):
        held.append(device.mirror(np.array([each.view.address for each in guards], np.uint64).view(np.uint8)))
        record.data, (_, record.row_stride, record.column_stride) = (
            held[-1].address,
            guards[0].view.form.as_batch().strides,
        )
    call.c = call.out
    for name, value in scalars.items():
        if case.has_device_scalars:
            code = enum("ScalarType")[f"kScalar{instance.math_type.name.capitalize()}"]
            setattr(call, name, struct("Scalar")(0, value.address, code))
        else:
            getattr(call, name).value = value
    plan = Plan(instance, device, call, persistent_clusters=_ENTRIES_AT_ONCE)
    workspace = device.allocate(plan.workspace_size)
    call.workspace = workspace.address
    device.synchronize()  # an upload may return before a launch can see it
    plan.bind()(0)
    device.synchronize()


def _run_list(instance: GemmInstance, problems: Sequence[_Problem], scalars: Mapping[str, Any]) -> None:
    a, b, c, *rest = (list(map(only_matrix, each)) for each in zip(*(each.guards for each in problems), strict=True))
    outputs = list(zip(c, rest.pop(0), strict=True)) if instance.types.output2 else c
    options = {"b2": rest.pop(0) if instance.products > 1 else None, "epilogue": instance.epilogue.text, **scalars}
    is_tf32 = instance.types.input.name == "tf32"
    grouped_gemm(a, b, None, outputs, d=rest, tf32=is_tf32, specs=instance, impl=instance.name, **options)


def check_list(instance: GemmInstance, device: Device, case: ListCase) -> str:
    """What is wrong, or nothing."""
    problems = [_Problem(instance, device, case, index) for index in range(len(case.sizes))]
    scalars: dict[str, Any] = {"alpha": case.alpha, "beta": case.beta}
    if case.has_device_scalars:
        math = instance.math_type.array_name
        scalars = {name: Guarded(device, np.array([value], math), (1,)).view for name, value in scalars.items()}
    if case.has_pointers:
        _run_by_pointers(instance, device, case, problems, scalars)
    else:
        _run_list(instance, problems, scalars)

    for index, problem in enumerate(problems):
        for output, reference, dtype in zip(problem.outputs, problem.references, instance.output_types, strict=True):
            result, is_intact = output.read()
            if failure := mismatch(result[0], reference, dtype) if is_intact else "it writes outside an output":
                return f"in problem {index}, {failure}"
        if not all(each.is_unchanged() for each in problem.guards if each not in problem.outputs):
            return f"in problem {index}, it writes to an input"
    return ""
