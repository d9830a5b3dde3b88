"""A plain masked Triton kernel for fp8 with 1×128 by 128×128 block scales, in several tiles."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from benchmarks.quantized_problems import BLOCK, BlockScaled

# M, N, warps, stages. K is one block.
TILES = (
    (128, 256, 8, 3),
    (128, 128, 8, 4),
    (64, 256, 8, 4),
    (64, 128, 4, 4),
    (64, 64, 4, 5),
    (64, 32, 4, 6),
    (16, 64, 4, 5),
    (16, 32, 2, 6),
)


@triton.jit  # type: ignore[untyped-decorator]
def _product(  # type: ignore[no-untyped-def]
    x,
    weights,
    scale_x,
    scale_w,
    out,
    m,
    n,
    k,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    block: tl.constexpr,
):
    down, across, blocks = tl.cdiv(m, tile_m), tl.cdiv(n, tile_n), tl.cdiv(k, block)
    group, within = tl.program_id(0) // (8 * across), tl.program_id(0) % (8 * across)
    height = tl.minimum(down - 8 * group, 8)
    rows = (8 * group + within % height) * tile_m + tl.arange(0, tile_m)
    columns = within // height * tile_n + tl.arange(0, tile_n)
    steps = tl.arange(0, block)
    from_x = x + rows[:, None] * k + steps[None, :]
    from_weights = weights + columns[None, :] * k + steps[:, None]
    accumulator = tl.zeros((tile_m, tile_n), tl.float32)
    for index in range(blocks):
        is_in_k = steps < k - index * block
        left = tl.load(from_x, (rows < m)[:, None] & is_in_k[None, :], 0.0)
        right = tl.load(from_weights, is_in_k[:, None] & (columns < n)[None, :], 0.0)
        of_rows = tl.load(scale_x + index * m + rows, rows < m, 0.0)
        if tile_n <= block:  # one scale serves the tile
            scales = (of_rows * tl.load(scale_w + within // height * tile_n // block * blocks + index))[:, None]
        else:
            scales = of_rows[:, None] * tl.load(scale_w + columns // block * blocks + index, columns < n, 0.0)[None, :]
        accumulator += tl.dot(left, right) * scales
        from_x += block
        from_weights += block
    is_inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + rows[:, None] * n + columns[None, :], accumulator.to(out.dtype.element_ty), is_inside)


def prepared(tile: tuple[int, ...], operands: BlockScaled) -> Callable[[], Any]:
    (_, m, n, k), (tile_m, tile_n, warps, stages) = operands.row, tile
    tensors = operands.x, operands.w, operands.scale_x.T.contiguous(), operands.scale_w, operands.out
    launch = _product[(triton.cdiv(m, tile_m) * triton.cdiv(n, tile_n),)]

    def run() -> Any:
        launch(*tensors, m, n, k, tile_m, tile_n, BLOCK, num_warps=warps, num_stages=stages)
        return operands.out

    return run
