"""Users have older compilers than pip now gives. Each builds a sample of every pipeline, AMD's within its bounds.

`--compiler` names others, and `--every-instance` takes the whole catalogue.
"""

import math
import re
import sys
from pathlib import Path

import pytest

from ckgen.compile import toolchains
from ckgen.compile.build import build_for_gpu, device_compiler, device_recipe
from ckgen.compile.render import render
from ckgen.compile.reports import assembly_of
from ckgen.errors import BuildError
from ckgen.hardware.targets import TARGETS
from ckgen.spec.catalogue import expand_spec, load_catalogue
from tests.compile.machine_code import assert_builds_within_its_bounds
from tests.support import ROOT, require_compiler

PINS = re.findall(r"^(.+)==(.+)", Path(__file__).with_name("older.txt").read_text(), re.MULTILINE)
NVRTC = "nvidia-cuda-nvrtc"
TIGHTEST = ("gfx942", "gfx1100")  # of their families
CONTENTS = {NVRTC: ("nvrtc", "nvidia/cu13/lib/libnvrtc.so.13"), "ziglang": ("zig", "ziglang/zig")}


def pinned(package, version):
    kind, file = CONTENTS[package]
    return toolchains.Compiler(kind, Path(sys.prefix, "compilers", f"{package}=={version}", file))


def require(compiler):
    if not compiler.path.exists():
        pytest.skip("needs `make older-compilers`")


def sample(instances):
    """One of each pipeline. Of AMD's GEMMs, the one with the fewest registers to spare for each family of GPUs."""

    def is_amd_gemm(each):
        return each.op == "gemm" and each.target.is_amd

    def merit(each):
        size = math.prod(each.tile)
        if is_amd_gemm(each):
            return each.types.input.size == 2, size, each.layout == "CRR", each.target.name in TIGHTEST
        return -size, each.op == "trsm" and -each.dtype.size, each.target.name == TIGHTEST[0]  # the quickest to build

    def kind(each):
        if each.op == "grouped_gemm":
            return each.op  # its main loops are the dense ones
        family = is_amd_gemm(each) and each.target.family
        is_quantized = bool(family and each.types.quantization)
        return each.op, each.pipeline, family, is_quantized, getattr(each, "copies_directly", False)

    return {kind(each): each for each in sorted(instances, key=merit)}.values()


def pytest_generate_tests(metafunc):
    if "compiler" in metafunc.fixturenames:
        names, is_whole = metafunc.config.option.compiler, metafunc.config.option.every_instance
        compilers = {name: toolchains.named(name)[0] for name in names or ()}
        runs = []
        for label, compiler in (compilers or {"-".join(pin): pinned(*pin) for pin in PINS}).items():
            targets = [each for each in TARGETS.values() if compiler.kind in toolchains.KINDS[each.family.isa]]
            instances = load_catalogue(None, targets).instances
            chosen = instances if is_whole else sample(instances)
            runs += [pytest.param(compiler, each, id=f"{label}-{each.name}") for each in chosen]
        metafunc.parametrize(("compiler", "instance"), runs)


def test_it_builds(compiler, instance, tmp_path):
    require(compiler)
    if toolchains.too_old(compiler, instance.target):
        pytest.skip(f"{compiler.release} does not know {instance.target}")
    if instance.target.is_amd:
        assert_builds_within_its_bounds(instance, compiler, tmp_path)
    else:
        binary = build_for_gpu(instance, compiler).data
        assert all(entry.encode() in binary for entry in instance.entries)


def test_the_clangs_here_are_those_of_rocm_6_4_and_7_0_and_the_older_is_refused_for_gfx950():
    older, newer = (pinned(*pin) for pin in PINS if pin[0] == "ziglang")
    require(older)
    assert (older.version[:3], newer.version[:3]) == ("19.", "20.")
    assert device_compiler(TARGETS["gfx950"], str(newer.path)) == newer
    with pytest.raises(BuildError, match="clang 19 is too old for gfx950"):
        device_compiler(TARGETS["gfx950"], str(older.path))


@pytest.mark.parametrize("scaled", "ab")
def test_the_scaled_mfma_gets_a_missing_scale_in_a_vector_register(scaled):
    """From a scalar register, gfx950 takes bits 23 to 30 as the scale. LLVM has avoided them only since version 22."""
    require(compiler := pinned("ziglang", "0.15.2"))
    spec = {"op": "gemm", "target": "gfx950", "dtype": "f8e4m3", "layout": "RCR", "tile": "32x32x128"}
    [instance] = expand_spec(spec | {"scales": {scaled: "mx"}}).instances
    lines = re.findall(r"v_mfma_scale_\w+ (.*)", assembly_of(render(instance), instance.target, compiler))
    assert {operand[0] for line in lines for operand in line.split(", ")[4:6]} == {"v"}


def test_the_nvrtc_here_is_the_oldest_that_the_project_admits():
    assert re.findall(rf'"{NVRTC}>=([\d.]+),', (ROOT / "pyproject.toml").read_text()) == [dict(PINS)[NVRTC]]


def test_each_nvrtc_is_the_one_that_runs_and_has_cache_keys_of_its_own():
    require(oldest := pinned(NVRTC, dict(PINS)[NVRTC]))
    require_compiler("nvrtc")
    [usual] = toolchains.installed("nvrtc")
    assert oldest.version == dict(PINS)[NVRTC]
    assert len({device_recipe("", TARGETS["sm90a"], each).key for each in (oldest, usual)}) == 2
