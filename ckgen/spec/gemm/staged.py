"""Derivation and legality of the `staged` pipeline."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ckgen.hardware.banks import BANK_BYTES
from ckgen.hardware.instructions import Instruction
from ckgen.integers import ceil_div
from ckgen.spec.fields import Grid, Illegal
from ckgen.spec.gemm import rules
from ckgen.spec.gemm.instance import CHUNK_BYTES, Choice, Constants, GemmInstance, LoadTraits, Operand, Product
from ckgen.spec.gemm.operands import unwidened
from ckgen.spec.gemm.parts import BLOCK_KERNEL, BLOCK_SCHEDULERS, STAGED_STORE, Part, Parts
from ckgen.spec.gemm.shared import SharedLayout, overlaid_layout, staging_bytes
from ckgen.spec.instance import blocks_by_shared_memory, blocks_that_fit, register_limit, require_threads

_ADDRESS_REGISTERS = 44
_SCALE_REGISTERS = 12  # for the scales of the tile in flight, and their addresses
_VECTOR_REGISTERS = 256


@dataclass(frozen=True, kw_only=True)
class StagedInstance(GemmInstance):
    vector: int
    swizzle: bool

    main_loop: ClassVar[Part] = Part("gemm/mainloop/staged.h", "Staged")

    @property
    def parts(self) -> Parts:
        return Parts(BLOCK_KERNEL, BLOCK_SCHEDULERS[self.scheduler].part, self.main_loop, STAGED_STORE)

    @property
    def constants(self) -> Constants:
        own: Constants = {"Swizzle": self.swizzle, "CopiesDirectly": self.copies_directly}
        if any(self.types.scales):
            own["RunRows"] = _run(self, self.instruction, self.kernel_waves).rows
        return super().constants | own

    def operand_constants(self, operand: Operand) -> Constants:
        own = {"Depth": self.transpose_depth(operand), "BankBytes": self.target.banks.count * BANK_BYTES}
        return super().operand_constants(operand) | own | {"Vector": self.vector_of(operand)}

    def vector_of(self, operand: Operand) -> int:
        """In elements as they are stored. Along K, a narrower type too is loaded by whole chunks."""
        return CHUNK_BYTES if operand.is_converted and operand.contiguous_k else self.vector

    def loads_of(self, operand: Operand, depth: int = 1) -> int:
        """By one thread for one tile, in blocks of `depth` lines."""
        elements = operand.rows * self.tile.k * operand.stored.bits // max(operand.stored.bits, 8)
        return operand.buffers * depth * ceil_div(elements, self.vector_of(operand) * depth * self.threads)

    @property
    def copies_directly(self) -> bool:
        """Whether tiles reach shared memory without passing through registers."""
        return False

    @property
    def load_traits(self) -> LoadTraits:
        return LoadTraits(wide_load_alignment=1 if self.target.family.has_unaligned_loads else CHUNK_BYTES)

    def transpose_depth(self, operand: Operand) -> int:
        return transpose_depth(operand, operand.rows * self.tile.k // (self.vector * self.threads))

    @property
    def tiles_per_trip(self) -> int:
        """Of K, in the main loop."""
        return 1

    def pipeline_fields(self) -> dict[str, Any]:
        return {"vector": self.vector, "swizzle": "xor" if self.swizzle else "none"}

    def pipeline_tags(self) -> list[str]:
        is_narrow = self.vector * self.types.input.size < CHUNK_BYTES
        return [f"v{self.vector}"] * is_narrow + ["linear"] * (not self.swizzle)


def transpose_depth(operand: Operand, vectors_per_thread: int) -> int:
    """How many lines of K a thread loads and transposes together: all that leaves no thread idle."""
    if operand.contiguous_k:
        return 1
    size = operand.compute.size
    # Fewer than four bytes would make the writes to shared memory narrower than a bank.
    wanted = min(max(vectors_per_thread, 4 // size, 1), CHUNK_BYTES // size)
    return 1 << wanted.bit_length() - 1


def shared_layout(
    choice: Choice, instruction: Instruction, waves: Grid, stages: int, is_by_stage: bool = True
) -> SharedLayout:
    tile = choice.kernel_tile
    staging = staging_bytes(instruction, Grid(tile.m // waves.m, tile.n // waves.n), choice.types.input.sum.size)
    return overlaid_layout(choice.buffers, stages, waves.size, staging, is_by_stage)


class _Run(NamedTuple):
    """How a wave multiplies one run of K before it scales the sums: see templates/gemm/mainloop/staged.h."""

    held_bytes: int  # by a lane, beyond what a plain loop holds
    rows: int  # that it sums at once


def _run(product: Product, instruction: Instruction, waves: Grid) -> _Run:
    """Either all its rows, or one instruction's at a time with B's fragments kept: whichever holds less."""
    tile, types = product.kernel_tile, product.types
    rows, across = tile.m // waves.m, product.products * tile.n // waves.n // instruction.n
    if types.feeds_scales:
        return _Run(4 * (rows // instruction.m + across), rows)
    steps = min(tile.k, *(each.k for each in types.scales if each)) // rules.k_step(product, instruction)
    of_columns = 4 * across * instruction.columns.count
    of_row = instruction.rows.count * (of_columns + 4 * bool(types.scales.a))  # the sums and A's scales
    fragments = (steps - 1) * (across + instruction.lanes.rows_of_a) * rules.fragment_bytes(product, instruction)
    # The next row's sums are under way while one's are scaled.
    by_row = _Run(of_columns + 2 * of_row + fragments, instruction.m)
    return min(_Run(of_columns + rows // instruction.m * of_row, rows), by_row)


def _registers(choice: Choice, instruction: Instruction, waves: Grid) -> int:
    tile, threads = choice.kernel_tile, waves.size * choice.target.family.wave_size
    accumulators = choice.accumulator_bytes // threads
    fragments = choice.products * tile.n // waves.n // instruction.n + 2 * instruction.lanes.rows_of_a
    operands = choice.stage_bytes // threads + fragments * rules.fragment_bytes(choice, instruction)
    if any(choice.types.scales):
        operands += _run(choice, instruction, waves).held_bytes + 4 * _SCALE_REGISTERS
    return (accumulators + operands) // 4 + _ADDRESS_REGISTERS


def dividing_waves(choice: Choice, instruction: Instruction) -> list[Grid]:
    """The kernel's wave grids that divide the tile, best first."""
    tile, family = choice.kernel_tile, choice.target.family
    down = [m for m in range(1, 17) if tile.m % (m * instruction.m) == 0]
    across = [n for n in range(1, 17) if tile.n % (n * instruction.n) == 0]

    def rank(waves: Grid) -> tuple[object, ...]:
        threads = waves.size * family.wave_size
        limit = min(_VECTOR_REGISTERS, register_limit(choice.target, threads))
        excess = max(0, _registers(choice, instruction, waves) - limit)
        # The fewest waves that fill the SIMDs, then the squarest share: both save reads of shared memory.
        rows_read = tile.m // waves.m + choice.products * tile.n // waves.n
        return (excess, waves.size % 4 != 0, abs(waves.size - 4), rows_read, waves.m)

    return sorted((Grid(m, n) for m in down for n in across if m * n <= 16), key=rank)


