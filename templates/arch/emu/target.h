// The target header for the emulator: a kernel becomes a host function that runs once per lane.
#pragma once

#include "arch/emu/machine.h"

#define CKGEN_DEVICE inline
#define CKGEN_INLINE_LAMBDA
#define CKGEN_KERNEL(threads, waves_per_simd, blocks_per_unit) extern "C" __attribute__((visibility("default")))
#define CKGEN_ARGUMENTS(Type) const Type&
#define CKGEN_UNROLL
#define CKGEN_ROLLED

extern "C" float exp2f(float);
extern "C" double rint(double);

namespace ckgen {

constexpr int kWaveSize = CKGEN_WAVE_SIZE;

template <class T, int N>
using Native = Pack<T, N>;

template <int Bytes>
struct NativeWord {
  using Type = Pack<u8, Bytes>;
};

template <class To, class From>
inline To bit_cast(const From& value) {
  return __builtin_bit_cast(To, value);
}

inline int thread_index() { return ckgen_emu_thread(); }
inline u32 block_x() { return ckgen_emu_block(0); }
inline u32 block_y() { return ckgen_emu_block(1); }
inline int wave_uniform(int value) { return value; }

template <int Bytes>
inline char* shared_memory() {
  return ckgen_emu_shared();
}

template <class Word>
inline Word read_global(const char* address) {
  ckgen_emu_global_access(address, sizeof(Word), false);
  return *reinterpret_cast<const Word*>(address);
}
template <class Word>
inline void write_global(char* address, Word value) {
  ckgen_emu_global_access(address, sizeof(Word), true);
  *reinterpret_cast<Word*>(address) = value;
}
template <class Word>
inline void write_global_if(bool is_inside, char* address, Word value) {
  if (is_inside) write_global(address, value);
}
template <class Word>
inline Word read_shared(const char* address) {
  ckgen_emu_shared_access(address, sizeof(Word), false);
  return *reinterpret_cast<const Word*>(address);
}
template <class Word>
inline void write_shared(char* address, Word value) {
  ckgen_emu_shared_access(address, sizeof(Word), true);
  *reinterpret_cast<Word*>(address) = value;
}

inline void block_barrier() { ckgen_emu_block_barrier(); }
inline void wave_barrier() { ckgen_emu_wave_barrier(); }
inline void sched_barrier() {}
inline void pdl_wait() { ckgen_emu_wait_for_previous_launch(); }

inline f32 fast_exp2(f32 x) { return exp2f(x); }
inline f32 fast_reciprocal(f32 x) { return 1 / x; }
inline f64 round_even(f64 x) { return rint(x); }

inline f32 f32_from_f16(f16 value) { return ckgen_emu_decode(&value, kF16); }
inline Pack<f16, 2> f16_pair(f32 low, f32 high) {
  return {{{ckgen_emu_encode(low, kF16)}, {ckgen_emu_encode(high, kF16)}}};
}
inline Pack<bf16, 2> bf16_pair(f32 low, f32 high) {
  return {{{ckgen_emu_encode(low, kBf16)}, {ckgen_emu_encode(high, kBf16)}}};
}

inline u32 mask_and_set(u32 value, u32 mask, u32 bits) { return (value & mask) | bits; }

constexpr bool kConvertsToFp8 = CKGEN_CONVERTS_TO_FP8;
template <int MantissaBits>
inline u16 fp8_pair(TypeTag<Float8<MantissaBits, false>>, f32 low, f32 high) {
  constexpr Encoding kEncoding = MantissaBits == 3 ? kF8e4m3 : kF8e5m2;
  return ckgen_emu_encode(low, kEncoding) | ckgen_emu_encode(high, kEncoding) << 8;
}

}  // namespace ckgen

#include "arch/emu/builtins.h"
