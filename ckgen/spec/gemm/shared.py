"""A GEMM kernel's shared memory. The kernels take every offset from here."""

from collections.abc import Sequence
from typing import NamedTuple

from ckgen.hardware.instructions import Instruction
from ckgen.spec.fields import Grid

LINE_BYTES = 128  # of the banks, and of TMA's widest swizzle
BARRIER_BYTES = 16  # a full and an empty mbarrier, for each stage
TMA_STAGING_BYTES = 4096  # two buffers of 16 lines, for each consumer wave
SCRATCH_BYTES = 16  # for copies that only serve to fill the L1 cache
_STAGED_ROWS = 16


class Tiles(NamedTuple):
    """One operand's. Buffer i of stage s starts at `offset + i * buffer_pitch + s * stage_pitch`."""

    offset: int
    buffer_pitch: int
    stage_pitch: int


class SharedLayout(NamedTuple):
    total: int
    operands: tuple[Tiles, ...] = ()
    staging_offset: int = 0
    staging_bytes: int = 0  # for each wave's epilogue
    barrier_offset: int = 0


Buffers = Sequence[tuple[int, int]]  # for A, B and any scales: how many a stage has, and the bytes of each


def power_of_two_above(value: int) -> int:
    """Or equal to it."""
    return 1 << (value - 1).bit_length()


def staged_rows(instruction: Instruction, wave_rows: int) -> int:
    return max(instruction.m, min(_STAGED_ROWS, power_of_two_above(wave_rows)))


def staging_bytes(instruction: Instruction, wave_tile: Grid, acc_size: int) -> int:
    """For a subtile of any output type, none of which is wider than the accumulators."""
    return staged_rows(instruction, wave_tile.m) * min(LINE_BYTES, power_of_two_above(wave_tile.n) * acc_size)


def _stage_by_stage(buffers: Buffers) -> tuple[Tiles, ...]:
    (a_count, a_bytes), (_, b_bytes), *_ = buffers
    pitch = sum(count * size for count, size in buffers)
    return Tiles(0, a_bytes, pitch), Tiles(a_count * a_bytes, b_bytes, pitch)


def overlaid_layout(buffers: Buffers, stages: int, waves: int, staging: int, is_by_stage: bool = True) -> SharedLayout:
    """The staging lies over the stages, which are idle by the time of the epilogue.

    by stage:    │ A B │ A B │
    otherwise:   │ A A │ B B │, where one XOR switches between a buffer's two stages
    """
    operands = _stage_by_stage(buffers)
    total = max(stages * operands[0].stage_pitch, waves * staging)
    if not is_by_stage:
        operands = tuple(
            Tiles(stages * each.offset, stages * each.buffer_pitch, each.buffer_pitch) for each in operands
        )
    return SharedLayout(total, operands, 0, staging)


def ring_layout(buffers: Buffers, stages: int, consumer_waves: int, wave_staging: int, lap_bytes: int) -> SharedLayout:
    """│ A B │ A B │ … │ scales by lap │ each consumer wave's staging │ each stage's mbarriers │ scratch │"""
    operands = _stage_by_stage(buffers)
    staging = stages * operands[0].stage_pitch + lap_bytes
    barriers = staging + consumer_waves * wave_staging
    return SharedLayout(barriers + stages * BARRIER_BYTES + SCRATCH_BYTES, operands, staging, wave_staging, barriers)
