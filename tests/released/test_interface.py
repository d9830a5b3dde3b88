"""All that release 0.1.0 showed its users is still there. More may have come."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import ckgen
from ckgen.compile import build
from ckgen.export import library
from ckgen.tuning import executors, profiler
from tests.released import surface
from tests.support import ckgen_command
from tests.tuning.conftest import WorkerInProcess

RELEASED = json.loads(Path(__file__).with_name("surface-0.1.0.json").read_text())


def takes_every_call_of(old, new):
    """New parameters need their names and have defaults, so no argument moves."""
    if None in (old, new):
        return old == new
    (old_places, old_named), (new_places, new_named) = (
        [part.split(", ") if part else [] for part in each[1:-1].partition(", *, ")[::2]] for each in (old, new)
    )
    are_optional = all("=" in each for each in new_named if each not in old_named)
    return old_places == new_places and old_named == [each for each in new_named if each in old_named] and are_optional


@pytest.mark.parametrize(
    "changed", ["(b, a, *, x=1, y=2)", "(a, b, *, x=0, y=2)", "(a, b, *, y=2)", "(a, b, *, x=1, y=2, z)", None]
)
def test_a_changed_signature_is_noticed(changed):
    assert takes_every_call_of("(a, b, *, x=1, y=2)", "(a, b, *, x=1, z=3, y=2)")
    assert not takes_every_call_of("(a, b, *, x=1, y=2)", changed)


@pytest.mark.parametrize("module", ["ckgen", "ckgen.torch"])
def test_every_function_and_class_takes_the_arguments_that_it_took(module):
    pytest.importorskip(module.rpartition(".")[2])
    today = surface.names_in(module)
    for name, parameters in RELEASED[module].items():
        assert takes_every_call_of(parameters, today[name]), f"{name}{parameters} has become {today[name]}"


def test_a_saved_graph_can_call_the_custom_ops_as_it_did(torch):
    for name, schema in surface.torch_ops().items():
        assert re.sub(r", [^,]+=[^,)]+", "", schema) == RELEASED["torch.ops"][name]


def test_every_command_has_its_flags_and_needs_no_more():
    today, released = surface.flags(), RELEASED["flags"]
    assert {flag: today.get(flag) for flag in released} == released
    commands = {re.split(" -| argument", flag)[0] for flag in released}
    added = (flag for flag in today.keys() - released if re.split(" -| argument", flag)[0] in commands)
    assert [flag for flag in added if "required" in today[flag]] == []


def test_the_pytest_plugin_has_its_options(pytestconfig):
    for option in ("--ckgen-specs", "--ckgen-device"):
        assert isinstance(pytestconfig.getoption(option) or [], list)
    assert [type(pytestconfig.getini(name)) for name in ("ckgen_specs", "ckgen_devices")] == [list, list]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    surface.write_files()


def test_a_profile_has_its_fields(folder):
    a = np.ones((8, 8), np.float32)
    result = ckgen.Gemm(a, a.T, specs="one.yaml", device="emu:gfx942").profile()
    assert (result.impl, result.device) == (RELEASED["manifest"]["instances"][0]["name"], "emu:gfx942 (emulated)")
    assert (result.microseconds, result.spread) == (None, None)


def printed(command):
    result = ckgen_command(*surface.words_of(command))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("command", RELEASED["json"])
def test_json_has_every_field_with_its_type(folder, monkeypatch, command):
    for module in (executors, profiler):
        monkeypatch.setattr(module, "Worker", WorkerInProcess)
    monkeypatch.setattr(library, "write_library", lambda *_: None)  # tests/export/test_released.py runs a real one
    if command == "doctor":  # which would probe every compiler again
        for name in ("device_compiler", "host_compiler"):
            monkeypatch.setattr(build, name, lambda *_, **__: "clang")
    assert surface.lost_fields(RELEASED["json"][command], printed(command)) == []


def test_a_build_adds_to_the_manifest_of_the_release(folder):
    [row] = RELEASED["manifest"]["instances"]
    (binary := Path("build", row["binary"])).parent.mkdir(parents=True)
    binary.write_bytes(b"as it was")
    Path("build/manifest.json").write_text(json.dumps(RELEASED["manifest"]))
    assert ckgen_command("build", "trsm.yaml").returncode == 0
    manifest = json.loads(Path("build/manifest.json").read_text())
    assert (manifest["format"], len(manifest["instances"]), binary.read_bytes()) == (1, 2, b"as it was")
    assert manifest["instances"][0] == row

    printed("build")
    rebuilt, _ = json.loads(Path("build/manifest.json").read_text())["instances"]
    assert rebuilt.keys() >= row.keys() and {*rebuilt["entries"]} >= {*row["entries"]}
    assert [rebuilt[key] for key in ("name", "source", "binary")] == [row[key] for key in ("name", "source", "binary")]
