// Finds the tiles of groups along m, whose sizes only the device knows. A wave reads a group's end into each lane,
// and counts their tiles by a prefix sum. So there is no table to build, and no launch to build it.
//
//   ends         3   3  300  310        tiles of 128 rows
//   tiles        1   1    4    5        row tile 2 is in the first lane that has more than 2
//
// An end that falls counts as the highest before it, and one past m as m. So whatever the offsets are, the groups
// lie inside the matrix and share no row.
#pragma once

#include <lanes.h>

#include "gemm/scheduler/groups.h"

namespace ckgen {

// A work item's place: `rows` are those of its group from `row` on, and `column` counts items.
struct GroupTile {
  int group, row, rows, column;
};

// All the lanes of a wave call it together. A group's last tile is short if it has at most `ShortRows` rows, and the
// short ones are numbered apart from the rest.
template <int Height, int ShortRows = 0>
struct GroupWalk {
  int first = -kWaveSize;  // lane 0's group
  int start = 0, end = 0;
  u32 tiles = 0, shorts = 0;  // up to the end of the lane's group

  static CKGEN_DEVICE bool ends_short(u32 rows) { return ShortRows > 0 && rows % Height - 1 < u32(ShortRows); }
  static CKGEN_DEVICE u32 tiles_of(u32 rows) { return (rows + Height - 1) / Height - ends_short(rows); }
  static CKGEN_DEVICE int in_lane(int value, int lane) { return wave_uniform(from_lane(value, lane)); }
  static CKGEN_DEVICE u32 in_last_lane(int value) { return in_lane(value, kWaveSize - 1); }

  static CKGEN_DEVICE u32 prefix_sum(u32 value, int lane) {
    CKGEN_UNROLL
    for (int distance = 1; distance < kWaveSize; distance *= 2) {
      const u32 before = from_lane(value, max(lane - distance, 0));
      value += lane >= distance ? before : 0;
    }
    return value;
  }

  // On to the next groups. Returns whether there are any.
  CKGEN_DEVICE bool step(const Groups& groups) {
    if (first >= groups.count - kWaveSize) return false;
    first += kWaveSize;
    const int lane = opaque_lane_index(), own = index_at(groups.ends, first + min(lane, groups.count - first - 1));
    const int before = in_last_lane(end);
    end = min(max(own, before), groups.ends.limit);
    CKGEN_UNROLL
    for (int distance = 1; distance < kWaveSize; distance *= 2) end = max(end, from_lane(end, max(lane - distance, 0)));
    start = from_lane(end, max(lane - 1, 0));
    if (lane == 0) start = before;
    tiles = in_last_lane(tiles) + prefix_sum(tiles_of(end - start), lane);
    if constexpr (ShortRows > 0) shorts = in_last_lane(shorts) + prefix_sum(ends_short(end - start), lane);
    return true;
  }

  // The items of all groups, less the short ones. It starts the walk anew.
  CKGEN_DEVICE u32 count_items(const Groups& groups) {
    CKGEN_ROLLED
    while (step(groups)) {
    }
    const u32 items = in_last_lane(tiles) * groups.columns.value;
    if (first > 0) *this = {};
    return items;
  }

  // Goes on until the lanes hold one of the two items. Returns whether there is either.
  CKGEN_DEVICE bool reach(const Groups& groups, u32 item, u32 short_item = 0) {
    const u32 columns = groups.columns.value;
    CKGEN_ROLLED
    while (item >= in_last_lane(tiles) * columns && (ShortRows == 0 || short_item >= in_last_lane(shorts) * columns))
      if (!step(groups)) return false;
    return true;
  }

  // kWaveSize for an item that the walk has yet to reach.
  CKGEN_DEVICE int lane_of(const Groups& groups, u32 item) const {
    return count_lanes(tiles * groups.columns.value <= item);
  }
  CKGEN_DEVICE int lane_of_short(const Groups& groups, u32 item) const {
    return count_lanes(shorts * groups.columns.value <= item);
  }

  // Within a group, items go down a raster group before they go across, as in raster.h.
  CKGEN_DEVICE GroupTile tile_at(const Groups& groups, u32 item, int lane) const {
    const int top = in_lane(start, lane), rows = in_lane(end, lane) - top;
    const u32 count = tiles_of(rows), within = item - (in_lane(tiles, lane) - count) * groups.columns.value;
    const u32 above = quotient(quotient(within, groups.columns), groups.raster_height) * groups.raster_height.value;
    const u32 height = min(groups.raster_height.value, count - above), rest = within - above * groups.columns.value;
    const int column = wave_uniform(rest / height), down = (above + rest - column * height) * Height;
    return {first + lane, top + down, rows - down, column};
  }

  CKGEN_DEVICE GroupTile short_tile_at(const Groups& groups, u32 item, int lane) const {
    const int bottom = in_lane(end, lane), rows = u32(bottom - in_lane(start, lane)) % Height;
    return {first + lane, bottom - rows, rows, int(item - quotient(item, groups.columns) * groups.columns.value)};
  }
};

// Of the block that is `down` tiles below the item's corner, in the tiles' column `column`.
template <class Config>
CKGEN_DEVICE Work work_of(const GemmArguments& args, const GroupTile& tile, int down, int column) {
  down *= Config::kTileM, column *= Config::kTileN;
  return {
      tile.group, tile.row + down, column, min(tile.rows - down, Config::kTileM), min(args.n - column, Config::kTileN),
      0,          args.k,          0};
}

}  // namespace ckgen
