"""Derivation and legality of the `pingpong` pipeline."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ckgen.errors import either
from ckgen.hardware.instructions import Instruction
from ckgen.spec.fields import Grid, Illegal, nearest_first
from ckgen.spec.gemm import rules
from ckgen.spec.gemm.instance import CHUNK_BYTES, Choice, GemmInstance, LoadTraits
from ckgen.spec.gemm.parts import Part
from ckgen.spec.gemm.staged import StagedInstance, shared_layout
from ckgen.spec.instance import register_limit

_SIDES = (64, 128, 256)
_ROW_BYTES = (64, 128, 256)
_WAVES = (Grid(2, 2), Grid(2, 4), Grid(4, 2))
_SIDE_OF_INSTRUCTION = 16
_ADDRESS_REGISTERS = 40


@dataclass(frozen=True, kw_only=True)
class PingpongInstance(StagedInstance):
    """With one stage, tiles travel through registers. With two, they are copied straight to shared memory."""

    main_loop: ClassVar[Part] = Part("gemm/mainloop/pingpong.h", "Pingpong")

    @property
    def copies_directly(self) -> bool:
        return self.stages == 2

    @property
    def load_traits(self) -> LoadTraits:
        # Two blocks of four waves alternate only by chance, and a deposit from registers interrupts the products.
        share = (1 if self.waves.size == 8 else 0.9) * (1 if self.copies_directly else 0.95)
        alignment = 4 if self.copies_directly else 1
        return LoadTraits(share, k_tiles_at_once=self.stages, wide_load_alignment=1, prefetch_alignment=alignment)

    def pipeline_fields(self) -> dict[str, Any]:
        return {}


def _instruction(choice: Choice) -> Instruction:
    dtype, target = choice.types.input, choice.target
    rules.require_mfma(choice)
    if dtype.size > 2:
        raise Illegal("dtype", f"dtype {dtype}: the pingpong pipeline takes 8 and 16 bits.", pipeline=["staged"])
    instruction = rules.choose_instruction(choice, ("mfma",))
    if instruction.m != _SIDE_OF_INSTRUCTION:
        raise Illegal(
            "instruction",
            f"instruction {choice.instruction}: the pingpong pipeline takes 16x16 instructions.",
            instruction=[target.instructions_for(dtype)[0].short_name],
            pipeline=["staged"],
        )
    return instruction


def _require_tile(choice: Choice) -> None:
    depths = [size // choice.types.input.size for size in _ROW_BYTES]
    for axis, extent, legal in zip("mnk", choice.tile, (_SIDES, _SIDES, depths), strict=True):
        if extent not in legal:
            raise Illegal(
                "tile",
                f"tile {choice.tile}: {axis.upper()} = {extent}, and the pingpong pipeline takes {either(legal)} for "
                f"{choice.types.input}.",
                tile=(choice.tile._replace(**{axis: size}) for size in nearest_first(extent, legal)[:2]),
                pipeline=["staged"],
            )


def _stages(choice: Choice) -> int:
    target = choice.target
    legal = (1, 2) if target.copies_to_shared else (1,)
    if choice.stages not in (None, *legal):
        raise Illegal("stages", f"stages {choice.stages} is not what pingpong has on {target}.", stages=legal)
    return choice.stages or legal[-1]


def _waves(choice: Choice) -> Grid:
    tile = choice.kernel_tile
    row_bytes = tile.k * choice.types.input.size
    # A wave has two halves of rows, and every lane carries a chunk of each operand.
    legal = [
        waves
        for waves in _WAVES
        if tile.m >= 2 * _SIDE_OF_INSTRUCTION * waves.m
        and min(tile.m, tile.n) * row_bytes >= waves.size * choice.target.family.wave_size * CHUNK_BYTES
    ]
    if choice.waves is None:
        columns = choice.products * tile.n
        wanted = 8 if tile.m * columns > 128 * 128 else 4
        return min(legal, key=lambda waves: (waves.size != wanted, tile.m // waves.m + columns // waves.n))
    return rules.require_waves_among(choice, choice.waves, legal)


def _registers(choice: Choice, instruction: Instruction, waves: Grid, stages: int) -> int:
    tile, threads = choice.kernel_tile, waves.size * choice.target.family.wave_size
    down, across = tile.m // waves.m // instruction.m, choice.products * tile.n // waves.n // instruction.n
    per_fragment = rules.fragment_bytes(choice, instruction) // 4
    # Even a direct copy's tail of K goes through registers.
    carried = choice.stage_bytes // threads // 4
    if instruction.k == tile.k == 128 and down % 4 == 0:
        # In quarters. No fragment is live while that tail passes.
        fragments = per_fragment * (down // 2 + across)
        operands = max(fragments, carried) if stages == 2 else fragments + carried
    else:
        operands = per_fragment * max(down + across, down // 2 + 2 * across) + carried
    return 4 * down * across + operands + _ADDRESS_REGISTERS


def derive(choice: Choice) -> PingpongInstance:
    instruction = _instruction(choice)
    rules.refuse_pins(choice, "cluster", "schedule", "vector", "swizzle")
    _require_tile(choice)
    step = rules.require_whole_steps(choice, instruction)
    target, stages, waves = choice.target, _stages(choice), _waves(choice)
    rules.require_stages_fit(choice, stages, choice.stage_bytes, step)
    shared = shared_layout(choice, instruction, waves, stages, is_by_stage=False)

    threads = waves.size * target.family.wave_size
    registers = _registers(choice, instruction, waves, stages)
    # Two waves share each SIMD, of one block or of two.
    rules.require_registers(
        choice, choice.turned(waves), registers, register_limit(target, 8 * target.family.wave_size)
    )
    return PingpongInstance(
        **choice.settled(),
        instruction=instruction,
        waves=choice.turned(waves),
        stages=stages,
        vector=CHUNK_BYTES // choice.types.input.size,
        swizzle=True,
        threads=threads,
        scheduler=choice.scheduler or GemmInstance.scheduler,
        shared=shared,
        shared_bytes=shared.total,
        blocks_per_unit=min(8 // waves.size, target.shared_bytes // shared.total),
    )
