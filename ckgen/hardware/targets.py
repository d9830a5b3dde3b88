"""The GPUs that ckgen compiles for, and what each can do. A new one is a new row of `TARGETS`.

The shipped specs name architectures, so a row gets every instance of its own.
"""

from dataclasses import KW_ONLY, dataclass, field
from functools import partial

from ckgen.errors import Error, UnknownTarget, either, quoted, suggestion
from ckgen.hardware import instructions
from ckgen.hardware.banks import CROSSED, IN_ORDER, WIDE, Banks
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.instructions import Instruction

KIB = 1024
MAX_THREADS = 1024
_HBM2E, _HBM3, _GDDR6 = 2, 4, 16  # transfers in a cycle of the memory controller's clock, which HIP reports


@dataclass(frozen=True)
class Family:
    """What the targets of one line of GPUs share."""

    isa: str  # the folder under templates/arch
    wave_size: int
    simds: int  # per compute unit
    max_registers: int  # 32-bit, per lane
    max_waves: int  # per SIMD
    has_unaligned_loads: bool = False  # a wide global load takes any address
    looks_up_bytes: bool = False  # four at once, in a table of eight
    reserved_shared_bytes: int = 0  # by the driver, for each block
    units_per_multiprocessor: int = 1  # compute units in what the driver counts as one
    flags: tuple[str, ...] = ()


# ROCm runs its GPUs in unaligned-access mode.
CDNA = Family(
    "amdgcn", wave_size=64, simds=4, max_registers=512, max_waves=8, has_unaligned_loads=True, looks_up_bytes=True
)
RDNA = Family(
    "amdgcn",
    wave_size=32,
    simds=2,
    max_registers=256,
    max_waves=16,
    has_unaligned_loads=True,
    looks_up_bytes=True,
    units_per_multiprocessor=2,  # a work-group processor
    flags=("-mcumode",),
)
NVIDIA = Family("nvptx", wave_size=32, simds=4, max_registers=255, max_waves=16, reserved_shared_bytes=KIB)


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    # These three, and `dies`, describe the target's leading product. They only feed the cost model.
    compute_units: int
    clock_mhz: int
    memory_gb_per_s: int
    _: KW_ONLY
    dies: int = 1
    memory_transfers: int = 0  # in a cycle of the memory clock that the driver reports; 0 if that says nothing
    architecture: str
    family: Family
    matrix_instructions: tuple[Instruction, ...] = field(repr=False)
    fma_cycles: tuple[float, float]  # of one wave's multiply-add, in 32 bits and in 64
    shared_bytes: int = 64 * KIB  # the most for one block
    banks: Banks = IN_ORDER
    register_file: int = 512  # 32-bit registers per lane of one SIMD
    register_granule: int = 8  # a wave gets a multiple of this many
    copies_to_shared: bool = False  # 16 bytes a lane, with transposing reads to match
    converts_to_bf16: bool = False  # in one instruction
    converts_to_fp8: bool = False  # to the OCP types, in one instruction that saturates
    widens_fp8: bool = False  # two of its own types to f32, in one instruction
    has_mx: bool = False  # a matrix instruction that takes MX scales, and conversions of fp8 and fp4 to 16 bits
    has_tma: bool = False  # with the mbarriers that it signals, and clusters
    has_pdl: bool = False  # programmatic dependent launch
    reported_as: str = ""  # by the driver, where that is not `name`
    # AMD's: the first that supports it. An older one is tried last, since ROCm's may be ahead of its number.
    oldest_clang: int = 19

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return target_named, (self.name,)

    @property
    def is_amd(self) -> bool:
        """Only for what the vendor does decide: the compilers, their output, and the driver."""
        return self.family.isa == "amdgcn"

    @property
    def fp8_is_fnuz(self) -> bool:
        return DTYPES["f8e4m3fnuz"] in self.input_types

    def has_instruction(self, kind: str) -> bool:
        return any(each.kind == kind for each in self.matrix_instructions)

    def instructions_for(self, dtype: DType) -> list[Instruction]:
        """Best first. Empty if the target lacks this arithmetic."""
        found = [each for each in self.matrix_instructions if each.dtype == dtype.name]
        if dtype.name in ("f16", "bf16", "f32", "f64", "i8"):
            cycles = self.fma_cycles[dtype.size == 8]
            found.append(instructions.fma(dtype.name, self.family.wave_size, cycles))
        return found

    @property
    def input_types(self) -> list[DType]:
        return [dtype for dtype in DTYPES.values() if self.instructions_for(dtype)]

    def outputs_for(self, dtype: DType) -> list[DType]:
        """What products of `dtype` can be stored as, the default first."""
        return [DTYPES[name] for name in dtype.outputs if not DTYPES[name].is_fnuz or self.fp8_is_fnuz]


