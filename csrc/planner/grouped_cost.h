// The cost of a grouped GEMM, whose sizes the host does not know: that of a dense one with as many tiles as they are
// expected to need, beside the time to read the weights of the groups that are expected to have rows.
#pragma once

#include "planner/grouped_call.h"
#include "planner/tiled_cost.h"
#include "planner/tma_cost.h"

namespace ckgen {

constexpr f64 power(f64 base, i64 exponent) {
  f64 result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 ? base : 1;
  return result;
}

// `rows` rows among `groups` groups. Each row picks a group at random, and routers are uneven, so the sizes of the
// groups that get any are taken to be geometric.
struct ExpectedGroups {
  f64 filled, mean;

  ExpectedGroups(i64 rows, i64 groups)
      : filled(max(1.0, f64(groups) * (1 - power(1 - 1 / f64(groups), rows)))), mean(max(1.0, f64(rows) / filled)) {}

  f64 tiles(i64 height) const { return filled / (1 - power(1 - 1 / mean, height)); }
};

inline f64 dense_cycles(const GemmProblem& problem) {
  return problem.kernel.is_warp_specialized ? TmaLaunch{problem, 1, {}}.cycles() : tiled_cycles(problem, 1);
}

// The next two are from an H100. Memory gives longer runs of K a little faster, but a whole line of zeros past K takes
// TMA as long as many loads.
inline f64 depth_slowdown(const GemmProblem& problem) {
  constexpr f64 kPerRun = 0.04, kLoadsPerFill = 8;
  const GemmKernel& kernel = problem.kernel;
  const i64 line = 8 * kLineBytes / kernel.b.bits, loaded = round_up(problem.args.k, line);
  if (!kernel.is_warp_specialized || loaded == 0) return 1;
  return 1 + kPerRun * f64(line) / kernel.tile_k +
         kLoadsPerFill * f64(round_up(problem.args.k, kernel.tile_k) - loaded) / f64(loaded);
}

// The producer's copies keep up only with a tile that is half again as wide as it is high.
inline f64 gather_slowdown(const GroupedKernel& kernel) {
  if (!kernel.is_warp_specialized || !kernel.gathers) return 1;
  return max(1.0, 1.5 * kernel.tile_m / (kernel.tile_n * kernel.b.buffers));
}

inline f64 row_group_cycles(const GemmProblem& problem, const GroupedKernel& kernel) {
  constexpr f64 kExposed = 0.25;
  const ExpectedGroups groups(problem.args.m, problem.batch);
  const i64 height = kernel.tile_m * kernel.cluster_m;
  const f64 tiles = groups.tiles(height);
  // Every tile is two halves, but for the short ones.
  const f64 shorts = kernel.short_rows ? 2 * tiles - groups.tiles(kernel.short_rows) : 0;
  // A short tile runs apart from its group's others, and so reads the weights again.
  const f64 reads = groups.filled + shorts * power(1 - 1 / groups.mean, height);

  GemmProblem dense = problem;
  dense.batch = 1;
  dense.args.m = i32(min<f64>(max(1.0, tiles + 0.5), f64(kLargestExtent / height))) * i32(height);
  const f64 weights = dense.bytes_of_b() * (problem.args.b.batch_stride ? reads : 1) * depth_slowdown(problem);
  const f64 rows =
      f64(problem.args.m) * (f64(problem.args.k) * kernel.a.bits / 8 + f64(problem.args.n) * problem.out_bytes());
  return partly_hidden(dense_cycles(dense) * gather_slowdown(kernel),
                       (weights + rows) / problem.gpu.memory_bytes_per_cycle, kExposed);
}

inline f64 k_group_cycles(GemmProblem problem) {
  const ExpectedGroups groups(problem.args.k, problem.batch);
  const i64 depth = problem.kernel.tile_k;
  if (problem.args.k)
    problem.args.k = i32(min<f64>(groups.tiles(depth) * f64(depth) / f64(problem.batch) + 1, problem.args.k));
  // The groups read different parts of A and B, as a batch would.
  problem.args.a.batch_stride = problem.args.b.batch_stride = kLineBytes;
  return dense_cycles(problem);
}

}  // namespace ckgen
