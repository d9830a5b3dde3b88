"""The cases that an instance that quantises must pass, and those that the soak draws."""

from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

from ckgen.hardware.targets import target_named
from ckgen.runtime.device import Device
from ckgen.spec.quantize.derive import THREADS, output_types
from ckgen.spec.quantize.instance import BLOCK, QuantizeInstance
from ckgen.verify.guarded import ALIGNED, ODD, PACKED, SPACED

_HELD_BY_LANE = 32


class QuantizeCase(NamedTuple):
    batch: int
    m: int
    k: int
    block: int  # 0 for whole rows
    order: str = "R"  # of x
    padding: str = PACKED
    has_extremes: bool = False  # zeros, NaN, infinity, and the type's least and largest numbers
    seed: int = 0
    runs: int = 1


def quantize_cases(instance: QuantizeInstance, device: Device) -> Iterator[QuantizeCase]:
    """Each size of team, at the edges of what it holds."""
    wave, threads = instance.target.family.wave_size * _HELD_BY_LANE, instance.threads * _HELD_BY_LANE
    for k, block in ((3 * BLOCK, BLOCK), (BLOCK, 0), (wave, 0), (threads, 0)):
        yield QuantizeCase(2, 7, k, block, padding=ALIGNED, has_extremes=True)
        yield QuantizeCase(1, 5, k + 1, block, padding=ODD)
        yield QuantizeCase(2, 3, k - 9, block, "C", SPACED)
    yield QuantizeCase(3, instance.tile.m + 1, BLOCK + 24, BLOCK, padding=SPACED)
    yield QuantizeCase(1, 9, 2 * threads + 48, 0, has_extremes=True)
    for block in (0, BLOCK):
        yield from (QuantizeCase(1, m, k, block) for m, k in ((1, 1), (3, 0), (0, 5)))


def drawn_quantize_case(instance: QuantizeInstance, device: Device, random: Random) -> QuantizeCase:
    k = random.choice((1, 16, BLOCK)) * round(2 ** random.uniform(0, 8))
    m = random.randint(1, max(2, min(70, (1 << (15 if device.is_emulated else 21)) // k)))
    layout = random.choice("RRRC"), random.choice((PACKED, ALIGNED, SPACED, ODD))
    block, has_extremes = random.choice((0, BLOCK)), random.random() < 0.3
    return QuantizeCase(random.randint(1, 3), m, k, block, *layout, has_extremes, random.getrandbits(32))


def drawn_quantize_spec(spec: dict[str, Any], random: Random) -> dict[str, Any]:
    output = random.choice(output_types(target_named(spec["target"])))
    return spec | {"threads": random.choice(THREADS), "out_dtype": output.name}
