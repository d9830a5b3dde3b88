"""The problems that every GEMM instance must get right."""

from dataclasses import dataclass, replace

from ckgen.runtime.device import Device
from ckgen.spec.fields import Grid
from ckgen.spec.gemm.instance import CHUNK_BYTES, GemmInstance
from ckgen.verify.guarded import ALIGNED, ODD, PACKED, SPACED, Padding


@dataclass(frozen=True)
class GemmCase:
    name: str
    batch: int
    m: int
    n: int
    k: int
    strides: str | tuple[Padding, ...] = ALIGNED  # or those of A, B, C and the D operands
    is_random: bool = False  # else small integers, whose sums are exact
    alpha: float = 1
    beta: float = 0
    has_device_scalars: bool = False
    broadcasts_b: bool = False
    has_only_rows: bool = False  # as its D operands, which has a path of its own
    column_operand: int | None = None  # the one exception to that, as the scales of A's rows are
    # Where the instance has them, these differ from B and C, unless the case says otherwise.
    strides_of_b2: str | Padding = SPACED
    strides_of_c2: str | Padding = SPACED
    broadcasts_b2: bool = False
    turns_c: bool = False  # to the other memory order, which only a gated, quantised or transformed instance takes
    turns_c2: bool = False
    runs: int = 1
    workspace_offset: int = 0
    # Zero leaves each of these to the planner.
    split_k: int = 1
    raster_height: int = 0
    persistent_clusters: int = 0

    def __str__(self) -> str:
        return f"{self.name} (batch {self.batch}, m={self.m}, n={self.n}, k={self.k}, split_k={self.split_k or None})"

    @property
    def overrides(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("split_k", "raster_height", "persistent_clusters")}


def cluster_tile(instance: GemmInstance) -> Grid:
    """The part of C that one work item covers, along the kernel's axes."""
    tile, cluster = instance.kernel_tile, instance.kernel_cluster
    return Grid(tile.m * cluster.m, tile.n * cluster.n)


def resident_tiles(instance: GemmInstance, device: Device) -> int:
    """How many tiles the device works on at once."""
    return int(device.gpu.compute_units) * instance.blocks_per_unit * instance.tiles_per_block


