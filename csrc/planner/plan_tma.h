// Plans the wgmma and tma pipelines: a repack if TMA cannot read an operand, the persistent kernel, and a reduction.
#pragma once

#include "planner/plan_repack.h"
#include "planner/tensor_map.h"
#include "planner/tma_cost.h"

namespace ckgen {

// In clusters. Running tiles that cover a square of C share the most loads. But where a thin K leaves the stores to set
// the pace, and B stays in the cache anyway, memory takes whole rows of C faster.
inline i64 raster_height(const GemmProblem& problem, i64 clusters) {
  constexpr f64 kThinK = 128, kCachedBytes = 8e6;
  const GemmKernel& kernel = problem.kernel;
  if (problem.args.k <= kThinK && f64(problem.args.n) * problem.args.k * kernel.b.bits / 8 < kCachedBytes) return 1;
  i64 height = 1;
  while (2 * height * height * kernel.tile_m * kernel.cluster_m < clusters * kernel.tile_n * kernel.cluster_n)
    height *= 2;
  return height;
}

inline Tensor output_tensor(const GemmProblem& problem, int output) {
  const GemmArguments& args = problem.args;
  return {output ? args.out2 : args.out, problem.batch, args.m, args.n, problem.kernel.out_bytes[output]};
}

// TMA clips a row only at a whole chunk.
inline bool has_output_map(const GemmProblem& problem, int output) {
  const i64 bytes = problem.kernel.out_bytes[output];
  return problem.kernel.stores_by_tma && bytes && problem.args.n * bytes % kChunkBytes == 0 &&
         !problem.args.partials.data && output_tensor(problem, output).suits_tma();
}

// The one that may be a column in a plain call, and is. Or -1.
inline i32 column_operand(const GemmProblem& problem) {
  for (int i = 0; problem.kernel.a.bits <= kScaledBits && i < min(problem.kernel.d_operands, kScaleOperands); ++i)
    if (problem.args.d[i].column_stride == 0) return i;
  return -1;
}

inline bool is_plain(const GemmProblem& problem) {
  for (int i = 0; i < problem.kernel.d_operands; ++i) {
    const Matrix& d = problem.args.d[i];
    if (i == column_operand(problem)) continue;
    const bool is_row = d.column_stride == 1 && (d.row_stride == 0 || problem.args.m == 1);
    if (!is_row || (u64(d.data) | d.batch_stride) % kChunkBytes || problem.args.n % kPlainColumns) return false;
  }
  return !problem.may_read_c() && has_output_map(problem, 0) &&
         (!problem.kernel.out_bytes[1] || has_output_map(problem, 1));
}

// The height of an operand's `edge` box, or zero if it needs none.
inline i32 last_lines(const GemmOperand& operand) {
  return operand.kernel.box_has_contiguous_k ? i32(operand.rows % operand.kernel.box_lines) : 0;
}

inline TmaArguments tma_arguments(const GemmProblem& problem, const GemmOperands& operands, const bool (&is_copied)[2],
                                  i64 cluster_splits) {
  const GemmArguments& args = problem.args;
  TmaArguments arguments{0,
                         0,
                         0,
                         {is_copied[0], is_copied[1]},
                         {has_output_map(problem, 0), has_output_map(problem, 1)},
                         is_plain(problem),
                         is_plain(problem) ? column_operand(problem) : -1,
                         divisor(cluster_splits),
                         args,
                         {},
                         {}};
  for (int i = 0; i < operands.count; ++i) {
    arguments.batched |= (operands.at[i].matrix.batch_stride != 0) << i;
    const bool has_map = args.k > 0 && !(i < 2 && is_copied[i]);
    arguments.whole_maps |= has_map << i;
    arguments.edge_maps |= (has_map && last_lines(operands.at[i]) > 0) << i;
  }
  return arguments;
}

inline void add_output_map(Launch& launch, const TmaArguments& arguments, const GemmProblem& problem, int output) {
  const GemmKernel& kernel = problem.kernel;
  add_map(launch, arguments, arguments.outputs[output], output_tensor(problem, output), kernel.subtile_m,
          kernel.subtile_n * kernel.out_bytes[output]);
}

inline void add_maps(Launch& launch, const TmaArguments& arguments, const GemmProblem& problem,
                     const GemmOperands& operands) {
  for (int i = 0; i < operands.count; ++i) {
    if (!(arguments.whole_maps >> i & 1)) continue;
    const KernelOperand& operand = operands.at[i].kernel;
    const Tensor tensor = operands.at[i].as_loaded();
    add_map(launch, arguments, arguments.operands[i].whole, tensor, operand.box_lines, operand.line_bytes);
    if (const i32 lines = last_lines(operands.at[i]))
      add_map(launch, arguments, arguments.operands[i].edge, tensor, lines, operand.line_bytes);
  }
  for (int i = 0; i < 2; ++i)
    if (arguments.has_output_map[i]) add_output_map(launch, arguments, problem, i);
}

inline Split cheapest_split(const GemmProblem& problem, const GemmCall& call, const bool (&is_copied)[2]) {
  return choose_split(problem, call.split_k, [&](i64 count) { return TmaLaunch{problem, count, is_copied}.cycles(); });
}

// An unaligned operand is repacked once, or copied by the producer for every tile that uses it.
inline bool producer_copies(const GemmProblem& problem, const GemmCall& call, const GemmOperands& operands) {
  const bool is_unaligned[] = {operands.at[0].needs_copy(), operands.at[1].needs_copy()};
  if (!problem.kernel.takes_unaligned || !(is_unaligned[0] || is_unaligned[1])) return false;
  return cheapest_split(problem, call, is_unaligned).cycles <=
         cheapest_split(problem, call, {}).cycles + repack_cycles(problem.gpu, operands.bytes_to_copy());
}

// On an H100, pairs of long products took 3% longer with the overlap, and pairs of short ones 1.5% less.
inline bool shuns_overlap(const GemmProblem& problem) {
  constexpr f64 kLongMicroseconds = 12;
  const f64 cycles = problem.tiles() * f64(problem.k_tiles()) * problem.kernel.cycles_per_k_tile;
  return cycles > kLongMicroseconds * problem.gpu.cycles_per_microsecond * problem.gpu.compute_units;
}

inline void plan_tma(GemmProblem& problem, const GemmCall& call, Plan& plan) {
  const GemmKernel& kernel = problem.kernel;
  GemmArguments& args = problem.args;
  const GemmOperands operands(problem);
  const bool copies = producer_copies(problem, call, operands);
  const bool is_copied[] = {copies && operands.at[0].needs_copy(), copies && operands.at[1].needs_copy()};
  if (!copies && !plan_repack(problem, operands, call.workspace, plan)) return;

  const Split split = cheapest_split(problem, call, is_copied);
  const bool is_in_cluster = splits_in_cluster(problem, split.count);
  const i64 cluster = (is_in_cluster ? split.count : 1) * kernel.cluster_m * kernel.cluster_n;
  const i64 resident = resident_clusters(problem, cluster);
  const i64 height = call.raster_height ? call.raster_height : raster_height(problem, resident);
  if (!lay_out_grid(problem, problem.cluster_tiles_m(), problem.cluster_tiles_n(), height, split, plan)) return;
  if (is_in_cluster) {
    // The split is a block's rank, and no longer a part of the work item.
    args.grid.items /= u32(split.count);
    args.grid.splits = divisor(1);
  } else if (split.count > 1) {
    reserve_partials(problem, call.workspace, plan);
  }
  args.grid.workers = u32(min<i64>(args.grid.items, resident));

  const TmaArguments arguments = tma_arguments(problem, operands, is_copied, is_in_cluster ? split.count : 1);
  const Geometry geometry{args.grid.workers * cluster, kernel.threads, kernel.shared_bytes, i32(cluster), cluster};
  if (Launch* launch = add_main_launch(problem, geometry, arguments, plan)) {
    add_maps(*launch, arguments, problem, operands);
    launch->shuns_overlap = shuns_overlap(problem);
  }
  if (split.count > 1 && !is_in_cluster) add_reduce(problem, plan);
}

}  // namespace ckgen
