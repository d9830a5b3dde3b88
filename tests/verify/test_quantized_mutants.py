"""As test_mutants.py, for scales and for operands that are converted."""

import pytest

from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.suite import failures_of

INT4 = {"dtype": {"a": "f16", "b": "u4"}, "scales": {"b": "1x64"}, "tile": "16x64x128"}
BLOCKS = {"dtype": "f8e4m3", "scales": {"a": "1x128", "b": "128x128"}, "tile": "16x64x256"}
AHEAD = INT4 | {"tile": "64x64x128", "stages": 4}
LAPS = BLOCKS | {"tile": "192x16x128", "stages": 4}
MUTANTS = {
    "a scale past K is read": (BLOCKS, "scale_copier.h", " && along < k_left", ""),
    "columns all take the first scale": (BLOCKS, "scales.h", "line / Operand::kScaleRows", "line * Operand::kIsA"),
    "scales are not waited for": (BLOCKS, "warp_specialized.h", "hold_for_copies(ring.full());\n      wave", "wave"),
    "both rows take one zero point": (INT4, "wgmma_runs.h", "top.c + 1", "top.c"),
    "weights are overwritten under a read": (INT4, "wgmma_runs.h", "is_last) fence_async_proxy();", "is_last);"),
    "a stage is read ahead before it is full": (AHEAD, "wgmma_runs.h", "wait_mbarrier(next.full(), next.parity)", ""),
    "laps share their scales": (LAPS, "ring.h", "shared + parity *", "shared + 0 *"),
    "a lap's chunk is misaligned": (LAPS, "scale_copier.h", " || u32(u64(from)) % kChunkBytes", ""),
    "the producer starts before the ring is set up": (
        INT4,
        "warp_specialized.h",
        "warp == kRingWarp) pass",
        "warp == 0) pass",
    ),
    "every lap copies the first": (LAPS, "scale_copier.h", "k / Operand::kScaleK * sizeof(u32)", "0"),
}


def failures(fields):
    spec = {"op": "gemm", "pipeline": "wgmma", "target": "sm90a", "layout": "RCR", "stages": 2} | fields
    return failures_of(*expand_spec(spec).instances, open_device("emu:sm90a"))


@pytest.mark.parametrize("fields", [INT4, BLOCKS, AHEAD, LAPS], ids=["int4", "blocks", "ahead", "laps"])
def test_the_source_as_it_is_passes(fields):
    assert not failures(fields)


@pytest.mark.parametrize("mutant", MUTANTS)
def test_verify_fails(mutant, mutate_header):
    fields, *mutation = MUTANTS[mutant]
    mutate_header(*mutation)
    assert failures(fields)
