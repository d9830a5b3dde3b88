"""Which stored types and scales of A and B go together, and which pipelines take them."""

from ckgen.hardware.dtypes import DTYPES, FP4, U4, DType
from ckgen.spec.fields import Illegal
from ckgen.spec.gemm.instance import Choice
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, MX, U4_SCALES, Scale, Scales, Types

_SCALING_PIPELINES = ("staged", "wgmma")
_CONVERTING_PIPELINES = (*_SCALING_PIPELINES, "tiny", "skinny")


def compute_type(a: DType, b: DType, scales: Scales) -> DType | None:
    """What the instruction takes, which holds both types exactly. None if they do not go together."""
    # No 8-bit instruction takes four bits, or reads so little of K at once as an MX block.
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
