"""The bounds that machine code is held to. They rule out slow code; they do not prove speed."""

from collections import Counter
from collections.abc import Iterator

from ckgen.compile.hot_loop import HotLoop
from ckgen.spec.gemm.instance import CHUNK_BYTES
from ckgen.spec.gemm.multistage import MultistageInstance
from ckgen.spec.gemm.staged import StagedInstance
from ckgen.spec.instance import Instance
from ckgen.verify.inspection.quantized import converting_and_scaling, scale_traffic
from ckgen.verify.inspection.report import Report

LEAST_PREFETCH_CYCLES = 1000
MOST_VECTOR_PER_MATRIX = 0.5
_LARGE, _LARGEST = 128 * 128, 256 * 256
_TRANSPOSED_READ_BYTES = 8


def _accumulators(instance: StagedInstance) -> int:
    return instance.products * instance.tile.m * instance.tile.n


def has_loop_bounds(instance: Instance) -> bool:
    """An AMD GEMM on a matrix instruction.

    A plain one has 16 bits or gfx950's instruction for fp8, and a large tile or several in flight. A quantised one has
    K contiguous in both operands, as weights are stored. A transform may add any instructions, so it has none.
    """
    if not isinstance(instance, StagedInstance) or not instance.target.is_amd or instance.instruction.kind == "fma":
        return False
    if any(instance.types.transform):
        return False
    if instance.types.quantization:
        return all(each.contiguous_k for each in instance.operands)
    return (instance.types.input.size == 2 or instance.instruction.name.endswith("f8f6f4")) and (
        _accumulators(instance) >= _LARGE or isinstance(instance, MultistageInstance)
    )


