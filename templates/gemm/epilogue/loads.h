// Loads a subtile of C or of a D operand, in the accumulators' layout.
#pragma once

#include "gemm/epilogue/staging.h"

namespace ckgen {

// N values in whole registers. Compilers would give each narrow one a register of its own where branches join.
template <class T, int N>
struct Loaded {
  static constexpr int kWords = ceil_div<int>(N * sizeof(T), 4);
  using Padded = Pack<T, kWords * 4 / sizeof(T)>;
  Pack<u32, kWords> words;

  // `value_at(e)` gives each.
  template <class ValueAt>
  static CKGEN_DEVICE Loaded of(ValueAt value_at) {
    Padded values{};
    CKGEN_UNROLL
    for (int e = 0; e < N; ++e) values.at[e] = value_at(e);
    return {bit_cast<Pack<u32, kWords>>(values)};
  }

  CKGEN_DEVICE T operator[](int e) const { return bit_cast<Padded>(words).at[e]; }
};

// Straight from global memory, in vectors of `Length`. Only the lane's first `RowCount` rows and `ColumnCount`
// columns are read, and repeat. Past the work's edge the last element repeats, since its results are not stored.
template <class T, class Subtile, int RowCount, int ColumnCount, int Length, bool IsWhole = false>
CKGEN_DEVICE Loaded<T, Subtile::kCount> load_directly(const Matrix& matrix, i64 column_stride,
                                                      const WorkOf<Subtile>& work) {
  using Rows = typename Subtile::Rows;
  using Columns = typename Subtile::Columns;
  const u32 lane = opaque_lane_index();
  const char* corner = matrix.data + (work.group * matrix.batch_stride + work.column * column_stride) * i64(sizeof(T));
  Pack<T, Length> vectors[RowCount][ColumnCount / Length];
  CKGEN_UNROLL
  for (int r = 0; r < RowCount; ++r) {
    const int row = row_to_load<Subtile>(work, min<int>(Rows::first(lane) + Rows::offset(r), work.rows - 1));
    CKGEN_UNROLL
    for (int c = 0; c < ColumnCount; c += Length) {
      const int column = Columns::first(lane) + Columns::offset(c);
      const i64 index =
          row * matrix.row_stride + (IsWhole ? column : min(column, work.columns - Length)) * column_stride;
      load_into(vectors[r][c / Length], corner + index * i64(sizeof(T)));
    }
  }
  return Loaded<T, Subtile::kCount>::of([&](int e) CKGEN_INLINE_LAMBDA {
    const int c = e % Columns::kCount % ColumnCount;
    return vectors[e / Columns::kCount % RowCount][c / Length].at[c % Length];
  });
}

// A value for each column, such as a bias, in whole and aligned vectors. Those past the work's edge are zeros.
template <class T, class Subtile>
CKGEN_DEVICE Loaded<T, Subtile::kCount> load_plain_row(const Matrix& matrix, const Work& work) {
  using Columns = typename Subtile::Columns;
  constexpr int kLength = kVectorLength<Subtile, T>;
  static_assert(kPlainColumns % kLength == 0);
  const int first = Columns::first(opaque_lane_index());
  const char* from = matrix.data + (work.group * matrix.batch_stride + (work.column + first)) * i64(sizeof(T));
  Words<Pack<T, kLength>> vectors[Columns::kCount / kLength] = {};
  CKGEN_UNROLL
  for (int c = 0; c < Columns::kCount; c += kLength)
    if (Columns::offset(c) < work.columns - first)
      load_into(vectors[c / kLength], from + Columns::offset(c) * sizeof(T));
  return Loaded<T, Subtile::kCount>::of([&](int e) CKGEN_INLINE_LAMBDA {
    return bit_cast<Pack<T, kLength>>(vectors[e % Columns::kCount / kLength]).at[e % kLength];
  });
}

// A value for each row, or one for all.
template <class T, class Subtile>
CKGEN_DEVICE Loaded<T, Subtile::kCount> load_column(const Matrix& matrix, const WorkOf<Subtile>& work) {
  return load_directly<T, Subtile, Subtile::Rows::kCount, 1, 1>(matrix, 0, work);
}

template <class T, class Subtile, class Store>
CKGEN_DEVICE Loaded<T, Subtile::kCount> load_subtile(const Matrix& matrix, const WorkOf<Subtile>& work, Store& store) {
  constexpr int kRows = Subtile::Rows::kCount, kColumns = Subtile::Columns::kCount, kLength = kVectorLength<Subtile, T>;
  const bool is_whole = work.columns == Subtile::Columns::kExtent && is_vectorizable<T, kLength>(matrix, work);
  if (matrix.row_stride == 0 && is_whole)
    return load_directly<T, Subtile, 1, kColumns, kLength, true>({matrix.data, matrix.batch_stride, 0, 1}, 1, work);
  if (matrix.column_stride == 0) return load_column<T, Subtile>(matrix, work);
  if constexpr (Store::template kCanStage<T>) {
    char* memory = store.acquire();
    Staging<Subtile, T>::fill(memory, matrix, work);
    wave_barrier();
    const auto values = Staging<Subtile, T>::get(memory);
    return Loaded<T, Subtile::kCount>::of([&](int e) CKGEN_INLINE_LAMBDA { return values.at[e]; });
  } else {
    if (kLength > 1 && is_whole) return load_directly<T, Subtile, kRows, kColumns, kLength, true>(matrix, 1, work);
    return load_directly<T, Subtile, kRows, kColumns, 1>(matrix, matrix.column_stride, work);
  }
}

}  // namespace ckgen
