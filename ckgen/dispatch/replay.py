"""A warm call as one function with no loop, which is written out for each count of tensors.

Between a model's other ops the host's caches are cold, and a loop's lists and iterators then cost more than the checks.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from textwrap import indent
from typing import Any

from ckgen.arrays.torch_internals import allocator
from ckgen.dispatch.dispatch import Dispatch
from ckgen.runtime.device import ALIGNMENT
from ckgen.runtime.planner import Plan

Replay = Callable[[Sequence[Any], float, float], tuple[Any, ...] | None]  # of the tensors, alpha and beta


@cache
def _maker(names: tuple[str, ...], count: int, written: int, allocated: int, has_workspace: bool) -> Any:
    """The first `written` tensors are outputs. A nested or sparse tensor would end the process in the guard."""

    def each(text: str, indices: int = count, between: str = "") -> str:
        return between.join(text.format(i=index) for index in range(indices))

    def some(text: str) -> str:
        return each(text, between=" or ")

    source = f"""
def replay(tensors, alpha, beta):
    {each("t{i}, ")} = tensors
    if {some("type(t{i}) is not kind{i} or t{i}.is_nested")}:
        return None
    if is_tracing() or has_modes() or is_transformed() or forward_ad._current_level >= 0 or not has_selected(plan):
        return None
    try:
        {each("a{i} = t{i}.data_ptr(); ")}
        if not are_alike({each("t{i}, ")}) or {some("a{i} % ALIGNMENT != skew{i}")}:
            return None
        if {some("t{i}.untyped_storage().nbytes() - t{i}.storage_offset() * item_size{i} < span{i}")}:
            return None
        {f"if not may_write(tensors, ({each('a{i}, ')})): return None" if written else ""}
        {each("c{i} = new_output{i}(); ", allocated)}
        {"workspace = new_workspace()" if has_workspace else ""}
    except RuntimeError:
        return None
    for observer in observers:
        observer(dispatch)
    space = {"workspace.data_ptr()" if has_workspace else 0}
    enqueue(stream(device), space, alpha, beta, {each("c{i}.data_ptr(), ", allocated)}{each("a{i}, ")})
    {each("count_write(t{i}); ", written)}
    return {each("c{i}, ", allocated)}{each("t{i}, ", written)}
"""
    space: dict[str, Any] = {}
    source = f"def make({', '.join(names)}):{indent(source, '    ')}    return replay"
    exec(compile(source, "<a warm call of ckgen's>", "exec"), space)
    return space["make"]


def skews_of(tensors: Sequence[Any]) -> list[int]:
    return [each.data_ptr() % ALIGNMENT for each in tensors]


def replay_of(
    dispatch: Dispatch, plan: Plan, are_alike: Callable[..., bool], tensors: Sequence[Any], allocated: Sequence[Any]
) -> Replay:
    """It takes tensors like these, and gives the outputs, or None if it has done nothing.

    `allocated` are the outputs, unless they are the first of `tensors`.
    """
    torch, place = sys.modules["torch"], tensors[0].device
    core, written = torch._C, dispatch.outputs - len(allocated)
    spans = [slot.form.reach()[1] for slot in dispatch.slots[len(allocated) :]]
    has_workspace = bool(plan.workspace_size and tensors[0].is_cuda)  # for CPU tensors, the dispatch allocates it

    def may_write(given: Sequence[Any], addresses: Sequence[int]) -> bool:
        for index in range(written):
            low, high = addresses[index], addresses[index] + spans[index]
            for other in range(index + 1, len(spans)):
                if low < addresses[other] + spans[other] and addresses[other] < high:
                    return False
            if given[index].requires_grad and torch.is_grad_enabled():
                return False
        return True

    def count_write(output: Any) -> None:
        if not output.is_inference():
            torch.autograd.graph.increment_version(output)

    names: dict[str, Any] = {
        "ALIGNMENT": ALIGNMENT,
        "is_tracing": core._is_tracing,
        "has_modes": core._len_torch_dispatch_stack,
        "is_transformed": core._are_functorch_transforms_active,
        "forward_ad": torch.autograd.forward_ad,
        "has_selected": dispatch.chooser.has_selected,
        "plan": plan,
        "are_alike": are_alike,
        "may_write": may_write,
        # PyTorch's allocator knows its streams and graphs, so no other call can be handed this.
        "new_workspace": allocator([plan.workspace_size], [1], torch.int8, place),
        "observers": Dispatch.observers,
        "dispatch": dispatch,
        "enqueue": dispatch.enqueuer(plan),
        "stream": core._cuda_getCurrentRawStream if tensors[0].is_cuda else int,
        "device": place.index or 0,
        "count_write": count_write,
    }
    for index, (tensor, skew, span) in enumerate(zip(tensors, skews_of(tensors), spans, strict=True)):
        own = {"kind": type(tensor), "skew": skew, "item_size": tensor.itemsize, "span": span}
        names |= {f"{name}{index}": value for name, value in own.items()}
    for index, output in enumerate(allocated):
        names[f"new_output{index}"] = allocator(output.shape, output.stride(), output.dtype, place)
    make = _maker(tuple(names), len(tensors), written, len(allocated), has_workspace)
    return make(**names)  # type: ignore[no-any-return]
