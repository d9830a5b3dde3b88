// The `staged` main loop: global memory to registers to shared memory to matrix instructions. The loads of
// the next tile are in flight while this one is multiplied. It takes any size, stride and alignment.
//
//   one buffer:   load tile t+1 ─ multiply t ─ barrier ─ write t+1 ─ barrier
//   two buffers:  load tile t+1 ─ multiply t ─ write t+1 to the other buffer ─ barrier
//
// With two, a buffer is written one barrier after its last read. A last barrier frees both for the epilogue.
#pragma once

#include "gemm/operand/stager.h"
#include "tile/wave_tile.h"

namespace ckgen {

template <class Config>
struct Staged {
  using A = StagedOperand<Config, typename Config::A>;
  using B = StagedOperand<Config, typename Config::B>;
  static constexpr int kTileK = Config::kTileK, kStageBytes = Config::A::kStagePitch, kRowsOfA = Config::Mma::kRowsOfA;
  static constexpr int kWaveM = Config::kTileM / Config::kWavesM, kWaveN = Config::kTileN / Config::kWavesN;
  using Wave = WaveTile<Config, kWaveM, kWaveN>;
  using Accumulator = Either<kIsScaled<Config> && !kFeedsScales<Config>, ScaledTile<Wave>, Wave>;
  static constexpr int kStepsInTile = kTileK * A::Tile::kElementBytes / Wave::kStepBytes;
  using Fragment = typename Wave::Fragment;

  // Of the wave's part of the tile, for its scales. The compiler would work it out again in every trip.
  struct Corner {
    int row, column;
  };

  static CKGEN_DEVICE bool holds_result() { return true; }
  static CKGEN_DEVICE int wave_row() { return u32(wave_index()) / Config::kWavesN * kWaveM; }
  static CKGEN_DEVICE int wave_column() { return u32(wave_index()) % Config::kWavesN * kWaveN; }

  // `row` is the lane's row of the wave's first fragment, and the wanted one lies `rows_on` below it.
  template <class Tile, int WaveRows>
  static CKGEN_DEVICE Fragment read_fragment(const char* tile, int row, int rows_on, int step) {
    constexpr bool kSharesNoBit = power_of_two_in(WaveRows) == WaveRows;
    Pack<Pack<u32, 4>, sizeof(Fragment) / kChunkBytes> chunks{};  // fp4 fills half of them
    CKGEN_UNROLL
    for (int i = 0; i < int(sizeof(Fragment)) / kChunkBytes / Tile::kValuesInElement; ++i) {
      // The lanes that share a row take its chunks in turn, which spares the banks.
      const int byte = Config::Mma::k_group(lane_index()) * kChunkBytes;
      const int bytes_on = step * Wave::kStepBytes / Tile::kValuesInElement + i * Config::Mma::kKGroups * kChunkBytes;
      const int offset =
          kSharesNoBit ? Tile::offset(row, byte, rows_on, bytes_on) : Tile::offset(row + rows_on, byte, 0, bytes_on);
      // Else clang 19 and 20 read half the chunk a second time, for an operand of 64 bits.
      if constexpr (kIsScaled<Config> && kSame<typename Config::Mma::Operand, i64>)
        chunks.at[i] = bit_cast<Pack<u32, 4>>(opaque_word(read_shared<NativeWord<kChunkBytes>::Type>(tile + offset)));
      else
        chunks.at[i] = load<Pack<u32, 4>, kShared>(tile + offset);
    }
    return bit_cast<Fragment>(chunks);
  }

  // For the wave's `down`-th row of instructions.
  static CKGEN_DEVICE void read_a(Fragment (&a)[kRowsOfA], const char* stage, int row, int down, int step) {
    CKGEN_UNROLL
    for (int r = 0; r < kRowsOfA; ++r)
      a[r] = read_fragment<typename A::Tile, kWaveM>(stage + A::offset_of(0), row,
                                                     (down * kRowsOfA + r) * Config::Mma::kM / kRowsOfA, step);
  }

  static CKGEN_DEVICE void read_b(Fragment (&b)[Wave::kFragmentsOfB], const char* stage, int column, int step) {
    CKGEN_UNROLL
    for (int j = 0; j < Wave::kFragmentsOfB; ++j)
      b[j] = read_fragment<typename B::Tile, kWaveN>(stage + B::offset_of(j / Wave::kAcross), column,
                                                     j % Wave::kAcross * Config::Mma::kN, step);
  }

  static CKGEN_DEVICE void multiply_with_scales(Wave& wave, const char* stage, int row, int column, Corner corner) {
    using ScalesOfA = FedScales<Config, typename Config::A>;
    using ScalesOfB = FedScales<Config, typename Config::B>;
    CKGEN_UNROLL
    for (int step = 0; step < kStepsInTile; ++step) {
      Fragment b[Wave::kFragmentsOfB];
      u32 scales[Wave::kFragmentsOfB];
      read_b(b, stage, column, step);
      CKGEN_UNROLL
      for (int j = 0; j < Wave::kFragmentsOfB; ++j)
        scales[j] = ScalesOfB::read(stage, j / Wave::kAcross, corner.column, j % Wave::kAcross, step);
      CKGEN_UNROLL
      for (int i = 0; i < Wave::kDown; ++i) {
        Fragment a[kRowsOfA];
        read_a(a, stage, row, i, step);
        wave.multiply(i, a[0], ScalesOfA::read(stage, 0, corner.row, i, step), b, scales);
      }
    }
  }

