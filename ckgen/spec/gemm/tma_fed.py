"""What the pipelines that TMA feeds share: a ring of stages, consumer warpgroups and clusters."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from math import gcd
from typing import Any, ClassVar, NamedTuple, TypeVar

from ckgen.errors import either
from ckgen.hardware.instructions import Instruction
from ckgen.hardware.targets import TARGETS
from ckgen.spec.fields import Grid, Illegal, Tile
from ckgen.spec.gemm import rules
from ckgen.spec.gemm.instance import CHUNK_BYTES, Choice, Constants, GemmInstance, Operand
from ckgen.spec.gemm.parts import REDUCE, REPACK, TMA_STORE, Part
from ckgen.spec.gemm.shared import (
    BARRIER_BYTES,
    LINE_BYTES,
    SCRATCH_BYTES,
    TMA_STAGING_BYTES,
    SharedLayout,
    power_of_two_above,
    ring_layout,
)
from ckgen.spec.instance import blocks_by_shared_memory, register_limit

GROUP_WAVES = 4
_LAP_STAGES = CHUNK_BYTES // 4  # whose f32 scales fill a chunk
_LONGEST_BOX = 256
_SWIZZLED_LINES = 8  # after which the swizzle repeats
_MOST_LINES_OF_K = 4
_MOST_STAGES, _MOST_DERIVED_STAGES = 32, 12
_CLUSTER_SIZES = (1, 2, 4)
_CLUSTERS = (Grid(1, 1), Grid(2, 1), Grid(1, 2), Grid(2, 2))  # the usual ones
_MARGIN_REGISTERS = 16  # a second block is not worth a spill
# Per lane of the producer and of a consumer, by the number of consumer warpgroups and of blocks on a unit.
_REGISTERS = {(1, 1): (255, 255), (1, 2): (40, 216), (2, 1): (40, 232), (3, 1): (32, 160)}


class Box(NamedTuple):
    """What one TMA instruction loads."""

    contiguous_k: bool
    lines: int
    line_bytes: int


@dataclass(frozen=True, kw_only=True)
class TmaFedInstance(GemmInstance):
    cluster: Grid
    is_pingpong: bool
    has_scales_by_lap: bool = False  # of A: see templates/gemm/operand/scale_copier.h

    dense_helpers: ClassVar[tuple[Part, ...]] = (REDUCE, REPACK)

    @property
    @abstractmethod
    def needed_registers(self) -> int:
        """Per lane of a consumer, with a plain store."""

    @property
    def instruction_width(self) -> int:
        """The N of its wgmma, if it has one."""
        return 0

    @property
    def is_swapped(self) -> bool:
        return False

    @property
    def takes_unaligned(self) -> bool:
        """Whether the producer can copy an operand element by element, which saves its repack."""
        return False

    @property
    def wants_scales_by_lap(self) -> bool:
        return False

    def loads_contiguous_k(self, operand: Operand) -> bool:
        """Where that is not the operand's own order, the plan repacks it."""
        return operand.contiguous_k

    def box(self, operand: Operand) -> Box:
        sharers = self.kernel_cluster.n if operand.name == "A" else self.kernel_cluster.m
        contiguous_k = self.loads_contiguous_k(operand)
        is_short = contiguous_k and self.tile.k * operand.stored.bits // 8 % LINE_BYTES
        line_bytes = LINE_BYTES // 2 if is_short else LINE_BYTES
        return Box(contiguous_k, (operand.rows if contiguous_k else self.tile.k) // sharers, line_bytes)

    @property
    def stage_alignment(self) -> int:
        return _SWIZZLED_LINES * LINE_BYTES

    def scales_in_word(self, operand: Operand) -> int:
        return 4 // operand.scale.size if operand.scale else 1

    def scale_bytes(self, operand: Operand) -> int:
        return 0 if self.has_scales_by_lap and operand.name == "A" else super().scale_bytes(operand)

    @property
    def edge_lines(self) -> int:
        """Of the boxes that take A's rows at the end of a group. They divide a whole box, mostly into four."""
        lines = self.box(self.operands[0]).lines
        return gcd(lines, max(_SWIZZLED_LINES, power_of_two_above(lines) // 4))

    @property
    def short_rows(self) -> int:
        """The most rows at the end of a group that take much less than a whole tile's time."""
        return 0

    def buffer_bytes(self, operand: Operand) -> int:
        """In whole lines."""
        line = 8 * LINE_BYTES // operand.stored.bits
        rows = operand.rows + (0 if self.loads_contiguous_k(operand) else -operand.rows % line)
        return rows * self.tile.k * operand.stored.bits // 8

    @property
    def groups(self) -> int:
        """Consumer warpgroups."""
        return self.waves.size // GROUP_WAVES * self.tiles_per_block

    @property
    def kernel_cluster(self) -> Grid:
        return self.turned(self.cluster)

    @property
    def tiles_per_block(self) -> int:
        return 2 if self.is_pingpong else 1

    @property
    def moves_registers(self) -> bool:
        """From the producer to the consumers. That works only between whole warpgroups."""
        is_whole = self.threads % (GROUP_WAVES * self.target.family.wave_size) == 0
        return is_whole and self.groups * self.blocks_per_unit > 1

    @property
    def producer_registers(self) -> int:
        return _REGISTERS[self.groups, self.blocks_per_unit][0]

    @property
    def lane_registers(self) -> int:
        if self.moves_registers:
            return _REGISTERS[self.groups, self.blocks_per_unit][1]
        return register_limit(self.target, self.threads * self.blocks_per_unit) // 8 * 8

    @property
    def split_slots(self) -> int:
        """How many waves' accumulators fit where the stages were, for blocks that split K inside their cluster."""
        slot = self.accumulator_bytes // self.waves.size
        return 0 if self.is_pingpong else self.stages * self.stage_bytes // slot

    @property
    def is_persistent(self) -> bool:
        return True

    @property
    def can_split_in_cluster(self) -> bool:
        return 2 * self.split_slots >= self.waves.size and not self.groups_along

    @property
    def uses_stmatrix(self) -> bool:
        return False

    @property
    def constants(self) -> Constants:
        cluster = self.kernel_cluster
        moved = (
            {"ProducerRegisters": self.producer_registers, "ConsumerRegisters": self.lane_registers}
            if self.moves_registers
            else {}
        )
        return super().constants | {
            **{"Groups": self.groups, "IsPingpong": self.is_pingpong, "BarrierOffset": self.shared.barrier_offset},
            **{"ScratchOffset": self.shared.total - SCRATCH_BYTES, "StoresByTma": self.parts.store == TMA_STORE},
            **{"ClusterM": cluster.m, "ClusterN": cluster.n, "CanSplitInCluster": self.can_split_in_cluster},
            "ShortRows": self.short_rows,
            **{"TakesUnaligned": self.takes_unaligned, "UsesStmatrix": self.uses_stmatrix},
            **{"SpareRegisters": self.spare_registers, "MovesRegisters": self.moves_registers, **moved},
        }

    def operand_constants(self, operand: Operand) -> Constants:
        box = self.box(operand)
        own = {"LoadsContiguousK": box.contiguous_k, "BoxLines": box.lines, "EdgeLines": self.edge_lines}
        if self.has_scales_by_lap and operand.name == "A":
            own |= {"ScalesByLap": True, "ScaleOffset": self.stages * self.stage_bytes}
        return super().operand_constants(operand) | own | {"LineBytes": box.line_bytes}

    def pipeline_fields(self) -> dict[str, Any]:
        # Stored specs and names keep the first release's words, so that it can still read them.
        return {"cluster": str(self.cluster), "schedule": "alternate" if self.is_pingpong else "together"}

    def pipeline_tags(self) -> list[str]:
        return [f"c{self.cluster}"] * (self.cluster.size > 1) + ["alternate"] * self.is_pingpong


Kind = TypeVar("Kind", bound=TmaFedInstance)


def require_tma(choice: Choice) -> None:
    if not choice.target.has_tma:
        raise Illegal(
            "pipeline",
            f"pipeline {choice.pipeline} needs TMA, which {choice.target} lacks.",
            pipeline=["staged"],
            target=(each for each in TARGETS.values() if each.has_tma),
        )


def require_boxes(choice: Choice) -> None:
    tile, dtype = choice.tile, choice.types.input
    rules.refuse_pins(choice, "vector", "swizzle", "scheduler")
    rules.require_multiple(choice, "k", LINE_BYTES // dtype.size, f"a {LINE_BYTES}-byte line of {dtype}")
    deepest = _MOST_LINES_OF_K * LINE_BYTES // dtype.size
    if max(tile.m, tile.n) > _LONGEST_BOX or tile.k > deepest:
        most = Tile(_LONGEST_BOX, _LONGEST_BOX, deepest)
        raise Illegal(
            "tile", f"tile {tile} is more than TMA loads at once, which is {most}.", tile=[Tile(*map(min, tile, most))]
        )


def _require_cluster(draft: TmaFedInstance) -> None:
    if draft.cluster.size not in _CLUSTER_SIZES:
        raise Illegal("cluster", f"cluster {draft.cluster} is not {either(_CLUSTER_SIZES)} blocks.", cluster=_CLUSTERS)
    for operand, sharers in zip(draft.operands, reversed(draft.kernel_cluster), strict=True):
        lines = operand.rows if draft.loads_contiguous_k(operand) else draft.tile.k
        if lines % (8 * sharers):
            raise Illegal(
                "cluster",
                f"cluster {draft.cluster} cannot share {lines} lines of tile {draft.tile} in eights.",
                cluster=_CLUSTERS,
            )


def _require_groups_on_lines(draft: TmaFedInstance) -> None:
    """TMA can start a box at any line, but only on 16 bytes within one. Nor has a grouped plan a repack."""
    a, b = draft.operands
    is_cut_at_lines = a.contiguous_k if draft.cuts_rows else not (a.contiguous_k or b.contiguous_k)
    if not is_cut_at_lines or any(draft.loads_contiguous_k(each) != each.contiguous_k for each in (a, b)):
        raise Illegal(
            "layout",
            f"layout {draft.layout}: with groups along {draft.groups_along}, the {draft.pipeline} pipeline cannot load "
            f"{draft.types.input} in it.",
            layout=["RCR", "RRR"] if draft.cuts_rows else ["CRR"],
            pipeline=["staged"],
        )
    if draft.gathers and draft.cluster.n > 1:
        raise Illegal(
            "cluster", f"cluster {draft.cluster} shares the loads of A, which are gathered.", cluster=_CLUSTERS[:2]
        )


def _producers_and_blocks(draft: TmaFedInstance, most_blocks: int) -> tuple[int, int]:
    """The producer's waves, and how many blocks then fit the registers of a compute unit."""
    wanted, counts = draft.needed_registers + _MARGIN_REGISTERS, range(2, most_blocks + 1)
    if draft.takes_unaligned:
        # Its copies take turns with the products, so each SIMD gets an equal share of them.
        fitting = [count for count in counts if wanted <= _REGISTERS.get((draft.groups, count), (0, 0))[1]]
        return GROUP_WAVES, max(fitting, default=1)
    if draft.gathers:
        starting = register_limit(draft.target, 2 * (draft.groups + 1) * GROUP_WAVES * draft.target.family.wave_size)
        return GROUP_WAVES, 2 if draft.groups == 1 and most_blocks > 1 and wanted <= starting else 1
    # One wave can feed consumers that need no registers from it, and then several blocks may fit a unit.
    threads = (draft.groups * GROUP_WAVES + 1) * draft.target.family.wave_size
    blocks = max((count for count in counts if wanted <= register_limit(draft.target, threads * count)), default=1)
    return GROUP_WAVES if blocks == 1 and draft.groups > 1 else 1, blocks


def _layout(draft: TmaFedInstance, stages: int, wave_staging: int) -> SharedLayout:
    lap_bytes = 2 * draft.operands[0].rows * CHUNK_BYTES * draft.has_scales_by_lap
    return ring_layout(draft.buffers, stages, draft.groups * GROUP_WAVES, wave_staging, lap_bytes)


def _by_lap(draft: Kind) -> Kind | None:
    """With A's scales by lap, if that fits. It is worth halving the epilogue's staging."""
    draft = replace(draft, stages=_LAP_STAGES, has_scales_by_lap=True)
    layouts = (_layout(draft, _LAP_STAGES, size) for size in (TMA_STAGING_BYTES, TMA_STAGING_BYTES // 2))
    return next((replace(draft, shared=each) for each in layouts if each.total <= draft.target.shared_bytes), None)


def _with_ring(draft: Kind, choice: Choice) -> Kind:
    """With its stages and their layout."""
    besides, stage = _layout(draft, 0, TMA_STAGING_BYTES).total, draft.stage_bytes + BARRIER_BYTES
    fitting = (choice.target.shared_bytes - besides) // stage
    if draft.wants_scales_by_lap and (by_lap := _by_lap(draft)):
        if (choice.stages or max(fitting, _LAP_STAGES)) == _LAP_STAGES:
            return by_lap
        if choice.stages and choice.stages > _LAP_STAGES > fitting:
            rule = f"stages {choice.stages}: shared memory holds {_LAP_STAGES} of tile {choice.tile}."
            raise Illegal("stages", rule, stages=[_LAP_STAGES])
    stages = choice.stages or max(2, min(_MOST_DERIVED_STAGES, fitting))
    rules.require_stages_fit(choice, stages, stage, LINE_BYTES // choice.types.input.size, besides)
    return replace(draft, stages=stages, shared=_layout(draft, stages, TMA_STAGING_BYTES))


def derive(kind: type[Kind], choice: Choice, instruction: Instruction, grids: list[Grid]) -> Kind:
    """`grids` are the waves that can share the tile, best first."""
    target = choice.target
    if choice.waves not in (None, *grids):
        raise Illegal(
            "waves",
            f"waves {choice.waves} are no warpgroups that fit tile {choice.tile}.",
            waves=grids,
        )
    if choice.stages is not None and not 2 <= choice.stages <= _MOST_STAGES:
        nearest = min(max(2, choice.stages), _MOST_STAGES)
        raise Illegal(
            "stages", f"stages {choice.stages}: the ring holds 2 to {_MOST_STAGES} tiles.", stages=[nearest, None]
        )
    draft = kind(
        **choice.settled(),
        instruction=instruction,
        waves=choice.waves or grids[0],
        cluster=choice.cluster or Grid(1, 1),
        is_pingpong=choice.schedule == "pingpong",
        stages=0,
        threads=0,
        shared=SharedLayout(0),
        shared_bytes=0,
        blocks_per_unit=1,
    )
    _require_cluster(draft)
    if choice.groups_along:
        _require_groups_on_lines(draft)
    rules.require_registers(choice, draft.waves, draft.needed_registers, _REGISTERS[draft.groups, 1][1])

    draft = _with_ring(draft, choice)
    producers, blocks = _producers_and_blocks(draft, blocks_by_shared_memory(target, draft.shared.total))
    threads = (draft.groups * GROUP_WAVES + producers) * target.family.wave_size
    return replace(draft, threads=threads, shared_bytes=draft.shared.total, blocks_per_unit=blocks)
