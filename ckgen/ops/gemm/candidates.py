"""The instances that might run a GEMM call: the specs' main loops, with the call's types and epilogue."""

from collections.abc import Mapping
from functools import lru_cache

from ckgen.dispatch.candidates import Candidates
from ckgen.dispatch.catalogues import Source, instances_from
from ckgen.hardware.dtypes import DType
from ckgen.runtime.device import Device
from ckgen.spec.epilogue import IDENTITY, Epilogue
from ckgen.spec.gemm.gated import gated
from ckgen.spec.gemm.instance import GemmInstance, Types


@lru_cache(maxsize=256)
def instances_of_type(source: Source, device: Device, dtype: DType, with_groups: bool = False) -> list[GemmInstance]:
    instances = (each for each in instances_from(source, device.target) if isinstance(each, GemmInstance))
    return [each for each in instances if each.types.input == dtype and (with_groups or not each.groups_along)]


def _variant(instance: GemmInstance, types: Types, epilogue: Epilogue) -> GemmInstance | str:
    """Or why there is none."""
    if instance.epilogue not in (IDENTITY, epilogue):
        return f"epilogue is {epilogue}, and this instance has {instance.epilogue}. They must be equal."
    main_loop = instance if instance.products == epilogue.products else gated(instance)
    if main_loop is None:
        return f"acc2 needs a second product, and this {instance.pipeline} instance has no form with one."
    return main_loop.with_ending(types, epilogue)


def with_endings(main_loops: Mapping[str, GemmInstance], types: Types, epilogue: Epilogue) -> Candidates:
    # Where several names come to one kernel, the one that says what it does is ranked first.
    listed = sorted(main_loops.items(), key=lambda each: (each[1].epilogue != epilogue, each[1].types != types))
    instances, objections = dict(listed), {}
    for name, each in listed:
        if isinstance(variant := _variant(each, types, epilogue), str):
            objections[name] = variant
        else:
            instances[name] = variant
    return Candidates(instances, objections)


@lru_cache(maxsize=256)
def gemm_candidates(source: Source, device: Device, types: Types, epilogue: Epilogue) -> Candidates:
    return with_endings({each.name: each for each in instances_of_type(source, device, types.input)}, types, epilogue)
