"""Tunes the products that one call of a model runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ckgen.dispatch.builds import BUILDS, show
from ckgen.dispatch.dispatch import Dispatch
from ckgen.dispatch.warm import recording
from ckgen.errors import DeviceError, Error
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.torch.operands import require_module
from ckgen.workloads.problems import DOperand, GemmProblem, GroupedProblem, Shape, Storage

_SHAPES: tuple[Shape, ...] = ("scalar", "row", "column", "full")


def problem_of(dispatch: Dispatch) -> GemmProblem | None:
    """None for another operation, one with no work, or one that only its own specs can run."""
    call, instance = dispatch.call, dispatch.chooser.selected.instance
    if not isinstance(instance, GemmInstance) or instance.takes_lists or 0 in (call.batch, call.m, call.n, call.k):
        return None
    if any(instance.types.transform):
        return None

    def storage(matrix: Any, rows: int, columns: int, bits: int = 8, order: str = "C") -> Storage:
        stride = matrix.batch_stride if call.batch > 1 else 0
        if bits == 4:  # K is contiguous, and a call counts bytes between the lines
            ld = matrix.column_stride if order == "C" else matrix.row_stride
            return Storage(order, 2 * ld or call.k + -call.k % 32, 2 * stride)
        if 1 in (columns, matrix.column_stride):
            return Storage("R", matrix.row_stride if rows > 1 else columns, stride)
        return Storage("C", matrix.column_stride, stride)

    def shape(operand: Any) -> Shape:
        return _SHAPES[2 * bool(operand.row_stride and call.m > 1) + bool(operand.column_stride and call.n > 1)]

    types = instance.types
    a, b = storage(call.a, call.m, call.k, types.a.bits, "R"), storage(call.b, call.k, call.n, types.b.bits)
    c = storage(call.out, call.m, call.n)
    problem = GemmProblem(
        *(types.a, types.output, a.order + b.order + c.order, call.batch, call.m, call.n, call.k),
        *(a.ld, b.ld, c.ld, a.stride, b.stride, c.stride),
        beta_nonzero=call.beta.value != 0,
        epilogue=None if instance.epilogue.is_identity else instance.epilogue.text,
        d=tuple(DOperand(dtype, shape(operand)) for dtype, operand in zip(types.d, call.d, strict=False)),
        b2=storage(call.b2, call.k, call.n, types.b.bits) if instance.products > 1 else None,
        out_dtype2=types.output2,
        c2=storage(call.out2, call.m, call.n) if types.output2 else None,
        b_dtype=None if types.b == types.a else types.b,
        scales=types.scales,
    )
    return GroupedProblem.of(problem, instance.groups_along, instance.index) if instance.groups_along else problem


@contextmanager
def _without_a_trace(model: nn.Module) -> Iterator[None]:
    """A call may move running statistics and the random generators."""
    owners = {each: dict(each._buffers) for each in model.modules() if each.training}
    buffers = [(each, each.clone()) for owner in owners for each in owner.buffers(recurse=False)]
    gpus = {each.get_device() for each in model.parameters() if each.is_cuda}
    with torch.random.fork_rng(gpus):
        try:
            yield
        finally:
            for owner, own in owners.items():  # a forward may also assign a new tensor
                owner._buffers.update(own)
            with torch.no_grad():
                for buffer, before in buffers:
                    if not (0 in buffer.stride() and buffer.equal(before)):  # an expanded one cannot be written
                        buffer.copy_(before)


def _run(model: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    with torch.no_grad():
        model(*arguments, **keywords)
    trained = [each for each in model.parameters() if each.requires_grad]
    if model.training and trained and torch.is_grad_enabled():
        leaves = tree_leaves(model(*arguments, **keywords))
        outputs = [each for each in leaves if isinstance(each, Tensor) and each.requires_grad]
        torch.autograd.grad(outputs, trained, [*map(torch.ones_like, outputs)], allow_unused=True)


def tune(model: nn.Module, /, *arguments: Any, budget: float = 10, **keywords: Any) -> None:
    """Tunes ckgen's products in `model(*arguments, **keywords)`, for `budget` seconds each, and stores the winners.

    A model in training mode has those of its backward pass tuned too.
    """
    from ckgen.tuning import tuner  # slow to import

    require_module(model)
    if not (isinstance(budget, int | float) and 0 <= budget < float("inf")):
        raise Error(f"budget is {budget!r}. Give the seconds to spend on each product, such as 10.")
    with _without_a_trace(model), recording() as ran:
        _run(model, arguments, keywords)
    BUILDS.wait()  # the tuner's compilers and times want the cores to themselves
    work = Counter({(each.device.name, problem): problem.flops for each in ran if (problem := problem_of(each))})
    if not work:
        raise Error("The model ran no product on ckgen. Call ckgen.torch.patch(model) first.")
    numbers, failures = count(1), []

    def report(outcome: Any) -> None:
        line = f"{outcome.problem}: {outcome.status}: {outcome.entry.get('name') or outcome.reason}"
        show(f"[{next(numbers)}/{len(work)}] {line}")
        failures.extend([line] * (outcome.status == "failed"))

    for device in dict.fromkeys(name for name, _ in work):
        problems = [problem for (name, problem), _ in work.most_common() if name == device]
        tuner.tune(problems, device, budget=budget, with_vendor=False, report=report)
    if failures:
        raise DeviceError(f"{len(failures)} of {len(work)} products stay untuned, such as {failures[0]}")
