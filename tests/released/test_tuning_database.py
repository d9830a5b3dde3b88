"""A database that release 0.1.0 wrote on an H100 keeps picking its winners."""

import json
import re
from pathlib import Path

import pytest

import ckgen
from ckgen.arrays.views import Form, View
from ckgen.dispatch.operation import parts_of
from ckgen.export.selection import WantedTypes, select
from ckgen.export.source import library_source
from ckgen.export.tuned import read_winners
from ckgen.hardware.dtypes import DTYPES
from ckgen.hardware.targets import TARGETS

DATABASE = Path(__file__).with_name("tuning-h100.json")
[(GPU, ENTRIES)] = json.loads(DATABASE.read_text())["entries"].items()
# The calls that were tuned, in the order of the entries: type, layout of A and B, batch, m, n, k.
CALLS = [
    ("bf16", "RC", 1, 1, 4096, 14336),
    ("bf16", "RC", 1, 1, 4096, 4096),
    ("bf16", "RC", 1, 128, 4096, 14336),
    ("bf16", "RC", 1, 128, 4096, 4096),
    ("bf16", "RC", 1, 16, 4096, 14336),
    ("bf16", "RC", 1, 16, 4096, 4096),
    ("bf16", "RC", 1, 2048, 2048, 2048),
    ("bf16", "RC", 1, 2048, 50257, 768),
    ("bf16", "RC", 1, 4096, 14336, 4096),
    ("bf16", "RC", 1, 4096, 4096, 14336),
    ("bf16", "RC", 1, 8192, 8192, 8192),
    ("bf16", "RC", 32, 2048, 2048, 128),
    ("bf16", "CR", 64, 1024, 1024, 1024),
    ("f16", "RR", 1, 1023, 1025, 1027),
    ("f16", "RR", 1, 24576, 3072, 768),
    ("f16", "RR", 1, 24576, 768, 3072),
    ("f16", "RR", 1, 24576, 768, 768),
    ("f16", "CR", 1, 256, 256, 65536),
    ("f16", "RR", 1, 384, 3072, 768),
    ("f16", "RR", 1, 384, 768, 3072),
    ("f16", "RR", 1, 384, 768, 768),
    ("f16", "RC", 1, 4095, 4097, 4099),
    ("f16", "CC", 1, 4096, 4096, 4096),
    ("f16", "CR", 1, 4096, 4096, 4096),
    ("f16", "RC", 1, 4096, 4096, 4096),
    ("f16", "RR", 1, 4096, 4096, 4096),
    ("f16", "RR", 16384, 16, 16, 16),
    ("f16", "CC", 3, 512, 256, 128),
    ("f16", "CR", 3, 512, 256, 128),
    ("f16", "RC", 3, 512, 256, 128),
    ("f16", "RR", 3, 512, 256, 128),
    ("f16", "RC", 384, 197, 197, 64),
    ("f16", "CC", 4096, 64, 64, 64),
    ("f16", "RC", 8192, 32, 32, 32),
    ("f16", "RC", 96, 512, 512, 64),
    ("f16", "RR", 96, 512, 64, 512),
    ("f32", "RR", 1, 4096, 4096, 4096),
    ("f32", "RC", 256, 128, 128, 128),
    ("f64", "RR", 1, 4096, 4096, 4096),
    ("f64", "RC", 256, 128, 128, 128),
    ("f8e4m3", "RC", 1, 128, 8192, 8192),
    ("f8e4m3", "RC", 1, 4096, 4096, 4096),
    ("i8", "RC", 1, 128, 8192, 8192),
    ("i8", "RC", 1, 4096, 4096, 4096),
    ("tf32", "RR", 1, 4096, 4096, 4096),
    ("tf32", "RC", 256, 128, 128, 128),
]


def array(index, dtype, batch, rows, columns, order):
    """A packed array on the GPU, or the transpose of one. Choosing an instance touches no memory."""
    shape, strides = (batch, rows, columns), (rows * columns, *((columns, 1) if order == "R" else (1, rows)))
    return View(index << 40, Form(dtype.array_name, shape[batch == 1 :], strides[batch == 1 :], "cuda:9", 0), None)


def gemm(call, **options):
    name, layout, batch, m, n, k = call
    dtype = DTYPES[name]
    a, b = array(1, dtype, batch, m, k, layout[0]), array(2, dtype, batch, k, n, layout[1])
    return ckgen.Gemm(a, b, array(3, dtype.default_output, batch, m, n, "R"), tf32=name == "tf32", **options)


@pytest.fixture(autouse=True)
def h100(stand_in_gpu, monkeypatch):
    monkeypatch.setenv("CKGEN_DB", str(DATABASE))
    assert stand_in_gpu("sm90a", "NVIDIA H100 80GB HBM3").gpu.compute_units == 132


@pytest.mark.parametrize("is_retired", [False, True])
def test_every_entry_picks_its_winner_and_split(retire, is_retired):
    retire(lambda instance: is_retired and instance.pipeline != "staged")
    for call, entry in zip(CALLS, ENTRIES.values(), strict=True):
        op = gemm(call)
        plan = parts_of(op)[0].chooser.selected
        assert (plan.instance.name, plan.split_k) == (entry["name"], entry["split_k"]), call
        assert op.list_impls()[0] == entry["name"]
        assert gemm(call, impl=entry["name"]).explain().startswith(entry["name"])


def test_explain_says_that_an_entry_was_measured_with_something_else():
    assert re.search(r"is tuned.* measured with (other sources|another compiler)", gemm(CALLS[0]).explain())


def test_an_export_has_every_winner():
    targets = [TARGETS["sm90a"]]
    selection = select(targets, [], read_winners(DATABASE, targets), WantedTypes())
    source = library_source(selection)
    table = re.findall(rf'"(gemm [^"]+)", "{re.escape(GPU)}", (\d+), (\d+)', source)
    assert {key: (selection.instances[int(module)].name, int(split_k)) for key, module, split_k in table} == {
        key: (entry["name"], entry["split_k"]) for key, entry in ENTRIES.items()
    }
