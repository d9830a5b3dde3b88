// Plans a list of unrelated problems: one launch, and a table with each problem's arguments.
//
// The plan is of one call that stands for them all. It has their layout, their worst alignment, their count as its
// batch and a typical problem's sizes, and its `ends` is the table's address.
//
// A batch by arrays of pointers is a list too, whose table a launch of its own writes into the workspace.
#pragma once

#include "planner/grouped_call.h"
#include "planner/plan_gemm.h"

namespace ckgen {

// The order of a list's `GemmInstance.entries`.
constexpr int kEntryListTable = 1;
// A longer batch goes in parts, so that its table stays within 32 MB.
constexpr i64 kMostTableEntries = 1 << 16;

inline bool face_either_way(GemmProblem& problem, const GemmCall& call) {
  return face_kernel(problem, call, false) || face_kernel(problem, call, true);
}

inline void plan_list(const GroupedKernel& kernel, const Gpu& gpu, const GroupedCall& call, Plan& plan) {
  GemmProblem problem{kernel, gpu, call.batch, {}, 0};
  if (!face_either_way(problem, call)) return refuse_layout(plan);
  if (call.list_elements == 0) return;
  // A problem has at most (m / tile_m + 1) * (n / tile_n + 1) tiles, whichever way it faces.
  const i64 most_items = call.list_elements / (kernel.tile_m * kernel.tile_n) +
                         call.list_sides / min(kernel.tile_m, kernel.tile_n) + call.batch + 1;
  if (most_items > kMostWorkItems) {
    refuse(plan) << "the list may have more than " << kMostWorkItems << " tiles. Use a larger tile, or several calls.";
    return;
  }
  plan.cost = tiled_cycles(problem, 1) / gpu.cycles_per_microsecond;
  add_launch(plan, kEntryGemm, {most_items, kernel.threads, kernel.shared_bytes},
             ListArguments{call.ends.data, u32(call.batch)});
}

inline void plan_pointers(const GroupedKernel& kernel, const Gpu& gpu, const GroupedCall& call, Plan& plan) {
  if (!has_extents_within_limits(call, plan)) return;
  GemmProblem one{kernel, gpu, 1, {}, 0};
  if (!face_either_way(one, call)) return refuse_layout(plan);
  if (call.batch == 0 || call.m == 0 || call.n == 0) return;
  if (!lay_out_grid(one, one.tiles_m(), one.tiles_n(), kTiledRasterHeight, {1, 0}, plan)) return;

  // The kernels take any alignment. To rank them, suppose distinct matrices that start on 16 bytes.
  GemmProblem all = one;
  all.batch = call.batch;
  Matrix* const matrices[] = {&all.args.a, &all.args.b, &all.args.b2, &all.args.out};
  for (Matrix* each : matrices) each->data = nullptr, each->batch_stride = kLineBytes;
  plan.cost = tiled_cycles(all, 1) / gpu.cycles_per_microsecond;

  const i64 items = one.args.grid.items, most = call.persistent_clusters ? call.persistent_clusters : kMostTableEntries;
  const i64 at_once = min(min(call.batch, most), kMostWorkItems / items);
  char* table = reserve(plan, call.workspace, at_once * sizeof(ListEntry));
  for (i64 first = 0; first < call.batch; first += at_once) {
    const u32 count = u32(min(at_once, call.batch - first));
    add_launch(plan, kEntryListTable, {count, kListTableThreads},
               ListTableArguments{{one.args}, table, count, u32(first)});
    const Geometry geometry{count * items, kernel.threads, kernel.shared_bytes};
    // Its blocks read the table before their pdl_wait().
    if (Launch* launch = add_launch(plan, kEntryGemm, geometry, ListArguments{table, count}))
      launch->shuns_overlap = true;
  }
}

// Each of `calls` is one problem with its real addresses, and takes its alpha and beta from `list`. Returns how many
// it has written, which is all unless the next has another layout or an extent past the limit.
inline i64 write_list(const GroupedKernel& kernel, const Gpu& gpu, const GroupedCall& list, const GemmCall* calls,
                      ListEntry* entries) {
  u32 items = 0;
  for (i64 index = 0; index < list.batch; ++index) {
    GemmCall call = calls[index];
    call.alpha = list.alpha, call.beta = list.beta;
    GemmProblem problem{kernel, gpu, 1, {}, 0};
    Plan unused{};
    if (!has_extents_within_limits(call, unused) || !face_either_way(problem, call)) return index;
    problem.args.grid.dies = divisor(max(gpu.dies, 1));
    if (call.m > 0 && call.n > 0)
      lay_out_grid(problem, problem.tiles_m(), problem.tiles_n(), kTiledRasterHeight, {1, 0}, unused);
    entries[index] = {problem.args, items, 0};
    items += problem.args.grid.items;
  }
  for (i64 index = 0; index < list.batch; ++index) entries[index].items_of_list = items;
  return list.batch;
}

}  // namespace ckgen
