// The cost model of the wgmma and tma pipelines.
#pragma once

#include "planner/plan_clusters.h"

namespace ckgen {

// The larger of two times that overlap, and more as they come closer, since overlap is never perfect.
inline f64 overlapped(f64 first, f64 second, f64 share) {
  const f64 longer = max(first, second), shorter = min(first, second);
  return longer > 0 ? longer + share * shorter * shorter / longer : 0;
}

// The elements of C that one warpgroup holds.
inline f64 group_elements(const GemmKernel& kernel) {
  return f64(kernel.tile_m) * kernel.tile_n * kernel.tiles_per_block / kernel.consumer_groups;
}

// What one tile's epilogue takes of the warps that hold it.
inline f64 store_cycles(const GemmProblem& problem, bool has_partials) {
  const TmaModel& model = problem.gpu.model.tma;
  const GemmKernel& kernel = problem.kernel;
  const GemmArguments& args = problem.args;
  const f64 bytes = has_partials ? kernel.acc_bytes * kernel.b.buffers
                                 : problem.out_bytes() + problem.may_read_c() * kernel.out_bytes[0];
  const bool is_aligned = has_partials || problem.has_aligned_rows();
  // Unaligned rows are realigned a subtile at a time, and have two ragged ends in each tile.
  const f64 per_element =
      model.per_stored_byte * bytes +
      !is_aligned * (model.per_unaligned_row / kernel.subtile_n + model.per_row_end / kernel.tile_n) +
      !has_partials * model.per_operation * kernel.epilogue_operations +
      model.per_subtile / (4 * kernel.subtile_m * kernel.subtile_n);
  // A warp skips its subtiles that lie outside C. They run down the tile if the instruction's operands are swapped.
  const i64 extent = kernel.is_swapped ? args.m : args.n, tile = kernel.is_swapped ? kernel.tile_m : kernel.tile_n;
  const f64 inside =
      f64(round_up(min(extent, tile), kernel.is_swapped ? kernel.subtile_m : kernel.subtile_n)) / f64(tile);
  // The groups work side by side, but their bytes all leave the unit by one path.
  const f64 stored = f64(min(args.m, kernel.tile_m)) * min(args.n, kernel.tile_n) * bytes;
  return inside * group_elements(kernel) * per_element + model.per_unit_byte * stored;
}

// What TMA brings of one operand, in lines, for a step of K on average.
struct Loads {
  f64 lines;
  f64 requests;  // more than the lines, where those straddle the cache's sectors, or end past the matrix
  f64 lookups;   // in the cache: more again, where they straddle its lines

  Loads(const GemmProblem& problem, const KernelOperand& operand, const Matrix& matrix, i64 tile, i64 extent) {
    const TmaModel& model = problem.gpu.model.tma;
    const bool is_along_k = operand.box_has_contiguous_k;
    const i64 rows = min(tile, extent), line = 8 * kLineBytes / operand.bits, k = problem.args.k,
              tile_k = problem.kernel.tile_k;
    lines = f64((is_along_k ? rows : round_up(rows, line)) * operand.buffers * tile_k) / f64(line);
    const u64 starts = line_starts(matrix, is_along_k, operand.bits);
    const f64 whole = is_along_k ? f64(k / line * line) / f64(max<i64>(round_up(k, tile_k), 1))
                                 : f64(extent / line * line) / f64(round_up(extent, line)) * f64(k) /
                                       f64(max<i64>(round_up(k, tile_k), 1));
    requests = lines * (1 + (starts % kSectorBytes != 0) * model.straddling_sector + (1 - whole) * model.filled_line);
    lookups = requests + lines * (starts % kLineBytes != 0) * model.straddling_line;
  }
};

// The products of one step of K, when `together` blocks share the compute unit.
inline f64 product_cycles(const TmaModel& model, const GemmKernel& kernel, f64 together) {
  // Each wgmma reads its 64 rows of the left operand anew, so a narrow one is bound by shared memory.
  if (const f64 width = kernel.wgmma_width) {
    const f64 products = kernel.cycles_per_k_tile * max(model.matrix_slowdown, (64 + width) / (2 * width));
    const f64 vector = kernel.vector_cycles_per_k_tile;
    if (vector == 0) return products;
    // A warpgroup waits for its own products before it scales them, so only another's can overlap that.
    const f64 runs = group_elements(kernel) * kernel.b.buffers / (64 * width) * max(f64(kernel.tile_k) / 128, 1.0);
    const f64 alone = (products + model.vector_latency * vector) / kernel.consumer_groups + runs * model.run_latency;
    return max(products + model.vector_slowdown * vector, alone / together);
  }
  // A lane with few accumulators reads much for them, and a SIMD with one warp idles while that warp reads.
  const f64 lane_accumulators = group_elements(kernel) / 128;
  const f64 reads = 1 + model.per_fragment_read / lane_accumulators / kernel.acc_bytes * 4;
  const f64 idling = 1 + (kernel.consumer_groups * together < 2 ? model.lone_warp : 0);
  return kernel.cycles_per_k_tile * reads * idling;
}

inline f64 cluster_split_cycles(const TmaModel& model, const GemmKernel& kernel, i64 splits) {
  const f64 slot_bytes = group_elements(kernel) / 4 * kernel.acc_bytes * kernel.b.buffers;
  return model.split_latency + model.per_sent_byte * f64(received_slots(kernel, splits)) * slot_bytes;
}

// One launch of a TMA-fed kernel, with K in `splits` parts.
struct TmaLaunch {
  const GemmProblem& problem;
  const i64 splits;
  // Of A and B, whether the producer copies it element by element.
  const bool (&is_copied)[2];

