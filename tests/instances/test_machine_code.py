"""The shipped AMD instances, as real machine code. Each is compiled once, by the compiler that pip installs."""

from itertools import product

import pytest

from ckgen.compile import toolchains
from ckgen.compile.build import build_for_gpu, device_compiler
from ckgen.hardware.targets import TARGETS
from ckgen.spec.catalogue import load_catalogue
from ckgen.verify.inspection.bounds import has_loop_bounds
from tests.compile.machine_code import assert_builds_within_its_bounds

AMD = [target for target in TARGETS.values() if target.is_amd]
SHIPPED = load_catalogue(None, AMD).instances


@pytest.mark.parametrize("instance", SHIPPED, ids=lambda instance: instance.name)
def test_code_object_meets_its_bounds(instance, tmp_path):
    assert_builds_within_its_bounds(instance, device_compiler(instance.target, "zig"), tmp_path)


@pytest.mark.parametrize("target", AMD, ids=str)
def test_each_layout_has_an_instance_that_is_held_to_the_loop_bounds(target):
    own = [each for each in SHIPPED if each.target == target]
    assert all(has_loop_bounds(each) for each in own if each.signature.quantization)
    plain = [each for each in own if not each.signature.quantization]
    held = {(each.types.input.name, each.layout) for each in plain if has_loop_bounds(each)}
    wanted = set(product(("f16", "bf16"), ("RRR", "RCR", "CRR", "CCR")))
    fp8 = set(product(("f8e4m3", "f8e5m2"), ("RRR", "RCR")))
    assert held == (wanted | fp8 if target.architecture == "cdna4" else wanted)


@pytest.mark.skipif(not toolchains.installed("hipcc"), reason="needs hipcc")
@pytest.mark.parametrize("pipeline", ["pingpong", "staged"])
def test_hipcc_builds_for_gfx90a(pipeline):
    instance = next(
        each for each in SHIPPED if (each.pipeline, each.layout, each.target.name) == (pipeline, "CRR", "gfx90a")
    )
    assert instance.name.encode() in build_for_gpu(instance, device_compiler(instance.target, "hipcc")).data
