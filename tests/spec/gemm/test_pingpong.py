import pytest

from ckgen.errors import SpecError
from ckgen.spec.catalogue import expand_spec

SPEC = {"op": "gemm", "pipeline": "pingpong", "target": "gfx942", "dtype": "f16", "layout": "RCR", "tile": "256x256x64"}
WIDE = {"target": "gfx950", "dtype": "f8e4m3", "tile": "256x256x128", "instruction": "16x16x128"}


@pytest.mark.parametrize(
    ("fields", "waves", "stages", "shared_bytes", "blocks"),
    [
        ({}, "2x4", 1, 65_536, 1),
        ({"target": "gfx950"}, "2x4", 2, 131_072, 1),
        (WIDE, "2x4", 2, 131_072, 1),
        ({"tile": "256x128x64"}, "4x2", 1, 49_152, 1),
        ({"tile": "128x128x64"}, "2x2", 1, 32_768, 2),
        ({"layout": "RCC"}, "4x2", 1, 65_536, 1),
    ],
)
def test_waves_and_stages_are_derived(fields, waves, stages, shared_bytes, blocks):
    [instance] = expand_spec(SPEC | fields).instances
    assert (str(instance.waves), instance.stages) == (waves, stages)
    assert (instance.shared_bytes, instance.blocks_per_unit) == (shared_bytes, blocks)
    assert "_pingpong_" in instance.name
    assert expand_spec(instance.as_spec()).instances == [instance]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"target": "gfx1100"}, "does not run on gfx1100. Use pipeline staged with tile 128x256x64, target gfx90a"),
        ({"dtype": "f32"}, "dtype f32: .* Use pipeline staged"),
        ({"instruction": "32x32x8"}, "instruction 32x32x8: .* Use mfma16x16x16"),
        ({"tile": "192x192x64"}, "M = 192, and the pingpong pipeline takes 64, 128 or 256"),
        ({"tile": "256x256x48"}, "K = 48, .* takes 32, 64 or 128 for f16"),
        ({"tile": "256x256x128"}, "131,072 bytes of shared memory; gfx942 has 65,536. Use 256x256x64"),
        ({"stages": 2}, "stages 2 .* on gfx942. Use 1"),
        ({"waves": "4x4"}, "waves 4x4 .* Use 2x4\\."),
        ({"waves": "2x2"}, "registers per lane"),
        (WIDE | {"tile": "256x256x64"}, "K = 64 is not a multiple of 128, .* Use 256x256x128"),
        (WIDE | {"stages": 1}, "registers per lane"),
        ({"vector": 4}, "vector 4 means nothing"),
    ],
)
def test_what_cannot_run_is_refused_with_the_way_out(fields, reason):
    with pytest.raises(SpecError, match=reason):
        expand_spec(SPEC | fields)
