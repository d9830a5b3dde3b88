// The step that copies operands into aligned lines in the workspace.
#pragma once

#include "abi/repack_arguments.h"
#include "planner/gemm_problem.h"
#include "planner/tensor_map.h"

namespace ckgen {

// A, B or B2, as rows by k.
struct GemmOperand {
  const char* name;
  Matrix& matrix;
  const KernelOperand& kernel;
  i64 rows;
  i64 k;
  i64 batch;

  // With its lines of memory as the rows.
  Tensor by_lines(bool contiguous_k) const {
    const i32 bits = max(kernel.bits, 8);
    const i64 length = round_up(k, kernel.k_multiple) * kernel.bits / bits;
    return {contiguous_k ? matrix : transposed(matrix), batch, contiguous_k ? rows : length,
            contiguous_k ? length : rows, bits / 8};
  }
  Tensor as_stored() const { return by_lines(kernel.has_contiguous_k); }
  Tensor as_loaded() const { return by_lines(kernel.box_has_contiguous_k); }
  bool needs_copy() const {
    return k > 0 && (kernel.has_contiguous_k != kernel.box_has_contiguous_k || !as_loaded().suits_tma());
  }
  i64 distinct_batches() const { return matrix.batch_stride ? batch : 1; }
  f64 bytes() const { return f64(rows) * f64(k) * f64(distinct_batches()) * kernel.bits / 8; }
};

// The first `count` are the kernel's.
struct GemmOperands {
  GemmOperand at[3];
  int count;

  explicit GemmOperands(GemmProblem& p)
      : at{{"a", p.args.a, p.kernel.a, p.args.m, p.args.k, p.batch},
           {"b", p.args.b, p.kernel.b, p.args.n, p.args.k, p.batch},
           {"b2", p.args.b2, p.kernel.b, p.args.n, p.args.k, p.batch}},
        count(1 + p.kernel.b.buffers) {}

  f64 bytes_to_copy() const {
    f64 bytes = 0;
    for (int i = 0; i < count; ++i) bytes += at[i].needs_copy() ? at[i].bytes() : 0;
    return bytes;
  }
};

inline f64 repack_cycles(const Gpu& gpu, f64 bytes) {
  return gpu.model.helpers.repack_launch + gpu.model.helpers.repack_traffic * bytes / gpu.memory_bytes_per_cycle;
}

// Reserves the copy and points the operand at it. Returns false if it is too large to number its patches.
inline bool plan_copy(const GemmOperand& operand, i32 wave_size, char* workspace, Plan& plan, RepackJob& job) {
  const Tensor from = operand.as_stored(), to = operand.as_loaded();
  const bool transposes = operand.kernel.has_contiguous_k != operand.kernel.box_has_contiguous_k;
  const i64 width = kChunkBytes / from.element_bytes, batches = operand.distinct_batches();
  const i64 patch_lines = wave_size / kRepackChunksAcross * (transposes ? width : kRepackLinesPerThread);
  const i64 across = ceil_div(from.length, kRepackChunksAcross * width), down = ceil_div(from.lines, patch_lines);
  if (f64(across) * f64(down) * f64(batches) > f64(kMostWorkItems)) return false;

  // Lines that start on a cache line load faster. Short ones are not worth the padding.
  const i64 pitch = round_up(to.length, to.length >= 64 * width ? 8 * width : width), slice = pitch * to.lines;
  const Matrix copy{reserve(plan, workspace, slice * batches * to.element_bytes), batches > 1 ? slice : 0, pitch, 1};
  const i64 patches = across * down * batches;
  job = {from.matrix,
         copy,
         i32(from.lines),
         i32(from.length),
         u32(ceil_div(patches, kRepackThreads / wave_size)),
         u32(patches),
         divisor(across),
         divisor(down)};
  operand.matrix = operand.kernel.box_has_contiguous_k ? copy : transposed(copy);
  return true;
}

// Adds the launch that copies each operand that needs it, if any does.
inline bool plan_repack(GemmProblem& problem, const GemmOperands& operands, char* workspace, Plan& plan) {
  RepackArguments arguments{{}, problem.args.alpha};
  const i64 before = plan.workspace_bytes;
  i64 blocks = 0;
  for (int i = 0; i < operands.count; ++i) {
    const GemmOperand& operand = operands.at[i];
    if (operand.needs_copy() && !plan_copy(operand, problem.kernel.wave_size, workspace, plan, arguments.jobs[i])) {
      refuse(plan) << operand.name << " needs an aligned or transposed copy, and with batch " << problem.batch
                   << " it has more than " << kMostWorkItems
                   << " patches to copy. Use several calls, or the staged pipeline.";
      return false;
    }
    blocks += arguments.jobs[i].blocks;
  }
  if (blocks == 0) return true;
  add_launch(plan, kEntryRepack, {blocks, kRepackThreads}, arguments);
  plan.cost += repack_cycles(problem.gpu, f64(plan.workspace_bytes - before)) / problem.gpu.cycles_per_microsecond;
  return true;
}

}  // namespace ckgen
