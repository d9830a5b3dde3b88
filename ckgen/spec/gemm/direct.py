"""Derivation and legality of the `tiny` and `skinny` pipelines. Their tile is one wave's."""

from dataclasses import dataclass

from ckgen.hardware.instructions import Instruction, fma
from ckgen.spec.fields import Grid, Illegal
from ckgen.spec.gemm import rules
from ckgen.spec.gemm.instance import CHUNK_BYTES, Choice, GemmInstance, LoadTraits
from ckgen.spec.gemm.parts import (
    BLOCK_KERNEL,
    BLOCK_SCHEDULERS,
    DIRECT_STORE,
    STAGED_STORE,
    WAVE_KERNEL,
    WAVE_SCHEDULER,
    Part,
    Parts,
)
from ckgen.spec.gemm.shared import SharedLayout, staging_bytes
from ckgen.spec.instance import blocks_that_fit, register_limit, require_threads

_ADDRESS_REGISTERS = 36
_MOST_TILES = 8  # in the registers of a tiny wave at once


@dataclass(frozen=True, kw_only=True)
class DirectInstance(GemmInstance):
    @property
    def wave_tile(self) -> Grid:
        return Grid(self.kernel_tile.m, self.kernel_tile.n)


@dataclass(frozen=True, kw_only=True)
class TinyInstance(DirectInstance):
    @property
    def parts(self) -> Parts:
        store = DIRECT_STORE if self.instruction.m == 1 else STAGED_STORE  # the lanes of one row are in order already
        return Parts(WAVE_KERNEL, WAVE_SCHEDULER, Part("gemm/mainloop/direct.h", "Direct"), store)

    @property
    def load_traits(self) -> LoadTraits:
        return LoadTraits(gathers_across_k=True)

    @property
    def tiles_per_block(self) -> int:
        return self.waves.size * self.stages


@dataclass(frozen=True, kw_only=True)
class SkinnyInstance(DirectInstance):
    @property
    def parts(self) -> Parts:
        scheduler = BLOCK_SCHEDULERS[self.scheduler].part
        return Parts(BLOCK_KERNEL, scheduler, Part("gemm/mainloop/skinny.h", "Skinny"), DIRECT_STORE)

    @property
    def load_traits(self) -> LoadTraits:
        return LoadTraits(k_tiles_at_once=self.waves.size, gathers_across_k=True)


def _shared_layout(choice: Choice, instruction: Instruction, waves: int) -> SharedLayout:
    tile, acc_size = choice.kernel_tile, choice.types.input.sum.size
    if choice.pipeline == "skinny":
        return SharedLayout(waves * choice.products * instruction.m * tile.n * acc_size)  # a row of instructions each
    staging = staging_bytes(instruction, Grid(tile.m, tile.n), acc_size)
    return SharedLayout(waves * staging, staging_bytes=staging)


def _instruction(choice: Choice) -> Instruction:
    """A tiny tile of one row lays its FMAs along that row, so that no lane idles."""
    if (choice.pipeline, choice.instruction, choice.kernel_tile.m) != ("tiny", "fma", 1):
        return rules.wave_instruction(choice)
    usual, lanes = rules.choose_instruction(choice, ("fma",)), choice.target.family.wave_size
    rules.require_multiple(choice, "n", lanes, "the width of a wave")
    return fma(usual.dtype, lanes, usual.cycles, width=lanes)


def derive(choice: Choice) -> DirectInstance:
    target, tile, dtype = choice.target, choice.kernel_tile, choice.types.input
    rules.refuse_pins(choice, "vector", "swizzle", "cluster", "schedule", "scheduler")
    stages, most = choice.stages or 1, _MOST_TILES if choice.pipeline == "tiny" else 1
    if stages > most:
        raise Illegal(
            "stages", f"stages {stages}: a wave of the {choice.pipeline} pipeline holds at most {most}.", stages=[most]
        )
    instruction = _instruction(choice)
    step = rules.k_step(choice, instruction)
    is_half_step = choice.pipeline == "tiny" and 2 * tile.k == step and tile.k >= max(instruction.k, CHUNK_BYTES)
    rules.require_multiple(
        choice, "k", tile.k if is_half_step else step, f"what one load of {dtype} feeds to {instruction.short_name}"
    )

    # Only their number matters: they do not divide the tile.
    waves = Grid(choice.waves.size if choice.waves else 4 if choice.pipeline == "tiny" else 8, 1)
    threads = require_threads(target, waves)
    registers = choice.accumulator_bytes // target.family.wave_size // 4 + _ADDRESS_REGISTERS
    fragments = tile.m // instruction.m * instruction.lanes.rows_of_a, choice.products * tile.n // instruction.n
    for operand, count in zip(choice.operands, fragments, strict=True):
        # Across K an operand comes element by element, each into a register of its own.
        per_register = 4 if operand.contiguous_k else min(dtype.size, 4)
        registers += count * (2 + max(tile.k // step, 1) * rules.fragment_bytes(choice, instruction) // per_register)
    registers += (stages - 1) * sum(fragments) * tile.k * rules.fragment_bytes(choice, instruction) // (4 * step)
    rules.require_registers(choice, waves, registers, register_limit(target, threads))
    shared = _shared_layout(choice, instruction, waves.size)
    rules.require_exchange_fits(choice, waves, shared.total)
    registers += choice.transform_registers(target.family.wave_size)
    return (TinyInstance if choice.pipeline == "tiny" else SkinnyInstance)(
        **choice.settled(),
        instruction=instruction,
        waves=waves,
        stages=stages,
        threads=threads,
        shared=shared,
        shared_bytes=shared.total,
        blocks_per_unit=blocks_that_fit(target, threads, shared.total, registers),
    )
