"""CKGEN_LAYER, from C."""

import pytest
import yaml

from ckgen.workloads import read_workload
from tests.export.client import Client
from tests.export.test_gemm import BATCHED, EX, SGEMM, operands
from tests.export.test_trsm import system


def make_calls(export):
    with Client(export) as client:
        arguments = client.gemm_arguments(*(client.upload(each, 3) for each in operands(transposes="TN")), "TN")
        client.workspace_for(SGEMM, arguments)
        for _ in range(3):
            assert client.call(SGEMM, **arguments) == "success"
        arrays = [client.upload(each) for each in operands("f2", "f4")]
        assert client.call(EX, **client.gemm_arguments(*arrays, alpha=0.25, beta=0.5)) == "success"
        assert client.call(EX, **client.gemm_arguments(*arrays) | {"a_type": 170, "b_type": 170}) == "not_implemented"
        arrays = [client.upload(each) for each in system("RUTU", "f8")[:2]]
        arguments = client.trsm_arguments(*arrays, "RUTU", by_pointers=True)
        assert client.call("trsm_batched_ex", **arguments) == "success"
        assert client.call("dtrsm_batched", **arguments | {"m": 0, "alpha": None}) == "success"


@pytest.fixture(scope="module")
def log(stand_in, amd_export, tmp_path_factory):
    pytest.importorskip("hip")
    path = tmp_path_factory.mktemp("log") / "calls.log"
    with stand_in.process(CKGEN_LAYER=7, CKGEN_LOG_PATH=path) as process:
        process.call(make_calls, amd_export)
    return path.read_text().splitlines()


def test_a_trace_line_and_a_bench_line_come_before_the_checks_of_each_call(log):
    traces, benches = log[:14:2], log[1:14:2]
    assert [line.partition(",")[0] for line in traces] == [
        f"ckgen_{name}" for name in (SGEMM, SGEMM, SGEMM, EX, EX, "trsm_batched_ex", "dtrsm_batched")
    ]
    assert traces[3].split(",")[1:7] == ["N", "N", "37", "21", "19", "0.25"]
    assert benches[0] == (
        "./rocblas-bench -f gemm_strided_batched -r f32_r --transposeA T --transposeB N -m 37 -n 21 -k 19 --alpha 1 "
        "--lda 22 --stride_a 814 --ldb 22 --stride_b 462 --beta 0 --ldc 40 --stride_c 840 --batch_count 2"
    )


def test_the_profile_is_yaml_with_call_counts(log):
    profile = yaml.safe_load("\n".join(log[14:]))
    assert [entry["call_count"] for entry in profile] == [3, 1, 1, 1, 1]
    assert (profile[0]["rocblas_function"], profile[0]["transB"]) == ("rocblas_sgemm_strided_batched", "N")


@pytest.mark.parametrize("starts", ["./rocblas-bench", "- {", ""])
def test_tune_reads_the_log_back(log, tmp_path, starts):
    (tmp_path / "log").write_text("\n".join(line for line in log if line.startswith(starts)))
    counts = read_workload([tmp_path / "log"]).counts
    single, mixed, fp8, solve = counts
    assert list(counts.values()) == [3, 1, 1, 1]
    assert (single.layout, single.m, single.n, single.k, single.ldb, single.stride_c) == ("RCR", 21, 37, 19, 22, 840)
    assert (mixed.dtype.name, mixed.out_dtype.name, mixed.beta_nonzero) == ("f16", "f32", True)
    assert fp8.dtype.name == "f8e4m3fnuz"
    assert (solve.dtype.name, solve.side + solve.uplo + solve.trans + solve.diag, solve.batch) == ("f64", "RUTU", 2)


def make_plain_calls(export):
    with Client(export) as client:
        arguments = client.gemm_arguments(*map(client.upload, operands()))
        assert {client.call(name, **arguments) for name in ("sgemm", "sgemm_64", "gemm_ex")} == {"success"}
        arguments = client.gemm_arguments(*map(client.upload, operands()), by_pointers=True)
        assert {client.call(name, **arguments) for name in ("sgemm_batched", BATCHED)} == {"success"}
        arguments = client.trsm_arguments(*map(client.upload, system()[:2]))
        assert {client.call(name, **arguments) for name in ("strsm", "trsm_ex", "trsm_strided_batched_ex")} == {
            "success"
        }


@pytest.mark.parametrize("layer", [2, 4])
def test_tune_reads_the_other_forms_back(stand_in, amd_export, tmp_path, layer):
    pytest.importorskip("hip")
    with stand_in.process(CKGEN_LAYER=layer, CKGEN_LOG_PATH=tmp_path / "log") as process:
        process.call(make_plain_calls, amd_export)
    counts = read_workload([tmp_path / "log"]).counts
    assert [(each.op, each.batch, count) for each, count in counts.items()] == [
        ("gemm", 1, 3),
        ("gemm", 2, 2),
        ("trsm", 1, 2),
        ("trsm", 2, 1),
    ]
