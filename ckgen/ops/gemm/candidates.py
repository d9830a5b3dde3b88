"""The instances that might run a GEMM call: the specs' main loops, with the call's types and epilogue."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from ckgen.dispatch.candidates import Candidates
from ckgen.dispatch.catalogues import Source, instances_from
from ckgen.hardware.dtypes import DType
from ckgen.runtime.device import Device
from ckgen.spec.epilogue import IDENTITY, Epilogue
from ckgen.spec.gemm.gated import gated
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.operands import scaled_instruction
from ckgen.spec.gemm.quantized import quantized
from ckgen.spec.gemm.types import Types


@lru_cache(maxsize=256)
def instances_of_type(source: Source, device: Device, dtype: DType, with_groups: bool = False) -> list[GemmInstance]:
    """Those whose instruction takes it, and those that have no need to widen their operands to it."""
    instances = (each for each in instances_from(source, device.target) if isinstance(each, GemmInstance))
    return [each for each in instances if each.types.widened == dtype and (with_groups or not each.groups_along)]


def _is_made_for(instance: GemmInstance, types: Types) -> bool:
    own = instance.types
    if own.feeds_scales:
        return bool(scaled_instruction(instance.target, types))
    return (own.a.bits, own.b.bits, any(own.scales)) == (types.a.bits, types.b.bits, any(types.scales))


def main_loops_for(listed: Sequence[GemmInstance], types: Types) -> dict[str, GemmInstance]:
    """By name, with the call's stored types and scales.

    Those that were made for operands of these widths keep their names. For a pipeline and layout that has none of
    them, the plain instances give forms of their own.
    """
    plain = [each for each in listed if not each.types.quantization]
    if not types.quantization:
        return {each.name: each for each in plain}
    own = {each.name: form for each in listed if _is_made_for(each, types) and (form := quantized(each, types))}
    covered = {(each.pipeline, each.layout) for each in own.values()}
    forms = [quantized(each, types) for each in plain if (each.pipeline, each.layout) not in covered]
    return own | {each.name: each for each in forms if each}


def _variant(instance: GemmInstance, types: Types, epilogue: Epilogue) -> GemmInstance | str:
    """Or why there is none."""
    if instance.types.transform != types.transform:
        return (
            f"transform is {types.transform}, and this instance has {instance.types.transform}. "
            "Name it as impl, or give specs that all have its transform."
        )
    if instance.epilogue not in (IDENTITY, epilogue):
        return f"epilogue is {epilogue}, and this instance has {instance.epilogue}. They must be equal."
    main_loop = instance if instance.products == epilogue.products else gated(instance)
    if main_loop is None:
        return f"acc2 needs a second product, and this {instance.pipeline} instance has no form with one."
    return main_loop.with_ending(types, epilogue)


def with_endings(main_loops: Mapping[str, GemmInstance], types: Types, epilogue: Epilogue) -> Candidates:
    # Where several names come to one kernel, the one that says what it does is ranked first.
    listed = sorted(
        main_loops.items(),
        key=lambda each: (each[1].epilogue != epilogue, each[1].types.of_epilogue != types.of_epilogue),
    )
    instances, objections = dict(listed), {}
    for name, each in listed:
        if isinstance(variant := _variant(each, types, epilogue), str):
            objections[name] = variant
        else:
            instances[name] = variant
    return Candidates(instances, objections)


@lru_cache(maxsize=256)
def gemm_candidates(source: Source, device: Device, types: Types, epilogue: Epilogue) -> Candidates:
    return with_endings(main_loops_for(instances_of_type(source, device, types.input), types), types, epilogue)
