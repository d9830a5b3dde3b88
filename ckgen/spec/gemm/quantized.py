"""The form of an instance that takes other stored types or scales."""

from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any, cast

from ckgen.spec.catalogue import legal_instances
from ckgen.spec.fields import halved
from ckgen.spec.gemm.gated import LEFT_TO_DERIVE, has_room
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.operands import scaled_instruction
from ckgen.spec.gemm.types import MX, Types

_MOST_WAVES = 8


def _without(spec: dict[str, Any], fields: Container[str]) -> dict[str, Any]:
    return {field: value for field, value in spec.items() if field not in fields}


def _specs(instance: GemmInstance, types: Types) -> Iterator[dict[str, Any]]:
    """The nearest first. Scales take a second set of sums, for which a smaller tile may have the registers."""
    spec = instance.as_spec()
    spec |= {"layout": f"{instance.layout[:2]}R", "scales": types.scales.as_spec() or "none"}
    spec["dtype"] |= {"a": types.a.name, "b": types.b.name}
    starts = [(spec, instance.tile._replace(k=max(instance.tile.k, MX.k * any(types.scales))))]
    if scaled := scaled_instruction(instance.target, types):
        # As many bytes in a row of the wider operand, which are as many registers.
        own, wanted = (max(each.bits for each in (pair.a, pair.b)) for pair in (instance.types, types))
        deep = instance.tile._replace(k=max(instance.tile.k * own // wanted // scaled.k, 1) * scaled.k)
        starts.insert(0, (_without(spec, ["vector"]) | {"instruction": scaled.name}, deep))
    for start, largest in starts:
        for tile in (largest, *halved(largest)):
            for left_out in LEFT_TO_DERIVE:
                yield _without(start, left_out) | {"tile": str(tile)}


def _is_crowded(form: GemmInstance, instance: GemmInstance) -> bool:
    """A tile that fits only by taking on so many waves leaves each too few registers, and spills."""
    return form.pipeline == "staged" and form.waves.size > max(instance.waves.size, _MOST_WAVES)


@lru_cache(maxsize=4096)
def quantized(instance: GemmInstance, types: Types) -> GemmInstance | None:
    """With the operands and scales of `types`. None if no such form is legal and has room for an epilogue."""
    if (instance.types.a, instance.types.b, instance.types.scales) == (types.a, types.b, types.scales):
        return instance
    forms = (cast(GemmInstance, each) for spec in _specs(instance, types) for each in legal_instances(spec))
    return next((each for each in forms if has_room(each, instance) and not _is_crowded(each, instance)), None)
