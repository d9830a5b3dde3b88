import ctypes

import numpy as np
import pytest

import ckgen
from ckgen.verify.trsm_cases import VARIANTS
from tests.export.client import Client, column_major

EX = "trsm_batched_ex"


def system(variant="LLNN", dtype="f4", m=37, n=21):
    """A with NaN wherever it must not be read, B, and the X for alpha = 2."""
    side, uplo, trans, diag = variant
    random, k = np.random.default_rng(2), m if side == "L" else n
    full = (random.uniform(-1, 1, (2, k, k)) / k + np.eye(k) * (1 if diag == "U" else 2)).astype(dtype)
    read = np.tri(k, k, -(diag == "U"), bool)
    read = read if uplo == "L" else read.T
    triangle = np.where(read, full, np.eye(k))
    op = triangle if trans == "N" else triangle.swapaxes(1, 2)
    b = random.uniform(-1, 1, (2, m, n)).astype(dtype)
    inverse = np.linalg.inv(op)
    return np.where(read, full, np.nan).astype(dtype), b, 2 * (inverse @ b if side == "L" else b @ inverse)


def assert_solves(result, x):
    np.testing.assert_allclose(result, x, rtol=0, atol=32 * np.finfo(result.dtype).eps)


def solve(export, function, a, b, variant="LLNN", changes=None):
    with Client(export) as client:
        a, b = client.upload(a, 1), client.upload(b, 2)
        arguments = client.trsm_arguments(a, b, variant, 2, by_pointers="trsm_batched" in function)
        return client.call(function, **arguments | (changes or {})), b.read()


@pytest.mark.parametrize(
    ("function", "dtype", "variant"),
    [
        *(("strsm_batched", "f4", variant) for variant in VARIANTS),
        ("dtrsm_batched", "f8", "RUCN"),
        ("strsm_strided_batched", "f4", "LUTU"),
        ("dtrsm_strided_batched", "f8", "RLNN"),
        (EX, "f4", "LLNN"),
        (EX, "f8", "RUTU"),
    ],
)
def test_every_function_and_variant_solves(run, function, dtype, variant):
    a, b, x = system(variant, dtype)
    status, result = run(solve, function, a, b, variant)
    assert status == "success"
    assert_solves(result, x)


@pytest.mark.parametrize(
    "function",
    [
        *(f"{letter}trsm{form}_64" for letter in "sd" for form in ("", "_batched", "_strided_batched")),
        *("strsm", "dtrsm", "trsm_ex", "trsm_strided_batched_ex"),
    ],
)
def test_every_form_takes_its_arguments_in_order(run, function):
    a, b, x = system("RUTN", "f8" if function[0] == "d" else "f4")
    status, result = run(solve, function, a, b, "RUTN")
    solved = 2 if "batched" in function else 1
    assert status == "success"
    assert_solves(result[:solved], x[:solved])
    np.testing.assert_array_equal(result[solved:], b[solved:])


def test_a_may_be_null_if_alpha_is_zero(run):
    status, result = run(solve, "strsm_batched", *system()[:2], "LLNN", {"a": None, "alpha": np.zeros((), "f4")})
    assert status == "success" and not result.any()


@pytest.mark.parametrize("name", ["m", "n", "batch_count"])
def test_a_size_past_32_bits_is_refused_and_not_cut(on_stand_in, name):
    changes = dict.fromkeys((name, "lda", "ldb"), 2**32 + 1)
    assert on_stand_in(solve, "strsm_batched_64", *system()[:2], "LLNN", changes)[0] == "invalid_size"


def solve_in_python(export, a, b):
    return ckgen.trsm(column_major(a, 1), column_major(b, 2), alpha=2, device=export.device)


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n"), [(8, 8), (100, 37), (1000, 300)])
def test_it_gives_pythons_bits(on_gpu, m, n):
    a, b, _ = system(m=m, n=n)
    np.testing.assert_array_equal(on_gpu(solve, "strsm_strided_batched", a, b)[1], on_gpu(solve_in_python, a, b))


# Each case also has a fault that is checked later, which proves the order.
@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"handle": None, "m": 0}, "invalid_handle"),
        *(({name: 0, "uplo": 0, "a": None, "lda": -1}, "success") for name in ("m", "n", "batch_count")),
        ({"uplo": 123, "side": 0}, "not_implemented"),
        ({"side": 143, "alpha": None}, "invalid_value"),
        *(({name: 0, "alpha": None}, "invalid_value") for name in ("transa", "diag")),
        *(({name: None, "m": -1}, "invalid_pointer") for name in ("alpha", "a", "b")),
        *(({name: -1, "compute_type": 150}, "invalid_size") for name in ("m", "n", "batch_count")),
        ({"lda": 36}, "invalid_size"),
        ({"ldb": 36}, "invalid_size"),
        ({"side": 142, "lda": 20}, "invalid_size"),
        *(({"compute_type": code}, "not_implemented") for code in (150, 154, 162, 0)),
    ],
    ids=str,
)
def test_checks_come_in_order_and_leave_b(on_stand_in, changes, status):
    a, b, _ = system()
    outcome, result = on_stand_in(solve, EX, a, b, "LLNN", changes)
    assert outcome == status
    np.testing.assert_array_equal(result, b)


