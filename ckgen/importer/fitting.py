"""The legal instance that is nearest to a row, and how it differs."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

from ckgen.hardware.instructions import Instruction
from ckgen.hardware.targets import Target
from ckgen.importer.rows import LeftOut, Row
from ckgen.spec.epilogue import OPERANDS
from ckgen.spec.fields import MAX_EXTENT, Illegal, Tile
from ckgen.spec.gemm.derive import derive_gemm
from ckgen.spec.gemm.instance import CHUNK_BYTES, GemmInstance
from ckgen.spec.gemm.schema import GemmFields

Pins = dict[str, Any]  # a spec's document with one alternative for each key
_LOOP_PINS: dict[str, Pins] = {"prefetching": {"pipeline": "multistage"}, "double-buffered": {"stages": 2}}
_K_FACTORS = (1, 2, 4, 0.5, 0.25)


class Fit(NamedTuple):
    instance: GemmInstance
    pins: Pins
    changes: tuple[str, ...]
    is_faithful: bool  # it has the row's tile, waves and instruction


def _type_pin(row: Row) -> str | dict[str, str]:
    d = {name: each.name for name, each in zip(OPERANDS, row.d, strict=False) if each != row.output}
    b = {"b": row.narrow_b.name} if row.narrow_b else {}
    if row.output == row.input.default_output and not (b or d):
        return row.input.name
    return {"a": row.input.name} | b | {"c": row.output.name} | d


def _instructions(row: Row, target: Target) -> tuple[list[Instruction], list[Instruction]]:
    """The row's own, and the others that it may take."""
    usable = [each for each in target.instructions_for(row.input) if each.kind != "wgmma"]
    if not usable:
        raise LeftOut(f"{target} has no arithmetic for {row.input} in A and B.")
    own = row.multiply.instructions(row.input, target)
    # DPP is multiply-adds with lanes that share their operands.
    others = sorted(usable, key=lambda each: (each.kind == "fma") != (row.multiply.kind in ("fma", "dpp")))
    return own, [] if row.is_combination else [each for each in others if each not in own]


def _vector_pin(row: Row, tile: Tile) -> Pins:
    """Only a tile too narrow for a 16-byte load needs one."""
    widest = CHUNK_BYTES // row.input.size
    across_k = [tile.m] * (row.layout[0] == "C") + [tile.n] * (row.layout[1] == "R")
    width = min([widest, *(side & -side for side in across_k)])
    return {"vector": width} if width < widest else {}


def _attempts(row: Row, instructions: list[Instruction]) -> Iterator[Pins]:
    """On the staged pipeline, the nearest first."""
    depths = [row.tile.k] if row.is_combination else [int(row.tile.k * factor) for factor in _K_FACTORS]
    grids = [{"waves": str(row.waves)}, {}][: 1 if row.is_combination else 2]
    for k, waves, instruction in product(depths, grids, instructions):
        tile = Tile(row.tile.m + -row.tile.m % instruction.m, row.tile.n + -row.tile.n % instruction.n, k)
        if k and max(tile) <= MAX_EXTENT:
            yield {
                "dtype": _type_pin(row),
                **({"transform": row.transform.as_spec()} if any(row.transform) else {}),
                "layout": row.layout,
                "tile": str(tile),
                **waves,
                "instruction": instruction.short_name,
                **_vector_pin(row, tile),
                **({"scheduler": "persistent"} if row.is_persistent else {}),
                **({"epilogue": row.epilogue} if row.epilogue != "acc" else {}),
            }


def _derived(pins: Pins, target: Target) -> GemmInstance:
    fields = GemmFields.model_validate(pins | {"target": target.name})
    return derive_gemm(origin=None, **{name: values[0] for name, values in fields})


def _first_legal(attempts: Iterable[Pins], target: Target) -> tuple[GemmInstance, Pins, str]:
    """With the objection to the very first, if that is not the one."""
    objection = ""
    for pins in attempts:
        try:
            return _derived(pins, target), pins, objection
        except Illegal as reason:
            objection = objection or str(reason)
    raise LeftOut(objection)


def fit(row: Row, target: Target) -> Fit:
    own, others = _instructions(row, target)
    attempts = (pins for group in (own, *([each] for each in others)) for pins in _attempts(row, group))
    instance, pins, objection = _first_legal(attempts, target)

    changes = list(row.changes)
    if not own:
        changes.append(f"{target} has no {row.multiply} for {row.input}.")
    differences = {
        f"instruction {pins['instruction']}": instance.instruction not in own,
        f"tile {instance.tile}": instance.tile != row.tile,
        f"waves {instance.waves}": instance.waves != row.waves,
    }
    if taken := [text for text, differs in differences.items() if differs]:
        changes.append(f"{objection} It takes {' and '.join(taken)}.".lstrip())
    if loop := _LOOP_PINS.get(row.loop):
        try:
            instance, pins = _derived(pins | loop, target), pins | loop
        except Illegal as reason:
            ((key, value),) = loop.items()
            changes.append(f"with {key} {value}, for its {row.loop} loop: {reason} It takes the plain staged loop.")
    if row.accumulator != row.input.sum:
        changes.append(f"it accumulates in {row.input.sum}, not {row.accumulator}.")
    return Fit(instance, pins, tuple(changes), is_faithful=not taken)
