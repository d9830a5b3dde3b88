"""An instance that quantises activations."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ckgen.hardware.dtypes import DType
from ckgen.spec.fields import Grid
from ckgen.spec.instance import Instance, Signature

BLOCK = 128
_LANES_IN_BLOCK = 8
_LARGEST = {"f8e4m3": 448, "f8e4m3fnuz": 240, "f8e5m2": 57_344, "f8e5m2fnuz": 57_344}


@dataclass(frozen=True, kw_only=True)
class QuantizeInstance(Instance):
    """It has an entry point for each size of team: see abi/quantize_arguments.h."""

    template: ClassVar[str] = "quantize.hip.j2"
    pipeline: str = "segments"
    layout: str = "any"
    blocks_per_unit: int = 1
    dtype: DType
    output: DType

    @property
    def op(self) -> str:
        return "quantize"

    @property
    def tile(self) -> Grid:
        """What one block of threads takes, in blocks of 1×128."""
        return Grid(self.threads // _LANES_IN_BLOCK, BLOCK)

    @property
    def largest_output(self) -> int:
        return _LARGEST[self.output.name]

    @property
    def signature(self) -> Signature:
        return Signature(self.dtype, self.output)

    @property
    def name(self) -> str:
        return f"{self.op}_{self.dtype}_{self.output}_{self.pipeline}_t{self.threads}_{self.target}"

    @property
    def entries(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{team}" for team in ("lanes", "wave", "block"))

    def as_spec(self) -> dict[str, Any]:
        types = {"dtype": self.dtype.name, "out_dtype": self.output.name}
        return {"op": self.op, "target": self.target.name, **types, "threads": self.threads}
