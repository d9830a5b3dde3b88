// The store policy that hands each subtile to TMA. A warp works alone, and takes turns between two buffers:
//
//   one lane waits until TMA has read this buffer ─► warp barrier ─► lanes write it ─► each fences the async proxy
//     ─► warp barrier ─► that lane starts the store, and commits it
//
// The warp waits for its last reads before it leaves. The writes to C are complete when the launch is. What TMA cannot
// address or clip is stored by the lanes.
#pragma once

#include <hopper.h>

#include "gemm/epilogue/warp_store.h"

namespace ckgen {

template <class Config, class Subtile>
struct TmaStore : WarpStore<Config, Subtile> {
  using Lanes = WarpStore<Config, Subtile>;
  const TmaArguments& args;

  CKGEN_DEVICE TmaStore(const TmaArguments& arguments, char* staging)
      : Lanes(arguments.gemm, staging), args(arguments) {}

  CKGEN_DEVICE char* acquire() const {
    wait_for_stores<1>();
    return Lanes::acquire();
  }

  CKGEN_DEVICE void start_store(int output, const WorkOf<Subtile>& work, char* staged) const {
    fence_async_proxy();
    wave_barrier();
    if (is_elected_lane())
      store_box(args.outputs[output], {work.column, work.row, Config::kCutsRows ? 0 : work.group},
                shared_address(staged));
  }

  CKGEN_DEVICE void next_buffer() {
    commit_stores();
    this->buffer ^= Lanes::kBufferBytes;
  }

  // All of the subtile that lies inside the matrix, and inside its group.
  template <int Output, class T>
  CKGEN_DEVICE void write_box(const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) {
    if constexpr (Config::kCutsRows) {
      // TMA would go on into the next group's rows.
      if (work.rows < Lanes::kHeight) {
        Lanes::template store_chunks<Output, T>(Lanes::put(acquire(), values), work);
        return next_buffer();
      }
    }
    start_store(Output, work, Lanes::put(acquire(), values));
    next_buffer();
  }

  template <int Output, class T>
  CKGEN_DEVICE void write(const Matrix& matrix, const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) {
    char* staged = Lanes::put(acquire(), values);
    if (!Subtile::kIsScattered && args.has_output_map[Output] && work.rows == Lanes::kHeight &&
        work.columns == Lanes::kWidth) {
      start_store(Output, work, staged);
    } else {
      Lanes::template drain<T>(matrix, work);
    }
    next_buffer();
  }

  CKGEN_DEVICE void finish() const { wait_for_stores<0>(); }
};

}  // namespace ckgen
