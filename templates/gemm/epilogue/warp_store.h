// The store policy of Hopper's warps. As in StagedStore, the lanes store chunks of rows from the warp's own shared
// memory. But it takes turns between two buffers, fills them by stmatrix, and has a way for rows that start anywhere.
#pragma once

#include <hopper.h>

#include "gemm/epilogue/unaligned_rows.h"

namespace ckgen {

template <class Config, class Subtile>
struct WarpStore {
  static constexpr int kBufferBytes = Config::kStagingBytes / 2;
  static constexpr int kHeight = Subtile::Rows::kExtent, kWidth = Subtile::Columns::kExtent;
  template <class T>
  static constexpr bool kCanStage = Staging<Subtile, T>::kIsPossible && Staging<Subtile, T>::kBytes <= kBufferBytes;

  const GemmArguments& gemm;
  char* const memory;
  u32 buffer = 0;
  int first_column = 0, end_column = 0;

  CKGEN_DEVICE WarpStore(const GemmArguments& arguments, char* staging) : gemm(arguments), memory(staging) {}

  // Before a tile's subtiles, which must then come row by row.
  CKGEN_DEVICE void begin(const Work& own) { first_column = own.column, end_column = own.column + own.columns; }

  CKGEN_DEVICE char* acquire() const {
    wave_barrier();
    return memory + buffer;
  }

  template <class T>
  static CKGEN_DEVICE char* put(char* staged, const Pack<T, Subtile::kCount>& values) {
    static_assert(kCanStage<T>);
    using Layout = Staging<Subtile, T>;
    if constexpr (sizeof(T) == 2 && Config::kUsesStmatrix) {
      // stmatrix takes 16 rows by 16 columns at once, in the order of mma's accumulators.
      const auto pairs = bit_cast<Pack<Pack<u32, kWidth / 8>, 2>>(values);
      const u32 lane = opaque_lane_index(), first = Layout::offset(lane % 16, lane / 16 * 8);
      CKGEN_UNROLL
      for (int i = 0; i < kWidth / 8; i += 2)
        store_matrices(shared_address(Layout::moved(staged, first, 0, 8 * i)),
                       {{pairs.at[0].at[i], pairs.at[1].at[i], pairs.at[0].at[i + 1], pairs.at[1].at[i + 1]}});
    } else {
      Layout::put(staged, values);
    }
    return staged;
  }

  // From the present buffer, which the lanes have just written.
  template <class T>
  CKGEN_DEVICE void drain(const Matrix& matrix, const WorkOf<Subtile>& work) const {
    using Layout = Staging<Subtile, T>;
    wave_barrier();
    // Wider elements, and narrower rows, go as fast one by one.
    if constexpr (!Subtile::kIsScattered && sizeof(T) < 4 && Layout::kRowBytes >= kLineBytes / 2 && kHeight == 16) {
      // Of the wave's whole row, so that all its subtiles go the same way.
      const Work row{0, 0, first_column, 0, end_column - first_column};
      if (matrix.column_stride == 1 && !is_vectorizable<T, Layout::kWidth>(matrix, row)) {
        // With two outputs, the other buffer is the other output's.
        constexpr bool kIsAlone = Subtile::kAcross == 1 || Config::Expression::kOutputs > 1;
        return UnalignedRows<Subtile, T, kIsAlone, Config::kSpareRegisters >= 56 ? 4 : 2>{
            memory + buffer,
            memory + (buffer ^ kBufferBytes),
            kIsAlone || work.column == first_column,
            kIsAlone || work.column + work.columns == end_column,
            element<T>({matrix.data, matrix.batch_stride, matrix.row_stride, 1}, work.group, work.row, work.column),
            matrix.row_stride * i64(sizeof(T)),
            work.rows,
            work.columns * int(sizeof(T))}
            .store();
      }
    }
    Layout::drain(memory + buffer, matrix, work);
  }

  // Whether `write_box` will do.
  template <class T>
  static CKGEN_DEVICE bool takes_boxes(const Matrix& matrix, const Work& work) {
    return is_vectorizable<T, Staging<Subtile, T>::kWidth>(matrix, work);
  }

  template <int Output, class T>
  CKGEN_DEVICE void store_chunks(char* staged, const WorkOf<Subtile>& work) const {
    using Layout = Staging<Subtile, T>;
    wave_barrier();
    Layout::for_each_chunk(staged, Output ? gemm.out2 : gemm.out, work,
                           [](int, bool is_inside, char* global, char* at) {
                             store_if(is_inside, global, load<Words<typename Layout::Chunk>, kShared>(at));
                           });
  }

  template <int Output, class T>
  CKGEN_DEVICE void write_box(const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) const {
    store_chunks<Output, T>(put(acquire(), values), work);
  }

  template <int Output, class T>
  CKGEN_DEVICE void write(const Matrix& matrix, const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) {
    put(acquire(), values);
    drain<T>(matrix, work);
    buffer ^= kBufferBytes;
  }
};

}  // namespace ckgen
