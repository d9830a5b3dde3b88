"""The form of a plain instance that has a second product, for an epilogue with `acc2`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast

from ckgen.spec.catalogue import legal_instances
from ckgen.spec.gemm.instance import GemmInstance

LEFT_TO_DERIVE = ((), ("waves",), ("stages",), ("waves", "stages"))
_ROOM = 32  # spare registers, below which a legal tile may spill in its epilogue


def _specs(plain: GemmInstance) -> Iterator[dict[str, Any]]:
    """The nearest first. Half the N is the same work for each tile, in the same memory and registers."""
    spec = plain.as_spec() | {"epilogue": "acc * acc2", "layout": f"{plain.layout[:2]}R"}
    for n in (plain.tile.n // 2, plain.tile.n):
        for left_out in LEFT_TO_DERIVE:
            pins = {field: value for field, value in spec.items() if field not in left_out}
            yield pins | {"tile": str(plain.tile._replace(n=n))}


def has_room(form: GemmInstance, plain: GemmInstance) -> bool:
    return form.spare_registers >= min(plain.spare_registers, _ROOM)


@lru_cache(maxsize=4096)
def gated(plain: GemmInstance) -> GemmInstance | None:
    """None if no form is legal and has room for an epilogue. `with_ending` gives it the call's epilogue."""
    forms = (cast(GemmInstance, each) for spec in _specs(plain) for each in legal_instances(spec))
    return next((each for each in forms if has_room(each, plain)), None)
