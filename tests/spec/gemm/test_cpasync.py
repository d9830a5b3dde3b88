import pytest

from ckgen.errors import SpecError
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.suite import failures_of

SPEC = {"op": "gemm", "pipeline": "cpasync", "target": "sm90a", "dtype": "bf16", "layout": "RCR", "tile": "64x32x64"}


@pytest.mark.parametrize(
    "fields",
    [
        {"layout": "CRC", "tile": "48x128x128", "stages": 2, "scheduler": "persistent"},
        {"layout": "CRR", "tile": "128x48x32", "dtype": "tf32", "waves": "4x1", "epilogue": "acc * d0 + d1"},
        {"layout": "RRR", "tile": "64x64x64", "dtype": {"a": "f16", "c2": "f32"}, "epilogue": "acc * acc2, acc + d0"},
    ],
)
def test_an_odd_instance_is_right(fields):
    [instance] = expand_spec(SPEC | fields).instances
    assert expand_spec(instance.as_spec()).instances == [instance]
    assert failures_of(instance, open_device("emu:sm90a")) == []


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"target": "gfx942"}, "needs wgmma, which gfx942 lacks. Use staged"),
        ({"dtype": "i8", "tile": "64x64x128"}, "takes f16, bf16 or tf32. Use .*wgmma"),
        ({"stages": 1}, "stages 1: .* 2 to 16 tiles. Use 2"),
        ({"tile": "32x64x64"}, "M = 32 is not a multiple of 64"),
        ({"tile": "64x512x64"}, "which is 256x256x128"),
        ({"tile": "64x32x256"}, "which is 256x256x128. Use 64x32x128"),
        ({"tile": "128x128x64", "stages": 8}, "bytes of shared memory"),
        ({"waves": "2x2"}, "waves 2x2 cannot share tile 64x32x64 .* Use 4x1"),
        ({"cluster": "2x1"}, "cluster 2x1 means nothing"),
    ],
)
def test_what_cannot_run_is_refused_with_the_way_out(fields, reason):
    with pytest.raises(SpecError, match=reason):
        expand_spec(SPEC | fields)
