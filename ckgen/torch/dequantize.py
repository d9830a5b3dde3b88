"""Scales and narrow weights in PyTorch's own ops, for the gradient of `a`.

That product sums along n, and the kernels apply scales and unpack weights only along the axis that they sum.
"""

import torch
from torch import Tensor

from ckgen.hardware.dtypes import FP4, U4
from ckgen.ops.weights.packed import ZERO_POINT_BITS
from ckgen.spec.gemm.types import BY_BLOCK, MX
from ckgen.torch.scaling import Scaling

_E8M0_BIAS, _E8M0_NAN = 127, 255


def _repeated(blocks: Tensor, axis: int, extent: int, block: int) -> Tensor:
    if blocks.shape[axis] == 1:
        return blocks
    return blocks.index_select(axis, torch.arange(extent, device=blocks.device) // block)


def as_matrices(scale: Tensor) -> Tensor:
    """A scale of one element may have any number of axes."""
    return scale.reshape(1, 1) if scale.numel() == 1 else scale


def along_k(scales: Tensor, k: int) -> Tensor:
    """The blocks of the last axis, as f32 factors that broadcast to k."""
    if scales.dtype == torch.float32:
        return _repeated(scales, -1, k, BY_BLOCK.k)
    codes = scales.view(torch.uint8).float()
    return _repeated(torch.where(codes == _E8M0_NAN, torch.nan, (codes - _E8M0_BIAS).exp2()), -1, k, MX.k)


def _nibbles(lines: Tensor, k: int, is_u4: bool) -> Tensor:
    """ops/weights/packed.py has the layouts."""
    index = torch.arange(k, device=lines.device)
    octet, half = index // 2, index % 2
    if is_u4:
        chunk, j, t, e = index // 32, index // 8 % 4, index // 2 % 4, index % 2
        octet, half = 16 * chunk + 4 * t + 2 * e + j // 2, j % 2
    return lines.index_select(-1, octet) >> (4 * half).to(torch.uint8) & 15


def _e2m1(codes: Tensor) -> Tensor:
    low = (codes & 7).float()
    magnitudes = torch.where(low < 4, low / 2, torch.where(low < 7, low - 2, 6))  # 0, 0.5, 1, 1.5, 2, 3, 4, 6
    return torch.where(codes < 8, magnitudes, -magnitudes)


def dequantized(b: Tensor, scaling: Scaling, dtype: torch.dtype) -> Tensor:
    """B times its scales, rounded once."""
    if scaling.scale_b is None:
        return b.to(dtype)
    lines, scales, k = b.mT, as_matrices(scaling.scale_b).mT, scaling.k if scaling.stored else b.shape[-2]
    if scaling.stored == U4.name:
        words, unit = _repeated(scales.view(torch.int32), -1, k, scaling.block), 1 << ZERO_POINT_BITS
        return ((_nibbles(lines, k, True) - (words & unit - 1)) * (words & -unit).view(torch.float32)).to(dtype).mT
    if scales.shape[-2] != lines.shape[-2]:
        scales = _repeated(scales, -2, lines.shape[-2], BY_BLOCK.rows)
    numbers = _e2m1(_nibbles(lines, k, False)) if scaling.stored == FP4.name else lines.float()
    return (numbers * along_k(scales, k)).to(dtype).mT
