// What the planner hands to a GEMM kernel. Python reads these definitions too: see ckgen/runtime/abi.py.
#pragma once

#include "abi/types.h"

namespace ckgen {

// Strides count elements, or bytes where those are narrower. A stride of zero broadcasts.
struct Matrix {
  char* data;
  i64 batch_stride;
  i64 row_stride;
  i64 column_stride;
};

enum ScalarType { kScalarF32, kScalarF64, kScalarI32, kScalarF16, kScalarBf16 };

// alpha or beta: `value`, unless `data` points to one element of `type` on the device.
struct Scalar {
  f64 value;
  char* data;
  i32 type;
};

// Divides numbers below 2^31 by a multiplication and a shift.
struct Divisor {
  u32 value;
  u32 multiplier;
  u32 shift;
};

// Work items in the order batch, split, raster group, column, row within the group.
struct TileGrid {
  u32 items;
  u32 full_groups;
  Divisor splits;
  Divisor tiles;
  Divisor group_tiles;
  Divisor group_height;
  Divisor last_group_height;
  // Blocks go round-robin over the dies.
  Divisor dies;
  // The blocks, or clusters, of a persistent launch.
  u32 workers;
};

// A line of the caches, and the span of TMA's widest swizzle.
constexpr int kLineBytes = 128;
// The least that they read or write.
constexpr int kSectorBytes = 32;
// Beyond this many blocks, a launch continues on the grid's second axis.
constexpr u32 kGridWidth = 1 << 20;
// In a plain call with D operands, n is a multiple of this: the most elements of a row that a lane loads at once.
constexpr int kPlainColumns = 4;
// Rows of partial sums are padded to this many elements.
constexpr int kPartialAlignment = 4;

// out, out2 = epilogue(acc, acc2, d), where acc = alpha * a * b + beta * c and acc2 = alpha * a * b2.
// `b` and `b2` are held transposed, as n by k.
struct GemmArguments {
  TileGrid grid;
  i32 m;
  i32 n;
  i32 k;
  i32 k_tiles_per_split;
  Scalar alpha;
  Scalar beta;
  Matrix a;
  Matrix b;
  Matrix out;
  // Where accumulators go instead of through the epilogue, if `data` is set. It is row-major, with a matrix for
  // each batch, split and product in that order.
  Matrix partials;
  Matrix d[4];
  Matrix c;
  Matrix b2;
  Matrix out2;
};

// Of a kernel whose main loop applies scales. Those of A, B and B2 are each rows by blocks of K.
template <class Arguments>
struct Scaled : Arguments {
  alignas(Arguments) Matrix scales[3];
};

struct ReduceArguments {
  GemmArguments gemm;
  i64 vectors;
};

constexpr int kReduceThreads = 128;

}  // namespace ckgen
