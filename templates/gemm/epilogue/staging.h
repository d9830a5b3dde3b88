// A subtile in a wave's own shared memory, row by row. There the lanes trade the accumulators' layout for one in
// which each has a chunk of a row, as global memory wants.
#pragma once

#include "gemm/epilogue/direct_store.h"

namespace ckgen {

// In C or a D operand. Any row will do for one that is not stored.
template <class Subtile>
CKGEN_DEVICE int row_to_load(const WorkOf<Subtile>& work, int down) {
  if constexpr (Subtile::kIsScattered) return max(work.scattered_row(down), 0);
  return work.row + down;
}

template <class Subtile, class T>
struct Staging {
  using Rows = typename Subtile::Rows;
  using Columns = typename Subtile::Columns;
  using Values = Pack<T, Subtile::kCount>;
  static constexpr int kRowBytes = Columns::kExtent * sizeof(T), kBytes = Rows::kExtent * kRowBytes;
  static constexpr bool kIsPossible = kRowBytes <= kLineBytes && power_of_two_in(kRowBytes) == kRowBytes;

  // The lanes take the chunks in order, in kPasses.
  static constexpr int kWidth = min(kRowBytes, kChunkBytes) / sizeof(T), kChunksPerRow = Columns::kExtent / kWidth;
  static constexpr int kRowsPerPass = kWaveSize / kChunksPerRow, kPasses = ceil_div(Rows::kExtent, kRowsPerPass);
  using Chunk = Pack<T, kWidth>;

  // TMA's swizzle for rows of this length: a chunk's place is XORed with the number of its 128-byte line.
  static CKGEN_DEVICE constexpr u32 offset(u32 row, u32 column) {
    const u32 linear = row * kRowBytes + column * sizeof(T);
    return linear ^ linear / kLineBytes % kChunksPerRow * kChunkBytes;
  }

  // From the offset `first`, by a constant distance that shares no bit with its position. Only the part of the
  // distance within a line costs an instruction.
  static CKGEN_DEVICE char* moved(char* memory, u32 first, int down, int across) {
    const u32 distance = offset(down, across);
    return memory + (first ^ distance % kLineBytes) + distance / kLineBytes * kLineBytes;
  }

  // Calls `visit(vector, address)` for each of a lane's vectors, in the accumulators' layout.
  template <class Visit>
  static CKGEN_DEVICE void for_each_vector(char* memory, Values& values, Visit visit) {
    constexpr int kLength = kVectorLength<Subtile, T>;
    auto vectors = bit_cast<Pack<Pack<T, kLength>, Subtile::kCount / kLength>>(values);
    const u32 lane = opaque_lane_index(), first = offset(Rows::first(lane), Columns::first(lane));
    CKGEN_UNROLL
    for (int e = 0; e < Subtile::kCount; e += kLength)
      visit(vectors.at[e / kLength],
            moved(memory, first, Rows::offset(e / Columns::kCount), Columns::offset(e % Columns::kCount)));
    values = bit_cast<Values>(vectors);
  }

  static CKGEN_DEVICE void put(char* memory, Values values) {
    for_each_vector(memory, values, [](auto& vector, char* at) CKGEN_INLINE_LAMBDA { store<kShared>(at, vector); });
  }

  static CKGEN_DEVICE Values get(char* memory) {
    Values values{};
    for_each_vector(memory, values, [](auto& vector, char* at) CKGEN_INLINE_LAMBDA { load_into<kShared>(vector, at); });
    return values;
  }

