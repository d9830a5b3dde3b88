"""Each format, against its own library's loader."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.ops.weights.checkpoints import as_tensor, checkpoint, unpacked


def test_mxfp4_is_what_transformers_loads_for_gpt_oss(torch):
    loader = pytest.importorskip("transformers.integrations.mxfp4")
    (q, scales), _ = checkpoint("mxfp4", 96, 10, experts=(2,))
    tensors = torch.from_numpy(q.reshape(2, 10, 3, 16)), torch.from_numpy(scales % 100 + 80)
    assert_array_equal(unpacked(tensors, "mxfp4"), loader.convert_moe_packed_tensors(*tensors, dtype=torch.float32))


@pytest.mark.parametrize("group", [128, 384], ids=["blocks", "rows"])
def test_fp8_is_what_transformers_loads(torch, group):
    loader = pytest.importorskip("transformers.integrations.finegrained_fp8")
    q, scales = (as_tensor(torch, each) for each in checkpoint("fp8", 384, 256, group)[0])
    [loaded] = loader.Fp8Dequantize(None).convert({"weight$": q, "weight_scale_inv": scales}).values()
    for is_fnuz in (False, True):
        assert_array_equal(unpacked([q, scales], "fp8", is_fnuz).astype(np.float32), loaded.T)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(("k", "group"), [(256, 32), (256, 64), (256, 128), (200, None), (203, None)])
def test_compressed_tensors_is_what_its_library_saves_and_loads(torch, symmetric, k, group):
    compressor = pytest.importorskip("compressed_tensors.compressors").PackedQuantizationCompressor
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme

    weights = QuantizationArgs(
        num_bits=4, symmetric=symmetric, strategy="group" if group else "channel", group_size=group
    )
    scheme, generator = QuantizationScheme(targets=["Linear"], weights=weights), torch.Generator().manual_seed(0)
    n, groups = 21, k // (group or k)
    state = {
        "weight": torch.randn(n, k, generator=generator),
        "weight_scale": (torch.rand(n, groups, generator=generator) / 4 + 0.1).half().float(),
        "weight_zero_point": torch.randint(-8, 8, (n, groups), generator=generator, dtype=torch.int8) * (not symmetric),
    }
    saved = compressor.compress(state, scheme)
    tensors = [saved.get(f"weight_{name}") for name in ("packed", "scale", "zero_point")]
    found = unpacked(tensors, "compressed-tensors", g_idx=np.zeros(k, int) if k % 8 else None)
    assert_array_equal(found, compressor.decompress(saved, scheme)["weight"].T)
