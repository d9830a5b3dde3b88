"""`ckgen checkup`. The stand-in HIP runtime's clock moves a millisecond for each launch, and is no speed."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from ckgen.checkup import shapes, stages, timings
from ckgen.checkup.budget import finishes_by
from ckgen.checkup.shapes import Shape, rows_for
from ckgen.cli import checkup
from ckgen.compile.build import build_host_library
from ckgen.errors import BuildError
from ckgen.hardware.targets import TARGETS
from ckgen.runtime.emu import Emulator
from ckgen.runtime.registry import open_device
from ckgen.runtime.spacer import SpacerInstance
from ckgen.spec import catalogue
from ckgen.spec.catalogue import expand_spec, load_catalogue
from tests.stand_in_hip import StandIn
from tests.support import CKGEN, ROOT, ckgen_command, environment, wait_until

SPEC = {"op": "gemm", "dtype": "f16", "layout": "RCR", "pipeline": "staged", "target": "gfx942"}
TILES = ["32x32x32", "64x64x32", "32x64x32", "64x32x32"]
INSTANCES = RIGHT, FAULTS, HANGS, UNBUILDABLE = [expand_spec(SPEC | {"tile": tile}).instances[0] for tile in TILES]
BROKEN = {FAULTS: "__builtin_trap();", HANGS: "for (;;) pause();"}
ON_STAND_IN = "hip:0 (Stand-in, emulated)"


def run_on(instances, *options):
    """The command, with a catalogue of these instances. For a process of its own."""
    catalogue.load_catalogue = lambda *_: SimpleNamespace(instances=instances)
    checkup.GPU_CALLS, checkup.UNSHIPPED = 8, 0
    shapes.SHAPES = {"serving": [Shape(8, 16, 64, dtype="f16")]}
    device = open_device("hip:0")
    build = device.build

    def build_or_fail(instance):
        if instance == UNBUILDABLE:
            raise BuildError(f"The compiler failed: {sys.executable} in {os.environ['HOME']}")
        return build(instance)

    device.build = build_or_fail
    return ckgen_command("checkup", "--device", "hip:0", *options)


def run_on_broken_kernels(out):
    stages.GPU_PATIENCE_SECONDS = 15
    return run_on(INSTANCES, "--out", out, "-j", 3)


@pytest.fixture(scope="module")
def with_broken_kernels(tmp_path_factory):
    pytest.importorskip("hip")
    folder = tmp_path_factory.mktemp("rocm")
    stand_in = StandIn(folder)
    for instance, body in BROKEN.items():
        twin = build_host_library(f'extern "C" {{ int pause(); void {instance.entries[0]}() {{ {body} }} }}')
        (folder / f"{instance.entries[0]}.so").symlink_to(twin.path)
    stand_in.add_twins([RIGHT, *BROKEN, SpacerInstance.of(RIGHT.target)])
    (folder / "torch.py").write_text("raise ImportError('it is not installed')")
    with stand_in.process(gpus="gfx942/4/1/2100/1300/8192", PYTHONPATH=f"{folder}:{ROOT}") as process:
        run = process.call(run_on_broken_kernels, folder / "found.json")
    text = (folder / "found.json").read_text()
    return SimpleNamespace(run=run, text=text, **json.loads(text))


def test_a_fault_a_hang_and_a_failed_build_are_each_reported_once_and_stop_nothing(with_broken_kernels):
    found = with_broken_kernels
    failures = {each["name"]: each for each in found.failures}
    assert len(found.failures) == 3 and found.run.returncode == 1
    for instance, stage, where, cause in (
        (FAULTS, "verify", ON_STAND_IN, "died"),
        (HANGS, "verify", ON_STAND_IN, "hung"),
        (UNBUILDABLE, "build", "compiled only", "The compiler failed"),
    ):
        failure = failures[instance.name]
        assert (failure["stage"], failure["ran_on"], failure["spec"]) == (stage, where, instance.as_spec())
        assert cause in failure["failure"]
        assert failure["reproduce"] == f"ckgen verify --match {instance.name} --device hip:0"
        assert failure["reproduce"] in found.run.stderr
    assert [stage["state"] for stage in found.stages.values()] == ["finished"] * 4
    assert found.stages["verify"]["passed"] == [RIGHT.name] and found.stages["verify"]["done"] == 3
    assert found.stages["soak"]["calls"] > 0


def test_each_split_is_timed_without_its_spacer_beside_its_modelled_cost(with_broken_kernels):
    [row] = with_broken_kernels.timings
    assert (row["ran_on"], row["problem"]["k"]) == (ON_STAND_IN, 64)
    assert sorted((each["split_k"], each["time_us"]) for each in row["candidates"]) == [(1, 1000), (2, 2000)]
    assert all(each["spec"] == RIGHT.as_spec() and each["modelled_us"] > 0 for each in row["candidates"])


def test_the_absence_of_the_vendors_library_is_said(with_broken_kernels):
    found = with_broken_kernels
    cause = "PyTorch cannot be imported (it is not installed). Install its ROCm build"
    assert found.stages["time"]["why_no_vendor"] == cause and found.timings[0]["vendor"] is None
    assert f"was not timed: {cause}" in found.run.stdout


def test_the_file_has_the_versions_and_the_gpu_and_no_path(with_broken_kernels):
    found = with_broken_kernels
    assert found.device["reported"]["runtime_version"] == "HIP 6.2.41134"
    assert (found.device["modelled"]["compute_units"], found.device["modelled"]["cycles_per_microsecond"]) == (4, 2100)
    assert {"ckgen", "hip-python", "compiler", "sources"} <= found.versions.keys()
    assert sys.executable in found.run.stderr and "/" not in found.text


@pytest.mark.parametrize(
    ("build", "backend", "library"),
    [("hip", "Cublaslt", "hipBLASLt"), ("hip", "Cublas", "hipBLAS"), ("cuda", "Default", "cuBLAS")],
)
def test_the_library_that_pytorch_really_uses_is_named(monkeypatch, build, backend, library):
    asked = []

    def preferred_blas_library(*choice):
        asked.extend(choice)
        return SimpleNamespace(name=backend)

    torch = SimpleNamespace(
        __version__="2.9",
        version=SimpleNamespace(hip=build == "hip"),
        backends=SimpleNamespace(cuda=SimpleNamespace(preferred_blas_library=preferred_blas_library)),
    )
    monkeypatch.setattr(timings, "torch_for", lambda device: torch)
    assert timings.BesideVendor("emu").vendor() == f"{library}, through PyTorch 2.9"
    assert asked == ["cublaslt"] * (build == "hip")


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "sm90a"])
def test_every_shape_has_shipped_candidates_and_most_have_several_splits(target):
    shipped = load_catalogue(None, [TARGETS[target]]).instances
    rows = list(rows_for(Emulator(TARGETS[target]), shipped))
    assert [row.group for row in rows[:5]] == list(shapes.SHAPES)
    assert all(row.plans and row.adapter.problem.is_quantized == (row.group == "quantised") for row in rows)
    assert {plan.instance for row in rows if row.group != "quantised" for plan in row.plans} <= set(shipped)
    assert "--b-dtype u4 --scale-b 1x128" in next(row for row in rows if row.shape.b_dtype == "u4").command()
    assert all(row.plans[0].instance == row.dispatch.chooser.untuned.instance for row in rows)
    serving = [row for row in rows if row.group == "serving"]
    assert all(len({plan.instance for plan in row.plans}) > 1 for row in serving)
    assert all(len({plan.split_k for plan in row.plans}) > 1 for row in serving)


def test_each_kind_of_reproduction_runs(monkeypatch):
    monkeypatch.setattr(shapes, "SHAPES", {"batched": [Shape(8, 16, 512, batch=2, dtype="f64", layout="RRR")]})
    device = open_device("emu:gfx942")
    shipped = load_catalogue(None, [device.target]).instances
    run = stages.Checkup(shipped, device, stages.Settings(1, 1, 1, 2), SimpleNamespace(stages={}))
    [row] = rows_for(device, shipped)
    for command, says in (
        (run._verify_command(row.plans[0].instance), "1 of 1 instance passed"),
        (run._soak_command(3) + " --json", f'"calls": {run._soak.problem(3).case.runs},'),
        (row.command(2) + " --json", '"split_k": 2'),
    ):
        finished = ckgen_command(*shlex.split(command)[1:])
        assert finished.returncode == 0 and says in finished.stdout, finished.stderr


def test_work_that_would_never_end_is_cut_short_and_cleans_up():
    cleaned = []

    def work():
        try:
            time.sleep(600)
        finally:
            cleaned.append(True)

    assert not finishes_by(time.monotonic() + 0.05, work) and cleaned
    assert finishes_by(time.monotonic() + 600, lambda: None)
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_a_budget_that_verifies_nothing_is_no_success_and_the_emulator_gives_no_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Emulator, "build", lambda self, instance: time.sleep(0.2))
    monkeypatch.setattr(stages.Checkup, "_check", lambda *_: time.sleep(600))
    run = ckgen_command("checkup", "--device", "emu", "--budget", 1, "--json")
    [file] = tmp_path.glob("ckgen-checkup-gfx942-*.json")
    found = json.loads(file.read_text())
    assert run.returncode == 1 and "Raise --budget" in run.stderr and json.loads(run.stdout) == found
    assert [found["stages"][name]["state"] for name in ("build", "verify", "soak")] == ["out of time"] * 3
    assert found["timings"] == [] and "no speeds" in found["stages"]["time"]["state"]
    assert found["stages"]["verify"]["ran_on"] == "emu:gfx942 (emulated)"


def test_ctrl_c_leaves_a_whole_file_of_what_was_done(tmp_path):
    out = tmp_path / "found.json"
    command = [*CKGEN, "checkup", "--device", "emu", "--out", out]

    def has_built_some():
        return out.exists() and json.loads(out.read_text())["stages"]["build"]["done"]

    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it

    with subprocess.Popen(
        command, env=environment(), stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as process:
        try:
            wait_until(has_built_some, 120)
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    states = [stage["state"] for stage in json.loads(out.read_text())["stages"].values()]
    assert process.returncode == 130 and "holds what was done" in errors and "Traceback" not in errors
    assert has_built_some() and "interrupted" in states and "running" not in states
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize(("name", "status", "message"), [(".", 2, "is not a file"), ("file/x", 1, "Cannot write to")])
def test_a_file_that_cannot_be_written_is_found_before_the_work(tmp_path, name, status, message):
    (tmp_path / "file").touch()
    run = ckgen_command("checkup", "--device", "emu", "--out", tmp_path / name)
    assert run.returncode == status and message in run.stderr and "Checking" not in run.stderr
