// The cost model of the kernels whose waves load their own operands.
#pragma once

#include "planner/cpasync_cost.h"

namespace ckgen {

// How many times longer loads take for the operands' alignment.
inline f64 misalignment_slowdown(const GemmProblem& problem) {
  const GemmKernel& kernel = problem.kernel;
  const TiledModel& model = problem.gpu.model.tiled;
  const u64 starts = line_starts(problem.args.a, kernel.a.has_contiguous_k, kernel.a.bits) |
                     line_starts(problem.args.b, kernel.b.has_contiguous_k, kernel.b.bits) |
                     line_starts(problem.args.b2, kernel.b.has_contiguous_k, kernel.b.bits);
  if (starts % kChunkBytes == 0) return 1;
  // With no prefetch, each load's whole latency shows as well.
  if (starts % kernel.prefetch_alignment != 0) return model.narrow_misaligned_slowdown + 1;
  return starts % kernel.wide_load_alignment == 0 ? model.wide_misaligned_slowdown : model.narrow_misaligned_slowdown;
}

// How many of an operand's elements are loaded one by one, in a step of K.
inline f64 narrow_loads(const GemmKernel& kernel, const KernelOperand& operand, const Matrix& matrix, i64 rows) {
  const bool is_aligned = line_starts(matrix, operand.has_contiguous_k, operand.bits) % kernel.wide_load_alignment == 0;
  const bool is_gathered = kernel.gathers_across_k && !operand.has_contiguous_k;
  return is_aligned && !is_gathered ? 0 : f64(rows * operand.buffers * kernel.tile_k);
}

// What a tile takes of its compute unit, and how long it lasts when it has the unit to itself.
struct TileCycles {
  f64 busy, alone;
};

inline TileCycles tile_cycles(const GemmProblem& problem, i64 steps) {
  const GemmKernel& kernel = problem.kernel;
  const TiledModel& model = problem.gpu.model.tiled;
  const GemmArguments& args = problem.args;
  const f64 rows = min(args.m, kernel.tile_m), columns = min(args.n, kernel.tile_n), k = min(args.k, kernel.tile_k);
  const f64 step_bytes = (rows * kernel.a.bits + columns * kernel.b.bits * kernel.b.buffers) * k / 8;
  const f64 narrow =
      narrow_loads(kernel, kernel.a, args.a, kernel.tile_m) + narrow_loads(kernel, kernel.b, args.b, kernel.tile_n);
  const f64 load =
      step_bytes / model.unit_cache_bytes_per_cycle * misalignment_slowdown(problem) + model.per_narrow_load * narrow;
  // Loads are never wholly hidden, which is why a larger tile wins where both fill the GPU.
  const f64 multiply =
      kernel.cycles_per_k_tile / kernel.matrix_share + kernel.vector_cycles_per_k_tile + model.exposed_loads * load;
  const f64 waves = max(1.0, f64(kernel.threads) / kernel.wave_size / kernel.tiles_per_block);
  const f64 store = model.per_tile + model.per_wave * waves +
                    rows * columns * problem.out_bytes() / model.unit_cache_bytes_per_cycle +
                    (problem.has_aligned_rows() ? 0 : model.per_narrow_store * rows * kernel.tile_n);
  const f64 busy = f64(steps) * max(multiply, load) + store;

  // A wave waits for a trip to memory, and then for its own instructions.
  const f64 share = kernel.k_tiles_at_once / waves;
  const f64 trip = model.load_latency + share * model.narrow_load_latency * narrow;
  const f64 trips = f64(ceil_div(steps, kernel.k_tiles_at_once));
  return {busy, max(busy, trips * trip) + model.load_latency + share * model.store_latency * rows * kernel.tile_n};
}

inline f64 tiled_cycles(const GemmProblem& problem, i64 splits) {
  const GemmKernel& kernel = problem.kernel;
  if (kernel.wgmma_width) return cpasync_cycles(problem, splits);
  const TiledModel& model = problem.gpu.model.tiled;
  const TileCycles tile = tile_cycles(problem, ceil_div(problem.k_tiles(), splits));
  const i64 blocks = ceil_div(i64(min(problem.tiles() * f64(splits), 1e15)), kernel.tiles_per_block);
  const i64 per_unit = ceil_div(blocks, problem.gpu.compute_units);
  const f64 compute =
      partly_hidden(f64(per_unit * kernel.tiles_per_block) * tile.busy,
                    f64(ceil_div(per_unit, kernel.blocks_per_unit)) * tile.alone, model.latency_overlap);
  // A tile that takes its matrices whole and in one step streams them as a copy would.
  const bool streams = problem.tiles_m() == 1 && problem.tiles_n() == 1 && problem.k_tiles() == 1;
  return model.launch +
         partly_hidden(compute * model.pipeline_slowdown[kernel.pipeline],
                       problem.memory_cycles() * (streams ? 1 : model.memory_slowdown), model.memory_overlap) +
         (splits > 1 ? problem.reduce_cycles(splits) : 0);
}

}  // namespace ckgen
