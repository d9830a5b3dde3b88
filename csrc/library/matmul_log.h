// A ckgen_matmul in the log: its column-major equal, and a remark for the rest, as Python's calls are logged.
#pragma once

#include "library/operands.h"
#include "log/call_log.h"
#include "planner/plan.h"

namespace ckgen::library {

class MatmulLog {
 public:
  MatmulLog(const ckgen_matmul_args& args, const GemmCall& call)
      : args_(args), call_(call), is_turned_(call.n <= 1 || magnitude(call.out.column_stride) == 1) {}

  void write(int layers) const {
    BlasCall blas{"gemm_strided_batched_ex"};
    blas.m = m(), blas.n = n(), blas.k = call_.k, blas.batch = call_.batch;
    blas.alpha = call_.alpha, blas.beta = call_.beta;
    blas.a = stored(is_turned_ ? call_.b : call_.a, m(), call_.k, args_.a.type, blas.trans_a);
    blas.b = stored(is_turned_ ? call_.a : call_.b, call_.k, n(), args_.b.type, blas.trans_b);
    const i64 ldc = max(max(along(call_.out), m()), i64(1));
    blas.c = blas.d = Operand{call_.out.data, args_.out.type, ldc, magnitude(call_.out.batch_stride)}.as_logged();
    const bool is_f64 = args_.a.type == ckgen_datatype_f64_r, is_i8 = args_.a.type == ckgen_datatype_i8_r;
    Text{blas.compute_type} << (is_f64 ? "f64_r" : is_i8 ? "i32_r" : "f32_r");
    blas.allows_tf32 = args_.allow_tf32 && args_.a.type == ckgen_datatype_f32_r;
    char remark[1024] = "";
    if (args_.epilogue && *args_.epilogue && !is_same_expression(args_.epilogue, "acc")) write_remark(Text(remark));
    call_log.add(layers, blas, remark);
  }

 private:
  static i64 magnitude(i64 stride) { return stride < 0 ? -u64(stride) : stride; }
  i64 m() const { return is_turned_ ? call_.n : call_.m; }
  i64 n() const { return is_turned_ ? call_.m : call_.n; }
  i64 down(const Matrix& matrix) const { return magnitude(is_turned_ ? matrix.column_stride : matrix.row_stride); }
  i64 along(const Matrix& matrix) const { return magnitude(is_turned_ ? matrix.row_stride : matrix.column_stride); }

  // The column-major matrix that this one is, or is the transpose of.
  BlasMatrix stored(const Matrix& matrix, i64 rows, i64 columns, ckgen_datatype type, char& letter) const {
    const bool is_column_major = down(matrix) == 1 || (rows <= 1 && (columns <= 1 || along(matrix) != 1));
    letter = is_column_major ? 'N' : 'T';
    const i64 ld = is_column_major ? max(along(matrix), rows) : max(down(matrix), columns);
    return Operand{matrix.data, type, max(ld, i64(1)), magnitude(matrix.batch_stride)}.as_logged();
  }

  void write_remark(Text remark) const {
    char expression[sizeof Signature::epilogue];
    Text{expression} << args_.epilogue;
    // The caller's text must not end the line, or the remark's first part.
    for (char& letter : expression)
      if (letter == ';' || (letter > 0 && letter < ' ')) letter = ' ';
    remark << "epilogue " << expression;
    for (int i = 0; i < 4 && args_.d[i].type; ++i) {
      const char* shapes[] = {"scalar", "row", "column", "full"};
      remark << "; " << shapes[2 * bool(down(call_.d[i])) + bool(along(call_.d[i]))] << " "
             << datatype(args_.d[i].type).name;
    }
    char letter[2] = "";
    if (args_.b2.type) {
      const char* name = is_turned_ ? "a2" : "b2";
      const BlasMatrix b2 =
          stored(call_.b2, is_turned_ ? m() : call_.k, is_turned_ ? call_.k : n(), args_.b2.type, *letter);
      remark << "; ld" << name << " " << b2.ld << "; stride_" << name << " " << b2.stride;
    }
    if (args_.out2.type) {
      const BlasMatrix out2 = stored(call_.out2, m(), n(), args_.out2.type, *letter);
      remark << "; c2_type " << datatype(args_.out2.type).name << "; transc2 " << letter << "; ldc2 " << out2.ld
             << "; stride_c2 " << out2.stride;
    }
  }

  const ckgen_matmul_args& args_;
  const GemmCall& call_;
  // A row-major result is the column-major one of the transposed product, with A and B changing places.
  const bool is_turned_;
};

}  // namespace ckgen::library
