// A ragged tensor map, which lets TMA end a matrix at a line that only the device knows.
//
// TMA clips a box at its map's extents. This map has a window of kRaggedLines lines as its second axis, and a third
// axis of the same stride that slides the window, so that the window's end can be put at any line:
//
//   the map's address ─► ┌ kRaggedLines before the matrix, never touched
//                        │        window at `line + count` ┐
//   the matrix ────────► ├ line 0                          │
//                        ├ line           ┐ box            │
//                        ├ line + count   │ ───────────────┘ the rest of the box loads zeros, or is not stored
#pragma once

#include <hopper.h>

#include "abi/group_arguments.h"
#include "tile/common.h"

namespace ckgen {

// Of the box at `line`, of which no more than `count` lines are inside.
CKGEN_DEVICE Corner ragged_corner(int along, int line, int count) {
  count = min(max(count, 0), kRaggedLines);
  return {along, kRaggedLines - count, line + count};
}

}  // namespace ckgen
