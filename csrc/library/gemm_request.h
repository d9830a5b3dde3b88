// A GEMM as the caller asks for it. Its arguments are checked in rocBLAS's order.
#pragma once

#include "library/handle.h"

namespace ckgen::library {

// As a GroupedGemm, its operands are arrays of pointers.
template <class Op>
struct GemmRequest {
  ckgen_handle handle;
  ckgen_operation trans_a, trans_b;
  i64 m, n, k, batch;
  const void *alpha, *beta;
  Operand a, b, c, d;
  ckgen_datatype compute_type;
  ckgen_gemm_algo algo;
  i32 solution_index;
  u32 flags;

  ckgen_status run(const char* function) const {
    if (!handle) return ckgen_status_invalid_handle;
    if (handle->logs()) log(function);
    CKGEN_TRY(check_shapes());
    if (is_empty()) return handle->nothing_to_do();
    const GroupedCall call = as_call();
    if (!d.data && leaves_d_as_it_is(call)) return handle->nothing_to_do();
    if (!handle->is_querying) CKGEN_TRY(check_pointers(call));
    CKGEN_TRY(check_output_and_types());

    const Table* table = find_table();
    if (!table) return ckgen_status_not_implemented;
    const bool is_named = algo == ckgen_gemm_algo_solution_index && solution_index > 0;
    Choice choice;
    CKGEN_TRY(choose<Op>(handle, table, call, is_named ? solution_index : 0, choice));
    if (flags & ckgen_gemm_flags_check_solution_index) return handle->nothing_to_do();
    return run_choice<Op>(handle, table, call, choice, is_named);
  }

  ckgen_status list_solutions(ckgen_int* list, ckgen_int* size) const {
    if (!handle) return ckgen_status_invalid_handle;
    CKGEN_TRY(check_shapes());
    CKGEN_TRY(check_list(list, size));
    if (!is_empty()) CKGEN_TRY(check_output_and_types());
    const Table* table = find_table();
    if (!table) return ckgen_status_not_implemented;
    const GroupedCall call = as_call();
    return Solutions<Op>(*handle->device, table, call).list(list, size);
  }

 private:
  static constexpr bool kHasPointers = kSame<Op, GroupedGemm>;

  const Table* find_table() const {
    Kind kind{a.type, d.type};
    kind.grouping = kHasPointers ? ckgen_grouping_pointers : ckgen_grouping_none;
    return table_of<Op>(*handle->device->target, kind);
  }

  bool is_empty() const { return m == 0 || n == 0 || batch == 0; }
  bool transposes_a() const { return trans_a != ckgen_operation_none; }
  bool transposes_b() const { return trans_b != ckgen_operation_none; }
  Scalar scalar(const void* address) const { return scalar_at(address, compute_type, handle->pointer_mode); }

  ckgen_status check_shapes() const {
    if (letter_of(trans_a) == '?' || letter_of(trans_b) == '?') return ckgen_status_invalid_value;
    if (m < 0 || n < 0 || k < 0 || batch < 0) return ckgen_status_invalid_size;
    const bool fit = a.ld >= (transposes_a() ? k : m) && b.ld >= (transposes_b() ? n : k) && c.ld >= m && d.ld >= m;
    return fit ? ckgen_status_success : ckgen_status_invalid_size;
  }

  bool leaves_d_as_it_is(const GemmCall& call) const {
    const bool has_no_product = k == 0 || (alpha && is_zero(call.alpha));
    return has_no_product && beta && !call.beta.data && call.beta.value == 1 && c.data == d.data;
  }

  // What the result does not depend on may be null.
  ckgen_status check_pointers(const GemmCall& call) const {
    const auto is_usable = [](const Operand& each) { return each.is_usable(kHasPointers); };
    const bool has_product = k == 0 || (alpha && (is_zero(call.alpha) || (is_usable(a) && is_usable(b))));
    const bool has_c = beta && (is_zero(call.beta) || is_usable(c));
    return has_product && has_c && is_usable(d) ? ckgen_status_success : ckgen_status_invalid_pointer;
  }

  ckgen_status check_output_and_types() const {
    if (c.data && c.data == d.data) {
      if (c.ld != d.ld || c.stride != d.stride) return ckgen_status_invalid_size;
      if (c.type != d.type) return ckgen_status_invalid_value;
    }
    if (is_past_32_bits(m, n, k, batch) || (!kHasPointers && d.overlaps_itself(batch, m, n)))
      return ckgen_status_invalid_size;
    return a.type == b.type && c.type == d.type && takes_compute_type() ? ckgen_status_success
                                                                        : ckgen_status_not_implemented;
  }

  bool takes_compute_type() const {
    if (compute_type == ckgen_datatype_f32_r) return a.type != ckgen_datatype_f64_r;
    if (compute_type == ckgen_datatype_i32_r) return a.type == ckgen_datatype_i8_r;
    const bool is_float = compute_type == ckgen_datatype_f16_r || compute_type == ckgen_datatype_f64_r;
    return is_float && a.type == compute_type && d.type == compute_type;
  }

  GroupedCall as_call() const {
    GroupedCall call{};
    call.has_pointers = kHasPointers;
    call.batch = batch, call.m = m, call.n = n, call.k = k;
    call.alpha = scalar(alpha);
    call.beta = scalar(beta);
    call.a = a.as_matrix(batch, m, k, transposes_a());
    call.b = b.as_matrix(batch, k, n, transposes_b());
    call.out = d.as_matrix(batch, m, n);
    call.c = is_zero(call.beta) ? call.out : c.as_matrix(batch, m, n);
    return call;
  }

  void log(const char* function) const {
    BlasCall call{};
    Text{call.function} << function;
    Text{call.compute_type} << datatype(compute_type).logged_name;
    call.trans_a = letter_of(trans_a), call.trans_b = letter_of(trans_b);
    call.m = m, call.n = n, call.k = k, call.batch = batch;
    call.alpha = scalar(alpha), call.beta = scalar(beta);
    call.a = a.as_logged(), call.b = b.as_logged(), call.c = c.as_logged(), call.d = d.as_logged();
    call.algo = algo, call.solution_index = solution_index, call.flags = flags;
    call_log.add(handle->log_layers, call, "");
  }
};

}  // namespace ckgen::library
