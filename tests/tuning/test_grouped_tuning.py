"""From a grouped call's log, through `ckgen tune`, back to the call."""

import json
import sys

import pytest

from ckgen.runtime.registry import open_device
from ckgen.tuning.adapters import adapter_of
from ckgen.workloads import read_workload
from tests.support import ROOT, ckgen_command, run_program, write_spec

PROGRAM = """
import numpy as np, ckgen
from ckgen.dispatch.operation import parts_of
def ones(*shape): return np.ones(shape, "f4")
def call(*arrays, **options):
    op = ckgen.GroupedGemm(*arrays, **options, device="emu:gfx942")
    op.run()
    print(parts_of(op)[0].chooser.key)
ends, rows = np.int32([2, 2, 9]), np.arange(9, dtype="i4")
call(ones(9, 8), ones(3, 6, 8).swapaxes(1, 2), ends)
call(ones(9, 8), ones(3, 6, 8).swapaxes(1, 2), ends, ones(6, 9).T)
call(ones(9, 8).T, ones(9, 6), ends)
call(ones(9, 8).T, ones(9, 6), ends, ones(3, 6, 8).swapaxes(1, 2))
gate, up = ones(2, 3, 8, 8)
call(ones(4, 8), gate, ends, b2=up, gather=rows % 4, scatter=rows, epilogue="acc * acc2 + d0", d=[ones(3, 1, 8)])
"""


def test_each_logged_call_is_read_as_the_problem_of_its_own_key(tmp_path):
    result = run_program([sys.executable, "-c", PROGRAM], ROOT, CKGEN_LAYER=6, CKGEN_LOG_PATH=tmp_path / "calls.log")
    assert result.returncode == 0, result.stderr
    counts, device = read_workload([tmp_path / "calls.log"]).counts, open_device("emu:gfx942")
    assert [adapter_of(each).dispatch(device)[0].chooser.key for each in counts] == result.stdout.splitlines()
    assert set(counts.values()) == {1}


def test_the_benchmarks_table_is_a_workload():
    result = ckgen_command("workload", ROOT / "benchmarks" / "grouped.csv", "--dtype", "bf16")
    assert result.returncode == 0 and result.stdout.count("groups along m") == 12


@pytest.mark.parametrize(
    "options",
    [
        ("--index", "both", "--epilogue", "acc * d0 + d1", "--operand", "column", "--operand", "row", "--beta", 1),
        ("--along", "k"),
    ],
)
def test_profile_checks_every_group(options, tmp_path):
    spec = write_spec(tmp_path, dtype="bf16", layout="[RCR, CRR]")
    sizes = "-m", 300, "-n", 140, "-k", 40, "--groups", 9
    result = ckgen_command("profile", "grouped_gemm", *sizes, *options, "--spec", spec, "--device", "emu", "--json")
    assert [(row["op"], row["status"]) for row in json.loads(result.stdout)] == [("grouped_gemm", "passed")]


def test_a_tuned_winner_serves_the_call(tmp_path, monkeypatch):
    table = tmp_path / "experts.csv"
    table.write_text("experts,m,n,k,dtype\n4,50,24,16,f32\n")
    monkeypatch.setenv("CKGEN_DB", str(tmp_path / "tuning.json"))
    result = ckgen_command("tune", table, "--device", "emu:gfx942", "--budget", 1)
    assert result.returncode == 0, result.stderr
    [problem] = read_workload([table]).counts
    assert "is tuned for this problem" in adapter_of(problem).dispatch(open_device("emu:gfx942"))[0].chooser.explain()
