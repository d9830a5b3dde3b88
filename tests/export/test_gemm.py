import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ckgen
from tests.export.client import Client, column_major

EX = "gemm_strided_batched_ex"
SGEMM = "sgemm_strided_batched"
BATCHED = "gemm_batched_ex"
DEEP = {"batch": 1, "m": 16, "n": 8, "k": 8192}  # the planner splits K
assert_equal = np.testing.assert_array_equal


def operands(dtype="f4", out=None, transposes="NN", batch=2, m=37, n=21, k=19, normal=False):
    random = np.random.default_rng(1)
    shapes = [(m, k)[:: 1 if transposes[0] == "N" else -1], (k, n)[:: 1 if transposes[1] == "N" else -1], (m, n)]
    least = 0 if dtype == "f2" else -2  # RDNA3 adds f16 products exactly only if they have one sign
    draw = random.standard_normal if normal else lambda shape: random.integers(least, 3, shape)
    return [
        draw((batch, *shape)).astype(kind) for shape, kind in zip(shapes, (dtype, dtype, out or dtype), strict=True)
    ]


def applied(transposes, a, b):
    return [each if letter == "N" else each.swapaxes(1, 2) for letter, each in zip(transposes, (a, b), strict=True)]


def expected(a, b, c, transposes="NN", alpha=1, beta=0):
    return alpha * np.matmul(*applied(transposes, a.astype("f8"), b.astype("f8"))) + beta * c


def has_pointers(function):
    return "gemm_batched" in function


def multiply(export, function, arrays, transposes="NN", alpha=1, beta=0, compute=None, pad=3):
    with Client(export) as client:
        a, b, c = (client.upload(each, pad) for each in arrays)
        arguments = client.gemm_arguments(a, b, c, transposes, alpha, beta, compute, by_pointers=has_pointers(function))
        assert client.call(function, **arguments) == "success"
        return c.read()


@pytest.mark.parametrize("transposes", ["NN", "NT", "TN", "CC"])
@pytest.mark.parametrize(
    ("function", "dtype", "out", "compute"),
    [
        ("hgemm_strided_batched", "f2", "f2", "f2"),
        (SGEMM, "f4", "f4", "f4"),
        ("sgemm_batched", "f4", "f4", "f4"),
        ("dgemm_strided_batched", "f8", "f8", "f8"),
        (EX, "f2", "f2", "f4"),
        (EX, "f2", "f4", "f4"),
        (EX, "i1", "i4", "i4"),
    ],
)
def test_every_type_and_transpose_is_exact_on_small_integers(run, function, dtype, out, compute, transposes):
    arrays, beta = operands(dtype, out, transposes), -2 if dtype == "i1" else -0.5
    result = run(multiply, function, arrays, transposes, 3, beta, compute)
    assert_equal(result, expected(*arrays, transposes, 3, beta))


@pytest.mark.parametrize("suffix", ["", "_64"])
@pytest.mark.parametrize(
    ("name", "dtype", "out"),
    [("hgemm{}", "f2", "f2"), ("sgemm{}", "f4", "f4"), ("dgemm{}", "f8", "f8"), ("gemm{}_ex", "f2", "f4")],
)
@pytest.mark.parametrize(("form", "batch"), [("", 1), ("_batched", 3), ("_strided_batched", 2)])
def test_every_form_takes_its_arguments_in_order(run, form, batch, name, dtype, out, suffix):
    arrays = operands(dtype, out, "NT", batch)
    result = run(multiply, name.format(form) + suffix, arrays, "NT", 3, -0.5)
    assert_equal(result, expected(*arrays, "NT", 3, -0.5))


def choices_and_results(export, arrays, transposes):
    with Client(export) as client:
        a, b, c = (client.upload(each) for each in arrays)
        arguments = client.gemm_arguments(a, b, c, transposes, 0.75, 0.5, "f4")
        _, workspace = client.workspace_for(EX, arguments)
        assert client.call(EX, **arguments) == "success"
        inputs, options = applied(transposes, a.host, b.host), {"specs": export.specs, "device": export.device}
        op = ckgen.Gemm(*inputs, column_major(arrays[2]), alpha=0.75, beta=0.5, **options)
        from_c = next(iter(client.solutions(arguments))), workspace, c.read().tobytes()
        return from_c, (op.list_impls()[0], op.workspace_size, op.run().tobytes())


