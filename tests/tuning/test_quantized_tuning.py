"""From a quantised call's log or table, through `ckgen tune`, back to the call."""

import json
import sys

import ml_dtypes
import numpy as np
import pytest

import ckgen
from ckgen.dispatch.operation import parts_of
from ckgen.runtime.registry import open_device
from ckgen.tuning import tuner
from ckgen.tuning.adapters import adapter_of
from ckgen.tuning.measure.check import Checker, Staging
from ckgen.tuning.search.space import SearchSpace
from ckgen.workloads import read_workload
from tests.support import ROOT, ckgen_command, run_program, write_spec

DEVICE, FP8, BF16 = "emu:gfx942", ml_dtypes.float8_e4m3fnuz, ml_dtypes.bfloat16
HEADER = "m,n,k,dtype,b_type,scale_a,scale_b,batch,epilogue,d,beta,experts,row_index"
# Each call is logged and planned, and no kernel is built.
PROGRAM = """
import ml_dtypes, numpy as np, ckgen
from ckgen.dispatch.call_log import log_call
from ckgen.dispatch.operation import parts_of
def call(*arrays, kind=ckgen.Gemm, **options):
    dispatch, values = parts_of(kind(*arrays, **options, device="emu:gfx942"))
    dispatch.call.alpha.value, dispatch.call.beta.value = 1, options.get("beta", 0)
    log_call(dispatch.chooser.selected.instance, dispatch.call)
    print(dispatch.chooser.key)
def ones(*shape, dtype="f4"): return np.ones(shape, dtype)
def int4(*experts, n=24, k=200, g=64):
    return ckgen.pack_weights(ones(*experts, n, k // 8, dtype="i4"), ones(*experts, n, -(-k // g)),
                              format="compressed-tensors", g_idx=np.arange(k) // g)
x, a, b = ones(5, 200, dtype="f2"), ones(5, 200, dtype="float8_e4m3fnuz"), ones(130, 200, dtype="float8_e4m3fnuz").T
mx = ckgen.pack_weights(ones(24, 48, dtype="u1"), ones(24, 3, dtype="u1"), format="mxfp4")
call(a, b, scale_a=ones(5, 2), scale_b=ones(2, 2))
call(a, b, ones(130, 5).T, scale_a=ones(5, 2), scale_b=ones(2, 130))
call(a, b, scale_a=ones(5, 1), scale_b=ones(1, 130), epilogue="acc + d0", d=[ones(130)])
call(a, b, ones(5, 130), scale_a=ones(5, 1), scale_b=ones(1), beta=1)
call(a, b, scale_a=ones(5, 7, dtype="u1"), scale_b=ones(7, 130, dtype="u1"))
call(a, ckgen.pack_weights(ones(130, 200, dtype="float8_e4m3fn"), ones(2, 2), format="fp8"), scale_a=ones(5, 2))
call(a.view("i1"), b.view("i1"), scale_b=ones(2, 2))
call(x, ones(200, 24, dtype="i1"), scale_b=ones(1, 24))
call(x, int4())
call(x[:1], int4(n=1))
call(ones(3, 5, 200, dtype="f2"), int4(3), b2=int4(3), epilogue="silu(acc) * acc2")
call(x, int4(), ones(24, 5).T, b2=int4(), epilogue="acc * acc2")
call(ones(2, 5, 50, dtype="u1")[..., :48], mx, scale_a=ones(2, 5, 3, dtype="u1"))
call(ones(5, 48, dtype="u1"), mx)
ends, rows = np.int32([2, 2, 5]), np.arange(5, dtype="i4")
call(x, int4(3), ends, gather=rows, kind=ckgen.GroupedGemm)
call(a, ones(3, 24, 200, dtype=a.dtype).swapaxes(1, 2), ends, gather=rows, scale_a=ones(5, 1), kind=ckgen.GroupedGemm)
"""


def test_each_logged_call_is_read_as_the_problem_of_its_own_key(tmp_path):
    result = run_program([sys.executable, "-c", PROGRAM], ROOT, CKGEN_LAYER=6, CKGEN_LOG_PATH=tmp_path / "calls.log")
    assert result.returncode == 0, result.stderr
    counts, device = read_workload([tmp_path / "calls.log"]).counts, open_device(DEVICE)
    assert [adapter_of(each).dispatch(device)[0].chooser.key for each in counts] == result.stdout.splitlines()
    assert set(counts.values()) == {1}


def scaled_call(m, scale_shapes, has_bias):
    a, b = np.ones((m, 64), FP8), np.ones((32, 64), FP8).T
    scale_a, scale_b = (np.ones(shape, np.float32) for shape in scale_shapes)
    bias = {"epilogue": "acc + d0", "d": [np.ones(32, BF16)]} if has_bias else {}
    return ckgen.Gemm(a, b, scale_a=scale_a, scale_b=scale_b, **bias, device=DEVICE)


