"""The C functions behind `torch.compile`'s own warm calls, which take a fraction of their public forms' host time."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any


def guard_of(tensors: Sequence[Any]) -> Callable[..., bool]:
    """What tells whether its arguments have these tensors' class, type, device, sizes, strides and dispatch keys."""
    if len(set(map(id, tensors))) < len(tensors):  # PyTorch's fails for a tensor that it is given twice
        guards = [guard_of([each]) for each in tensors]
        return lambda *others: all(map(call, guards, others))
    sizes, strides = [[*each.shape] for each in tensors], [[*each.stride()] for each in tensors]
    kind = sys.modules["torch"]._C._dynamo.guards.TensorGuards
    return kind(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check  # type: ignore[no-any-return]


def allocator(shape: Sequence[int], strides: Sequence[int], dtype: Any, place: Any) -> Callable[[], Any]:
    """What makes such tensors, past the dispatcher."""
    torch, layout = sys.modules["torch"], (tuple(shape), tuple(strides))
    public = partial(torch.empty_strided, *layout, dtype=dtype, device=place)
    if not (function := getattr(torch._C._dynamo.guards, f"_empty_strided_{place.type}", None)):
        return public
    direct = partial(function, *layout, dtype)
    if place.type == "cpu" or torch.cuda.device_count() == 1:
        return direct
    current, index = torch._C._cuda_getDevice, place.index
    return lambda: direct() if current() == index else public()  # it allocates on the current device