@pytest.mark.parametrize("sizes", [{}, DEEP, {"m": 130, "n": 70, "k": 300}, {"m": 1}, {"n": 1, "k": 1}], ids=str)
@pytest.mark.parametrize("transposes", ["NN", "TN"])
def test_it_chooses_as_python_does_and_gives_the_same_bits(run, transposes, sizes):
    from_c, from_python = run(choices_and_results, operands(transposes=transposes, normal=True, **sizes), transposes)
    assert from_c == from_python


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("transposes", "batch", "m", "n", "k"),
    [
        ("TN", 1, 4096, 2048, 1024),
        ("NT", 3, 512, 256, 128),
        ("NN", 1, 1001, 1003, 1005),
        ("TN", 1, 4096, 16, 4096),
        ("TT", 2000, 8, 8, 8),
    ],
)
def test_the_fast_pipelines_give_pythons_bits(on_gpu, transposes, batch, m, n, k):
    arrays = operands("f2", "f2", transposes, batch, m, n, k, normal=True)
    from_c, from_python = on_gpu(choices_and_results, arrays, transposes)
    assert from_c[:2] == from_python[:2]
    assert hash(from_c[2]) == hash(from_python[2])


def into_separate_d(export, arrays):
    with Client(export) as client:
        a, b, c = (client.upload(each) for each in arrays)
        d = client.upload(np.full_like(arrays[2], np.nan), pad=5)
        assert client.call(EX, **client.gemm_arguments(a, b, c, beta=2, d=d)) == "success"
        return c.read(), d.read()


def test_a_separate_d_leaves_c_alone(run):
    arrays = operands()
    c, d = run(into_separate_d, arrays)
    assert_equal(c, arrays[2])
    assert_equal(d, expected(*arrays, beta=2))


def with_changes(export, changes, alpha=1, beta=0, function=EX):
    """The status, and C."""
    with Client(export) as client:
        a, b, c = map(client.upload, operands())
        arguments = client.gemm_arguments(a, b, c, alpha=alpha, beta=beta, by_pointers=has_pointers(function))
        changes = {name: arguments[name] + 1 if value == "+1" else value for name, value in changes.items()}
        return client.call(function, **arguments | changes), c.read()


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"handle": None, "m": -1}, "invalid_handle"),
        ({"transa": 0, "m": -1}, "invalid_value"),
        ({"transb": 114}, "invalid_value"),
        *(({name: -1, "a": None}, "invalid_size") for name in ("m", "n", "k", "batch_count")),
        *(({name: 18}, "invalid_size") for name in ("lda", "ldb", "ldc", "ldd")),
        *(({name: 0, "alpha": None, "d": None}, "success") for name in ("m", "n", "batch_count")),
        *(({name: None}, "invalid_pointer") for name in ("alpha", "beta", "a", "b", "c", "d")),
        ({"a": "+1"}, "invalid_pointer"),
        ({"ldc": "+1"}, "invalid_size"),
        ({"stride_c": 0, "stride_d": 0}, "invalid_size"),
        ({"stride_c": 776, "stride_d": 776}, "invalid_size"),
        ({"m": 2**31 - 1, "lda": 2**31 - 1, "ldc": 2**31 - 1, "ldd": 2**31 - 1, "batch_count": 1}, "invalid_size"),
        ({"c_type": 150}, "invalid_value"),
        ({"a_type": 150}, "not_implemented"),
        ({"compute_type": 150}, "not_implemented"),
        ({"a_type": 168, "b_type": 168}, "not_implemented"),
        ({"a_type": 154, "b_type": 154}, "not_implemented"),
        ({"algo": 1, "solution_index": 100_000}, "invalid_value"),
        ({"flags": 8}, "success"),
    ],
    ids=str,
)
def test_a_call_that_computes_nothing_gives_its_status_and_leaves_c(on_stand_in, changes, status):
    for function in [EX] if "stride_c" in changes else [EX, BATCHED]:
        outcome, c = on_stand_in(with_changes, changes, 1, 2, function)
        assert outcome == status
        assert_equal(c, operands()[2])


