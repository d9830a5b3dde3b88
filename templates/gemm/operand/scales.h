// Scales for blocks of K. They reach a stage beside their operand's tile, as 32-bit words. The instruction sums a run
// of K that lies within one block, from zero, and that sum is scaled as it is added to the f32 accumulator:
//
//   accumulator(r, c) += sum(r, c) * (scale of A's row r * scale of B's row c)
//
// So a weight is never rounded, and a scale may lie outside the range of the instruction's type. An operand has:
//
//   Scale                 f32 or e8m0
//   kScaleK, kScaleRows   the block that shares a scale. kScaleK is zero if it has none
//   kScalesInWord         along K. More than one only for e8m0 that is copied as it is
//   kScaleOffset          where they lie in a stage, by buffer, then K, then row
//
// A block past the end of K gets a word of zero, since its sum of zeros must not meet a NaN.
#pragma once

#include "gemm/operand/operand.h"

namespace ckgen {

template <class Config>
constexpr bool kIsScaled = Config::A::kScaleK > 0 || Config::B::kScaleK > 0;

template <class Config, class Operand>
struct ScaleTile {
  using Scale = typename Operand::Scale;
  static constexpr bool kIsPresent = Operand::kScaleK > 0;
  static constexpr int kBlock = kIsPresent ? min(Operand::kScaleK, Config::kTileK) : Config::kTileK;
  static constexpr int kWordK = kBlock * Operand::kScalesInWord, kWords = Config::kTileK / kWordK;
  static constexpr int kRows = ceil_div(Operand::kRows, Operand::kScaleRows);

  // `row` counts rows of scales.
  static CKGEN_DEVICE constexpr u32 offset(int buffer, u32 row, u32 k) {
    return Operand::kScaleOffset + ((buffer * kWords + k / kWordK) * kRows + row) * sizeof(u32);
  }

  // The words of a lane's rows along `Axis`, for a wave whose own start at `first`.
  template <class Axis>
  static CKGEN_DEVICE Pack<u32, Axis::kCount> read(const char* stage, int buffer, u32 first, int k) {
    constexpr int kAtOnce = Operand::kScaleRows == 1 ? Axis::kAdjacent : 1;
    // Rows that share a scale come in a power of two, as do the waves' and the instructions' then.
    const u32 row = kRows == 1                 ? 0
                    : Operand::kScaleRows == 1 ? first + Axis::first(lane_index())
                                               : first / Operand::kScaleRows;
    Pack<Pack<u32, kAtOnce>, Axis::kCount / kAtOnce> words{};
    CKGEN_UNROLL
    for (int i = 0; kIsPresent && i < Axis::kCount; i += kAtOnce)
      load_into<kShared>(words.at[i / kAtOnce],
                         stage + row * sizeof(u32) + offset(buffer, Axis::offset(i) / Operand::kScaleRows, k));
    return bit_cast<Pack<u32, Axis::kCount>>(words);
  }

  static CKGEN_DEVICE f32 value(u32 word, int k) {
    if constexpr (!kIsPresent) {
      return 1;
    } else if constexpr (kSame<Scale, e8m0>) {
      // The top bit of the mantissa makes the least exponent 2^-127, and the greatest a NaN.
      const u32 exponent = word >> k % kWordK / kBlock * 8 & 0xff;
      return bit_cast<f32>(exponent << 23 | u32((exponent + 1 & 0xfe) == 0) << 22);
    } else {
      return bit_cast<f32>(kSame<typename Operand::Stored, u4> ? word & ~kZeroPointMask : word);
    }
  }
};

// One buffer's scales in a work item.
template <class Config, class Operand>
struct ScaleSource {
  using Scale = typename Operand::Scale;
  const Matrix& matrix;
  int group, row, rows;
  RowMap<Operand::kIsGathered> map;

  template <class Arguments>
  CKGEN_DEVICE ScaleSource(const Arguments& args, const Work& work, int buffer)
      : matrix(static_cast<const typename Config::Arguments&>(args).scales[!Operand::kIsA + buffer]),
        group(work.group),
        row(Operand::kIsA ? work.row : work.column),
        rows(Operand::kIsA ? work.rows : work.columns),
        map(decltype(map)::of(args, work)) {}

  // `down` counts the tile's rows.
  CKGEN_DEVICE const char* at(int down, u32 k) const {
    const u32 line = Operand::kIsGathered ? map(down) : row + down;
    return element<Scale>(matrix, group, line / Operand::kScaleRows, k / Operand::kScaleK);
  }
  CKGEN_DEVICE i64 row_bytes() const { return matrix.row_stride * sizeof(Scale); }
  CKGEN_DEVICE i64 block_bytes() const { return matrix.column_stride * sizeof(Scale); }
};

// What a lane needs to scale its sums over one run of K, which starts at the tile's `k`.
template <class Config, class Accumulator>
struct LaneScales {
  using A = ScaleTile<Config, typename Config::A>;
  using B = ScaleTile<Config, typename Config::B>;
  using Rows = typename Accumulator::Rows;
  using Columns = typename Accumulator::Columns;
  // The longest run that lies within a block of each operand.
  static constexpr int kRun = min(A::kBlock, B::kBlock);

  const int k;
  Pack<u32, Rows::kCount> a;
  Pack<u32, Columns::kCount> b[Config::B::kBuffers];

  CKGEN_DEVICE LaneScales(const char* stage, int k, int wave_row, int wave_column)
      : k(k), a(A::template read<Rows>(stage, 0, wave_row, k)) {
    CKGEN_UNROLL
    for (int product = 0; product < Config::B::kBuffers; ++product)
      b[product] = B::template read<Columns>(stage, product, wave_column, k);
  }

  CKGEN_DEVICE f32 at(int product, int r, int c) const { return A::value(a.at[r], k) * B::value(b[product].at[c], k); }
  CKGEN_DEVICE u32 zero_point(int product, int c) const { return b[product].at[c] & kZeroPointMask; }
};

// The accumulators of a wave whose sums, of the type `Run`, are scaled.
template <class Run>
struct ScaledTile {
  using Rows = typename Run::Rows;
  using Columns = typename Run::Columns;
  f32 acc[Run::kProducts][Rows::kCount][Columns::kCount] = {};

  template <class Scales>
  CKGEN_DEVICE void add(const Run& run, const Scales& scales) {
    CKGEN_UNROLL
    for (int i = 0; i < Run::kProducts * Rows::kCount * Columns::kCount; ++i) {
      const int product = i / Columns::kCount % Run::kProducts, r = i / Columns::kCount / Run::kProducts;
      const int c = i % Columns::kCount;
      acc[product][r][c] += f32(run.value(product, r, c)) * scales.at(product, r, c);
    }
  }

  CKGEN_DEVICE f32 value(int product, int r, int c) const { return acc[product][r][c]; }
};

}  // namespace ckgen
