// Grouped GEMM as an operation: its plans and its tuning key.
#pragma once

#include "planner/gemm.h"
#include "planner/plan_grouped.h"
#include "planner/plan_list.h"

namespace ckgen {

struct GroupedGemm {
  static constexpr char kName[] = "grouped_gemm";
  using Kernel = GroupedKernel;
  using Call = GroupedCall;

  static void plan(const Kernel& kernel, const Gpu& gpu, const Call& call, int, Plan& plan) {
    GroupedCall outline = begin(call, plan);
    outline.raster_height = call.raster_height;
    outline.persistent_clusters = call.persistent_clusters;
    if (kernel.takes_lists && call.has_pointers) return plan_pointers(kernel, gpu, outline, plan);
    kernel.takes_lists ? plan_list(kernel, gpu, outline, plan) : plan_grouped(kernel, gpu, outline, plan);
  }

  // The groups' sizes change from call to call, so only their count and their total are in it. Nor are the rows that
  // an index picks from.
  static void write_key(const Signature& signature, const Call& call, KeyWriter writer) {
    const auto offer = [&](int rank, bool is_transposed) {
      writer.offer(rank, [&](Text key) {
        key << "grouped along "
            << (call.list_sides  ? "a list "
                : call.cuts_rows ? "m "
                                 : "k ")
            << (call.gather.limit ? "gather " : "") << (call.scatter.limit ? "scatter " : "");
        Gemm::write_facing(signature, call, is_transposed, key);
      });
    };
    offer(call.out.column_stride != 1, false);
    if (!call.cuts_rows && has_transpose(signature)) offer(call.out.row_stride != 1, true);
  }
};

}  // namespace ckgen
