// Quantising activations, as an operation. Python reads the structs too: see ckgen/runtime/abi.py.
#pragma once

#include "abi/quantize_arguments.h"
#include "planner/operation.h"

namespace ckgen {

struct QuantizeKernel {
  i32 element_bytes;
  i32 threads;
  i32 wave_size;
  i32 shared_bytes;
};

// x and q are m by k, and the rows of q are contiguous. `scale` has a column for each block.
struct QuantizeCall {
  i64 batch;
  i64 m;
  i64 k;
  // 128, or zero for whole rows.
  i64 block;
  Matrix x;
  Matrix q;
  Matrix scale;
  // No plan needs any.
  char* workspace;
};

inline void write_outline(const QuantizeCall& from, QuantizeCall& to) {
  const Outliner outliner(to);
  to.batch = from.batch, to.m = from.m, to.k = from.k, to.block = from.block;
  outliner.matrix(from.x, to.x);
  outliner.matrix(from.q, to.q);
  outliner.matrix(from.scale, to.scale);
}

struct Quantize {
  static constexpr char kName[] = "quantize";
  using Kernel = QuantizeKernel;
  using Call = QuantizeCall;

  static void plan(const Kernel& kernel, const Gpu& gpu, const Call& given, int, Plan& plan) {
    const Call call = begin(given, plan);
    const i64 length = call.block ? call.block : call.k, in_row = call.block ? ceil_div(call.k, call.block) : 1;
    const f64 segments = f64(call.batch) * f64(call.m) * f64(in_row);
    if (call.k > kLargestExtent || segments > kMostWorkItems) {
      refuse(plan) << "a row has at most " << kLargestExtent << " elements, and a call " << kMostWorkItems
                   << " scales. Use several calls.";
      return;
    }
    if (segments == 0) return;

    // The smallest team that holds a segment in its registers.
    const QuantizeTeam team = length <= kQuantizeFewLanes * kQuantizeWidth                  ? kTeamFewLanes
                              : length <= kernel.wave_size * kQuantizeHeld * kQuantizeWidth ? kTeamWave
                                                                                            : kTeamBlock;
    const int lanes[] = {kQuantizeFewLanes, kernel.wave_size, kernel.threads};
    const Geometry geometry{ceil_div(i64(segments), kernel.threads / lanes[team]), kernel.threads, kernel.shared_bytes};
    const QuantizeArguments args{call.x,          call.q,          call.scale,  u32(segments),
                                 divisor(in_row), divisor(call.m), i32(call.k), i32(length)};
    add_launch(plan, team, geometry, args);
    const f64 bytes = f64(call.batch) * f64(call.m) * f64(call.k) * (kernel.element_bytes + 1) + segments * sizeof(f32);
    plan.cost = bytes / gpu.memory_bytes_per_cycle / gpu.cycles_per_microsecond;
  }

  static void write_key(const Signature& signature, const Call& call, KeyWriter writer) {
    writer.offer(0, [&](Text key) {
      key << "quantize " << signature.input.text << " " << signature.output.text << " rows=" << call.batch * call.m
          << " k=" << call.k << " block=" << call.block << " x=" << call.x.row_stride << "," << call.x.column_stride;
    });
  }
};

}  // namespace ckgen
