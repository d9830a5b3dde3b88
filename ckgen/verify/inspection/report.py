"""Compiles an instance and gathers what its machine code shows."""

from dataclasses import dataclass

from ckgen.compile.hot_loop import HotLoop, hot_loop
from ckgen.compile.render import render
from ckgen.compile.reports import assembly_of, ptxas_report_of
from ckgen.compile.resources import Resources, amdgcn_resources, ptxas_resources
from ckgen.compile.toolchains import Compiler
from ckgen.errors import BuildError
from ckgen.integers import round_up
from ckgen.spec.gemm.staged import StagedInstance
from ckgen.spec.instance import Instance, blocks_by_shared_memory
from ckgen.verify.inspection.bank_conflicts import conflict_cycles_per_trip


@dataclass(frozen=True)
class Report:
    instance: Instance
    kernels: dict[str, Resources]  # by entry point
    loop: HotLoop | None  # of the first entry point, on AMD
    conflict_cycles: int | None  # per trip of the main loop, where tiles pass through shared memory

    @property
    def main(self) -> Resources:
        return self.kernels[self.instance.entries[0]]

    @property
    def spilled_registers(self) -> int:
        return sum(kernel.spilled_registers for kernel in self.kernels.values())

    @property
    def scalar_spills(self) -> int:
        return sum(kernel.scalar_spills for kernel in self.kernels.values())

    @property
    def scratch_bytes(self) -> int:
        return sum(kernel.scratch_bytes for kernel in self.kernels.values())

    @property
    def shared_bytes(self) -> int:
        """AMD's is all static, and NVIDIA's is given at the launch."""
        return self.main.static_shared_bytes + (0 if self.instance.target.is_amd else self.instance.shared_bytes)

    @property
    def waves(self) -> int:
        return self.instance.threads // self.instance.target.family.wave_size

    @property
    def room(self) -> dict[str, int]:
        """How many blocks each resource of a compute unit has room for."""
        target = self.instance.target
        family = target.family
        granule = target.register_granule
        waves_by_registers = target.register_file // round_up(max(self.main.registers, 1), granule)
        room = {
            "wave slots": family.max_waves * family.simds // self.waves,
            "registers": waves_by_registers * family.simds // self.waves,
        }
        if self.shared_bytes:
            room["shared memory"] = blocks_by_shared_memory(target, self.shared_bytes)
        return room

    @property
    def blocks_per_unit(self) -> int:
        return min(self.room.values())

    @property
    def waves_per_simd(self) -> float:
        return self.blocks_per_unit * self.waves / self.instance.target.family.simds

    @property
    def shared_per_matrix_cycle(self) -> float | None:
        """A compute unit's SIMDs each have a matrix unit, and share one shared memory."""
        if not self.loop or not self.loop.matrix_cycles:
            return None
        return self.loop.shared_cycles * self.instance.target.family.simds / self.loop.matrix_cycles

    @property
    def vector_per_matrix(self) -> float | None:
        if not self.loop or not self.loop.mix["matrix"]:
            return None
        return (self.loop.mix["vector"] + self.loop.mix["permute"]) / self.loop.mix["matrix"]


def inspect_instance(instance: Instance, compiler: Compiler) -> Report:
    target, source, loop = instance.target, render(instance), None
    if target.is_amd:
        assembly = assembly_of(source, target, compiler)
        kernels, loop = amdgcn_resources(assembly), hot_loop(assembly, instance.entries[0], target)
    else:
        kernels = ptxas_resources(ptxas_report_of(source, target, compiler))
    if instance.entries[0] not in kernels:
        raise BuildError(f"{compiler} reports nothing on {instance.name}. Try another --compiler.")
    conflicts = conflict_cycles_per_trip(instance) if isinstance(instance, StagedInstance) else None
    return Report(instance, kernels, loop, conflicts)
