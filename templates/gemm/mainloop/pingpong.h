// The `pingpong` main loop, for CDNA. A wave alternates a cluster of memory instructions with a cluster of matrix
// instructions. The second four of eight waves run one barrier behind the first, so on each SIMD one wave
// multiplies while the other loads. A block of four waves leaves the other part to a second block.
//
//   waves 0-3:  │ read │ MFMA │ … │ last read │ MFMA      │ refill │ MFMA   │ read …
//   waves 4-7:         │ read │ … │ MFMA      │ last read │ MFMA   │ refill │ MFMA …
//
// Each │ is a barrier, before which a wave waits for its own LDS accesses. So a refill of A starts a barrier after
// the last read by either half. A wave waits for the older copies straight to LDS before the barrier after a refill.
#pragma once

#include "gemm/operand/feed.h"
#include "tile/wave_tile.h"

namespace ckgen {

template <class Config>
struct Pingpong {
  using FeedA = FedOperand<Config, typename Config::A>;
  using FeedB = FedOperand<Config, typename Config::B>;
  static constexpr int kTileK = Config::kTileK, kWaves = Config::kWavesM * Config::kWavesN;
  static constexpr int kWaveM = Config::kTileM / Config::kWavesM, kWaveN = Config::kTileN / Config::kWavesN;
  using Accumulator = WaveTile<Config, kWaveM, kWaveN>;
  using Wave = Accumulator;
  using Fragment = typename Wave::Fragment;
  static constexpr int kSteps = FeedA::kRowBytes / Wave::kStepBytes, kHalf = Wave::kDown / 2;
  static constexpr int kChunks = sizeof(Fragment) / kChunkBytes;
  static constexpr bool kIsInQuarters = kChunks > 1 && kSteps == 1 && Wave::kDown % 4 == 0;
  static constexpr int kCopies = FeedA::kCopies + FeedB::kCopies;
  static constexpr bool kIsPaired = kWaves == 8;

  static CKGEN_DEVICE bool holds_result() { return true; }
  static CKGEN_DEVICE int wave_row() { return u32(wave_index()) / Config::kWavesN * kWaveM; }
  static CKGEN_DEVICE int wave_column() { return u32(wave_index()) % Config::kWavesN * kWaveN; }

  // A lane's two chunks for gfx950's 16x16x128 lie 64 bytes apart. That is the instruction's own order of K, and
  // is as free of bank conflicts as two steps of one chunk.
  template <class Feed>
  static CKGEN_DEVICE Fragment read(const Feed& feed, int buffer, int corner, int row, int step) {
    if constexpr (kChunks == 1)
      return bit_cast<Fragment>(feed.read(buffer, corner, row, step));
    else
      return bit_cast<Fragment>(
          Pack<Chunk, 2>{{feed.read(buffer, corner, row, 2 * step), feed.read(buffer, corner, row, 2 * step + 1)}});
  }

  template <int Count>
  static CKGEN_DEVICE void read_a(Fragment (&fragments)[Count], const FeedA& a, int row, int first, int step) {
    CKGEN_UNROLL
    for (int i = 0; i < Count; ++i) fragments[i] = read(a, 0, row, (first + i) * Config::Mma::kM, step);
  }

  static CKGEN_DEVICE void read_b(Fragment (&fragments)[Wave::kFragmentsOfB], const FeedB& b, int column, int step) {
    CKGEN_UNROLL
    for (int j = 0; j < Wave::kFragmentsOfB; ++j)
      fragments[j] = read(b, j / Wave::kAcross, column, j % Wave::kAcross * Config::Mma::kN, step);
  }

  // Ends a memory cluster, and runs a matrix cluster. Unpaired waves meet only where a refill needs it.
  template <int Count>
  static CKGEN_DEVICE void multiply(Wave& wave, int first, const Fragment (&a)[Count],
                                    const Fragment (&b)[Wave::kFragmentsOfB], bool borders_on_refill) {
    kIsPaired || borders_on_refill ? lds_barrier() : sched_barrier();
    set_priority<1>();
    CKGEN_UNROLL
    for (int i = 0; i < Count; ++i) wave.multiply(first + i, a + i, b);
    set_priority<0>();
    kIsPaired ? lds_barrier() : sched_barrier();
  }

