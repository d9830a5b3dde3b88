"""`ckgen_matmul`, against Python's calls: the same bits, tuning keys and log."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p

import numpy as np
import pytest

import ckgen
from ckgen.dispatch.database import editing
from ckgen.dispatch.winners import gpu_key
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import load_catalogue
from tests.export.client import Client, Export
from tests.export.conftest import exported_instances
from tests.export.test_tuned import last_kernel

BIAS, GATE = "relu(acc + d0)", "silu(acc) * acc2, acc"
SPEC = f"""
{{op: gemm, dtype: f32, layout: RCR, tile: [16x32x16, 32x32x16], epilogue: "{BIAS}"}}
---
{{op: gemm, dtype: {{a: f16, c2: f32}}, layout: RCR, tile: 16x16x32, epilogue: "{GATE}"}}
---
{{op: gemm, dtype: tf32, layout: RCR, tile: 16x16x16}}
---
{{op: gemm, dtype: f32, layout: RCR, tile: 16x16x16, transform: {{a: "relu(a)", b: "2 * b + 1"}}}}
"""
TUNED_K = 64


class Matrix(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("type", c_int), *((name, c_int64) for name in ("row", "column", "batch")))


class Scales(ctypes.Structure):
    _fields_ = (("values", Matrix), ("rows", c_int64), ("columns", c_int64))


class Indices(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("rows", c_int64))


class Arguments(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int64) for name in ("m", "n", "k", "batch_count")),
        *(("alpha", c_void_p), ("beta", c_void_p), ("scalar_type", c_int)),
        *((name, Matrix) for name in ("a", "b", "b2", "c", "out", "out2", "d0", "d1", "d2", "d3")),
        *(("epilogue", c_char_p), ("allow_tf32", c_bool), ("split_k", c_int32), ("solution_index", c_int32)),
        *((name, Scales) for name in ("scale_a", "scale_b", "scale_b2")),
        *(("grouping", c_int), ("offsets", c_void_p), ("gather", Indices), ("scatter", Indices)),
        *(("transform_a", c_char_p), ("transform_b", c_char_p)),
    )


def problem(kind, k=19, order="R"):
    """Arrays by the struct's names, and the keywords of ckgen.gemm."""
    random = np.random.default_rng(2)

    def draw(dtype, rows, columns, order="R", batch=2):
        values = random.standard_normal((batch, rows, columns)).astype(dtype)
        return values if order == "R" else np.ascontiguousarray(values.swapaxes(1, 2)).swapaxes(1, 2)

    dtype = "f2" if kind == "gate" else "f4"
    arrays = {"a": draw(dtype, 21, k), "b": draw(dtype, k, 37, "C"), "out": draw(dtype, 21, 37, order)}
    if kind == "gate":
        return arrays | {"b2": draw(dtype, k, 37, "C"), "out2": draw("f4", 21, 37)}, {"epilogue": GATE}
    if kind == "transform":
        return arrays, {}
    if kind == "tf32":
        return arrays, {"tf32": True}
    return arrays | {"d0": draw("f4", 1, 37, batch=1)}, {"epilogue": BIAS, "alpha": 0.5, "beta": 2.0}


def python_call(export, arrays, keywords):
    outputs = (arrays["out"], arrays["out2"]) if "out2" in arrays else arrays["out"]
    others = {"b2": arrays.get("b2"), "d": [arrays["d0"]] if "d0" in arrays else []}
    return (arrays["a"], arrays["b"], outputs), keywords | others | {"specs": export.specs, "device": export.device}


def in_python(export, case, more):
    arrays, keywords = problem(*case)
    operands, keywords = python_call(export, arrays, keywords | more)
    ckgen.gemm(*operands, **keywords)
    return [arrays[name] for name in ("out", "out2") if name in arrays]


