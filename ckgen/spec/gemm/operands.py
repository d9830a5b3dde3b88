"""Which stored types, scales and transforms of A and B go together, and which pipelines take them."""

from dataclasses import replace

from ckgen.hardware.dtypes import DTYPES, FP4, U4, DType
from ckgen.hardware.instructions import MX_FORMATS, Instruction, scaled_mfma
from ckgen.hardware.targets import Target
from ckgen.spec.fields import Illegal
from ckgen.spec.gemm.instance import Choice
from ckgen.spec.gemm.rules import is_named
from ckgen.spec.gemm.transform import TRANSFORMING_PIPELINES, Transform
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, MX, U4_SCALES, Scale, Scales, Types

_SCALING_PIPELINES = ("staged", "wgmma")
_CONVERTING_PIPELINES = (*_SCALING_PIPELINES, "tiny", "skinny")


def compute_type(a: DType, b: DType, scales: Scales) -> DType | None:
    """What an instruction with no scales takes, which holds both types exactly. None if they do not go together."""
    # No such 8-bit instruction takes four bits, or reads so little of K at once as an MX block.
    if max(a.bits, b.bits) <= 8 and a.outputs and (4 in (a.bits, b.bits) or MX in scales):
        return DTYPES["bf16"]
    return a if a == b or (a.bits == 16 and b.bits <= 8) else None


def _legal_scales(name: str, stored: DType) -> tuple[Scale | None, ...]:
    if stored == U4:
        return U4_SCALES
    if stored == FP4 and name == "b":
        return (MX,)
    return (None,) if stored.bits == 64 else (None, BY_ROW, *[BY_BLOCK] * (name == "b"), MX)


def with_operands(types: Types, scales: Scales) -> Types:
    """With the scales, and the type that the instruction takes."""
    for name, stored, scale in zip("ab", (types.a, types.b), scales, strict=True):
        if scale not in (legal := _legal_scales(name, stored)):
            rule = f"cannot have scales of {scale}" if scale else "needs scales"
            raise Illegal(
                "scales",
                f"scales: {name} is {stored}, which {rule}.",
                scales=(scales._replace(**{name: each}) for each in legal),
            )
    if not (compute := compute_type(types.a, types.b, scales)):
        raise Illegal("dtype", f"dtype: a is {types.a} and b is {types.b}.", dtype=[types.with_input(types.a)])
    return types.stored_as(types.a, types.b, compute)._replace(scales=scales)


def scaled_instruction(target: Target, types: Types) -> Instruction | None:
    """The one that takes these operands as they are stored, with their scales, if the target has it."""
    are_mx = any(types.scales) and set(types.scales) <= {MX, None} and {types.a.name, types.b.name} <= set(MX_FORMATS)
    return scaled_mfma(types.a.name, types.b.name) if target.has_mx and are_mx else None


def unwidened(choice: Choice) -> Choice:
    """On the scaled instruction, if the spec names it, or names none and has a tile that is deep enough."""
    types, instruction = choice.types, scaled_instruction(choice.target, choice.types)
    if not instruction or not (
        is_named(instruction, choice.instruction) if choice.instruction else choice.tile.k % instruction.k == 0
    ):
        return choice
    return replace(choice, types=types.stored_as(types.a, types.b, DTYPES[instruction.dtype]))


def require_transformable(choice: Choice) -> None:
    types = choice.types
    if types.quantization or types.a != types.input:
        what = "scales" if any(types.scales) else f"an a of {types.a} with a b of {types.b}"
        raise Illegal("transform", f"transform {types.transform} does not go with {what}.", transform=[Transform()])
    if choice.pipeline not in TRANSFORMING_PIPELINES:
        raise Illegal("pipeline", f"pipeline {choice.pipeline} does not take a transform.", pipeline=["staged"])


def require_pipeline_takes(choice: Choice) -> None:
    """The rules for a quantised product that hold on every pipeline."""
    types, tile = choice.types, choice.tile
    pipelines = _SCALING_PIPELINES if any(types.scales) else _CONVERTING_PIPELINES
    if choice.pipeline not in pipelines:
        what = "scales" if any(types.scales) else f"a b of {types.b} under an a of {types.a}"
        raise Illegal("pipeline", f"pipeline {choice.pipeline} does not take {what}.", pipeline=["staged"])
    if choice.takes_lists or (choice.groups_along == "k" and any(types.scales)):
        raise Illegal("groups", f"groups {choice.groups_along} does not take these types or scales.", groups=["m"])
    wanted = ["R" if types.a.bits == 4 else choice.layout[0], "C" if types.b.bits == 4 else choice.layout[1], "R"]
    if choice.layout != "".join(wanted):
        raise Illegal(
            "layout",
            f"layout {choice.layout}: a quantised instance has a row-major C, and stores any other too. "
            "An operand of four bits has K contiguous.",
            layout=["".join(wanted)],
        )
    for scale in filter(None, types.scales):
        if tile.k % scale.k and (scale.k % tile.k or tile.k < MX.k):
            raise Illegal(
                "tile",
                f"tile {tile}: K = {tile.k} does not fit blocks of {scale.k}.",
                tile=(tile._replace(k=k) for k in (128, 64, 32)),
            )
        if scale.rows > 1 and tile.n & tile.n - 1:
            raise Illegal(
                "tile",
                f"tile {tile}: with scales for {scale.rows} columns, N is a power of two.",
                tile=[tile._replace(n=1 << tile.n.bit_length() - 1)],
            )
