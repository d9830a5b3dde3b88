"""Tests here hand a function to `run`, which calls it with an export: over the stand-in HIP runtime, or on a GPU."""

import json
import os
from functools import partial
from unittest.mock import patch

import pytest

from ckgen.dispatch.winners import instance_of
from ckgen.runtime.registry import gpu_names, open_device
from tests.export.client import Export
from tests.stand_in_hip import Process, StandIn
from tests.support import ckgen_command

SPEC = "{op: gemm, dtype: f32, layout: [RRR, RCR], tile: [32x32x16, 64x32x16], pipeline: staged}"


def run_export(*arguments, **settings):
    with patch.dict(os.environ, settings):
        return ckgen_command("export", *arguments)


def exported_instances(*arguments, **settings):
    result = run_export("--json", *arguments, **settings)
    assert result.returncode == 0, result.stderr
    return [instance_of(row["spec"]) for row in json.loads(result.stdout)["instances"]]


def is_run(instance):
    """Twins take time to build, so the _batched functions get every transpose in f32 alone, and NT in other types."""
    return not instance.signature.grouping or instance.signature.input.name == "f32" or instance.layout == "CRR"


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("rocm"))


@pytest.fixture(scope="session")
def amd_export(tmp_path_factory, stand_in):
    folder = tmp_path_factory.mktemp("amd export")
    (spec := folder / "spec.yaml").write_text(SPEC)
    instances = exported_instances(spec, "-t", "gfx942", "-o", folder, "--dtype", "f16,f32,f64,i8:i32")
    stand_in.add_twins([each for each in instances if is_run(each)])
    return Export(folder, "hip:0", spec)


@pytest.fixture(scope="session")
def gpu_export(tmp_path_factory):
    folder, device = tmp_path_factory.mktemp("gpu_export"), open_device(next(gpu_names()))
    result = run_export("-t", device.target, "-o", folder, "--dtype", "f16,f32,f64,i8:i32")
    assert result.returncode == 0, result.stderr
    return Export(folder, device.name, None)


@pytest.fixture(scope="session")
def on_stand_in(stand_in, amd_export):
    pytest.importorskip("hip")
    with stand_in.process() as process:
        yield partial(_call, process, amd_export)


@pytest.fixture(scope="session")
def on_gpu(gpu_export):
    with Process() as process:
        yield partial(_call, process, gpu_export)


def _call(process, export, function, *arguments):
    return process.call(function, export, *arguments)


@pytest.fixture(params=["on_stand_in", pytest.param("on_gpu", marks=pytest.mark.gpu)])
def run(request):
    return request.getfixturevalue(request.param)
