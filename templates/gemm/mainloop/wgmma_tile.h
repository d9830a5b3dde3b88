// How warpgroups share a tile of C, and multiply straight from a stage in shared memory.
//
// The instruction's left operand has 64 rows, 16 for each warp, and a warpgroup stacks kLayers of them. A warp's
// accumulators are those of mma.sync, side by side. Register i of lane l is at:
//
//                      column 2 * (l % 4), and the next    8 further on
//   row l / 4                    i = 0, 1                    i = 4, 5     …
//   row l / 4 + 8                i = 2, 3                    i = 6, 7     …
//
// A tile is computed transposed, with B on the left, if its rows are no multiple of 64 or B must pass through
// registers.
#pragma once

#include "gemm/operand/register_tile.h"
#include "tile/layout.h"

namespace ckgen {

template <class Config>
struct WgmmaTile {
  using Mma = typename Config::Mma;
  using Acc = typename Config::Acc;
  using A = TmaTile<Config, typename Config::A>;
  using B = TmaTile<Config, typename Config::B>;
  static constexpr bool kSwapped = Config::kSwapped, kLeftFromRegisters = Config::kLeftFromRegisters;
  static constexpr int kTileK = Config::kTileK, kWarps = Config::kWavesM * Config::kWavesN;
  static constexpr int kLeftRows = kSwapped ? Config::kTileN : Config::kTileM, kLayers = kLeftRows / (16 * kWarps);
  // On the right, B's buffers widen one instruction. On the left, each has layers of its own.
  static constexpr int kInstructions = kLayers * (kSwapped ? Config::B::kBuffers : 1);
  using Registers = Acc[Mma::kN / 2];
  static constexpr bool kConvertsB = !kSame<typename Config::B::Stored, typename Config::B::Compute>;
  using Reader = Either<kConvertsB, DequantizedTile<B, typename Config::B, typename Mma::Rows>,
                        Either<kSwapped, RegisterTileOfB<B>, RegisterTileOfA<A, typename Mma::Rows>>>;
  using Left = Axis<Either<kLeftFromRegisters, typename Reader::Rows, typename Mma::Rows>, kLayers, 64>;
  using Right = Axis<typename Mma::Columns, (kSwapped ? Config::kTileM : Config::kTileN) / 8>;

  struct Accumulator {
    using Rows = Either<kSwapped, Right, Left>;
    using Columns = Either<kSwapped, Left, Right>;
    static constexpr int kSize = kInstructions * Mma::kN / 2;
    Registers acc[kInstructions] = {};

    CKGEN_DEVICE Accumulator() { fence_operand(acc); }
    CKGEN_DEVICE Acc& operator[](int i) { return acc[i / (Mma::kN / 2)][i % (Mma::kN / 2)]; }
    CKGEN_DEVICE Acc value(int product, int r, int c) const {
      const int left = kSwapped ? product * Left::kCount + c : r, right = kSwapped ? r : product * Right::kCount + c;
      return acc[left / 2][right / 2 * 4 + left % 2 * 2 + right % 2];
    }
  };

  // The inverse of `value`, for register `i` of an instruction.
  struct Place {
    int product, r, c;
  };
  static CKGEN_DEVICE constexpr Place place_of(int instruction, int i) {
    const int left = 2 * instruction + i / 2 % 2, right = i / 4 * 2 + i % 2;
    return kSwapped ? Place{left / Left::kCount, right, left % Left::kCount}
                    : Place{right / Right::kCount, left, right % Right::kCount};
  }

  // Of the left operand.
  static CKGEN_DEVICE int group_row(int warp) { return warp / 4 * kLayers * 64; }
  static CKGEN_DEVICE int warp_row(int warp) {
    return group_row(warp) + (kLeftFromRegisters ? Reader::first_row(warp % 4) : warp % 4 * 16);
  }
  static CKGEN_DEVICE constexpr int instruction_row(int index) {
    return index / kLayers * kLeftRows + index % kLayers * 64;
  }

  static CKGEN_DEVICE int wave_row(int warp) { return kSwapped ? 0 : warp_row(warp); }
  static CKGEN_DEVICE int wave_column(int warp) { return kSwapped ? warp_row(warp) : 0; }

  // Else the compiler may convert them between two wgmma, and the assembler would then wait for each.
  template <int Count>
  static CKGEN_DEVICE void fence_fragments(typename Reader::Fragment (&fragments)[Count]) {
    CKGEN_UNROLL
    for (int i = 0; i < 4 * Count; ++i) fence_operand(fragments[i / 4][i / 2 % 2].at[i % 2]);
  }

  // The matrix descriptor of a tile, from (first_row + row, k) on. Only `first_row` is not a constant.
  template <class Tile>
  static CKGEN_DEVICE u64 descriptor(u32 tile, int first_row, int row, int k) {
    constexpr u64 kSwizzle128 = 1, kBetweenAtoms = Tile::kContiguousK ? 1 : Tile::kAtomBytes >> 4;
    const u64 start = (tile + Tile::offset(first_row, 0) & 0x3ffff) >> 4;
    return (kSwizzle128 << 62 | u64(8 * kLineBytes >> 4) << 32 | kBetweenAtoms << 16 | start) +
           (Tile::offset(row, k) >> 4);
  }

  // Issues the products of one instruction's rows over [first_k, first_k + Depth) of the stage.
  template <int Depth, class Stage>
  static CKGEN_DEVICE void issue(typename Mma::Acc (&into)[Mma::kN / 2], const Stage& stage, int first_row, int index,
                                 int first_k, bool restarts) {
    CKGEN_UNROLL
    for (int k = first_k; k < first_k + Depth; k += Mma::kK) {
      const int row = instruction_row(index);
      const u64 a = descriptor<A>(stage.a(), kSwapped ? 0 : first_row, kSwapped ? 0 : row, k);
      const u64 b = descriptor<B>(stage.b(), kSwapped ? first_row : 0, kSwapped ? row : 0, k);
      Mma::multiply(into, kSwapped ? b : a, kSwapped ? a : b, !restarts || k > first_k);
    }
  }
};

}  // namespace ckgen
