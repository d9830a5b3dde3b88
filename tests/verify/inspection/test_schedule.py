"""Machine code cannot show that pingpong's waits and barriers suffice. The emulator must notice when they do not."""

import pytest

from ckgen.runtime.registry import open_device
from ckgen.verify.gemm import check_gemm
from ckgen.verify.gemm_cases import GemmCase

WAIT = "wait_for_copies<kCopies>();\n    multiply("
BARRIER = "multiply(wave, 0, top, right[kSteps - 1], true);"
REFILL = "\n    if (!kRefillsBEarly) b.refill();\n    sched_barrier();\n    a.refill();"
REFILL_FIRST = BARRIER + REFILL, REFILL + BARRIER
IN_QUARTERS = {"dtype": "f8e4m3", "tile": "256x256x128", "instruction": "16x16x128"}


@pytest.fixture
def failure_on(instance_with, monkeypatch):
    def check(target, **fields):
        device = open_device(f"emu:{target}")
        monkeypatch.setattr(device, "_functions", {})
        instance = instance_with(target=target, **fields)
        return check_gemm(instance, device, GemmCase("six tiles of k", 1, 256, 256, 6 * instance.tile.k))

    return check


@pytest.mark.parametrize(("target", "fields"), [("gfx942", {}), ("gfx950", {}), ("gfx950", IN_QUARTERS)])
def test_the_schedule_as_written_is_right(failure_on, target, fields):
    assert not failure_on(target, **fields)


@pytest.mark.parametrize(
    ("target", "old", "new"),
    [
        pytest.param("gfx950", WAIT, ";\n    multiply(", id="missing wait"),
        pytest.param("gfx950", WAIT, WAIT.replace("kCopies", "kCopies + 1"), id="wait too lax by one"),
        pytest.param("gfx950", *REFILL_FIRST, id="copy too early"),
        pytest.param("gfx942", *REFILL_FIRST, id="write too early"),
    ],
)
def test_a_broken_schedule_gives_a_wrong_result(failure_on, spoil, target, old, new):
    spoil(old, new)
    assert failure_on(target)


def test_the_schedule_in_quarters_needs_its_whole_wait(failure_on, spoil):
    spoil(WAIT, WAIT.replace("kCopies", "kCopies + 1"))
    assert failure_on("gfx950", **IN_QUARTERS)
