"""The problems that every grouped instance must get right."""

from dataclasses import dataclass
from itertools import accumulate

from ckgen.runtime.device import Device
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.tma_fed import TmaFedInstance
from ckgen.verify.gemm_cases import cluster_tile, resident_tiles
from ckgen.verify.guarded import ALIGNED, ODD, PACKED, Padding

_INT32 = 1 << 31
_ENDS_SHOWN = 8


@dataclass(frozen=True)
class GroupedCase:
    name: str
    ends: tuple[int, ...]
    m: int
    n: int
    k: int
    strides: str | Padding = ALIGNED  # of A and B
    strides_of_c: str | Padding = ALIGNED  # and of the D operands
    is_random: bool = False  # else small integers, whose sums are exact
    alpha: float = 1
    beta: float = 0
    has_device_scalars: bool = False
    has_only_rows: bool = False  # as its D operands, which has a path of its own
    has_bad_indices: bool = False
    turns_c: bool = False  # to the other memory order, which only groups along m take
    runs: int = 1
    # Zero leaves each of these to the planner.
    raster_height: int = 0
    persistent_clusters: int = 0

    def __str__(self) -> str:
        ends = ", ".join(map(str, self.ends[:_ENDS_SHOWN])) + ", …" * (len(self.ends) > _ENDS_SHOWN)
        return f"{self.name} ({len(self.ends)} groups that end at {ends}; m={self.m}, n={self.n}, k={self.k})"

    @property
    def overrides(self) -> dict[str, int]:
        return {"raster_height": self.raster_height, "persistent_clusters": self.persistent_clusters}


def ends_of(*sizes: int) -> tuple[int, ...]:
    return tuple(accumulate(sizes))


def takes_any_alignment(instance: GemmInstance) -> bool:
    """A grouped plan has no repack, so TMA needs operands that it can read as they are."""
    return not isinstance(instance, TmaFedInstance)


def _bad_ends(extent: int) -> tuple[int, ...]:
    return -5, 7, 3, -_INT32, extent // 2, extent + 1, 9, _INT32 - 1


def _shared_cases(instance: GemmInstance, step: int, m: int, n: int, k: int) -> list[GroupedCase]:
    """`step` is a tile's extent along the groups' axis, and that one of m and k is ignored."""

    def case(name: str, ends: tuple[int, ...], extent: int, **fields: object) -> GroupedCase:
        sizes = (extent, n, k) if instance.cuts_rows else (m, n, extent)
        return GroupedCase(name, ends, *sizes, **fields)  # type: ignore[arg-type]

    edges, few = ends_of(0, 1, step - 1, 0, step, step + 1, step // 2, step // 2 + 1, 0), ends_of(5, 0, step + 3)
    # A wave reads a group's end into each lane.
    filled = {31: step, 32: 3, 63: 3, 64: step, 130: 3, 199: 3}
    sparse = ends_of(*(filled.get(group, 0) for group in range(200 if instance.cuts_rows else 0)))
    operands = ODD if takes_any_alignment(instance) else ALIGNED
    return [
        case("empty groups, and sizes around a tile", edges, edges[-1] + 3, has_only_rows=True),
        case("random, with alpha and beta", few, few[-1], is_random=True, alpha=0.7, beta=-1.3),
        case("misaligned", few, few[-1] + 1, strides=operands, strides_of_c=ODD, alpha=-2, has_device_scalars=True),
        case("alpha = 0", few, few[-1], alpha=0, beta=2, has_device_scalars=True),
        case("every group empty", (0, 0), 8),
        case("one element", (0, 1), 1),
        case("bad offsets and indices", _bad_ends(40), 40, has_bad_indices=True),
        case("one block takes all", few, few[-1], beta=1, persistent_clusters=1),
        *([case("more groups than a wave has lanes", sparse, sparse[-1], persistent_clusters=2)] if sparse else []),
    ]


def _row_cases(instance: GemmInstance, device: Device) -> list[GroupedCase]:
    (m, n), k = cluster_tile(instance), instance.tile.k
    # Short tiles outnumber the blocks, and the raster groups are 2, 2 and 1 high.
    mixed, ring = ends_of(3, 4 * m + m // 2 + 1, 1, m + 2, 2), ends_of(m, 2, m + 1)
    cases = [
        *_shared_cases(instance, m, 0, instance.tile.n // 2 + 8, k + 8),
        GroupedCase("raster groups", mixed, mixed[-1], n + 8, k // 2, raster_height=2, persistent_clusters=5),
        GroupedCase("the ring wraps", ring, ring[-1], 16, (instance.stages + 1) * k + 3, persistent_clusters=1),
        GroupedCase("a column-major C", (3, 12), 13, 19, k, strides_of_c=PACKED, turns_c=True),
        GroupedCase("k = 0", (2, 5), 6, 7, 0, beta=0.5),
    ]
    if device.is_emulated:
        return cases
    many = ends_of(*(group * 37 % (3 * m) for group in range(resident_tiles(instance, device) // 4 + 3)))
    return [*cases, GroupedCase("more tiles than the GPU holds", many, many[-1], 3 * n, 3 * k + 8, runs=2)]


def _k_cases(instance: GemmInstance, device: Device) -> list[GroupedCase]:
    (m, n), k = instance.turned(cluster_tile(instance)), instance.tile.k
    ring = ends_of(3, (instance.stages + 1) * k + 1, 0, k)
    cases = [
        *_shared_cases(instance, k, instance.tile.m // 2 + 3, instance.tile.n // 2 + 8, 0),
        GroupedCase("several tiles for each group", (5, k + 6), m + 1, n + 8, k + 6, persistent_clusters=3),
        GroupedCase("the ring wraps", ring, 9, 16, ring[-1], persistent_clusters=1),
        GroupedCase("k = 0", (0, 0), 5, 7, 0, beta=0.5),
    ]
    if device.is_emulated:
        return cases
    many = ends_of(*(group * 37 % (3 * k) for group in range(resident_tiles(instance, device) // 3 + 3)))
    return [*cases, GroupedCase("more tiles than the GPU holds", many, 2 * m, 2 * n, many[-1], runs=2)]


def grouped_cases(instance: GemmInstance, device: Device) -> list[GroupedCase]:
    return _row_cases(instance, device) if instance.cuts_rows else _k_cases(instance, device)
