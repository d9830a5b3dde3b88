import json
import shlex
from functools import cache

import pytest

from ckgen.errors import DeviceError
from ckgen.runtime import planner
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec, load_catalogue
from ckgen.verify import soak
from ckgen.verify.soak import Runner, Soak
from tests.support import ckgen_command, write_spec

HOPPER = {"op": "gemm", "target": "sm90a"}


class WorkerInProcess:
    """It sees the test's mutations."""

    def __init__(self, kind, *arguments):
        self._served = kind(*arguments)

    def call(self, seconds, method, *arguments):
        return getattr(self._served, method)(*arguments)

    def close(self):
        pass


def first_failure(spec, problems, kind=None):
    drawn = Soak(expand_spec(HOPPER | spec).instances, open_device("emu:sm90a"), seed=0, unshipped=0)
    for problem in map(drawn.problem, range(problems)):
        try:
            if kind in (None, problem.case.name) and (failure := Runner("emu:sm90a").check(problem)):
                return failure
        except DeviceError as error:
            return str(error)
    return ""


@pytest.mark.parametrize("device", ["emu:gfx950", "emu:sm90a"])
def test_a_short_soak_passes(device):
    run = ckgen_command("soak", "--device", device, "--calls", 25, "--unshipped", 200, "--jobs", 1, "--json")
    report = json.loads(run.stdout)
    assert (run.returncode, report["failures"]) == (0, [])
    assert report["calls"] >= 25


def test_it_draws_every_instance_unshipped_specs_and_every_kind_of_problem():
    device = open_device("emu:sm90a")
    shipped = load_catalogue(None, [device.target]).instances
    problems = Soak(shipped, device, seed=1, unshipped=48).problems(20_000)
    instances = {each.instance for each in problems}
    assert instances > set(shipped) and len(instances - set(shipped)) > 40
    cases = [each.case for each in problems if each.instance.op == "gemm"]
    assert len({case.name for case in cases}) == 4
    assert {case.split_k for case in cases} == set(range(17))
    assert {padding.offset for case in cases for padding in case.strides} >= set(range(64))


def test_it_draws_every_kind_of_epilogue():
    shipped = expand_spec(HOPPER | {"dtype": "f16", "tile": "64x64x32"}).instances
    drawn = Soak(shipped, open_device("emu:sm90a"), seed=1, unshipped=150).instances
    assert {(each.products, len(each.output_types)) for each in drawn} == {(1, 1), (1, 2), (2, 1), (2, 2)}
    assert {"gelu_tanh", "exp", "abs", "where"} <= {used.name for each in drawn for used in each.epilogue.functions}
    assert any(each.types.output.is_fp8 for each in drawn)


def test_it_draws_every_stored_type_and_scale_with_gates_groups_and_indices():
    device = open_device("emu:gfx942")
    shipped = [each for each in load_catalogue(None, [device.target]).instances if each.signature.quantization]
    drawn = [each for each in Soak(shipped, device, seed=1, unshipped=150).instances if each not in shipped]
    assert {each.types.a.bits for each in drawn} >= {4, 8, 16}
    assert {each.types.b.name for each in drawn} >= {"u4", "f4e2m1", "i8", "f8e4m3", "f8e5m2fnuz", "bf16"}
    assert {str(each.types.scales.b) for each in drawn} == {"None", "mx", "128x128", "1x128", "1x64", "1x32"}
    assert {each.index for each in drawn if each.groups_along} == {"none", "gather", "scatter", "both"}
    assert {(each.products, each.op) for each in drawn} >= {(2, "gemm"), (2, "grouped_gemm")}
    assert {each.layout for each in drawn} == {"RRR", "RCR", "CRR", "CCR"}


def test_it_finds_a_stage_that_is_freed_while_it_is_read(mutate_header):
    mutate_header("ring.h", "fence_async_proxy();", "")
    assert "proxy fence" in first_failure({"pipeline": "tma", "dtype": "f64", "tile": "128x128x16"}, 20)


def test_it_finds_a_plan_that_is_made_again_for_the_real_addresses(mutate_header, monkeypatch):
    def plan_again(plan, bind=planner.Plan._bind):
        split_k, plan._planned_call = plan._planned_call.split_k, type(plan._call).from_buffer_copy(plan._call)
        plan._planned_call.split_k = split_k
        plan._write()
        bind(plan)

    mutate_header("outline.h", "u64(from) % kChunkBytes", "u64(from) % kLineBytes")
    monkeypatch.setattr(planner, "_library", cache(planner._library.__wrapped__))
    monkeypatch.setattr(planner, "_function", cache(planner._function.__wrapped__))
    monkeypatch.setattr(planner.Plan, "_bind", plan_again)
    spec = {"pipeline": "wgmma", "dtype": "f16", "layout": "RCR", "tile": "16x64x256"}
    failure = first_failure(spec, 400, "long k")
    assert any(sign in failure for sign in ("elements are wrong", "outside the workspace", "out of bounds"))


def test_a_failure_prints_one_line_that_repeats_it(mutate_header, monkeypatch, tmp_path):
    monkeypatch.setattr(soak, "Worker", WorkerInProcess)
    mutate_header("epilogue.h", "&& scalars.beta != 0", "&& scalars.beta > 0")
    spec = write_spec(tmp_path, "my spec.yaml")
    run = ckgen_command("soak", spec, "--device", "emu", "--calls", 60, "--seed", 3, "--unshipped", 0, "-j", 1)
    line = run.stderr.splitlines()[0]
    assert run.returncode == 1 and "elements are wrong" in line
    again = ckgen_command(*shlex.split(line, comments=True)[1:])
    assert (again.returncode, again.stderr) == (1, f"{line}\n")
