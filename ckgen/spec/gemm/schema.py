"""The fields of a GEMM spec."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Annotated, Any

from ckgen.errors import Error, quoted
from ckgen.hardware.dtypes import DType, dtype_named, operand_type_named
from ckgen.spec.epilogue import IDENTITY, OPERANDS, Epilogue, count_operands, parse_epilogue, parse_transform
from ckgen.spec.fields import (
    FieldError,
    Fields,
    Grid,
    Targets,
    Tile,
    alternatives,
    documented,
    grid_from,
    one_of,
    parts,
    tile_from,
    whole_number,
)
from ckgen.spec.gemm.derive import PIPELINES
from ckgen.spec.gemm.instance import INDICES
from ckgen.spec.gemm.operands import compute_type
from ckgen.spec.gemm.parts import BLOCK_SCHEDULERS
from ckgen.spec.gemm.transform import Transform
from ckgen.spec.gemm.types import MX, SCALES_BY_NAME, Scale, Scales, Types

LAYOUTS = ("RRR", "RCR", "CRR", "CCR")


def _input_type(dtype: DType) -> DType:
    if dtype.bits == 4 and not dtype.outputs:
        raise FieldError(f"{dtype} is only for b. Write {{a: f16, b: {dtype}}}.")
    if not dtype.outputs:
        raise FieldError(f"{dtype} is only an output type. Write {{a: i8, b: i8, c: {dtype}}}.")
    return dtype


def _types(text: str) -> Types:
    dtype = _input_type(operand_type_named(text))
    return Types(dtype, dtype.default_output)


def _types_by_operand(value: dict[str, Any]) -> Iterator[Types]:
    if "a" not in value:
        raise FieldError("the type of `a` is missing. Write it as {a: i8, b: i8, c: i32}.")
    inputs = list(parts({name: value[name] for name in "ab" if name in value}, "ab", operand_type_named))
    # Lists for both stand for the types that they share.
    pairs = [(pick["a"], pick.get("b", pick["a"])) for pick in inputs]
    shared = [(a, b) for a, b in pairs if a == b] or [pair for pair in pairs if compute_type(*pair, Scales(MX))]
    if not shared:
        raise FieldError(
            f"a is {inputs[0]['a']} and b is {inputs[0]['b']}. Give them one type, or b a narrower one than f16.",
            value["b"],
        )
    others = {name: each for name, each in value.items() if name not in ("a", "b")}
    for a, b in shared:
        dtype = _input_type(a)
        for pick in parts(others, ("a", "b", "c", "c2", *OPERANDS), dtype_named):
            output = pick.get("c", dtype.default_output)
            d = tuple(pick.get(name, output) for name in OPERANDS[: count_operands(pick)])
            yield Types(dtype, output, d, pick.get("c2")).stored_as(a, b)


_SCALES = {"none": None} | SCALES_BY_NAME


def _scale(text: str) -> Scale | None:
    return _SCALES[one_of(*_SCALES)(re.sub(r"\s*[×*xX]\s*(?=\d)", "x", text))]


def _scales(text: str) -> Scales:
    return Scales(_scale(text), _scale(text))


def _scales_by_operand(value: dict[str, Any]) -> Iterator[Scales]:
    return (Scales(**pick) for pick in parts(value, "ab", _scale))


def _no_transform(text: str) -> Transform:
    if text.lower() != "none":
        raise Error(f'{quoted(text)} is not a map. Write one such as {{a: "relu(a)", b: "2 * b + 1"}}, or none.')
    return Transform()


def _transforms_by_operand(value: dict[str, Any]) -> Iterator[Transform]:
    if cut := next((key for key in value if key.count(")") > key.count("(")), None):
        raise FieldError('an expression is cut at a comma. Quote it, as in {a: "max(a, 1)"}.', cut)
    picks = [
        [pick[name] for pick in parts({name: each}, "ab", partial(parse_transform, operand=name))]
        for name, each in value.items()
    ]
    return (Transform(**dict(zip(value, each, strict=True))) for each in product(*picks))


def _order(text: str) -> str:
    if not re.fullmatch(r"r|c|(row|col|column)([ _-]?major)?", text.lower()):
        raise Error(f"{quoted(text)} is not a memory order. Use Row or Col.")
    return text[0].upper()


def layout_from(text: str) -> str:
    if not re.fullmatch("[RC]{2,3}", text.upper()):
        raise Error(f"{quoted(text)} is not a layout. Write three letters such as RCR, or {{a: Row, b: Col}}.")
    return text.upper().ljust(3, "R")


def _layouts_by_operand(value: dict[str, Any]) -> Iterator[str]:
    for pick in parts({"a": ["R", "C"], "b": ["R", "C"], "c": "R"} | value, "abc", _order):
        yield pick["a"] + pick["b"] + pick["c"]


def _tiles_by_axis(value: dict[str, Any]) -> Iterator[Tile]:
    for pick in parts(value, "mnk", whole_number):
        if len(pick) < 3:
            raise FieldError("give all of m, n and k, or write the tile as 128x128x32.")
        yield Tile(**pick)


def _instruction(text: str) -> str:
    if not re.fullmatch(r"\w{1,60}", text, re.ASCII):
        raise Error(f"{quoted(text)} is not an instruction. Write a shape such as 16x16x16, or fma.")
    return text.lower()


_SCHEDULE_SPELLINGS = {"ping-pong": "pingpong", "together": "cooperative", "alternate": "pingpong"}


class GemmFields(Fields):
    """A list is a set of alternatives, and a spec stands for their product."""

    dtype: Annotated[
        tuple[Types, ...],
        alternatives(_types, _types_by_operand),
        documented("The input type, or a type for each of a, b, c, c2 and d0 to d3.", "f16", {"a": "i8", "c": "i32"}),
    ]
    scales: Annotated[
        tuple[Scales, ...],
        alternatives(_scales, _scales_by_operand),
        documented(
            "The rows by k that share a scale, for a and b. Default: none.", {"a": "1x128", "b": "128x128"}, "mx"
        ),
    ] = (Scales(),)
    transform: Annotated[
        tuple[Transform, ...],
        alternatives(_no_transform, _transforms_by_operand),
        documented("An expression for each element of a, and of b. Default: none.", {"a": "relu(a)", "b": "2 * b + 1"}),
    ] = (Transform(),)
    layout: Annotated[
        tuple[str, ...],
        alternatives(layout_from, _layouts_by_operand),
        documented("Row or Col for a, b and c. Default: RRR, RCR, CRR and CCR.", "RCR", {"a": "Row", "b": "Col"}),
    ] = LAYOUTS
    tile: Annotated[
        tuple[Tile, ...], alternatives(tile_from, _tiles_by_axis), documented("MxNxK per block.", "128x128x32")
    ]
    pipeline: Annotated[
        tuple[str, ...], alternatives(one_of(*PIPELINES)), documented("Default: staged.", *PIPELINES)
    ] = ("staged",)
    epilogue: Annotated[
        tuple[Epilogue, ...],
        alternatives(parse_epilogue),
        documented(
            "An expression over acc, acc2 and d0 to d3, or two for two outputs.",
            "relu(acc + d0)",
            "silu(acc) * acc2",
            "gelu(acc + d0), acc + d0",
        ),
    ] = (IDENTITY,)
    instruction: Annotated[
        tuple[str | None, ...],
        alternatives(_instruction),
        documented("The matrix instruction's shape or name, or fma.", "16x16x16", "fma"),
    ] = (None,)
    waves: Annotated[tuple[Grid | None, ...], alternatives(grid_from), documented("MxN per block.", "2x2")] = (None,)
    stages: Annotated[tuple[int | None, ...], alternatives(whole_number), documented("Tiles held at once.", 2)] = (
        None,
    )
    vector: Annotated[
        tuple[int | None, ...], alternatives(whole_number), documented("staged: elements per global load.", 8)
    ] = (None,)
    swizzle: Annotated[
        tuple[str | None, ...],
        alternatives(one_of("xor", "none")),
        documented("staged: the order of shared memory.", "xor", "none"),
    ] = (None,)
    cluster: Annotated[
        tuple[Grid | None, ...], alternatives(grid_from), documented("wgmma, tma: MxN blocks that share loads.", "2x1")
    ] = (None,)
    schedule: Annotated[
        tuple[str | None, ...],
        alternatives(one_of("cooperative", "pingpong", spellings=_SCHEDULE_SPELLINGS)),
        documented("wgmma, tma: whether warpgroups share a tile or take turns.", "cooperative", "pingpong"),
    ] = (None,)
    scheduler: Annotated[
        tuple[str | None, ...],
        alternatives(one_of(*BLOCK_SCHEDULERS)),
        documented("staged, pingpong, multistage: a block for each tile, or blocks that stay.", *BLOCK_SCHEDULERS),
    ] = (None,)
    target: Targets = ()


class GroupedFields(GemmFields):
    """A GEMM's fields, with the axis that the offsets cut."""

    groups: Annotated[
        tuple[str, ...],
        alternatives(one_of("m", "k", "list")),
        documented("The axis that offsets cut, or list. Default: m.", "m", "k", "list"),
    ] = ("m",)
    index: Annotated[
        tuple[str, ...],
        alternatives(one_of(*INDICES)),
        documented("Whether rows of A are gathered, and those of C scattered. Default: none.", *INDICES),
    ] = INDICES[:1]
