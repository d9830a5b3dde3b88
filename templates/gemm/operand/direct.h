// Loads an operand from global memory straight into the registers of the matrix instruction.
#pragma once

#include "gemm/operand/operand.h"
#include "gemm/operand/transform.h"
#include "tile/dequantize.h"

namespace ckgen {

// A lane's `Count` rows of each buffer. A row past the edge repeats the last one: its results are never stored.
template <class Operand, class Fragment, int Count>
struct DirectOperand {
  using Stored = typename Operand::Stored;
  using Compute = typename Operand::Compute;
  using Element = typename NativeWord<sizeof(Stored)>::Type;
  static constexpr int kBuffers = Operand::kBuffers, kWidth = sizeof(Fragment) / sizeof(Compute);

  const char* first[kBuffers * Count];
  i64 k_strides[kBuffers];
  bool is_aligned = true;

  template <class RowOf>
  CKGEN_DEVICE DirectOperand(const GemmArguments& args, const Work& work, RowOf row_of) {
    CKGEN_UNROLL
    for (int buffer = 0; buffer < kBuffers; ++buffer) {
      const Source<Operand> source(args, work, buffer);
      const Matrix& matrix = source.matrix;
      k_strides[buffer] = (Operand::kContiguousK ? 1 : matrix.column_stride) * sizeof(Stored);
      is_aligned &= !Operand::kContiguousK ||
                    (u64(matrix.data) | (matrix.row_stride | matrix.batch_stride) * sizeof(Stored)) % kChunkBytes == 0;
      CKGEN_UNROLL
      for (int i = 0; i < Count; ++i) first[buffer * Count + i] = source.at(min(row_of(i), source.rows - 1), 0);
    }
  }

  // If `IsWhole`, the rows are aligned and each of the lane's vectors of K lies wholly before `end` or after.
  template <bool IsWhole>
  CKGEN_DEVICE void fetch(Fragment (&fragments)[kBuffers * Count], int k, int end) const {
    CKGEN_UNROLL
    for (int i = 0; i < kBuffers * Count; ++i) {
      const i64 k_stride = k_strides[i / Count];
      const char* from = first[i] + k * k_stride;
      Pack<Element, kWidth> values{};
      if constexpr (IsWhole && Operand::kContiguousK) {
        if (k < end) values = load<Pack<Element, kWidth>>(from);
      } else {
        // Reading the last element again costs less than a branch around each load.
        from = first[i] + min(k, end - 1) * k_stride;
        CKGEN_UNROLL
        for (int e = 0; e < kWidth; ++e) {
          const Element value = load<Element>(from);
          values.at[e] = k + (IsWhole ? 0 : e) < end ? value : Element{};
          from += k + (IsWhole ? 0 : e + 1) < end ? k_stride : 0;
        }
      }
      if constexpr (Operand::kIsTransformed)
        values = transformed<Operand, kWidth>(values, IsWhole ? (k < end ? kWidth : 0) : end - k);
      fragments[i] = bit_cast<Fragment>(as_computed<Operand, kWidth>(values));
    }
  }
};

}  // namespace ckgen
