"""What choosing an export's instances needs to know of each operation."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ckgen.spec.epilogue import IDENTITY, parse_epilogue
from ckgen.spec.gemm.gated import gated
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.instance import Instance, Signature

_LEAST_FALLBACK_SIDE = 64


class Rules(NamedTuple):
    # The same main loop, of an instance with no epilogue, with this signature of its input type. None if it has none.
    with_signature: Callable[[Any, Signature], Instance | None]
    # Names the calls of its types that an instance takes at every size, stride and alignment, if there are such.
    cover: Callable[[Any], Hashable | None]
    # Of those that cover the same calls, the least is the fallback.
    fallback_rank: Callable[[Any], tuple[int, ...]]


def _gemm_with_signature(instance: GemmInstance, signature: Signature) -> GemmInstance | None:
    main_loop = gated(instance) if signature.has_b2 else instance
    types = instance.types._replace(output=signature.output, d=signature.d, output2=signature.output2)
    return main_loop and main_loop.with_ending(types, parse_epilogue(signature.epilogue or IDENTITY.text))


def _gemm_cover(instance: GemmInstance) -> Hashable | None:
    return tuple(operand.contiguous_k for operand in instance.operands) if instance.pipeline == "staged" else None


def _gemm_fallback_rank(instance: GemmInstance) -> tuple[int, ...]:
    """Small tiles compile quickly, and an export may hold dozens of fallbacks."""
    m, n, k = instance.tile
    return min(m, n) < _LEAST_FALLBACK_SIDE, m * n * k


GEMM = Rules(_gemm_with_signature, _gemm_cover, _gemm_fallback_rank)
TRSM = Rules(
    with_signature=lambda instance, signature: instance if signature == instance.signature else None,
    cover=lambda instance: "every variant" if instance.pipeline == "panel" else None,
    fallback_rank=lambda instance: (-instance.tile.size,),
)
