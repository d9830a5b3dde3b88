"""The cases of the kernel that quantises find its likely faults."""

import pytest

from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.suite import failures_of

MUTANTS = {
    "a wave is left out": ("wave < Lanes / kWaveSize", "wave < Lanes / kWaveSize - 1"),
    "the rest of a long row is left out": ("largest = max(largest, largest_of(read_at(column)));", ";"),
    "a scale may be zero": ("u32(kLeastNormal)", "0u"),
}


@pytest.mark.parametrize("name", MUTANTS)
def test_a_mutant_fails(mutate_header, name):
    [instance] = expand_spec({"op": "quantize", "dtype": "f16", "target": "gfx942", "threads": 128}).instances
    mutate_header("quantize/quantize.h", *MUTANTS[name])
    assert any("scale is wrong" in failure for failure in failures_of(instance, open_device("emu:gfx942")))