  // Calls `visit(pass, is_inside, address in the matrix, address here)` for each of a lane's chunks. The matrix must
  // be vectorizable by kWidth.
  template <class Visit>
  static CKGEN_DEVICE void for_each_chunk(char* memory, const Matrix& matrix, const WorkOf<Subtile>& work,
                                          Visit visit) {
    const u32 lane = opaque_lane_index();
    const int row = lane / kChunksPerRow % Rows::kExtent, column = lane % kChunksPerRow * kWidth;
    if constexpr (Subtile::kIsScattered) {
      int rows[kPasses];
      CKGEN_UNROLL
      for (int pass = 0; pass < kPasses; ++pass) rows[pass] = work.scattered_row(row + pass * kRowsPerPass);
      CKGEN_UNROLL
      for (int pass = 0; pass < kPasses; ++pass)
        visit(pass, column < work.columns && rows[pass] >= 0,
              element<T>(matrix, work.group, rows[pass], 0) + i64(work.column + column) * sizeof(T),
              moved(memory, offset(row, column), pass * kRowsPerPass, 0));
      return;
    }
    char* global = element<T>(matrix, work.group, work.row + row, 0) + i64(work.column + column) * sizeof(T);
    const int rows_left = column < work.columns ? work.rows - row : 0;
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass, global += kRowsPerPass * matrix.row_stride * i64(sizeof(T)))
      visit(pass, pass * kRowsPerPass < rows_left, global, moved(memory, offset(row, column), pass * kRowsPerPass, 0));
  }

  // For any strides and alignment: `to(value, row, column)` gets `from(row, column)` for each element of the work.
  template <class From, class To>
  static CKGEN_DEVICE void move_elements(const WorkOf<Subtile>& work, From from, To to) {
    constexpr int kInFlight = min(Subtile::kCount, 8);
    const u32 lane = opaque_lane_index();
    CKGEN_ROLLED
    for (u32 first = 0; first < u32(work.rows) * Columns::kExtent; first += kInFlight * kWaveSize) {
      T values[kInFlight];
      CKGEN_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const u32 at = first + i * kWaveSize + lane;
        values[i] =
            from(min<int>(at / Columns::kExtent, work.rows - 1), min<int>(at % Columns::kExtent, work.columns - 1));
      }
      CKGEN_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const u32 at = first + i * kWaveSize + lane;
        to(values[i], at / Columns::kExtent, at % Columns::kExtent);
      }
    }
  }

  // From global memory. What lies outside the work is left as it is.
  static CKGEN_DEVICE void fill(char* memory, const Matrix& matrix, const WorkOf<Subtile>& work) {
    if (is_vectorizable<T, kWidth>(matrix, work)) {
      Words<Chunk> chunks[kPasses] = {};
      for_each_chunk(memory, matrix, work, [&](int pass, bool is_inside, char* global, char*) CKGEN_INLINE_LAMBDA {
        if (is_inside) load_into(chunks[pass], global);
      });
      for_each_chunk(memory, matrix, work,
                     [&](int pass, bool, char*, char* at) CKGEN_INLINE_LAMBDA { store<kShared>(at, chunks[pass]); });
    } else {
      move_elements(
          work,
          [&](int row, int column) CKGEN_INLINE_LAMBDA {
            return load<T>(element<T>(matrix, work.group, row_to_load<Subtile>(work, row), work.column + column));
          },
          [&](T value, int row, int column)
              CKGEN_INLINE_LAMBDA { store<kShared>(memory + offset(row, column), value); });
    }
  }

  // To global memory.
  static CKGEN_DEVICE void drain(char* memory, const Matrix& matrix, const WorkOf<Subtile>& work) {
    if (is_vectorizable<T, kWidth>(matrix, work)) {
      Words<Chunk> chunks[kPasses];
      for_each_chunk(memory, matrix, work, [&](int pass, bool, char*, char* at) CKGEN_INLINE_LAMBDA {
        load_into<kShared>(chunks[pass], at);
      });
      for_each_chunk(memory, matrix, work, [&](int pass, bool is_inside, char* global, char*) CKGEN_INLINE_LAMBDA {
        store_if(is_inside, global, chunks[pass]);
      });
    } else {
      move_elements(
          work, [&](int row, int column) CKGEN_INLINE_LAMBDA { return load<T, kShared>(memory + offset(row, column)); },
          [&](T value, int row, int column) CKGEN_INLINE_LAMBDA {
            if constexpr (Subtile::kIsScattered) {
              const int to = work.scattered_row(row);
              store_if(to >= 0 && column < work.columns, element<T>(matrix, work.group, to, work.column + column),
                       value);
            } else {
              store_if(row < work.rows && column < work.columns,
                       element<T>(matrix, work.group, work.row + row, work.column + column), value);
            }
          });
    }
  }
};

}  // namespace ckgen
