// Copies from global to shared memory that a thread commits in groups, and waits for itself.
#pragma once

#include <hopper.h>

namespace ckgen {

// Reads the first `valid` bytes alone, and writes zeros for the rest. Both addresses are multiples of `Bytes`. Only
// a chunk can bypass L1.
template <int Bytes, bool ThroughL1 = (Bytes < 16)>
CKGEN_DEVICE void copy_async(u32 to, const char* from, int valid) {
  if constexpr (!ThroughL1)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(valid), "n"(Bytes)
                 : "memory");
}

// All or nothing, which takes fewer instructions.
CKGEN_DEVICE void copy_chunk_if(u32 to, const char* from, bool is_inside, bool through_l1) {
  asm volatile(
      "{.reg .pred outside, l1; setp.eq.u32 outside, %2, 0; setp.ne.u32 l1, %3, 0;\n"
      "@l1 cp.async.ca.shared.global [%0], [%1], 16, outside;\n"
      "@!l1 cp.async.cg.shared.global [%0], [%1], 16, outside;}" ::"r"(to),
      "l"(from), "r"(int(is_inside)), "r"(int(through_l1))
      : "memory");
}

CKGEN_DEVICE void copy_word_if(u32 to, const char* from, bool is_inside) { copy_element<4>(to, from, is_inside); }

// As `copy_element`, for `hold_for_copies`, but of the first `valid` bytes.
CKGEN_DEVICE void copy_bytes_of_word(u32 to, const char* from, int valid) { copy_async<4>(to, from, valid); }

CKGEN_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until at most `Pending` of this thread's groups are in flight.
template <int Pending>
CKGEN_DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace ckgen
