// The store policy that needs no shared memory: each lane stores the values that it holds.
#pragma once

#include <lanes.h>

#include "gemm/scheduler/groups.h"

namespace ckgen {

// How many of a lane's adjacent values one access takes.
template <class Subtile, class T>
constexpr int kVectorLength = min<int>(power_of_two_in(Subtile::Columns::kAdjacent), kChunkBytes / sizeof(T));

// Whether the work's rows of `matrix` are whole, aligned vectors of `Length` elements.
template <class T, int Length>
CKGEN_DEVICE bool is_vectorizable(const Matrix& matrix, const Work& work) {
  const u32 elements = u32(matrix.row_stride | matrix.batch_stride) | work.column | work.columns;
  return matrix.column_stride == 1 && (u32(u64(matrix.data)) | elements * sizeof(T)) % (Length * sizeof(T)) == 0;
}

// A vector that starts inside the work is stored whole. `Length` is one unless the columns are adjacent.
template <class Subtile, int Length, class T>
CKGEN_DEVICE void store_values(const Matrix& matrix, i64 column_stride, const WorkOf<Subtile>& work,
                               const Pack<T, Subtile::kCount>& values) {
  using Rows = typename Subtile::Rows;
  using Columns = typename Subtile::Columns;
  const u32 lane = opaque_lane_index();
  const int row = Rows::first(lane), column = Columns::first(lane);
  char* const first =
      element<T>(matrix, work.group, work.row + row, 0) + (work.column + column) * column_stride * i64(sizeof(T));
  const auto vectors = bit_cast<Pack<Pack<T, Length>, Subtile::kCount / Length>>(values);
  if constexpr (Subtile::kIsScattered) {
    int rows[Rows::kCount];
    CKGEN_UNROLL
    for (int r = 0; r < Rows::kCount; ++r) rows[r] = work.scattered_row(row + Rows::offset(r));
    CKGEN_UNROLL
    for (int e = 0; e < Subtile::kCount; e += Length) {
      const int to = rows[e / Columns::kCount], across = column + Columns::offset(e % Columns::kCount);
      store_if(to >= 0 && across < work.columns,
               element<T>(matrix, 0, to, 0) + (work.column + across) * column_stride * i64(sizeof(T)),
               vectors.at[e / Length]);
    }
    return;
  }
  CKGEN_UNROLL
  for (int e = 0; e < Subtile::kCount; e += Length) {
    const int down = Rows::offset(e / Columns::kCount), across = Columns::offset(e % Columns::kCount);
    store_if(down < work.rows - row && across < work.columns - column,
             first + (down * matrix.row_stride + across * column_stride) * i64(sizeof(T)), vectors.at[e / Length]);
  }
}

template <class Subtile, class T>
CKGEN_DEVICE void store_vectors(const Matrix& matrix, const WorkOf<Subtile>& work,
                                const Pack<T, Subtile::kCount>& values) {
  store_values<Subtile, kVectorLength<Subtile, T>>(matrix, 1, work, values);
}

// `IsVectorizable` promises what `takes_vectors` would say.
template <class Config, class Subtile, bool IsVectorizable = false>
struct DirectStore {
  template <class T>
  static constexpr bool kCanStage = false;

  template <class... Unused>
  explicit CKGEN_DEVICE DirectStore(const Unused&...) {}

  template <class T>
  static CKGEN_DEVICE bool takes_vectors(const Matrix& matrix, const Work& work) {
    return kVectorLength<Subtile, T> > 1 ? is_vectorizable<T, kVectorLength<Subtile, T>>(matrix, work)
                                         : matrix.column_stride == 1;
  }

  template <int Output, class T>
  CKGEN_DEVICE void write(const Matrix& matrix, const WorkOf<Subtile>& work,
                          const Pack<T, Subtile::kCount>& values) const {
    if (IsVectorizable || takes_vectors<T>(matrix, work))
      store_vectors<Subtile>(matrix, work, values);
    else
      store_values<Subtile, 1>(matrix, matrix.column_stride, work, values);
  }

  CKGEN_DEVICE void finish() const {}
};

}  // namespace ckgen
