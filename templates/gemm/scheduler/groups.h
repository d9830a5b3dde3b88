// What only a grouped kernel has: its offsets and indices, and work items whose rows are scattered.
#pragma once

#include "abi/group_arguments.h"
#include "gemm/scheduler/work.h"

namespace ckgen {

// Only of the kernel's own arguments.
CKGEN_DEVICE const Groups& groups_of(const GemmArguments& args) {
  return static_cast<const GroupedArguments&>(args).groups;
}
CKGEN_DEVICE const Groups& groups_of(const TmaArguments& args) {
  return static_cast<const GroupedTmaArguments&>(args).groups;
}

CKGEN_DEVICE int index_at(const Indices& indices, int place) {
  return load<i32>(indices.data + i64(place) * sizeof(i32));
}

// The index gives its rows in every matrix of the epilogue.
struct ScatteredWork : Work {
  Indices scatter;

  CKGEN_DEVICE ScatteredWork part(int down, int across, int height, int width) const {
    return {Work::part(down, across, height, width), scatter};
  }

  // Where the row that lies `down` from the corner goes. Negative if it is not to be stored.
  CKGEN_DEVICE int scattered_row(int down) const {
    const int to = index_at(scatter, row + min(down, rows - 1));
    return down < rows && to < scatter.limit ? to : -1;
  }
};

// A work item as the epilogue takes it.
template <class Subtile>
using WorkOf = Either<Subtile::kIsScattered, ScatteredWork, Work>;

}  // namespace ckgen
