// GEMM as an operation: its plans and its tuning key.
#pragma once

#include "planner/operation.h"
#include "planner/plan_gemm.h"

namespace ckgen {

struct Gemm {
  static constexpr char kName[] = "gemm";
  using Kernel = GemmKernel;
  using Call = GemmCall;

  static void plan(const Kernel& kernel, const Gpu& gpu, const Call& call, int split_k, Plan& plan) {
    GemmCall outline = begin(call, plan);
    outline.split_k = call.split_k ? call.split_k : split_k;
    outline.raster_height = call.raster_height;
    outline.persistent_clusters = call.persistent_clusters;
    plan_gemm(kernel, gpu, outline, plan);
  }

  // A product and its transpose are one problem, which goes by the one whose C is row-major.
  static void write_key(const Signature& signature, const Call& call, KeyWriter writer) {
    writer.offer(call.out.column_stride != 1, [&](Text key) { write_facing(signature, call, false, key); });
    if (!has_transpose(signature)) return;
    writer.offer(call.out.row_stride != 1, [&](Text key) { write_facing(signature, call, true, key); });
  }

  static void write_facing(const Signature& signature, const Call& call, bool is_transposed, Text& key) {
    const auto faced = [&](const Matrix& matrix) { return is_transposed ? transposed(matrix) : matrix; };
    const auto write_placement = [&](const char* name, const Matrix& matrix) {
      key << name << matrix.batch_stride << "," << matrix.row_stride << "," << matrix.column_stride << "@"
          << alignment_of(matrix);
    };
    key << "gemm " << signature.input.text << ">" << signature.output.text << " batch=" << call.batch
        << " m=" << (is_transposed ? call.n : call.m) << " n=" << (is_transposed ? call.m : call.n) << " k=" << call.k;
    write_placement(" a=", faced(is_transposed ? call.b : call.a));
    write_placement(" b=", faced(is_transposed ? call.a : call.b));
    if (signature.has_b2) write_placement(" b2=", call.b2);
    write_placement(" c=", faced(call.out));
    if (*signature.output2.text) {
      write_placement(" c2=", faced(call.out2));
      key << ":" << signature.output2.text;
    }
    for (int i = 0; i < 4 && *signature.d[i].text; ++i) {
      const Matrix d = faced(call.d[i]);
      const char* shape = d.row_stride ? (d.column_stride ? "full" : "column") : (d.column_stride ? "row" : "scalar");
      key << " d" << i << "=" << shape << ":" << signature.d[i].text << "@" << alignment_of(d);
    }
    if (*signature.quantization) key << " " << signature.quantization;
    if (*signature.transform_a) key << " transform_a=" << signature.transform_a;
    if (*signature.transform_b) key << " transform_b=" << signature.transform_b;
    if (call.beta.data || call.beta.value != 0) key << " beta";
    if (*signature.epilogue) key << " epilogue=" << signature.epilogue;
  }

 private:
  static i64 alignment_of(const Matrix& matrix) {
    const u64 bits = u64(matrix.data) | kChunkBytes;
    return bits & -bits;
  }
};

}  // namespace ckgen