def in_c(export, case, more, changes=None):
    """The status, the outputs and the last kernel. `changes` may name a matrix's field, as `out.row`."""
    # Made here, since pickling loses an array's order.
    arrays, keywords = problem(*case)
    keywords |= more
    with Client(export) as client:
        (batch, m, n), k = arrays["out"].shape, arrays["a"].shape[2]
        scalars = np.array([keywords.get("alpha", 1), keywords.get("beta", 0)], "f4")
        args = Arguments(ctypes.sizeof(Arguments), m, n, k, batch)
        if "alpha" in keywords:
            args.alpha, args.beta, args.scalar_type = (
                scalars.ctypes.data,
                scalars.ctypes.data + 4,
                client.datatype("f4"),
            )
        args.epilogue = keywords["epilogue"].encode() if "epilogue" in keywords else None
        args.allow_tf32, args.split_k = keywords.get("tf32", False), keywords.get("split_k", 0)
        buffers = {name: client.device.mirror(each.ravel("K").view("u1")) for name, each in arrays.items()}
        for name, each in arrays.items():
            steps = [step // each.itemsize * (size > 1) for step, size in zip(each.strides, each.shape, strict=True)]
            setattr(args, name, Matrix(buffers[name].address, client.datatype(each.dtype), *steps[1:], steps[0]))
        args.c = args.out
        for path, value in (changes or {}).items():
            matrix, _, field = path.rpartition(".")
            setattr(getattr(args, matrix) if matrix else args, field, value)
        status = client.call("matmul", args=ctypes.byref(args))
        outputs = [
            np.ndarray(
                arrays[name].shape, arrays[name].dtype, client.device.read(buffers[name]), 0, arrays[name].strides
            )
            for name in ("out", "out2")
            if name in arrays
        ]
        return status, outputs, last_kernel()


def tune(export, path):
    """Stores a winner under the key by which Python looks the call up, with a split that no cost model would choose."""
    operands, keywords = python_call(export, *problem("bias", TUNED_K))
    key, device = ckgen.Gemm(*operands, **keywords)._dispatch.chooser.key, open_device(export.device)
    winner = load_catalogue([export.specs], [device.target]).instances[0]
    with editing(path) as entries:
        entries[gpu_key(device)] = {key: {"spec": winner.as_spec(), "split_k": 4, "ranked_by": "measurement"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("matmul")


@pytest.fixture(scope="module")
def call(stand_in, folder):
    pytest.importorskip("hip")
    export, database = Export(folder, "hip:0", folder / "spec.yaml"), folder / "tuning.json"
    export.specs.write_text(SPEC)
    with stand_in.process(CKGEN_LAYER=2, CKGEN_LOG_PATH=folder / "log") as process:
        process.call(tune, export, database)
        options = "--db", database, "-t", "gfx942", "-o", folder, "--no-fallbacks"
        stand_in.add_twins(exported_instances(export.specs, *options))
        yield lambda function, *arguments: process.call(function, export, *arguments)


@pytest.mark.parametrize(
    ("kind", "order", "more"),
    [("bias", "R", {}), ("bias", "C", {}), ("bias", "R", {"split_k": 2}), ("gate", "R", {}), ("tf32", "R", {})],
    ids=str,
)
def test_a_call_gives_the_bits_and_the_log_line_of_pythons(call, folder, kind, order, more):
    status, outputs, kernel = call(in_c, case := (kind, 40, order), more)
    assert status == "success" and kernel.endswith("_reduce") == bool(more)
    for ours, theirs in zip(outputs, call(in_python, case, more), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    *_, from_c, from_python = (folder / "log").read_text().splitlines()
    assert from_c == from_python


def test_a_tuned_problem_with_an_epilogue_runs_its_winner(call):
    arrays, _ = problem("bias", TUNED_K)
    status, [out], kernel = call(in_c, ("bias", TUNED_K), {"epilogue": "relu(acc+d0)"})
    assert status == "success" and "16x32x16" in kernel and kernel.endswith("_reduce")
    a, b, c, bias = (arrays[name].astype("f8") for name in ("a", "b", "out", "d0"))
    np.testing.assert_allclose(out, np.maximum(0.5 * a @ b + 2 * c + bias, 0), atol=1e-5)


def test_a_transformed_instance_runs_only_for_a_call_that_states_its_transform(call, folder):
    arrays, _ = problem("transform")
    stated = {"transform_a": b"relu(a)", "transform_b": b"2*b + 1"}
    for wrong in ({}, {"transform_a": b"relu(a)"}, stated | {"transform_b": b"b + 1"}):
        assert call(in_c, ["transform"], {}, wrong)[0] == "not_implemented"
    status, [out], _ = call(in_c, ["transform"], {}, stated)
    assert status == "success"
    np.testing.assert_allclose(out, np.maximum(arrays["a"], 0) @ (2 * arrays["b"] + 1), atol=1e-4)
    assert (folder / "log").read_text().endswith("# epilogue acc; transform_a 2*b + 1; transform_b relu(a)\n")


def test_tf32_is_allowed_and_not_demanded(call):
    assert call(in_c, ["bias"], {"tf32": True})[2].startswith("gemm_f32")
    assert call(in_c, ["tf32"], {"tf32": False})[0] == "not_implemented"


@pytest.mark.parametrize(
    ("kind", "changes", "status"),
    [
        ("bias", {"size": 8}, "invalid_value"),
        ("bias", {"split_k": -1}, "invalid_value"),
        ("bias", {"scalar_type": 0}, "invalid_value"),
        ("bias", {"solution_index": 3}, "invalid_value"),
        ("gate", {"b2.type": 0}, "invalid_value"),
        ("bias", {"k": -1}, "invalid_size"),
        ("bias", {"m": 2**31}, "invalid_size"),
        ("gate", {"out.row": 36}, "invalid_size"),
        ("gate", {"out2.batch": 0}, "invalid_size"),
        ("bias", {"c.row": 0}, "invalid_size"),
        ("bias", {"d0.data": None}, "invalid_pointer"),
        ("gate", {"b2.data": None}, "invalid_pointer"),
        ("bias", {"epilogue": b"gelu(acc + d0)"}, "not_implemented"),
        ("bias", {"d0.type": 150}, "not_implemented"),
        ("bias", {"a.column": 2}, "not_implemented"),
        ("bias", {"n": 0}, "success"),
    ],
    ids=str,
)
def test_a_call_that_cannot_run_says_why_and_writes_nothing(call, kind, changes, status):
    found, outputs, _ = call(in_c, [kind], {}, changes)
    assert found == status
    np.testing.assert_array_equal(outputs[0], problem(kind)[0]["out"])


def test_an_epilogues_text_cannot_add_a_line_to_the_log(call, folder):
    before = (folder / "log").read_text().count("\n") if (folder / "log").exists() else 0
    call(in_c, ["bias"], {}, {"epilogue": b"acc\n./rocblas-bench " + b"x" * 5000})
    assert (folder / "log").read_text().count("\n") == before + 1
