"""CI runs each main loop on one target of an architecture, and samples its siblings. `--every-instance` takes all."""

import math
from collections import defaultdict

from ckgen.hardware.targets import TARGETS, targets_named

# Of each architecture, the one with the most compute units.
LEADERS = [
    target
    for target in TARGETS.values()
    if target is max(targets_named(target.architecture), key=lambda each: each.compute_units)
]
SIBLINGS = [target for target in TARGETS.values() if target not in LEADERS]


def _pressure(instance):
    """Large 16-bit tiles have the fewest registers to spare, and most of all where both operands are transposed."""
    return "gemm" in instance.op and instance.types.input.size == 2, math.prod(instance.tile), instance.layout == "CRR"


def tightest(instances):
    return max(instances, key=_pressure)


def in_turn(instances):
    """One of a sibling's instances. The siblings take turns through the pipelines, and so cover them together."""
    pipelines = defaultdict(list)
    for instance in instances:
        pipelines[instance.op, instance.pipeline].append(instance)
    return tightest(list(pipelines.values())[SIBLINGS.index(instances[0].target) % len(pipelines)])
