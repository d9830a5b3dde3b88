// A work item: all that a main loop or an epilogue knows of the problem's shape. A scheduler has these members:
//
//   next(args, work)   moves to the next item of this block or wave, and returns whether there is one
//   current(args)      the present item, computed again, since a large tile has no registers in which to hold it
//   has_next(args)     whether another follows
//
// Each kernel's header says what else it asks of its scheduler.
#pragma once

#include "tile/common.h"

namespace ckgen {

struct Work {
  // Which matrix of the batch, or which group. A matrix that all groups share has no batch stride.
  int group;
  // Where the tile starts in C, and how much of it lies inside. In a cluster that may be nothing.
  int row, column, rows, columns;
  int k_first, k_length;
  // Which matrix of partial sums, when K is split.
  int slice;

  // The part of it from (down, across) on, and at most `height` by `width`.
  CKGEN_DEVICE Work part(int down, int across, int height, int width) const {
    return {group,    row + down, column + across, min(rows - down, height), min(columns - across, width), k_first,
            k_length, slice};
  }

  CKGEN_DEVICE bool is_empty() const { return rows <= 0 || columns <= 0; }
};

}  // namespace ckgen
