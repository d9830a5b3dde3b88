"""What docs/architecture.md says a new part of a kernel takes, done to a copy of the package."""

import json
import shutil

import numpy as np
import pytest

import ckgen
from ckgen.spec.catalogue import expand_spec
from tests.support import CKGEN, ROOT, run_program, write_spec

BACKWARDS = """#include "gemm/scheduler/raster.h"
namespace ckgen {
template <class Config>
struct Backwards {
  static constexpr bool kIsPersistent = false;
  CKGEN_DEVICE Work current(const GemmArguments& args) const {
    return work_of<Config>(args, tile_at(args.grid, args.grid.items - 1 - block_number()));
  }
  CKGEN_DEVICE bool has_next(const GemmArguments&) const { return false; }
  CKGEN_DEVICE bool next(const GemmArguments& args, Work& work) { return work = current(args), true; }
};
}
"""
BACKWARDS_ROW = """
BLOCK_SCHEDULERS["backwards"] = BlockScheduler(Part("gemm/scheduler/backwards.h", "Backwards"), is_persistent=False)
"""
HALVES = """#include "gemm/mainloop/staged.h"
namespace ckgen {
template <class Config>
struct Halves : Staged<Config> {
  using typename Staged<Config>::Accumulator;
  static CKGEN_DEVICE void accumulate(const GemmArguments& args, Work work, Accumulator& acc, char* shared) {
    const int first = work.k_length / 2, second = work.k_length - first;
    work.k_length = first;
    Staged<Config>::accumulate(args, work, acc, shared);
    work.k_first += first, work.k_length = second;
    Staged<Config>::accumulate(args, work, acc, shared);
  }
};
}
"""
HALVES_ROW = """
from ckgen.spec.gemm.parts import DIRECT_STORE, Part
class HalvesInstance(staged.StagedInstance):
    @property
    def parts(self):
        return super().parts._replace(main_loop=Part("gemm/mainloop/halves.h", "Halves"), store=DIRECT_STORE)
PIPELINES["halves"] = lambda choice: HalvesInstance(**vars(staged.derive(choice)))
"""
OLD_BF16_ROW = 'CDNA2 += (_mfma("f32_16x16x8bf16", "bf16", 16, 8, 32, "Native<i16, 2>"),)\n'
OLD_BF16 = "#define __builtin_amdgcn_mfma_f32_16x16x8bf16 emulated<kMfma, kBf16, 16, 8>\n"


@pytest.fixture
def works(tmp_path):
    """Appends text to files, and returns the names of a spec's instances, which must build and verify."""

    def run(*command):
        result = run_program([*CKGEN, *command, "--json"], tmp_path, PYTHONPATH=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
        return [row["name"] for row in json.loads(result.stdout)]

    def check(additions, target="gfx942", **fields):
        for folder in ("ckgen", "templates", "csrc", "instances"):
            shutil.copytree(ROOT / folder, tmp_path / folder)
        for path, text in additions.items():
            with (tmp_path / path).open("a") as file:
                file.write(text)
        spec = write_spec(tmp_path, target=target, layout="RCR", **fields)
        run("build", spec)
        return run("verify", spec, "--device", f"emu:{target}")

    return check


def test_a_new_scheduler_serves_every_main_loop_of_its_kernel(works):
    additions = {"templates/gemm/scheduler/backwards.h": BACKWARDS, "ckgen/spec/gemm/parts.py": BACKWARDS_ROW}
    names = works(additions, scheduler="backwards", pipeline="[staged, pingpong, multistage]", tile="128x128x64")
    assert len(names) == 3 and all("_backwards_" in name for name in names)


def test_a_new_main_loop_gets_any_store_policy_scheduler_and_epilogue(works):
    additions = {"templates/gemm/mainloop/halves.h": HALVES, "ckgen/spec/gemm/derive.py": HALVES_ROW}
    [name] = works(additions, pipeline="halves", scheduler="persistent", epilogue='"silu(acc) * acc2, acc + d0"')
    assert "_halves_" in name


def test_a_new_matrix_instruction_is_a_record_and_a_name_in_the_emulator(works):
    additions = {"ckgen/hardware/instructions.py": OLD_BF16_ROW, "templates/arch/emu/builtins.h": OLD_BF16}
    [name] = works(additions, "gfx90a", dtype="bf16", instruction="mfma_f32_16x16x8bf16")
    assert "mfma16x16x8" in name


@pytest.mark.parametrize("layout", ["RCR", "RRR"])
@pytest.mark.parametrize("pipeline", ["staged", "tiny", "skinny"])
@pytest.mark.parametrize("target", ["gfx942", "sm90a"])
def test_an_operand_that_is_stored_narrower_is_converted_by_its_loader(target, pipeline, layout):
    spec = {"op": "gemm", "dtype": {"a": "f16", "b": "i8"}, "tile": "32x32x32", "pipeline": pipeline, "layout": layout}
    generator = np.random.default_rng(0)
    a, b = generator.integers(-1, 2, (40, 80)).astype(np.float16), generator.integers(-25, 26, (80, 48), np.int8)
    specs, stored = expand_spec(spec | {"target": target}).instances, b.copy("F" if layout == "RCR" else "C")
    assert np.array_equal(ckgen.gemm(a, stored, specs=specs, device=f"emu:{target}"), a.astype(int) @ b)
