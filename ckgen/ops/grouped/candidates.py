"""The instances that might run a grouped call."""

from functools import lru_cache

from ckgen.dispatch.candidates import Candidates
from ckgen.dispatch.catalogues import Source
from ckgen.ops.gemm.candidates import instances_of_type, with_endings
from ckgen.runtime.device import Device
from ckgen.spec.epilogue import Epilogue
from ckgen.spec.gemm.grouped import grouped
from ckgen.spec.gemm.instance import Types


@lru_cache(maxsize=256)
def grouped_candidates(
    source: Source, device: Device, types: Types, epilogue: Epilogue, groups: str, index: str
) -> Candidates:
    """The specs' grouped instances. For a pipeline and layout that has none, the grouped forms of its dense ones."""
    listed = instances_of_type(source, device, types.input, with_groups=True)
    own = [each for each in listed if each.groups_along == groups and each.index in ("none", index)]
    covered = {(each.pipeline, each.layout) for each in own}
    dense = [each for each in listed if not each.groups_along and (each.pipeline, each.layout) not in covered]
    forms = [(each, grouped(each, groups, index)) for each in (*own, *dense)]
    # A spec's name holds for every index, as it does for every epilogue.
    return with_endings(
        {(each if each.groups_along else form).name: form for each, form in forms if form}, types, epilogue
    )