def tunableop(m, is_rowwise, has_bias):
    name = "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN"
    return f"{name},tn_32_{m}_64_ld_64_64_32_rw_{is_rowwise:d}_bias_{'BFloat16' if has_bias else 'None'}"


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("m", [1, 8])
def test_row_scales_have_the_key_of_each_librarys_line(tmp_path, m, has_bias):
    bench = f"hipblaslt-bench -m 32 -n {m} -k 64 --transA T --a_type f8_fnuz_r --b_type f8_fnuz_r --c_type bf16_r"
    key = parts_of(scaled_call(m, [(m, 1), (1, 32)], has_bias))[0].chooser.key
    for text in (
        f"M,N,K,q_dtype_w,bias\n{m},32,64,torch.float8_e4m3fnuz,{has_bias}",
        f"m,n,k,dtype,scales,bias\n{m},32,64,f8e4m3fnuz,row,{has_bias}",
        tunableop(m, True, has_bias),
        f"{bench} --scaleA 2 --scaleB 2{' --bias_vector' * has_bias}",
    ):
        (tmp_path / "log").write_text(text)
        [problem] = read_workload([tmp_path / "log"]).counts
        assert adapter_of(problem).dispatch(open_device(DEVICE))[0].chooser.key == key


def test_tensor_scales_take_the_winner_of_a_line_that_has_them_in_alpha(tmp_path, in_process):
    (tmp_path / "log").write_text(tunableop(8, False, True))
    [outcome] = tuner.tune(list(read_workload([tmp_path / "log"]).counts), DEVICE, None, 0)
    op = scaled_call(8, [(), ()], True)
    assert "is tuned for this problem" in op.explain() and "stale" not in op.explain()
    assert parts_of(op)[0].chooser.selected.instance.as_spec()["tile"] == outcome.entry["spec"]["tile"]
    assert (op.run() == 65).all()
    assert "not tuned" in scaled_call(8, [(8, 1), (1, 32)], True).explain()


def test_a_tuned_winner_serves_packed_weights_and_no_plain_call(problems, in_process):
    [outcome] = tuner.tune(problems("8,32,256,f16,u4,,1x64", header=HEADER), DEVICE, None, 1)
    assert (outcome.status, outcome.rejections) == ("tuned", ())
    a, q, scales = np.ones((8, 256), np.float16), np.zeros((32, 32), np.int32), np.ones((32, 4), np.float16)
    op = ckgen.Gemm(a, ckgen.pack_weights(q, scales, format="compressed-tensors"), device=DEVICE)
    assert "is tuned for this problem" in op.explain() and (op.run() == -8 * 256).all()
    assert "not tuned" in ckgen.Gemm(a, np.ones((32, 256), np.float16).T, device=DEVICE).explain()


@pytest.mark.parametrize("device", [DEVICE, "emu:sm90a"])
def test_the_search_keeps_to_the_problems_types_and_scales(problems, device):
    for problem in problems("16,512,512,bf16", "16,512,512,bf16,u4", "16,512,512,bf16,,1x128", header=HEADER):
        adapter = adapter_of(problem)
        space = SearchSpace(adapter, adapter.dispatch(open_device(device))[0].chooser)
        plans = [*space.catalogue, *space.neighbours(space.untuned)]
        assert len(plans) > len(space.catalogue)
        assert {(each.instance.types.b, each.instance.types.scales) for each in plans} == {
            (problem.b_type, problem.scales)
        }


@pytest.mark.parametrize(
    "row",
    [
        "133,400,136,f8e4m3fnuz,,1x128,128x128,,acc + d0,row,1",
        "9,130,66,f4e2m1,,mx,mx,8",
        "40,130,72,f16,u4,,1x32,,acc * acc2,,,9,both",
    ],
)
def test_the_check_passes_a_right_kernel_and_fails_a_wrong_scale(problems, row):
    adapter = adapter_of(*problems(row, header=HEADER))
    dispatch, values = adapter.dispatch(open_device(DEVICE))
    plan = dispatch.chooser.untuned
    sample = adapter.sample(plan.instance)
    checker = Checker(dispatch, values, sample, Staging())
    assert checker.failure_of(plan) == ""
    scales = sample.operands[[slot.name for slot in dispatch.slots].index("scale_b")]
    scales[0, 0] = np.roll(scales[0, 0], 1)
    assert "wrong" in checker.failure_of(plan)


def test_profile_takes_weights_and_scales(tmp_path):
    options = "-m", 5, "-n", 40, "-k", 200, "--b-dtype", "i8", "--scale-b", "1x128"
    spec = write_spec(tmp_path, dtype="f16", layout="RCR", tile="32x32x64")
    result = ckgen_command("profile", "gemm", *options, "--spec", spec, "--device", "emu", "--json")
    rows = [(row["b_dtype"], row["scale_b"], row["status"]) for row in json.loads(result.stdout)]
    assert rows == [("i8", "1x128", "passed")]