@pytest.mark.parametrize(
    ("changes", "alpha", "beta"),
    [({"c": None}, 1, 0), ({"a": None, "b": None}, 0, 2), ({"k": 0, "alpha": None, "a": None, "b": None}, 0, 2)],
    ids=str,
)
@pytest.mark.parametrize("function", [EX, BATCHED])
def test_what_the_result_does_not_depend_on_may_be_null(run, function, changes, alpha, beta):
    status, c = run(with_changes, changes, alpha, beta, function)
    assert status == "success"
    assert_equal(c, expected(*operands(), alpha=alpha, beta=beta))


@pytest.mark.parametrize(("changes", "alpha"), [({}, 0), ({"k": 0}, 1)], ids=str)
@pytest.mark.parametrize("function", [EX, BATCHED])
def test_a_c_that_would_not_change_may_be_null(on_stand_in, function, changes, alpha):
    nulls = changes | dict.fromkeys("abcd")
    statuses = [on_stand_in(with_changes, nulls, alpha, beta, function)[0] for beta in (1, 2)]
    assert statuses == ["success", "invalid_pointer"]


@pytest.mark.parametrize("name", ["m", "n", "k", "batch_count"])
@pytest.mark.parametrize("function", [EX, BATCHED])
def test_a_size_past_32_bits_is_refused_and_not_cut(on_stand_in, function, name):
    huge = 2**32 + 1
    changes = {name: huge} | dict.fromkeys(("lda", "ldb", "ldc", "ldd"), huge)
    status, c = on_stand_in(with_changes, changes, 1, 2, f"{function}_64")
    assert status == "invalid_size"
    assert_equal(c, operands()[2])


def side_by_side(export, a, b):
    with Client(export) as client:
        (_, m, _), n = a.shape, b.shape[2]
        a, b, c = map(client.upload, (a, b, np.zeros((1, 2 * m, n), "f4")))
        arguments = client.gemm_arguments(a, b, c) | {"m": m, "batch_count": 2, "stride_b": 0, "stride_c": m}
        return client.call(SGEMM, **arguments), c.read()


def test_outputs_may_interleave_and_an_input_may_be_broadcast(run):
    a, b, _ = operands()
    status, c = run(side_by_side, a, b)
    assert status == "success"
    assert_equal(c[0], np.concatenate(a @ b[0]))


def replayed(export, arrays):
    """C after a capture, and after a replay with another alpha on the device."""
    with Client(export) as client:
        device, stream, held = client.device, client.device.new_stream(), ctypes.c_void_p()
        a, b, c = map(client.upload, arrays)
        scalars = device.mirror(np.array([0, 1], "f4").view("u1"))
        arguments = client.gemm_arguments(a, b, c) | {"alpha": scalars.address, "beta": scalars.address + 4}
        assert client.call("set_pointer_mode", mode=1) == client.call("set_stream", stream=stream) == "success"
        assert client.call("get_stream", stream_address=ctypes.byref(held)) == "success" and held.value == stream
        statuses = []
        replay = device.capture(lambda _: statuses.append(client.call(SGEMM, **arguments)), stream)
        assert statuses == ["success"]
        captured = c.read()
        device.upload(scalars.address, np.array([3], "f4").view("u1"))
        device.synchronize()
        replay(stream)
        device.synchronize(stream)
        return captured, c.read()


def test_a_first_call_can_be_captured_and_reads_device_scalars_when_it_runs(run):
    arrays = operands(**DEEP)
    captured, result = run(replayed, arrays)
    assert_equal(captured, arrays[2])
    assert_equal(result, expected(*arrays, alpha=3, beta=1))


def by_every_solution(export, arrays):
    with Client(export) as client:
        a, b, c = map(client.upload, arrays)
        listed, results = client.solutions(client.gemm_arguments(a, b, c)), []
        for index in listed.values():
            c = client.upload(arrays[2])
            assert client.call(EX, **client.gemm_arguments(a, b, c) | {"algo": 1, "solution_index": index}) == "success"
            results.append(c.read())
        other = min(set(range(1, len(listed) + 2)) - set(listed.values()))
        refusal = client.call(EX, **client.gemm_arguments(a, b, c) | {"algo": 1, "solution_index": other})
        first, size = np.zeros(2, "i4"), np.array(1, "i4")
        client.call(f"{EX}_get_solutions", **client.gemm_arguments(a, b, c), list_array=first, list_size=size)
        assert first.tolist() == [next(iter(listed.values())), 0]
        return results, refusal


