"""Random grouped problems and specs, for the soak."""

from random import Random
from typing import Any

from ckgen.integers import ceil_div
from ckgen.runtime.device import Device
from ckgen.spec.gemm.instance import INDICES, GemmInstance
from ckgen.verify.draws import gemm_spec, log_uniform, padding_of, rounded
from ckgen.verify.gemm_cases import cluster_tile
from ckgen.verify.grouped_cases import GroupedCase, ends_of, takes_any_alignment

_MOST_GROUPS = 300
_MOST_RUNS = 4
# Of tiles times steps of K. The reference takes every element, so even a GPU's problems are modest.
_MOST_ELEMENTS, _MOST_EMULATED_ELEMENTS = 8e6, 1e6


def grouped_case(instance: GemmInstance, device: Device, random: Random) -> GroupedCase:
    (tile_m, tile_n), tile_k = instance.turned(cluster_tile(instance)), instance.tile.k
    step, other = (tile_m, tile_k) if instance.cuts_rows else (tile_k, tile_m)
    n = rounded(random, log_uniform(random, 1, 3 * tile_n), tile_n)
    across = rounded(random, log_uniform(random, 1, (instance.stages + 2 if instance.cuts_rows else 3) * other), other)
    room = (
        (_MOST_EMULATED_ELEMENTS if device.is_emulated else _MOST_ELEMENTS) / max(n, tile_n) / ceil_div(across, other)
    )
    longest, empty_share = log_uniform(random, 2, 5 * step), random.choice((0, 0.3, 0.9))
    sizes: list[int] = []
    while room > 0 and len(sizes) < _MOST_GROUPS and (not sizes or random.random() < 0.97):
        sizes.append(0 if random.random() < empty_share else rounded(random, random.randint(1, longest), step))
        room -= (sizes[-1] + step) * (1 if instance.cuts_rows else tile_m / step) if sizes[-1] else step / 4
    ends, extent = ends_of(*sizes), sum(sizes) + random.choice((0, 1, 1, step))
    if is_bad := random.random() < 0.1:
        ends = tuple(random.randint(-9, extent + 9) if random.random() < 2 / len(ends) else end for end in ends)

    is_random, types = random.random() < 0.2, instance.types
    narrowest = min(types.a.size, types.b.size) or 1
    alpha, beta = random.choice([(1, 0)] * 4 + [(1, 1), (2, -1), (0.7, -1.3) if is_random else (0, 1)])
    kinds = ["aligned", "packed", "anywhere"]
    return GroupedCase(
        "drawn",
        ends,
        *((extent, n, across) if instance.cuts_rows else (across, n, extent)),
        strides=padding_of(random, random.choice(kinds) if takes_any_alignment(instance) else "aligned", narrowest),
        strides_of_c=padding_of(random, random.choice(["aligned", *kinds]), types.output.size),
        is_random=is_random,
        alpha=alpha,
        beta=beta,
        has_device_scalars=random.random() < 0.1,
        has_only_rows=random.random() < 0.3,
        has_bad_indices=is_bad,
        turns_c=instance.cuts_rows and random.random() < 0.1,
        runs=1 if device.is_emulated else random.randint(1, _MOST_RUNS),
        raster_height=random.choice((0, 0, 1, 3)),
        persistent_clusters=random.randint(int(device.is_emulated), 5),
    )


def grouped_spec(spec: dict[str, Any], random: Random) -> dict[str, Any]:
    """One near `spec`, which need not be legal."""
    groups = random.choice(("m", "m", "k", "list"))
    return gemm_spec(spec, random) | {"groups": groups, "index": random.choice(INDICES) if groups == "m" else "none"}
