// Turns a GEMM call to face a kernel, and hands it to that pipeline's planning.
#pragma once

#include "planner/plan_tiled.h"
#include "planner/plan_tma.h"

namespace ckgen {

constexpr i64 kMxBlock = 32;

// Makes `matrix` contiguous along its columns or its rows, if it is: along an extent of one, any stride is.
inline bool orient(Matrix& matrix, i64 rows, i64 columns, bool along_columns) {
  const bool is_empty = rows == 0 || columns == 0;
  if (rows == 1 || is_empty) matrix.row_stride = along_columns ? 0 : 1;
  if (columns == 1 || is_empty) matrix.column_stride = along_columns ? 1 : 0;
  return (along_columns ? matrix.column_stride : matrix.row_stride) == 1;
}

// A column-major C is the row-major C of the transposed product, with A and B changing places.
inline bool face_kernel(GemmProblem& problem, const GemmCall& call, bool is_transposed, bool has_row_groups = false) {
  const auto turned = [&](Matrix matrix, bool turn) {
    if (call.batch == 1) matrix.batch_stride = 0;
    return turn ? transposed(matrix) : matrix;
  };
  GemmArguments& args = problem.args;
  args.m = i32(is_transposed ? call.n : call.m);
  args.n = i32(is_transposed ? call.m : call.n);
  args.a = turned(is_transposed ? call.b : call.a, is_transposed);
  args.b = turned(is_transposed ? call.a : call.b, !is_transposed);
  args.c = turned(call.c, is_transposed);
  args.out = turned(call.out, is_transposed);
  const GemmKernel& kernel = problem.kernel;
  if (kernel.b.buffers > 1) args.b2 = turned(call.b2, true);
  if (kernel.out_bytes[1]) args.out2 = turned(call.out2, is_transposed);
  for (int i = 0; i < 4; ++i) args.d[i] = turned(call.d[i], is_transposed);
  for (int i = 0; i < 1 + kernel.b.buffers; ++i)
    if ((i ? kernel.b : kernel.a).scale_bytes) problem.scales[i] = turned(call.scales[i], i > 0);
  args.beta = call.beta;
  // With no products to add, not even an infinite alpha changes the result.
  args.alpha = call.k == 0 ? Scalar{} : call.alpha;
  args.k = args.alpha.data || args.alpha.value != 0 ? i32(call.k) : 0;
  orient(args.out2, args.m, args.n, true);
  const bool has_operands = orient(args.a, args.m, call.k, kernel.a.has_contiguous_k) &&
                            orient(args.b, args.n, call.k, kernel.b.has_contiguous_k);
  if (kernel.b.buffers == 1 && !has_row_groups && !kernel.is_quantized && !kernel.has_transform)
    return orient(args.out, args.m, args.n, true) && has_operands;
  // Here the kernel faces one way only, and stores a C of the other order element by element.
  orient(args.out, args.m, args.n, true);
  return is_transposed == (kernel.has_transform && kernel.swaps_operands) && has_operands &&
         (kernel.b.buffers == 1 || orient(args.b2, args.n, call.k, kernel.b.has_contiguous_k));
}

inline void plan_pipeline(GemmProblem problem, const GemmCall& call, Plan& plan) {
  problem.kernel.is_warp_specialized ? plan_tma(problem, call, plan) : plan_tiled(problem, call, plan);
}

inline f64 cost_of(const GemmProblem& problem, const GemmCall& call) {
  Plan trial{};
  plan_pipeline(problem, call, trial);
  return trial.verdict == kAccepted ? trial.cost : 1e300;
}

// Refuses if it has not.
inline bool has_extents_within_limits(const GemmCall& call, Plan& plan) {
  const struct {
    const char* name;
    i64 value;
  } extents[] = {{"m", call.m}, {"n", call.n}, {"k", call.k}};
  for (const auto& extent : extents) {
    if (extent.value <= kLargestExtent) continue;
    refuse(plan) << extent.name << " = " << extent.value << " is more than " << kLargestExtent
                 << ". Use several calls.";
    return false;
  }
  return true;
}

inline void refuse_layout(Plan& plan) {
  refuse(plan, kOtherLayout) << "layout: the unit strides of a, b and c are not those of this instance. "
                             << "Use one from list_impls().";
}

// Refuses if the kernel copies them four at a time, and cannot.
inline bool can_copy_scales(const GemmProblem& problem, Plan& plan) {
  const i64 word = problem.kernel.b.scales_in_word;
  for (int i = 1; word > 1 && problem.args.k > 0 && i <= problem.kernel.b.buffers; ++i) {
    const Matrix& scales = problem.scales[i];
    const bool is_contiguous = scales.column_stride == 1 || problem.args.k <= kMxBlock;
    if (is_contiguous && (u64(scales.data) | scales.row_stride | scales.batch_stride) % word == 0) continue;
    refuse(plan) << "scale_b is not as pack_weights lays it out. Pack the weights, or use the staged pipeline.";
    return false;
  }
  return true;
}

inline void plan_gemm(const GemmKernel& kernel, const Gpu& gpu, const GemmCall& call, Plan& plan) {
  if (!has_extents_within_limits(call, plan)) return;
  GemmProblem straight{kernel, gpu, call.batch, {}, call.persistent_clusters}, turned = straight;
  const bool fits_straight = face_kernel(straight, call, false), fits_turned = face_kernel(turned, call, true);
  if (!fits_straight && !fits_turned) return refuse_layout(plan);
  if (!can_copy_scales(straight, plan)) return;
  if (call.batch == 0 || call.m == 0 || call.n == 0) return;
  // A C of one row or column fits both ways.
  const bool turns = !fits_straight || (fits_turned && cost_of(turned, call) < cost_of(straight, call));
  plan_pipeline(turns ? turned : straight, call, plan);
}

}  // namespace ckgen
