// A TRSM as the caller asks for it.
#pragma once

#include "library/handle.h"

namespace ckgen::library {

struct TrsmRequest {
  ckgen_handle handle;
  ckgen_side side;
  ckgen_fill uplo;
  ckgen_operation trans;
  ckgen_diagonal diag;
  i64 m, n, batch;
  const void* alpha;
  Operand a, b;
  // If set, the operands are arrays of pointers, and their strides count pointers.
  bool has_pointers;
  const void* inverses;
  i64 inverses_size, inverses_stride;

  // The functions of 0.1.0 check in an order of their own, and keep their statuses. The others follow rocBLAS.
  ckgen_status run(const char* function, bool is_of_first_release = false) const {
    if (!handle) return ckgen_status_invalid_handle;
    if (handle->logs()) log(function);
    if (!is_of_first_release) CKGEN_TRY(check_shapes());
    if (m == 0 || n == 0 || batch == 0) return handle->nothing_to_do();
    CKGEN_TRY(check());

    const Table* table = table_of<Trsm>(*handle->device->target, {a.type, a.type});
    if (!table) return ckgen_status_not_implemented;
    const TrsmCall call = as_call();
    const Choice choice = handle->trsm_choices.best(*handle->device, table, call);
    if (!choice.solution.kernel) return ckgen_status_invalid_size;
    CKGEN_TRY(run_choice<Trsm>(handle, table, call, choice));
    return inverses && !uses_inverses() ? ckgen_status_perf_degraded : ckgen_status_success;
  }

 private:
  i64 k() const { return side == ckgen_side_left ? m : n; }
  bool uses_inverses() const { return inverses && inverses_size >= kInverseSide * k(); }
  char side_letter() const { return letter_of(side, ckgen_side_left, "LR"); }
  char uplo_letter() const { return letter_of(uplo, ckgen_fill_upper, "UL"); }
  char diag_letter() const { return letter_of(diag, ckgen_diagonal_non_unit, "NU"); }
  Scalar scalar() const { return scalar_at(alpha, a.type, handle->pointer_mode); }

  bool has_what_it_reads() const {
    const bool has_inverses = !uses_inverses() || Operand{inverses, a.type}.is_usable();
    return alpha && b.is_usable() && has_inverses && (is_zero(scalar()) || a.is_usable());
  }

  bool has_valid_enums() const {
    return side_letter() != '?' && uplo_letter() != '?' && letter_of(trans) != '?' && diag_letter() != '?';
  }
  bool has_valid_sizes() const { return m >= 0 && n >= 0 && batch >= 0 && a.ld >= k() && b.ld >= m; }

  ckgen_status check_shapes() const {
    if (!has_valid_enums()) return ckgen_status_invalid_value;
    return has_valid_sizes() ? ckgen_status_success : ckgen_status_invalid_size;
  }

  ckgen_status check() const {
    if (!has_valid_enums()) return uplo_letter() == '?' ? ckgen_status_not_implemented : ckgen_status_invalid_value;
    if (!handle->is_querying && !has_what_it_reads()) return ckgen_status_invalid_pointer;
    if (!has_valid_sizes() || is_past_32_bits(m, n, batch)) return ckgen_status_invalid_size;
    if (!has_pointers && b.overlaps_itself(batch, m, n)) return ckgen_status_invalid_size;
    const bool is_known = a.type == ckgen_datatype_f32_r || a.type == ckgen_datatype_f64_r;
    return is_known ? ckgen_status_success : ckgen_status_not_implemented;
  }

  Matrices as_matrices(const Operand& operand, i64 rows, i64 columns) const {
    const Matrix matrix = operand.as_matrix(batch, rows, columns);
    return {matrix.data, matrix.batch_stride, matrix.row_stride, matrix.column_stride, 0, has_pointers};
  }

  TrsmCall as_call() const {
    TrsmCall call{};
    call.task = uses_inverses() ? kTaskSolveWithInverses : kTaskSolve;
    call.is_right = side == ckgen_side_right;
    call.is_upper = uplo == ckgen_fill_upper;
    call.is_transposed = trans != ckgen_operation_none;
    call.is_unit = diag == ckgen_diagonal_unit;
    call.batch = batch, call.m = m, call.n = n;
    call.a = as_matrices(a, k(), k());
    call.b = as_matrices(b, m, n);
    if (uses_inverses())
      call.inverses = as_matrices({inverses, a.type, kInverseSide, inverses_stride}, kInverseSide, k());
    call.alpha = scalar();
    return call;
  }

  void log(const char* function) const {
    BlasCall call{};
    Text{call.function} << function;
    Text{call.compute_type} << datatype(a.type).logged_name;
    call.side = side_letter(), call.uplo = uplo_letter(), call.trans_a = letter_of(trans), call.diag = diag_letter();
    call.m = m, call.n = n, call.batch = batch;
    call.alpha = scalar();
    call.a = a.as_logged(), call.b = b.as_logged();
    call.inverses = (char*)inverses, call.inverses_size = inverses_size, call.inverses_stride = inverses_stride;
    call_log.add(handle->log_layers, call, "");
  }
};

}  // namespace ckgen::library
