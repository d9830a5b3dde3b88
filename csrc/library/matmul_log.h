// A ckgen_matmul in the log: its column-major equal, and a remark for the rest, as Python's calls are logged.
#pragma once

#include "library/matmul_tables.h"
#include "log/call_log.h"

namespace ckgen::library {

class MatmulLog {
 public:
  MatmulLog(const Matmul& args, const Route& route, const GroupedCall& call)
      : args_(args),
        kind_(route.kind),
        table_(route.table),
        call_(call),
        is_turned_(call.n <= 1 || magnitude(call.out.column_stride) == 1) {}

  void write(int layers) const {
    BlasCall blas{};
    Text{blas.function} << (args_.has_offsets() ? "grouped_" : "") << "gemm_strided_batched_ex";
    blas.m = m(), blas.n = n(), blas.k = call_.k, blas.batch = call_.batch;
    blas.alpha = call_.alpha, blas.beta = call_.beta;
    blas.a = is_turned_ ? factor(call_.b, args_.b.type, false, blas.trans_a)
                        : factor(call_.a, args_.a.type, true, blas.trans_a);
    blas.b = is_turned_ ? factor(call_.a, args_.a.type, true, blas.trans_b)
                        : factor(call_.b, args_.b.type, false, blas.trans_b);
    const i64 ldc = max(max(along(call_.out), m()), i64(1));
    blas.c = blas.d = Operand{call_.out.data, args_.out.type, ldc, magnitude(call_.out.batch_stride)}.as_logged();
    const bool is_f64 = args_.a.type == ckgen_datatype_f64_r, is_i8 = args_.a.type == ckgen_datatype_i8_r;
    Text{blas.compute_type} << (is_f64 ? "f64_r" : is_i8 && !is_quantized() ? "i32_r" : "f32_r");
    blas.allows_tf32 = args_.allow_tf32 && args_.a.type == ckgen_datatype_f32_r && !is_quantized();
    char remark[2048] = "";
    const auto [epilogue, of_a, of_b] = args_.expressions();
    if (*epilogue || *of_a || *of_b || kind_.has_scales_in_epilogue() || args_.has_offsets() || is_quantized())
      write_remark(Text(remark));
    call_log.add(layers, blas, remark);
  }

 private:
  static i64 magnitude(i64 stride) { return stride < 0 ? -u64(stride) : stride; }
  bool is_quantized() const { return kind_.b || kind_.scale_a.k || kind_.scale_b.k; }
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

  // The call's a or b as the line has it. Its strides count values, where the call's may count bytes.
  BlasMatrix factor(Matrix matrix, ckgen_datatype type, bool is_a, char& letter) const {
    const i64 in_byte = max(8 / datatype(type).bits, 1);
    matrix.batch_stride *= in_byte, (is_a ? matrix.row_stride : matrix.column_stride) *= in_byte;
    return is_a == is_turned_ ? stored(matrix, call_.k, n(), type, letter) : stored(matrix, m(), call_.k, type, letter);
  }

  // The export knows how Python spells an epilogue with scales in it. Any spelling can be read back.
  void write_expression(Text text, int scales) const {
    const char* from = *args_.expressions().epilogue ? args_.epilogue : "acc";
    if (!scales || table_) return void(text << (scales ? table_->signature.epilogue : from));
    const auto starts = [&](const char* word) { return !__builtin_strncmp(from, word, strlen(word)); };
    while (*from) {
      if (starts("acc")) {
        const bool is_second = starts("acc2");
        text << (is_second ? "(acc2" : "(acc") << (kind_.epilogue_scales_a ? " * d0" : "");
        if (kind_.epilogue_scales_b) text << " * d" << kind_.epilogue_scales_a + is_second;
        text << ")", from += 3 + is_second;
      } else if (*from == 'd' && from[1] >= '0' && from[1] <= '3') {
        text << "d" << from[1] - '0' + scales, from += 2;
      } else {
        const char letter[] = {*from++, 0};
        text << letter;
      }
    }
  }

  void write_block(Text& remark, const char* name, const ScaleBlock& block) const {
    if (block.k) remark << "; " << name;
    if (block.k) block.is_mx ? remark << " mx" : remark << " " << block.rows << "x" << block.k;
  }

  // The caller's text must not end the line, or its part of the remark.
  static void write_part(Text& remark, const char* lead, const char* expression) {
    char own[sizeof Signature::epilogue] = "";
    Text{own} << expression;
    for (char& letter : own)
      if (letter == ';' || (letter > 0 && letter < ' ')) letter = ' ';
    if (*own) remark << lead << own;
  }

  void write_remark(Text remark) const {
    const int scales = kind_.epilogue_scales_a + kind_.epilogue_scales_b * (args_.b2.type ? 2 : 1);
    char expression[sizeof Signature::epilogue];
    write_expression(Text(expression), scales);
    write_part(remark, "epilogue ", expression);
    for (int i = 0; i < 4 && (i < scales || args_.d[i - scales].type); ++i) {
      const char* shapes[] = {"scalar", "row", "column", "full"};
      remark << "; " << shapes[2 * bool(down(call_.d[i])) + bool(along(call_.d[i]))] << " "
             << (i < scales ? "f32" : datatype(args_.d[i - scales].type).name);
    }
    char letter[2] = "";
    if (args_.b2.type) {
      const char* name = is_turned_ ? "a2" : "b2";
      const BlasMatrix b2 = factor(call_.b2, args_.b2.type, false, *letter);
      remark << "; ld" << name << " " << b2.ld << "; stride_" << name << " " << b2.stride;
    }
    if (args_.out2.type) {
      const BlasMatrix out2 = stored(call_.out2, m(), n(), args_.out2.type, *letter);
      remark << "; c2_type " << datatype(args_.out2.type).name << "; transc2 " << letter << "; ldc2 " << out2.ld
             << "; stride_c2 " << out2.stride;
    }
    if (args_.has_offsets()) {
      const char* indices[] = {"none", "gather", "scatter", "both"};
      remark << "; groups_along "
             << (!call_.cuts_rows ? "k"
                 : is_turned_     ? "n"
                                  : "m")
             << "; row_index " << indices[kind_.gathers + 2 * kind_.scatters];
    }
    const Expressions own = args_.expressions();
    write_part(remark, "; transform_a ", is_turned_ ? own.transform_b : own.transform_a);
    write_part(remark, "; transform_b ", is_turned_ ? own.transform_a : own.transform_b);
    if (!is_quantized()) return;
    remark << "; weights " << (is_turned_ ? "a" : "b");
    write_block(remark, "scale_a", is_turned_ ? kind_.scale_b : kind_.scale_a);
    write_block(remark, "scale_b", is_turned_ ? kind_.scale_a : kind_.scale_b);
  }

  const Matmul& args_;
  const Kind kind_;
  const Table* table_;
  const GroupedCall& call_;
  // A row-major result is the column-major one of the transposed product, with A and B changing places.
  const bool is_turned_;
};

}  // namespace ckgen::library
