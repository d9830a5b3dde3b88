"""What the readers give: one of CK's instances, in a spec's terms."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.instructions import Instruction
from ckgen.hardware.targets import Target
from ckgen.spec.fields import Grid, Tile
from ckgen.spec.gemm.operands import compute_type
from ckgen.spec.gemm.transform import Transform
from ckgen.spec.gemm.types import Scales
from ckgen.spec.reader import Place

# CK's main loops, by how they hide a load: behind one product, behind several, or with a second LDS buffer.
Loop = Literal["plain", "prefetching", "double-buffered"]


class Multiply(NamedTuple):
    """The instruction that a row asks for."""

    kind: str  # mfma, wmma, dpp or fma
    m: int = 0
    n: int = 0
    k: int = 0  # that whole instructions must add up to, where the row says

    def __str__(self) -> str:
        return self.kind + "x".join(str(size) for size in self[1:] if size)

    def instructions(self, dtype: DType, target: Target) -> list[Instruction]:
        """The deepest first, which is the one that CK takes."""
        return [
            each
            for each in target.instructions_for(dtype)
            if each.kind == self.kind and (self.m, self.n) in ((0, 0), (each.m, each.n)) and self.k % each.k == 0
        ]


@dataclass(frozen=True, kw_only=True)
class Row:
    input: DType
    narrow_b: DType | None = None  # widened to `input` as it is loaded
    output: DType
    d: tuple[DType, ...] = ()
    accumulator: DType
    layout: str
    epilogue: str = "acc"
    transform: Transform = field(default_factory=Transform)
    tile: Tile
    multiply: Multiply
    waves: Grid
    loop: Loop = "plain"
    is_persistent: bool = False
    # One point of a search space, whose neighbours are rows too. It is taken as it is, or not at all.
    is_combination: bool = False
    changes: tuple[str, ...] = ()  # that reading it took


class Entry(NamedTuple):
    place: Place
    row: Row | str  # or why it cannot be said in a spec


class LeftOut(Exception):
    """A row that no spec can say. The message is the reason."""


def fp8_of(name: str, target: Target) -> DType:
    """CK's `f8` and `bf8` are whichever encoding the GPU has."""
    return DTYPES[{"f8": "f8e4m3", "bf8": "f8e5m2"}[name] + "fnuz" * target.fp8_is_fnuz]


def why_unpaired(a: DType, b: DType) -> str | None:
    if a == b or (b.bits == 8 and compute_type(a, b, Scales()) == a):
        return None
    return f"A is {a} and B is {b}. A spec gives them one type, or a B of 8 bits under an A of 16."
