// One operand's tile in a stage that TMA fills. It is a row of swizzle atoms, each a stack of 128-byte lines:
//
//   K contiguous:   a line is a part of one row.      atom 0: k 0-63   │ atom 1: k 64-127   (in 16 bits)
//   otherwise:      a line is one k of several rows.  atom 0: rows 0-63 │ atom 1: rows 64-127
//
// Where the tile's K is only 64 bytes of a narrow operand, its lines are that long, and take TMA's 64-byte swizzle.
//
// A second buffer's rows follow the first's. The blocks that share a tile each load a part of every atom. Rows past the
// matrix are not loaded: whatever lies in their place only reaches results that are never stored.
//
// The last rows of a group along m come in low boxes, as many as they need, and the last box may run on into the next.
//
// Along k, a group's K must be padded with zeros. Its map has a third axis with the stride of a line, which puts the
// second axis's 0 at the group's first line. TMA fills what lies before 0, so the padding goes first:
//
//   second axis   -40 … -1 │ 0 … 23 ┊ 24 … 87 │        a group of 88 lines, in tiles of 64
//                  zeros   │ tile 0 ┊ tile 1  │ the next group
#pragma once

#include <hopper.h>

#include "gemm/operand/operand.h"

namespace ckgen {

// A lane's swizzled address, moved by a constant swizzled offset. The swizzle is linear in XOR, but only the bits
// below `Mixed` need that. The rest are added, which a load does for free.
template <u32 Mixed>
CKGEN_DEVICE const char* moved(u32 address, u32 offset) {
  return shared_pointer(address ^ offset % Mixed) + offset / Mixed * Mixed;
}

template <class Config, class Operand>
struct TmaTile {
  // Places along K count elements as they are stored.
  static constexpr int kLineBytes = Operand::kLineBytes, kTileK = in_elements<Operand>(Config::kTileK);
  static constexpr bool kContiguousK = Operand::kLoadsContiguousK;
  static constexpr int kRows = Operand::kRows, kBuffers = Operand::kBuffers;
  static constexpr int kElementBytes = sizeof(typename Operand::Stored), kLineLength = kLineBytes / kElementBytes;
  // Of one buffer.
  static constexpr int kAtoms = ceil_div(kContiguousK ? kTileK : kRows, kLineLength);
  static constexpr int kAtomBytes = (kContiguousK ? kBuffers * kRows : Config::kTileK) * kLineBytes;

  static constexpr bool kCutsRows = Config::kCutsRows && Operand::kIsA;

  // Of an element, before the swizzle, which XORs its chunk with its line modulo 8.
  static CKGEN_DEVICE constexpr u32 offset(u32 row, u32 k) {
    const u32 along = kContiguousK ? k : row, line = kContiguousK ? row : k;
    return along / kLineLength * kAtomBytes + line * kLineBytes + along % kLineLength * kElementBytes;
  }

  static CKGEN_DEVICE constexpr u32 swizzled(u32 row, u32 k) {
    return offset(row, k) ^ (kContiguousK ? row : k) % 8 / (ckgen::kLineBytes / kLineBytes) * kChunkBytes;
  }

  // Lays a tile down as TMA would, from a matrix at any alignment. A whole warpgroup calls it.
  static CKGEN_DEVICE void copy(u32 tile, const GemmArguments& args, const Work& work, int k) {
    constexpr int kLinesAtOnce = 128 / kLineLength, kLinesPerTurn = 16;
    const Source<Operand> source(args, work);
    const u32 thread = u32(thread_index()) % 128, along = thread % kLineLength, first_line = thread / kLineLength;
    const i64 pitch = source.leading_dimension() * kElementBytes;
    const int k_left = work.k_first + work.k_length - k;
    const int lines = (kContiguousK ? source.rows : k_left) - first_line;
    const int length = (kContiguousK ? k_left : source.rows) - along;
    const char* from = source.at(0, k) + first_line * pitch + along * kElementBytes;
    const u32 first = tile + first_line * kLineBytes + (along * kElementBytes ^ first_line * kChunkBytes);
    CKGEN_ROLLED
    for (int line = 0; line < (kContiguousK ? lines : Config::kTileK); line += kLinesPerTurn) {
      CKGEN_UNROLL
      for (int i = 0; i < kLinesPerTurn; i += kLinesAtOnce, from += kLinesAtOnce * pitch) {
        const u32 to = (first ^ i % 8 * kChunkBytes) + (line + i) * kLineBytes;
        CKGEN_UNROLL
        for (int atom = 0; atom < kAtoms; ++atom)
          copy_element<kElementBytes>(to + atom * kAtomBytes, from + atom * kLineBytes,
                                      line + i < lines && atom * kLineLength < length);
      }
    }
  }

