// A GEMM as the caller asks for it. Its arguments are checked in rocBLAS's order.
#pragma once

#include "library/handle.h"

namespace ckgen::library {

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
    const GemmCall call = as_call();
    if (!d.data && leaves_d_as_it_is(call)) return handle->nothing_to_do();
    if (!handle->is_querying) CKGEN_TRY(check_pointers(call));
    CKGEN_TRY(check_output_and_types());

    const Table* table = find_table();
    if (!table) return ckgen_status_not_implemented;
    const Solutions<Gemm> solutions(*handle->device, table, call);
    const bool is_named = algo == ckgen_gemm_algo_solution_index && solution_index > 0;
    const Choice choice =
        is_named ? solutions.named(solution_index - 1) : handle->gemm_choices.best(*handle->device, table, call);
    if (!choice.solution.kernel) return is_named ? ckgen_status_invalid_value : solutions.refusal();
    if (flags & ckgen_gemm_flags_check_solution_index) return handle->nothing_to_do();
    return run_choice<Gemm>(handle, table, call, choice, is_named);
  }

  ckgen_status list_solutions(ckgen_int* list, ckgen_int* size) const {
    if (!handle) return ckgen_status_invalid_handle;
    CKGEN_TRY(check_shapes());
    CKGEN_TRY(check_list(list, size));
    if (!is_empty()) CKGEN_TRY(check_output_and_types());
    const Table* table = find_table();
    if (!table) return ckgen_status_not_implemented;
    const GemmCall call = as_call();
    return Solutions<Gemm>(*handle->device, table, call).list(list, size);
  }

 private:
  const Table* find_table() const { return table_of<Gemm>(*handle->device->target, {a.type, d.type}); }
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
    const bool has_product = k == 0 || (alpha && (is_zero(call.alpha) || (a.is_usable() && b.is_usable())));
    const bool has_c = beta && (is_zero(call.beta) || c.is_usable());
    return has_product && has_c && d.is_usable() ? ckgen_status_success : ckgen_status_invalid_pointer;
  }

  ckgen_status check_output_and_types() const {
    if (c.data && c.data == d.data) {
      if (c.ld != d.ld || c.stride != d.stride) return ckgen_status_invalid_size;
      if (c.type != d.type) return ckgen_status_invalid_value;
    }
    if (is_past_32_bits(m, n, k, batch) || d.overlaps_itself(batch, m, n)) return ckgen_status_invalid_size;
    return a.type == b.type && c.type == d.type && takes_compute_type() ? ckgen_status_success
                                                                        : ckgen_status_not_implemented;
  }

  bool takes_compute_type() const {
    if (compute_type == ckgen_datatype_f32_r) return a.type != ckgen_datatype_f64_r;
    if (compute_type == ckgen_datatype_i32_r) return a.type == ckgen_datatype_i8_r;
    const bool is_float = compute_type == ckgen_datatype_f16_r || compute_type == ckgen_datatype_f64_r;
    return is_float && a.type == compute_type && d.type == compute_type;
  }

  GemmCall as_call() const {
    GemmCall call{};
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
