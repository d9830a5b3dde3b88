// Grouped GEMM as an operation: its plans and its tuning key.
#pragma once

#include "planner/gemm.h"
#include "planner/plan_grouped.h"

namespace ckgen {

struct GroupedGemm {
  static constexpr char kName[] = "grouped_gemm";
  using Kernel = GroupedKernel;
  using Call = GroupedCall;

  static void plan(const Kernel& kernel, const Gpu& gpu, const Call& call, int, Plan& plan) {
    GroupedCall outline = begin(call, plan);
    outline.raster_height = call.raster_height;
    outline.persistent_clusters = call.persistent_clusters;
    plan_grouped(kernel, gpu, outline, plan);
  }

  // The groups' sizes change from call to call, so only their count and their total are in it. Nor are the rows that
  // an index picks from.
  static void write_key(const Signature& signature, const Call& call, KeyWriter writer) {
    writer.offer(0, [&](Text key) {
      key << "grouped along " << (call.cuts_rows ? "m " : "k ") << (call.gather.limit ? "gather " : "")
          << (call.scatter.limit ? "scatter " : "");
      Gemm::write_facing(signature, call, false, key);
    });
  }
};

}  // namespace ckgen
