"""What every operation's instance has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from ckgen.hardware.dtypes import DType
from ckgen.hardware.targets import MAX_THREADS, Target
from ckgen.integers import ceil_div
from ckgen.spec.fields import Grid, Illegal, halved
from ckgen.spec.reader import Place


class Signature(NamedTuple):
    """What an instance computes. Those of one operation and signature compete for a call, and share tuning keys."""

    input: DType
    output: DType
    d: tuple[DType, ...] = ()
    epilogue: str = ""
    output2: DType | None = None
    has_b2: bool = False
    grouping: tuple[str, ...] = ()  # the axis of the groups, and the index
    quantization: str = ""
    transform: tuple[str, str] = ("", "")  # of A and of B


@dataclass(frozen=True, kw_only=True)
class Instance(ABC):
    """One kernel: a spec's choice for one target, with every constant derived."""

    template: ClassVar[str]
    target: Target
    pipeline: str
    layout: str
    threads: int
    shared_bytes: int
    blocks_per_unit: int  # how many the compiler must leave room for on a compute unit
    origin: Place | None = field(default=None, compare=False)

    @property
    @abstractmethod
    def op(self) -> str:
        """Its row of `OPERATIONS`."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique, stable, and a C identifier."""

    @property
    @abstractmethod
    def entries(self) -> tuple[str, ...]:
        """Its kernels' symbols, in the order by which the planner numbers them."""

    @property
    @abstractmethod
    def signature(self) -> Signature: ...

    @abstractmethod
    def as_spec(self) -> dict[str, Any]:
        """A document that pins everything, and stands for this instance alone."""

    @property
    def waves_per_simd(self) -> int:
        return waves_per_simd(self.target, self.threads * self.blocks_per_unit)


def waves_per_simd(target: Target, threads: int) -> int:
    return ceil_div(threads, target.family.wave_size * target.family.simds)


def register_limit(target: Target, threads: int) -> int:
    """The most registers that a lane may use while a compute unit holds `threads` lanes."""
    return min(target.family.max_registers, target.register_file // waves_per_simd(target, threads))


def blocks_by_shared_memory(target: Target, shared_bytes: int) -> int:
    """How many blocks a compute unit's shared memory has room for."""
    reserved = target.family.reserved_shared_bytes
    return (target.shared_bytes + reserved) // max(shared_bytes + reserved, 1)


def blocks_that_fit(target: Target, threads: int, shared_bytes: int, registers: int) -> int:
    """On one compute unit. `registers` is an estimate, so it gets a margin: a tight limit makes spills."""
    fitting = 1
    for blocks in range(2, min(8, blocks_by_shared_memory(target, shared_bytes)) + 1):
        has_waves = waves_per_simd(target, threads * blocks) <= target.family.max_waves
        has_registers = registers * 1.2 + 8 <= register_limit(target, threads * blocks)
        if has_waves and has_registers:
            fitting = blocks
    return fitting


def require_threads(target: Target, waves: Grid) -> int:
    threads = waves.size * target.family.wave_size
    if threads > MAX_THREADS:
        raise Illegal(
            "waves",
            f"waves {waves} make {threads:,} threads on {target}; a block has at most {MAX_THREADS:,}.",
            waves=[*halved(waves), None],
        )
    return threads