  const TmaModel& model = problem.gpu.model.tma;
  const GemmKernel& kernel = problem.kernel;
  const bool is_in_cluster = splits_in_cluster(problem, splits);
  const i64 multicast = kernel.cluster_m * kernel.cluster_n, cluster = multicast * (is_in_cluster ? splits : 1);
  const f64 blocks =
      f64(problem.batch * splits) * f64(problem.cluster_tiles_m()) * f64(problem.cluster_tiles_n() * multicast);
  const i64 places = resident_clusters(problem, cluster) * cluster,
            units = max<i64>(places / kernel.blocks_per_unit, 1);
  const f64 rounds = f64(ceil_div(i64(min(blocks, 1e15)), units));
  const f64 together = min<f64>(rounds, kernel.blocks_per_unit);
  const f64 steps = f64(ceil_div(problem.k_tiles(), splits));
  const Loads a{problem, kernel.a, problem.args.a, kernel.tile_m, problem.args.m},
      b{problem, kernel.b, problem.args.b, kernel.tile_n, problem.args.n};

  // One step of K is bound by its products, by its loads, or by how far the ring looks ahead.
  f64 step_cycles() const {
    const f64 copied = (is_copied[0] * a.lines + is_copied[1] * b.lines) * 8 * kLineBytes / kernel.a.bits;
    const f64 loads = (a.requests + b.requests) * model.per_loaded_line;
    const f64 busy = overlapped(product_cycles(model, kernel, together), loads, model.load_overlap) +
                     model.per_copied_element * copied;
    return max(busy, model.load_latency / ((kernel.stages - 1) * together));
  }

  // Of the busiest unit, without its last tile's `store`.
  f64 unit_cycles(f64 store) const {
    const f64 loop = steps * step_cycles() + model.per_tile;
    // While one group or block of a unit stores, another can multiply.
    const f64 round = max(loop, (loop + store) / (together * kernel.tiles_per_block));
    // The blocks with a tile more may happen to share a unit.
    const f64 crowded = rounds > 1 ? f64(round_up(i64(rounds), kernel.blocks_per_unit)) - rounds : 0;
    return (rounds + model.crowding * crowded - 1) * round + loop;
  }

  f64 cache_cycles() const {
    return blocks * steps * (a.lookups / kernel.cluster_n + b.lookups / kernel.cluster_m) * kLineBytes /
           model.cache_bytes_per_cycle;
  }

  f64 memory_cycles() const {
    // A few units cannot draw all of memory's bandwidth.
    const f64 reach = min<f64>(blocks, units) * model.unit_memory_bytes_per_cycle / problem.gpu.memory_bytes_per_cycle;
    // Each row of a tile is a run of writes of its own, which is worse where it shares a sector with the next tile's.
    const f64 runs = f64(problem.batch) * problem.args.m * f64(problem.tiles_n());
    const f64 per_run = model.bytes_per_run + (problem.tiles_n() > 1 && !problem.has_aligned_rows(kSectorBytes)) *
                                                  model.bytes_per_split_sector;
    return problem.memory_cycles() *
               (max(model.memory_slowdown, 1 / reach) + (splits > 1) * model.split_memory_slowdown) +
           runs * per_run / problem.gpu.memory_bytes_per_cycle;
  }

  f64 cycles() const {
    const bool has_partials = splits > 1 && !is_in_cluster;
    const f64 start = model.launch + (cluster > 1) * model.cluster_launch;
    const f64 store =
        (is_in_cluster ? cluster_split_cycles(model, kernel, splits) : 0) + store_cycles(problem, has_partials);
    const f64 loops = overlapped(overlapped(unit_cycles(store), cache_cycles(), model.cache_overlap), memory_cycles(),
                                 model.memory_overlap);
    return start + loops + store + (has_partials ? problem.reduce_cycles(splits) : 0);
  }
};

}  // namespace ckgen
