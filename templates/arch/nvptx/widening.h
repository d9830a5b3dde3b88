// What converting and scaling narrow operands needs of NVIDIA GPUs.
#pragma once

#include <target.h>

namespace ckgen {

template <class Word>
CKGEN_DEVICE Word opaque_word(Word value) {
  return value;
}

constexpr bool kLooksUpBytes = false;
template <class Stored>
constexpr bool kWidensToF32 = false;
template <class Stored>
constexpr bool kWidensTo16Bits = false;

// They convert by packed FMAs alone, so these are never called.
__device__ u32 look_up_bytes(u32 low, u32 high, u32 indices);
__device__ u32 truncated_f16_pair(f32 low, f32 high);
template <class Stored>
__device__ Pack<f32, 2> widened_to_f32(u32 word, int index);
template <class To, class Stored>
__device__ u32 widened_pair(u32 word, int index);

}  // namespace ckgen
