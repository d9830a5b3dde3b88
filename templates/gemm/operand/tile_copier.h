// A block's threads lay one buffer's tiles down as TMA would, with zeros outside the matrix. Each thread takes a piece
// of every few lines of memory, and reads no byte that is not an element:
//
//   lines start on 16 bytes                        chunks, by cp.async
//   on 4 bytes, or the tile is to be transposed    words, by cp.async
//   on 2 bytes                                     words, through registers
#pragma once

#include <cp_async.h>
#include <lanes.h>
#include <prefetch.h>

#include "gemm/operand/tma_tile.h"

namespace ckgen {

template <class Config, class Operand>
struct TileCopier {
  using Tile = TmaTile<Config, Operand>;
  static constexpr bool kContiguousK = Operand::kContiguousK, kTransposes = kContiguousK != Tile::kContiguousK;
  static constexpr int kElementBytes = Tile::kElementBytes, kWordBytes = 4, kWarps = Config::kThreads / kWaveSize;
  // Of a tile, in global memory.
  static constexpr int kLines = kContiguousK ? Operand::kRows : Config::kTileK;
  static constexpr int kLength = (kContiguousK ? Config::kTileK : Operand::kRows) * kElementBytes;

  template <int Bytes>
  struct Pieces {
    // Half a line at a time halves the bank conflicts of a transposing write.
    static constexpr int kAcross = min(power_of_two_in(kLength), kTransposes ? kLineBytes / 2 : kLineBytes) / Bytes;
    static constexpr int kDown = Config::kThreads / kAcross, kPasses = ceil_div(kLines, kDown);
    static constexpr int kCount = kLength / (kAcross * Bytes) * kPasses;

    // A warp's lines of words lie an even number apart, so that they are all aligned alike.
    static CKGEN_DEVICE u32 line(u32 thread) {
      return Bytes == 2 * kElementBytes ? thread / kWaveSize + thread % kWaveSize / kAcross * kWarps : thread / kAcross;
    }
    static CKGEN_DEVICE u32 along(u32 thread) { return thread % kAcross * (Bytes / kElementBytes); }
    // From a thread's first piece to its others, in lines and in elements.
    static CKGEN_DEVICE constexpr int lines_on(int piece) { return piece % kPasses * kDown; }
    static CKGEN_DEVICE constexpr int along_on(int piece) {
      return piece / kPasses * kAcross * (Bytes / kElementBytes);
    }
  };

  // The next tile, and how much of the matrix lies from its corner on.
  const char* origin;
  i64 pitch;
  int rows, k_left;

  static CKGEN_DEVICE TileCopier of(const GemmArguments& args, const Work& work, int buffer) {
    const Source<Operand> source(args, work, buffer);
    return {source.first(), source.leading_dimension() * kElementBytes, source.rows, work.k_length};
  }

  CKGEN_DEVICE TileCopier ahead(int tiles) const {
    const int k = tiles * Config::kTileK;
    return {origin + k * (kContiguousK ? kElementBytes : pitch), pitch, rows, k_left - k};
  }

  CKGEN_DEVICE bool has_lines_on(int bytes) const { return (u32(u64(origin)) | u32(pitch)) % bytes == 0; }
  CKGEN_DEVICE int lines_inside() const { return kContiguousK ? rows : k_left; }
  CKGEN_DEVICE int length_inside() const { return kContiguousK ? k_left : rows; }
  // Whether every piece of the widest kind is aligned, and lies wholly inside or outside.
  CKGEN_DEVICE bool is_regular() const {
    return kTransposes || (has_lines_on(kChunkBytes) & u32(length_inside()) * kElementBytes % kChunkBytes == 0);
  }

  static CKGEN_DEVICE constexpr u32 place(int line, int along) {
    return kContiguousK ? Tile::swizzled(line, along) : Tile::swizzled(along, line);
  }

