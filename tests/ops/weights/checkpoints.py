"""Random checkpoints, written from each format's description, with the weights that they stand for."""

import numpy as np

import ckgen
from ckgen.ops.weights.packed import parts_of
from ckgen.verify.weights import dequantised

INTEGER_FORMATS = ("gptq", "gptq_v2", "awq", "compressed-tensors")
FORMATS = (*INTEGER_FORMATS, "mxfp4", "fp8")


def _words(nibbles, axis, order=range(8), less=0):
    nibbles = np.moveaxis(nibbles, axis, -1)
    nibbles = np.pad(nibbles, [(0, 0)] * (nibbles.ndim - 1) + [(0, -nibbles.shape[-1] % 8)], constant_values=9)
    words = sum(nibbles[..., index::8] - less << 4 * place for place, index in enumerate(order))
    return np.moveaxis(words.astype(np.int32), -1, axis).copy()


def _integers(generator, format, experts, k, n, group):
    q, rows = generator.integers(0, 16, (*experts, k, n)), np.arange(k) // group
    zeros = generator.integers(0, 16, (*experts, -(-k // group), n))
    scales = generator.standard_normal(zeros.shape).astype(np.float16)
    weights = (q - zeros[..., rows, :]) * scales[..., rows, :].astype(np.float64)
    if format == "awq":
        order = 0, 2, 4, 6, 1, 3, 5, 7
        return [_words(q, -1, order), scales, _words(zeros, -1, order)], weights
    tensors = [_words(q, -2), scales, _words(zeros, -1, less=format == "gptq")]
    return [each.swapaxes(-1, -2).copy() if format == "compressed-tensors" else each for each in tensors], weights


def checkpoint(format, k=256, n=24, group=128, experts=()):
    """For fp8, a group of all k means scales by row."""
    generator = np.random.default_rng(k + n)
    if format in INTEGER_FORMATS:
        return _integers(generator, format, experts, k, n, group)
    if format == "mxfp4":
        codes = generator.integers(0, 16, (*experts, n, k), np.uint8)
        scales = generator.integers(0, 256, (*experts, n, -(-k // 32)), np.uint8)
        q, numbers = codes[..., ::2] | codes[..., 1::2] << 4, codes.view("float4_e2m1fn")
        factors = scales.view("float8_e8m0fnu").astype(np.float64)[..., np.arange(k) // 32]
    else:
        q = numbers = generator.integers(0, 256, (*experts, n, k), np.uint8).view("float8_e4m3fn")
        lines = 1 if group == k else 128
        scales = generator.random((*experts, -(-n // lines), -(-k // group)), np.float32)
        factors = scales[..., np.arange(n) // lines, :][..., np.arange(k) // group]
    return [q, scales], (numbers.astype(np.float64) * factors).swapaxes(-1, -2)


def as_tensor(torch, array):
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def unpacked(tensors, format, is_fnuz=False, **options):
    weights = ckgen.pack_weights(*tensors, format=format, **options)
    numbers = dequantised(parts_of(weights, is_fnuz))
    assert numbers.shape == weights.shape
    return numbers
