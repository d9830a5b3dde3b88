// A GEMM call as one kernel sees it, and the steps that all pipelines' plans share.
#pragma once

#include "planner/planning.h"

namespace ckgen {

// The order of `GemmInstance.entries`.
enum GemmEntry { kEntryGemm, kEntryReduce, kEntryRepack };

struct GemmProblem {
  const GemmKernel& kernel;
  const Gpu& gpu;
  i64 batch;
  GemmArguments args;
  // Zero leaves it to the GPU.
  i64 persistent_clusters;
  Matrix scales[3] = {};

  i64 tiles_m() const { return ceil_div(args.m, kernel.tile_m); }
  i64 tiles_n() const { return ceil_div(args.n, kernel.tile_n); }
  // Of the blocks that share their loads.
  i64 cluster_tiles_m() const { return ceil_div(tiles_m(), kernel.cluster_m); }
  i64 cluster_tiles_n() const { return ceil_div(tiles_n(), kernel.cluster_n); }
  i64 k_tiles() const { return ceil_div(args.k, kernel.tile_k); }
  f64 tiles() const { return f64(batch) * f64(tiles_m()) * f64(tiles_n()); }

  // The fewest splits that are no longer than `wanted` would be, so that none is empty.
  i64 usable_splits(i64 wanted) const { return k_tiles() ? ceil_div(k_tiles(), ceil_div(k_tiles(), wanted)) : 1; }

  f64 bytes_of_a() const { return f64(args.a.batch_stride ? batch : 1) * args.m * args.k * kernel.a.bits / 8; }
  f64 bytes_of_b() const {
    return f64(args.b.batch_stride ? batch : 1) * args.n * args.k * kernel.b.bits / 8 * kernel.b.buffers;
  }
  f64 input_bytes() const { return bytes_of_a() + bytes_of_b(); }
  // Of one element of C, in both outputs.
  i32 out_bytes() const { return kernel.out_bytes[0] + kernel.out_bytes[1]; }
  f64 outputs() const { return f64(batch) * args.m * args.n; }
  bool may_read_c() const { return args.beta.data || args.beta.value != 0; }

  // Whether every row of C starts and ends on a multiple of so many bytes.
  bool has_aligned_rows(int bytes = kChunkBytes) const {
    return (u64(args.out.data) | (args.out.row_stride | args.out.batch_stride | args.n) * kernel.out_bytes[0]) %
               bytes ==
           0;
  }

  // The time to move every operand once.
  f64 memory_cycles() const {
    return (input_bytes() + outputs() * (out_bytes() + may_read_c() * kernel.out_bytes[0])) /
           gpu.memory_bytes_per_cycle;
  }

  // The time that partial sums add, by their trip through memory and the launch that adds them.
  f64 reduce_cycles(i64 splits) const {
    const HelperModel& model = gpu.model.helpers;
    const f64 bytes = outputs() * f64(splits * kernel.b.buffers * kernel.acc_bytes);
    return model.reduce_launch + model.reduce_per_split * f64(splits) +
           model.reduce_traffic * bytes / gpu.memory_bytes_per_cycle;
  }
};

// Every line of an operand (rows by k) starts on a multiple of any power of two that divides this.
inline u64 line_starts(const Matrix& matrix, bool has_contiguous_k, int element_bits) {
  const i64 leading_dimension = has_contiguous_k ? matrix.row_stride : matrix.column_stride;
  return u64(matrix.data) | (leading_dimension | matrix.batch_stride) * max(element_bits, 8) / 8;
}

struct Split {
  i64 count;
  f64 cycles;
};

// The caller's split count, or the one that `cycles_with` finds cheapest.
template <class Cost>
Split choose_split(const GemmProblem& problem, i64 wanted, Cost cycles_with) {
  const i64 first = problem.usable_splits(max<i64>(wanted, 1));
  Split best{first, cycles_with(first)};
  if (wanted > 0 || problem.tiles() >= 2 * problem.gpu.compute_units) return best;
  for (i64 count = 2; count <= min<i64>(problem.k_tiles() / 2, 128); count += max<i64>(1, count / 8)) {
    const i64 usable = problem.usable_splits(count);
    const f64 cycles = cycles_with(usable);
    if (cycles < best.cycles) best = {usable, cycles};
  }
  return best;
}

// Lays `rows` by `columns` work items per matrix and split out in raster groups. Refuses if they are too many.
inline bool lay_out_grid(GemmProblem& problem, i64 rows, i64 columns, i64 group_height, const Split& split,
                         Plan& plan) {
  if (f64(problem.batch) * f64(rows) * f64(columns) * f64(split.count) > f64(kMostWorkItems)) {
    refuse(plan) << "batch " << problem.batch << " with " << rows * columns << " tiles each and split_k " << split.count
                 << " is more than " << kMostWorkItems
                 << " work items. Use a larger tile, fewer splits or several calls.";
    return false;
  }
  const i64 height = min(max<i64>(group_height, 1), rows);
  TileGrid& grid = problem.args.grid;
  grid.items = u32(problem.batch * rows * columns * split.count);
  grid.full_groups = u32(rows / height);
  grid.splits = divisor(split.count);
  grid.dies = divisor(max(problem.gpu.dies, 1));
  grid.tiles = divisor(rows * columns);
  grid.group_tiles = divisor(height * columns);
  grid.group_height = divisor(height);
  grid.last_group_height = divisor(max<i64>(rows % height, 1));
  problem.args.k_tiles_per_split = i32(ceil_div(problem.k_tiles(), split.count));
  plan.split_k = i32(split.count);
  plan.cost += split.cycles / problem.gpu.cycles_per_microsecond;
  // Storing element by element puts it behind an instance with that transform and C's own order.
  if (problem.kernel.has_transform && problem.args.out.column_stride != 1)
    plan.cost += problem.memory_cycles() / problem.gpu.cycles_per_microsecond;
  return true;
}

inline void reserve_partials(GemmProblem& problem, char* workspace, Plan& plan) {
  const i64 pitch = round_up(problem.args.n, kPartialAlignment), slice = pitch * problem.args.m;
  char* data = reserve(plan, workspace,
                       slice * problem.batch * plan.split_k * problem.kernel.b.buffers * problem.kernel.acc_bytes);
  problem.args.partials = {data, slice, pitch, 1};
}

template <class Arguments>
Launch* add_main_launch(const GemmProblem& problem, const Geometry& geometry, const Arguments& arguments, Plan& plan) {
  if (!problem.kernel.a.scale_bytes && !problem.kernel.b.scale_bytes)
    return add_launch(plan, kEntryGemm, geometry, arguments);
  const auto& [a, b, b2] = problem.scales;
  return add_launch(plan, kEntryGemm, geometry, Scaled<Arguments>{arguments, {a, b, b2}});
}

inline void add_reduce(const GemmProblem& problem, Plan& plan) {
  const i64 vectors = problem.batch * problem.args.partials.batch_stride / kPartialAlignment;
  add_launch(plan, kEntryReduce, {ceil_div(vectors, kReduceThreads), kReduceThreads},
             ReduceArguments{problem.args, vectors});
}

}  // namespace ckgen
