"""One row of `OPERATIONS` is all that Python needs to know of an operation."""

import json
import shutil
import sys

import pytest

from ckgen.operations import OPERATIONS, load
from tests.support import CKGEN, ROOT, run_program

THIRD = ROOT / "tests" / "third_operation"
ROW = """
OPERATIONS["negate"] = Registration(
    "negate:NegateFields", "negate:derive", "negate:record", "negate:SUITE", "negate:NegateAdapter"
)
"""
TUNE_AND_CALL = """
from pathlib import Path
import numpy as np
from ckgen.export.selection import parse_types, select
from ckgen.spec.catalogue import load_catalogue
from ckgen.tuning.tuner import tune
from negate import Negate, NegateProblem

op = Negate(np.ones(1000, np.float32), device="emu")
assert op.list_impls() == ["negate_128_gfx942", "negate_64_gfx942"] and (op.run() == -1).all()
[outcome] = tune([NegateProblem(1000)], "emu", budget=1)
assert (outcome.status, outcome.key) == ("tuned", "negate 1000"), outcome
op = Negate(np.ones(1000, np.float32), device="emu")
assert op.explain().startswith("negate_256_gfx942, with split_k 1, is tuned") and (op.run() == -1).all()
instances = load_catalogue([Path("instances/negate.yaml")]).instances
assert select([instances[0].target], instances, [], parse_types(["f32"])).uncallable == instances
"""
LAYERS = {"schema": "spec", "derive": "spec", "record": "runtime", "log": "dispatch", "suite": "verify"}
LAYERS |= {"adapter": "tuning", "export": "export"}


@pytest.mark.parametrize("op", OPERATIONS)
def test_each_part_lies_in_the_layer_that_loads_it(op):
    """`lint-imports` cannot see these imports."""
    for field, part in OPERATIONS[op]._asdict().items():
        is_lacking = not part and (field == "export" or (op, field) == ("quantize", "log"))  # rocBLAS has no such call
        assert is_lacking or (part.startswith(f"ckgen.{LAYERS[field]}.") and load(part))


def test_a_third_operation_is_listed_built_verified_soaked_tuned_and_called(tmp_path):
    def append(path, text):
        with (tmp_path / path).open("a") as file:
            file.write(text)

    def run(*command):
        result = run_program(command, tmp_path, PYTHONPATH=tmp_path, CKGEN_DB=tmp_path / "db.json", CKGEN_LAYER=1)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    for folder in ("ckgen", "templates", "csrc", "instances"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name, folder in {"negate.py": ".", "negate.h": "csrc/planner", "negate.hip.j2": "templates"}.items():
        shutil.copy(THIRD / name, tmp_path / folder)
    spec = "instances/negate.yaml"
    append(spec, "{op: negate, threads: [64, 128], target: gfx942}")
    append("csrc/planner/planner.cpp", '#include "planner/negate.h"\n')
    append("ckgen/operations.py", ROW)

    assert [row["op"] for row in json.loads(run(*CKGEN, "build", spec, "--json"))] == ["negate"] * 2
    assert [row["passed"] for row in json.loads(run(*CKGEN, "verify", spec, "--device", "emu", "--json"))] == [True] * 2
    soak = json.loads(run(*CKGEN, "soak", spec, "--device", "emu", "--calls", 6, "--jobs", 1, "--json"))
    assert (soak["calls"], soak["failures"]) == (6, [])
    run(sys.executable, "-c", TUNE_AND_CALL)
