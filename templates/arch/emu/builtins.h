// The GPUs' matrix instructions under their own names, for the emulator.
#pragma once

#include "arch/emu/machine.h"

namespace ckgen {

using f16x4 = Pack<f16, 4>;
using f16x8 = Pack<f16, 8>;
using f16x16 = Pack<f16, 16>;
using bf16x8 = Pack<bf16, 8>;
using i16x4 = Pack<i16, 4>;
using i16x8 = Pack<i16, 8>;
using i16x16 = Pack<i16, 16>;
using i32x2 = Pack<i32, 2>;
using i32x4 = Pack<i32, 4>;
using i32x8 = Pack<i32, 8>;
using u32x2 = Pack<u32, 2>;
using f32x2 = Pack<f32, 2>;
using f64x2 = Pack<f64, 2>;

// One pair of instructions reads FNUZ on gfx942 and OCP on later targets.
#if CKGEN_FP8_IS_FNUZ
constexpr Encoding kFp8 = kF8e4m3fnuz, kBf8 = kF8e5m2fnuz;
#else
constexpr Encoding kFp8 = kF8e4m3, kBf8 = kF8e5m2;
#endif

constexpr Arithmetic arithmetic_of(Encoding encoding, int m, int k) {
  constexpr struct {
    i32 encoding, m, k;
    Arithmetic arithmetic;
  } kRecords[] = {CKGEN_NON_IEEE_INSTRUCTIONS{}};
  for (const auto& record : kRecords)
    if (record.encoding == encoding && record.m == m && record.k == k) return record.arithmetic;
  return {};
}

template <Wiring Wired, Encoding Encoded, int M, int K, class A, class B, class Accumulators>
inline Accumulators emulated(A a, B b, Accumulators acc, int = 0, int = 0, int = 0) {
  static constexpr MatrixShape kShape{Wired, Encoded, M, Wired == kMmaSync ? 8 : M, K, arithmetic_of(Encoded, M, K)};
  ckgen_emu_matrix(&kShape, {(char*)&a, (char*)&b, (char*)&acc});
  return acc;
}

// The formats are the instruction's cbsz and blgp, and the bytes its op_sel.
template <int FormatA, int FormatB, int ByteA, int ByteB>
inline Pack<f32, 4> emulated_scaled(i32x8 a, i32x8 b, Pack<f32, 4> acc, u32 scales_a, u32 scales_b, bool are_constant) {
  constexpr auto encoding = [](int format) { return format == 0 ? kF8e4m3 : format == 1 ? kF8e5m2 : kF4e2m1; };
  static_assert((FormatA / 2 == 0 || FormatA == 4) && (FormatB / 2 == 0 || FormatB == 4), "fp6 is not emulated.");
  static_assert(ByteA >= 0 && ByteA < 4 && ByteB >= 0 && ByteB < 4);
  static constexpr MatrixShape kShape{kScaledMfma, encoding(FormatA), 16, 16, 128, {}, encoding(FormatB)};
  // As LLVM does, two constant zeros select the unscaled instruction. Any other zero is 2^-127.
  constexpr u32 kOnes = 0x7f7f7f7f;
  if (are_constant && !scales_a && !scales_b) scales_a = scales_b = kOnes;
  ckgen_emu_matrix(&kShape, {(char*)&a, (char*)&b, (char*)&acc, u8(scales_a >> 8 * ByteA), u8(scales_b >> 8 * ByteB)});
  return acc;
}

// Only signed operands without clamping are emulated.
template <Wiring Wired, class Operand, class Accumulators>
inline Accumulators emulated_iu8(bool is_a_signed, Operand a, bool is_b_signed, Operand b, Accumulators acc,
                                 bool clamps) {
  return is_a_signed && is_b_signed && !clamps ? emulated<Wired, kI8, 16, 16>(a, b, acc) : Accumulators{};
}

template <Encoding Encoded, int K, class Operand, class Accumulators>
inline Accumulators emulated_mma_sync(Operand top, Operand bottom, Operand b, Accumulators acc) {
  const Pack<Operand, 2> a{{{{top.at[0], bottom.at[0]}}, {{top.at[1], bottom.at[1]}}}};
  return emulated<kMmaSync, Encoded, 16, K>(a, b, acc);
}

}  // namespace ckgen

