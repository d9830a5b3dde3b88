"""Says in words what limits an instance."""

from ckgen.spec.gemm.multistage import MultistageInstance
from ckgen.verify.inspection.bounds import LEAST_PREFETCH_CYCLES
from ckgen.verify.inspection.report import Report

_BUSY_SHARE = 0.75


def _loop_limit(report: Report) -> str:
    loop, share = report.loop, report.shared_per_matrix_cycle
    if not report.instance.target.is_amd:
        return "NVIDIA's report says nothing of the loop"
    if loop is None:
        return "it has no hot loop, so memory or latency sets its pace"
    if share is None:
        return "its loop has no matrix instruction, so the vector units or memory set its pace"
    if (report.conflict_cycles or 0) > loop.shared_cycles * report.waves / 4:
        return f"bank conflicts limit the loop, with {report.conflict_cycles:,} cycles a trip"
    if isinstance(instance := report.instance, MultistageInstance):
        in_flight = instance.stages * instance.stage_bytes * report.blocks_per_unit
        return f"global memory sets the loop's pace, with {in_flight:,} bytes in flight for each compute unit"
    # A SIMD issues one vector instruction at a time, from whichever wave.
    vector = (report.vector_per_matrix or 0) * loop.mix["matrix"] * instance.target.fma_cycles[0] / loop.matrix_cycles
    if instance.signature.quantization and vector > max(share, _BUSY_SHARE):
        return f"converting and scaling limit the loop, with {vector:.2f} vector cycles for each matrix cycle"
    if any(instance.signature.transform) and vector > max(share, _BUSY_SHARE):
        return f"the transform limits the loop, with {vector:.2f} vector cycles for each matrix cycle"
    if share > _BUSY_SHARE:
        return (
            f"shared memory limits the loop, with {share:.2f} cycles for each matrix cycle; a larger tile needs fewer"
        )
    # While a wave waits, the others on its SIMD multiply.
    if loop.prefetch_cycles is not None and loop.prefetch_cycles * report.waves_per_simd < LEAST_PREFETCH_CYCLES:
        return f"memory latency limits the loop, which awaits a load after {loop.prefetch_cycles:,.0f} matrix cycles"
    return "nothing in the loop is known to hold the matrix units back"


def limits(report: Report) -> str:
    blocks = report.blocks_per_unit
    scarce = " and ".join(resource for resource, room in report.room.items() if room == blocks)
    occupancy = f"A compute unit holds {blocks} block{'s' * (blocks != 1)}, for want of {scarce}"
    return f"{occupancy}; {_loop_limit(report)}."
