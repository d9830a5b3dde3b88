"""A configuration of ck_tile's tile_engine: lists and ranges, whose every combination is a row."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ckgen.errors import Error, quoted, suggestion
from ckgen.hardware.dtypes import DTYPES, DType, dtype_named
from ckgen.hardware.targets import Target
from ckgen.importer.rows import Entry, Loop, Multiply, Row, fp8_of, why_unpaired
from ckgen.spec.fields import MAX_EXTENT, Grid, Tile
from ckgen.spec.reader import Place

T = TypeVar("T")
_SECTIONS = ("problem", "tile_config", "trait_config")  # the first files had none
_SIZES = tuple(f"{part}_{axis}" for part in ("tile", "warp", "warp_tile") for axis in "mnk")
_LAYOUTS = ("layout_a", "layout_b", "layout_c")
_TYPES = ("datatype_a", "datatype_b", "datatype_c")
_DERIVED = ("scheduler", "epilogue", "pad_m", "pad_n", "pad_k", "kPadM", "kPadN", "kPadK", "k_block_per_cu")
_KEYS = (*_SIZES, *_LAYOUTS, *_TYPES, "datatype", "pipeline", "persistent", *_DERIVED)
_LOOPS: dict[str, Loop] = {"mem": "prefetching", "compv4": "double-buffered"}


class Problem(NamedTuple):
    """For the files that leave these to tile_engine's command line."""

    dtypes: Sequence[DType] = ()
    layouts: Sequence[str] = ()


def engine_type(name: object, target: Target) -> DType:
    word = str(name).strip().lower()
    if word in ("fp8", "bf8"):
        return fp8_of(word.replace("fp", "f"), target)
    return dtype_named(word)


def _size(value: object) -> int:
    if type(value) is not int or not 1 <= value <= MAX_EXTENT:
        raise Error(
            f"{quoted(value)} is not a whole number from 1 to {MAX_EXTENT:,}. Write one, with no quotes or point."
        )
    return value


def _order(value: object) -> str:
    if value not in ("r", "c", "R", "C"):
        raise Error(f'{quoted(value)} is not a memory order. Use "r" or "c".')
    return str(value).upper()


def _word(value: object) -> str:
    if not isinstance(value, str):
        raise Error(f'{quoted(value)} is not a name. Write one such as "compv3".')
    return value.lower()


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise Error(f"{quoted(value)} is not a flag. Use true or false.")
    return value


def _listed(field: object) -> list[Any]:
    match field:
        case {"values": [_, *_] as values, **rest} if not rest:
            return list(values)
        case {"min": least, "max": most, "step": step, **rest} if set(rest) <= {"exclude"}:
            if not isinstance(excluded := rest.get("exclude") or [], list):
                raise Error('"exclude" is not a list. Write it as [96, 160].')
            sizes = set(range(_size(least), _size(most) + 1, _size(step))) - {*map(_size, excluded)}
            if sizes:
                return sorted(sizes)
            raise Error("its range holds no value. Widen it.")
    raise Error('expected {"values": [128, 256]}, or {"min": 64, "max": 256, "step": 64}. Write one of those.')


class _Config:
    def __init__(self, text: str, path: Path) -> None:
        self.file, self.lines = str(path), dict[str, int]()
        for number, line in enumerate(text.split("\n"), 1):
            for key in re.findall(r'"(\w+)"\s*+:', line):
                self.lines.setdefault(key, number)
        try:
            document = json.loads(text, object_pairs_hook=self._object)
        except json.JSONDecodeError as error:
            remedy = "Check the commas and the brackets, and remove any comment."
            raise Error(f"{path}:{error.lineno}: not valid JSON: {error.msg}. {remedy}") from None
        except (RecursionError, ValueError):
            raise Error(f"{path}:1: nested too deep, or a number is too long. Give tile_engine's own file.") from None
        pairs = document.items() if isinstance(document, dict) else []
        self.fields = self._object(
            [
                pair
                for key, value in pairs
                for pair in (value.items() if key in _SECTIONS and isinstance(value, dict) else [(key, value)])
            ]
        )

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = {}
        for key, value in pairs:
            if key in fields:
                raise Error(f"{self.place_of(key)}: the key {quoted(key)} is given twice. Keep one.")
            fields[key] = value
        return fields

    def place_of(self, key: str) -> Place:
        return Place(self.file, self.lines.get(key, 1))

    def values(self, key: str, parse: Callable[[Any], T], default: Sequence[T] = ()) -> Sequence[T]:
        if key not in self.fields:
            if default:
                return default
            raise Error(
                f"{self.place_of('tile_config')}: the key '{key}' is missing. "
                "Add it, or give one of tile_engine's GEMM configurations."
            )
        try:
            return list(dict.fromkeys(map(parse, _listed(self.fields[key]))))
        except Error as error:
            raise Error(f"{self.place_of(key)}: {key}: {error}") from None


