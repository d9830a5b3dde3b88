"""A bias's gradient as a product with a row of ones, which takes the host a third of the time of PyTorch's `sum`."""

from functools import cache, lru_cache

import torch
from torch import Tensor

from ckgen.dispatch.builds import is_capturing
from ckgen.torch.patching.products import INPUT_GRADIENT

_NARROW_TYPES = (torch.bfloat16, torch.float16)  # TF32 would round the addends of an f32 sum


class _Capturing(Exception):
    pass


@cache
def _buffer(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """It is never freed, since a graph may read it, and is filled on return, since any stream may."""
    if is_capturing():
        raise _Capturing
    return torch.ones(count, dtype=dtype, device="cpu").to(device)


@lru_cache(maxsize=4096)
def _ones(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    count = shape[:-1].numel()
    return _buffer(1 << (count - 1).bit_length(), dtype, device)[:count]


def column_sums(gradient: Tensor) -> Tensor:
    """Of a contiguous tensor. Where it returns that tensor, autograd sums it."""
    if gradient.dtype not in _NARROW_TYPES:
        return gradient
    try:
        ones = _ones(gradient.shape, gradient.dtype, gradient.device)
    except _Capturing:
        return gradient
    return INPUT_GRADIENT.run((ones, gradient))[0]
