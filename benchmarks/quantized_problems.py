"""The quantised benchmark's rows, and operands for them. Weights are (n, k), and all numbers are near 1."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad

import ckgen
from benchmarks.drawn import Problem
from benchmarks.gemm_problems import Checker

BLOCK = 128
FP8 = torch.float8_e4m3fn


class Row(NamedTuple):
    table: str  # fp8, int4 or quantize
    m: int
    n: int  # 0 for quantize
    k: int

    def __str__(self) -> str:
        return "x".join(str(size) for size in self[1:] if size)


TINY_ROWS = [Row("fp8", 5, 144, 512), Row("int4", 5, 24, 512), Row("quantize", 5, 0, 300)]


def read_rows() -> list[Row]:
    _, *lines = csv.reader(Path(__file__).with_name("quantized.csv").read_text().splitlines())
    return [Row(table, *(int(size or 0) for size in sizes)) for table, *sizes in lines]


def spread(scales: Any, rows: int, shape: tuple[int, int]) -> Any:
    """Each element's own, from those of blocks of `rows` by 128."""
    return scales.repeat_interleave(rows, 0)[: shape[0]].repeat_interleave(BLOCK, 1)[:, : shape[1]]


def block_maxima(values: Any, rows: int) -> Any:
    padded = pad(values.abs(), (0, -values.shape[1] % BLOCK, 0, -values.shape[0] % rows))
    return padded.unflatten(1, (-1, BLOCK)).unflatten(0, (-1, rows)).amax((1, 3))


def _normal_fp8(shape: tuple[int, int], rows: int, place: str) -> tuple[Any, Any]:
    values = torch.randn(shape, device=place)
    scales = block_maxima(values, rows) / torch.finfo(FP8).max
    return (values / spread(scales, rows, shape)).to(FP8), scales


class BlockScaled:
    """As DeepSeek's layers: x has a scale for each 1×128, and the weights for each 128×128."""

    def __init__(self, row: Row, place: str) -> None:
        _, m, n, k = self.row = row
        self.x, self.scale_x = _normal_fp8((m, k), 1, place)
        self.w, self.scale_w = _normal_fp8((n, k), BLOCK, place)
        self.out = torch.empty((m, n), device=place, dtype=torch.bfloat16)
        self.arguments = {"a": self.x, "b": self.w.T, "c": self.out, "scale_a": self.scale_x, "scale_b": self.scale_w.T}
        self.bytes = m * k + n * k + 2 * m * n

    def checker(self) -> Checker:
        x = self.x.double() * spread(self.scale_x, 1, self.x.shape)
        w = self.w.double() * spread(self.scale_w, BLOCK, self.w.shape)
        return Checker(Problem("", "f8e4m3", "RC", 1, *self.row[1:]), x, w.T)


def _words(nibbles: Any) -> Any:
    return (nibbles[:, ::2] | nibbles[:, 1::2] << 4).contiguous().view(torch.int32)


class Int4:
    """Groups of 128 with zero points, under bf16. `scales` and `zeros` are (k/128, n)."""

    def __init__(self, row: Row, place: str) -> None:
        _, m, n, k = self.row = row
        self.x = torch.randn((m, k), device=place, dtype=torch.bfloat16)
        # Scales of four bits make each weight exact in bf16, so the peers, which round it, have the same product.
        self.scales = torch.randint(8, 16, (k // BLOCK, n), device=place).bfloat16() / 32
        self.zeros = torch.randint(6, 10, (k // BLOCK, n), device=place, dtype=torch.uint8)
        numbers = torch.randn((n, k), device=place).mul_(2.75).add_(spread(self.zeros.T, 1, (n, k)))
        self.q = numbers.round_().clamp_(0, 15).to(torch.uint8)
        self.out = torch.empty((m, n), device=place, dtype=torch.bfloat16)
        packed = ckgen.pack_weights(_words(self.q), self.scales.T, _words(self.zeros).T, format="compressed-tensors")
        self.arguments = {"a": self.x, "b": packed, "c": self.out}
        self.bytes = 2 * m * k + n * k // 2 + 2 * m * n

    def weights(self, dtype: Any) -> Any:
        zeros, scales = (spread(each.T, 1, self.q.shape) for each in (self.zeros, self.scales))
        return self.q.to(dtype).sub_(zeros).mul_(scales)

    def checker(self) -> Checker:
        return Checker(Problem("", "bf16", "RC", 1, *self.row[1:]), self.x, self.weights(torch.float64).T)


def is_quantization_of(x: Any, q: Any, scale: Any, block: int | None) -> bool:
    """Whether the scales are the blocks' own, and each of q is a nearest fp8, as far as f32 can tell."""
    x, limits = x.double(), torch.finfo(q.dtype)
    maxima = block_maxima(x, 1) if block else x.abs().amax(1, keepdim=True)
    if not torch.allclose(scale.double(), maxima / limits.max, rtol=2**-22, atol=0):
        return False
    wanted = x / (spread(scale, 1, x.shape) if block else scale)
    half_unit = wanted.abs().clamp(min=limits.smallest_normal).log2().floor().exp2() / 16
    return bool(((q.double() - wanted).abs() <= half_unit + 2**-22 * wanted.abs()).all())
