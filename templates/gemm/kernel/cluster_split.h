// Split-K inside a cluster. The blocks take the warps' parts of the tile in turn: a warp either sends its accumulators
// to the block that owns its part, or adds what the others send and goes on as if it had summed all of K.
//
//   every warp of the cluster: done with its stages ─► cluster barrier, since the slots lie over the stages
//   a sender:   st.async into its slot in the owner's block, counted by the owner's mbarrier ─► arrive
//   the owner:  expect all the slots' bytes ─► wait, acquiring at cluster scope ─► arrive ─► add them in order
//   every warp: wait at that second cluster barrier before it leaves, so that no block leaves under its own sends
#pragma once

#include "gemm/operand/ring.h"
#include "gemm/operand/scales.h"

namespace ckgen {

// `accumulator[i]` is one of the lane's kSize registers, in any order.
template <class Config, class Accumulator>
struct ClusterSplit {
  using Acc = typename Config::Acc;
  using Ranks = ClusterRanks<Config>;
  static constexpr int kLength = kChunkBytes / sizeof(Acc), kStep = kWaveSize * kChunkBytes;
  static constexpr int kSlotBytes = Accumulator::kSize * kWaveSize * sizeof(Acc);
  using Vector = Pack<Acc, kLength>;

  // A warp's staging is idle until its accumulators are whole, so the barrier that counts them lies there.
  static CKGEN_DEVICE u32 barrier_of(char* shared, int warp) {
    return shared_address(shared) + Config::kStagingOffset + warp * Config::kStagingBytes;
  }

  // For the warps that have no accumulators.
  static CKGEN_DEVICE void stand_by() {
    cluster_barrier();
    cluster_barrier();
  }

  // Returns whether this warp now holds the total of all the splits. `own` is its part of the tile. Either way it
  // must call `wait_for_cluster` before it leaves.
  static CKGEN_DEVICE bool gather(const TmaArguments& args, Accumulator& accumulator, const Work& own, char* shared,
                                  int warp) {
    const u32 splits = args.cluster_splits.value, turn = quotient(warp, args.cluster_splits);
    const u32 owner = warp - turn * splits, split = Ranks::split(), barrier = barrier_of(shared, warp);
    const u32 first_slot = turn * (splits - 1) * kSlotBytes + lane_index() * kChunkBytes;
    if constexpr (kIsScaled<Config>) fence_async_proxy();  // the slots also lie over the scales that lanes have read
    cluster_barrier();
    if (own.is_empty()) return arrive_in_cluster(), false;

    if (split != owner) {
      const u32 rank = rank_in_cluster() + (owner - split) * Ranks::kGroupSize;
      const u32 slot = in_block(shared_address(shared) + first_slot + (split - (split > owner)) * kSlotBytes, rank);
      CKGEN_UNROLL
      for (int i = 0; i < Accumulator::kSize / kLength; ++i) {
        Vector vector;
        CKGEN_UNROLL
        for (int e = 0; e < kLength; ++e) vector.at[e] = accumulator[i * kLength + e];
        send_chunk(slot + i * kStep, bit_cast<Pack<u32, 4>>(vector), in_block(barrier, rank));
      }
      return arrive_in_cluster(), false;
    }

    if (lane_index() == 0) arrive_expecting(barrier, (splits - 1) * kSlotBytes);
    wait_cluster_mbarrier(barrier, 0);
    wave_barrier();
    arrive_in_cluster();
    if (lane_index() == 0) retire_mbarrier(barrier);
    CKGEN_ROLLED
    for (u32 other = 0; other < splits - 1; ++other) {
      CKGEN_UNROLL
      for (int i = 0; i < Accumulator::kSize / kLength; ++i) {
        const Vector vector = load<Vector, kShared>(shared + first_slot + other * kSlotBytes + i * kStep);
        CKGEN_UNROLL
        for (int e = 0; e < kLength; ++e) accumulator[i * kLength + e] += vector.at[e];
      }
    }
    wave_barrier();
    return true;
  }
};

}  // namespace ckgen
