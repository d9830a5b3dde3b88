"""AMD's loops load whole vectors at any alignment. The arrays here are the emulator's bounds, to the byte."""

import numpy as np
import pytest

import ckgen
from ckgen.spec.catalogue import expand_spec

WIDE = {"target": "gfx950", "dtype": {"a": "f8e4m3", "c": "f32"}, "instruction": "16x16x128"}
SPECS = [
    {"target": "gfx942", "pipeline": "pingpong", "dtype": "f16", "layout": "CRR", "tile": "128x128x64"},
    {"target": "gfx942", "pipeline": "pingpong", "dtype": "i8", "layout": "CCC", "tile": "256x128x64"},
    {"target": "gfx950", "pipeline": "pingpong", "dtype": "f16", "layout": "RRR", "tile": "128x128x64"},
    {"target": "gfx950", "pipeline": "pingpong", "dtype": "f16", "layout": "CCC", "tile": "64x256x32"},
    {"target": "gfx950", "pipeline": "pingpong", "dtype": "i8", "layout": "CRR", "tile": "64x128x256"},
    {"target": "gfx942", "pipeline": "multistage", "dtype": "f16", "layout": "RCR", "tile": "16x64x128"},
    {"target": "gfx950", "pipeline": "multistage", "dtype": "i8", "layout": "CRR", "tile": "32x64x256"},
    {"target": "gfx1201", "pipeline": "staged", "dtype": "i8", "layout": "CRR", "tile": "128x128x64"},
    WIDE | {"pipeline": "pingpong", "layout": "CRR", "tile": "64x64x256"},
    WIDE | {"pipeline": "multistage", "layout": "RCR", "tile": "16x64x256"},
    WIDE | {"pipeline": "staged", "layout": "CRR", "tile": "64x64x128"},
]


def strided(generator, shape, order, type_name):
    lines, length = shape if order == "R" else shape[::-1]
    pitch = int(generator.choice([length, length, length + 1, length + 4, -(-length // 16) * 16, 2, 0, -length]))
    skew = int(generator.choice([0, 0, 1, 4]))
    memory = generator.integers(-3, 4, skew + (lines - 1) * abs(pitch) + length).astype(type_name)
    first = memory[skew + (lines - 1) * max(-pitch, 0) :]
    view = np.lib.stride_tricks.as_strided(first, (lines, length), (pitch * memory.itemsize, memory.itemsize))
    return view if order == "R" else view.T


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: "-".join(map(str, spec.values())))
def test_no_stride_or_edge_makes_a_load_leave_its_array(spec):
    [instance] = expand_spec({"op": "gemm", **spec}).instances
    generator, (dtype, output, *_), depth = np.random.default_rng(0), instance.types, instance.tile.k
    for _ in range(25):
        m, n = map(int, generator.choice([2, 4, 12, 16, 33, 130], 2))
        k = int(generator.choice([depth, 2 * depth, 3 * depth, depth + 1, 2 * depth - 4]))
        a = strided(generator, (m, k), instance.layout[0], dtype.array_name)
        b = strided(generator, (k, n), instance.layout[1], dtype.array_name)
        c = np.empty((m, n), output.array_name, order="C" if instance.layout[2] == "R" else "F")
        ckgen.gemm(a, b, c, specs=instance, device=f"emu:{instance.target}")
        assert np.array_equal(c, a.astype(np.int32) @ b.astype(np.int32)), (m, n, k, a.strides, b.strides)


@pytest.mark.parametrize("spec", [SPECS[0], SPECS[2]], ids=lambda spec: spec["target"])
def test_lines_too_far_apart_for_a_buffer_are_still_read(spec):
    [instance] = expand_spec({"op": "gemm", **spec}).instances
    # Only the pages that are written take memory.
    b = np.zeros((130, 1 << 24), np.float16)[:, :8]
    b[...] = np.arange(130)[:, None] % 5
    a = np.ones((8, 130), np.float16, order="C" if instance.layout[0] == "R" else "F")
    assert (ckgen.gemm(a, b, specs=instance, device=f"emu:{instance.target}") == 260).all()
