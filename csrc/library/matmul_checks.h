// What makes a ckgen_matmul_args invalid, whatever the export holds.
#pragma once

#include "library/matmul_tables.h"

namespace ckgen::library {

inline bool has_valid_values(const Matmul& matmul) {
  constexpr int kMostSplits = 65536;
  const int most_splits = matmul.grouping ? 1 : kMostSplits;
  if (matmul.split_k < 0 || matmul.split_k > most_splits || matmul.solution_index < 0) return false;
  if (u32(matmul.grouping) > ckgen_grouping_pointers || (matmul.offsets && !matmul.has_offsets())) return false;
  if ((is_given(matmul.gather) || is_given(matmul.scatter)) && matmul.grouping != ckgen_grouping_m) return false;
  for (int i = 0; i < 3; ++i) {
    const ckgen_matrix& values = matmul.scales(i).values;
    const bool is_known = values.type == ckgen_datatype_f32_r || values.type == ckgen_datatype_e8m0_r;
    if (!is_known && (values.type || values.data)) return false;
  }
  const ckgen_datatype second = matmul.scale_b2.values.type;
  return !second || (matmul.b2.type && second == matmul.scale_b.values.type);
}

inline bool has_fitting_scales(const Matmul& matmul) {
  const ckgen_scales &first = matmul.scale_b, &second = matmul.scales(2);
  if (second.values.type && (second.rows != first.rows || second.columns != first.columns)) return false;
  return !ScaleBlocks(matmul, true).is_empty() && !ScaleBlocks(matmul, false).is_empty();
}

inline ckgen_status check_shapes(const Matmul& matmul) {
  if (!has_valid_values(matmul)) return ckgen_status_invalid_value;
  const i64 sizes[] = {matmul.m, matmul.n, matmul.k, matmul.batch_count, matmul.gather.rows, matmul.scatter.rows};
  for (const i64 size : sizes)
    if (size < 0 || is_past_32_bits(size)) return ckgen_status_invalid_size;
  if (matmul.is_empty()) return ckgen_status_success;
  const bool has_fp4 = matmul.a.type == ckgen_datatype_f4e2m1_r || matmul.b.type == ckgen_datatype_f4e2m1_r;
  if (!matmul.rows_of_a() || !matmul.rows_of_out() || (has_fp4 && matmul.k % 2) || !has_fitting_scales(matmul))
    return ckgen_status_invalid_size;

  const auto is_distinct = [&](const ckgen_matrix& output) {
    return has_distinct_elements(output, matmul.results(), matmul.rows_of_out(), matmul.n);
  };
  const ckgen_matrix &c = matmul.c, &out = matmul.out, &out2 = matmul.out2;
  const Matrix read = matmul.result(c), written = matmul.result(out);
  const bool is_c_moved = c.data && c.data == out.data && __builtin_memcmp(&read, &written, sizeof read);
  const bool is_out2_right = !out2.type || (is_distinct(out2) && !(out2.data && out2.data == out.data));
  return is_distinct(out) && is_out2_right && !is_c_moved ? ckgen_status_success : ckgen_status_invalid_size;
}

// What the result does not depend on may be null.
inline ckgen_status check_pointers(const Matmul& matmul) {
  const auto is_usable = [&](const ckgen_matrix& each) {
    return Operand{each.data, each.type}.is_usable(matmul.has_pointers());
  };
  const auto is_usable_if_given = [&](const ckgen_matrix& each) { return !each.type || is_usable(each); };
  // Kernels read weights of four bits in whole chunks.
  const auto is_packed = [&](const ckgen_matrix& each) {
    const Matrix own = as_matrix(each, matmul.batch_count, matmul.k, matmul.n);
    return datatype(each.type).bits >= 8 || (u64(own.data) | own.column_stride | own.batch_stride) % kChunkBytes == 0;
  };
  const auto are_indices = [](const int32_t* data) { return Operand{data, ckgen_datatype_i32_r}.is_usable(); };

  bool has_all = is_usable(matmul.out) && is_usable_if_given(matmul.out2) && (!matmul.reads_c() || is_usable(matmul.c));
  if (matmul.has_product()) {
    has_all &= is_usable(matmul.a) && is_usable(matmul.b) && is_usable_if_given(matmul.b2);
    has_all &= is_packed(matmul.b) && is_packed(matmul.b2);
    for (int i = 0; i < 3; ++i) has_all &= is_usable_if_given(matmul.scales(i).values);
  }
  for (const ckgen_matrix& each : matmul.d) has_all &= is_usable_if_given(each);
  has_all &= !matmul.has_offsets() || are_indices(matmul.offsets);
  has_all &= !is_given(matmul.gather) || are_indices(matmul.gather.data);
  has_all &= !is_given(matmul.scatter) || are_indices(matmul.scatter.data);
  return has_all ? ckgen_status_success : ckgen_status_invalid_pointer;
}

}  // namespace ckgen::library