def test_every_listed_solution_is_right_and_no_other_is_taken(run):
    arrays = operands()
    results, refusal = run(by_every_solution, arrays)
    assert results and refusal == "invalid_value"
    for result in results:
        assert_equal(result, expected(*arrays))


def with_workspaces(export, arrays, pipeline):
    with Client(export) as client:
        a, b, c = map(client.upload, arrays)
        listed = client.solutions(client.gemm_arguments(a, b, c))
        named = next(({"algo": 1, "solution_index": listed[name]} for name in listed if f"_{pipeline}_" in name), {})
        arguments = client.gemm_arguments(a, b, c) | named
        query, size = client.workspace_for(EX, arguments | dict.fromkeys(("alpha", "a", "b", "c", "d")))
        assert client.workspace_for(EX, arguments) == (query, size)
        outcomes = [(query, c.read())]
        for given in (size, size - 1, 0):
            space, c = client.device.allocate(given), client.upload(arrays[2])
            assert client.call("set_workspace", address=space.address, size=given) == "success"
            outcomes.append((client.call(EX, **client.gemm_arguments(a, b, c) | named), c.read()))
        return outcomes


@pytest.mark.parametrize(
    ("place", "pipeline"),
    [("on_stand_in", None), ("on_stand_in", "staged"), pytest.param("on_gpu", "staged", marks=pytest.mark.gpu)],
)
def test_the_queried_workspace_is_enough_and_one_byte_less_degrades(request, place, pipeline):
    arrays = operands(**DEEP)
    statuses, results = zip(*request.getfixturevalue(place)(with_workspaces, arrays, pipeline), strict=True)
    assert statuses == ("size_increased", "success", "perf_degraded", "success")
    assert_equal(results, [arrays[2], *3 * [expected(*arrays)]])


def named_without_workspace(export, arrays):
    with Client(export) as client:
        a, b, c = map(client.upload, arrays)
        arguments = client.gemm_arguments(a, b, c, compute="f4")
        index = next(index for name, index in client.solutions(arguments).items() if "wgmma" in name)
        space = client.device.allocate(16)
        client.call("set_workspace", address=space.address, size=16)
        named = client.call(EX, **arguments | {"algo": 1, "solution_index": index}), c.read()
        return named, (client.call(EX, **arguments), c.read())


@pytest.mark.gpu
def test_a_solution_that_must_repack_is_a_memory_error_without_room(on_gpu, gpu):
    if not gpu.startswith("cuda"):
        pytest.skip("only wgmma repacks")
    arrays = operands("f2", batch=1, m=2001, n=2003, k=501)
    (named, untouched), (default, result) = on_gpu(named_without_workspace, arrays)
    assert named == "memory_error" and default in ("success", "perf_degraded")
    assert_equal(untouched, arrays[2])
    assert_equal(result, expected(*arrays))


def on_a_full_device(export, arrays):
    free_bytes = ctypes.CDLL("libamdhip64.so").stand_in_free_bytes
    with Client(export) as client:
        a, b, c = map(client.upload, arrays)
        before, rest = free_bytes(), client.device.allocate(free_bytes() - 1)
        outcome = client.call(SGEMM, **client.gemm_arguments(a, b, c)), c.read()
        del rest
        assert client.call(SGEMM, **client.gemm_arguments(a, b, c)) == "success" and free_bytes() < before
    return *outcome, before - free_bytes()


def test_a_full_device_degrades_and_a_handle_frees_its_workspace(on_stand_in):
    arrays = operands(**DEEP)
    status, result, leaked = on_stand_in(on_a_full_device, arrays)
    assert (status, leaked) == ("perf_degraded", 0)
    assert_equal(result, expected(*arrays))


def in_threads(export, arrays):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda alpha: multiply(export, SGEMM, arrays, alpha=alpha), range(8)))


def test_threads_with_a_handle_each_do_not_disturb_each_other(run):
    arrays = operands(m=8, n=8, k=2048)
    assert_equal(run(in_threads, arrays), [expected(*arrays, alpha=alpha) for alpha in range(8)])
