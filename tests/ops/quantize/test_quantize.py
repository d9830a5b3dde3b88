"""`ckgen.quantize`. The shipped instances' own cases run with every other instance's."""

import re

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ckgen
from ckgen.hardware.dtypes import DTYPES
from ckgen.spec.catalogue import expand_spec
from ckgen.tuning.adapters.quantize import QuantizeAdapter, QuantizeProblem
from ckgen.tuning.tuner import tune
from ckgen.verify.quantize import fault_in

X = np.random.default_rng(0).standard_normal((2, 3, 4, 5, 144)).astype("bfloat16")
VIEWS = {
    "contiguous": X,
    "vector": X[0, 0, 0, 0],
    "unmerged axes": X[:, :2, :3, :2],
    "permuted": X.transpose(2, 0, 3, 1, 4)[:2],
    "transposed": X[0, 0, 0].T,
    "backwards": X[0, 0, ::-1, ::-2, ::-1],
    "misaligned": X[0, 0, :, :, 1:],
    "broadcast": np.broadcast_to(X[0, 0, 0, :, :1], (2, 5, 130)),
    "no rows": X[:, :0],
    "no columns": X[0, 0, ..., :0],
}


@pytest.mark.parametrize("block", [None, 128])
@pytest.mark.parametrize("name", VIEWS)
def test_any_view_is_quantised(name, block):
    x = VIEWS[name]
    q, scale = ckgen.quantize(x, block, device="emu:gfx942")
    assert (q.shape, scale.shape) == (x.shape, (*x.shape[:-1], -(-x.shape[-1] // 128) if block else 1))
    assert q.flags.c_contiguous and scale.dtype == np.float32
    assert fault_in(x, q, scale, block or 0) == ""


@pytest.mark.parametrize(
    ("device", "out_dtype", "name"),
    [
        ("emu:gfx942", None, "float8_e4m3fnuz"),
        ("emu:gfx1201", "e4m3", "float8_e4m3fn"),
        ("emu:sm90a", None, "float8_e4m3fn"),
        ("emu:sm90a", ml_dtypes.float8_e5m2, "float8_e5m2"),
    ],
)
def test_the_documented_formula_holds_to_the_bit(device, out_dtype, name):
    x = X[0].astype(np.float32)
    q, scale = ckgen.quantize(X[0], out_dtype=out_dtype, device=device)
    assert_array_equal(scale, np.abs(x).max(-1, keepdims=True) / np.float32(ml_dtypes.finfo(name).max))
    assert q.dtype == name and q.tobytes() == (x * (1 / scale)).astype(name).tobytes()


def test_zeros_stay_zeros_and_nan_and_infinity_stay_in_their_block():
    x = np.ones((3, 256), "bfloat16")
    x[0, :128], x[1, 5], x[2, 200] = 0, np.nan, np.inf
    q, scale = ckgen.quantize(x, 128, device="emu:gfx942")
    assert_array_equal(scale, np.float32([[2.0**-126, 1 / 240], [np.nan, 1 / 240], [1 / 240, np.nan]]))
    assert_array_equal(q.astype(float), np.repeat([[0, 240], [np.nan, 240], [240, np.nan]], 128, 1))


def test_a_tensor_gives_tensors(torch):
    x = torch.from_numpy(X[0, 0].astype(np.float32)).bfloat16().requires_grad_()
    q, scale = ckgen.quantize(x, 128, out_dtype=torch.float8_e4m3fnuz, device="emu:gfx942")
    assert (q.dtype, scale.dtype, q.requires_grad) == (torch.float8_e4m3fnuz, torch.float32, False)
    assert fault_in(X[0, 0], q.view(torch.uint8).numpy().view("float8_e4m3fnuz"), scale.numpy(), 128) == ""


@pytest.mark.gpu
@pytest.mark.parametrize("block", [None, 128])
def test_a_graph_replays_it(torch, block):
    x, graph = torch.zeros(X.shape, dtype=torch.bfloat16, device="cuda"), torch.cuda.CUDAGraph()
    try:
        ckgen.quantize(x, block)
    except ckgen.Unsupported:
        pytest.skip("needs a GPU with fp8")
    with torch.cuda.graph(graph):
        q, scale = ckgen.quantize(x, block)
    x.copy_(torch.from_numpy(X.astype(np.float32)))
    graph.replay()
    codes = q.view(torch.uint8).cpu().numpy().view(str(q.dtype).removeprefix("torch."))
    assert fault_in(X, codes, scale.cpu().numpy(), block or 0) == ""


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"x": np.ones(4)}, "x is float64. Convert it to float16, bfloat16 or float32"),
        ({"x": np.ones(4, np.uint8)}, "x is uint8. Convert it to float16, bfloat16 or float32"),
        ({"x": np.float32(1)}, "x has no axes"),
        ({"x": [1.0]}, "x is a list"),
        ({"block": 64}, "block is '64'. Use 128, or None"),
        ({"block": (1, 128)}, "block is"),
        ({"out_dtype": "f16"}, "out_dtype is"),
        ({"out_dtype": "f8e4m3"}, "no fp8 that gfx942 multiplies. Use f8e4m3fnuz or f8e5m2fnuz"),
        ({"device": "emu:gfx90a"}, "gfx90a has no fp8 arithmetic"),
    ],
)
def test_bad_arguments_are_refused(changes, says):
    with pytest.raises(ckgen.Error, match=re.escape(says)):
        ckgen.quantize(**{"x": X, "device": "emu:gfx942"} | changes)


@pytest.mark.parametrize("fields", [{"threads": 96}, {"dtype": "i8"}, {"out_dtype": "f16"}, {"target": "gfx1100"}])
def test_an_illegal_spec_names_its_fault(fields):
    with pytest.raises(ckgen.SpecError, match=str(*fields.values())):
        expand_spec({"op": "quantize", "dtype": "f16", "target": "gfx942"} | fields)


def test_the_tuner_takes_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CKGEN_DB", str(tmp_path / "tuning.json"))
    [outcome] = tune([QuantizeProblem(DTYPES["bf16"], DTYPES["f8e4m3fnuz"], 20, 200, 128)], "emu:gfx942", budget=1)
    assert (outcome.status, outcome.key) == ("tuned", "quantize bf16 f8e4m3fnuz rows=20 k=200 block=128 x=200,1")


def test_the_tuners_peer_computes_the_same(torch):
    adapter = QuantizeAdapter(QuantizeProblem(DTYPES["f32"], DTYPES["f8e4m3"], 5, 144, 128))
    q, scale, x = (torch.zeros(each.shape, dtype=getattr(torch, each.type_name)) for each in adapter.forms("host"))
    x[0] = torch.from_numpy(X[0, 0, 0].astype(np.float32))
    adapter.vendor_call(torch, [q, scale, x])()
    assert fault_in(x.numpy(), q.view(torch.uint8).numpy().view("float8_e4m3fn"), scale.numpy(), 128) == ""
