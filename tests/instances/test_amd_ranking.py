"""The cost model's first choice for each class of problem on AMD. It ranks; no AMD GPU has confirmed it."""

import pytest

from ckgen.hardware.targets import TARGETS
from ckgen.runtime.abi import struct
from ckgen.runtime.planner import Plan
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import load_catalogue

CDNA, RDNA = ["gfx90a", "gfx942", "gfx950"], ["gfx1100", "gfx1201"]
SHIPPED = [
    each
    for each in load_catalogue(None, [TARGETS[name] for name in CDNA + RDNA]).instances
    if each.op == "gemm" and not each.types.quantization
]


def first_choice(target, batch, m, n, k, dtype="f16"):
    """For packed matrices in the layout RCR."""
    device, matrix = open_device(f"emu:{target}"), struct("Matrix")
    a, b, c = matrix(256, m * k, k, 1), matrix(256, n * k, 1, k), matrix(256, m * n, n, 1)
    call = struct("GemmCall")(batch, m, n, k, a, b, c, c, alpha=struct("Scalar")(1))
    plans = [
        Plan(each, device, call) for each in SHIPPED if (each.target.name, each.types.input.name) == (target, dtype)
    ]
    return min((plan for plan in plans if not plan.refusal), key=lambda plan: plan.cost)


@pytest.mark.parametrize(
    ("targets", "problem", "wanted"),
    [
        pytest.param(CDNA, (1, 16384, 16384, 8192), "pingpong_256x256x64", id="large CDNA"),
        pytest.param(RDNA, (1, 16384, 16384, 8192), "staged_256x128x32", id="large RDNA"),
        pytest.param(CDNA[1:], (1, 2048, 2048, 2048), "pingpong_128x128x64", id="medium"),
        pytest.param(CDNA[:1] + RDNA, (3, 512, 256, 128), "staged_64x64x64", id="small"),
        pytest.param(CDNA[1:], (3, 512, 256, 128), "_multistage_", id="small, with a choice of low tiles"),
        *(
            pytest.param(CDNA[1:], (1, tokens, 14336, 4096), f"multistage_{rows}x64x", id=f"{tokens} tokens")
            for tokens, rows in ((16, 16), (32, 32), (64, 64), (90, 96))
        ),
        pytest.param(CDNA + RDNA, (1, 4, 4096, 4096), "_skinny_", id="skinny"),
        pytest.param(CDNA + RDNA, (16384, 16, 16, 16), "_tiny_", id="tiny"),
        pytest.param(["gfx950"], (1, 8192, 8192, 8192), "256x256x64_w2x4_s2", id="aligned lines are copied directly"),
        pytest.param(CDNA, (1, 8191, 8191, 8191), "256x256x64_w2x4_s1", id="odd lines go through registers"),
    ],
)
def test_each_class_gets_the_instance_made_for_it(targets, problem, wanted):
    for target in targets:
        assert wanted in first_choice(target, *problem).instance.name


@pytest.mark.parametrize("dtype", ["f8e4m3", "f8e5m2"])
@pytest.mark.parametrize("side", [4096, 16384])
def test_large_fp8_problems_get_gfx950s_double_rate(dtype, side):
    plan = first_choice("gfx950", 1, side, side, side, dtype)
    assert "pingpong_256x256x128_w2x4_s2_mfma16x16x128" in plan.instance.name
    assert plan.cost < 0.6 * first_choice("gfx950", 1, side, side, side).cost


@pytest.mark.parametrize("target", CDNA[1:])
def test_the_calibrated_model_promises_no_peak_bandwidth_and_no_free_launch(target):
    weights = 65536, 16384
    at_peak = 2 * weights[0] * weights[1] / TARGETS[target].memory_gb_per_s / 1000
    assert 1.1 * at_peak < first_choice(target, 1, 1, *weights).cost < 1.5 * at_peak
    assert 2 < first_choice(target, 1, 1, 64, 64).cost < 5


@pytest.mark.parametrize("target", CDNA + RDNA)
def test_a_long_k_under_few_tiles_is_spread_over_the_gpu(target):
    plan = first_choice(target, 1, 128, 128, 1 << 18)
    tiles = 128 * 128 // (plan.instance.tile.m * plan.instance.tile.n)
    assert tiles * plan.split_k > TARGETS[target].compute_units / 4


@pytest.mark.parametrize("target", CDNA + RDNA)
def test_every_input_type_has_a_staged_instance_in_each_layout(target):
    have = {
        (each.types.input, each.layout) for each in SHIPPED if (each.target.name, each.pipeline) == (target, "staged")
    }
    assert have == {(dtype, layout) for dtype in TARGETS[target].input_types for layout in ("RRR", "RCR", "CRR", "CCR")}
