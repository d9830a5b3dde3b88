// Passes values between lanes. Keeps an NVIDIA compiler from computing a loop's addresses once, and holding them all
// in registers.
#pragma once

#include <target.h>

namespace ckgen {

// All the lanes of a wave call these together.
CKGEN_DEVICE int from_lane(int value, int lane) { return __shfl_sync(0xffffffff, value, lane); }
CKGEN_DEVICE int count_lanes(bool is_counted) { return __popc(__ballot_sync(0xffffffff, is_counted)); }

// The same value, but nothing that is derived from it moves above this point.
CKGEN_DEVICE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

CKGEN_DEVICE i64 opaque(i64 value) {
  asm volatile("" : "+l"(value));
  return value;
}
// Arithmetic needs no such help here.
CKGEN_DEVICE f32 opaque(f32 value) { return value; }
CKGEN_DEVICE f64 opaque(f64 value) { return value; }

// Read again each time, which even the assembler respects.
CKGEN_DEVICE u32 opaque_lane_index() {
  u32 lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane % kWaveSize;
}

// Keeps the code around it in a branch of its own, which the compiler might otherwise turn into selects.
CKGEN_DEVICE void keep_branch() { asm volatile(""); }

// As `opaque`, for a value that all lanes share.
CKGEN_DEVICE int opaque_uniform(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Arguments lie in constant memory, and hold no registers.
template <class Arguments>
CKGEN_DEVICE const Arguments& reloaded_arguments(const Arguments& arguments) {
  return arguments;
}

// For what lies in global memory, and does not change during a launch.
template <class T>
CKGEN_DEVICE const T& reloaded_constant(const T& value) {
  __builtin_assume(__isGlobal(&value));
  return value;
}

}  // namespace ckgen
