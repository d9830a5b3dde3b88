"""For each of a target's matrix instructions, a kernel that issues it once."""

from ckgen.hardware.dtypes import DTYPES
from ckgen.hardware.targets import TARGETS

KERNEL = """
KERNEL({each.name}) {{
  using Accumulators = Native<{sum}, {each.m} * {each.n} / kWaveSize>;
  const {each.operand} a[] = {{(({each.operand}*)arrays[0])[lane_index()]}};
  const {each.operand} b = (({each.operand}*)arrays[1])[lane_index()];
  Accumulators& acc = ((Accumulators*)arrays[2])[lane_index()];
  acc = {each.call};
}}
"""


def instructions_of(target):
    """All but the one that test_scaled_mfma.py has."""
    return [each for each in TARGETS[target].matrix_instructions if not each.name.endswith("f8f6f4")]


def source_for(target):
    return "".join(KERNEL.format(each=each, sum=DTYPES[each.dtype].sum) for each in instructions_of(target))
