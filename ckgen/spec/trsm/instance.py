"""A TRSM instance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from ckgen.hardware.dtypes import DType
from ckgen.spec.fields import Grid
from ckgen.spec.gemm.staged import StagedInstance
from ckgen.spec.instance import Instance, Signature


@dataclass(frozen=True, kw_only=True)
class TrsmInstance(Instance):
    """It takes all 16 variants, with an entry point for each memory order of A and B."""

    template: ClassVar[str] = "trsm.hip.j2"
    ORDERS: ClassVar[tuple[str, ...]] = ("rr", "rc", "cr", "cc")
    layout: str = "any"
    dtype: DType
    tile: Grid  # rows by right-hand sides
    waves: Grid
    columns_per_lane: int = 1  # in substitution
    update: StagedInstance | None = None  # panel: the GEMM whose main loop takes off the known rows

    @property
    def op(self) -> str:
        return "trsm"

    @property
    def tiles_per_block(self) -> int:
        return self.threads // self.tile.n if self.pipeline == "tiny" else 1

    @property
    def signature(self) -> Signature:
        return Signature(self.dtype, self.dtype)

    @property
    def entries(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{ending}" for ending in self.ORDERS + (("identity",) if self.update else ()))

    @property
    def _full_tile(self) -> str:
        return str(self.update.tile if self.update else self.tile)

    @cached_property
    def name(self) -> str:
        words = [self.op, self.dtype, self.pipeline, self._full_tile, f"w{self.waves}"]
        words += [self.update.instruction.short_name] if self.update else []
        return "_".join(map(str, (*words, self.target)))

    def as_spec(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "target": self.target.name,
            "dtype": self.dtype.name,
            "pipeline": self.pipeline,
            "tile": self._full_tile,
            "waves": str(self.waves),
            **({"instruction": self.update.instruction.name} if self.update else {}),
        }
