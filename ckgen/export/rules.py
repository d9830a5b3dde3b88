"""What choosing an export's instances needs to know of each operation."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast

from ckgen.hardware.dtypes import operand_type_named
from ckgen.spec.catalogue import legal_instances
from ckgen.spec.epilogue import IDENTITY, parse_epilogue
from ckgen.spec.gemm.gated import gated
from ckgen.spec.gemm.grouped import grouped
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.operands import with_operands
from ckgen.spec.gemm.quantized import quantized
from ckgen.spec.gemm.types import SCALES_BY_NAME, Scales, Types
from ckgen.spec.instance import Instance, Signature

_LEAST_FALLBACK_SIDE = 64


class Rules(NamedTuple):
    # The same main loop, of an instance with no epilogue, with this signature. None if it has none.
    with_signature: Callable[[Any, Signature], Instance | None]
    # Names the calls of its types that an instance takes at every size, stride and alignment, if there are such.
    cover: Callable[[Any], Hashable | None] = lambda instance: None
    # Of those that cover the same calls, the least is the fallback.
    fallback_rank: Callable[[Any], tuple[int, ...]] = lambda instance: ()


def _types_of(signature: Signature) -> Types:
    words = dict(word.split("=") for word in signature.quantization.split())
    b = operand_type_named(words["b_type"]) if "b_type" in words else signature.input
    types = Types(signature.input, signature.output, signature.d, signature.output2).stored_as(signature.input, b)
    return with_operands(types, Scales(*(SCALES_BY_NAME.get(words.get(name, "")) for name in ("scale_a", "scale_b"))))


def _with_transform(instance: GemmInstance, transform: tuple[str, str]) -> GemmInstance | None:
    """One that has a transform serves only that."""
    if any(own := instance.signature.transform) or own == transform:
        return instance if own == transform else None
    named = {name: text for name, text in zip("ab", transform, strict=True) if text}
    return next((cast(GemmInstance, each) for each in legal_instances(instance.as_spec() | {"transform": named})), None)


def _gemm_with_signature(instance: GemmInstance, signature: Signature) -> GemmInstance | None:
    types = _types_of(signature)
    if types.input != instance.types.input or (instance.types.quantization and not signature.quantization):
        return None
    form = quantized(instance, types)
    form = form and _with_transform(form, signature.transform)
    if form and (form.groups_along or signature.grouping):
        form = grouped(form, *signature.grouping) if signature.grouping else None
    if form and signature.has_b2:
        form = gated(form)
    return form and form.with_ending(types, parse_epilogue(signature.epilogue or IDENTITY.text))


def _gemm_cover(instance: GemmInstance) -> Hashable | None:
    if instance.pipeline != "staged":
        return None
    # With a transform it never runs the transposed problem, and stores C in either order.
    return (
        instance.layout[:2] if any(instance.types.transform) else tuple(each.contiguous_k for each in instance.operands)
    )


def _gemm_fallback_rank(instance: GemmInstance) -> tuple[int, ...]:
    """Small tiles compile quickly, and an export may hold dozens of fallbacks."""
    m, n, k = instance.tile
    return min(m, n) < _LEAST_FALLBACK_SIDE, m * n * k


def _if_its_own(instance: Instance, signature: Signature) -> Instance | None:
    return instance if signature == instance.signature else None


GEMM = Rules(_gemm_with_signature, _gemm_cover, _gemm_fallback_rank)
TRSM = Rules(
    _if_its_own,
    cover=lambda instance: "every variant" if instance.pipeline == "panel" else None,
    fallback_rank=lambda instance: (-instance.tile.size,),
)
QUANTIZE = Rules(_if_its_own)
