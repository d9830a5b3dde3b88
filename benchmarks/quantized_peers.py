"""The peers of quantised products. Each gets its operands in the layout that it wants, before it is timed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.quantized_problems import BLOCK, BlockScaled, Int4, Row

Variant = Callable[[Any], Callable[[], Any]]  # takes a set of operands, and gives a call that returns their product


def _scaled_mm(multiple: int, operands: BlockScaled) -> Callable[[], Any]:
    """It wants the scales of x with m contiguous, and those of the weights with k contiguous."""
    (_, m, n, _), x, scale_x, out = operands.row, operands.x, operands.scale_x, operands.out
    if m % multiple:
        rows = torch.arange(m + -m % multiple, device=x.device) % m
        x, scale_x, out = x.view(torch.uint8)[rows].view(x.dtype), scale_x[rows], out.new_empty((len(rows), n))
    arguments = x, operands.w.T, scale_x.T.contiguous().T, operands.scale_w.T
    return lambda: torch._scaled_mm(*arguments, out_dtype=out.dtype, out=out)[:m]


def scales_and_zeros(operands: Int4) -> Any:
    """To `_weight_int4pack_mm`, a weight is (q - 8) * scale + zero."""
    return torch.stack([operands.scales, (8 - operands.zeros.bfloat16()) * operands.scales], dim=-1)


def _int4pack_mm(inner_k_tiles: int, operands: Int4) -> Callable[[], Any]:
    """It has the even k in the high nibble."""
    w = torch._convert_weight_to_int4pack(operands.q[:, ::2] << 4 | operands.q[:, 1::2], inner_k_tiles)
    return partial(torch._weight_int4pack_mm, operands.x, w, BLOCK, scales_and_zeros(operands))


def _dense(operands: Int4) -> Callable[[], Any]:
    return partial(torch.mm, operands.x, operands.weights(torch.bfloat16).T, out=operands.out)


def _triton(_row: Row) -> list[Variant]:
    from benchmarks.peer_triton_scaled import TILES, prepared  # Triton may be missing

    return [partial(prepared, tile) for tile in TILES]


# By table. A peer's time is that of its fastest variant. cuBLAS may refuse an m that is no multiple of 4.
PEERS: dict[str, dict[str, Callable[[Row], list[Variant]]]] = {
    "fp8": {
        "scaled_mm": lambda row: [partial(_scaled_mm, multiple) for multiple in ((1, 4) if row.m % 4 else (1,))],
        "triton": _triton,
    },
    "int4": {
        "int4pack_mm": lambda _: [partial(_int4pack_mm, tiles) for tiles in (8, 4)],
        "dense_bf16": lambda _: [_dense],
    },
}
