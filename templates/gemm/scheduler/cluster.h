// The persistent scheduler for clusters. The blocks of a multicast group take neighbouring tiles, and share their
// loads. Where K is split inside the cluster, it has one such group for each split.
//
//   rank = (split * kClusterN + rank_n) * kClusterM + rank_m
#pragma once

#include <hopper.h>
#include <lanes.h>

#include "gemm/scheduler/raster.h"

namespace ckgen {

template <class Config>
struct ClusterRanks {
  static constexpr int kM = Config::kClusterM, kN = Config::kClusterN, kGroupSize = kM * kN;

  static CKGEN_DEVICE int m() { return kM > 1 ? rank_in_cluster() % kM : 0; }
  static CKGEN_DEVICE int n() { return kN > 1 ? rank_in_cluster() / kM % kN : 0; }
  static CKGEN_DEVICE u32 split() { return Config::kCanSplitInCluster ? rank_in_cluster() / kGroupSize : 0; }
  static CKGEN_DEVICE u32 first_of_group() { return split() * kGroupSize; }

  // Masks of ranks. The blocks in one row of tiles share A, and those in one column share B.
  static constexpr u32 kFirstColumn = (1 << kM) - 1, kFirstRow = ((1 << kGroupSize) - 1) / kFirstColumn;
  static CKGEN_DEVICE u16 sharing_a() { return kFirstRow << (first_of_group() + m()); }
  static CKGEN_DEVICE u16 sharing_b() { return kFirstColumn << (first_of_group() + n() * kM); }
};

template <class Config>
struct ClusterScheduler {
  using Ranks = ClusterRanks<Config>;
  u32 item = block_y();  // a cluster is a row of the grid
  bool has_started = false;

  CKGEN_DEVICE Work current(const TmaArguments& args) const {
    const TileIndex tile = tile_at(args.gemm.grid, opaque_uniform(item));
    // At most one of the two splits is not zero.
    return work_of<Config>(args.gemm, {tile.batch, tile.split + int(Ranks::split()), tile.row * Ranks::kM + Ranks::m(),
                                       tile.column * Ranks::kN + Ranks::n()});
  }

  CKGEN_DEVICE bool has_next(const TmaArguments& args) const {
    return item + args.gemm.grid.workers < args.gemm.grid.items;
  }

  // The planner launches no cluster that has no item.
  CKGEN_DEVICE bool next(const TmaArguments& args, Work& work) {
    if (has_started && !has_next(args)) return false;
    item += has_started ? args.gemm.grid.workers : 0;
    has_started = true;
    work = current(args);
    return true;
  }
};

}  // namespace ckgen
