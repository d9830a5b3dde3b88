"""The instances that might run a grouped call."""

from functools import lru_cache

from ckgen.dispatch.candidates import Candidates
from ckgen.dispatch.catalogues import Source
from ckgen.ops.gemm.candidates import instances_of_type, main_loops_for, with_endings
from ckgen.runtime.device import Device
from ckgen.spec.epilogue import Epilogue
from ckgen.spec.gemm.grouped import grouped
from ckgen.spec.gemm.types import Types


@lru_cache(maxsize=256)
def grouped_candidates(
    source: Source, device: Device, types: Types, epilogue: Epilogue, groups: str, index: str
) -> Candidates:
    """The specs' grouped instances. For a pipeline and layout that has none, the grouped forms of its dense ones."""
    listed = main_loops_for(instances_of_type(source, device, types.input, with_groups=True), types)
    own = {name: each for name, each in listed.items() if each.groups_along == groups and each.index in ("none", index)}
    covered = {(each.pipeline, each.layout) for each in own.values() if each.types.transform == types.transform}
    dense = [each for each in listed.values() if not each.groups_along and (each.pipeline, each.layout) not in covered]
    # A spec's name holds for every index, as it does for every epilogue.
    forms = {name: grouped(each, groups, index) for name, each in own.items()}
    forms |= {form.name: form for each in dense if (form := grouped(each, groups, index))}
    return with_endings({name: form for name, form in forms.items() if form}, types, epilogue)
