"""Scales, packed weights, groups and the quantiser from C, against Python's: the same bytes, tuning keys and log."""

import ctypes
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import ml_dtypes
import numpy as np
import pytest

import ckgen
from ckgen.dispatch.database import editing
from ckgen.dispatch.winners import gpu_key
from ckgen.ops.weights.packed import parts_of
from ckgen.runtime.registry import open_device
from ckgen.workloads import read_workload
from tests.export.client import Client, Export
from tests.export.conftest import exported_instances
from tests.export.test_matmul import Arguments, Indices, Matrix, Scales
from tests.export.test_tuned import last_kernel

BF16, FNUZ, OCP = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e4m3fn
SPEC = """
{op: gemm, target: gfx942, dtype: f8e4m3fnuz, scales: {a: 1x128, b: 128x128}, layout: RCR, tile: 16x32x64}
---
{op: gemm, target: gfx942, dtype: f4e2m1, scales: {a: mx, b: mx}, layout: RCR, tile: 16x32x32}
---
op: gemm
target: gfx942
dtype: {a: f16, b: i8, d0: f32, d1: f32, d2: f32, d3: f16}
layout: RCR
tile: 16x16x32
epilogue: silu(acc * d0 * d1 + d3) * (acc2 * d0 * d2)
---
{op: grouped_gemm, target: gfx942, index: both, dtype: {a: bf16, b: u4}, scales: {b: 1x64}, layout: RCR, tile: 16x32x32}
---
{op: grouped_gemm, target: gfx942, groups: k, dtype: f32, layout: CRR, tile: 16x16x16, epilogue: acc * d0 + d1}
---
{op: grouped_gemm, target: gfx942, groups: list, dtype: f64, layout: RCR, tile: 16x16x16, epilogue: acc + d0}
---
{op: quantize, dtype: f16}
"""
FORMATS = ("gptq", "gptq_v2", "awq", "compressed-tensors", "mxfp4", "fp8")
KINDS = ("blocks", "mx", "rows", "experts", "gradient")
M, N, K, TUNED_K = 21, 136, 200, 256


class Checkpoint(ctypes.Structure):
    _fields_ = (
        *(("size", c_size_t), ("format", c_int), *((name, c_int64) for name in ("experts", "k", "n", "group_size"))),
        *(("q", c_void_p), ("scales", c_void_p), ("scale_type", c_int), ("zeros", c_void_p), ("g_idx", c_void_p)),
    )


