"""What the rules accept must compile and be right, however odd it is."""

import pytest

from ckgen.compile.build import build_for_gpu, device_compiler
from ckgen.errors import BuildError
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.suite import failures_of

ODD_SPECS = [
    "target=gfx942 dtype=f16 layout=RCR tile=192x192x64",
    "target=gfx90a dtype=bf16 layout=CRR tile=48x80x32",
    "target=gfx950 dtype=f16 layout=CRC tile=96x64x48 instruction=32x32x16 waves=3x1",
    "target=gfx942 dtype=f32 layout=RRC tile=64x32x8 instruction=32x32x2 vector=1 swizzle=none stages=1",
    "target=gfx1100 dtype=i8 layout=CCR tile=48x16x48 vector=4",
    "target=gfx1201 dtype=f16 layout=RRR tile=20x24x8 instruction=fma vector=2",
    "target=sm90a dtype=f64 layout=CCC tile=24x48x24 waves=1x3",
    "target=gfx942 dtype=bf16 layout=CRC tile=64x128x32 pipeline=pingpong",
    "target=gfx950 dtype=f16 layout=RCR tile=64x64x128 pipeline=pingpong",
    "target=gfx950 dtype=f32 layout=CRC tile=32x64x32 pipeline=multistage stages=2 instruction=32x32x2",
    "target=gfx1201 dtype=f16 layout=CRC tile=48x16x32 pipeline=tiny",
    "target=gfx90a dtype=f32 layout=RCR tile=16x48x48 pipeline=skinny waves=3x1",
    "target=gfx942 dtype=f32 layout=RCC tile=64x1x4 pipeline=tiny instruction=fma",
    # Their accumulators leave in strips narrower than a wave's tile. The first is one of Composable Kernel's.
    "target=gfx942 dtype=f16 layout=RCR tile=128x256x32 waves=2x2 instruction=32x32x8",
    "target=gfx90a dtype=i8 layout=RRC tile=192x128x64 waves=1x4 instruction=32x32x8 stages=2",
]


def instance_of(words):
    [instance] = expand_spec({"op": "gemm"} | dict(word.split("=") for word in words.split())).instances
    return instance


@pytest.mark.parametrize("words", ODD_SPECS)
def test_an_odd_instance_is_right(words):
    instance = instance_of(words)
    assert failures_of(instance, open_device(f"emu:{instance.target}")) == []


@pytest.mark.parametrize("words", ODD_SPECS)
def test_an_odd_instance_compiles_for_its_gpu(words):
    instance = instance_of(words)
    try:
        compiler = device_compiler(instance.target)
    except BuildError as error:
        pytest.skip(str(error))
    assert instance.name.encode() in build_for_gpu(instance, compiler).data
