// cp.async in groups, for the emulator. arch/nvptx/cp_async.h says what each function is for.
#pragma once

#include <target.h>

namespace ckgen {

template <int Bytes>
inline void copy_async(u32 to, const char* from, int valid) {
  ckgen_emu_copy_in_group(to, from, Bytes, valid);
}

template <int Bytes>
inline void copy_async_if(u32 to, const char* from, bool is_inside) {
  copy_async<Bytes>(to, from, is_inside * Bytes);
}

inline void commit_copies() { ckgen_emu_commit_copies(); }

template <int Pending>
inline void wait_for_copy_groups() {
  ckgen_emu_wait_for_copy_groups(Pending);
}

}  // namespace ckgen
