"""The parts that a GEMM kernel is put together from, as its generated source names them."""

from typing import NamedTuple


class Part(NamedTuple):
    header: str  # under templates/
    name: str
    arguments: str = ""  # of a kernel: its struct
    threads: str = ""  # of a helper kernel


class Parts(NamedTuple):
    kernel: Part
    scheduler: Part
    main_loop: Part
    store: Part


BLOCK_KERNEL = Part("gemm/kernel/block.h", "block_kernel", "GemmArguments")
WAVE_KERNEL = Part("gemm/kernel/wave.h", "wave_kernel", "GemmArguments")
WARP_SPECIALIZED_KERNEL = Part("gemm/kernel/warp_specialized.h", "warp_specialized_kernel", "TmaArguments")
# The further entry points of an instance.
REDUCE = Part("gemm/kernel/reduce.h", "reduce", "ReduceArguments", "kReduceThreads")
REPACK = Part("gemm/kernel/repack.h", "repack", "RepackArguments", "kRepackThreads")
LIST_TABLE = Part("gemm/kernel/list_table.h", "list_table", "ListTableArguments", "kListTableThreads")


class BlockScheduler(NamedTuple):
    part: Part
    is_persistent: bool


# By the value of a spec's `scheduler`. The first is the default.
BLOCK_SCHEDULERS = {
    "tile": BlockScheduler(Part("gemm/scheduler/block.h", "TileScheduler"), is_persistent=False),
    "persistent": BlockScheduler(Part("gemm/scheduler/block.h", "PersistentScheduler"), is_persistent=True),
}
WAVE_SCHEDULER = Part("gemm/scheduler/wave.h", "WaveScheduler")
CLUSTER_SCHEDULER = Part("gemm/scheduler/cluster.h", "ClusterScheduler")
# Groups along m have a scheduler for each of these. That of groups along k wraps the dense one.
ROW_GROUP_SCHEDULERS = {
    BLOCK_KERNEL: Part("gemm/scheduler/row_groups.h", "RowGroupScheduler"),
    WARP_SPECIALIZED_KERNEL: Part("gemm/scheduler/cluster_row_groups.h", "ClusterRowGroupScheduler"),
}
K_GROUP_SCHEDULER = Part("gemm/scheduler/k_groups.h", "KGroupScheduler")
LIST_SCHEDULER = Part("gemm/scheduler/list.h", "ListScheduler")

DIRECT_STORE = Part("gemm/epilogue/direct_store.h", "DirectStore")
STAGED_STORE = Part("gemm/epilogue/staged_store.h", "StagedStore")
TMA_STORE = Part("gemm/epilogue/tma_store.h", "TmaStore")
