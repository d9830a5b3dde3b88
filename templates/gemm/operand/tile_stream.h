// The tiles of an operand in global memory, as CDNA's buffer loads take them.
#pragma once

#include <cdna.h>

#include "gemm/operand/operand.h"

namespace ckgen {

template <class Config, class Operand>
struct TileStream {
  static constexpr int kElementBytes = sizeof(typename Operand::Stored), kWidth = kChunkBytes / kElementBytes;
  static constexpr bool kContiguousK = Operand::kContiguousK, kIsGathered = Operand::kIsGathered;
  static constexpr int kPasses = ceil_div(Operand::kRows * Config::kTileK / kWidth, Config::kThreads);

  // A gathered operand's offsets come from memory, so the lane holds one for each pass.
  struct Gathered : RowMap<true> {
    u32 offsets[kPasses];
  };

  const char* first;
  i64 leading_dimension;
  int rows;  // of the tile that lie inside the matrix
  Either<kIsGathered, Gathered, RowMap<false>> map;
  const char* next = first;
  int tiles_left = 0;

  // `Feed::position(pass)` is the lane's row and k in each pass.
  template <class Feed>
  static CKGEN_DEVICE TileStream of(const Source<Operand>& source) {
    TileStream stream{wave_uniform(source.first()), source.leading_dimension(), source.rows, {source.map}};
    if constexpr (kIsGathered) {
      CKGEN_UNROLL
      for (int pass = 0; pass < kPasses; ++pass) {
        const auto at = Feed::position(pass);
        const u32 offset = source.map(at.row) * u32(stream.line_bytes()) + at.k * kElementBytes;
        stream.map.offsets[pass] = at.row < source.rows ? offset : kOutside;
      }
    }
    return stream;
  }

  CKGEN_DEVICE i64 line_bytes() const { return leading_dimension * kElementBytes; }
  CKGEN_DEVICE i64 k_bytes() const { return kContiguousK ? kElementBytes : line_bytes(); }

  // The last chunk of each line hangs over its end. What it picks up feeds only results that are never stored,
  // but the matrix's last line must go through `fetch_masked`.
  CKGEN_DEVICE bool overhangs() const { return !kContiguousK && rows % kWidth != 0; }

  // Whether buffer loads can take its whole tiles.
  CKGEN_DEVICE bool is_regular(u32 alignment) const {
    constexpr u64 kLongestLine = kOutside / 2 / (kContiguousK ? Operand::kRows : Config::kTileK);
    if constexpr (kIsGathered) {
      if (!map.is_near(line_bytes())) return false;
    }
    return (u64(first) | line_bytes()) % alignment == 0 && u64(line_bytes()) < kLongestLine &&
           (!overhangs() || line_bytes() >= kChunkBytes);
  }

  CKGEN_DEVICE u32 offset_of(int pass, int row, int k) const {
    if constexpr (kIsGathered) return map.offsets[pass];
    const u32 offset = (kContiguousK ? row : k) * u32(line_bytes()) + (kContiguousK ? k : row) * kElementBytes;
    return row < rows ? offset : kOutside;
  }

  // A buffer starts anew at each tile, since its offsets have only 32 bits.
  CKGEN_DEVICE Buffer buffer(const char* base) const { return buffer_at(base, tiles_left); }

  CKGEN_DEVICE void advance() {
    next += Config::kTileK * k_bytes();
    --tiles_left;
  }

  // Starts to load the next tile into a Stager's registers. With `length`, those vectors that start past so much of
  // its K are zeros.
  template <class Carrier>
  CKGEN_DEVICE void load(Carrier& carrier, int length = Config::kTileK) {
    // Moving the buffer from line to line spares each lane an offset per line.
    const char* base = next;
    CKGEN_UNROLL
    for (int line = 0; line < Carrier::kDepth; ++line, base = in_scalar_registers(base + k_bytes())) {
      CKGEN_UNROLL
      for (int pass = 0; pass < Carrier::kPasses; ++pass) {
        const auto at = Carrier::position(pass);
        const bool is_inside = length == Config::kTileK || at.k + line < length;
        carrier.vectors[pass][line] = read_buffer(buffer(base), is_inside ? offset_of(pass, at.row, at.k) : kOutside);
      }
    }
    advance();
  }

  // All lanes agree on these already. Where a masked fetch and a whole one join, clang 19 and 20 lose sight of
  // that, and would build each buffer in vector registers.
  CKGEN_DEVICE void make_uniform() {
    next = wave_uniform(next);
    tiles_left = wave_uniform(tiles_left);
  }
};

}  // namespace ckgen
