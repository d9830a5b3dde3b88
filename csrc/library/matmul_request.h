// A ckgen_matmul_args: its checks, and the planner's call.
#pragma once

#include "library/handle.h"

namespace ckgen::library {

struct MatmulRequest {
  ckgen_handle handle;
  const ckgen_matmul_args& args;

  ckgen_status run() const {
    if (is_empty()) return handle->nothing_to_do();
    const GemmCall call = as_call();
    if (!handle->is_querying) CKGEN_TRY(check_pointers(call));
    const Table* table;
    CKGEN_TRY(find_table(table));
    const bool is_named = args.solution_index > 0;
    const Solutions<Gemm> solutions(*handle->device, table, call);
    // The cache knows a call by its outline, which has no split count.
    const Choice choice = is_named       ? solutions.named(args.solution_index - 1)
                          : args.split_k ? solutions.best()
                                         : handle->gemm_choices.best(*handle->device, table, call);
    if (!choice.solution.kernel) return is_named ? ckgen_status_invalid_value : solutions.refusal();
    return run_choice<Gemm>(handle, table, call, choice, is_named);
  }

  ckgen_status list_solutions(ckgen_int* list, ckgen_int* size) const {
    const Table* table;
    CKGEN_TRY(find_table(table));
    const GemmCall call = as_call();
    return Solutions<Gemm>(*handle->device, table, call).list(list, size);
  }

  ckgen_status check_shapes() const {
    if (args.split_k < 0 || args.split_k > kMostSplits || args.solution_index < 0) return ckgen_status_invalid_value;
    if (args.m < 0 || args.n < 0 || args.k < 0 || args.batch_count < 0) return ckgen_status_invalid_size;
    if (is_past_32_bits(args.m, args.n, args.k, args.batch_count)) return ckgen_status_invalid_size;
    if (is_empty()) return ckgen_status_success;
    const bool are_distinct = has_distinct_elements(args.out) && (!args.out2.type || has_distinct_elements(args.out2));
    const bool is_c_moved = args.c.data && args.c.data == args.out.data && !is_alike(result(args.c), result(args.out));
    const bool is_out2_out = args.out2.type && args.out2.data && args.out2.data == args.out.data;
    return are_distinct && !is_c_moved && !is_out2_out ? ckgen_status_success : ckgen_status_invalid_size;
  }

  GemmCall as_call() const {
    GemmCall call{};
    call.batch = args.batch_count, call.m = args.m, call.n = args.n, call.k = args.k;
    call.alpha = scalar(args.alpha, 1), call.beta = scalar(args.beta, 0);
    call.a = as_matrix(args.a, args.m, args.k);
    call.b = as_matrix(args.b, args.k, args.n);
    call.b2 = as_matrix(args.b2, args.k, args.n);
    call.out = result(args.out), call.out2 = result(args.out2);
    call.c = is_zero(call.beta) ? call.out : result(args.c);
    for (int i = 0; i < 4; ++i) call.d[i] = result(args.d[i]);
    call.split_k = args.split_k;
    return call;
  }

 private:
  static constexpr int kMostSplits = 65536;

  bool is_empty() const { return args.m == 0 || args.n == 0 || args.batch_count == 0; }

  Scalar scalar(const void* address, f64 otherwise) const {
    return address ? scalar_at(address, args.scalar_type, handle->pointer_mode) : Scalar{otherwise, nullptr, 0};
  }

  // As from Python, the stride along an extent of one is zero, and an empty matrix fits every layout.
  Matrix as_matrix(const ckgen_matrix& matrix, i64 rows, i64 columns) const {
    if (!matrix.type) return {};
    if (!rows || !columns) return {(char*)matrix.data, 0, 1, 1};
    return {(char*)matrix.data, args.batch_count > 1 ? matrix.batch_stride : 0, rows > 1 ? matrix.row_stride : 0,
            columns > 1 ? matrix.column_stride : 0};
  }
  Matrix result(const ckgen_matrix& matrix) const { return as_matrix(matrix, args.m, args.n); }

  static bool is_alike(const Matrix& first, const Matrix& second) {
    return !__builtin_memcmp(&first, &second, sizeof first);
  }

  // It must have a unit stride too.
  bool has_distinct_elements(const ckgen_matrix& output) const {
    const bool is_column_major = args.m == 1 || output.row_stride == 1;
    if (!is_column_major && args.n > 1 && output.column_stride != 1) return false;
    const i64 length = is_column_major ? args.m : args.n, lines = is_column_major ? args.n : args.m;
    const i64 step = is_column_major ? output.column_stride : output.row_stride;
    const i64 ld = lines > 1 ? i64(step < 0 ? -u64(step) : step) : length;
    return ld >= length &&
           !Operand{nullptr, output.type, ld, output.batch_stride}.overlaps_itself(args.batch_count, length, lines);
  }

  // What the result does not depend on may be null.
  ckgen_status check_pointers(const GemmCall& call) const {
    const auto is_usable = [](const ckgen_matrix& each) { return Operand{each.data, each.type}.is_usable(); };
    bool has_all = is_usable(args.out) && (is_zero(call.beta) || is_usable(args.c));
    has_all &= !args.out2.type || is_usable(args.out2);
    if (args.k && !is_zero(call.alpha))
      has_all &= is_usable(args.a) && is_usable(args.b) && (!args.b2.type || is_usable(args.b2));
    for (const ckgen_matrix& each : args.d) has_all &= !each.type || is_usable(each);
    return has_all ? ckgen_status_success : ckgen_status_invalid_pointer;
  }

  ckgen_status find_table(const Table*& table) const {
    if ((args.alpha || args.beta) && !is_scalar_type(args.scalar_type)) return ckgen_status_invalid_value;
    const bool reads_c = !is_zero(scalar(args.beta, 0));
    if (args.b.type != args.a.type || (args.b2.type && args.b2.type != args.a.type) ||
        (reads_c && args.c.type != args.out.type))
      return ckgen_status_not_implemented;
    Types types{args.a.type, args.out.type, args.out2.type};
    for (int i = 0; i < 4; ++i) types.d[i] = args.d[i].type;
    const Target& target = *handle->device->target;
    const char* epilogue = args.epilogue && !is_same_expression(args.epilogue, "acc") ? args.epilogue : "";
    types.is_tf32 = args.allow_tf32;
    table = table_of<Gemm>(target, types, epilogue);
    // It allows the shortcut, and does not demand it.
    types.is_tf32 = false;
    if (!table) table = table_of<Gemm>(target, types, epilogue);
    if (!table) return ckgen_status_not_implemented;
    return bool(args.b2.type) == bool(table->signature.has_b2) ? ckgen_status_success : ckgen_status_invalid_value;
  }
};

}  // namespace ckgen::library