@pytest.mark.parametrize(
    ("changes", "status", "of_first_release"),
    [
        ({"uplo": 143}, "invalid_value", "not_implemented"),
        ({"diag": 143, "m": 0}, "invalid_value", "success"),
        ({"m": 0, "n": -1}, "invalid_size", "success"),
        ({"lda": 36, "alpha": None, "a": None, "b": None}, "invalid_size", "invalid_pointer"),
        ({"n": 0, "alpha": None, "a": None, "b": None}, "success", "success"),
        ({"b": None}, "invalid_pointer", "invalid_pointer"),
    ],
    ids=str,
)
def test_later_functions_check_in_the_order_of_rocblas(on_stand_in, changes, status, of_first_release):
    later = "strsm", "strsm_batched_64", "strsm_strided_batched_64", "trsm_ex", "trsm_strided_batched_ex"
    expected = dict.fromkeys(later, status) | dict.fromkeys(
        ("strsm_batched", "strsm_strided_batched"), of_first_release
    )
    assert {each: on_stand_in(solve, each, *system()[:2], "LLNN", changes)[0] for each in expected} == expected


def test_overlapping_right_hand_sides_are_refused(on_stand_in):
    assert on_stand_in(solve, "strsm_strided_batched", *system()[:2], "LLNN", {"stride_b": 0})[0] == "invalid_size"


def solve_with_inverses(export, function, a, b, inverses, size):
    with Client(export) as client:
        a, b, inverses = map(client.upload, (a, b, inverses))
        arguments = client.trsm_arguments(a, b, alpha=2, by_pointers=function == EX)
        arguments |= {"inva": inverses.pointers if function == EX else inverses.address, "stride_inva": inverses.stride}
        return client.call(function, **arguments | {"inva_size": size}), b.read()


@pytest.mark.parametrize("function", [EX, "trsm_strided_batched_ex"])
def test_inverses_stand_in_for_the_diagonal_blocks_unless_they_are_too_few(run, function):
    a, b, x = system(m=150, n=5)
    inverses, without_blocks = np.zeros((2, 128, 150), "f4"), a.copy()
    for block in (slice(0, 128), slice(128, 150)):
        inverses[:, : block.stop - block.start, block] = np.linalg.inv(np.tril(a[:, block, block]))
        without_blocks[:, block, block] = np.nan
    status, result = run(solve_with_inverses, function, without_blocks, b, inverses, 128 * 150)
    assert status == "success"
    assert_solves(result, x)
    status, result = run(solve_with_inverses, function, a, b, inverses * np.nan, 128 * 150 - 1)
    assert status == "perf_degraded"
    assert_solves(result, x)


def query_then_solve_with_device_alpha(export, a, b):
    with Client(export) as client:
        a, b, alpha = map(client.upload, (a, b, np.full((1, 1, 1), 2, "f4")))
        arguments = client.trsm_arguments(a, b) | {"alpha": alpha.address}
        client.call("set_pointer_mode", mode=1)
        query = client.workspace_for("strsm_strided_batched", arguments)
        return query, client.call("strsm_strided_batched", **arguments), b.read()


def test_it_needs_no_workspace_and_takes_alpha_from_the_device(run):
    a, b, x = system()
    query, status, result = run(query_then_solve_with_device_alpha, a, b)
    assert (query, status) == (("size_unchanged", 0), "success")
    assert_solves(result, x)


def solve_on_a_full_device(export, a, b):
    with Client(export) as client:
        a, b = client.upload(a), client.upload(b)
        rest = client.device.allocate(ctypes.CDLL("libamdhip64.so").stand_in_free_bytes())
        first = client.call("strsm_strided_batched", **client.trsm_arguments(a, b)), b.read()
        del rest
        return first, client.call("strsm_strided_batched", **client.trsm_arguments(a, b))


def test_no_room_for_the_kernels_is_a_memory_error_that_leaves_b(stand_in, amd_export):
    a, b, _ = system()
    with stand_in.process() as process:
        (status, result), next_status = process.call(solve_on_a_full_device, amd_export, a, b)
    assert (status, next_status) == ("memory_error", "success")
    np.testing.assert_array_equal(result, b)
