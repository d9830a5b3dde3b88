// The target header for AMD GPUs. It needs no ROCm header and no device library.
#pragma once

#include "arch/native_word.h"

#define CKGEN_DEVICE __attribute__((device, always_inline)) inline
#define CKGEN_INLINE_LAMBDA __attribute__((always_inline))
#define CKGEN_KERNEL(threads, waves_per_simd, blocks_per_unit) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads), amdgpu_waves_per_eu(waves_per_simd)))
#define CKGEN_ARGUMENTS(Type) const Type
#define CKGEN_UNROLL _Pragma("unroll")
#define CKGEN_ROLLED _Pragma("nounroll")

namespace ckgen {

constexpr int kWaveSize = CKGEN_WAVE_SIZE;

template <class T, int N>
using Native = T __attribute__((ext_vector_type(N)));
using f16x4 = Native<_Float16, 4>;
using f16x8 = Native<_Float16, 8>;
using f16x16 = Native<_Float16, 16>;
using i16x4 = Native<i16, 4>;
using i16x8 = Native<i16, 8>;
using i16x16 = Native<i16, 16>;
using i32x2 = Native<i32, 2>;
using i32x4 = Native<i32, 4>;
using i32x8 = Native<i32, 8>;
using f32x2 = Native<f32, 2>;

template <int Bytes>
struct NativeWord {
  using Type = Native<u32, Bytes / 4>;
};

template <class To, class From>
CKGEN_DEVICE To bit_cast(const From& value) {
  return __builtin_bit_cast(To, value);
}

CKGEN_DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
CKGEN_DEVICE u32 block_x() { return __builtin_amdgcn_workgroup_id_x(); }
CKGEN_DEVICE u32 block_y() { return __builtin_amdgcn_workgroup_id_y(); }
CKGEN_DEVICE int wave_uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }

template <int Bytes>
CKGEN_DEVICE char* shared_memory() {
  static __attribute__((shared, aligned(128))) char memory[Bytes];
  return memory;
}

// Naming the address space keeps the compiler from falling back on flat accesses.
template <class Word>
CKGEN_DEVICE Word read_global(const char* address) {
  return *(const __attribute__((address_space(1))) Word*)address;
}
template <class Word>
CKGEN_DEVICE void write_global(char* address, Word value) {
  *(__attribute__((address_space(1))) Word*)address = value;
}
template <class Word>
CKGEN_DEVICE void write_global_if(bool is_inside, char* address, Word value) {
  if (is_inside) write_global(address, value);
}
template <class Word>
CKGEN_DEVICE Word read_shared(const char* address) {
  return *(const Word*)address;
}
template <class Word>
CKGEN_DEVICE void write_shared(char* address, Word value) {
  *(Word*)address = value;
}

CKGEN_DEVICE void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

CKGEN_DEVICE void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// The compiler moves no instruction across this point.
CKGEN_DEVICE void sched_barrier() { __builtin_amdgcn_sched_barrier(0); }

// Launches of one stream do not overlap here, so there is nothing to wait for.
CKGEN_DEVICE void pdl_wait() {}

CKGEN_DEVICE f32 fast_exp2(f32 x) { return __builtin_exp2f(x); }
CKGEN_DEVICE f32 fast_reciprocal(f32 x) { return __builtin_amdgcn_rcpf(x); }
CKGEN_DEVICE f64 round_even(f64 x) { return __builtin_rint(x); }

CKGEN_DEVICE f32 f32_from_f16(f16 value) { return bit_cast<_Float16>(value); }
// `instruction: fma` for f16. If it may, clang joins two of these into a dot product, which on RDNA3 is inexact.
CKGEN_DEVICE Pack<f32, 1> fma(f16 a, f16 b, Pack<f32, 1> accumulator) {
#pragma clang fp contract(off)
  return {{__builtin_fmaf(f32_from_f16(a), f32_from_f16(b), accumulator.at[0])}};
}
CKGEN_DEVICE Pack<f16, 2> f16_pair(f32 low, f32 high) {
  return bit_cast<Pack<f16, 2>>(Native<_Float16, 2>{_Float16(low), _Float16(high)});
}

#if CKGEN_CONVERTS_TO_BF16
using bf16x8 = Native<__bf16, 8>;
CKGEN_DEVICE Pack<bf16, 2> bf16_pair(f32 low, f32 high) {
  return bit_cast<Pack<bf16, 2>>(Native<__bf16, 2>{__bf16(low), __bf16(high)});
}
#else
CKGEN_DEVICE bf16 rounded_to_bf16(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  return {u16(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
CKGEN_DEVICE Pack<bf16, 2> bf16_pair(f32 low, f32 high) {
  // As one word, or clang 15 gathers the halves in scratch.
  return bit_cast<Pack<bf16, 2>>(rounded_to_bf16(low).bits | u32(rounded_to_bf16(high).bits) << 16);
}
#endif

// a * b + c in each half.
CKGEN_DEVICE u32 pair_fma(TypeTag<f16>, u32 a, u32 b, u32 c) {
  using Pair = Native<_Float16, 2>;
  return bit_cast<u32>(bit_cast<Pair>(a) * bit_cast<Pair>(b) + bit_cast<Pair>(c));
}

CKGEN_DEVICE u32 mask_and_set(u32 value, u32 mask, u32 bits) { return (value & mask) | bits; }

constexpr bool kConvertsToFp8 = false;

}  // namespace ckgen