_cdna = partial(Target, family=CDNA, fma_cycles=(4, 4))
_rdna = partial(Target, family=RDNA, fma_cycles=(1, 32), register_file=1536, register_granule=24)

# What the targets of an architecture share.
_cdna2 = partial(_cdna, architecture="cdna2", matrix_instructions=instructions.CDNA2, banks=CROSSED)
_cdna3 = partial(_cdna, architecture="cdna3", matrix_instructions=instructions.CDNA3, banks=CROSSED, widens_fp8=True)
_cdna4 = partial(
    _cdna,
    architecture="cdna4",
    matrix_instructions=instructions.CDNA4,
    shared_bytes=160 * KIB,
    banks=WIDE,
    copies_to_shared=True,
    converts_to_bf16=True,
    has_mx=True,
)
_rdna3 = partial(_rdna, architecture="rdna3", matrix_instructions=instructions.RDNA3, banks=CROSSED)
_small_rdna3 = partial(_rdna3, register_file=1024, register_granule=16)
_rdna4 = partial(_rdna, architecture="rdna4", matrix_instructions=instructions.RDNA4, widens_fp8=True)
_hopper = partial(
    Target,
    architecture="hopper",
    family=NVIDIA,
    matrix_instructions=instructions.HOPPER,
    fma_cycles=(1, 2),
    shared_bytes=227 * KIB,
    converts_to_bf16=True,
    converts_to_fp8=True,
    has_tma=True,
    has_pdl=True,
)

TARGETS = {
    target.name: target
    for target in (
        _cdna2("gfx90a", 110, 1700, 1600, memory_transfers=_HBM2E, oldest_clang=15),  # one die of an MI250X
        _cdna3("gfx942", 304, 2100, 5300, dies=8, memory_transfers=_HBM3, oldest_clang=17),  # MI300X
        _cdna4("gfx950", 256, 2400, 8000, dies=8, memory_transfers=_HBM3, oldest_clang=20),  # MI355X
        _rdna3("gfx1100", 96, 2500, 960, memory_transfers=_GDDR6, oldest_clang=16),  # RX 7900 XTX
        _rdna3("gfx1101", 60, 2430, 624, memory_transfers=_GDDR6, oldest_clang=16),  # RX 7800 XT
        _small_rdna3("gfx1102", 32, 2655, 288, memory_transfers=_GDDR6, oldest_clang=16),  # RX 7600
        # These three are APUs, listed with the fastest memory that they take. The last two are RDNA 3.5.
        _small_rdna3("gfx1103", 12, 2800, 120, oldest_clang=16),  # Radeon 780M
        _small_rdna3("gfx1150", 16, 2900, 128, oldest_clang=17),  # Radeon 890M
        _rdna3("gfx1151", 40, 2900, 256, oldest_clang=17),  # Radeon 8060S
        _rdna4("gfx1200", 32, 3130, 320, memory_transfers=_GDDR6, oldest_clang=18),  # RX 9060 XT
        _rdna4("gfx1201", 64, 2970, 640, memory_transfers=_GDDR6, oldest_clang=18),  # RX 9070 XT
        # The "a" asks the compiler for wgmma, which later GPUs lack.
        _hopper("sm90a", 132, 1755, 3000, reported_as="sm90"),  # H100 SXM
    )
}


def target_named(text: str) -> Target:
    """Also takes a driver's spelling, such as `gfx942:sramecc+:xnack-` or `sm_90`."""
    name = text.strip().lower().partition(":")[0].replace("_", "")
    for target in TARGETS.values():
        if name and name in (target.name, target.reported_as):
            return target
    if own := [target for target in TARGETS.values() if target.architecture == name]:
        raise Error(f"{name} is an architecture, which only a spec can name. Use {either(own)}.")
    raise UnknownTarget(
        f"{quoted(text)} is not a target that ckgen supports. {suggestion(name, TARGETS)} "
        "To add a GPU of a known family, add a row to TARGETS in ckgen/hardware/targets.py."
    )


def targets_named(text: str) -> list[Target]:
    """One target, or all of an architecture."""
    word = text.strip().lower()
    return [target for target in TARGETS.values() if target.architecture == word] or [target_named(text)]
