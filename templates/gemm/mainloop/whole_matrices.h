// The `tiny` pipeline's main loop where each matrix is one tile, in whole vectors. A wave loads kStages of them at
// once. A lane's fragments are adjacent rows, so across K one load feeds them all, and its accumulators lie side by
// side in C, so they need not pass through shared memory.
#pragma once

#include <prefetch.h>

#include "gemm/mainloop/direct.h"

namespace ckgen {

template <class Config>
struct WholeMatrices {
  using Base = Direct<Config>;
  using Mma = typename Config::Mma;
  using Wave = typename Base::Wave;
  using Fragment = typename Base::Fragment;
  static constexpr int kMatrices = Config::kStages, kSteps = Base::kSteps;
  // A lane's vector of K. In a tile of half a step it fills half a fragment.
  static constexpr int kWidth = Base::kWidth * Config::kTileK / Base::kTileK;
  static CKGEN_DEVICE int k_of(int step) { return (step * Mma::kKGroups + Mma::k_group(lane_index())) * kWidth; }

  // An instruction takes kLines rows from each of its fragments of A, and the fragments' rows take turns.
  struct RowAtom {
    static constexpr int kLines = Mma::kM / Mma::kRowsOfA, kPerInstruction = Mma::Rows::kCount;
    static constexpr int kExtent = Config::kTileM, kCount = Wave::Rows::kCount, kAdjacent = 1;

    static CKGEN_DEVICE constexpr int at(u32 lane, int r) {
      const u32 line = Mma::Rows::at(lane, r % kPerInstruction);
      return line % kLines * Wave::kFragmentsOfA + r / kPerInstruction * Mma::kRowsOfA + line / kLines;
    }
  };

  struct Accumulator {
    using Rows = Axis<RowAtom, 1>;
    using Columns = Axis<Interleaved<typename Mma::Columns, Wave::kAcross>, 1>;
    Wave wave;

    CKGEN_DEVICE typename Config::Acc value(int, int r, int c) const {
      return wave.value(0, r, c % Wave::kAcross * Mma::Columns::kCount + c / Wave::kAcross);
    }
  };

  template <class Operand, int Count>
  struct AdjacentRows {
    using Stored = typename Operand::Stored;
    using Element = typename NativeWord<sizeof(Stored)>::Type;
    static constexpr int kTogether =
        Operand::kContiguousK ? 1 : min<int>(power_of_two_in(Count), kChunkBytes / sizeof(Stored));
    const char* first[Count / kTogether];
    i64 k_stride, batch_stride;

    static CKGEN_DEVICE bool suits(const Source<Operand>& source) {
      const Matrix& matrix = source.matrix;
      const u64 bits = u64(matrix.data) | (source.leading_dimension() | matrix.batch_stride) * sizeof(Stored);
      return bits % (Operand::kContiguousK ? kChunkBytes : kTogether * sizeof(Stored)) == 0 &&
             source.rows % kTogether == 0;
    }

    CKGEN_DEVICE AdjacentRows(const Source<Operand>& source, int line)
        : k_stride((Operand::kContiguousK ? 1 : source.matrix.column_stride) * sizeof(Stored)),
          batch_stride(source.matrix.batch_stride * sizeof(Stored)) {
      const char* origin = source.matrix.data + source.group * batch_stride + k_of(0) * k_stride;
      const i64 row_stride = (Operand::kContiguousK ? source.matrix.row_stride : 1) * sizeof(Stored);
      CKGEN_UNROLL
      for (int i = 0; i < Count; i += kTogether)
        first[i / kTogether] = origin + min(line * Count + i, source.rows - kTogether) * row_stride;
    }

    CKGEN_DEVICE void fetch(Fragment (&fragments)[Count], int matrix, int step, bool is_inside) const {
      Pack<Element, kWidth> values[Count] = {};
      const i64 offset = matrix * batch_stride + step * Mma::kKGroups * kWidth * k_stride;
      CKGEN_UNROLL
      for (int i = 0; i < Count; i += kTogether) {
        if (!is_inside) continue;
        if constexpr (Operand::kContiguousK) {
          values[i] = load<Pack<Element, kWidth>>(first[i] + offset);
        } else {
          CKGEN_UNROLL
          for (int e = 0; e < kWidth; ++e) {
            const auto rows = load<Pack<Element, kTogether>>(first[i / kTogether] + offset + e * k_stride);
            CKGEN_UNROLL
            for (int r = 0; r < kTogether; ++r) values[i + r].at[e] = rows.at[r];
          }
        }
      }
      if constexpr (Operand::kIsTransformed) {
        CKGEN_UNROLL
        for (auto& each : values) each = transformed<Operand, kWidth>(each, is_inside ? kWidth : 0);
      }
      CKGEN_UNROLL
      for (int i = 0; i < Count; ++i)
        fragments[i] = bit_cast<Fragment>(
            as_computed<Operand, Base::kWidth>(Pack<Pack<Element, kWidth>, Base::kWidth / kWidth>{{values[i]}}));
    }

    // Asks for packed matrices ahead, so that memory stays busy while the previous launch's waves multiply.
    static CKGEN_DEVICE void prefetch(const Source<Operand>& source, int k, int count) {
      const int elements = source.rows * k;
      if (source.matrix.batch_stride != elements) return;
      const char* first = source.matrix.data + i64(source.group) * elements * sizeof(Stored);
      CKGEN_ROLLED
      for (int at = lane_index() * kLineBytes; at < count * elements * int(sizeof(Stored));
           at += kWaveSize * kLineBytes)
        prefetch_line(first + at);
    }
  };
  using A = AdjacentRows<typename Config::A, Wave::kFragmentsOfA>;
  using B = AdjacentRows<typename Config::B, Wave::kAcross>;

  static CKGEN_DEVICE void prefetch(const GemmArguments& args, const Work& first, int count) {
    A::prefetch({args, first}, first.k_length, count);
    B::prefetch({args, first}, first.k_length, count);
  }

  static CKGEN_DEVICE bool suits(const GemmArguments& args, const Work& first) {
    return first.k_length % kWidth == 0 && A::suits({args, first}) && B::suits({args, first});
  }

  // Calls `finish(accumulator, index)` for each of `count` matrices.
  template <class Finish>
  static CKGEN_DEVICE void multiply(const GemmArguments& args, const Work& first, int count, Finish finish) {
    const A a({args, first}, Mma::a_row(lane_index()));
    const B b({args, first}, Mma::b_column(lane_index()));
    Fragment from_a[kMatrices * kSteps][Wave::kFragmentsOfA], from_b[kMatrices * kSteps][Wave::kAcross];
    CKGEN_UNROLL
    for (int i = 0; i < kMatrices * kSteps; ++i) {
      const bool is_inside = i / kSteps < count && k_of(i % kSteps) < first.k_length;
      a.fetch(from_a[i], i / kSteps, i % kSteps, is_inside);
      b.fetch(from_b[i], i / kSteps, i % kSteps, is_inside);
    }
    CKGEN_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      if (matrix >= count) continue;
      Accumulator accumulator;
      CKGEN_UNROLL
      for (int i = matrix * kSteps; i < (matrix + 1) * kSteps; ++i)
        Base::multiply(accumulator.wave, from_a[i], from_b[i]);
      finish(accumulator, matrix);
    }
  }
};

}  // namespace ckgen
