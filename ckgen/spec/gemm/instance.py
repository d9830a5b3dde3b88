"""A GEMM instance, and the choice that it is derived from."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from ckgen.hardware.conversions import conversion_instructions
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.instructions import Instruction
from ckgen.hardware.targets import Target
from ckgen.integers import ceil_div
from ckgen.spec.epilogue import Epilogue
from ckgen.spec.fields import Grid, Shape, Tile
from ckgen.spec.gemm.parts import (
    BLOCK_SCHEDULERS,
    K_GROUP_SCHEDULER,
    LIST_SCHEDULER,
    LIST_TABLE,
    REDUCE,
    ROW_GROUP_SCHEDULERS,
    Part,
    Parts,
)
from ckgen.spec.gemm.shared import LINE_BYTES, Buffers, SharedLayout, staged_rows
from ckgen.spec.gemm.subtile import fitted_subtile, widest_subtile
from ckgen.spec.gemm.transform import transform_math
from ckgen.spec.gemm.types import Scale, Types
from ckgen.spec.instance import Instance, Signature, register_limit
from ckgen.spec.reader import Place

CHUNK_BYTES = 16
_ADDRESS_REGISTERS = 32  # that an epilogue needs beside its values
_MOST_VECTOR_REGISTERS = 256
INDICES = ("none", "gather", "scatter", "both")
Constants = dict[str, int | bool]


def _digest(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:8]


class Operand(NamedTuple):
    """A or B of the kernel's tile, as rows of K."""

    name: str
    rows: int
    contiguous_k: bool
    stored: DType
    compute: DType
    buffers: int  # matrices of this shape, each of which gives a product of its own
    scale: Scale | None
    transform: Epilogue | None

    @property
    def is_converted(self) -> bool:
        return self.stored != self.compute

    @property
    def math_type(self) -> DType:
        """Of its transform."""
        return transform_math(self.compute)


class LoadTraits(NamedTuple):
    """What the cost model knows of a main loop whose waves load their own operands: see csrc/planner/plan.h."""

    matrix_share: float = 0.85
    k_tiles_at_once: int = 1
    wide_load_alignment: int = CHUNK_BYTES
    prefetch_alignment: int = 1
    gathers_across_k: bool = False


