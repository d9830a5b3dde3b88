"""What the ops ask of their arguments."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from ckgen.arrays.torch_arrays import runtime_of
from ckgen.errors import Error

FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
_HAS_FP32_PRECISION = torch.__version__ >= "2.9"  # where `allow_tf32` raises once the newer setting has been used


def allows_tf32(tensor: Tensor) -> bool:
    """Whether PyTorch's own product of it would use TF32."""
    if tensor.dtype is not torch.float32 or not tensor.is_cuda:
        return False
    settings = torch.backends.cuda.matmul
    return bool(settings.fp32_precision == "tf32" if _HAS_FP32_PRECISION else settings.allow_tf32)


def gpu_name(place: torch.device) -> str:
    """ckgen's name for it."""
    return f"{runtime_of(torch)}:{place.index}"


def require_dense(**tensors: Any) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            continue
        if tensor.is_nested:
            raise Error(f"{name} is a nested tensor. Pad it, or pass its parts one by one.")
        if tensor.is_quantized:
            raise Error(f"{name} is a quantized tensor. Pass its dequantize().")
        if tensor.layout != torch.strided:
            raise Error(f"{name} is no dense tensor: its layout is {tensor.layout}. Pass its to_dense().")


def require_module(model: Any) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise Error(f"model is a {type(model).__name__}. Pass a torch.nn.Module, such as a pipeline's .model.")
    return model


def require_constants(**scalars: Any) -> None:
    """PyTorch would turn a tensor into a number, and forget its derivatives."""
    for name, scalar in scalars.items():
        if not isinstance(scalar, Tensor):
            continue
        if (scalar.requires_grad and torch.is_grad_enabled()) or unpack_dual(scalar).tangent is not None:
            raise Error(f"{name} is a tensor whose derivative would be lost. Pass a number, and scale an array by it.")


def require_one_device(**tensors: Tensor | None) -> None:
    """One meta tensor is enough to make PyTorch call the shape function, whose result holds no values."""
    (first, place), *others = ((name, each.device) for name, each in tensors.items() if each is not None)
    for name, other in others:
        if other != place:
            raise Error(f"{first} is on {place} and {name} is on {other}. Move them to one device.")


def with_unit_stride(matrices: Tensor, like: Tensor | None = None) -> Tensor:
    """Autograd hands out views that no kernel takes, such as a sum's gradient, whose strides are all zero.

    A copy is row-major, unless `like` is column-major.
    """
    if 1 in (*matrices.stride()[-2:], *matrices.shape[-2:]):
        return matrices
    return matrices.mT.contiguous().mT if like is not None and like.stride()[-2:-1] == (1,) else matrices.contiguous()
