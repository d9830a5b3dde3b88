"""Generated source in someone else's project: `ckgen export --source`, and several files in one translation unit."""

import shutil
from pathlib import Path

import pytest

from ckgen.compile.build import device_compiler
from ckgen.compile.output import write_instance
from ckgen.hardware.targets import TARGETS
from ckgen.spec.catalogue import expand_spec
from tests.export.conftest import exported_instances, run_export
from tests.export.test_examples import needs_cmake, output_of
from tests.support import ROOT, require_compiler

EXAMPLE = ROOT / "examples" / "embed"
AS_SOURCE = EXAMPLE / "kernels.yaml", "--target", "gfx942", "--source", "--no-fallbacks", "--out"


@pytest.fixture
def clang():
    require_compiler("clang")
    return device_compiler(TARGETS["gfx942"], "clang").path


@needs_cmake
@pytest.mark.skipif(not Path("/usr/include/hip").is_dir(), reason="needs HIP's headers")
def test_the_example_builds_from_a_moved_folder_and_runs_each_instance(clang, stand_in, tmp_path):
    project, build = shutil.copytree(EXAMPLE, tmp_path / "my project"), tmp_path / "my build"
    stand_in.add_twins(instances := exported_instances(*AS_SOURCE, tmp_path / "written"))
    (tmp_path / "written").rename(project / "ckgen")
    output_of("cmake", "-S", project, "-B", build, f"-DHIP_RUNTIME={stand_in.library}", f"-DCKGEN_CLANG={clang}")
    commands = output_of("cmake", "--build", build, "--verbose")
    assert "python" not in commands.lower() and str(ROOT) not in commands
    printed = output_of(build / "linear_layer", environment=stand_in.environment())
    assert sorted(printed.splitlines()) == [f"{each.name}: right" for each in instances]


def test_only_an_exports_own_cmake_file_is_replaced(tmp_path):
    assert [run_export(*AS_SOURCE, tmp_path / "own").returncode for _ in range(2)] == [0, 0]
    (theirs := tmp_path / "CMakeLists.txt").write_text("project(mine)\n")
    result = run_export(*AS_SOURCE, tmp_path)
    assert result.returncode == 1 and "is not ckgen's" in result.stderr
    assert theirs.read_text() == "project(mine)\n" and not (tmp_path / "kernels").exists()


@pytest.mark.parametrize("side", ["device", "host"])
def test_generated_files_share_a_translation_unit_with_a_program(clang, tmp_path, side):
    gemm = {"op": "gemm", "dtype": "f32", "layout": "RCR", "tile": "16x16x16", "epilogue": ["acc", "max(acc, d0)"]}
    experts = {"op": "grouped_gemm", "dtype": {"a": "f16", "b": "u4"}, "scales": {"b": "1x32"}, "tile": "16x16x32"}
    specs = [gemm, {"op": "trsm", "dtype": "f32", "tile": "32x32"}, {"op": "quantize", "dtype": "f16"}]
    specs += [gemm | experts | {"epilogue": "acc"}, gemm | {"op": "grouped_gemm", "groups": "list", "epilogue": "acc"}]
    specs += [gemm | {"transform": {"a": "silu(a)", "b": "1 / b"}, "epilogue": "acc"}]
    instances = [each for spec in specs for each in expand_spec(spec | {"target": "gfx942"}).instances]
    includes = "".join(f'#include "{write_instance(tmp_path, each)["source"]}"\n' for each in instances)
    (unit := tmp_path / "program.hip").write_text(
        f"struct Config {{}};\n{includes}struct Work {{}} work;\nWork copy;\n"
    )
    flags = "--offload-arch=gfx942", f"--offload-{side}-only", "-nogpuinc", "-nogpulib", "-std=c++17", "-fsyntax-only"
    assert output_of(clang, "-x", "hip", *flags, f"-I{tmp_path}/gfx942/include", unit) == ""
