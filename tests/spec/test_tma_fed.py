import pytest

from ckgen import SpecError
from ckgen.spec.catalogue import expand_spec, load_catalogue
from tests.hardware.sampling import LEADERS

BASE = {"op": "gemm", "target": "sm90a", "pipeline": "wgmma", "dtype": "f16", "layout": "RCR"}


def derived(**fields):
    [instance] = expand_spec(BASE | fields).instances
    return instance


def test_the_ring_takes_the_stages_that_fit():
    instance = derived(tile="128x256x64")
    assert (instance.stages, instance.threads, instance.shared_bytes) == (4, 384, 4 * (49152 + 16) + 8 * 4096 + 16)


def test_a_short_m_becomes_the_instructions_n():
    instance = derived(tile="16x64x128")
    assert instance.is_swapped
    assert (instance.instruction_width, [side.name for side in instance.sides]) == (16, ["B", "A"])


def test_a_tile_across_k_takes_whole_lines_of_shared_memory():
    assert derived(tile="128x80x64", layout="RCR").stage_bytes == (128 + 80) * 128
    assert derived(tile="128x80x64", layout="RRR").stage_bytes == (128 + 128) * 128


def test_few_stages_leave_room_for_more_blocks():
    assert [derived(tile="64x64x64", stages=stages).blocks_per_unit for stages in (3, 5, 12)] == [3, 2, 1]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"tile": "100x100x64"}, "M = 100 is not a multiple of 64.*Use 64x96x64 or 128x96x64"),
        ({"tile": "128x72x64"}, "N = 72 is not a multiple of 16"),
        ({"tile": "128x128x32"}, "K = 32 is not a multiple of 64"),
        ({"tile": "512x64x64"}, "more than TMA loads at once"),
        ({"tile": "256x256x64"}, "registers per lane"),
        ({"tile": "192x208x64"}, "a wgmma 208 wide.*Use 192x192x64"),
        ({"tile": "240x192x64"}, "a wgmma 240 wide.*Use 192x192x64"),
        ({"tile": "128x256x64", "stages": 5}, "bytes of shared memory; sm90a has 232,448"),
        ({"tile": "128x128x64", "stages": 1}, "the ring holds 2 to 32"),
        ({"tile": "128x128x64", "cluster": "3x1"}, "cluster 3x1 is not 1, 2 or 4 blocks"),
        ({"tile": "128x16x64", "cluster": "4x1"}, "cannot share 16 lines"),
        ({"tile": "128x128x64", "waves": "2x2"}, "Use 8x1 or 4x1"),
        ({"tile": "128x128x64", "vector": 4}, "vector 4 means nothing"),
        ({"tile": "128x128x64", "target": "gfx942"}, "wgmma needs TMA, which gfx942 lacks. Use staged or target sm90a"),
        ({"tile": "128x128x32", "dtype": "f32"}, "f32 has no wgmma instruction"),
        ({"tile": "128x128x64", "pipeline": "tma"}, "pipeline tma is for f32 and f64"),
        ({"tile": "48x48x32", "pipeline": "tma", "dtype": "f32"}, "multiples of 32x32, or.* of 16x32"),
    ],
)
def test_an_illegal_instance_is_refused_with_the_rule(fields, reason):
    with pytest.raises(SpecError, match=reason):
        derived(**fields)


def test_every_shipped_instance_is_what_its_own_spec_stands_for():
    for instance in load_catalogue(None, LEADERS).instances:
        assert expand_spec(instance.as_spec()).instances == [instance]


@pytest.mark.parametrize(
    ("words", "stored"),
    [(["cooperative", "together"], "together"), (["pingpong", "Ping-Pong", "alternate"], "alternate")],
)
def test_every_spelling_of_a_schedule_is_one_instance_that_is_named_and_stored_as_released(words, stored):
    [instance] = {derived(tile="64x64x64", schedule=word) for word in words}
    assert instance.as_spec()["schedule"] == stored
    assert ("_alternate_" in instance.name) == (stored == "alternate")


def test_a_tall_tile_with_block_scales_has_four_stages_and_a_narrow_one_keeps_more():
    spec = BASE | {"dtype": "f8e4m3", "scales": {"a": "1x128", "b": "128x128"}}
    tall, narrow = expand_spec(spec | {"tile": ["256x128x128", "192x32x128"]}).instances
    assert (tall.stages, tall.has_scales_by_lap, narrow.stages, narrow.has_scales_by_lap) == (4, True, 6, False)
    with pytest.raises(SpecError, match="stages 5: shared memory holds 4"):
        expand_spec(spec | {"tile": "256x128x128", "stages": 5})
