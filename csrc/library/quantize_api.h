// The public function that quantises activations.
#pragma once

#include "library/handle.h"

namespace ckgen::library {

extern "C" {
#pragma GCC visibility push(default)

ckgen_status ckgen_quantize(ckgen_handle handle, int64_t m, int64_t k, int64_t block, const ckgen_matrix* x,
                            const ckgen_matrix* q, const ckgen_matrix* scale) {
  if (!handle) return ckgen_status_invalid_handle;
  if (!x || !q || !scale) return ckgen_status_invalid_pointer;
  if (block != 0 && block != kQuantizeFewLanes * kQuantizeWidth) return ckgen_status_invalid_value;
  if (m < 0 || k < 0 || is_past_32_bits(m, k)) return ckgen_status_invalid_size;
  const i64 blocks = block ? ceil_div(k, block) : 1;
  if (m == 0 || blocks == 0) return handle->nothing_to_do();
  const bool is_q_right = k == 0 || (has_distinct_elements(*q, 1, m, k) && (k == 1 || q->column_stride == 1));
  if (!is_q_right || !has_distinct_elements(*scale, 1, m, blocks)) return ckgen_status_invalid_size;
  const auto is_usable = [](const ckgen_matrix* each) { return Operand{each->data, each->type}.is_usable(); };
  if (!handle->is_querying && !(is_usable(scale) && (k == 0 || (is_usable(x) && is_usable(q)))))
    return ckgen_status_invalid_pointer;

  const Table* table = table_of<Quantize>(*handle->device->target, {x->type, q->type});
  if (!table || scale->type != ckgen_datatype_f32_r) return ckgen_status_not_implemented;
  const auto rows = [&](const ckgen_matrix* each) {
    return Matrix{(char*)each->data, 0, m > 1 ? each->row_stride : 0, each->column_stride};
  };
  const QuantizeCall call{1, m, k, block, rows(x), rows(q), rows(scale)};
  const Choice choice = Solutions<Quantize>(*handle->device, table, call).best();
  return choice.solution.kernel ? run_choice<Quantize>(handle, table, call, choice) : ckgen_status_invalid_size;
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace ckgen::library
