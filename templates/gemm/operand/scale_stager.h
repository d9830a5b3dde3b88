// Carries one buffer's scales from global memory, through registers, into a stage.
#pragma once

#include "gemm/operand/scales.h"

namespace ckgen {

// `Values` is the Stager of that buffer. A thread that converts a chunk of u4 needs its zero point, so there the
// scales are dealt out as the chunks are.
template <class Config, class Operand, class Values, bool IsPresent = (Operand::kScaleK > 0)>
struct ScaleStager {
  using Tile = ScaleTile<Config, Operand>;
  static constexpr bool kHasZeros = kSame<typename Operand::Stored, u4>;
  static constexpr int kSlots = Tile::kRows * Tile::kWords;
  static constexpr int kPasses = kHasZeros ? Values::kPasses : ceil_div(kSlots, Config::kThreads);

  struct Position {
    int row, k;
  };

  static CKGEN_DEVICE u32 slot_of(int pass, int thread) { return (pass * Config::kThreads + thread) % u32(kSlots); }

  static CKGEN_DEVICE Position position(int pass, int thread) {
    const u32 slot = slot_of(pass, thread);
    if constexpr (kHasZeros) {
      const auto at = Values::position(pass, thread);
      return {at.row, at.k * kValuesIn<u4>};
    } else if constexpr (kIsScaleFed<Operand>) {
      return {int(FedScales<Config, Operand>::row_of(slot)), int(FedScales<Config, Operand>::k_of(slot))};
    } else {
      return {int(slot % Tile::kRows), int(slot / Tile::kRows * Tile::kBlock)};
    }
  }

  const char* first[kPasses];
  i64 block_bytes;
  u32 k;  // of the next tile
  u32 words[kPasses];

  CKGEN_DEVICE ScaleStager(const GemmArguments& args, const Work& work, int buffer) : k(work.k_first) {
    const ScaleSource<Config, Operand> source(args, work, buffer);
    block_bytes = source.block_bytes();
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const Position at = position(pass, thread_index());
      first[pass] = source.at(min(at.row * Operand::kScaleRows, source.rows - 1), at.k);
    }
  }

  CKGEN_DEVICE void fetch(int k_left = Config::kTileK) {
    using Word = Either<kSame<typename Operand::Scale, e8m0>, u8, u32>;
    const i64 distance = k / Operand::kScaleK * block_bytes;
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const bool is_inside = position(pass, thread_index()).k / Tile::kBlock * Tile::kBlock < k_left;
      words[pass] = is_inside ? load<Word>(first[pass] + distance) : 0;
    }
    k += Config::kTileK;
  }

  CKGEN_DEVICE u32 zero_point(int pass) const { return kHasZeros ? words[pass] & kZeroPointMask : 0; }

  CKGEN_DEVICE void deposit(char* stage, int buffer, int thread) const {
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      // Decoded once here, and not by each lane that reads it.
      const u32 word = kIsScaleFed<Operand> ? words[pass] : bit_cast<u32>(Tile::value(words[pass], 0));
      if constexpr (kHasZeros) {
        const Position at = position(pass, thread);
        store<kShared>(stage + Tile::offset(buffer, at.row, at.k), word);
      } else {
        const int whole = kSlots % Config::kThreads == 0 ? pass : 0;  // passes that need no address of their own
        store<kShared>(
            stage + slot_of(pass - whole, thread) * sizeof(u32) + Tile::offset(buffer, whole * Config::kThreads, 0),
            word);
      }
    }
  }
};

template <class Config, class Operand, class Values>
struct ScaleStager<Config, Operand, Values, false> {
  ScaleStager() = default;
  CKGEN_DEVICE ScaleStager(const GemmArguments&, const Work&, int) {}
  CKGEN_DEVICE void fetch(int = 0) {}
  CKGEN_DEVICE u32 zero_point(int) const { return 0; }
  CKGEN_DEVICE void deposit(char*, int, int) const {}
};

}  // namespace ckgen
