"""What `vmap` and `FlopCounterMode` need to know of a GEMM op."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from ckgen.torch.gemm_call import GemmCall, require_matrices
from ckgen.torch.scaled_op import ScaledOps


def _one_call(info: Any, call: GemmCall, dims: GemmCall) -> tuple[GemmCall, Callable[[Tensor, int | None], Tensor]]:
    """Its first batch axis is the mapped one. The function gives that axis to any other tensor."""
    ranks = call.a.ndim - (dims.a is not None), call.b.ndim - (dims.b is not None)
    require_matrices(*ranks)
    rank = max(ranks)

    def lifted(tensor: Tensor, dim: int | None) -> Tensor:
        """With the mapped axis first, and then as many as the result has."""
        tensor = tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        missing = 1 + rank - tensor.ndim
        return tensor.unflatten(0, (info.batch_size, *[1] * missing)) if missing >= 0 else tensor.squeeze(1)

    call = call._replace(a=lifted(call.a, dims.a), d=list(map(lifted, call.d, dims.d)))
    if call.c is not None:
        call = call._replace(c=lifted(call.c, dims.c))
    # A matrix that the batch shares stays one, so that its gradient is one product.
    if dims.b is not None or dims.b2 is not None:
        call = call._replace(b=lifted(call.b, dims.b), b2=None if call.b2 is None else lifted(call.b2, dims.b2))
    return call, lifted


def _batched(op: Callable[..., Any], info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, int]:
    call, _ = _one_call(info, GemmCall(*inputs), GemmCall(*in_dims))
    return op(*call[: len(inputs)]), 0


def _batched_scaled(ops: ScaledOps, op: Any, info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, int]:
    (call, scaling), (dims, _) = ops.split(inputs), ops.split(in_dims)
    call, lifted = _one_call(info, call, dims)
    pairs = zip(scaling, in_dims[len(call) :], strict=True)
    return op(*call, *(each if dim is None else lifted(each, dim) for each, dim in pairs)), 0


def _flops(*inputs: Any, out_val: Any) -> Any:
    """As PyTorch counts a product, which leaves out the bias and the activation."""
    call = GemmCall(*inputs)
    return 2 * prod(call.shape) * call.a.shape[-1] * (1 if call.b2 is None else 2)


def _scaled_flops(ops: ScaledOps, *inputs: Any, out_val: Any) -> Any:
    call, scaling = ops.split(inputs)
    return 2 * prod(call.shape) * (scaling.k if scaling.stored else call.b.shape[-2]) * (1 if call.b2 is None else 2)


def _register(op: Any, flops: Callable[..., Any], batched: Callable[..., Any]) -> None:
    register_flop_formula(op.overloadpacket, get_raw=True)(flops)
    if hasattr(torch.library, "register_vmap"):  # PyTorch 2.4 lacks it, and all else works there
        torch.library.register_vmap(op, partial(batched, op))


def register_transforms(op: Any) -> None:
    _register(op, _flops, _batched)


def register_scaled_transforms(ops: ScaledOps) -> None:
    for op in (ops.single, ops.pair):
        _register(op, partial(_scaled_flops, ops), partial(_batched_scaled, ops))
