"""What the readers give: one of CK's instances, in a spec's terms."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.targets import Target
from ckgen.spec.fields import Grid, Tile
from ckgen.spec.reader import Place

MAX_ROWS = 100_000
# CK's main loops, by how they hide a load: behind one product, behind several, or with a second LDS buffer.
Loop = Literal["plain", "prefetching", "double-buffered"]


@dataclass(frozen=True, kw_only=True)
class Row:
    input: DType
    output: DType
    d: tuple[DType, ...] = ()
    accumulator: DType
    layout: str
    epilogue: str = "acc"
    tile: Tile
    unit: str  # mfma, wmma, dpp or fma
    shape: Grid  # of one instruction
    depth: int = 0  # the K that whole instructions must add up to, where the row says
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
