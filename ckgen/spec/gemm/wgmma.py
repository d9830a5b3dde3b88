"""Derivation and legality of the `wgmma` pipeline."""

from dataclasses import dataclass
from typing import ClassVar

from ckgen.hardware.dtypes import FP4
from ckgen.spec.fields import Grid, Illegal
from ckgen.spec.gemm import rules, tma_fed
from ckgen.spec.gemm.instance import Choice, Constants, Operand, Product
from ckgen.spec.gemm.parts import CLUSTER_SCHEDULER, DIRECT_STORE, TMA_STORE, WARP_SPECIALIZED_KERNEL, Part, Parts
from ckgen.spec.gemm.shared import LINE_BYTES, power_of_two_above
from ckgen.spec.gemm.subtile import widest_subtile
from ckgen.spec.gemm.tma_fed import GROUP_WAVES, TmaFedInstance
from ckgen.spec.gemm.types import BY_ROW, MX
from ckgen.spec.instance import register_limit

LEFT_ROWS, WARP_ROWS = 64, 16  # of one instruction
_WIDEST = 256
_WORKING_REGISTERS = 40
_MOST_GATHERED_SCALES = 128
_MOST_VALUES = {1: 176, 2: 176, 3: 104}  # in a lane, by the number of consumer warpgroups
_REGISTERS_BESIDE_INSTRUCTION = 32
_DEEP_RING = 4  # stages that hide the latency of memory, though a warpgroup that reads ahead holds two
_TALL_ROWS = 192  # with fewer, a ring has room for more than a lap's stages
_SPARE_WORKING_REGISTERS = 8  # that the main loop does without, and does not spill


def _reads_b_into_registers(product: Product) -> bool:
    """Saves the repack of a row-major B in tf32."""
    a, b = product.operands
    return product.types.input.name == "tf32" and a.contiguous_k and not b.contiguous_k and b.rows % LEFT_ROWS == 0


def _is_swapped(product: Product) -> bool:
    return (
        product.kernel_tile.m % LEFT_ROWS != 0 or _reads_b_into_registers(product) or product.operands[1].is_converted
    )


