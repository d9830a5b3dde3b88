// The cost model of the cpasync pipeline.
#pragma once

#include "planner/gemm_problem.h"

namespace ckgen {

// One operand's copies, for a step of K.
struct Copies {
  f64 cycles;
  // Whether some pass through registers, and so are waited for one operand after the other.
  bool are_waited_for;

  Copies(const GemmProblem& problem, const KernelOperand& operand, const Matrix& matrix, i64 tile, i64 extent) {
    const CpAsyncModel& model = problem.gpu.model.cpasync;
    const u64 starts = line_starts(matrix, operand.has_contiguous_k, operand.bits);
    const bool transposes = operand.bits > 16 && !operand.has_contiguous_k;
    are_waited_for = starts % 4 != 0;
    const f64 lines = f64(tile * operand.buffers * problem.kernel.tile_k * operand.bits) / 8 / kLineBytes;
    const f64 inside = f64(min(tile, extent)) / f64(tile) * min(1.0, f64(problem.args.k) / problem.kernel.tile_k);
    const f64 issue = transposes             ? model.per_transposed_line
                      : are_waited_for       ? model.per_odd_line
                      : starts % kChunkBytes ? model.per_line_of_words
                                             : model.per_line_of_chunks;
    cycles =
        lines * (issue + inside * (model.per_loaded_line + (starts % kLineBytes != 0) * model.per_straddling_line));
  }
};

inline f64 cpasync_cycles(const GemmProblem& problem, i64 splits) {
  const CpAsyncModel& model = problem.gpu.model.cpasync;
  const GemmKernel& kernel = problem.kernel;
  const GemmArguments& args = problem.args;
  const Copies a{problem, kernel.a, args.a, kernel.tile_m, args.m}, b{problem, kernel.b, args.b, kernel.tile_n, args.n};
  const f64 steps = f64(ceil_div(problem.k_tiles(), splits)), warps = f64(kernel.threads) / kernel.wave_size;

  // What a tile takes of its compute unit.
  const f64 stored = f64(min(args.m, kernel.tile_m)) * min(args.n, kernel.tile_n) *
                     (splits > 1 ? kernel.acc_bytes * kernel.b.buffers : problem.out_bytes());
  const f64 per_element = (splits == 1) * (model.per_operation * kernel.epilogue_operations +
                                           !problem.has_aligned_rows() * model.per_unaligned_element);
  const f64 store = model.per_stored_byte * stored + per_element * kernel.tile_m * kernel.tile_n;
  const f64 step = max(a.cycles + b.cycles, kernel.cycles_per_k_tile);
  const f64 busy = model.per_warp * warps + steps * step + store;

  // What it waits for besides, which other blocks on the unit can fill.
  const f64 refills = max(steps - kernel.stages, 0.0) / (kernel.stages - 1);
  const f64 waits = model.load_latency + model.store_latency * store + model.refill_latency * refills +
                    steps * (a.are_waited_for + b.are_waited_for) * model.odd_latency;

  const i64 per_unit = ceil_div(i64(min(problem.tiles() * f64(splits), 1e15)), problem.gpu.compute_units);
  const f64 compute = partly_hidden(
      f64(per_unit) * busy, f64(ceil_div(per_unit, kernel.blocks_per_unit)) * (busy + waits), model.latency_overlap);
  const f64 memory = problem.memory_cycles() * model.memory_slowdown;
  return model.launch + partly_hidden(compute, memory, model.memory_overlap) +
         (splits > 1 ? problem.reduce_cycles(splits) : 0);
}

}  // namespace ckgen
