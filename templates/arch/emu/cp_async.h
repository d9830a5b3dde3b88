// cp.async in groups, for the emulator. arch/nvptx/cp_async.h says what each function is for.
#pragma once

#include <target.h>

namespace ckgen {

template <int Bytes, bool ThroughL1 = true>
inline void copy_async(u32 to, const char* from, int valid) {
  ckgen_emu_copy_in_group(to, from, Bytes, valid);
}

inline void copy_chunk_if(u32 to, const char* from, bool is_inside, bool) { copy_async<16>(to, from, is_inside * 16); }
inline void copy_word_if(u32 to, const char* from, bool is_inside) { copy_async<4>(to, from, is_inside * 4); }

inline void copy_bytes_of_word(u32 to, const char* from, int valid) {
  if (valid == 4) return ckgen_emu_copy_element(to, from, 4);
  for (int byte = 0; byte < 4; ++byte) ckgen_emu_copy_element(to + byte, byte < valid ? from + byte : nullptr, 1);
}

inline void commit_copies() { ckgen_emu_commit_copies(); }

template <int Pending>
inline void wait_for_copy_groups() {
  ckgen_emu_wait_for_copy_groups(Pending);
}

}  // namespace ckgen
