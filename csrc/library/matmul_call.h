// A ckgen_matmul_args as the planner's call, with the strides that Python would give it.
#pragma once

#include "library/operands.h"

namespace ckgen::library {

inline bool is_given(const ckgen_indices& indices) { return indices.data || indices.rows; }

struct Matmul : ckgen_matmul_args {
  ckgen_pointer_mode pointer_mode;

  bool is_empty() const { return m == 0 || n == 0 || batch_count == 0; }
  bool has_offsets() const { return grouping == ckgen_grouping_m || grouping == ckgen_grouping_k; }
  bool has_pointers() const { return grouping == ckgen_grouping_pointers; }
  i64 rows_of_a() const { return is_given(gather) ? gather.rows : m; }
  i64 rows_of_out() const { return is_given(scatter) ? scatter.rows : m; }
  // How many matrices each output has, a batch stride apart.
  i64 results() const { return grouping == ckgen_grouping_m || has_pointers() ? 1 : batch_count; }
  Expressions expressions() const {
    const auto unless = [](const char* identity, const char* text) {
      return text && !is_same_expression(text, identity) ? text : "";
    };
    return {unless("acc", epilogue), unless("a", transform_a), unless("b", transform_b)};
  }

  Scalar scalar(const void* address, f64 otherwise) const {
    return address ? scalar_at(address, scalar_type, pointer_mode) : Scalar{otherwise, nullptr, 0};
  }
  bool reads_c() const { return !is_zero(scalar(beta, 0)); }
  bool has_product() const { return k && !is_zero(scalar(alpha, 1)); }

  // Those of a, b and b2. One that the call lacks has no type.
  const ckgen_scales& scales(int which) const {
    if (which < 2) return which ? scale_b : scale_a;
    return scale_b2.values.type || !b2.type ? scale_b2 : scale_b;
  }

  Matrix result(const ckgen_matrix& matrix) const { return as_matrix(matrix, results(), rows_of_out(), n); }

  GroupedCall as_call(bool scales_in_epilogue) const {
    GroupedCall call{};
    call.batch = batch_count, call.m = m, call.n = n, call.k = k;
    call.alpha = scalar(alpha, 1), call.beta = scalar(beta, 0);
    const i64 each = has_pointers() ? 1 : batch_count, weights = grouping == ckgen_grouping_k ? 1 : each;
    call.a = as_matrix(a, has_offsets() ? 1 : each, rows_of_a(), k);
    call.b = as_matrix(b, weights, k, n), call.b2 = as_matrix(b2, weights, k, n);
    call.out = result(out), call.out2 = result(out2);
    call.c = reads_c() ? result(c) : call.out;
    int count = 0;
    for (int i = 0; i < 3; ++i) {
      const ckgen_scales& own = scales(i);
      if (!own.values.type) continue;
      (scales_in_epilogue ? call.d[count++] : call.scales[i]) = as_matrix(own.values, each, own.rows, own.columns);
    }
    for (int i = 0; count < 4; ++i) call.d[count++] = as_matrix(d[i], each, rows_of_out(), n);
    call.split_k = split_k;
    call.cuts_rows = grouping == ckgen_grouping_m, call.has_pointers = has_pointers();
    if (!has_offsets()) return call;
    call.ends = {(char*)offsets, i32(call.cuts_rows ? m : k)};
    call.gather = {(char*)gather.data, i32(gather.rows)}, call.scatter = {(char*)scatter.data, i32(scatter.rows)};
    return call;
  }
};

}  // namespace ckgen::library
