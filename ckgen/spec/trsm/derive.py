"""From one combination of a TRSM spec's fields to an instance."""

from itertools import product
from typing import Any, cast

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.targets import Target
from ckgen.spec.fields import Grid, Illegal, Tile, halved, nearest_first
from ckgen.spec.gemm.derive import derive_gemm
from ckgen.spec.gemm.instance import CHUNK_BYTES
from ckgen.spec.gemm.schema import GemmFields
from ckgen.spec.gemm.staged import StagedInstance
from ckgen.spec.gemm.types import Types
from ckgen.spec.instance import blocks_that_fit, register_limit, require_threads
from ckgen.spec.trsm.instance import TrsmInstance

DTYPE_NAMES = ("f32", "f64")
TRSM_TYPES = tuple(DTYPES[name] for name in DTYPE_NAMES)
TILE_SIDES = (8, 16, 32, 64, 128, 256)
_STEP = 16  # rows that a lane substitutes in its registers
# Beside the elements themselves: addresses, and in the main loop the fragments too.
_SOLVER_REGISTERS, _LOOP_REGISTERS = 30, 72
_VECTOR_VALUES = 14  # that a lane holds beside its share of a square
_VECTOR_TILES = (Grid(16, 1), Grid(32, 1))
_DEFAULT_K = 16


def _solver_bytes(tile: Grid, dtype: DType) -> int:
    """A tile of B, a triangle and its reciprocals, each with its padding."""
    return tile.m * ((tile.n + 1 + tile.m + 1) * dtype.size + CHUNK_BYTES)


def _solver_registers(tile: Grid, dtype: DType, movers: int, columns_per_lane: int) -> int:
    """`movers` is how many threads share the loads of one tile."""
    loading = tile.m * (tile.m + tile.n) // movers
    solving = min(tile.m, _STEP) * (columns_per_lane + 1)
    return max(loading, solving) * dtype.size // 4 + _SOLVER_REGISTERS


def _shape(tile: Grid | Tile) -> Grid:
    if tile.m not in TILE_SIDES or tile.n not in TILE_SIDES:
        nearest = product(*([side] if side in TILE_SIDES else nearest_first(side, TILE_SIDES)[:2] for side in tile[:2]))
        raise Illegal(
            "tile",
            f"tile {tile}: M and N must be powers of two from 8 to 256.",
            tile=(tile._replace(m=m, n=n) for m, n in nearest),
        )
    return Grid(tile.m, tile.n)


def _fitted(target: Target, tile: Grid, threads: int, shared_bytes: int, registers: int) -> dict[str, Any]:
    needs = {
        "bytes of shared memory": (shared_bytes, target.shared_bytes),
        "registers per lane": (registers, min(256, register_limit(target, threads))),
    }
    for what, (needed, limit) in needs.items():
        if needed > limit:
            raise Illegal(
                "tile",
                f"tile {tile} needs {needed:,} {what}; {target} has {limit:,}.",
                waves=[None],
                tile=halved(tile),
            )
    # Small blocks fit in greater numbers than are counted one by one, so count groups of them too.
    fitting = [(group, group * shared_bytes) for group in (1, 2, 4) if group == 1 or group * threads <= 128]
    blocks = max(
        group * count
        for group, size in fitting
        if (count := blocks_that_fit(target, group * threads, size, registers)) > 1 or group == 1
    )
    return {"target": target, "tile": tile, "threads": threads, "shared_bytes": shared_bytes, "blocks_per_unit": blocks}


def _refuse_pins(pipeline: str, **pins: object) -> None:
    for field, value in pins.items():
        if value is not None:
            raise Illegal(field, f"{field} means nothing to the {pipeline} pipeline.", **{field: [None]})


def _tiny(
    target: Target, dtype: DType, tile: Grid | Tile | None, waves: Grid | None, instruction: str | None, **rest: Any
) -> TrsmInstance:
    _refuse_pins("tiny", instruction=instruction)
    shape, wave_size = _shape(tile or Grid(16, 16)), target.family.wave_size
    if isinstance(tile, Tile) or shape.n > wave_size:
        raise Illegal(
            "tile",
            f"tile {tile}: the tiny pipeline has no K, and at most {wave_size} right-hand sides on {target}.",
            tile=[shape._replace(n=min(shape.n, wave_size))],
            pipeline=["panel"],
        )
    wave_bytes = wave_size // shape.n * _solver_bytes(shape, dtype)
    waves = waves or Grid(1, next((count for count in (8, 4, 2) if count * wave_bytes <= 20 * 1024), 1))
    threads = require_threads(target, waves)
    fitted = _fitted(target, shape, threads, waves.size * wave_bytes, _solver_registers(shape, dtype, shape.n, 1))
    return TrsmInstance(**rest, **fitted, dtype=dtype, waves=Grid(1, waves.size))


