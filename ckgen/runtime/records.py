"""GPUs and instances, as the planner's structs describe them."""

import ctypes
from functools import singledispatch
from typing import Any

from ckgen.hardware.cost_models import CostModel, cost_model
from ckgen.hardware.dtypes import U4
from ckgen.hardware.targets import Target
from ckgen.runtime.abi import enum, struct
from ckgen.spec.gemm.cpasync import CpAsyncInstance
from ckgen.spec.gemm.derive import PIPELINES
from ckgen.spec.gemm.instance import CHUNK_BYTES, GemmInstance, Operand
from ckgen.spec.gemm.parts import TMA_STORE
from ckgen.spec.gemm.tma_fed import TmaFedInstance
from ckgen.spec.instance import Instance
from ckgen.spec.trsm.instance import TrsmInstance


def model_record(model: CostModel) -> Any:
    """A part that the architecture has no kernels for stays zero."""
    record = struct("CostModel")()
    for part, constants in model.items():
        for name, value in constants.items():
            by_pipeline = isinstance(value, dict) and tuple(value.get(pipeline, 1) for pipeline in PIPELINES)
            setattr(getattr(record, part), name, by_pipeline or value)
    return record


def gpu_record(target: Target, compute_units: int) -> Any:
    """What the planner knows of a GPU that is the target's leading product, but for its compute units."""
    return struct("Gpu")(
        compute_units=compute_units,
        dies=target.dies,
        cycles_per_microsecond=target.clock_mhz,
        memory_bytes_per_cycle=target.memory_gb_per_s * 1000 / target.clock_mhz,
        model=model_record(cost_model(target)),
    )


def target_record(target: Target) -> Any:
    """What the planner needs to make a `Gpu` of a runtime's report."""
    return struct("TargetGpu")(
        leading=gpu_record(target, target.compute_units),
        units_per_multiprocessor=target.family.units_per_multiprocessor,
        transfers_per_memory_cycle=target.memory_transfers,
    )


@singledispatch
def kernel_record(instance: Instance) -> Any:
    """What the planner knows of an instance."""
    raise NotImplementedError(instance.op)


def _operand_record(instance: GemmInstance, operand: Operand) -> Any:
    return struct("KernelOperand")(
        bits=operand.stored.bits,
        buffers=operand.buffers,
        has_contiguous_k=operand.contiguous_k,
        k_multiple=2 * CHUNK_BYTES if operand.stored == U4 else 1,
        scale_bytes=operand.scale.size if operand.scale else 0,
        scales_in_word=instance.scales_in_word(operand),
    )


@kernel_record.register
def _gemm_record(instance: GemmInstance) -> Any:
    tile, instruction, family = instance.kernel_tile, instance.instruction, instance.target.family
    instructions = instance.products * tile.m * tile.n * tile.k / (instruction.m * instruction.n * instruction.k)
    return struct("GemmKernel")(
        *(_operand_record(instance, each) for each in instance.operands),
        acc_bytes=instance.types.input.sum.size,
        out_bytes=tuple(each.size for each in instance.output_types),
        tile_m=tile.m,
        tile_n=tile.n,
        tile_k=tile.k,
        stages=instance.stages,
        cluster_m=instance.kernel_cluster.m,
        cluster_n=instance.kernel_cluster.n,
        threads=instance.threads,
        wave_size=family.wave_size,
        shared_bytes=instance.shared_bytes,
        blocks_per_unit=instance.blocks_per_unit,
        tiles_per_block=instance.tiles_per_block,
        is_persistent=instance.is_persistent,
        subtile_m=instance.subtile.m,
        subtile_n=instance.subtile.n,
        d_operands=len(instance.types.d),
        epilogue_operations=instance.epilogue.operations,
        cycles_per_k_tile=instructions * instruction.cycles / family.simds,
        vector_cycles_per_k_tile=instance.vector_instructions
        / family.wave_size
        * instance.target.fma_cycles[0]
        / family.simds,
        is_quantized=bool(instance.types.quantization),
        has_transform=any(instance.types.transform),
        swaps_operands=instance.layout[2] == "C",
        pipeline=list(PIPELINES).index(instance.pipeline),
        **instance.load_traits._asdict(),
    )


@kernel_record.register
def _tma_fed_record(instance: TmaFedInstance) -> Any:
    record = _gemm_record(instance)
    for side, operand in zip((record.a, record.b), instance.operands, strict=True):
        side.box_has_contiguous_k, side.box_lines, side.line_bytes = instance.box(operand)
    record.is_warp_specialized, record.consumer_groups = True, instance.groups
    record.split_slots, record.wgmma_width = instance.split_slots, instance.instruction_width
    record.is_swapped = instance.is_swapped
    record.takes_unaligned, record.stores_by_tma = instance.takes_unaligned, instance.parts.store == TMA_STORE
    return record


def grouped_record(instance: GemmInstance) -> Any:
    record, dense = struct("GroupedKernel")(), kernel_record(instance)
    ctypes.memmove(ctypes.byref(record), ctypes.byref(dense), ctypes.sizeof(dense))
    record.cuts_rows, record.gathers, record.scatters = instance.cuts_rows, instance.gathers, instance.scatters
    record.takes_lists = instance.takes_lists
    if isinstance(instance, TmaFedInstance):
        record.edge_lines, record.short_rows = instance.edge_lines, instance.short_rows
    return record


@kernel_record.register
def _cpasync_record(instance: CpAsyncInstance) -> Any:
    record = _gemm_record(instance)
    record.wgmma_width = instance.instruction_width
    return record


@kernel_record.register
def _trsm_record(instance: TrsmInstance) -> Any:
    update = instance.update
    return struct("TrsmKernel")(
        pipeline=enum("TrsmPipeline")[f"kTrsm{instance.pipeline.capitalize()}"],
        element_bytes=instance.dtype.size,
        tile_m=instance.tile.m,
        tile_n=instance.tile.n,
        tile_k=update.tile.k if update else 0,
        tiles_per_block=instance.tiles_per_block,
        threads=instance.threads,
        wave_size=instance.target.family.wave_size,
        shared_bytes=instance.shared_bytes,
        blocks_per_unit=instance.blocks_per_unit,
        cycles_per_k_tile=kernel_record(update).cycles_per_k_tile if update else 0,
    )
