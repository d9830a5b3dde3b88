"""From one combination of a GEMM spec's fields to an instance."""

from collections.abc import Callable, Iterator
from typing import Any

from ckgen.hardware.dtypes import DType
from ckgen.hardware.targets import TARGETS, Target
from ckgen.spec.epilogue import Epilogue
from ckgen.spec.fields import Illegal
from ckgen.spec.gemm import cpasync, direct, multistage, pingpong, staged, tma, wgmma
from ckgen.spec.gemm.instance import Choice, GemmInstance
from ckgen.spec.gemm.operands import require_pipeline_takes, require_transformable, with_operands
from ckgen.spec.gemm.transform import Transform
from ckgen.spec.gemm.types import Scales, Types

PIPELINES: dict[str, Callable[[Choice], GemmInstance]] = {
    "staged": staged.derive,
    "pingpong": pingpong.derive,
    "wgmma": wgmma.derive,
    "tma": tma.derive,
    "tiny": direct.derive,
    "skinny": direct.derive,
    "multistage": multistage.derive,
    "cpasync": cpasync.derive,
}
_BY_BLOCKS = ("staged", "pingpong", "multistage")
# The skinny pipeline's wide loads take K to start on a whole vector. A list's problems have no tensor maps.
_GROUPED_PIPELINES = {
    "m": (*_BY_BLOCKS, "wgmma", "tma", "skinny"),
    "k": (*_BY_BLOCKS, "wgmma", "tma"),
    "list": (*_BY_BLOCKS, "skinny", "cpasync"),
}


def _substitutes(dtype: DType, target: Target) -> Iterator[DType]:
    """The target's narrowest floating-point types that are as wide and as precise."""
    able = [each for each in target.input_types if each.size >= dtype.size and each.precision >= dtype.precision]
    yield from sorted(able, key=lambda each: (each.size, each.precision))[:3]


def _require_types(types: Types, target: Target) -> None:
    dtype = types.input
    if not target.instructions_for(dtype):
        raise Illegal(
            "dtype",
            f"dtype {dtype}: {target} has no arithmetic for it.",
            dtype=map(types.with_input, _substitutes(dtype, target)),
            target=(each for each in TARGETS.values() if each.instructions_for(dtype)),
        )
    dtype = types.a
    legal = target.outputs_for(dtype)
    if wrong := next((each for each in (types.output, types.output2) if each and each not in legal), None):
        place = f" on {target}" if wrong.name in dtype.outputs else ""
        # fp8 is no substitute for a wider type.
        others = [each for each in legal if wrong.is_fp8 or not each.is_fp8]
        raise Illegal(
            "dtype",
            f"dtype: {dtype} products cannot be stored as {wrong}{place}.",
            dtype=(
                types._replace(output=each) if wrong == types.output else types._replace(output2=each)
                for each in others
            ),
            target=(each for each in TARGETS.values() if place and wrong in each.outputs_for(dtype)),
        )


def _completed(dtype: Types, epilogue: Epilogue) -> Types:
    """With a type for each of the epilogue's operands and outputs. C's is the default."""
    count, has_second = epilogue.operand_count, len(epilogue.outputs) > 1
    if len(dtype.d) > count:
        raise Illegal(
            "dtype",
            f"dtype gives d{len(dtype.d) - 1}, which the epilogue {epilogue} does not use.",
            dtype=[dtype._replace(d=dtype.d[:count])],
        )
    if dtype.output2 and not has_second:
        raise Illegal(
            "dtype",
            f"dtype gives c2, and the epilogue {epilogue} has one output.",
            dtype=[dtype._replace(output2=None)],
        )
    d = dtype.d + (dtype.output,) * (count - len(dtype.d))
    return dtype._replace(d=d, output2=dtype.output2 or dtype.output if has_second else None)


def _require_groups(choice: Choice) -> None:
    if choice.pipeline not in _GROUPED_PIPELINES[choice.groups_along]:
        rule = f"pipeline {choice.pipeline} does not take groups: {choice.groups_along}."
        raise Illegal("pipeline", rule, pipeline=["staged"])
    if choice.takes_lists and choice.scheduler not in (None, GemmInstance.scheduler):
        raise Illegal("scheduler", f"scheduler {choice.scheduler}: a list has a block for each tile.", scheduler=[None])
    if choice.index != "none" and not choice.cuts_rows:
        raise Illegal("index", f"index {choice.index} is for groups along m.", index=["none"])
    if choice.cuts_rows and choice.layout[2] == "C":
        raise Illegal(
            "layout",
            f"layout {choice.layout}: with groups along m, an instance has a row-major C, and stores any other too.",
            layout=[f"{choice.layout[:2]}R"],
        )
    if choice.gathers and choice.layout[0] == "C":
        raise Illegal(
            "layout", f"layout {choice.layout}: gather takes a row-major A.", layout=[f"R{choice.layout[1:]}"]
        )


def derive_gemm(
    *, dtype: Types, scales: Scales, transform: Transform, epilogue: Epilogue, **fields: Any
) -> GemmInstance:
    dtype = with_operands(dtype, scales)._replace(transform=transform)
    _require_types(dtype, fields["target"])
    choice = Choice(types=_completed(dtype, epilogue), epilogue=epilogue, **fields)
    if choice.products > 1 and choice.layout[2] == "C":
        raise Illegal(
            "layout",
            f"layout {choice.layout}: with acc2, an instance has a row-major C, and stores any other too.",
            layout=[f"{choice.layout[:2]}R"],
        )
    if any(transform):
        require_transformable(choice)
    if dtype.quantization:
        require_pipeline_takes(choice)
    if choice.groups_along:
        _require_groups(choice)
    return PIPELINES[choice.pipeline](choice)


def derive_grouped(*, groups: str, **fields: Any) -> GemmInstance:
    return derive_gemm(groups_along=groups, **fields)