def _raster_cases(instance: GemmInstance, device: Device) -> list[GemmCase]:
    (m, n), k = cluster_tile(instance), instance.tile.k
    # Groups of 3, 3 and 2 rows, by two columns.
    small = instance.turned(Grid(8 * m - 1, n + 8))
    cases = [GemmCase("raster groups and a partial one", 1, *small, k // 2, raster_height=3, persistent_clusters=3)]
    if device.is_emulated:
        return cases
    if not instance.is_persistent:
        return [*cases, GemmCase("the planner's raster groups", 1, *instance.turned(Grid(19 * m, 2 * n)), k)]
    rows = 71  # the planner's groups are powers of two, of at most 32 rows
    columns = 2 + 3 * resident_tiles(instance, device) // (rows * instance.kernel_cluster.size)
    large = instance.turned(Grid(rows * m - 1, columns * n))
    return [*cases, GemmCase("three times the tiles that the GPU holds", 1, *large, 3 * k + 8, runs=2)]


def _persistent_cases(instance: GemmInstance) -> list[GemmCase]:
    """Each block takes four or more full tiles, two for each ping-pong warpgroup, and the ring wraps twice."""
    m, n = instance.turned(cluster_tile(instance))
    k = (instance.stages // 2 + 1) * instance.tile.k + 8
    return [
        GemmCase("several tiles for each block", 2, 2 * m, 2 * n, k, persistent_clusters=2),
        GemmCase("several tiles for one block, with beta", 5, m, n, k, beta=1, persistent_clusters=1),
        GemmCase("several splits for one block", 2, m, n, 2 * k, split_k=2, persistent_clusters=1),
    ]


def _cluster_split_cases(instance: GemmInstance) -> list[GemmCase]:
    """A cluster deals a tile out to its blocks by waves, evenly or not."""
    (m, n), k = instance.turned(cluster_tile(instance)), instance.tile.k
    return [
        *(GemmCase("split in a cluster", 1, m, n, 2 * count * k, split_k=count) for count in (2, 4, 7)),
        GemmCase("split in a cluster, mostly outside C", 1, 5, 7, 4 * k, split_k=2),
    ]


def _epilogue_cases(instance: GemmInstance) -> list[GemmCase]:
    m, n, k = instance.tile
    if instance.epilogue.is_identity:
        return [GemmCase("an alpha that is zero in f32", 1, 9, 17, (instance.stages + 1) * k, alpha=2.0**-200)]
    ends = (2, 16) if instance.types.d else ()
    rows = [GemmCase("rows alone, as biases are", 2, m + 3, n + end, k, has_only_rows=True) for end in ends]
    scales = range(len(instance.types.d) if instance.types.input.size == 1 else 0)
    return rows + [replace(rows[-1], name="rows and one column, as scales are", column_operand=i) for i in scales]


def _second_matrix_cases(instance: GemmInstance) -> list[GemmCase]:
    """B2 and the second output each have a placement of their own."""
    m, n, k = instance.tile
    sizes, cases = (2, m + 1, n + 9, 2 * k + 8), []
    if instance.products > 1:
        cases += [
            GemmCase("b2 alone misaligned", *sizes, strides_of_b2=ODD),
            GemmCase("all misaligned, and split", *sizes, ODD, strides_of_b2=ODD, broadcasts_b2=True, split_k=2),
            GemmCase("b2 alone broadcast, and a column-major C", *sizes, beta=1, broadcasts_b2=True, turns_c=True),
        ]
    if instance.types.output2:
        cases += [
            GemmCase("the second output alone misaligned", 2, m + 1, n + 16, k, strides_of_c2=ODD),
            GemmCase("outputs of two memory orders", *sizes, turns_c2=True),
        ]
    return cases


def _scale_cases(instance: GemmInstance) -> list[GemmCase]:
    """A tile may be smaller than a block of scales, along either axis."""
    m, n, _ = instance.tile
    return [
        GemmCase("several blocks of scales, and partial ones", 2, m // 2 + 1, max(n, 128) + 130, 3 * 128 + 40),
        GemmCase("splits that start inside a block", 1, 9, 17, 5 * 128 + 33, is_random=True, split_k=4),
        GemmCase("a column-major C", 1, 9, 17, 136, turns_c=True),
        # One row more turns the scales of A to the other memory order.
        *(GemmCase("many blocks of k", 2, m + more, 8, 10 * 128, persistent_clusters=1) for more in (0, 1)),
    ]


def _transform_cases(instance: GemmInstance) -> list[GemmCase]:
    """A transform may turn the zeros that pad K into anything. Each way of loading has padding of its own."""
    m, n, k = instance.tile
    vector = CHUNK_BYTES // instance.types.input.size
    return [
        GemmCase("padding after one element of k", 2, m, n, 1),
        GemmCase("padding after one vector of k", 2, m, n, vector),
        GemmCase("padding after a tile and one vector of k", 1, m + 1, n + 1, k + vector),
        GemmCase("padding in the last split, and C in the other order", 1, 9, 17, 2 * k + 1, split_k=2, turns_c=True),
        GemmCase("C in the other order", 2, m + 1, n + 1, k, beta=1, turns_c=True),
    ]


def gemm_cases(instance: GemmInstance, device: Device) -> list[GemmCase]:
    m, n, k = instance.tile
    whole = instance.turned(cluster_tile(instance))
    depth = instance.stages + 1  # the registers hold a tile too
    tiles = range(2, 2 * depth + 2) if depth <= 3 else (2, depth - 1, depth, 2 * depth + 1)
    return [
        GemmCase("CK's batched test", 3, 512, 256, 128, PACKED),
        GemmCase("one tile", 1, m, n, k, PACKED),
        GemmCase("one under", 2, max(m - 1, 1), max(n - 1, 1), k - 1),
        GemmCase("one over", 1, whole.m + 1, whole.n + 1, k + 1),
        *(GemmCase(f"{count} tiles of k", 1, m, n, count * k) for count in tiles),
        GemmCase("random, with a tail of k", 1, m + 16, n, 3 * k + 5, is_random=True),
        GemmCase("misaligned", 3, m // 2 + 3, n + 3, k + 3, ODD, broadcasts_b=True),
        GemmCase("smaller than a vector", 2, 5, 7, 3, PACKED),
        GemmCase("alpha and beta", 2, max(m - 3, 1), max(n - 5, 1), 2 * k, is_random=True, alpha=0.7, beta=-1.3),
        GemmCase("alpha and beta, in whole vectors", 2, m + 3, n + 8, k, alpha=2, beta=-3),
        GemmCase("scalars on the device", 1, 9, 17, k, ODD, alpha=-2, beta=3, has_device_scalars=True),
        GemmCase("alpha = 0", 1, 9, 17, k, ODD, alpha=0, beta=2, has_device_scalars=True),
        GemmCase("k = 0", 1, 5, 7, 0, beta=0.5),
        GemmCase("split-K", 2, m // 2 + 1, n + 1, 4 * k + 1, alpha=2, beta=1, split_k=3),
        GemmCase("many splits", 1, 9, 10, 11 * k, alpha=-2, split_k=11),
        GemmCase("one tile per matrix", 11, max(m - 8, 8), n, max(k // 2, 1), is_random=True),
        *_epilogue_cases(instance),
        *_second_matrix_cases(instance),
        *(_scale_cases(instance) if instance.types.quantization else []),
        *(_transform_cases(instance) if any(instance.types.transform) else []),
        *_raster_cases(instance, device),
        *(_persistent_cases(instance) if instance.is_persistent else []),
        *(_cluster_split_cases(instance) if instance.can_split_in_cluster else []),
    ]
