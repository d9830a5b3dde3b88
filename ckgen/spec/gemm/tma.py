"""Derivation and legality of the `tma` pipeline: f32 and f64 from registers, fed as wgmma is."""

from dataclasses import dataclass

from ckgen.errors import either
from ckgen.spec.fields import Grid, Illegal
from ckgen.spec.gemm import rules, tma_fed
from ckgen.spec.gemm.instance import Choice, Operand
from ckgen.spec.gemm.parts import CLUSTER_SCHEDULER, TMA_STORE, WARP_SPECIALIZED_KERNEL, Part, Parts
from ckgen.spec.gemm.shared import LINE_BYTES
from ckgen.spec.gemm.tma_fed import GROUP_WAVES, TmaFedInstance

_KINDS = {"f32": "fma", "f64": "mma"}
_WORKING_REGISTERS = 80  # fragments and addresses
_MOST_ACCUMULATORS_BESIDE_B = 96
_LEAST_ROWS = 16  # of a wave
_MOST_LINES = 4  # across a wave's tile


@dataclass(frozen=True, kw_only=True)
class TmaInstance(TmaFedInstance):
    @property
    def parts(self) -> Parts:
        return Parts(WARP_SPECIALIZED_KERNEL, CLUSTER_SCHEDULER, Part("gemm/mainloop/tma.h", "Tma"), TMA_STORE)

    @property
    def subtile_range(self) -> tuple[Grid, Grid]:
        """Interleaved fragments span this much."""
        only = Grid(_LEAST_ROWS, LINE_BYTES // self.types.input.size)
        return only, only

    @property
    def takes_unaligned(self) -> bool:
        return self.cluster.size == 1 and not self._transposes_b and not self.groups_along

    @property
    def _acc_registers(self) -> int:
        lanes = self.waves.size * self.target.family.wave_size
        return self.tile.m * self.tile.n * self.types.input.size // 4 // lanes

    @property
    def needed_registers(self) -> int:
        return self._acc_registers + _WORKING_REGISTERS

    @property
    def _transposes_b(self) -> bool:
        """FMA holds four steps of an operand with K contiguous. Beside many accumulators, there is no room for B's."""
        is_crowded = self.instruction.kind == "fma" and self._acc_registers > _MOST_ACCUMULATORS_BESIDE_B
        return is_crowded and self.operands[1].contiguous_k

    def loads_contiguous_k(self, operand: Operand) -> bool:
        return operand.contiguous_k and not (operand.name == "B" and self._transposes_b)


def derive(choice: Choice) -> TmaInstance:
    tile, dtype = choice.kernel_tile, choice.types.input
    tma_fed.require_tma(choice)
    if dtype.name not in _KINDS:
        raise Illegal("pipeline", f"pipeline tma is for f32 and f64, not {dtype}.", pipeline=["wgmma", "staged"])
    if choice.products > 1:
        raise Illegal("epilogue", "epilogue: the tma pipeline has no acc2.", pipeline=["staged"])
    instruction = rules.choose_instruction(choice, (_KINDS[dtype.name],))
    tma_fed.require_boxes(choice)
    line = LINE_BYTES // dtype.size
    counts = [GROUP_WAVES] if choice.schedule == "pingpong" else [2 * GROUP_WAVES, GROUP_WAVES]
    grids = [
        Grid(down, count // down)
        for count in counts
        for down in (8, 4, 2, 1)
        if down <= count
        and tile.m % (down * line if down > 1 else _LEAST_ROWS) == 0
        and tile.n % (count // down * line) == 0
        if tile.n <= count // down * line * _MOST_LINES
    ]
    if not grids:
        raise Illegal(
            "tile",
            f"tile {choice.tile} does not divide among {either(counts)} waves into multiples of {line}x{line}, "
            f"or side by side into multiples of {_LEAST_ROWS}x{line}.",
            tile=(choice.tile._replace(m=side, n=side) for side in (4 * line, 2 * line)),
        )
    # The most waves, then the share that takes the fewest reads of shared memory.
    grids.sort(key=lambda grid: (-grid.size, tile.m // grid.m / instruction.m + tile.n // grid.n / instruction.n))
    return tma_fed.derive(TmaInstance, choice, instruction, [choice.turned(grid) for grid in grids])