def layer(form, experts, k, n, group, scale_type, is_tame=False):
    """The keywords of ckgen.pack_weights, and the sizes. Unless they are tame, its scales have any bits at all."""
    random, blocks = np.random.default_rng(3), -(-k // group) if group else 1

    def draw(dtype, *shape):
        return random.integers(0, 256, (experts, *shape, np.dtype(dtype).itemsize), "u1").view(dtype)[..., 0]

    if form == "mxfp4":
        tensors = {"q": draw("u1", n, k // 2), "scales": draw("u1", n, -(-k // 32))}
    elif form == "fp8":
        tensors = {"q": draw(OCP, n, k), "scales": draw(scale_type, -(-n // 128) if group else n, blocks)}
    else:
        q = draw("i4", k, -(-n // 8)) if form == "awq" else draw("i4", -(-k // 8), n)
        tensors = {"q": q, "scales": draw(scale_type, blocks, n), "zeros": draw("i4", blocks, -(-n // 8))}
        if form == "compressed-tensors":
            tensors = {name: each.mT.copy() for name, each in tensors.items() if group or name != "zeros"}
        tensors["g_idx"] = np.tile(np.arange(k, dtype="i4") // (group or k), (experts, 1))
    if is_tame:
        tensors["scales"][...] = random.integers(124, 130, tensors["scales"].shape)
        tensors["q"].view("u1")[...] &= 0xBF if form == "fp8" else 0xFF
    return tensors | {"format": form}, (experts, k, n, group)


def checkpoint_of(client, tensors, sizes):
    own = Checkpoint(ctypes.sizeof(Checkpoint), 1 + FORMATS.index(tensors["format"]), *sizes)
    for name in {"q", "scales", "zeros", "g_idx"} & set(tensors):
        setattr(own, name, tensors[name].ctypes.data)
    own.scale_type = client.datatype(tensors["scales"].dtype)
    return own


def packed(client, checkpoint):
    size = np.array(0, "u8")
    assert client.call("pack_weights", checkpoint=byref(checkpoint), packed=None, size=size) == "success"
    whole = np.full(int(size) + 16, 0xAA, "u1")
    assert client.call("pack_weights", checkpoint=byref(checkpoint), packed=whole, size=size) == "success"
    assert (whole[int(size) :] == 0xAA).all()
    return whole[: int(size)]


def packed_in_c(export, *case):
    with Client(export) as client:
        tensors, sizes = layer(*case)
        return packed(client, checkpoint_of(client, tensors, sizes))


def problem(kind, k=K):
    """Arrays by the struct's names, with a layer for packed weights, and the epilogue."""
    random = np.random.default_rng(4)

    def draw(dtype, *shape):
        return (4 * random.standard_normal(shape)).astype(dtype)

    if kind == "blocks":
        weights = layer("fp8", 1, k, N, 128, "f4", is_tame=True)
        return {"a": draw(FNUZ, M, k), "b": weights, "scale_a": draw("f4", 2, M).T, "out": draw(BF16, M, N)}, None
    if kind == "mx":
        arrays = {"a": random.integers(0, 256, (M, k // 2), "u1"), "b": layer("mxfp4", 1, k, N, 0, "u1", True)}
        return arrays | {"scale_a": random.integers(124, 130, (M, -(-k // 32)), "u1"), "out": draw(BF16, N, M).T}, None
    if kind in ("rows", "tensor", "in alpha"):
        arrays = {"a": draw("f2", 2, M, k), "b": draw("i1", N, k).T, "b2": draw("i1", N, k).T, "d0": draw("f2", 1, N)}
        scales = {"scale_a": draw("f4", 2, M, 1) / 64, "scale_b": draw("f4", 1, N) / 64}
        if kind != "rows":
            scales = {"scale_b": scales["scale_b"]} | ({"scale_a": draw("f4", 1, 1)} if kind == "tensor" else {})
        return arrays | scales | {"out": draw("f2", 2, M, N)}, "silu(acc + d0) * acc2"
    if kind == "experts":
        arrays = {"a": draw(BF16, 9, k), "b": layer("awq", 3, k, N, 64, "f2", True), "out": draw(BF16, M + 2, N)}
        indices = {"gather": random.integers(0, 9, M, "i4"), "scatter": random.permutation(M + 2)[:M].astype("i4")}
        return arrays | indices | {"offsets": np.int32([18, 18, 20])}, None
    arrays = {"a": draw("f4", k, M).T, "b": draw("f4", k, 24), "out": draw("f4", 3, M, 24), "d0": draw("f4", 3, 1, 24)}
    return arrays | {"scale_b": draw("f4", 1, 1), "offsets": np.int32([50, 50, 190])}, "acc + d0"


def python_op(export, kind, k=K):
    arrays, epilogue = problem(kind, k)
    a, b, out = (arrays.pop(name) for name in ("a", "b", "out"))
    if isinstance(b, tuple):
        tensors = {name: each[0] if name != "format" and len(each) == 1 else each for name, each in b[0].items()}
        b = ckgen.pack_weights(**tensors)
    options = {"d": [arrays.pop("d0")] if epilogue else [], "epilogue": epilogue, "specs": export.specs}
    operation = ckgen.GroupedGemm if "offsets" in arrays else ckgen.Gemm
    return operation(a, b, c=out, **arrays, **options, device=export.device)


def in_python(export, kind):
    return python_op(export, kind).run().astype("f4")


def on_device(client, array, buffers):
    buffers.append(client.device.mirror(array.ravel("K").view("u1")))
    batch, *steps = [
        0,
        0,
        *(step // array.itemsize * (size > 1) for step, size in zip(array.strides, array.shape, strict=True)),
    ][-3:]
    return Matrix(buffers[-1].address, client.datatype(array.dtype), *steps, batch)


def in_c(export, kind, changes=None, k=K, only_scales_c=False):
    """The status, the output and the last kernel. `changes` may name a field by its path."""
    (arrays, epilogue), buffers = problem(kind, k), []
    out = arrays.pop("out")
    batch = len(arrays["offsets"]) if "offsets" in arrays else len(out) if out.ndim == 3 else 1
    args = Arguments(ctypes.sizeof(Arguments), M, out.shape[-1], k, batch, epilogue=epilogue and epilogue.encode())
    with Client(export) as client:
        args.out = on_device(client, out, buffers)
        for name, each in arrays.items():
            if isinstance(each, tuple):
                checkpoint = checkpoint_of(client, *each)
                place = on_device(client, packed(client, checkpoint), buffers).data
                fields = {"packed": place, "b": byref(args.b), "scale_b": byref(args.scale_b)}
                assert client.call("describe_weights", checkpoint=byref(checkpoint), **fields) == "success"
                continue
            matrix = on_device(client, each, buffers)
            if name == "offsets":
                args.offsets, args.grouping = matrix.data, 1 if out.ndim == 2 else 2
            elif name in ("gather", "scatter"):
                setattr(args, name, Indices(matrix.data, len(arrays["a"] if name == "gather" else out)))
            else:
                setattr(args, name, Scales(matrix, *each.shape[-2:]) if name.startswith("scale") else matrix)
        if kind == "mx":
            args.a.type = client.enums["datatype_f4e2m1_r"]
        if only_scales_c:
            scalars, args.c = np.float32([0, 2]), on_device(client, out[::-1].copy(), buffers)
            args.alpha, args.beta, args.scalar_type = scalars.ctypes.data, scalars.ctypes.data + 4, 151
        for path, value in (changes or {}).items():
            *parents, field = path.split(".")
            holder = args
            for parent in parents:
                holder = getattr(holder, parent)
            setattr(holder, field, getattr(holder, field) + 4 if value == "+4" else value)
        status = client.call("matmul", args=byref(args))
        result = np.ndarray(out.shape, out.dtype, client.device.read(buffers[0]), 0, out.strides)
        return status, result.astype("f4"), last_kernel()


def tune(export, path):
    """Winners under Python's keys. A dense one splits K unless the cost model does. No spec has the other's tile."""
    plain = path.with_name("plain.yaml")
    plain.write_text("{op: gemm, dtype: {a: f16, b: i8}, layout: RCR, tile: 16x32x32}")
    with editing(path) as entries:
        own = entries[gpu_key(open_device(export.device))] = {}
        for kind in *KINDS[:-1], "in alpha":
            chooser = python_op(
                export._replace(specs=plain) if kind == "in alpha" else export, kind, TUNED_K
            )._dispatch.chooser
            spec = chooser.selected.instance.as_spec() | ({"tile": "16x32x64"} if kind == "experts" else {})
            split_k = 1 if kind == "experts" or chooser.selected.split_k > 1 else 2
            own[chooser.key] = {"spec": spec, "split_k": split_k, "ranked_by": "measurement"}


@pytest.fixture(scope="module")
def export(stand_in, tmp_path_factory):
    pytest.importorskip("hip")
    folder = tmp_path_factory.mktemp("quantized")
    export, database = Export(folder, "hip:0", folder / "spec.yaml"), folder / "tuning.json"
    export.specs.write_text(SPEC)
    with stand_in.process() as process:
        process.call(tune, export, database)
    options = "--db", database, "-t", "gfx942,gfx950", "-o", folder, "--no-fallbacks"
    stand_in.add_twins([each for each in exported_instances(export.specs, *options) if each.target.name == "gfx942"])
    return export


@pytest.fixture(scope="module")
def call(stand_in, export):
    with stand_in.process(CKGEN_LAYER=2, CKGEN_LOG_PATH=export.folder / "log") as process:
        yield lambda function, *arguments: process.call(function, export, *arguments)


@pytest.mark.parametrize("kind", KINDS)
def test_a_call_gives_the_bits_and_the_log_line_of_pythons(call, export, kind):
    status, result, _ = call(in_c, kind)
    assert status == "success" and np.isfinite(result).all()
    np.testing.assert_array_equal(result, call(in_python, kind))
    *_, from_c, from_python = (export.folder / "log").read_text().splitlines()
    assert from_c == from_python


@pytest.mark.parametrize("kind", [*KINDS[:-1], "tensor"])
def test_a_tuned_problem_runs_its_winner_and_another_does_not(call, kind):
    statuses, _, kernels = zip(*(call(in_c, kind, {"k": k}, TUNED_K) for k in (TUNED_K, TUNED_K - 2)), strict=True)
    assert statuses == ("success", "success") and kernels[0] != kernels[1]


@pytest.mark.parametrize(
    ("kind", "changes", "status"),
    [
        ("blocks", {"size": ctypes.sizeof(Arguments) - 8}, "invalid_value"),
        ("blocks", {"scale_a.values.type": 150}, "invalid_value"),
        ("blocks", {"scale_a.values.type": 0}, "invalid_value"),
        ("blocks", {"scale_b2.values.type": 151}, "invalid_value"),
        ("blocks", {"grouping": 4}, "invalid_value"),
        ("experts", {"grouping": 0}, "invalid_value"),
        ("experts", {"grouping": 2}, "invalid_value"),
        ("experts", {"split_k": 2}, "invalid_value"),
        ("blocks", {"scale_a.columns": 3}, "invalid_size"),
        ("blocks", {"scale_b.columns": 0}, "invalid_size"),
        ("rows", {"scale_b2.values.type": 151}, "invalid_size"),
        ("mx", {"k": K - 1}, "invalid_size"),
        ("experts", {"gather.rows": 0}, "invalid_size"),
        ("experts", {"scatter.rows": 2**31}, "invalid_size"),
        ("gradient", {"out.batch": 0}, "invalid_size"),
        ("blocks", {"scale_a.values.data": None}, "invalid_pointer"),
        ("experts", {"offsets": None}, "invalid_pointer"),
        ("experts", {"scatter.data": None}, "invalid_pointer"),
        ("experts", {"b.data": "+4"}, "invalid_pointer"),
        ("blocks", {"scale_b.columns": N}, "not_implemented"),
        ("blocks", {"b.type": 0}, "not_implemented"),
        ("experts", {"gather.data": None, "gather.rows": 0}, "not_implemented"),
        ("experts", {"batch_count": 0}, "success"),
    ],
    ids=str,
)
def test_a_call_that_cannot_run_says_why_and_writes_nothing(call, kind, changes, status):
    found, result, _ = call(in_c, kind, changes)
    assert found == status
    np.testing.assert_array_equal(result, problem(kind)[0]["out"].astype("f4"))


def test_beta_scales_a_separate_c_by_the_scattered_rows(call):
    arrays, _ = problem("experts")
    rows = arrays["scatter"][: arrays["offsets"][-1]]
    wanted = arrays["out"].astype("f4")
    wanted[rows] = 2 * wanted[::-1][rows]
    status, result, _ = call(in_c, "experts", {}, K, True)
    assert status == "success"
    np.testing.assert_array_equal(result, wanted)


def test_a_call_that_the_export_lacks_is_logged_as_the_problem_that_python_would_tune(call, export, tmp_path):
    assert call(in_c, "gradient", {"epilogue": b"relu(acc+d0)"})[0] == "not_implemented"
    (tmp_path / "log").write_text((export.folder / "log").read_text().splitlines()[-1])
    [logged] = read_workload([tmp_path / "log"]).counts
    assert str(logged.epilogue) == "relu(acc * d0 + d1)"


def by_pointers(export, a, b, bias):
    with Client(export) as client:
        (batch, m, k), n = a.shape, b.shape[2]
        args, out = Arguments(ctypes.sizeof(Arguments), m, n, k, batch, grouping=3), np.zeros((batch, n, m))
        a, b, bias, out = (client.upload(each, 1) for each in (a.mT, b, bias.mT, out))
        args.a, args.d0, args.out = (Matrix(each.pointers, 152, each.ld, 1) for each in (a, bias, out))
        args.b, args.d0.row, args.epilogue = Matrix(b.pointers, 152, 1, b.ld), 0, b"acc + d0"
        return client.call("matmul", args=byref(args)), out.read().mT


def test_an_epilogue_takes_arrays_of_pointers(call):
    random = np.random.default_rng(5)
    a, b, bias = (random.integers(-2, 3, (3, *shape)).astype("f8") for shape in ((M, 7), (7, 9), (1, 9)))
    status, result = call(by_pointers, a, b, bias)
    assert status == "success"
    np.testing.assert_array_equal(result, a @ b + bias)


def bytes_of(parts):
    """With the padding of its lines."""
    lines = parts.values.mT.view("u1")
    lines = np.pad(lines, [(0, 0), (0, 0), (0, -lines.shape[-1] % 16)])
    return lines.tobytes() + (parts.scales.mT if parts.scales.dtype == "u1" else parts.scales).tobytes()


@pytest.mark.parametrize(
    "case",
    [
        *((form, 2, 203, 45, group, "f2") for form in FORMATS[:4] for group in (0, 32, 64, 128)),
        *(("gptq", 1, 256, 512, 32, scale_type) for scale_type in (BF16, "f4")),
        *(("mxfp4", 2, k, 5, 0, "u1") for k in (2, 128, 166)),
        *(("fp8", 2, 300, 130, group, each) for group in (0, 128) for each in ("f2", BF16, "f4")),
        ("fp8", 4, 16, 400, 0, ml_dtypes.float8_e8m0fnu),
    ],
    ids=str,
)
def test_weights_are_packed_byte_for_byte_as_python_packs_them(call, case):
    assert call(packed_in_c, *case).tobytes() == bytes_of(parts_of(ckgen.pack_weights(**layer(*case)[0]), is_fnuz=True))


def test_fp8_weights_stay_ocp_where_the_gpu_has_that(stand_in, export):
    case = "fp8", 2, 300, 130, 128, "f4"
    with stand_in.process(gpus="gfx950/256") as process:
        ours = process.call(packed_in_c, export, *case).tobytes()
    assert ours == bytes_of(parts_of(ckgen.pack_weights(**layer(*case)[0]), is_fnuz=False))


def packing_status(export, changes, room):
    with Client(export) as client:
        tensors, sizes = layer("gptq", 1, 128, 8, 32, "f2")
        checkpoint, buffer = checkpoint_of(client, tensors, sizes), np.zeros(room, "u1")
        for name, value in changes.items():
            setattr(checkpoint, name, value)
        status = client.call("pack_weights", checkpoint=byref(checkpoint), packed=buffer, size=np.array(room, "u8"))
        return status, buffer.any()


@pytest.mark.parametrize(
    ("changes", "room", "status"),
    [
        *(({name: 0}, 640, "invalid_value") for name in ("size", "format", "scale_type")),
        ({"format": 6}, 640, "invalid_value"),
        ({}, 639, "invalid_size"),
        ({"n": -1}, 640, "invalid_size"),
        (dict.fromkeys(("experts", "k", "n"), 2**31 - 1), 640, "invalid_size"),
        *(({name: None}, 640, "invalid_pointer") for name in ("q", "scales", "zeros")),
        ({"group_size": 16, "g_idx": None}, 640, "not_implemented"),
        ({"group_size": 64}, 640, "not_implemented"),  # which g_idx contradicts
    ],
    ids=str,
)
def test_a_checkpoint_that_cannot_be_packed_says_why_and_writes_nothing(call, changes, room, status):
    assert call(packing_status, changes, room) == (status, False)


def quantized_both_ways(export, block, q_row_stride=K):
    x, buffers = np.random.default_rng(6).standard_normal((M, K)).astype("f2"), []
    theirs = ckgen.quantize(x, block or None, device=export.device)
    with Client(export) as client:
        q, scale, x = (on_device(client, each, buffers) for each in (*map(np.zeros_like, theirs), x))
        q.row = q_row_stride
        status = client.call("quantize", m=M, k=K, block=block, x=byref(x), q=byref(q), scale=byref(scale))
        return status, [client.device.read(each).tobytes() for each in buffers[:2]], [each.tobytes() for each in theirs]


@pytest.mark.parametrize("block", [0, 128])
def test_activations_are_quantised_as_python_quantises_them(call, block):
    status, ours, theirs = call(quantized_both_ways, block)
    assert status == "success" and ours == theirs
    assert call(quantized_both_ways, block, K - 1)[0] == "invalid_size"
