// The checks and conversions that GEMM's and TRSM's arguments share.
#pragma once

#include "library/datatypes.h"
#include "log/blas_call.h"
#include "planner/planning.h"

namespace ckgen::library {

// A batch of column-major matrices, as the caller gives it.
struct Operand {
  const void* data;
  ckgen_datatype type;
  i64 ld;
  i64 stride;

  bool is_usable(bool as_pointers = false) const {
    return data && u64(data) % (as_pointers ? sizeof data : ceil_div(datatype(type).bits, 8)) == 0;
  }

  // Along an extent of one the stride is zero, as it is from Python.
  Matrix as_matrix(i64 batch, i64 rows, i64 columns, bool is_transposed = false) const {
    const i64 down = is_transposed ? ld : 1, along = is_transposed ? 1 : ld;
    return {(char*)data, batch > 1 ? stride : 0, rows > 1 ? down : 0, columns > 1 ? along : 0};
  }

  BlasMatrix as_logged() const {
    BlasMatrix logged{(char*)data, ld, stride, {}};
    Text{logged.type} << datatype(type).logged_name;
    return logged;
  }

  // Whether two of its matrices share an element. Those that interleave without touching do not.
  bool overlaps_itself(i64 batch, i64 rows, i64 columns) const {
    const u64 step = stride < 0 ? -u64(stride) : stride, span = (columns - 1) * ld + rows;
    for (u64 apart = 1, offset = step; apart < u64(batch) && offset < span; ++apart, offset += step) {
      const i64 column = offset / ld, row = offset % ld;
      if (row < rows || (column + 1 < columns && ld - row < rows)) return true;
    }
    return false;
  }
};

// As from Python, the stride along an extent of one is zero, and an empty matrix fits every layout.
inline Matrix as_matrix(const ckgen_matrix& matrix, i64 batch, i64 rows, i64 columns) {
  if (!matrix.type) return {};
  if (!rows || !columns) return {(char*)matrix.data, 0, 1, 1};
  return {(char*)matrix.data, batch > 1 ? matrix.batch_stride : 0, rows > 1 ? matrix.row_stride : 0,
          columns > 1 ? matrix.column_stride : 0};
}

// It must have a unit stride too.
inline bool has_distinct_elements(const ckgen_matrix& output, i64 batch, i64 rows, i64 columns) {
  const bool is_column_major = rows == 1 || output.row_stride == 1;
  if (!is_column_major && columns > 1 && output.column_stride != 1) return false;
  const i64 length = is_column_major ? rows : columns, lines = is_column_major ? columns : rows;
  const i64 step = is_column_major ? output.column_stride : output.row_stride;
  const i64 ld = lines > 1 ? i64(step < 0 ? -u64(step) : step) : length;
  return ld >= length && !Operand{nullptr, output.type, ld, output.batch_stride}.overlaps_itself(batch, length, lines);
}

// The _64 functions can be given sizes that no kernel takes, and whose products overflow.
template <class... Sizes>
bool is_past_32_bits(Sizes... sizes) {
  return ((sizes > INT32_MAX) || ...);
}

// But for spaces.
inline bool is_same_expression(const char* first, const char* second) {
  for (;; ++first, ++second) {
    while (*first == ' ') ++first;
    while (*second == ' ') ++second;
    if (*first != *second || !*first) return *first == *second;
  }
}

// The letter of an enum whose values start at `first`, or a question mark for any other value.
template <int Size>
char letter_of(int value, int first, const char (&letters)[Size]) {
  return value >= first && value - first < Size - 1 ? letters[value - first] : '?';
}

inline char letter_of(ckgen_operation operation) { return letter_of(operation, ckgen_operation_none, "NTC"); }

}  // namespace ckgen::library
