// The planner's interface. Python reads these definitions too: see ckgen/runtime/abi.py.
//
// A call is planned once, and then bound as often as its addresses change.
//
//   call ─► outline ─► plan: a refusal, or the cost, the workspace size and the launches
//     └──────────────► bind: writes the call's addresses and numbers into those launches
//
// The outline has a stand-in for each address and number (outline.h), so no decision can depend on more of them
// than their alignment and kind. Binding decides nothing, and refuses a call with another outline.
#pragma once

#include "abi/arguments.h"
#include "planner/cost_model.h"

namespace ckgen {

struct Gpu {
  i32 compute_units;
  i32 dies;
  f64 cycles_per_microsecond;
  f64 memory_bytes_per_cycle;
  // The CUDA driver's cuTensorMapEncodeTiled. Only binding calls it, and without it leaves the maps blank.
  char* encode_tensor_map;
  CostModel model;
};

// A or B of a kernel, as rows of K.
struct KernelOperand {
  i32 bits;
  i32 buffers;
  i32 has_contiguous_k;
  // TMA loads it in boxes of so many lines, which run along K or across it.
  i32 box_lines;
  i32 box_has_contiguous_k;
  i32 line_bytes;
  // Its rows in memory hold a multiple of so many values.
  i32 k_multiple;
  // Of a scale, or zero if the main loop applies none. And how many adjacent ones it copies as one word.
  i32 scale_bytes;
  i32 scales_in_word;
};

// A GEMM instance, as its kernel sees it: with a row-major C. ckgen/runtime/records.py fills it in.
struct GemmKernel {
  KernelOperand a;
  KernelOperand b;
  i32 acc_bytes;
  // Zero for a second output that it does not have.
  i32 out_bytes[2];
  i32 tile_m;
  i32 tile_n;
  i32 tile_k;
  i32 stages;
  i32 cluster_m;
  i32 cluster_n;
  i32 threads;
  i32 wave_size;
  i32 shared_bytes;
  i32 blocks_per_unit;
  // How many tiles a block works on at once.
  i32 tiles_per_block;
  i32 is_persistent;
  // What the epilogue stores at once.
  i32 subtile_m;
  i32 subtile_n;
  // Roughly the instructions that the epilogue spends on an element.
  i32 epilogue_operations;
  i32 d_operands;
  // How long one step of K holds a compute unit's matrix units.
  f64 cycles_per_k_tile;
  // And how long it holds its vector units, to convert operands and apply scales.
  f64 vector_cycles_per_k_tile;
  // Whether A and B differ in type or have scales, so that they cannot change places.
  i32 is_quantized;
  // A transform belongs to one of the call's operands. So they change places always, if the instance is for a
  // column-major C, or never.
  i32 has_transform;
  i32 swaps_operands;
  // Its place in the cost model's `pipeline_slowdown`.
  i32 pipeline;
  i32 is_warp_specialized;

  // Where it is not: the share of the time that its main loop can keep the matrix units busy,
  f64 matrix_share;
  // how many steps of K its waves load at once,
  i32 k_tiles_at_once;
  // and the alignment below which its loads narrow, and below which they are no longer prefetched.
  i32 wide_load_alignment;
  i32 prefetch_alignment;
  // Whether it loads an operand whose K is not contiguous element by element.
  i32 gathers_across_k;

  // Where it is.
  i32 consumer_groups;
  // How many warps' accumulators a block can take from the other blocks of its cluster.
  i32 split_slots;
  // The N of its wgmma, or zero if its warps read their operands into registers.
  i32 wgmma_width;
  // Whether B is its wgmma's left operand.
  i32 is_swapped;
  i32 takes_unaligned;
  i32 stores_by_tma;
};

// out, out2 = epilogue(alpha * a * b + beta * c, alpha * a * b2, d), with a of m by k and b of k by n. `c` may be
// `out`. Only a kernel that has `b2`, `out2` or `scales` looks at it.
struct GemmCall {
  i64 batch;
  i64 m;
  i64 n;
  i64 k;
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix out;
  Matrix d[4];
  Scalar alpha;
  Scalar beta;
  // Aligned to 16 bytes.
  char* workspace;
  // Zero leaves each of these to the planner. The last two let a small test meet what a large problem does.
  i32 split_k;
  i32 raster_height;
  i32 persistent_clusters;
  Matrix b2;
  Matrix out2;
  // Of a (m by blocks of k), and of b and b2 (blocks of k by n, or by blocks of n).
  Matrix scales[3];
};

// A word of a launch's arguments that comes from the call.
struct Relocation {
  i32 in_arguments;
  i32 in_call;
  u64 stand_in;
};

// A tensor map in a launch's arguments, as cuTensorMapEncodeTiled takes it.
struct MapRecipe {
  Relocation address;
  u64 extents[3];
  u64 strides[2];
  i32 element_bytes;
  i32 box_lines;
  // Also the span of its swizzle.
  i32 line_bytes;
  // The address that the map holds now, if any.
  u64 encoded;
};

struct Launch {
  u64 arguments[232];
  i32 argument_bytes;
  // Which of the instance's entry points.
  i32 entry;
  u32 grid[2];
  i32 threads;
  i32 cluster;
  i32 shared_bytes;
  // Whether it must, or had better, start only when the launch before it has ended.
  i32 shuns_overlap;
  i32 relocation_count;
  i32 map_count;
  Relocation relocations[20];
  MapRecipe maps[8];
};

enum Verdict { kAccepted, kOtherLayout, kRefused };

struct Plan {
  // Set by the caller. Launches past the capacity are counted but not written.
  char* launches;
  i32 capacity;

  i32 verdict;
  i32 launch_count;
  i32 split_k;
  i64 workspace_bytes;
  // The cost model's estimate, in microseconds. It ranks; it is no measurement.
  f64 cost;
  char refusal[256];
  // The outline of the call that this is the plan of.
  u64 outline[80];
};

extern "C" void ckgen_plan_gemm(const GemmKernel* kernel, const Gpu* gpu, const GemmCall* call, Plan* plan);
// Returns whether the plan's launches now hold `call`. If not, its `refusal` says why.
extern "C" bool ckgen_bind_gemm(const Gpu* gpu, const GemmCall* call, Plan* plan);

}  // namespace ckgen
