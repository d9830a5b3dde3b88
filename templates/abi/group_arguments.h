// What the planner hands to a grouped GEMM kernel, after the dense kernel's arguments.
#pragma once

#include "abi/tma_arguments.h"

namespace ckgen {

// Adjacent int32 values on the device. No kernel trusts them: it keeps each within `limit` itself.
struct Indices {
  char* data;
  i32 limit;
};

struct Groups {
  // Each group's end, along m or k. The limit is that extent.
  Indices ends;
  i32 count;
  // For each row of the product, its row of A and its row of C. The limits are their numbers of rows.
  Indices gather;
  Indices scatter;
  // Of groups along m: the work items across C, and the height of a raster group.
  Divisor columns;
  Divisor raster_height;
};

struct GroupedArguments : GemmArguments {
  Groups groups;
};

struct GroupedTmaArguments : TmaArguments {
  Groups groups;
};

// One problem of a list, with a grid of its own whose items follow those of the problems before it.
struct ListEntry : GemmArguments {
  u32 first_item;
  u32 items_of_list;
};

struct ListArguments {
  char* entries;
  u32 count;
};

// Of the kernel that writes `count` entries of a batch whose matrices lie anywhere. Each matrix of `entry` is an array
// of pointers, of which it takes those from `first` on.
struct ListTableArguments {
  ListEntry entry;
  char* entries;
  u32 count;
  u32 first;
};

constexpr int kListTableThreads = 64;

}  // namespace ckgen
