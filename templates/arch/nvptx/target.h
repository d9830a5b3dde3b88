// The target header for NVIDIA GPUs. It needs no CUDA header.
#pragma once

#include "arch/native_word.h"

#define CKGEN_DEVICE __device__ __forceinline__
#define CKGEN_INLINE_LAMBDA
#define CKGEN_KERNEL(threads, waves_per_simd, blocks_per_unit) \
  extern "C" __global__ __launch_bounds__(threads, blocks_per_unit)
#define CKGEN_ARGUMENTS(Type) const __grid_constant__ Type
#define CKGEN_UNROLL _Pragma("unroll")
#define CKGEN_ROLLED _Pragma("unroll 1")

namespace ckgen {

constexpr int kWaveSize = CKGEN_WAVE_SIZE;

template <class T, int N>
using Native = Pack<T, N>;
using u32x2 = Pack<u32, 2>;
using f64x2 = Pack<f64, 2>;

template <int Bytes>
struct NativeWord {
  using Type = uint4;
};
template <>
struct NativeWord<8> {
  using Type = uint2;
};

template <class To, class From>
CKGEN_DEVICE To bit_cast(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both{value};
  return both.to;
}

CKGEN_DEVICE int thread_index() { return threadIdx.x; }
CKGEN_DEVICE u32 block_x() { return blockIdx.x; }
CKGEN_DEVICE u32 block_y() { return blockIdx.y; }
CKGEN_DEVICE int wave_uniform(int value) { return value; }

// Dynamic, since static shared memory ends at 48 KB. TMA's widest swizzle repeats every 1,024 bytes.
template <int Bytes>
CKGEN_DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

// Never the read-only path: the compiler may lift such a load above `pdl_wait`.
template <class Word>
CKGEN_DEVICE Word read_global(const char* address) {
  __builtin_assume(__isGlobal(address));
  return *reinterpret_cast<const Word*>(address);
}
template <class Word>
CKGEN_DEVICE void write_global(char* address, Word value) {
  __builtin_assume(__isGlobal(address));
  *reinterpret_cast<Word*>(address) = value;
}
// The compiler would branch around each such store, and so run them one after another.
template <class Word>
CKGEN_DEVICE void write_global_if(bool is_inside, char* address, Word value) {
  constexpr int kBytes = sizeof(Word);
  Pack<u32, 4> words{};
  if constexpr (kBytes < 4)
    words.at[0] = value;
  else
    words = bit_cast<Pack<u32, 4>>(Pack<Word, 16 / kBytes>{{value}});
#define CKGEN_STORE_IF(store)                                                                             \
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p " store ";}" ::"r"(int(is_inside)), "l"(address), \
               "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3])                     \
               : "memory")
  if constexpr (kBytes == 1) CKGEN_STORE_IF("st.global.b8 [%1], %2");
  if constexpr (kBytes == 2) CKGEN_STORE_IF("st.global.b16 [%1], %2");
  if constexpr (kBytes == 4) CKGEN_STORE_IF("st.global.b32 [%1], %2");
  if constexpr (kBytes == 8) CKGEN_STORE_IF("st.global.v2.b32 [%1], {%2, %3}");
  if constexpr (kBytes == 16) CKGEN_STORE_IF("st.global.v4.b32 [%1], {%2, %3, %4, %5}");
#undef CKGEN_STORE_IF
}
template <class Word>
CKGEN_DEVICE Word read_shared(const char* address) {
  return *reinterpret_cast<const Word*>(address);
}
template <class Word>
CKGEN_DEVICE void write_shared(char* address, Word value) {
  *reinterpret_cast<Word*>(address) = value;
}

CKGEN_DEVICE void block_barrier() { __syncthreads(); }
CKGEN_DEVICE void wave_barrier() { __syncwarp(); }
CKGEN_DEVICE void sched_barrier() {}

// Programmatic dependent launch: a launch may start while the one before it still runs.
//
//   launch 1:  set up ─ wait ─ let 2 start ─ loads and stores ─ end ─┐
//   launch 2:                  set up, prefetch into L2 ───────── wait ─ let 3 start ─ loads and stores
//
// A thread must call this before it touches global memory. Some thread of every launch must call it, or launch 3
// would wait only for a launch 2 that ended before launch 1.
CKGEN_DEVICE void pdl_wait() {
  if constexpr (CKGEN_HAS_PDL) asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
}

CKGEN_DEVICE f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
CKGEN_DEVICE f32 fast_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
CKGEN_DEVICE f64 round_even(f64 x) { return rint(x); }

CKGEN_DEVICE f32 f32_from_f16(f16 value) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}
CKGEN_DEVICE Pack<f16, 2> f16_pair(f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return bit_cast<Pack<f16, 2>>(pair);
}
CKGEN_DEVICE Pack<bf16, 2> bf16_pair(f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return bit_cast<Pack<bf16, 2>>(pair);
}

// a * b + c in each half.
CKGEN_DEVICE u32 pair_fma(TypeTag<f16>, u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
CKGEN_DEVICE u32 pair_fma(TypeTag<bf16>, u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// value & mask | bits. With two constants, the compiler would take two instructions.
CKGEN_DEVICE u32 mask_and_set(u32 value, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(value) : "r"(mask), "r"(bits));
  return value;
}

constexpr bool kConvertsToFp8 = CKGEN_CONVERTS_TO_FP8;
template <int MantissaBits>
CKGEN_DEVICE u16 fp8_pair(TypeTag<Float8<MantissaBits, false>>, f32 low, f32 high) {
  u16 pair;
  if constexpr (MantissaBits == 3)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

// `top` and `bottom` are the lane's two rows of A.
#define CKGEN_MMA_SYNC(name, ptx, Operand, in, Acc, out)                                               \
  CKGEN_DEVICE Pack<Acc, 4> name(Operand top, Operand bottom, Operand b, Pack<Acc, 4> acc) {           \
    asm("mma.sync.aligned." ptx " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
        : out(acc.at[0]), out(acc.at[1]), out(acc.at[2]), out(acc.at[3])                               \
        : in(top.at[0]), in(bottom.at[0]), in(top.at[1]), in(bottom.at[1]), in(b.at[0]), in(b.at[1])); \
    return acc;                                                                                        \
  }
CKGEN_MMA_SYNC(mma_m16n8k16_f16, "m16n8k16.row.col.f32.f16.f16.f32", u32x2, "r", f32, "+f")
CKGEN_MMA_SYNC(mma_m16n8k16_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", u32x2, "r", f32, "+f")
CKGEN_MMA_SYNC(mma_m16n8k8_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", u32x2, "r", f32, "+f")
CKGEN_MMA_SYNC(mma_m16n8k8_f64, "m16n8k8.row.col.f64.f64.f64.f64", f64x2, "d", f64, "+d")
CKGEN_MMA_SYNC(mma_m16n8k32_i8, "m16n8k32.row.col.s32.s8.s8.s32", u32x2, "r", i32, "+r")
CKGEN_MMA_SYNC(mma_m16n8k32_f8e4m3, "m16n8k32.row.col.f32.e4m3.e4m3.f32", u32x2, "r", f32, "+f")
CKGEN_MMA_SYNC(mma_m16n8k32_f8e5m2, "m16n8k32.row.col.f32.e5m2.e5m2.f32", u32x2, "r", f32, "+f")
#undef CKGEN_MMA_SYNC

}  // namespace ckgen
