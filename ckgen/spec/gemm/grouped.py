"""The grouped form of an instance: the same main loop under a scheduler of groups."""

from functools import lru_cache
from typing import cast

from ckgen.spec.catalogue import legal_instances
from ckgen.spec.gemm.instance import GemmInstance


@lru_cache(maxsize=4096)
def grouped(instance: GemmInstance, groups: str, index: str) -> GemmInstance | None:
    """Of a dense instance, or of a grouped one with another index. None if it is not legal."""
    if (instance.groups_along, instance.index) == (groups, index):
        return instance
    spec = instance.as_spec() | {"op": "grouped_gemm", "groups": groups, "index": index}
    # Blocks cannot share the loads of a gathered A.
    specs = [spec, spec | {"cluster": "1x1"}] if "cluster" in spec else [spec]
    return next((cast(GemmInstance, each) for one in specs for each in legal_instances(one)), None)
