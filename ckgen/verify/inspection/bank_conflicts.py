"""Bank conflicts in a main loop, from the addresses that the emulator sees."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ckgen.hardware.banks import BANK_BYTES
from ckgen.hardware.targets import Target
from ckgen.runtime.abi import enum, struct
from ckgen.runtime.emu import Emulator
from ckgen.runtime.planner import Plan
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.staged import StagedInstance


def conflict_cycles(trace: NDArray[np.void], target: Target) -> int:
    """The cycles that phases take beyond their first. Lanes that ask for the same word share a cycle."""
    banks, is_write = target.banks, trace["kind"] != enum("AccessKind")["kSharedRead"]
    phases = np.array(
        [[[banks.phase(lane, size, each) for lane in range(64)] for size in range(17)] for each in (False, True)]
    )
    phase = phases[is_write.astype(int), trace["bytes"], trace["lane"]]
    group = trace["round"].astype(np.int64) << 20 | trace["ordinal"] << 6 | phase
    # Accesses are aligned, so two of one size that share any bank share their first.
    word = trace["offset"] // BANK_BYTES
    bank = word % np.where(is_write, banks.width(True), banks.width(False))
    asked = np.unique((group << 6 | bank) << 16 | word)
    slots, depths = np.unique(asked >> 16, return_counts=True)
    _, firsts = np.unique(slots >> 6, return_index=True)
    return int((np.maximum.reduceat(depths, firsts) - 1).sum()) if len(firsts) else 0


def _one_block(instance: StagedInstance, k_tiles: int) -> NDArray[np.void]:
    device, (m, n, depth) = Emulator(instance.target), instance.tile
    k = depth * k_tiles
    buffers, matrices = [], []
    for order, (rows, columns) in zip(instance.layout, ((m, k), (k, n), (m, n)), strict=True):
        buffers.append(device.allocate(rows * columns * np.dtype(np.float64).itemsize))
        matrices.append(struct("Matrix")(buffers[-1].address, 0, *((columns, 1) if order == "R" else (1, rows))))
    a, b, c = matrices
    call = struct("GemmCall")(1, m, n, k, a, b, c, c, alpha=struct("Scalar")(1), split_k=1, b2=b)
    # One scale serves every row and block, which changes no address in shared memory.
    scale = device.allocate(np.dtype(np.float32).itemsize)
    call.scales[:] = [struct("Matrix")(scale.address)] * len(call.scales)
    [launch] = Plan(instance, device, call).launches()
    return device.shared_accesses(instance, launch)


def conflict_cycles_per_trip(instance: StagedInstance) -> int:
    """Of all a block's waves: what one more trip adds, which leaves the start and the stores of C out."""
    epilogue = parse_epilogue("acc * acc2" if instance.products > 1 else "acc")
    plain = instance.with_ending(instance.types._replace(d=(), output2=None), epilogue)
    trip = instance.tiles_per_trip
    plain = replace(plain, groups_along="", index="none")  # a scheduler touches no shared memory
    shorter, longer = (conflict_cycles(_one_block(plain, tiles), instance.target) for tiles in (trip, 2 * trip))
    return longer - shorter
