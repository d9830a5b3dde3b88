"""As test_mutants.py, for what only grouped kernels have."""

import pytest

from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.suite import failures_of

HOPPER = {"target": "sm90a", "pipeline": "wgmma", "tile": "128x32x64", "stages": 4}
SPECS = {
    "m": HOPPER,
    "k": HOPPER | {"groups": "k", "layout": "CRR"},
    "indices": HOPPER | {"index": "both"},
}
MUTANTS = {
    "a store runs on into the next group": ("m", "tma_store.h", "if (work.rows < Lanes::kHeight)", "if (false)"),
    "a tile runs on into the next group's K": ("k", "tma_tile.h", " - padding + line", " + line"),
    "the first group starts at its end": ("k", "k_groups.h", "work.group > 0 ? start : 0", "start"),
    "a wave forgets the groups before its own": ("m", "group_walk.h", "tiles = in_last_lane(tiles) + ", "tiles = "),
    "a short tile is skipped": (
        "m",
        "cluster_row_groups.h",
        "return 2 * light + workers",
        "return 3 * light + workers",
    ),
    "gathered rows are not fenced": ("indices", "warp_specialized.h", "fence_async_proxy();", ""),
    "a scatter index past C is trusted": ("indices", "scheduler/groups.h", " && to < scatter.limit", ""),
}


def failures(spec):
    [instance] = expand_spec({"op": "grouped_gemm", "dtype": "f16", "layout": "RCR"} | SPECS[spec]).instances
    return failures_of(instance, open_device("emu:sm90a"))


@pytest.mark.parametrize("spec", SPECS)
def test_the_source_as_it_is_passes(spec):
    assert not failures(spec)


@pytest.mark.parametrize("mutant", MUTANTS)
def test_verify_fails(mutant, mutate_header):
    spec, *mutation = MUTANTS[mutant]
    mutate_header(*mutation)
    assert failures(spec)
