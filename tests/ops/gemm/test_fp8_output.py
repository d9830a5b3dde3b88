"""fp8 results are rounded to nearest even and saturated, and a NaN stays one."""

import ml_dtypes
import numpy as np
import pytest

import ckgen
from ckgen.hardware.dtypes import DTYPES
from ckgen.runtime.registry import open_device
from tests.ops.gemm.harness import assert_gives, for_each, full, integers, product_of

OCP, FNUZ = ["f8e4m3", "f8e5m2"], ["f8e4m3fnuz", "f8e5m2fnuz"]


def every_kind_of_f32():
    """Every bf16, which holds each fp8 number and each tie, with the f32 on either side of it."""
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    return np.stack([upper - 1, upper, upper + 1]).view(np.float32).reshape(384, 512)


def check_conversions(device, outputs):
    values, no_a, no_b = every_kind_of_f32(), full((384, 0), 0, "f16"), full((0, 512), 0, "f16")

    def check(output):
        result = ckgen.gemm(no_a, no_b, epilogue="d0", d=[values], out_dtype=output, device=device.name)
        largest = float(ml_dtypes.finfo(result.dtype).max)
        with np.errstate(invalid="ignore"):
            expected = np.clip(values, -largest, largest).astype(DTYPES[output].array_name)
        is_number = ~np.isnan(values)
        assert np.array_equal(np.isnan(result), ~is_number), output
        np.testing.assert_array_equal(result.view(np.uint8)[is_number], expected.view(np.uint8)[is_number], output)

    for_each(check, outputs)


@pytest.mark.parametrize(("target", "outputs"), [("gfx942", OCP + FNUZ), ("sm90a", OCP)])
def test_every_number_is_stored_as_ml_dtypes_has_it(target, outputs):
    check_conversions(open_device(f"emu:{target}"), outputs)


@pytest.mark.gpu
def test_every_number_is_stored_as_ml_dtypes_has_it_on_the_gpu(gpu):
    check_conversions(open_device(gpu), OCP)


@pytest.mark.parametrize("split_k", [1, 2])
def test_a_scaled_product_is_rounded_once_and_saturates(device, split_k):
    a, b, c = integers((2, 40, 264), "bf16"), integers((264, 80), "bf16", "C"), integers((2, 40, 80), "f8e4m3")
    expected = 4 * product_of(a, b) + c.astype(np.float64)
    assert np.abs(expected).max() > 480
    assert_gives(expected.clip(-448, 448), device, a, b, c, alpha=np.float32([4]), beta=1, split_k=split_k)


def test_fnuz_is_refused_where_the_target_has_none():
    a = full((8, 8), 1, "f16")
    remedy = "Make out_dtype float16, float32, float8_e4m3fn or float8_e5m2.$"
    with pytest.raises(ckgen.Unsupported, match=f"cannot be stored as f8e4m3fnuz on sm90a. {remedy}"):
        ckgen.gemm(a, a, out_dtype="f8e4m3fnuz", device="emu:sm90a")


@pytest.mark.parametrize(("output", "tie"), [("f16", 2051), ("bf16", 259)])
def test_an_epilogue_in_f64_rounds_once(device, output, tie):
    """An integer output makes it f64. In f32 each of these values would become the tie."""
    values = np.array([[tie - 1e-9, tie + 1e-9, -tie + 1e-9, 1e300, np.nan]])
    no_a, no_b = full((1, 0), 0, "i8"), full((0, 5), 0, "i8")
    result, _ = ckgen.gemm(no_a, no_b, epilogue="d0, acc", d=[values], out_dtype=(output, "i32"), device=device.name)
    np.testing.assert_array_equal(result[0].astype(float), [tie - 1, tie + 1, 1 - tie, np.inf, np.nan])
