// What every operation's planning is made of.
#pragma once

#include "planner/relocations.h"
#include "support/text.h"

namespace ckgen {

// Rows and work items are counted in 32 bits, with room for a tile that hangs over the edge.
constexpr i64 kLargestExtent = (1ll << 31) - 4096;
constexpr i64 kMostWorkItems = (1ll << 31) - 1;
constexpr i64 kWorkspaceAlignment = 128;

template <class T>
constexpr T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
constexpr T max(T a, T b) {
  return a > b ? a : b;
}
constexpr i64 ceil_div(i64 value, i64 step) { return (value + step - 1) / step; }
constexpr i64 round_up(i64 value, i64 step) { return ceil_div(value, step) * step; }

// Two times that overlap, with a share of the shorter left exposed.
constexpr f64 partly_hidden(f64 first, f64 second, f64 exposed) {
  return max(first, second) + exposed * min(first, second);
}

constexpr Matrix transposed(const Matrix& matrix) {
  return {matrix.data, matrix.batch_stride, matrix.column_stride, matrix.row_stride};
}

inline Divisor divisor(i64 value) {
  u32 bits = 0;
  while (1ll << bits < value) ++bits;
  return {u32(value), u32(ceil_div(1ll << (31 + bits), value)), 31 + bits};
}

// Returns the call's outline, which is all that planning gets to see of it.
template <class Call>
Call begin(const Call& call, Plan& plan) {
  plan.verdict = kAccepted;
  plan.launch_count = 0;
  plan.split_k = 1;
  plan.workspace_bytes = 0;
  plan.cost = 0;
  plan.refusal[0] = 0;
  Call& outline = *reinterpret_cast<Call*>(plan.outline);
  write_outline(call, outline);
  return outline;
}

// The reason names the field, its value and the rule.
inline Text refuse(Plan& plan, Verdict verdict = kRefused) {
  plan.verdict = verdict;
  plan.launch_count = 0;
  return Text(plan.refusal);
}

// Returns the address of the next `bytes` of the workspace.
inline char* reserve(Plan& plan, char* workspace, i64 bytes) {
  const i64 offset = round_up(plan.workspace_bytes, kWorkspaceAlignment);
  plan.workspace_bytes = offset + bytes;
  return reinterpret_cast<char*>(reinterpret_cast<u64>(workspace) + offset);
}

struct Geometry {
  i64 blocks;
  i32 threads;
  i32 shared_bytes = 0;
  i32 cluster = 1;
  // Of the grid. HIP counts an axis in threads, in 32 bits.
  i64 width = kGridWidth;
};

// Returns the launch, or null if the plan has no room to write it.
template <class Arguments>
Launch* add_launch(Plan& plan, int entry, const Geometry& geometry, const Arguments& arguments) {
  static_assert(sizeof(Arguments) <= sizeof(Launch::arguments));
  if (plan.launch_count++ >= plan.capacity) return nullptr;
  Launch& launch = reinterpret_cast<Launch*>(plan.launches)[plan.launch_count - 1];
  __builtin_memcpy(launch.arguments, &arguments, sizeof arguments);
  Relocator(launch, &arguments).visit(arguments);
  launch.argument_bytes = sizeof arguments;
  launch.entry = entry;
  launch.grid[0] = u32(min<i64>(geometry.blocks, geometry.width));
  launch.grid[1] = u32(ceil_div(geometry.blocks, geometry.width));
  launch.threads = geometry.threads;
  launch.cluster = geometry.cluster;
  launch.shared_bytes = geometry.shared_bytes;
  launch.shuns_overlap = false;
  return &launch;
}

}  // namespace ckgen