@dataclass(frozen=True, kw_only=True)
class WgmmaInstance(TmaFedInstance):
    instruction_template: ClassVar[str] = "wgmma.j2"

    @property
    def parts(self) -> Parts:
        # A warp's columns have gaps where B comes from registers.
        store = DIRECT_STORE if _reads_b_into_registers(self) else TMA_STORE
        return Parts(WARP_SPECIALIZED_KERNEL, CLUSTER_SCHEDULER, Part("gemm/mainloop/wgmma.h", "Wgmma"), store)

    @property
    def is_swapped(self) -> bool:
        """Whether B is the instruction's left operand, so that a short M can be the instruction's N."""
        return _is_swapped(self)

    @property
    def left_from_registers(self) -> bool:
        if self.is_swapped or self.types.input.name != "tf32":
            return _reads_b_into_registers(self) or self.operands[1].is_converted
        # It saves the repack of a column-major A, where the registers have room for a stage of it.
        values = (
            (self.accumulator_bytes + 4 * self.kernel_tile.m * self.tile.k)
            // 4
            // (self.waves.size * self.target.family.wave_size)
        )
        return not self.operands[0].contiguous_k and values <= _MOST_VALUES[self.groups]

    @property
    def sides(self) -> tuple[Operand, Operand]:
        """The instruction's left and right operands."""
        a, b = self.operands
        return (b, a) if self.is_swapped else (a, b)

    @property
    def transposes(self) -> list[bool]:
        """Whether the instruction reads each side across K."""
        return [side.stored.bits == 16 and not side.contiguous_k for side in self.sides]

    @property
    def instruction_width(self) -> int:
        return self.sides[1].rows * self.sides[1].buffers

    @property
    def _run_registers(self) -> int:
        """For the scales and the converted weights of one instruction, over one block of K."""
        depth = min([self.tile.k, *(each.k for each in self.types.scales if each)])
        scales = self.instruction_width // 4 if (right := self.sides[1].scale) and right.rows == 1 else 0
        return scales + depth // 4 * self.operands[1].is_converted

    @property
    def needed_registers(self) -> int:
        count = self.accumulator_bytes // 4 // (self.waves.size * self.target.family.wave_size)
        if scales := any(self.types.scales):
            count += self._run_registers
        elif self.operands[1].is_converted:
            count += 2 * count // self.instruction_width * self.tile.k // 4
        elif self.left_from_registers:
            count += count // self.instruction_width * self.tile.k
        # Sums that are promoted or scaled have registers of their own.
        return count + (self.instruction_width // 2 if self.instruction.sum_bits or scales else 0) + _WORKING_REGISTERS

    @property
    def reads_ahead(self) -> bool:
        """See templates/gemm/mainloop/wgmma_runs.h. A narrow instruction is bound by memory, and gains nothing."""
        is_converted = self.operands[1].is_converted
        is_wide = self.instruction_width >= (LEFT_ROWS if is_converted else 2 * LEFT_ROWS)
        registers = self.needed_registers + self._run_registers - _SPARE_WORKING_REGISTERS
        return is_wide and self.stages >= _DEEP_RING and registers <= self.lane_registers

    @property
    def wants_scales_by_lap(self) -> bool:
        a = self.operands[0]
        is_tall = a.rows >= _TALL_ROWS and not self.is_swapped and not self.gathers
        return is_tall and a.scale == BY_ROW and self.tile.k == BY_ROW.k

    @property
    def short_rows(self) -> int:
        idles_a_group = not self.is_swapped and self.waves.size == 2 * GROUP_WAVES and self.kernel_cluster.m == 1
        return self.tile.m // 2 if self.cuts_rows and idles_a_group else 0

    @property
    def uses_stmatrix(self) -> bool:
        return not self.is_swapped

    @property
    def subtile_range(self) -> tuple[Grid, Grid]:
        if not self.is_swapped:
            least = Grid(WARP_ROWS, 16)  # what stmatrix takes
            line = self.shared.staging_bytes // 2 // WARP_ROWS
            return widest_subtile(least, self.wave_tile, WARP_ROWS, self.epilogue_sizes, line), least
        in_buffer = self.shared.staging_bytes // 2 // (WARP_ROWS * max(self.epilogue_sizes))
        rows = min(LEFT_ROWS, in_buffer, power_of_two_above(self.wave_tile.m))
        return Grid(rows, WARP_ROWS), Grid(self.instruction.n, WARP_ROWS)

    @property
    def constants(self) -> Constants:
        own = {"Swapped": self.is_swapped, "LeftFromRegisters": self.left_from_registers}
        return super().constants | own | {"ReadsAhead": self.reads_ahead}

    def loads_contiguous_k(self, operand: Operand) -> bool:
        # Only the 16-bit instructions can read a tile across K by themselves.
        is_in_registers = self.left_from_registers and operand == self.sides[0]
        return operand.contiguous_k or operand.is_converted or not (self.types.input.size == 2 or is_in_registers)


def _wave_grids(choice: Choice) -> list[Grid]:
    tile = choice.kernel_tile
    layers = (tile.n if _is_swapped(choice) else tile.m) // LEFT_ROWS
    groups = [1] if choice.schedule == "pingpong" else [count for count in (2, 3, 1) if layers % count == 0]
    counts = (GROUP_WAVES * count for count in groups)
    return [choice.turned(Grid(1, count) if _is_swapped(choice) else Grid(count, 1)) for count in counts]


def require_one_instruction(choice: Choice) -> None:
    """For both products, whose tiles of B must then follow each other with no gap."""
    tile, b = choice.tile, choice.operands[1]
    if b.stored.bits == 16 and not b.contiguous_k:
        rules.require_multiple(choice, "n", 8 * LINE_BYTES // b.stored.bits, "a line of a row-major b beside b2")
    if b.buffers * b.rows > _WIDEST:
        raise Illegal(
            "tile",
            f"tile {tile}: with acc2, one wgmma takes N twice, and is at most {_WIDEST} wide.",
            tile=[tile._replace(n=_WIDEST // b.buffers)],
        )


def _require_operands(choice: Choice) -> None:
    (a, b), scales = choice.operands, choice.types.scales
    if a.is_converted or (any(scales) and a.stored.bits > 16) or scales.a == MX or (scales.b == MX and b.stored != FP4):
        raise Illegal(
            "pipeline", f"pipeline wgmma does not take {choice.types} with scales {scales}.", pipeline=["staged"]
        )
    if choice.gathers and scales.a and a.rows > _MOST_GATHERED_SCALES:
        rule = f"tile {choice.tile}: the producer has the registers to gather {_MOST_GATHERED_SCALES} rows with scales."
        raise Illegal("tile", rule, tile=[choice.tile._replace(m=_MOST_GATHERED_SCALES)])
    if b.is_converted:
        rules.require_multiple(choice, "n", LEFT_ROWS, "the height of wgmma, whose left operand a narrower b is")
        rules.require_multiple(choice, "k", 4 * LINE_BYTES // b.stored.bits, f"half a line of {b.stored}")


def derive(choice: Choice) -> WgmmaInstance:
    tile = choice.kernel_tile
    tma_fed.require_tma(choice)
    instruction = rules.choose_instruction(choice, ("wgmma",))
    _require_operands(choice)
    if tile.n % LEFT_ROWS:
        rules.require_multiple(choice, "m", LEFT_ROWS, "the height of wgmma")
    if tile.m != 8:
        rules.require_multiple(choice, "m" if _is_swapped(choice) else "n", 16, "the step of wgmma's width")
    tma_fed.require_boxes(choice)
    if choice.products > 1 and not _is_swapped(choice):
        require_one_instruction(choice)
    instance = tma_fed.derive(WgmmaInstance, choice, instruction, _wave_grids(choice))
    # The assembler fits one instruction into the registers that a block starts with, before any are moved.
    starting = register_limit(choice.target, instance.threads)
    if instance.instruction_width // 2 + _REGISTERS_BESIDE_INSTRUCTION > starting:
        widest = 2 * (starting - _REGISTERS_BESIDE_INSTRUCTION)
        raise Illegal(
            "tile",
            f"tile {choice.tile} on {instance.waves} waves needs a wgmma {instance.instruction_width} wide, and "
            f"{instance.threads} threads have the registers for {widest}.",
            tile=[choice.tile._replace(m=min(choice.tile.m, widest), n=min(choice.tile.n, widest))],
        )
    return instance
