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

  bool is_usable() const { return data && u64(data) % datatype(type).bytes == 0; }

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
