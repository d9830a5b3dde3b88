"""Matrix instructions: their shapes, how to call them, and which lane holds what."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Axis:
    """The rows, or the columns, of one wave's accumulators for one instruction: see templates/tile/layout.h."""

    extent: int
    count: int  # that a lane holds
    adjacent: int  # of those, side by side
    at: str  # where its e-th lies, in C++


@dataclass(frozen=True)
class LaneMap:
    """C++ expressions over `lane`, and over `e`, which counts a lane's rows or its columns of accumulators.

    The order of K is left out. A and B share it, so any run of K that a lane loads will do.
    """

    a_row: str
    b_column: str
    k_group: str
    k_groups: int  # how many lanes share the K of one row
    acc_row: str
    acc_column: str
    acc_rows: int  # of one lane. Its registers hold them row by row
    acc_columns: int = 1  # side by side
    rows_of_a: int = 1  # per lane, m / rows_of_a apart


@dataclass(frozen=True)
class Instruction:
    kind: str  # mfma, wmma, mma, wgmma or fma
    name: str
    dtype: str
    m: int
    n: int
    k: int
    cycles: float  # for which it holds one SIMD's matrix unit
    lanes: LaneMap
    operand: str = ""  # the C++ type of one row of a lane's A or B
    call: str = ""  # over `a`, `b` and `acc`; empty if the pipeline's header does the work
    sum_bits: int | None = None  # of the running sum, where it is narrower than the sum's type
    # How else it departs from IEEE 754. The emulator does the same, and the error bounds allow for it.
    input_bits: int | None = None  # of significand, where it truncates A and B
    flushes_subnormals: bool = False  # of A, B and the accumulator, to zero
    # Its adder negates a term with no carry, so that 1 - 1 is -2^-24, and flushes a subnormal accumulator.
    adds_ones_complement: bool = False
    takes_scales: bool = False  # MX's, as `scale_a` and `scale_b` in its call

    @property
    def rows(self) -> Axis:
        # Each warp of a warpgroup has a quarter of a wgmma's.
        return Axis(self.m // 4 if self.kind == "wgmma" else self.m, self.lanes.acc_rows, 1, self.lanes.acc_row)

    @property
    def columns(self) -> Axis:
        return Axis(self.n, self.lanes.acc_columns, self.lanes.acc_columns, self.lanes.acc_column)

    @property
    def short_name(self) -> str:
        return "fma" if self.kind == "fma" else f"{self.kind}{self.m}x{self.n}x{self.k}"


def _mfma_lanes(side: int, acc_row: str) -> LaneMap:
    within = f"lane % {side}"
    return LaneMap(within, within, f"lane / {side}", 64 // side, acc_row, within, side * side // 64)


_MFMA_16 = _mfma_lanes(16, "lane / 16 * 4 + e")
_MFMA_32 = _mfma_lanes(32, "e / 4 * 8 + lane / 32 * 4 + e % 4")
_MFMA_F64 = _mfma_lanes(16, "e * 4 + lane / 16")
_WMMA_RDNA3 = LaneMap("lane % 16", "lane % 16", "0", 1, "e * 2 + lane / 16", "lane % 16", 8)
_WMMA_RDNA4 = LaneMap("lane % 16", "lane % 16", "lane / 16", 2, "lane / 16 * 8 + e", "lane % 16", 8)
_MMA_SYNC = LaneMap("lane / 4", "lane / 4", "lane % 4", 4, "e * 8 + lane / 4", "lane % 4 * 2 + e", 2, 2, 2)


def _mfma(builtin: str, dtype: str, side: int, k: int, cycles: int, operand: str) -> Instruction:
    lanes = _MFMA_F64 if dtype == "f64" else _MFMA_16 if side == 16 else _MFMA_32
    call = f"__builtin_amdgcn_mfma_{builtin}(a[0], b, acc, 0, 0, 0)"
    return Instruction("mfma", f"mfma_{builtin}", dtype, side, side, k, cycles, lanes, operand, call)


MX_FORMATS = {"f8e4m3": 0, "f8e5m2": 1, "f4e2m1": 4}  # as the instruction's cbsz and blgp number them


def scaled_mfma(a: str, b: str) -> Instruction:
    """gfx950's, for operands of those types. csrc/emulator/scaled_mfma.h has its layouts."""
    name, fp8 = "mfma_scale_f32_16x16x128_f8f6f4", [each for each in (a, b) if each != "f4e2m1"]
    call = f"__builtin_amdgcn_{name}(a[0], b, acc, {MX_FORMATS[a]}, {MX_FORMATS[b]}, 0, scale_a, 0, scale_b)"
    dtype, cycles = (fp8[0], 32) if fp8 else ("f8e4m3", 16)
    return Instruction("mfma", name, dtype, 16, 16, 128, cycles, _MFMA_16, "i32x8", call, takes_scales=True)


def _f8f6f4(dtype: str) -> Instruction:
    """The same with no scales. It has no builtin of its own: LLVM selects it where both scales are the constant 0."""
    scaled = scaled_mfma(dtype, dtype)
    call = scaled.call.replace("scale_a", "0").replace("scale_b", "0")
    return replace(scaled, name="mfma_f32_16x16x128_f8f6f4", call=call, takes_scales=False)


def _flushing(instruction: Instruction) -> Instruction:
    return replace(instruction, flushes_subnormals=True)


def _ones_complement(instruction: Instruction) -> Instruction:
    return replace(instruction, adds_ones_complement=True)


def _truncating(instruction: Instruction) -> Instruction:
    return replace(instruction, input_bits=11)


def _wmma(stem: str, dtype: str, cycles: int, operand: str, lanes: LaneMap) -> Instruction:
    suffix = "_w32_gfx12" if lanes is _WMMA_RDNA4 else "_w32"
    operands = "true, a[0], true, b, acc, false" if dtype == "i8" else "a[0], b, acc"
    call = f"__builtin_amdgcn_wmma_{stem}{suffix}({operands})"
    return Instruction("wmma", f"wmma_{stem}", dtype, 16, 16, 16, cycles, lanes, operand, call)


def _mma_sync(dtype: str, k: int, cycles: int, operand: str = "u32x2") -> Instruction:
    name = f"mma_m16n8k{k}_{dtype}"
    return Instruction("mma", name, dtype, 16, 8, k, cycles, _MMA_SYNC, operand, f"{name}(a[0], a[1], b, acc)")


def _wgmma(dtype: str, k: int, sum_bits: int | None = None) -> Instruction:
    """Listed at its narrowest: an instance widens N to its tile."""
    return Instruction("wgmma", f"wgmma_m64k{k}_{dtype}", dtype, 64, 8, k, 16, _MMA_SYNC, sum_bits=sum_bits)


def fma(dtype: str, wave_size: int, cycles: float, width: int = 8) -> Instruction:
    """One multiply-add per lane, with the wave laid out as rows of `width`."""
    row, column = f"lane / {width}", f"lane % {width}"
    lanes = LaneMap(row, column, "0", 1, row, column, 1)
    return Instruction("fma", "fma", dtype, wave_size // width, width, 1, cycles, lanes, dtype, "fma(a[0], b, acc)")


# Within a type, the first instruction is the default.
CDNA2 = (
    _flushing(_mfma("f32_16x16x16f16", "f16", 16, 16, 32, "f16x4")),
    _flushing(_mfma("f32_32x32x8f16", "f16", 32, 8, 64, "f16x4")),
    _flushing(_mfma("f32_16x16x16bf16_1k", "bf16", 16, 16, 32, "i16x4")),
    _flushing(_mfma("f32_32x32x8bf16_1k", "bf16", 32, 8, 64, "i16x4")),
    _mfma("f32_16x16x4f32", "f32", 16, 4, 32, "f32"),
    _mfma("f32_32x32x2f32", "f32", 32, 2, 64, "f32"),
    _mfma("f64_16x16x4f64", "f64", 16, 4, 32, "f64"),
    _mfma("i32_16x16x16i8", "i8", 16, 16, 32, "i32"),
    _mfma("i32_32x32x8i8", "i8", 32, 8, 64, "i32"),
)
_SINCE_CDNA3 = (
    _mfma("f32_16x16x16f16", "f16", 16, 16, 16, "f16x4"),
    _mfma("f32_32x32x8f16", "f16", 32, 8, 32, "f16x4"),
    _mfma("f32_16x16x16bf16_1k", "bf16", 16, 16, 16, "i16x4"),
    _mfma("f32_32x32x8bf16_1k", "bf16", 32, 8, 32, "i16x4"),
    _mfma("f32_16x16x4f32", "f32", 16, 4, 32, "f32"),
    _mfma("f32_32x32x2f32", "f32", 32, 2, 64, "f32"),
    _mfma("i32_16x16x32_i8", "i8", 16, 32, 16, "i64"),
    _mfma("i32_32x32x16_i8", "i8", 32, 16, 32, "i64"),
)
CDNA3 = (
    *_SINCE_CDNA3,
    _mfma("f64_16x16x4f64", "f64", 16, 4, 32, "f64"),
    _truncating(_mfma("f32_16x16x8_xf32", "tf32", 16, 8, 16, "f32x2")),
    _mfma("f32_16x16x32_fp8_fp8", "f8e4m3fnuz", 16, 32, 16, "i64"),
    _mfma("f32_16x16x32_bf8_bf8", "f8e5m2fnuz", 16, 32, 16, "i64"),
    _mfma("f32_32x32x16_fp8_fp8", "f8e4m3fnuz", 32, 16, 32, "i64"),
    _mfma("f32_32x32x16_bf8_bf8", "f8e5m2fnuz", 32, 16, 32, "i64"),
)
CDNA4 = (
    _mfma("f32_16x16x32_f16", "f16", 16, 32, 16, "f16x8"),
    _mfma("f32_32x32x16_f16", "f16", 32, 16, 32, "f16x8"),
    _mfma("f32_16x16x32_bf16", "bf16", 16, 32, 16, "bf16x8"),
    _mfma("f32_32x32x16_bf16", "bf16", 32, 16, 32, "bf16x8"),
    _mfma("i32_16x16x64_i8", "i8", 16, 64, 16, "i32x4"),
    *_SINCE_CDNA3,
    _mfma("f64_16x16x4f64", "f64", 16, 4, 64, "f64"),
    _mfma("f32_16x16x32_fp8_fp8", "f8e4m3", 16, 32, 16, "i64"),
    _mfma("f32_16x16x32_bf8_bf8", "f8e5m2", 16, 32, 16, "i64"),
    _mfma("f32_32x32x16_fp8_fp8", "f8e4m3", 32, 16, 32, "i64"),
    _mfma("f32_32x32x16_bf8_bf8", "f8e5m2", 32, 16, 32, "i64"),
    _f8f6f4("f8e4m3"),
    _f8f6f4("f8e5m2"),
)
RDNA3 = (
    _ones_complement(_wmma("f32_16x16x16_f16", "f16", 32, "f16x16", _WMMA_RDNA3)),
    _flushing(_ones_complement(_wmma("f32_16x16x16_bf16", "bf16", 32, "i16x16", _WMMA_RDNA3))),
    _wmma("i32_16x16x16_iu8", "i8", 32, "i32x4", _WMMA_RDNA3),
)
RDNA4 = (
    _wmma("f32_16x16x16_f16", "f16", 16, "f16x8", _WMMA_RDNA4),
    _wmma("f32_16x16x16_bf16", "bf16", 16, "i16x8", _WMMA_RDNA4),
    _wmma("i32_16x16x16_iu8", "i8", 8, "i32x2", _WMMA_RDNA4),
    _wmma("f32_16x16x16_fp8_fp8", "f8e4m3", 8, "i32x2", _WMMA_RDNA4),
    _wmma("f32_16x16x16_bf8_bf8", "f8e5m2", 8, "i32x2", _WMMA_RDNA4),
)
HOPPER = (
    _mma_sync("f16", 16, 6),
    _mma_sync("bf16", 16, 6),
    _truncating(_mma_sync("tf32", 8, 6)),
    _mma_sync("f64", 8, 32, "f64x2"),
    _mma_sync("i8", 32, 6),
    _mma_sync("f8e4m3", 32, 24),
    _mma_sync("f8e5m2", 32, 24),
    _wgmma("f16", 16),
    _wgmma("bf16", 16),
    _truncating(_wgmma("tf32", 8)),
    _wgmma("i8", 32),
    _wgmma("f8e4m3", 32, sum_bits=14),
    _wgmma("f8e5m2", 32, sum_bits=14),
)
