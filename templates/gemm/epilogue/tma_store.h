// The store policy that hands each subtile to TMA. A warp works alone, and takes turns between two buffers:
//
//   one lane waits until TMA has read this buffer ─► warp barrier ─► lanes write it ─► each fences the async proxy
//     ─► warp barrier ─► that lane starts the store, and commits it
//
// The warp waits for its last reads before it leaves. The writes to C are complete when the launch is. What TMA cannot
// address or clip is stored by the lanes.
#pragma once

#include <hopper.h>

#include "gemm/epilogue/staging.h"
#include "tile/realign.h"

namespace ckgen {

template <class Config, class Subtile>
struct TmaStore {
  static constexpr int kBufferBytes = Config::kStagingBytes / 2;
  static constexpr int kHeight = Subtile::Rows::kExtent, kWidth = Subtile::Columns::kExtent;
  template <class T>
  static constexpr bool kCanStage = Staging<Subtile, T>::kIsPossible && Staging<Subtile, T>::kBytes <= kBufferBytes;

  const TmaArguments& args;
  char* const memory;
  u32 buffer = 0;

  CKGEN_DEVICE TmaStore(const TmaArguments& arguments, char* staging) : args(arguments), memory(staging) {}

  CKGEN_DEVICE char* acquire() const {
    wait_for_stores<1>();
    wave_barrier();
    return memory + buffer;
  }

  // stmatrix takes 16 rows by 16 columns at once, in the order of mma's accumulators.
  template <class T>
  static CKGEN_DEVICE void put_matrices(char* staged, const Pack<T, Subtile::kCount>& values) {
    using Layout = Staging<Subtile, T>;
    const auto pairs = bit_cast<Pack<Pack<u32, kWidth / 8>, 2>>(values);
    const u32 lane = opaque_lane_index(), first = Layout::offset(lane % 16, lane / 16 * 8);
    CKGEN_UNROLL
    for (int i = 0; i < kWidth / 8; i += 2)
      store_matrices(shared_address(Layout::moved(staged, first, 0, 8 * i)),
                     {{pairs.at[0].at[i], pairs.at[1].at[i], pairs.at[0].at[i + 1], pairs.at[1].at[i + 1]}});
  }

  // For rows of 128 bytes that start anywhere: whole chunks where a row has them, and single elements at its ends.
  // Eight lanes take a row, and each takes `Rows` rows that are four apart.
  template <class T, int Rows>
  static CKGEN_DEVICE void drain_unaligned(const char* staged, const Matrix& matrix, const WorkOf<Subtile>& work,
                                           int first) {
    const auto at = [&](int row, int byte) {
      return staged + Staging<Subtile, T>::offset(row, u32(byte) % kLineBytes / sizeof(T));
    };
    const u32 lane = opaque_lane_index();
    const int first_row = first + lane / 8, part = lane % 8;
    const i64 step = 4 * matrix.row_stride * i64(sizeof(T));
    char* to = element<T>(matrix, work.group, work.row + first_row, 0) + i64(work.column) * sizeof(T);
    // All the reads come first and nothing branches, so that the rows' long chains overlap.
    constexpr int kEnds = ceil_div<int>(2 * (kChunkBytes / sizeof(T) - 1), 8);
    Chunk chunks[Rows];
    T ends[Rows][kEnds];
    int chunk_at[Rows], end_at[Rows][kEnds];
    CKGEN_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const int row = first_row + 4 * i, inside = row < work.rows ? work.columns * int(sizeof(T)) : 0;
      const int head = min<int>(-u32(u64(to) + i * step) % kChunkBytes, inside), whole = (inside - head) & -kChunkBytes;
      chunks[i] = realigned(load<Chunk, kShared>(at(row, part * kChunkBytes)),
                            load<Chunk, kShared>(at(row, (part + 1) * kChunkBytes)), head);
      chunk_at[i] = part * kChunkBytes < whole ? head + part * kChunkBytes : -1;
      CKGEN_UNROLL
      for (int e = 0; e < kEnds; ++e) {
        const int end = (part + 8 * e) * sizeof(T), byte = end < head ? end : end + whole;
        ends[i][e] = load<T, kShared>(at(row, byte));
        end_at[i][e] = byte < inside ? byte : -1;
      }
    }
    CKGEN_UNROLL
    for (int i = 0; i < Rows; ++i, to += step) {
      store_if(chunk_at[i] >= 0, to + chunk_at[i], chunks[i]);
      CKGEN_UNROLL
      for (int e = 0; e < kEnds; ++e) store_if(end_at[i][e] >= 0, to + end_at[i][e], ends[i][e]);
    }
  }

  template <class T>
  static CKGEN_DEVICE void drain(char* staged, const Matrix& matrix, const WorkOf<Subtile>& work) {
    using Layout = Staging<Subtile, T>;
    if constexpr (!Subtile::kIsScattered && sizeof(T) < 4 && Layout::kRowBytes == kLineBytes) {
      if (matrix.column_stride == 1 && !is_vectorizable<T, Layout::kWidth>(matrix, work)) {
        constexpr int kRows = Config::kSpareRegisters >= 56 ? 4 : 2;
        CKGEN_ROLLED
        for (int row = 0; row < kHeight; row += 4 * kRows) drain_unaligned<T, kRows>(staged, matrix, work, row);
        return;
      }
    }
    Layout::drain(staged, matrix, work);
  }

  template <class T>
  CKGEN_DEVICE char* put(const Pack<T, Subtile::kCount>& values) const {
    static_assert(kCanStage<T>);
    char* staged = acquire();
    if constexpr (sizeof(T) == 2 && Config::kUsesStmatrix)
      put_matrices(staged, values);
    else
      Staging<Subtile, T>::put(staged, values);
    return staged;
  }

  CKGEN_DEVICE void start_store(int output, const WorkOf<Subtile>& work, char* staged) const {
    fence_async_proxy();
    wave_barrier();
    if (is_elected_lane())
      store_box(args.outputs[output], {work.column, work.row, Config::kCutsRows ? 0 : work.group},
                shared_address(staged));
  }

  CKGEN_DEVICE void next_buffer() {
    commit_stores();
    buffer ^= kBufferBytes;
  }

  // TMA would go on into the next group's rows.
  template <int Output, class T>
  CKGEN_DEVICE void write_last_rows(const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) {
    using Layout = Staging<Subtile, T>;
    char* staged = put(values);
    wave_barrier();
    Layout::for_each_chunk(staged, Output ? args.gemm.out2 : args.gemm.out, work,
                           [](int, bool is_inside, char* global, char* at) {
                             store_if(is_inside, global, load<Words<typename Layout::Chunk>, kShared>(at));
                           });
    next_buffer();
  }

  // All of the subtile that lies inside the matrix, and inside its group.
  template <int Output, class T>
  CKGEN_DEVICE void write_box(const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) {
    if constexpr (Config::kCutsRows) {
      if (work.rows < kHeight) return write_last_rows<Output>(work, values);
    }
    start_store(Output, work, put(values));
    next_buffer();
  }

  template <int Output, class T>
  CKGEN_DEVICE void write(const Matrix& matrix, const WorkOf<Subtile>& work, const Pack<T, Subtile::kCount>& values) {
    char* staged = put(values);
    if (!Subtile::kIsScattered && args.has_output_map[Output] && work.rows == kHeight && work.columns == kWidth) {
      start_store(Output, work, staged);
    } else {
      wave_barrier();
      drain<T>(staged, matrix, work);
    }
    next_buffer();
  }

  CKGEN_DEVICE void finish() const { wait_for_stores<0>(); }
};

}  // namespace ckgen
