// Plans the kernels whose waves load their own operands, and that take any strides.
#pragma once

#include "planner/tiled_cost.h"

namespace ckgen {

constexpr i64 kTiledRasterHeight = 8;

inline Geometry share_among_blocks(GemmProblem& problem) {
  const GemmKernel& kernel = problem.kernel;
  TileGrid& grid = problem.args.grid;
  const i64 resident = problem.persistent_clusters ? problem.persistent_clusters
                                                   : i64(problem.gpu.compute_units) * kernel.blocks_per_unit;
  const i64 blocks = ceil_div(grid.items, kernel.tiles_per_block);
  grid.workers = u32(kernel.is_persistent ? min(blocks, resident) : blocks);
  return {grid.workers, kernel.threads, kernel.shared_bytes};
}

inline void plan_tiled(GemmProblem& problem, const GemmCall& call, Plan& plan) {
  const Split split = choose_split(problem, call.split_k, [&](i64 count) { return tiled_cycles(problem, count); });
  const i64 height = call.raster_height ? call.raster_height : kTiledRasterHeight;
  if (!lay_out_grid(problem, problem.tiles_m(), problem.tiles_n(), height, split, plan)) return;
  if (split.count > 1) reserve_partials(problem, call.workspace, plan);
  const Geometry geometry = share_among_blocks(problem);
  add_main_launch(problem, geometry, problem.args, plan);
  if (split.count > 1) add_reduce(problem, plan);
}

}  // namespace ckgen
