"""Operands of eight and four bits, which the kernels convert in registers."""

import numpy as np
import pytest

import ckgen
from ckgen.hardware.dtypes import DTYPES
from tests.ops.gemm.harness import full, integers
from tests.ops.weights.checkpoints import checkpoint


def assert_close(c, a, weights):
    """Within the errors of a sum in f32. A weight that was rounded to 16 bits would be far outside."""
    a = a.astype(np.float64)
    assert (abs(c - a @ weights) <= 2.0**-18 * (abs(a) @ abs(weights))).all()


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [("f16", "i8"), ("bf16", "i8"), ("f16", "f8e4m3"), ("bf16", "f8e4m3"), ("bf16", "f8e4m3fnuz"), ("bf16", "f8e5m2")],
)
def test_every_byte_is_converted_exactly(device, dtype, stored):
    # A row of ones picks each code, and what stands beside it adds nothing.
    weights = np.zeros((256, 16), np.uint8)
    weights[np.arange(256), np.arange(256) % 16] = np.arange(256)
    b = weights.view(DTYPES[stored].array_name).T
    c = ckgen.gemm(full((1, 16), 1, dtype), b, out_dtype="f32", device=device)
    assert np.array_equal(c[0], b.astype(np.float32).sum(0), equal_nan=True)


@pytest.mark.parametrize(
    ("format", "dtype", "k", "group"),
    [
        ("gptq", "f16", 328, 128),
        ("gptq_v2", "f16", 328, 328),
        ("awq", "bf16", 320, 64),
        ("compressed-tensors", "bf16", 288, 32),
    ],
)
def test_int4_checkpoints(device, format, dtype, k, group):
    (tensors, weights), a = checkpoint(format, k, 72, group), integers((5, k), dtype)
    c = ckgen.gemm(a, ckgen.pack_weights(*tensors, format=format), out_dtype="f32", device=device)
    assert_close(c, a, weights)


def mxfp4(k, n, **options):
    """With scales from 2^-30 to 2^33, which f16 does not hold."""
    (q, scales), _ = checkpoint("mxfp4", k, n, **options)
    scales = scales // 4 + 97
    codes = np.stack([q & 15, q >> 4], -1).reshape(*q.shape[:-1], k).view("float4_e2m1fn")
    weights = codes.astype(np.float64) * np.exp2(scales - 127.0)[..., np.arange(k) // 32]
    return q, scales, weights.swapaxes(-1, -2)


def test_mxfp4_experts_with_a_gate(device):
    (q, scales, weights), a = mxfp4(168, 48, experts=(3,)), integers((7, 168), "f16")
    gate, up = (ckgen.pack_weights(q[:, half::2], scales[:, half::2], format="mxfp4") for half in range(2))
    options = {"b2": up, "epilogue": "acc, acc2", "out_dtype": "f32", "device": device}
    for half, c in enumerate(ckgen.grouped_gemm(a, gate, np.int32([3, 3, 7]), **options)):
        assert_close(c[:3], a[:3], weights[0, :, half::2])
        assert_close(c[3:], a[3:], weights[2, :, half::2])


@pytest.mark.parametrize("target", ["gfx950", "gfx1201"])
def test_fp4_in_both_operands(target):
    (a, of_a, numbers), (q, scales, weights) = mxfp4(168, 5), mxfp4(168, 24)
    b = ckgen.pack_weights(q, scales, format="mxfp4")
    assert_close(ckgen.gemm(a, b, scale_a=of_a, out_dtype="f32", device=f"emu:{target}"), numbers.T, weights)


def test_an_fp8_checkpoint_under_bf16_and_under_quantised_activations(device):
    (q, scales), _ = checkpoint("fp8", 272, 136)
    q = np.nan_to_num(q.astype(np.float32)).astype(q.dtype)
    weights = (q.astype(np.float64) * scales.repeat(128, 0)[:136].repeat(128, 1)[:, :272]).T
    x, w = integers((5, 272), "bf16"), ckgen.pack_weights(q, scales, format="fp8")
    assert_close(ckgen.gemm(x, w, out_dtype="f32", device=device), x, weights)
    a, scale = ckgen.quantize(x, 128, device=device)
    c = ckgen.gemm(a, w, scale_a=scale, out_dtype="f32", device=device)
    # Hopper's fp8 instruction keeps 14 bits of a sum.
    exact = a.astype(np.float64) * scale.repeat(128, 1)[:, :272]
    assert (abs(c - exact @ weights) <= 2.0**-10 * (abs(exact) @ abs(weights))).all()


def test_refusals():
    first, second = (ckgen.pack_weights(*checkpoint("gptq", group=group)[0], format="gptq") for group in (128, 64))
    a, gate = integers((5, 256), "f16"), {"epilogue": "acc * acc2"}
    for arguments, options, message in (
        ((a[:, :128], first), {}, "k is 128 and 256"),
        ((a.astype(np.float32), first), {}, "a is f32 and b is u4. Convert a to float16 or bfloat16"),
        ((first, a.T), {}, "a is a PackedWeights"),
        ((a, first), {"scale_b": np.float32([1])}, "packed weights have scales of their own"),
        ((a, first), {"b2": integers((256, 24), "f16"), **gate}, "only one is packed"),
        ((a, first), {"b2": second, **gate}, "differ in their type or their group size"),
        ((a, np.ones((256, 8), np.uint8)), {"scale_b": np.ones((8, 8), np.uint8)}, "through pack_weights"),
        ((integers((5, 256), "i8"), a.T), {}, "The types differ"),
    ):
        with pytest.raises(ckgen.Error, match=message):
            ckgen.Gemm(*arguments, **options, device="emu:gfx942")
