// The persistent scheduler of groups along m, for clusters. A cluster may get no item at all.
//
// A short tile leaves half the warpgroups idle, and so takes about half the time. Dealt out with the rest, short tiles
// would fall to the clusters by chance, and the unluckiest would set the time. So they are dealt apart, and first to
// the clusters that have a whole tile less. A cluster still takes its items in the order of their groups, so that B
// is in the cache for all that need it.
//
//   cluster   0  1  2  3
//   whole     0  1  2  3
//             4  5  ·  ·
//   short           0  1
//                   2  3
//             7  6  5  4
#pragma once

#include "gemm/scheduler/cluster.h"
#include "gemm/scheduler/group_walk.h"

namespace ckgen {

// All the lanes of a warp call it together, after `pdl_wait`.
template <class Config>
struct ClusterRowGroupScheduler {
  using Ranks = ClusterRanks<Config>;
  static constexpr bool kHasShorts = Config::kShortRows > 0;
  GroupWalk<Config::kTileM * Ranks::kM, Config::kShortRows> walk;
  u32 item = block_y(), short_item = 0;  // the next of each kind
  u32 light = 0;                         // how many clusters have a whole tile less
  bool has_more = false;

  // The cluster's first in the rounds that all share.
  CKGEN_DEVICE u32 first_shared_short(u32 workers) const { return 2 * light + workers - 1 - block_y(); }

  CKGEN_DEVICE void deal_shorts(const Groups& groups, u32 workers) {
    light = workers - 1 - (walk.count_items(groups) + workers - 1) % workers;
    short_item = block_y() + light >= workers ? block_y() + light - workers : first_shared_short(workers);
  }

  CKGEN_DEVICE GroupTile take(const Groups& groups, u32 workers) {
    const int lane = walk.lane_of(groups, item);
    if constexpr (kHasShorts) {
      if (const int other = walk.lane_of_short(groups, short_item); other < lane) {
        const GroupTile tile = walk.short_tile_at(groups, short_item, other);
        short_item = short_item < light       ? short_item + light
                     : short_item < 2 * light ? first_shared_short(workers)
                                              : short_item + workers;
        return tile;
      }
    }
    const GroupTile tile = walk.tile_at(groups, item, lane);
    item += workers;
    return tile;
  }

  // Only ping-pong asks.
  CKGEN_DEVICE bool has_next(const TmaArguments&) const { return has_more; }

  CKGEN_DEVICE bool next(const TmaArguments& args, Work& work) {
    const Groups& groups = groups_of(args);
    const u32 workers = args.gemm.grid.workers;
    if (kHasShorts && walk.first < 0) deal_shorts(groups, workers);
    if (!walk.reach(groups, item, short_item)) return false;
    const GroupTile tile = take(groups, workers);
    work = work_of<Config>(args.gemm, tile, Ranks::m(), tile.column * Ranks::kN + Ranks::n());
    if constexpr (Config::kIsPingpong) has_more = walk.reach(groups, item, short_item);
    return true;
  }
};

}  // namespace ckgen