def _waves(choice: Choice, instruction: Instruction) -> Grid:
    if choice.waves is None:
        return dividing_waves(choice, instruction)[0]
    tile, waves = choice.kernel_tile, choice.turned(choice.waves)
    if tile.m % (waves.m * instruction.m) or tile.n % (waves.n * instruction.n):
        raise Illegal(
            "waves",
            f"waves {choice.waves} do not divide tile {choice.tile} into whole {instruction.m}x{instruction.n} "
            f"instructions on {choice.target}.",
            waves=map(choice.turned, dividing_waves(choice, instruction)),
        )
    return waves


def _vector(choice: Choice) -> int:
    widest = CHUNK_BYTES // choice.types.input.size
    converts = any(each.is_converted or each.stored.bits == 4 for each in choice.operands)
    legal = [width for width in (1, 2, 4, 8, 16) if width == widest or (width < widest and not converts)]
    vector = choice.vector or widest
    if vector not in legal:
        raise Illegal("vector", f"vector {vector} is no width of a {choice.types.input} load.", vector=legal)
    for axis, operand in zip("mn", choice.operands, strict=True):
        if not operand.contiguous_k:
            rules.require_multiple(choice, axis, vector, "the width of a load")
        elif operand.is_converted:
            rules.require_multiple(choice, "k", 8 * CHUNK_BYTES // operand.stored.bits, f"a load of {operand.stored}")
    return vector


def derive(choice: Choice) -> StagedInstance:
    choice, target = unwidened(choice), choice.target
    rules.refuse_pins(choice, "cluster", "schedule")
    instruction = rules.wave_instruction(choice)
    step = rules.require_whole_steps(choice, instruction)
    block = min((each.k for each in choice.types.scales if each), default=step)
    if block % step and not instruction.takes_scales:
        raise Illegal(
            "instruction",
            f"instruction {instruction.short_name} reads {step} of K at once, and a scale is for {block}.",
            instruction=[None],
        )
    if choice.stages not in (None, 1, 2):
        raise Illegal("stages", f"stages {choice.stages}: the staged pipeline has one buffer or two.", stages=(1, 2))
    # A second buffer saves a barrier, but not at the price of a second block on the compute unit. A register
    # file as large as RDNA's holds a third, and one buffer lets the loop run with no address arithmetic.
    room = target.shared_bytes // (4 if target.register_file >= 4 * target.family.max_registers else 2)
    stages = choice.stages or (2 if 2 * choice.stage_bytes <= room else 1)
    rules.require_stages_fit(choice, stages, choice.stage_bytes, step)

    waves = _waves(choice, instruction)
    threads = require_threads(target, choice.turned(waves))
    registers = _registers(choice, instruction, waves)
    rules.require_registers(choice, choice.turned(waves), registers, register_limit(target, threads))
    shared = shared_layout(choice, instruction, waves, stages)
    blocks = blocks_that_fit(target, threads, shared.total, registers + choice.transform_registers(threads))
    if any(choice.types.scales) and target.family.max_registers > _VECTOR_REGISTERS >= registers:
        # With a SIMD to itself, a wave gets its sums in accumulation registers, and must copy them out to scale them.
        sharing = -(-2 * target.family.simds // waves.size)
        blocks = max(blocks, min(sharing, blocks_by_shared_memory(target, shared.total)))
    return StagedInstance(
        **choice.settled(),
        instruction=instruction,
        waves=choice.turned(waves),
        stages=stages,
        vector=_vector(choice),
        swizzle=choice.swizzle != "none",
        threads=threads,
        scheduler=choice.scheduler or GemmInstance.scheduler,
        shared=shared,
        shared_bytes=shared.total,
        blocks_per_unit=blocks,
    )
