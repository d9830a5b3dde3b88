// The scheduler of groups along m, for blocks that work alone. The planner launches as many blocks as the worst sizes
// would need, or as many as the GPU holds, and those that find no item leave.
#pragma once

#include "gemm/scheduler/block.h"
#include "gemm/scheduler/group_walk.h"

namespace ckgen {

template <class Config>
struct RowGroupScheduler {
  static constexpr bool kIsPersistent = Config::kIsPersistent;
  u32 turn = block_number();
  GroupTile tile;

  CKGEN_DEVICE Work current(const GemmArguments& args) const {
    const GroupTile held{opaque_uniform(tile.group), opaque_uniform(tile.row), opaque_uniform(tile.rows)};
    return work_of<Config>(args, held, 0, opaque_uniform(tile.column));
  }

  // Each item has a walk of its own, since the main loop has no registers in which to hold one.
  CKGEN_DEVICE bool next(const GemmArguments& args, Work& work) {
    const Groups& groups = groups_of(args);
    pdl_wait();
    GroupWalk<Config::kTileM> walk;
    u32 item = turn;
    if constexpr (Config::kHasDies) {
      TileGrid grid = args.grid;
      grid.items = walk.count_items(groups);
      if (turn >= grid.items) return false;
      item = item_in_turn(grid, turn);
    }
    if (!walk.reach(groups, item)) return false;
    tile = walk.tile_at(groups, item, walk.lane_of(groups, item));
    turn += args.grid.workers;
    work = current(args);
    return true;
  }
};

}  // namespace ckgen