#define __builtin_amdgcn_mfma_f32_16x16x16f16 emulated<kMfma, kF16, 16, 16>
#define __builtin_amdgcn_mfma_f32_32x32x8f16 emulated<kMfma, kF16, 32, 8>
#define __builtin_amdgcn_mfma_f32_16x16x32_f16 emulated<kMfma, kF16, 16, 32>
#define __builtin_amdgcn_mfma_f32_32x32x16_f16 emulated<kMfma, kF16, 32, 16>
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k emulated<kMfma, kBf16, 16, 16>
#define __builtin_amdgcn_mfma_f32_32x32x8bf16_1k emulated<kMfma, kBf16, 32, 8>
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16 emulated<kMfma, kBf16, 16, 32>
#define __builtin_amdgcn_mfma_f32_32x32x16_bf16 emulated<kMfma, kBf16, 32, 16>
#define __builtin_amdgcn_mfma_f32_16x16x4f32 emulated<kMfma, kF32, 16, 4>
#define __builtin_amdgcn_mfma_f32_32x32x2f32 emulated<kMfma, kF32, 32, 2>
#define __builtin_amdgcn_mfma_f32_16x16x8_xf32 emulated<kMfma, kTf32, 16, 8>
#define __builtin_amdgcn_mfma_f64_16x16x4f64 emulated<kMfma, kF64, 16, 4>
#define __builtin_amdgcn_mfma_i32_16x16x16i8 emulated<kMfma, kI8, 16, 16>
#define __builtin_amdgcn_mfma_i32_32x32x8i8 emulated<kMfma, kI8, 32, 8>
#define __builtin_amdgcn_mfma_i32_16x16x32_i8 emulated<kMfma, kI8, 16, 32>
#define __builtin_amdgcn_mfma_i32_32x32x16_i8 emulated<kMfma, kI8, 32, 16>
#define __builtin_amdgcn_mfma_i32_16x16x64_i8 emulated<kMfma, kI8, 16, 64>
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8 emulated<kMfma, kFp8, 16, 32>
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8 emulated<kMfma, kBf8, 16, 32>
#define __builtin_amdgcn_mfma_f32_32x32x16_fp8_fp8 emulated<kMfma, kFp8, 32, 16>
#define __builtin_amdgcn_mfma_f32_32x32x16_bf8_bf8 emulated<kMfma, kBf8, 32, 16>
#define __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, acc, cbsz, blgp, byte_a, scales_a, byte_b, scales_b) \
  emulated_scaled<cbsz, blgp, byte_a, byte_b>(a, b, acc, scales_a, scales_b,                                        \
                                              __builtin_constant_p(scales_a) && __builtin_constant_p(scales_b))

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 emulated<kWmmaRdna3, kF16, 16, 16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 emulated<kWmmaRdna3, kBf16, 16, 16>
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 emulated_iu8<kWmmaRdna3>
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 emulated<kWmmaRdna4, kF16, 16, 16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 emulated<kWmmaRdna4, kBf16, 16, 16>
#define __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12 emulated<kWmmaRdna4, kF8e4m3, 16, 16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12 emulated<kWmmaRdna4, kF8e5m2, 16, 16>
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 emulated_iu8<kWmmaRdna4>

#define mma_m16n8k16_f16 emulated_mma_sync<kF16, 16>
#define mma_m16n8k16_bf16 emulated_mma_sync<kBf16, 16>
#define mma_m16n8k8_tf32 emulated_mma_sync<kTf32, 8>
#define mma_m16n8k8_f64 emulated_mma_sync<kF64, 8>
#define mma_m16n8k32_i8 emulated_mma_sync<kI8, 32>
#define mma_m16n8k32_f8e4m3 emulated_mma_sync<kF8e4m3, 32>
#define mma_m16n8k32_f8e5m2 emulated_mma_sync<kF8e5m2, 32>
