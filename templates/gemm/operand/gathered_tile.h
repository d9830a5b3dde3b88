// Rows of A by an index, laid into a stage as TMA would lay adjacent ones. Hopper's TMA cannot gather, so the
// producer's warpgroup copies them by cp.async, eight lanes to a line. wgmma reads through the async proxy, so a
// stage is published only once its copies have landed and been fenced, which is kLag stages later:
//
//   wait(empty s) ─ copy s ─ wait for the copies of s − kLag ─ proxy fence ─ one lane of each warp arrives(full s −
//   kLag)
#pragma once

#include <cp_async.h>

#include "gemm/operand/tma_tile.h"

namespace ckgen {

template <class Config>
struct GatheredTile {
  using Operand = typename Config::A;
  using Tile = TmaTile<Config, Operand>;
  static constexpr int kWarps = 4, kChunksPerLine = kLineBytes / kChunkBytes;
  static constexpr int kRowsPerPass = kWarps * kWaveSize / kChunksPerLine;
  static constexpr int kPasses = ceil_div(Operand::kRows, kRowsPerPass);
  // Consumers release a stage only when the next is full, so a lag of more than kStages - 2 would deadlock.
  static constexpr int kLag = min(Config::kStages - 2, 6) * 2 / 3;

  const u32 thread = u32(thread_index()) % (kWarps * kWaveSize);
  const int first_row = thread / kChunksPerLine, byte = thread % kChunksPerLine * kChunkBytes;
  const int rows_left;
  u32 rows[kPasses];

  CKGEN_DEVICE GatheredTile(const TmaArguments& args, const Work& work) : rows_left(work.rows - first_row) {
    const auto map = RowMap<true>::of(args, work);
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) rows[pass] = work.rows > 0 ? map(first_row + pass * kRowsPerPass) : 0;
  }

  // `length` is what is left of K. The planner refuses a row whose bytes need more than 32 bits.
  CKGEN_DEVICE void copy(u32 tile, const Matrix& a, int k, int length) const {
    const u32 to = tile + first_row * kLineBytes + (byte ^ first_row % 8 * kChunkBytes);
    const u32 pitch = u32(a.row_stride) * Tile::kElementBytes;
    CKGEN_UNROLL
    for (int atom = 0; atom < Tile::kAtoms; ++atom) {
      const int at = atom * kLineBytes + byte,
                bytes = min(max(min(length, Config::kTileK) * Tile::kElementBytes - at, 0), kChunkBytes);
      const char* from = a.data + u32(k * Tile::kElementBytes + (bytes ? at : 0));
      CKGEN_UNROLL
      for (int pass = 0; pass < kPasses; ++pass) {
        const int down = pass * kRowsPerPass;
        if (down + kRowsPerPass <= Operand::kRows || first_row + down < Operand::kRows)
          copy_async<kChunkBytes>(to + atom * Tile::kAtomBytes + down * kLineBytes, from + u64(rows[pass]) * pitch,
                                  down < rows_left ? bytes : 0);
      }
    }
    commit_copies();
  }
};

}  // namespace ckgen