def _output_of(dtype: DType) -> DType:
    """As tile_engine has it, where the file names none."""
    return DTYPES["f16"] if dtype.is_fp8 else dtype.default_output if dtype.outputs else dtype


def _types(config: _Config, problem: Problem, target: Target) -> list[tuple[DType, ...]]:
    """Of A, B and C."""

    def parse(name: object) -> DType:
        return engine_type(name, target)

    if not problem.dtypes and any(key in config.fields for key in _TYPES):
        return list(product(*(config.values(key, parse) for key in _TYPES)))
    inputs = problem.dtypes or config.values("datatype", parse, [DTYPES["f16"]])
    return [(each, each, _output_of(each)) for each in inputs]


def _layouts(config: _Config, problem: Problem) -> Sequence[str]:
    if not problem.layouts and any(key in config.fields for key in _LAYOUTS):
        return list(map("".join, product(*(config.values(key, _order) for key in _LAYOUTS))))
    return problem.layouts or ["RCR"]


def _remarks(config: _Config, problem: Problem) -> Iterator[str]:
    for key in config.fields:
        if key not in _KEYS and not key.startswith("_"):
            guess = suggestion(key, _KEYS).partition("Use one of")[0]
            yield f"{config.place_of(key)}: ckgen does not know {quoted(key)}, and imports plain GEMMs. {guess}".strip()
    if not problem.dtypes and not {"datatype", *_TYPES} & set(config.fields):
        yield f"{config.file}: it names no type, so f16 is taken. --dtype gives others."
    if not problem.layouts and not set(_LAYOUTS) & set(config.fields):
        yield f"{config.file}: it names no layout, so RCR is taken. --layout gives others."


class Configuration:
    """All of the file is checked here, and its rows are made as they are asked for."""

    def __init__(self, text: str, path: Path, problem: Problem, target: Target) -> None:
        config = _Config(text, path)
        self.axes: list[Sequence[Any]] = [
            *(config.values(key, _size) for key in _SIZES),
            _types(config, problem, target),
            _layouts(config, problem),
            config.values("pipeline", _word, ["compv3"]),
            config.values("persistent", _flag, [False]),
        ]
        self.size, self.target, self.place_of = prod(map(len, self.axes)), target, config.place_of
        self.remarks = list(_remarks(config, problem))

    def entries(self) -> Iterator[Entry]:
        for picks in product(*self.axes):
            yield self._entry(Tile(*picks[:3]), Tile(*picks[3:6]), Tile(*picks[6:9]), *picks[9:])

    def _entry(
        self,
        tile: Tile,
        warps: Tile,
        warp_tile: Tile,
        types: Sequence[DType],
        layout: str,
        pipeline: str,
        is_persistent: bool,
    ) -> Entry:
        (a, b, c), target = types, self.target
        multiply = Multiply(target.matrix_instructions[0].kind, *warp_tile)
        if reason := why_unpaired(a, b):
            return Entry(self.place_of("datatype_b"), reason)
        if pipeline != "mem" and not pipeline.startswith(("comp", "basic")):
            return Entry(self.place_of("pipeline"), f"pipeline {quoted(pipeline)} is none for plain A and B.")
        if warps.k > 1:
            return Entry(self.place_of("warp_k"), "warp_k is not 1, and a block's waves do not split K.")
        if any(size % (count * each) for size, count, each in zip(tile, warps, warp_tile, strict=True)):
            return Entry(self.place_of("warp_m"), "the warps' tiles do not divide the tile, so CK skips it too.")
        if not (instructions := multiply.instructions(a, target)):
            return Entry(self.place_of("warp_tile_m"), f"{target} has no {multiply} for {a}.")
        row = Row(
            input=a,
            narrow_b=b if b != a else None,
            output=c,
            accumulator=a.sum,
            layout=layout,
            tile=tile,
            multiply=multiply._replace(k=instructions[0].k),
            waves=Grid(warps.m, warps.n),
            loop=_LOOPS.get(pipeline, "plain"),
            is_persistent=is_persistent,
            is_combination=True,
        )
        return Entry(self.place_of("tile_m"), row)
