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
//   kScalesByLap          whether they lie outside the stages instead: see scale_copier.h
//
// An instruction that takes e8m0 scales is fed them, and needs no second sum. Theirs lie as its lanes hold them.
//
// A block past the end of K gets a word of zero, since its sum of zeros must not meet a NaN.
#pragma once

#include <widening.h>

#include "gemm/operand/operand.h"

namespace ckgen {

template <class Config>
constexpr bool kIsScaled = Config::A::kScaleK > 0 || Config::B::kScaleK > 0;

template <class Operand>
constexpr bool kIsScaleFed = kSame<typename Operand::Scale, e8m0> && sizeof(typename Operand::Compute) == 1;
template <class Config>
constexpr bool kFeedsScales = kIsScaleFed<typename Config::A> || kIsScaleFed<typename Config::B>;

template <class Config, class Operand>
struct ScaleTile {
  using Scale = typename Operand::Scale;
  static constexpr bool kIsPresent = Operand::kScaleK > 0;
  static constexpr int kBlock = kIsPresent ? min(Operand::kScaleK, Config::kTileK) : Config::kTileK;
  static constexpr int kWordK = kBlock * Operand::kScalesInWord, kWords = Config::kTileK / kWordK;
  static constexpr int kRows = ceil_div(Operand::kRows, Operand::kScaleRows);

  static constexpr int kRowBytes = Operand::kScalesByLap ? kChunkBytes : sizeof(u32);

  // `row` counts rows of scales.
  static CKGEN_DEVICE constexpr u32 offset(int buffer, u32 row, u32 k) {
    return Operand::kScaleOffset + ((buffer * kWords + k / kWordK) * kRows + row) * kRowBytes;
  }

  // Of a lane's rows. An MFMA's lie in fours, though its registers hold them apart.
  template <class Axis>
  static CKGEN_DEVICE constexpr int side_by_side() {
    return Axis::kAdjacent == 1 && Axis::kCount % 4 == 0 && Axis::offset(3) == 3 ? 4 : Axis::kAdjacent;
  }

  // The words of a lane's rows along `Axis`, for a wave whose own start at `first`.
  template <class Axis>
  static CKGEN_DEVICE Pack<u32, Axis::kCount> read(const char* stage, int buffer, u32 first, int k) {
    constexpr int kAtOnce = Operand::kScaleRows == 1 ? side_by_side<Axis>() : 1;
    // Rows that share a scale come in a power of two, as do the waves' and the instructions' then.
    const u32 row = kRows == 1                 ? 0
                    : Operand::kScaleRows == 1 ? first + Axis::first(lane_index())
                                               : first / Operand::kScaleRows;
    Pack<Pack<u32, kAtOnce>, Axis::kCount / kAtOnce> words{};
    CKGEN_UNROLL
    for (int i = 0; kIsPresent && i < Axis::kCount; i += kAtOnce)
      load_into<kShared>(words.at[i / kAtOnce],
                         stage + row * kRowBytes + offset(buffer, Axis::offset(i) / Operand::kScaleRows, k));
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

// What a lane needs to scale its sums over one run of K, which starts at the tile's `k`. A stage's words are decoded
// if they passed through registers, and then hold their values as f32.
template <class Config, class Accumulator, bool AreDecoded = false>
struct LaneScales {
  using A = ScaleTile<Config, typename Config::A>;
  using B = ScaleTile<Config, typename Config::B>;
  using Rows = typename Accumulator::Rows;
  using Columns = typename Accumulator::Columns;
  // The longest run that lies within a block of each operand.
  static constexpr int kRun = min(A::kBlock, B::kBlock);

  int k;
  Pack<u32, Rows::kCount> a;
  Pack<u32, Columns::kCount> b[Config::B::kBuffers];

  CKGEN_DEVICE LaneScales(const char* base_of_a, const char* base_of_b, int k, int wave_row, int wave_column)
      : k(k), a(A::template read<Rows>(base_of_a, 0, wave_row, k)) {
    CKGEN_UNROLL
    for (int product = 0; product < Config::B::kBuffers; ++product)
      b[product] = B::template read<Columns>(base_of_b, product, wave_column, k);
  }

  // To other rows, with the same columns.
  CKGEN_DEVICE void move_to(const char* stage, int row) { a = A::template read<Rows>(stage, 0, row, k); }

  template <class Tile>
  CKGEN_DEVICE f32 value(u32 word) const {
    return AreDecoded && Tile::kIsPresent ? bit_cast<f32>(word) : Tile::value(word, k);
  }
  CKGEN_DEVICE f32 at(int product, int r, int c) const { return value<A>(a.at[r]) * value<B>(b[product].at[c]); }
  CKGEN_DEVICE u32 zero_point(int product, int c) const { return b[product].at[c] & kZeroPointMask; }
};

// The scales of an instruction that takes them. Lane `row + 16 g` has a word for its row's g-th block in a step of K.
// A stage holds them by buffer, then step, then instruction, then lane.
template <class Config, class Operand>
struct FedScales {
  using Tile = ScaleTile<Config, Operand>;
  static constexpr u32 kSide = Config::Mma::kN, kBlocksInStep = Config::Mma::kKGroups;
  static constexpr u32 kOne = 127;

  static CKGEN_DEVICE u32 row_of(u32 word) { return word / kWaveSize * kSide % Tile::kRows + word % kSide; }
  static CKGEN_DEVICE u32 k_of(u32 word) {
    return (word / (Tile::kRows * kBlocksInStep) * kBlocksInStep + word / kSide % kBlocksInStep) * Tile::kBlock;
  }

  // For the `index`-th instruction of a wave whose rows start at `first`.
  static CKGEN_DEVICE u32 read(const char* stage, int buffer, u32 first, int index, int step) {
    // clang 20 would pass a constant in a scalar register, of which the instruction reads bits 23 to 30.
    if (!Tile::kIsPresent) return opaque_word(kOne);
    const char* own = stage + (first * kBlocksInStep + lane_index()) * sizeof(u32);
    return load<u32, kShared>(own + Tile::offset(buffer, (step * Tile::kRows + index * kSide) * kBlocksInStep, 0));
  }
};

// The accumulators of a wave whose sums, of the type `Run`, are scaled.
template <class Run>
struct ScaledTile {
  using Rows = typename Run::Rows;
  using Columns = typename Run::Columns;
  f32 acc[Run::kProducts][Rows::kCount][Columns::kCount] = {};

  // `run` may have only some of the lane's rows, from `first` on.
  template <class Part, class Scales>
  CKGEN_DEVICE void add(const Part& run, const Scales& scales, int first = 0) {
    CKGEN_UNROLL
    for (int i = 0; i < Run::kProducts * Part::Rows::kCount * Columns::kCount; ++i) {
      const int product = i / Columns::kCount % Run::kProducts, r = i / Columns::kCount / Run::kProducts;
      const int c = i % Columns::kCount;
      f32& total = acc[product][first + r][c];
      total += f32(run.value(product, r, c)) * scales.at(product, r, c);
      total = bit_cast<f32>(opaque_word(bit_cast<u32>(total)));  // else clang copies them into pairs, for packed FMAs
    }
  }

  CKGEN_DEVICE f32 value(int product, int r, int c) const { return acc[product][r][c]; }
};

}  // namespace ckgen
