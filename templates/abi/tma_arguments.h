// What the planner hands to the kernels that TMA feeds: the wgmma and tma pipelines.
#pragma once

#include "abi/arguments.h"

namespace ckgen {

// Narrow inputs come with a scale for each row of A or of B. So there one of the first D operands may be a column in a
// plain call. Each that may costs the kernel a copy of its epilogue.
constexpr int kScaledBits = 8, kScaleOperands = 2;

// CUDA's CUtensorMap: opaque, and filled in by the driver.
struct alignas(64) TensorMap {
  u64 words[16];
};

constexpr int kMostClusterBlocks = 8;

// TMA fills the lines of a box that lie past the matrix more slowly than it loads them. So where K is
// contiguous, the last rows have a map of their own, whose box holds just them.
struct OperandMaps {
  TensorMap whole;
  TensorMap edge;
};

// What the first load needs comes first, and so takes few misses of the constant cache.
struct TmaArguments {
  // A bit for each of A, B and B2: whether it has a batch stride, a `whole` map and an `edge` map.
  i32 batched;
  i32 whole_maps;
  i32 edge_maps;
  // Whether A, and B, is loaded element by element, since TMA cannot address it.
  i32 is_unaligned[2];
  i32 has_output_map[2];
  // See `Promise` in gemm/epilogue/epilogue.h.
  i32 is_plain;
  // In a plain call, which D operand has a value for each row and not for each column. Otherwise -1.
  i32 column_operand;
  // If more than one, the blocks of a cluster split one tile's K, and add their accumulators in shared memory.
  Divisor cluster_splits;
  GemmArguments gemm;
  // Of A, B and B2.
  OperandMaps operands[3];
  // Of both outputs, with a box of one epilogue subtile.
  TensorMap outputs[2];
};

}  // namespace ckgen
