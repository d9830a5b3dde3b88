"""Derivation and legality of the `cpasync` pipeline."""

from dataclasses import dataclass, replace
from operator import gt
from typing import ClassVar

from ckgen.errors import either
from ckgen.hardware.targets import TARGETS
from ckgen.spec.fields import Grid, Illegal, Tile
from ckgen.spec.gemm import rules, wgmma
from ckgen.spec.gemm.instance import Choice, Constants, GemmInstance, Operand
from ckgen.spec.gemm.parts import BLOCK_SCHEDULERS, Part, Parts
from ckgen.spec.gemm.shared import LINE_BYTES, SCRATCH_BYTES, TMA_STAGING_BYTES, SharedLayout, overlaid_layout
from ckgen.spec.gemm.subtile import widest_subtile
from ckgen.spec.gemm.tma_fed import GROUP_WAVES
from ckgen.spec.instance import blocks_that_fit

_TYPES = ("f16", "bf16", "tf32")  # no copy is narrower than a word, and only 16 bits are put together in registers
_LEAST_STAGES, _DEFAULT_STAGES, _MOST_STAGES = 2, 4, 16
_LONGEST_SIDE, _MOST_LINES_OF_K = 256, 2
_WORKING_REGISTERS = 36
_REGISTERS_OF_NEXT_TILE = 16  # that other kernels hold through their epilogue

_KERNEL = Part("gemm/kernel/warpgroup.h", "warpgroup_kernel", "GemmArguments")
_MAIN_LOOP = Part("gemm/mainloop/cpasync.h", "CpAsync")
_STORE = Part("gemm/epilogue/warp_store.h", "WarpStore")


@dataclass(frozen=True, kw_only=True)
class CpAsyncInstance(GemmInstance):
    instruction_template: ClassVar[str] = "wgmma.j2"
    left_from_registers: ClassVar[bool] = False

    @property
    def parts(self) -> Parts:
        return Parts(_KERNEL, BLOCK_SCHEDULERS[self.scheduler].part, _MAIN_LOOP, _STORE)

    @property
    def transposes(self) -> list[bool]:
        """Whether the instruction reads each side across K."""
        return [not self.loads_contiguous_k(each) for each in self.operands]

    @property
    def instruction_width(self) -> int:
        return self.kernel_tile.n * self.products

    @property
    def spare_registers(self) -> int:
        return super().spare_registers + _REGISTERS_OF_NEXT_TILE

    @property
    def subtile_range(self) -> tuple[Grid, Grid]:
        least = Grid(wgmma.WARP_ROWS, 16)  # what stmatrix takes
        return widest_subtile(least, self.wave_tile, wgmma.WARP_ROWS, self.epilogue_sizes), least

    @property
    def constants(self) -> Constants:
        return super().constants | {
            **{"Swapped": False, "LeftFromRegisters": False, "SpareRegisters": self.spare_registers},
            **{"ScratchOffset": self.shared.total - SCRATCH_BYTES, "UsesStmatrix": True},
        }

    def operand_constants(self, operand: Operand) -> Constants:
        own = {"LoadsContiguousK": self.loads_contiguous_k(operand), "LineBytes": LINE_BYTES}
        return super().operand_constants(operand) | own

    def loads_contiguous_k(self, operand: Operand) -> bool:
        """The tf32 instruction cannot read across K, so there the copies transpose."""
        return operand.contiguous_k or operand.stored.bits != 16

    def buffer_bytes(self, operand: Operand) -> int:
        """In whole lines."""
        line = 8 * LINE_BYTES // operand.stored.bits
        rows = operand.rows + (0 if self.loads_contiguous_k(operand) else -operand.rows % line)
        return rows * self.tile.k * operand.stored.bits // 8


def _require_target_and_type(choice: Choice) -> None:
    if not choice.target.has_instruction("wgmma"):
        raise Illegal(
            "pipeline",
            f"pipeline cpasync needs wgmma, which {choice.target} lacks.",
            pipeline=["staged"],
            target=(each for each in TARGETS.values() if each.has_instruction("wgmma")),
        )
    if choice.types.input.name not in _TYPES:
        raise Illegal(
            "dtype",
            f"dtype {choice.types.input}: the cpasync pipeline takes {either(_TYPES)}.",
            pipeline=["wgmma", "staged"],
        )


def _require_tile(choice: Choice) -> None:
    tile, dtype = choice.tile, choice.types.input
    line = LINE_BYTES // dtype.size
    rules.require_multiple(choice, "m", wgmma.LEFT_ROWS, "the height of wgmma")
    rules.require_multiple(choice, "n", 16, "the step of wgmma's width")
    rules.require_multiple(choice, "k", line, f"a {LINE_BYTES}-byte line of {dtype}")
    most = Tile(_LONGEST_SIDE, _LONGEST_SIDE, _MOST_LINES_OF_K * line)
    if any(map(gt, tile, most)):
        raise Illegal(
            "tile", f"tile {tile} is more than cpasync takes, which is {most}.", tile=[Tile(*map(min, tile, most))]
        )
    if choice.products > 1:
        wgmma.require_one_instruction(choice)


def derive(choice: Choice) -> CpAsyncInstance:
    target = choice.target
    _require_target_and_type(choice)
    rules.refuse_pins(choice, "vector", "swizzle", "cluster", "schedule")
    instruction = rules.choose_instruction(choice, ("wgmma",))
    _require_tile(choice)
    grids = [
        Grid(groups * GROUP_WAVES, 1) for groups in (2, 1) if choice.kernel_tile.m % (groups * wgmma.LEFT_ROWS) == 0
    ]
    waves = choice.turned(rules.require_waves_among(choice, choice.waves, grids) if choice.waves else grids[0])
    threads = waves.size * target.family.wave_size
    registers = choice.accumulator_bytes // 4 // threads + _WORKING_REGISTERS
    rules.require_registers(choice, waves, registers, target.family.max_registers)

    stages = _DEFAULT_STAGES if choice.stages is None else choice.stages
    if not _LEAST_STAGES <= stages <= _MOST_STAGES:
        raise Illegal(
            "stages",
            f"stages {stages}: the cpasync pipeline holds {_LEAST_STAGES} to {_MOST_STAGES} tiles.",
            stages=[min(max(_LEAST_STAGES, stages), _MOST_STAGES), None],
        )
    draft = CpAsyncInstance(
        **choice.settled(),
        instruction=instruction,
        waves=waves,
        stages=stages,
        threads=threads,
        scheduler=choice.scheduler or GemmInstance.scheduler,
        shared=SharedLayout(0),
        shared_bytes=0,
        blocks_per_unit=1,
    )
    rules.require_stages_fit(choice, stages, draft.stage_bytes, LINE_BYTES // choice.types.input.size, SCRATCH_BYTES)
    shared = overlaid_layout(draft.buffers, stages, waves.size, TMA_STAGING_BYTES)
    shared = shared._replace(total=shared.total + SCRATCH_BYTES)
    blocks = blocks_that_fit(target, threads, shared.total, registers)
    return replace(draft, shared=shared, shared_bytes=shared.total, blocks_per_unit=blocks)
