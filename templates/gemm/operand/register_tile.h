// Reads an operand from a stage into the registers of wgmma's left operand. On that way it may have any order, which
// the tf32 instruction needs, since it cannot read across K. Or it may be converted from a narrower type.
#pragma once

#include "gemm/operand/tma_tile.h"
#include "tile/dequantize.h"

namespace ckgen {

template <class Tile>
struct RegisterTileOfB {
  // A lane's share of one instruction: two adjacent columns of B, at two values of k that lie four apart.
  using Fragment = Pack<u32, 2>[2];

  // The left operand's rows are B's columns. Where a lane's lie in its warp's. To spare the banks, a warp's are two
  // runs of eight that lie 16 apart, and the runs of two warps interleave.
  struct Rows {
    static constexpr int kExtent = 24, kCount = 2, kAdjacent = 2;
    static CKGEN_DEVICE constexpr int at(u32 lane, int e) {
      return (lane & 8) * 2 + (lane & 16) / 4 + (lane & 4) / 2 + e;
    }
  };
  static CKGEN_DEVICE int first_row(int warp_of_group) { return warp_of_group % 2 * 8 + warp_of_group / 2 * 32; }

  static CKGEN_DEVICE i32 lane_offset(int warp_column) {
    return Tile::swizzled(warp_column + Rows::at(lane_index(), 0), lane_index() % 4);
  }

  // `column` and `k` are constants.
  static CKGEN_DEVICE void read(Fragment& fragment, u32 tile, u32 lane_offset, int column, int k) {
    CKGEN_UNROLL
    for (int half = 0; half < 2; ++half)
      load_into<kShared>(fragment[half], moved<kLineBytes>(tile + lane_offset, Tile::swizzled(column, k + 4 * half)));
  }
};

// A warp's rows stay together, so that TMA can store them. That costs each read a second cycle in the banks.
template <class Tile, class InstructionRows>
struct RegisterTileOfA {
  using Fragment = Pack<u32, 2>[2];
  using Rows = InstructionRows;
  static CKGEN_DEVICE int first_row(int warp_of_group) { return warp_of_group * Rows::kExtent; }

  static CKGEN_DEVICE i32 lane_offset(int warp_row) {
    return Tile::swizzled(warp_row + Rows::at(lane_index(), 0), lane_index() % 4);
  }

  static CKGEN_DEVICE void read(Fragment& fragment, u32 tile, u32 lane_offset, int row, int k) {
    CKGEN_UNROLL
    for (int i = 0; i < 4; ++i)
      load_into<kShared>(
          fragment[i / 2].at[i % 2],
          moved<kLineBytes>(tile + lane_offset, Tile::swizzled(row + Rows::at(0, i % 2), k + i / 2 * 4)));
  }
};

// Of 16 values of K, the instruction takes pairs t and t + 4 from lane t of each quad. In a chunk of u4, that lane's
// pairs are one word. Of the other types it reads each pair by itself.
template <class Tile, class Operand, class InstructionRows>
struct DequantizedTile {
  using Fragment = Pack<u32, 2>[2];
  using Rows = InstructionRows;
  using Stored = typename Operand::Stored;
  static constexpr bool kIsU4 = kSame<Stored, u4>;
  using Word = Either<kIsU4, u32, Either<kValuesIn<Stored> == 2, u8, u16>>;
  static CKGEN_DEVICE int first_row(int warp_of_group) { return warp_of_group * Rows::kExtent; }

  static CKGEN_DEVICE i32 lane_offset(int warp_row) {
    return Tile::swizzled(warp_row + Rows::at(lane_index(), 0), lane_index() % 4 * sizeof(Word));
  }

  // `zeros` are the zero points of the lane's two rows.
  static CKGEN_DEVICE void read(Fragment& fragment, u32 tile, u32 lane_offset, int row, int k,
                                Pack<u32, 2> zeros = {}) {
    CKGEN_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int byte = (k + i / 2 * 8) / kValuesIn<Stored>, in_chunk = byte % kChunkBytes;
      const u32 offset = Tile::swizzled(row + Rows::at(0, i % 2), byte - in_chunk);
      // A short line has so few chunks that the lane's offset in each can stay in a register.
      const char* chunk =
          Tile::kLineBytes < kLineBytes
              ? shared_pointer(tile) + (lane_offset ^ offset % Tile::kLineBytes) + (offset - offset % Tile::kLineBytes)
              : moved<kLineBytes>(tile + lane_offset, offset);
      const u32 word = load<Word, kShared>(chunk + (kIsU4 ? 0 : in_chunk));
      fragment[i / 2].at[i % 2] =
          Dequantize<typename Operand::Compute>::template pair<Stored>(word, kIsU4 ? in_chunk / 4 : 0, zeros.at[i % 2]);
    }
  }
};

}  // namespace ckgen