def _update(dtype: DType, **fields: Any) -> StagedInstance:
    defaults = {name: field.default[0] for name, field in GemmFields.model_fields.items() if _has_default(field)}
    # With K contiguous in neither operand, every rule of the transposing loads applies.
    chosen: dict[str, Any] = defaults | fields | {"dtype": Types(dtype, dtype), "layout": "CRR", "pipeline": "staged"}
    try:
        return cast(StagedInstance, derive_gemm(**chosen))
    except Illegal as reason:
        reason.proposals.pop("stages", None)  # no field of a TRSM spec
        raise


def _has_default(field: Any) -> bool:
    return not field.is_required() and bool(field.default)


def _panel_waves(target: Target, dtype: DType, tile: Grid) -> Grid:
    """The fewest that leave a lane 256 bytes of the tile and the triangle, and one right-hand side."""
    wave_size = target.family.wave_size
    across = max(1, tile.n // wave_size)
    wanted = tile.m * max(tile) * dtype.size // (256 * wave_size)
    return Grid(max(1, wanted // across), across)


def _panel(
    target: Target, dtype: DType, tile: Grid | Tile | None, waves: Grid | None, instruction: str | None, **rest: Any
) -> TrsmInstance:
    shape = _shape(tile or Grid(32, 32))
    full_tile = Tile(*shape, tile.k if isinstance(tile, Tile) else _DEFAULT_K)
    waves = waves or _panel_waves(target, dtype, shape)
    solver_bytes = _solver_bytes(shape, dtype)
    # A second stage saves a barrier, and is free where the solver needs the room anyway.
    stages = 2 if 2 * sum(shape) * full_tile.k * dtype.size <= solver_bytes else 1
    pins = {"tile": full_tile, "waves": waves, "stages": stages, "instruction": instruction}
    update = _update(dtype, origin=rest["origin"], target=target, **pins)
    threads = update.threads
    if threads > shape.m * min(shape):
        raise Illegal("waves", f"waves {waves} have more lanes than tile {shape} has elements.", waves=halved(waves))
    columns_per_lane = max(1, shape.n // threads)
    multiplying = (shape.size + sum(shape) * full_tile.k) * dtype.size // (4 * threads) + _LOOP_REGISTERS
    # The walk down the panel keeps about as much alive as one more right-hand side would.
    registers = max(multiplying, _solver_registers(shape, dtype, threads, columns_per_lane + 1))
    fitted = _fitted(target, shape, threads, max(solver_bytes, update.shared_bytes), registers)
    return TrsmInstance(**rest, **fitted, dtype=dtype, waves=waves, columns_per_lane=columns_per_lane, update=update)


def _vector(
    target: Target, dtype: DType, tile: Grid | Tile | None, waves: Grid | None, instruction: str | None, **rest: Any
) -> TrsmInstance:
    _refuse_pins("vector", instruction=instruction, waves=None if waves == (1, 1) else waves)
    if tile not in (None, *_VECTOR_TILES):
        raise Illegal(
            "tile",
            f"tile {tile}: the vector pipeline solves one right-hand side.",
            tile=_VECTOR_TILES,
            pipeline=["panel"],
        )
    shape, threads = Grid(tile.m if tile else 32, 1), target.family.wave_size
    shared_bytes = shape.m * (shape.m + 2) * dtype.size
    registers = (shape.m**2 // threads + _VECTOR_VALUES) * dtype.size // 4
    return TrsmInstance(
        **rest, **_fitted(target, shape, threads, shared_bytes, registers), dtype=dtype, waves=Grid(1, 1)
    )


PIPELINES = {"panel": _panel, "tiny": _tiny, "vector": _vector}


def derive_trsm(**fields: Any) -> TrsmInstance:
    return PIPELINES[fields["pipeline"]](**fields)
