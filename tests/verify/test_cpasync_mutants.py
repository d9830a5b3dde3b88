"""As test_mutants.py, for the cpasync pipeline, whose every alignment has a path of its own."""

import pytest

from ckgen.errors import DeviceError
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.gemm import check_gemm
from ckgen.verify.gemm_cases import gemm_cases

SPEC = {"op": "gemm", "pipeline": "cpasync", "target": "sm90a", "dtype": "f16", "layout": "RRR", "tile": "64x32x64"}
LOOP, COPIER, KERNEL = "mainloop/cpasync.h", "tile_copier.h", "warpgroup.h"
MUTANTS = {
    "a tile is not waited for": (LOOP, "<kStages - 2>", "<kStages - 1>"),
    "copies are not fenced": (LOOP, "fence_async_proxy();", ""),
    "a stage is refilled under wgmma": (LOOP, "wait_for_wgmma<0>();\n      block", "block"),
    "a line's last chunk is taken as whole": (COPIER, "u32(length_inside()) * kElementBytes % kChunkBytes == 0", "1"),
    "a word's second element is not masked": (COPIER, "left > 1", "left > 0"),
    "a warp's lines are aligned unlike": (COPIER, "Bytes == 2 * kElementBytes ?", "false ?"),
    "beta is taken as plain": (KERNEL, "!reads_c & ", ""),
}


def passes():
    [instance] = expand_spec(SPEC).instances
    device = open_device("emu:sm90a")
    try:
        return not any(check_gemm(instance, device, case) for case in gemm_cases(instance, device))
    except DeviceError:
        return False


def test_the_source_as_it_is_passes():
    assert passes()


@pytest.mark.parametrize("mutant", MUTANTS)
def test_verify_fails(mutant, mutate_header):
    mutate_header(*MUTANTS[mutant])
    assert not passes()