@dataclass(frozen=True, kw_only=True)
class Product:
    """What is computed. Tiles and grids are as the spec writes them, along M and N of the user's C."""

    types: Types
    layout: str
    tile: Tile
    epilogue: Epilogue
    groups_along: str = ""  # m, k or list, if it has groups
    index: str = INDICES[0]

    @property
    def cuts_rows(self) -> bool:
        return self.groups_along == "m"

    @property
    def takes_lists(self) -> bool:
        return self.groups_along == "list"

    @property
    def gathers(self) -> bool:
        return self.index in ("gather", "both")

    @property
    def scatters(self) -> bool:
        return self.index in ("scatter", "both")

    def turned(self, shape: Shape) -> Shape:
        """Between the spec's axes and the kernel's, which gets a column-major C by swapping A and B."""
        return shape._replace(m=shape.n, n=shape.m) if self.layout[2] == "C" else shape

    @property
    def kernel_tile(self) -> Tile:
        return self.turned(self.tile)

    @property
    def operands(self) -> tuple[Operand, Operand]:
        contiguous = [self.layout[0] == "R", self.layout[1] == "C"]
        a, b = reversed(contiguous) if self.layout[2] == "C" else contiguous
        types, (m, n, _) = self.types, self.kernel_tile
        compute = (types.a, types.b) if types.feeds_scales else (types.input, types.input)
        of_a, of_b = reversed(types.transform) if self.layout[2] == "C" else types.transform
        return (
            Operand("A", m, a, types.a, compute[0], 1, types.scales.a, of_a),
            Operand("B", n, b, types.b, compute[1], self.products, types.scales.b, of_b),
        )

    @property
    def products(self) -> int:
        return self.epilogue.products

    @property
    def output_types(self) -> tuple[DType, ...]:
        return (self.types.output, self.types.output2) if self.types.output2 else (self.types.output,)

    def buffer_bytes(self, operand: Operand) -> int:
        """Of one tile in shared memory."""
        return operand.rows * self.tile.k * operand.compute.bits // 8

    def transform_registers(self, lanes: int) -> int:
        """A compiler may widen all of a lane's share of a tile at once, where so many lanes load it."""
        widened = (each.buffers * each.rows * each.math_type.size for each in self.operands if each.transform)
        return sum(widened) * self.tile.k // (4 * lanes)

    def scales_in_word(self, operand: Operand) -> int:
        """Of shared memory."""
        return 1

    def scale_bytes(self, operand: Operand) -> int:
        """Of all its buffers in one stage: see templates/gemm/operand/scales.h."""
        if not (scale := operand.scale):
            return 0
        words = max(self.tile.k // scale.k, 1) // self.scales_in_word(operand)
        return operand.buffers * words * ceil_div(operand.rows, scale.rows) * 4

    @property
    def stage_alignment(self) -> int:
        """Which keeps a tile's swizzle in step with the banks."""
        return 2 * LINE_BYTES

    @property
    def buffers(self) -> Buffers:
        scales = sum(map(self.scale_bytes, self.operands))
        tiles = [(each.buffers, self.buffer_bytes(each)) for each in self.operands]
        return [*tiles, (1, scales + -scales % self.stage_alignment)] if scales else tiles

    @property
    def stage_bytes(self) -> int:
        return sum(count * size for count, size in self.buffers)

    @property
    def accumulator_bytes(self) -> int:
        """Of one tile."""
        return self.products * self.tile.m * self.tile.n * self.types.input.sum.size

    @property
    def math_type(self) -> DType:
        """What alpha, beta and the epilogue are computed in. An f64 holds every i32 exactly."""
        is_wide = any(each.is_integer or each.size == 8 for each in self.output_types)
        return DTYPES["f64" if is_wide else "f32"]


@dataclass(frozen=True, kw_only=True)
class Choice(Product):
    """One alternative of each field of a spec. None is left to be derived."""

    origin: Place | None
    target: Target
    pipeline: str
    instruction: str | None
    waves: Grid | None
    stages: int | None
    vector: int | None
    swizzle: str | None
    cluster: Grid | None
    schedule: str | None
    scheduler: str | None

    def settled(self) -> dict[str, Any]:
        """The fields that an instance takes over unchanged."""
        names = ("origin", "target", "pipeline", "types", "layout", "tile", "epilogue", "groups_along", "index")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class GemmInstance(Product, Instance):
    instruction: Instruction
    waves: Grid
    stages: int
    shared: SharedLayout
    scheduler: str = next(iter(BLOCK_SCHEDULERS))  # of a pipeline that has the choice

    template: ClassVar[str] = "gemm.hip.j2"
    instruction_template: ClassVar[str] = "mma.j2"
    dense_helpers: ClassVar[tuple[Part, ...]] = (REDUCE,)

    @property
    def op(self) -> str:
        return "grouped_gemm" if self.groups_along else "gemm"

    @property
    @abstractmethod
    def parts(self) -> Parts:
        """With the dense scheduler."""

    @property
    def schedulers(self) -> tuple[Part, ...]:
        """Each wraps the next."""
        if self.takes_lists:
            return (LIST_SCHEDULER,)
        if self.cuts_rows:
            return (ROW_GROUP_SCHEDULERS[self.parts.kernel],)
        return (K_GROUP_SCHEDULER, self.parts.scheduler) if self.groups_along else (self.parts.scheduler,)

    @property
    def arguments(self) -> str:
        """The struct that its main kernel takes."""
        if self.takes_lists:
            return "ListArguments"
        dense = self.parts.kernel.arguments
        plain = f"Grouped{dense.removeprefix('Gemm')}" if self.groups_along else dense
        return f"Scaled<{plain}>" if any(self.types.scales) else plain

    @property
    def helpers(self) -> tuple[Part, ...]:
        if self.takes_lists:
            return (LIST_TABLE,)
        return () if self.groups_along else self.dense_helpers

    @property
    def kernel_waves(self) -> Grid:
        return self.turned(self.waves)

    @property
    def kernel_cluster(self) -> Grid:
        return Grid(1, 1)

    @property
    def wave_tile(self) -> Grid:
        """One wave's part of C, along the kernel's axes."""
        return Grid(self.kernel_tile.m // self.kernel_waves.m, self.kernel_tile.n // self.kernel_waves.n)

    @property
    def tiles_per_block(self) -> int:
        """How many tiles a block works on at once."""
        return 1

    @property
    def is_persistent(self) -> bool:
        """Whether a block stays for tile after tile."""
        return BLOCK_SCHEDULERS[self.scheduler].is_persistent

    @property
    def can_split_in_cluster(self) -> bool:
        return False

    @property
    def load_traits(self) -> LoadTraits:
        return LoadTraits()

    @property
    def vector_instructions(self) -> float:
        """Roughly how many, counted for each lane, convert, transform and scale one tile of K."""
        count = sum(
            each.buffers * each.rows * self.tile.k * conversion_instructions(self.target, each.stored, each.compute)
            for each in self.operands
        )
        for each in self.operands:
            if each.transform:  # with one to widen a value, and one to narrow it
                count += each.buffers * each.rows * self.tile.k * (each.transform.operations + 2)
        if (scales := [each for each in self.types.scales if each]) and not self.types.feeds_scales:
            runs = max(self.tile.k // min(each.k for each in scales), 1)
            count += runs * self.accumulator_bytes / 4 * sum(each.rows == 1 for each in scales)
        return count

    @property
    def lane_registers(self) -> int:
        """What a lane that holds accumulators may use."""
        return min(_MOST_VECTOR_REGISTERS, register_limit(self.target, self.threads * self.blocks_per_unit))

    @property
    def spare_registers(self) -> int:
        """What the epilogue may fill with its values."""
        accumulators = self.products * self.wave_tile.size * self.types.input.sum.size // 4
        return self.lane_registers - accumulators // self.target.family.wave_size - _ADDRESS_REGISTERS

    @property
    def epilogue_sizes(self) -> list[int]:
        """The bytes of an element of each output and D operand."""
        return [each.size for each in (*self.output_types, *self.types.d)]

    @property
    def subtile_range(self) -> tuple[Grid, Grid]:
        """The largest subtile that the store policy takes, and the least."""
        least, rows = Grid(self.instruction.m, self.instruction.n), staged_rows(self.instruction, self.wave_tile.m)
        return widest_subtile(least, self.wave_tile, rows, self.epilogue_sizes), least

    @cached_property
    def subtile(self) -> Grid:
        element_bytes = self.products * self.math_type.size + sum(self.epilogue_sizes)
        room = self.spare_registers * 4 * self.target.family.wave_size / element_bytes
        return fitted_subtile(*self.subtile_range, self.wave_tile, room, is_costly=not self.epilogue.is_identity)

    @property
    def constants(self) -> Constants:
        """Those of the generated Config, less their k."""
        tile, waves, shared = self.kernel_tile, self.kernel_waves, self.shared
        return {
            **{"TileM": tile.m, "TileN": tile.n, "TileK": tile.k, "WavesM": waves.m, "WavesN": waves.n},
            **{"Threads": self.threads, "Stages": self.stages, "SharedBytes": shared.total},
            **{"StagingOffset": shared.staging_offset, "StagingBytes": shared.staging_bytes},
            **{"HasDies": self.target.dies > 1, "IsPersistent": self.is_persistent},
            **{"CutsRows": self.cuts_rows, "CutsK": self.groups_along == "k", "Scatters": self.scatters},
        }

    def operand_constants(self, operand: Operand) -> Constants:
        """See templates/gemm/operand/operand.h."""
        is_a = operand.name == "A"
        constants = {"IsA": is_a, "Rows": operand.rows, "ContiguousK": operand.contiguous_k, "Buffers": operand.buffers}
        constants |= {"IsGathered": is_a and self.gathers, "IsTransformed": bool(operand.transform)}
        scale = operand.scale or Scale(1, 0)
        constants |= {"ScaleK": scale.k, "ScaleRows": scale.rows, "ScalesInWord": self.scales_in_word(operand)}
        constants["ScalesByLap"] = False
        after_tiles = sum(count * size for count, size in self.buffers[:2])
        constants["ScaleOffset"] = after_tiles + (0 if is_a else self.scale_bytes(self.operands[0]))
        tiles = self.shared.operands[not is_a] if self.shared.operands else ()
        return constants | dict(zip(("Offset", "BufferPitch", "StagePitch"), tiles, strict=False))

    @property
    def entries(self) -> tuple[str, ...]:
        return self.name, *(f"{self.name}_{helper.name}" for helper in self.helpers)

    def pipeline_fields(self) -> dict[str, Any]:
        """The spec's fields that only this pipeline has."""
        return {}

    def pipeline_tags(self) -> list[str]:
        """Their part of the name."""
        return []

    @cached_property
    def name(self) -> str:
        dtype, b, output = self.types.a, self.types.b, self.types.output
        indices = ["gather"] * self.gathers + ["scatter"] * self.scatters
        words: list[object] = [*filter(None, (self.op, self.groups_along)), *indices, dtype]
        words += [*([] if b == dtype else ["by", b]), *([] if output == dtype else [output])]
        words += [f"s{name}{scale}" for name, scale in self.types.scales.as_spec().items()]
        words += [self.layout.lower(), self.pipeline]
        words += [self.tile, f"w{self.waves}", f"s{self.stages}", *self.pipeline_tags()]
        words += [self.scheduler] * (self.scheduler != GemmInstance.scheduler)
        if self.instruction.kind != self.pipeline:
            words.append(self.instruction.short_name)
        words += [f"t{name}{_digest(text)}" for name, text in self.types.transform.as_spec().items()]
        if not self.epilogue.is_identity:
            _, *others = self.types.of_epilogue.values()
            words += [*(function.name for function in self.epilogue.functions), f"e{_digest(self.epilogue, *others)}"]
        return "_".join(map(str, (*words, self.target)))

    def as_spec(self) -> dict[str, Any]:
        types = {"a": self.types.a, "b": self.types.b} | self.types.of_epilogue
        return {
            "op": self.op,
            "target": self.target.name,
            "dtype": {operand: each.name for operand, each in types.items()},
            **({"scales": self.types.scales.as_spec()} if any(self.types.scales) else {}),
            **({"transform": self.types.transform.as_spec()} if any(self.types.transform) else {}),
            "layout": self.layout,
            "tile": str(self.tile),
            "pipeline": self.pipeline,
            "instruction": self.instruction.name,
            "waves": str(self.waves),
            "stages": self.stages,
            "epilogue": self.epilogue.text,
            **({"groups": self.groups_along, "index": self.index} if self.groups_along else {}),
            **self.pipeline_fields(),
            **({"scheduler": self.scheduler} if self.scheduler != GemmInstance.scheduler else {}),
        }

    @property
    def signature(self) -> Signature:
        types = self.types
        text = "" if self.epilogue.is_identity else self.epilogue.text
        grouping = (self.groups_along, self.index) if self.groups_along else ()
        own = Signature(types.a, types.output, types.d, text, types.output2, self.products > 1, grouping)
        of_a, of_b = (each.text if each else "" for each in types.transform)
        return own._replace(quantization=types.quantization, transform=(of_a, of_b))

    def with_ending(self, types: Types, epilogue: Epilogue) -> Self:
        """The same main loop with other outputs and another epilogue of as many products."""
        assert epilogue.products == self.products
        types = self.types.with_ending(types)
        return (
            self if (types, epilogue) == (self.types, self.epilogue) else replace(self, types=types, epilogue=epilogue)
        )
