// Passes values between lanes. Keeps an AMD compiler from computing a loop's addresses once, and holding them all in
// registers.
#pragma once

#include <target.h>

namespace ckgen {

// By their LLVM names, since clang 15 has no builtins for them.
__attribute__((device, convergent)) u32 ballot_of_32(bool) __asm("llvm.amdgcn.ballot.i32");
__attribute__((device, convergent)) u64 ballot_of_64(bool) __asm("llvm.amdgcn.ballot.i64");

// All the lanes of a wave call these together.
CKGEN_DEVICE int from_lane(int value, int lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, value); }
CKGEN_DEVICE int count_lanes(bool is_counted) {
  return kWaveSize == 32 ? __builtin_popcount(ballot_of_32(is_counted))
                         : __builtin_popcountll(ballot_of_64(is_counted));
}

// The same value, but it is complete here, and nothing that is derived from it moves above this point.
template <class T>
CKGEN_DEVICE T opaque(T value) {
  asm volatile("" : "+v"(value));
  return value;
}

CKGEN_DEVICE u32 opaque_lane_index() { return u32(opaque(thread_index())) % kWaveSize; }

// Keeps the code around it in a branch of its own, which the compiler might otherwise turn into selects.
CKGEN_DEVICE void keep_branch() { asm volatile(""); }

// As `opaque`, for a value that all lanes share.
CKGEN_DEVICE int opaque_uniform(int value) {
  value = wave_uniform(value);
  asm volatile("" : "+s"(value));
  return value;
}

// The kernel's only argument, read again from memory instead of being held in scalar registers.
template <class Arguments>
CKGEN_DEVICE const Arguments& reloaded_arguments(const Arguments&) {
  auto segment = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(segment));
  return *(const Arguments*)segment;
}

// Likewise for what lies in global memory and does not change during a launch, which scalar loads can then read.
template <class T>
CKGEN_DEVICE const T& reloaded_constant(const T& value) {
  auto address = (const __attribute__((address_space(4))) T*)&value;
  asm volatile("" : "+s"(address));
  return *(const T*)address;
}

}  // namespace ckgen
