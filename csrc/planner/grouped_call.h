// A grouped GEMM, as the planner takes it. Python reads these definitions too: see ckgen/runtime/abi.py.
#pragma once

#include "abi/group_arguments.h"
#include "planner/plan.h"

namespace ckgen {

struct GroupedKernel : GemmKernel {
  // Whether its groups are along m, and not along k.
  i32 cuts_rows;
  i32 takes_lists;
  i32 gathers;
  i32 scatters;
  // Of a box of A at the end of a group.
  i32 edge_lines;
  // The most rows of a tile that leaves half its warpgroups idle.
  i32 short_rows;
};

// `batch` counts the groups, and m and k are those of all groups together. A matrix that all groups share has no batch
// stride. An index that the call lacks has a limit of zero.
struct GroupedCall : GemmCall {
  Indices ends;
  Indices gather;
  Indices scatter;
  i32 cuts_rows;
  // Whether it is a batch of which each matrix is an array of pointers on the device.
  i32 has_pointers;
  // Of a list, the sums of its problems' m * n and m + n: see plan_list.h.
  i64 list_elements;
  i64 list_sides;
};

}  // namespace ckgen
