"""`ckgen::quantize`."""

from typing import Any, NoReturn

import torch
from torch import Tensor

import ckgen
from ckgen.errors import Error, Unsupported
from ckgen.ops.quantize.request import block_of, output_type, scales_in_row
from ckgen.runtime.registry import open_device
from ckgen.torch.operands import gpu_name, require_dense
from ckgen.torch.registration import define_op, refused_gradients

_REFUSAL = "x has no {} through quantize, which rounds it. Pass its detach(), or give the product x itself as a."


def _require_axes(count: int) -> None:
    if count < 1:
        raise Error("x has no axes. Give it the shape (…, k).")


def _empty(x: Tensor, block: int | None, out_dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    _require_axes(x.ndim)
    *rows, k = x.shape
    scales = scales_in_row(k, block_of(block))
    return x.new_empty(x.shape, dtype=out_dtype), x.new_empty((*rows, scales), dtype=torch.float32)


def _refuse_tangent(*_: Any) -> NoReturn:
    raise Unsupported(_REFUSAL.format("tangent"))


def _batched(_info: Any, in_dims: tuple[Any, ...], x: Tensor, *options: Any) -> tuple[Any, int]:
    _require_axes(x.ndim - 1)
    return quantize_op(x.movedim(in_dims[0], 0), *options), 0


quantize_op = define_op(
    "quantize(Tensor x, int? block, ScalarType out_dtype) -> (Tensor, Tensor)",
    lambda x, block, out_dtype: ckgen.quantize(x, block, out_dtype=out_dtype),
    _empty,
    lambda inputs, _: inputs,
    lambda kept, gradients, needs: refused_gradients(_REFUSAL.format("gradient"), kept, gradients, needs),
    _refuse_tangent,
)
if hasattr(torch.library, "register_vmap"):
    torch.library.register_vmap(quantize_op, _batched)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _fp8_of(place: torch.device, wanted: Any) -> torch.dtype:
    """It goes into the graph, so that no cache serves a graph that was made for another target's fp8."""
    name = gpu_name(place) if place.type == "cuda" else "auto"
    return getattr(torch, output_type(wanted, open_device(name).target).array_name)


def quantize(x: Tensor, block: int | None = None, *, out_dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    """`ckgen.quantize`: fp8 and its f32 scales, which can be a product's `a` and `scale_a`."""
    if not isinstance(x, Tensor):
        raise Error("x is no tensor. Pass one, or use ckgen.quantize for other arrays.")
    require_dense(x=x)
    block = None if block is None else block_of(block)
    return quantize_op(x, block, _fp8_of(x.device, out_dtype))  # type: ignore[no-any-return]
