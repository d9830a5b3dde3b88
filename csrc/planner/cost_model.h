// The constants of the cost models. Each architecture has a file of them in ckgen/hardware/cost_models, which
// benchmarks/fit.py writes. Times are in cycles. They are fitted to rank plans, and are no measurements of the
// hardware.
#pragma once

#include "abi/types.h"

namespace ckgen {

// The launches before and after a GEMM kernel.
struct HelperModel {
  f64 repack_launch;
  f64 repack_traffic;
  f64 reduce_launch;
  f64 reduce_per_split;
  f64 reduce_traffic;
};

// Kernels whose waves load their own operands: tiled_cost.h.
struct TiledModel {
  f64 launch;

  // What a tile takes of its compute unit. A narrow access is of one element.
  f64 unit_cache_bytes_per_cycle;
  f64 per_narrow_load;
  f64 exposed_loads;
  f64 per_tile;
  f64 per_wave;
  f64 per_narrow_store;
  // How many times longer loads take from lines that are not aligned to a chunk.
  f64 wide_misaligned_slowdown;
  f64 narrow_misaligned_slowdown;

  // What a wave waits for.
  f64 load_latency;
  f64 narrow_load_latency;
  f64 store_latency;

  // How the parts add up. An overlap is the share of the shorter of two times that is not hidden.
  f64 latency_overlap;
  f64 pipeline_slowdown[12];
  f64 memory_slowdown;
  f64 memory_overlap;
};

// The cpasync pipeline: cpasync_cost.h.
struct CpAsyncModel {
  f64 launch;

  // The instructions that copy a line of 128 bytes, by its alignment, and then its way from the cache.
  f64 per_line_of_chunks;
  f64 per_line_of_words;
  f64 per_odd_line;
  f64 per_transposed_line;
  f64 per_loaded_line;
  f64 per_straddling_line;

  // What else a tile takes of its compute unit.
  f64 per_warp;
  f64 per_stored_byte;
  f64 per_unaligned_element;
  f64 per_operation;

  // What a tile waits for.
  f64 load_latency;
  f64 refill_latency;
  f64 odd_latency;
  f64 store_latency;

  // How the parts add up.
  f64 latency_overlap;
  f64 memory_slowdown;
  f64 memory_overlap;
};

// Warp-specialized kernels: tma_cost.h.
struct TmaModel {
  f64 launch;
  f64 cluster_launch;
  f64 per_tile;

  // Loads. A line counts for more if it straddles the cache's sectors, or TMA must fill it with zeros.
  f64 load_latency;
  f64 per_loaded_line;
  f64 straddling_sector;
  f64 straddling_line;
  f64 filled_line;
  f64 per_copied_element;

  // Products.
  f64 matrix_slowdown;
  f64 per_fragment_read;
  f64 lone_warp;

  // wgmma whose operands are converted or whose sums are scaled, for each cycle of those vector instructions.
  f64 vector_slowdown;  // of the products, with which they share the registers' ports
  f64 vector_latency;   // of the warpgroup that runs them
  f64 run_latency;      // for each wait for a warpgroup's own products

  // The cache and memory.
  f64 cache_bytes_per_cycle;
  f64 unit_memory_bytes_per_cycle;
  f64 memory_slowdown;
  f64 split_memory_slowdown;
  f64 bytes_per_run;
  f64 bytes_per_split_sector;

  // The epilogue, and split-K in a cluster.
  f64 per_subtile;
  f64 per_stored_byte;
  f64 per_unit_byte;
  f64 per_unaligned_row;
  f64 per_row_end;
  f64 per_operation;
  f64 per_sent_byte;
  f64 split_latency;

  // How the parts add up.
  f64 crowding;
  f64 load_overlap;
  f64 cache_overlap;
  f64 memory_overlap;
};

// Triangular solves: trsm_cost.h. A word is four bytes.
struct TrsmModel {
  f64 launch;

  // What a tile takes of its compute unit.
  f64 matrix_slowdown;
  f64 per_moved_word;
  f64 tiny_slowdown;

  // How long a tile lasts when it has the unit to itself.
  f64 step_latency;
  f64 lone_matrix_slowdown;
  f64 tile_latency;
  f64 substitution_latency;

  // The same two, for the vector pipeline.
  f64 vector_per_word;
  f64 vector_load_latency;
  f64 vector_row_latency;

  // The share of the shorter of two times that is not hidden.
  f64 exposed_latency;
  f64 exposed_memory;
};

struct CostModel {
  HelperModel helpers;
  TiledModel tiled;
  CpAsyncModel cpasync;
  TmaModel tma;
  TrsmModel trsm;
};

}  // namespace ckgen
