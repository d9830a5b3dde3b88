"""What docs/architecture.md says a new target or epilogue function takes, done to a copy of the package."""

import json
import shutil
import sys
from collections import defaultdict

import pytest

from ckgen.hardware.targets import TARGETS
from ckgen.spec.catalogue import load_catalogue
from tests import stand_in_cuda
from tests.compile.stand_in import StandIn
from tests.support import CKGEN, ROOT, require_compiler, run_program, write_spec

# An A100: mma.sync in 16 bits, tf32 and i8, and none of TMA, wgmma and programmatic dependent launch.
SM80 = """
Target(
    "sm80", 108, 1410, 2039, architecture="ampere", family=NVIDIA, shared_bytes=163 * KIB, fma_cycles=(2, 4),
    matrix_instructions=tuple(
        each for each in instructions.HOPPER if each.kind == "mma" and each.dtype in ("f16", "bf16", "tf32", "i8")
    ),
),
"""
PDL_ATTRIBUTE = 6
LAUNCH = """
import sys, ckgen
from ckgen.arrays.views import Form, View
a, b, c = (View(index << 20, Form("float32", (64, 64), (64, 1), "cuda:0", 0), None) for index in (1, 2, 3))
ckgen.gemm(a, b, c, specs=sys.argv[1], split_k=2)
"""
LEAKY_RELU = """
Operator("leaky", "x", "maximum(x, x / 100)", lambda x: np.maximum(x, x / 100), "nn.functional.leaky_relu"),
"""
GRADIENT = """
import torch
from ckgen.torch import Linear
ours, x = Linear(8, 8, activation="leaky"), torch.randn(8, 8, requires_grad=True)
results = ours(x), torch.nn.functional.leaky_relu(x @ ours.weight.T + ours.bias)
torch.testing.assert_close(*results)
torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in results))
"""


@pytest.fixture
def extended(tmp_path):
    """Appends rows to a module's one table, and returns what runs a program on the result."""

    def extend(module, rows):
        shutil.copytree(ROOT / "ckgen", tmp_path / "ckgen")
        for data in ("templates", "csrc", "instances"):
            (tmp_path / data).symlink_to(ROOT / data)
        path, end = tmp_path / "ckgen" / module, "\n    )\n}\n"
        before, after = path.read_text(encoding="utf-8").split(end)
        path.write_text(before + rows + end + after, encoding="utf-8")
        return output_of

    def output_of(*command, status=0, **settings):
        result = run_program(command, tmp_path, PYTHONPATH=tmp_path, **settings)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stderr if status else result.stdout

    return extend


@pytest.fixture
def with_sm80(extended, tmp_path):
    run, models = extended("hardware/targets.py", SM80), tmp_path / "ckgen/hardware/cost_models"
    shutil.copy(models / "hopper.json", models / "ampere.json")
    return run


@pytest.mark.parametrize("command", ["export -t sm80 --dtype f16:f16 -o out", "verify -d emu:sm80"])
def test_an_architecture_with_no_cost_model_is_told_which_file_it_lacks(extended, tmp_path, command):
    run = extended("hardware/targets.py", SM80)
    message = run(*CKGEN, *command.split(), write_spec(tmp_path, target="sm80"), status=1)
    assert message.startswith(f"ckgen lacks its file {tmp_path}/ckgen/hardware/cost_models/ampere.json.")


def test_a_new_row_of_targets_gets_its_architectures_instances_and_they_work(extended, tmp_path):
    rows = """
    _rdna3("gfx1152", 8, 3000, 90),
    _cdna3("gfx941", 304, 2100, 5300, dies=8),
    """
    run, names = extended("hardware/targets.py", rows), defaultdict(list)
    for row in json.loads(run(*CKGEN, "list", "--json", "-t", "gfx1152", "-t", "gfx941")):
        names[row["target"]].append(row["name"])
    for new, old in ("gfx1152", "gfx1100"), ("gfx941", "gfx942"):
        assert names[new] == [each.name.replace(old, new) for each in load_catalogue(None, [TARGETS[old]]).instances]

    run(*CKGEN, "build", write_spec(tmp_path, target="gfx1152"), "--out", "built")
    assert len(list(tmp_path.glob("built/gfx1152/*.hsaco"))) == 1
    # One instruction reads fp8 in two ways, so the emulator must know the new target's architecture.
    spec = write_spec(tmp_path, dtype="f8e4m3fnuz", tile="64x64x64", target="cdna3")
    run(*CKGEN, "verify", spec, "--device", "emu:gfx941")


def test_a_target_without_hoppers_capabilities_gets_staged_and_is_refused_the_rest(with_sm80, tmp_path):
    require_compiler("nvrtc")
    run, spec = with_sm80, write_spec(tmp_path, target="ampere", dtype="[f16, f64]")
    run(*CKGEN, "build", spec, "--out", "built", "--compiler", "nvrtc")
    assert len(list(tmp_path.glob("built/sm80/*.cubin"))) == 2
    run(*CKGEN, "verify", spec, "--device", "emu:sm80")
    for pipeline, dtype in ("tma", "f32"), ("wgmma", "f16"):
        fields = {"target": "sm80", "dtype": dtype, "tile": "64x64x64"}
        refusal = run(*CKGEN, "list", write_spec(tmp_path, **fields, pipeline=pipeline), status=2)
        assert f"pipeline {pipeline} needs TMA, which sm80 lacks. Use staged or target sm90a." in refusal
        assert "_staged_" in run(*CKGEN, "list", write_spec(tmp_path, **fields, pipeline="staged"))


def test_python_and_c_ask_the_driver_only_for_what_a_target_has(with_sm80, tmp_path):
    pytest.importorskip("cuda.bindings")
    run, spec = with_sm80, write_spec(tmp_path, dtype="f32", layout="RRR", target=None)
    # The stand-in driver reads no code, so none is compiled.
    building = {"CKGEN_COMPILER": StandIn(tmp_path, "nvcc").path, "CKGEN_CACHE": tmp_path / "cache"}
    run(*CKGEN, "export", spec, "-t", "sm80,sm90a", "-o", "out", "--dtype", "f32", **building)
    for capability, flags, launch in (80, ["-DWITHOUT_TMA"], "launch\n"), (90, [], f"launch {PDL_ATTRIBUTE}=1\n"):
        driver = stand_in_cuda.settings(stand_in_cuda.install(tmp_path / str(capability), *flags), capability)
        assert run(sys.executable, "-c", LAUNCH, spec, **driver, **building) == f"launch\n{launch}"
        assert run(sys.executable, "-c", stand_in_cuda.MULTIPLY, "out/lib/libckgen.so", **driver) == launch


def test_a_new_row_of_functions_reaches_kernels_references_and_workloads(extended, tmp_path):
    run = extended("spec/epilogue/operators.py", LEAKY_RELU)
    run(*CKGEN, "verify", write_spec(tmp_path, epilogue="leaky(acc + d0)"), "--device", "emu")
    (tmp_path / "calls.csv").write_text("m,n,k,dtype,activation\n8,8,8,f16,leaky")
    assert "leaky(acc)" in run(*CKGEN, "workload", "calls.csv", "--json")


def test_a_new_row_of_functions_reaches_pytorch(extended):
    pytest.importorskip("torch")
    extended("spec/epilogue/operators.py", LEAKY_RELU)(sys.executable, "-c", GRADIENT)
