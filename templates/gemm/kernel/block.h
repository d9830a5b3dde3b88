// The kernel in which all the waves of a block load, multiply and store. Its main loop has these members:
//
//   Accumulator                                   one wave's, as tile/layout.h describes it
//   accumulate(args, work, accumulator, shared)   adds the work's products. If the store policy uses shared memory,
//                                                 it ends with a barrier that frees that
//   holds_result(), wave_row(), wave_column()     whether this wave has a part of the tile to store, and where
//
// Its scheduler says by `kIsPersistent` whether a block may get a second item.
#pragma once

#include "gemm/epilogue/epilogue.h"

namespace ckgen {

template <class Config, class Scheduler, class MainLoop, class Subtile, class Store, class Arguments>
CKGEN_DEVICE void block_kernel(const Arguments& arguments) {
  using Accumulator = typename MainLoop::Accumulator;
  using Math = typename Config::Expression::Math;
  char* shared = shared_memory<Config::kSharedBytes>();
  Scheduler scheduler;
  // Arguments are read again on each side of the main loop, which has no registers to spare for them.
  for (Work work; scheduler.next(reloaded_arguments(arguments), work);) {
    const GemmArguments& before = reloaded_arguments(arguments);
    pdl_wait();
    if (value_of<Math>(before.alpha) == 0) work.k_length = 0;  // then A and B must not be read
    Accumulator accumulator;
    MainLoop::accumulate(before, work, accumulator, shared);

    if (MainLoop::holds_result()) {
      const GemmArguments& args = reloaded_arguments(arguments);
      const Work own =
          scheduler.current(args).part(MainLoop::wave_row(), MainLoop::wave_column(), Config::kTileM, Config::kTileN);
      Store store(args, shared + Config::kStagingOffset + wave_index() * Config::kStagingBytes);
      using Ending = Epilogue<Config, Accumulator, Subtile>;
      if constexpr (Subtile::kIsScattered)
        Ending{args, Scalars<Math>(args)}.run(accumulator, {own, groups_of(args).scatter}, store);
      else
        Ending{args, Scalars<Math>(args)}.run(accumulator, own, store);
      store.finish();
    }
    if (!Scheduler::kIsPersistent) return;
    block_barrier();  // the next tile's stages lie over this one's staging
  }
}

}  // namespace ckgen