  // Each step of K is two clusters: the top half of the wave's rows, and the bottom half. The last step reads
  // ahead, so that the tile's last memory cluster reads nothing and is free to overwrite it.
  static CKGEN_DEVICE void multiply_in_halves(Wave& wave, FeedA& a, FeedB& b, int row, int column) {
    // Copies issue slowly, so B's start a cluster early: as soon as all have read B.
    constexpr bool kRefillsBEarly = kIsPaired && kCopies > 0 && kSteps > 1;
    Fragment top[kHalf], bottom[kHalf], right[kSteps][Wave::kFragmentsOfB];
    read_b(right[0], b, column, 0);
    CKGEN_UNROLL
    for (int step = 0; step < kSteps - 1; ++step) {
      read_a(top, a, row, 0, step);
      multiply(wave, 0, top, right[step], false);
      read_a(bottom, a, row, kHalf, step);
      read_b(right[step + 1], b, column, step + 1);
      multiply(wave, kHalf, bottom, right[step], false);
    }
    read_a(top, a, row, 0, kSteps - 1);
    read_a(bottom, a, row, kHalf, kSteps - 1);
    if (kRefillsBEarly) b.refill();
    multiply(wave, 0, top, right[kSteps - 1], true);
    if (!kRefillsBEarly) b.refill();
    sched_barrier();
    a.refill();
    if constexpr (kCopies > 0) wait_for_copies<kCopies>();
    multiply(wave, kHalf, bottom, right[kSteps - 1], true);
  }

  // One step of 16x16x128 is the whole tile, which in halves would all be in registers at once. So the same four
  // clusters each take a quarter of the wave's rows.
  static CKGEN_DEVICE void multiply_in_quarters(Wave& wave, FeedA& a, FeedB& b, int row, int column) {
    constexpr int kQuarter = Wave::kDown / 4;
    constexpr bool kRefillsBEarly = kIsPaired && kCopies > 0;
    Fragment left[kQuarter], last[kQuarter], right[Wave::kFragmentsOfB];
    read_b(right, b, column, 0);
    CKGEN_UNROLL
    for (int first = 0; first < kHalf; first += kQuarter) {
      read_a(left, a, row, first, 0);
      multiply(wave, first, left, right, false);
    }
    read_a(left, a, row, kHalf, 0);
    read_a(last, a, row, kHalf + kQuarter, 0);
    if (kRefillsBEarly) b.refill();
    multiply(wave, kHalf, left, right, true);
    if (!kRefillsBEarly) b.refill();
    sched_barrier();
    a.refill();
    if constexpr (kCopies > 0) wait_for_copies<kCopies>();
    multiply(wave, kHalf + kQuarter, last, right, true);
  }

  // Multiplies `tiles` tiles, of which the first is fetched already, and leaves shared memory free.
  static CKGEN_DEVICE void multiply_tiles(Wave& wave, FeedA& a, FeedB& b, int tiles) {
    const bool is_behind = wave_index() >= 4;
    const int row = wave_row(), column = wave_column();
    b.refill();
    sched_barrier();
    a.refill();
    if constexpr (kCopies > 0) wait_for_copies<kCopies>();
    lds_barrier();
    if (kIsPaired && is_behind) lds_barrier();
    CKGEN_ROLLED
    do {
      if constexpr (kIsInQuarters)
        multiply_in_quarters(wave, a, b, row, column);
      else
        multiply_in_halves(wave, a, b, row, column);
    } while (--tiles > 0);
    if (kIsPaired && !is_behind) lds_barrier();
    if constexpr (kCopies > 0) wait_for_copies<0>();
    lds_barrier();
  }

  static CKGEN_DEVICE void accumulate(const GemmArguments& args, const Work& work, Accumulator& wave, char* shared) {
    FeedA a = FeedA::of(args, work, shared);
    FeedB b = FeedB::of(args, work, shared);
    for_each_run<kTileK>(a, b, work.k_length,
                         [&](int tiles) CKGEN_INLINE_LAMBDA { multiply_tiles(wave, a, b, tiles); });
  }
};

}  // namespace ckgen
