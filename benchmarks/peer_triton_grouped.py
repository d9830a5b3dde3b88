"""A plain Triton kernel for groups along m, in several tiles. Like ckgen's, it reads the sizes on the device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import triton
import triton.language as tl

# M, N, K, warps, stages
_TILES = (
    (16, 64, 256, 4, 4),
    (16, 128, 128, 4, 4),
    (32, 128, 128, 4, 4),
    (64, 128, 64, 4, 4),
    (128, 128, 64, 4, 4),
    (128, 256, 64, 8, 3),
)


@triton.jit  # type: ignore[untyped-decorator]
def _product(  # type: ignore[no-untyped-def]
    x,
    weights,
    offsets,
    out,
    groups,
    n,
    k,
    lanes: tl.constexpr,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
):
    each = tl.arange(0, lanes)
    ends = tl.load(offsets + each, each < groups, 0)
    starts = tl.load(offsets + each - 1, (each > 0) & (each < groups), 0)
    heights, across, item = tl.cdiv(ends - starts, tile_m), tl.cdiv(n, tile_n), tl.program_id(0)
    group = tl.sum((tl.cumsum(heights) * across <= item).to(tl.int32))
    if group < groups:
        within = item - tl.sum(tl.where(each < group, heights, 0)) * across
        height, end = tl.sum(tl.where(each == group, heights, 0)), tl.sum(tl.where(each == group, ends, 0))
        top = tl.sum(tl.where(each == group, starts, 0)) + within % height * tile_m
        rows = (top + tl.arange(0, tile_m))[:, None]
        columns = (within // height * tile_n + tl.arange(0, tile_n))[None, :]
        steps = tl.arange(0, tile_k)
        from_x = x + rows * k + steps[None, :]
        from_weights = weights + group.to(tl.int64) * n * k + columns * k + steps[:, None]
        accumulator = tl.zeros((tile_m, tile_n), tl.float32)
        for first in range(0, k, tile_k):
            left = tl.load(from_x, (rows < end) & (steps[None, :] < k - first), 0.0)
            right = tl.load(from_weights, (steps[:, None] < k - first) & (columns < n), 0.0)
            accumulator = tl.dot(left, right, accumulator)
            from_x += tile_k
            from_weights += tile_k
        tl.store(out + rows * n + columns, accumulator.to(out.dtype.element_ty), (rows < end) & (columns < n))


def _multiply(tile: tuple[int, ...], x: Any, w: Any, offsets: Any, out: Any) -> None:
    (groups, k, n), m = w.shape, len(x)
    items = (min(groups, m) + m // tile[0]) * triton.cdiv(n, tile[1])
    sizes = groups, n, k, triton.next_power_of_2(groups), *tile[:3]
    _product[(items,)](x, w, offsets, out, *sizes, num_warps=tile[3], num_stages=tile[4])


def triton_variants(rows_per_group: float) -> list[Callable[..., None]]:
    """Each takes x, weights of (groups, k, n) with K contiguous, the offsets and the output."""
    return [partial(_multiply, tile) for tile in _TILES if rows_per_group / 8 <= tile[0] or tile[0] == _TILES[-1][0]]
