"""`ckgen_matmul` on an H100 gives the bits of Python's calls, as it does over the stand-in HIP runtime."""

import numpy as np
import pytest

from ckgen.runtime.registry import gpu_names, open_device
from tests.export import test_matmul, test_quantized
from tests.export.client import Export
from tests.export.conftest import exported_instances

pytestmark = pytest.mark.gpu
QUANTIZED = """
{op: gemm, pipeline: wgmma, dtype: f8e4m3, scales: {a: 1x128, b: 128x128}, layout: RCR, tile: 64x64x128}
---
op: gemm
dtype: {a: f16, b: i8, d0: f32, d1: f32, d2: f32, d3: f16}
layout: RCR
tile: 16x16x32
epilogue: silu(acc * d0 * d1 + d3) * (acc2 * d0 * d2)
---
op: grouped_gemm
pipeline: wgmma
index: both
dtype: {a: bf16, b: u4}
scales: {b: 1x64}
layout: RCR
tile: 16x64x128
---
{op: grouped_gemm, groups: k, dtype: f32, layout: CRR, tile: 16x16x16, epilogue: acc * d0 + d1}
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder, device = tmp_path_factory.mktemp("matmul"), open_device(next(gpu_names()))
    if device.target.is_amd:
        pytest.skip("its specs are for Hopper")
    (specs := folder / "spec.yaml").write_text(f"{test_matmul.SPEC}---{QUANTIZED}")
    exported_instances(specs, "-t", device.target, "-o", folder, "--no-fallbacks")
    return Export(folder, device.name, specs)


@pytest.fixture(autouse=True)
def _without_the_stand_in(monkeypatch):
    monkeypatch.setattr(test_quantized, "FNUZ", test_quantized.OCP)
    for module in test_matmul, test_quantized:
        monkeypatch.setattr(module, "last_kernel", str)


@pytest.mark.parametrize(
    ("kind", "more"), [("bias", {}), ("bias", {"split_k": 2}), ("gate", {}), ("tf32", {})], ids=str
)
def test_epilogues_and_gates(export, kind, more):
    status, outputs, _ = test_matmul.in_c(export, (kind, 40), more)
    assert status == "success"
    for ours, theirs in zip(outputs, test_matmul.in_python(export, (kind, 40), more), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_transform(export):
    status, [result], _ = test_matmul.in_c(
        export, ("transform",), {}, {"transform_a": b"relu(a)", "transform_b": b"2*b+1"}
    )
    arrays, _ = test_matmul.problem("transform")
    assert status == "success"
    np.testing.assert_allclose(result, np.maximum(arrays["a"], 0) @ (2 * arrays["b"] + 1), rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", ["blocks", "rows", "experts", "gradient"])
def test_scales_packed_weights_and_groups(export, kind):
    status, result, _ = test_quantized.in_c(export, kind, k=256)
    assert status == "success" and np.isfinite(result).all()
    np.testing.assert_array_equal(result, test_quantized.python_op(export, kind, 256).run().astype("f4"))