  // Calls `visit(piece, its address in the tile, its address in the matrix, whether its line is inside, how many
  // elements the line has from it on)`.
  template <int Bytes, class Visit>
  CKGEN_DEVICE void for_each_piece(u32 tile, int first, int end, Visit visit) const {
    using P = Pieces<Bytes>;
    const u32 line = P::line(thread_index()), along = P::along(thread_index());
    // Else the compiler keeps every word's offset in registers, from one tile to the next.
    const i64 step = Bytes == kChunkBytes ? pitch : opaque(pitch);
    const char* const from = origin + (line * step + along * kElementBytes);
    CKGEN_UNROLL
    for (int piece = first; piece < end; ++piece) {
      const int down = P::lines_on(piece), across = P::along_on(piece);
      if (down + P::kDown > kLines && line + down >= kLines) continue;
      // The swizzle is linear, so only the distance within a line costs an instruction.
      const u32 distance = place(down, across);
      visit(piece, tile + (place(line, along) ^ distance % kLineBytes) + distance / kLineBytes * kLineBytes,
            from + down * step + across * kElementBytes, down < lines_inside() - int(line),
            length_inside() - int(along) - across);
    }
  }

  template <int Bytes, bool AreWhole = false>
  CKGEN_DEVICE void copy_pieces(u32 tile) const {
    // Past L1, short lines each take a request of their own. Where every block reads the same few, those queue.
    const bool has_short_lines = pitch <= kLineBytes;
    for_each_piece<Bytes>(tile, 0, Pieces<Bytes>::kCount, [&](int, u32 to, const char* from, bool is_inside, int left) {
      if constexpr (Bytes == kElementBytes)
        copy_word_if(to, from, is_inside & left > 0);
      else if constexpr (AreWhole)
        copy_chunk_if(to, from, is_inside & left > 0, has_short_lines);
      else
        copy_async<Bytes, true>(to, from, is_inside ? min(max(left, 0), Bytes / kElementBytes) * kElementBytes : 0);
    });
  }

  CKGEN_DEVICE void copy_through_registers(u32 tile) const {
    constexpr int kCount = Pieces<kWordBytes>::kCount, kInFlight = min(kCount, 16);
    CKGEN_UNROLL
    for (int first = 0; first < kCount; first += kInFlight) {
      const int end = min(first + kInFlight, kCount);
      u32 low[kInFlight], high[kInFlight];
      for_each_piece<kWordBytes>(tile, first, end, [&](int piece, u32, const char* from, bool is_inside, int left) {
        low[piece - first] = is_inside & left > 0 ? load<u16>(from) : 0;
        high[piece - first] = is_inside & left > 1 ? load<u16>(from + 2) : 0;
      });
      for_each_piece<kWordBytes>(tile, first, end, [&](int piece, u32 to, const char*, bool, int) {
        store<kShared>(const_cast<char*>(shared_pointer(to)), low[piece - first] | high[piece - first] << 16);
      });
    }
  }

  // The next tile.
  template <bool IsRegular>
  CKGEN_DEVICE void copy(u32 tile) {
    if constexpr (kTransposes) {
      copy_pieces<kWordBytes>(tile);
    } else if (IsRegular || has_lines_on(kChunkBytes)) {
      copy_pieces<kChunkBytes, IsRegular>(tile);
    } else if (kElementBytes == kWordBytes || u64(origin + wave_index() * pitch) % kWordBytes == 0) {
      copy_pieces<kWordBytes>(tile);
    } else {
      copy_through_registers(tile);
    }
    *this = ahead(1);
  }

  // A warp waits for the loads that pass through its registers, so those are brought into L2 ahead.
  CKGEN_DEVICE void prefetch() const {
    if (kElementBytes == kWordBytes || has_lines_on(kWordBytes)) return;
    constexpr int kAcross = ceil_div(kLength, kLineBytes) + 1;
    const int last = min(length_inside(), kLength / kElementBytes) * kElementBytes - 1;
    CKGEN_UNROLL
    for (int first = 0; first < kLines * kAcross; first += Config::kThreads) {
      const u32 index = first + thread_index();
      const int line = index / kAcross, byte = index % kAcross * kLineBytes;
      if (line < min(lines_inside(), kLines)) prefetch_line(origin + line * pitch + min(byte, last));
    }
  }
};

}  // namespace ckgen