  template <int Steps = kStepsInTile>
  static CKGEN_DEVICE void multiply_steps(Wave& wave, const char* stage, int row, int column, int first_step = 0) {
    CKGEN_UNROLL
    for (int step = first_step; step < first_step + Steps; ++step) {
      Fragment b[Wave::kFragmentsOfB];
      read_b(b, stage, column, step);
      CKGEN_UNROLL
      for (int i = 0; i < Wave::kDown; ++i) {
        Fragment a[kRowsOfA];
        read_a(a, stage, row, i, step);
        wave.multiply(i, a, b);
      }
      // Else the compiler may read all the steps' fragments at once, and run out of registers.
      if (Config::Mma::kKGroups == 1) sched_barrier();
    }
  }

  // A run is summed for all the wave's rows at once, or for one instruction's at a time. The second holds the whole
  // run's fragments of B in place of a second set of accumulators.
  static CKGEN_DEVICE void multiply_runs(ScaledTile<Wave>& total, const char* stage, int row, int column,
                                         Corner corner) {
    using Part = WaveTile<Config, Config::kRunRows, kWaveN>;
    using Scales = LaneScales<Config, Part, true>;
    constexpr int kSteps = kStepsInTile * Scales::kRun / kTileK;
    CKGEN_UNROLL
    for (int run = 0; run < kTileK / Scales::kRun; ++run) {
      Scales scales(stage, stage, run * Scales::kRun, corner.row, corner.column);
      if constexpr (Config::kRunRows == kWaveM) {
        Wave sums;
        multiply_steps<kSteps>(sums, stage, row, column, run * kSteps);
        total.add(sums, scales);
      } else {
        Fragment b[kSteps][Wave::kFragmentsOfB];
        CKGEN_UNROLL
        for (int step = 0; step < kSteps; ++step) read_b(b[step], stage, column, run * kSteps + step);
        CKGEN_UNROLL
        for (int i = 0; i < Wave::kDown; ++i) {
          Part sums;
          CKGEN_UNROLL
          for (int step = 0; step < kSteps; ++step) {
            Fragment a[kRowsOfA];
            read_a(a, stage, row, i, run * kSteps + step);
            sums.multiply(0, a, b[step]);
          }
          if (i > 0) scales.move_to(stage, corner.row + i * Config::kRunRows);
          total.add(sums, scales, i * Part::Rows::kCount);
        }
      }
      sched_barrier();  // else several runs' sums may be held at once
    }
  }

  static CKGEN_DEVICE void multiply_stage(Accumulator& wave, const char* stage, int row, int column, Corner corner) {
    if constexpr (kFeedsScales<Config>)
      multiply_with_scales(wave, stage, row, column, corner);
    else if constexpr (kIsScaled<Config>)
      multiply_runs(wave, stage, row, column, corner);
    else
      multiply_steps(wave, stage, row, column);
  }

  // Adds the product of `k` columns of both operands to the wave's accumulators, and leaves shared memory free.
  static CKGEN_DEVICE void multiply(Accumulator& wave, A& a, B& b, int k, char* shared) {
    const int row = wave_row() + Wave::row_of_a(0), column = wave_column() + Wave::row_of_b(0);
    const Corner corner = kIsScaled<Config> ? Corner{wave_row(), wave_column()} : Corner{};
    int stage = 0;  // the byte offset of the tile that was deposited last
    const auto deposit = [&](int thread, bool is_whole = true) CKGEN_INLINE_LAMBDA {
      if constexpr (Config::A::kIsTransformed || Config::B::kIsTransformed) {
        a.transform(thread, is_whole, k);
        b.transform(thread, is_whole, k);
      }
      if (Config::kStages == 1)
        block_barrier();
      else
        stage = kStageBytes - stage;
      a.deposit(shared + stage, thread);
      b.deposit(shared + stage, thread);
      block_barrier();
    };

    bool is_tile_waiting = false;
    const int least_whole_k = kTileK + (!kLoadsNeedAlignment && (a.overhangs() || b.overhangs()));
    if (k >= least_whole_k && a.is_regular() && b.is_regular()) {
      a.fetch_whole();
      b.fetch_whole();
      deposit(thread_index());
      is_tile_waiting = true;
      CKGEN_ROLLED
      for (k -= kTileK; k >= least_whole_k; k -= kTileK) {
        a.fetch_whole();
        b.fetch_whole();
        sched_barrier();
        multiply_stage(wave, shared + stage, row, column, corner);
        sched_barrier();
        deposit(thread_index());
      }
    }
    // The tail of K, and all of K for operands that are not regular.
    CKGEN_ROLLED
    for (; k > 0 || is_tile_waiting; k -= kTileK) {
      if (k > 0) {
        a.fetch_masked(k);
        b.fetch_masked(k);
      }
      if (is_tile_waiting) multiply_stage(wave, shared + stage, row, column, corner);
      is_tile_waiting = k > 0;
      // Computed again, since this loop has no registers in which to keep the deposit's addresses.
      if (k > 0) deposit(opaque_thread_index(), false);
    }
    block_barrier();
  }

  static CKGEN_DEVICE void accumulate(const GemmArguments& args, const Work& work, Accumulator& accumulator,
                                      char* shared) {
    A a = A::of(args, work);
    B b = B::of(args, work);
    multiply(accumulator, a, b, work.k_length, shared);
  }
};

}  // namespace ckgen