  // This block's share of the loads of one tile after another along K.
  struct Loader {
    const TensorMap* maps[kBuffers];
    int batches[kBuffers];
    int first, line;
    int atoms;             // that this block loads, of each buffer
    int bytes;             // that reach a stage, from all the blocks
    int rows;              // of a group along m, in the tile
    int k_first, padding;  // of a group along k

    CKGEN_DEVICE Loader(const TmaArguments& args, const Work& work, int share) : line(share * Operand::kBoxLines) {
      const Source<Operand> source(args.gemm, work);
      const u32 inside = max(source.rows, 0);
      const bool is_edge = kContiguousK && inside > line && inside < line + Operand::kBoxLines;
      first = source.row;
      atoms = kContiguousK ? (inside > line ? kAtoms : 0) : (inside + kLineLength - 1) / kLineLength;
      const u32 lines = kCutsRows ? ceil_div<u32>(inside, Operand::kEdgeLines) * Operand::kEdgeLines : inside;
      bytes = kBuffers * (kContiguousK ? lines * kLineBytes * kAtoms : atoms * kAtomBytes);
      if constexpr (kCutsRows) rows = inside;
      if constexpr (Config::kCutsK)
        k_first = work.k_first, padding = (Config::kTileK - work.k_length % Config::kTileK) % Config::kTileK;
      CKGEN_UNROLL
      for (int buffer = 0; buffer < kBuffers; ++buffer) {
        const int index = !Operand::kIsA + buffer;
        maps[buffer] = is_edge ? &args.operands[index].edge : &args.operands[index].whole;
        batches[buffer] = args.batched >> index & 1 ? work.group : 0;
      }
    }

    template <bool IsShared>
    CKGEN_DEVICE void load_last_rows(u32 tile, int k, u32 barrier, u16 blocks) const {
      CKGEN_ROLLED
      for (int row = line; row < rows; row += Operand::kEdgeLines) {
        CKGEN_UNROLL
        for (int atom = 0; atom < kAtoms; ++atom) {
          const Corner corner{k + atom * kLineLength, first + row, 0};
          const u32 to = tile + atom * kAtomBytes + row * kLineBytes;
          IsShared ? multicast_box(to, *maps[0], corner, barrier, blocks) : load_box(to, *maps[0], corner, barrier);
        }
      }
    }

    // `blocks` is the mask of those that share the tile, if `IsShared`.
    template <bool IsShared>
    CKGEN_DEVICE void load(u32 tile, int k, u32 barrier, u16 blocks) const {
      if constexpr (kCutsRows) {
        if (rows < line + Operand::kBoxLines) return load_last_rows<IsShared>(tile, k, barrier, blocks);
      }
      CKGEN_UNROLL
      for (int atom = 0; atom < kAtoms && atom < atoms; ++atom) {
        CKGEN_UNROLL
        for (int buffer = 0; buffer < kBuffers; ++buffer) {
          const int along = atom * kLineLength, batch = batches[buffer];
          const Corner corner = Config::kCutsK ? Corner{first + along, k - k_first - padding + line, k_first}
                                : kContiguousK
                                    ? Corner{k / kValuesIn<typename Operand::Stored> + along, first + line, batch}
                                    : Corner{first + along, k + line, batch};
          const u32 to = tile + offset(buffer * kRows, 0) + atom * kAtomBytes + line * kLineBytes;
          IsShared ? multicast_box(to, *maps[buffer], corner, barrier, blocks)
                   : load_box(to, *maps[buffer], corner, barrier);
        }
      }
    }
  };
};

}  // namespace ckgen
