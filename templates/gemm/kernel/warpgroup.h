// The kernel in which warpgroups load, multiply and store, and whose time is mostly latency. So unlike block.h it holds
// its work item across the main loop, and prepares the epilogue while the first loads are on their way. Its main loop
// is made from (args, work, the address of shared memory), and has these members:
//
//   Accumulator                         one warp's, as tile/layout.h describes it
//   start()                             starts the first loads
//   accumulate(warp, accumulator)       ends with a barrier that frees the stages
//   wave_row(warp), wave_column(warp)   where a warp's part of the tile starts
#pragma once

#include "gemm/epilogue/epilogue.h"
#include "gemm/epilogue/prefetch.h"

namespace ckgen {

// Whether the epilogue's kPlain holds for this work.
template <class Expression, class Store>
CKGEN_DEVICE bool is_plain(const GemmArguments& args, const Work& work, bool reads_c) {
  bool holds = !reads_c & !args.partials.data & Store::template takes_boxes<typename Expression::Out>(args.out, work);
  if (Expression::kOutputs > 1) holds &= Store::template takes_boxes<typename Expression::Out2>(args.out2, work);
  Expression::for_each_operand(args.d, [&](const Matrix& d, int bytes) {
    holds &= d.row_stride == 0 & d.column_stride == 1 & work.columns % kPlainColumns == 0 &
             (u64(d.data) | d.batch_stride * bytes) % kChunkBytes == 0;
  });
  return holds;
}

template <class Config, class Scheduler, class MainLoop, class Subtile, class Store>
CKGEN_DEVICE void warpgroup_kernel(const GemmArguments& args) {
  using Accumulator = typename MainLoop::Accumulator;
  using Expression = typename Config::Expression;
  using Math = typename Expression::Math;
  // Hidden from the compiler, which would work the address out again, and slowly, at each use.
  const u32 stages = from_lane_zero(shared_address(shared_memory<Config::kSharedBytes>()));
  char* shared = const_cast<char*>(shared_pointer(stages));
  Scheduler scheduler;
  for (Work work; scheduler.next(args, work);) {
    pdl_wait();
    if (value_of<Math>(args.alpha) == 0) work.k_length = 0;  // then A and B must not be read
    MainLoop loop(args, work, stages);
    loop.start();

    const int warp = from_lane_zero(wave_index());
    const Scalars<Math> scalars(args);
    prefetch_epilogue<Config, Config::kThreads>(args, work, scalars.beta != 0, shared + Config::kScratchOffset);
    const bool plain = opaque(int(is_plain<Expression, Store>(args, work, scalars.beta != 0)));
    Accumulator accumulator;
    loop.accumulate(warp, accumulator);
    wait_for_copies();

    const Work own = work.part(MainLoop::wave_row(warp), MainLoop::wave_column(warp), Config::kTileM, Config::kTileN);
    Store store(args, shared + Config::kStagingOffset + warp * Config::kStagingBytes);
    store.begin(own);
    if (__builtin_expect(plain, true))
      Epilogue<Config, Accumulator, Subtile, kPlain>{args, scalars}.run(accumulator, own, store);
    else
      Epilogue<Config, Accumulator, Subtile>{args, scalars}.run(accumulator, own, store);
    if (!Scheduler::kIsPersistent) return;
    block_barrier();  // the next tile's stages lie over this one's staging
  }
}

}  // namespace ckgen