def _needs_of_tile(instance: StagedInstance) -> Counter[str]:
    """What one wave must do in one trip of the loop."""
    instruction, tile = instance.instruction, instance.tile
    needs = Counter(matrix=_accumulators(instance) * tile.k // (instruction.m * instruction.n * instruction.k))
    needs["matrix"] //= instance.waves.size
    for operand, waves in zip(instance.operands, instance.kernel_waves, strict=True):
        depth = 1 if instance.copies_directly else instance.transpose_depth(operand)
        loads, fragments = instance.loads_of(operand, depth), operand.buffers * operand.rows // waves // instruction.m
        read_bytes = fragments * tile.k * operand.compute.bits // 8 // instruction.lanes.k_groups
        is_read_transposed = instance.copies_directly and not operand.contiguous_k
        needs["loads"] += loads
        needs["reads"] += read_bytes // (_TRANSPOSED_READ_BYTES if is_read_transposed else CHUNK_BYTES)
        needs["chunk reads"] += 0 if is_read_transposed else read_bytes // CHUNK_BYTES
        if not instance.copies_directly:
            growth = operand.compute.bits // operand.stored.bits
            needs["writes"] += loads * growth if operand.contiguous_k else loads // depth * instance.vector
            needs["permutes"] += 0 if operand.contiguous_k else loads * instance.vector * operand.compute.size // 4
    return Counter({key: count * instance.tiles_per_trip for key, count in needs.items()})


def _least_prefetch_cycles(instance: StagedInstance, loop: HotLoop, is_largest: bool) -> float:
    """A load stays in flight while the trip's other tiles are multiplied."""
    other_tiles = loop.matrix_cycles * (instance.tiles_per_trip - 1) / instance.tiles_per_trip
    return max(other_tiles, LEAST_PREFETCH_CYCLES * is_largest)


def _loop_breaches(report: Report, instance: StagedInstance, loop: HotLoop) -> Iterator[tuple[str, str]]:
    mix, needs, is_largest = loop.mix, _needs_of_tile(instance), _accumulators(instance) >= _LARGEST
    if mix["branch"] > 1:
        yield "branches", f"the loop has {mix['branch']} branches, and needs only its back edge"
    if (loop.prefetch_cycles or 0) < (least := _least_prefetch_cycles(instance, loop, is_largest)):
        distance = f"{loop.prefetch_cycles or 0:,.0f} matrix cycles"
        yield "prefetch", f"a load is awaited after {distance}, and needs {least:,.0f}"
    if mix["accumulator_copy"]:
        yield "accumulator copies", f"the loop makes {mix['accumulator_copy']} copies of accumulation registers"
    scales = scale_traffic(instance)
    if mix["flat"] or sum(count for size, count in loop.global_loads.items() if size != CHUNK_BYTES) > scales.loads:
        yield "load width", f"global loads are flat, or narrower than {CHUNK_BYTES} bytes"
    if loop.shared_reads.get(CHUNK_BYTES, 0) < needs["chunk reads"]:
        yield "read width", f"reads of shared memory along K are narrower than {CHUNK_BYTES} bytes"
    # The compiler may join the accesses of scales, so those have only a most.
    found = {
        "matrix": ("matrix instructions", mix["matrix"], 0),
        "loads": ("global loads", sum(loop.global_loads.values()), scales.loads),
        "reads": ("reads of shared memory", sum(loop.shared_reads.values()), scales.reads),
        "writes": ("writes to shared memory", sum(loop.shared_writes.values()), scales.loads),
    }
    if wrong := [
        f"{count} {noun} for {needs[key] + of_scales}"
        for key, (noun, count, of_scales) in found.items()
        if not 0 <= count - needs[key] <= of_scales
    ]:
        yield "counts", f"the loop's counts are not the tile's: {', '.join(wrong)}"
    if not instance.types.quantization:
        yield from _plain_breaches(report, instance, loop)
    elif (count := mix["vector"] + mix["permute"]) > (most := most_vector_instructions(instance)):
        yield "conversions", f"the loop has {count} vector instructions, and converting and scaling need {most:.0f}"


def most_vector_instructions(instance: StagedInstance) -> float:
    """In one trip of a quantised instance's wave."""
    needs = _needs_of_tile(instance)
    # Where two buffers take turns, each access of shared memory may need its address moved.
    addresses = (needs["reads"] + needs["writes"] + sum(scale_traffic(instance))) * (instance.stages - 1)
    return MOST_VECTOR_PER_MATRIX * needs["matrix"] + converting_and_scaling(instance) + addresses


def _plain_breaches(report: Report, instance: StagedInstance, loop: HotLoop) -> Iterator[tuple[str, str]]:
    mix, needs, is_largest = loop.mix, _needs_of_tile(instance), _accumulators(instance) >= _LARGEST
    # Where a target copies directly, the way through registers is for misaligned operands, and pays for its writes.
    most = 0.5 if is_largest and instance.copies_directly == instance.target.copies_to_shared else 0.75
    # Small tiles wait for global memory, whose bytes take longer to arrive than to pass through shared memory.
    if (share := report.shared_per_matrix_cycle or 0) > most and not isinstance(instance, MultistageInstance):
        yield "shared cycles", f"shared memory is busy for {share:.2f} of the matrix cycles, and may be for {most}"
    # RDNA's smaller tiles need more permutes to transpose, and there each takes one cycle and not four.
    excused = min(needs["permutes"], mix["permute"]) if instance.target.fma_cycles[0] == 1 else 0
    if (ratio := (mix["vector"] + mix["permute"] - excused) / max(mix["matrix"], 1)) > MOST_VECTOR_PER_MATRIX:
        yield "vector instructions", f"{ratio:.2f} vector instructions go with each matrix instruction"


def breaches(report: Report) -> dict[str, str]:
    """Each bound that is broken, and how. Empty if all that apply are met."""
    instance, found = report.instance, {}
    if report.spilled_registers or report.scratch_bytes:
        found["spills"] = (
            f"it spills {report.spilled_registers} registers, with {report.scratch_bytes} bytes of scratch"
        )
    if report.scalar_spills:
        found["scalar spills"] = f"it keeps {report.scalar_spills} scalar registers in the lanes of vector registers"
    if not isinstance(instance, StagedInstance) or not has_loop_bounds(instance):
        return found
    if report.conflict_cycles:
        found["bank conflicts"] = f"bank conflicts cost {report.conflict_cycles:,} cycles a trip"
    if report.waves == 8 and report.main.registers > 256:
        found["registers"] = f"8 waves have {report.main.registers} registers each, and room for 256"
    if report.loop is None:
        return found | {"counts": "no loop has a matrix instruction"}
    return found | dict(_loop_breaches(report, instance, report.loop))
