// The `wgmma` main loop for sums that cannot stay in the instruction: those that are scaled, and those of fp8, of which
// it keeps about 14 bits. Each run of K is summed from zero, and then added to the f32 accumulator.
//
// The tensor cores need another warpgroup's products while this one adds. So that two warpgroups are enough, each
// reads and converts the operands of its next run while it waits, if it has the registers:
//
//   lanes          issue 0 ─ read 1 ─ wait ─ add 0 ─ issue 1 ─ read 2 ─ wait ─ add 1 ─ …
//   tensor cores      └──── products 0 ───┘ another's   └──── products 1 ───┘ another's
//
// Plain fp8 has nothing to read, and only waits early for the next stage.
#pragma once

#include "gemm/mainloop/wgmma_tile.h"
#include "gemm/operand/ring.h"
#include "gemm/operand/scales.h"

namespace ckgen {

template <class Config>
struct WgmmaRuns {
  using Tile = WgmmaTile<Config>;
  using Mma = typename Config::Mma;
  using Ring = ckgen::Ring<Config>;
  using Accumulator = typename Tile::Accumulator;
  using Reader = typename Tile::Reader;
  using Scales = LaneScales<Config, Accumulator>;
  using Sums = typename Mma::Acc[Mma::kN / 2];
  static constexpr bool kReadsAhead = Config::kReadsAhead, kConvertsB = Tile::kConvertsB;
  static constexpr int kLength = Mma::kHasNarrowAcc ? min(Scales::kRun, kLineBytes) : Scales::kRun;
  static constexpr int kSteps = kLength / Mma::kK, kInstructions = Tile::kInstructions;
  static constexpr int kRuns = Config::kTileK / kLength * kInstructions;  // of a stage

  // What the lanes read of a stage for one run, which covers one instruction's rows.
  struct Operands {
    Scales scales;
    typename Reader::Fragment left[kConvertsB ? kSteps : 1];

    CKGEN_DEVICE Operands(const Ring& ring, int run, int warp, u32 lane_offset)
        : scales(shared_pointer(ring.scales_of_a()), shared_pointer(ring.start()), run / kInstructions * kLength,
                 Tile::wave_row(warp), Tile::wave_column(warp)) {
      if constexpr (kConvertsB) {
        const int index = run % kInstructions;
        const auto top = Tile::place_of(index, 0);
        const Pack<u32, 2> zeros{{scales.zero_point(top.product, top.c), scales.zero_point(top.product, top.c + 1)}};
        CKGEN_UNROLL
        for (int step = 0; step < kSteps; ++step)
          Reader::read(left[step], ring.b(), lane_offset, Tile::instruction_row(index), scales.k + step * Mma::kK,
                       zeros);
        Tile::fence_fragments(left);
      }
    }
  };

  static CKGEN_DEVICE void issue(Sums& sums, const Operands& operands, const Ring& ring, int run, int warp) {
    const int k = run / kInstructions * kLength;
    begin_wgmma();
    if constexpr (kConvertsB) {
      CKGEN_UNROLL
      for (int step = 0; step < kSteps; ++step)
        Mma::multiply(sums, operands.left[step],
                      Tile::template descriptor<typename Ring::A>(ring.a(), 0, 0, k + step * Mma::kK), step > 0);
    } else {
      Tile::template issue<kLength>(sums, ring, Tile::group_row(warp), run % kInstructions, k, true);
    }
    commit_wgmma();
  }

  static CKGEN_DEVICE void add(Accumulator& accumulator, const Sums& sums, const Scales& scales, int run) {
    const int index = run % kInstructions;
    CKGEN_UNROLL
    for (int i = 0; i < Mma::kN / 2; ++i) {
      const auto at = Tile::place_of(index, i);
      accumulator.acc[index][i] += f32(sums[i]) * scales.at(at.product, at.r, at.c);
    }
    fence_operand(accumulator.acc[index]);
  }

  // If it reads ahead, `operands` comes with those of the stage's first run, and leaves with those of `next`'s.
  static CKGEN_DEVICE void add_stage(Accumulator& accumulator, Operands& operands, const Ring& ring, const Ring& next,
                                     int warp, u32 lane_offset) {
    CKGEN_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      const bool is_last = run + 1 == kRuns;
      if (!kReadsAhead && run > 0) operands = Operands(ring, run, warp, lane_offset);
      const Operands own = operands;
      Sums sums;
      issue(sums, own, ring, run, warp);
      if constexpr (kReadsAhead) {
        if (is_last) wait_mbarrier(next.full(), next.parity);
        operands = Operands(is_last ? next : ring, (run + 1) % kRuns, warp, lane_offset);
        if (kConvertsB) fence_schedule();  // or the assembler would convert after the wait
      }
      if (kConvertsB && is_last) fence_async_proxy();
      wait_for_wgmma<0>();
      fence_operand(sums);
      if (is_last) {
        if (kIsScaled<Config>) wave_barrier();  // every lane has read its scales
        Ring::release(ring.empty());
      }
      add(accumulator, sums, own.scales, run);
    }
  }

  static CKGEN_DEVICE void accumulate(Ring& ring, int k_tiles, int warp, u32 lane_offset, Accumulator& accumulator) {
    const auto first_operands = [&]() CKGEN_INLINE_LAMBDA {
      wait_mbarrier(ring.full(), ring.parity);
      return Operands(ring, 0, warp, lane_offset);
    };
    if constexpr (kReadsAhead) {
      // Two sets of registers take turns, so a trip has an even number of runs. With an exit between them, the
      // assembler would wait for each wgmma.
      constexpr int kStagesInTrip = kConvertsB && kRuns % 2 ? 2 : 1;
      if (k_tiles <= 0) return;
      Operands operands = first_operands();
      const auto step = [&]() CKGEN_INLINE_LAMBDA {
        // The last stage is read a second time, which spares the loop a branch.
        Ring next = ring;
        next.step(--k_tiles > 0);
        add_stage(accumulator, operands, ring, next, warp, lane_offset);
        ring = next;
      };
      CKGEN_ROLLED
      while (k_tiles >= kStagesInTrip) {
        CKGEN_UNROLL
        for (int each = 0; each < kStagesInTrip; ++each) step();
      }
      if (kStagesInTrip > 1 && k_tiles > 0) step();
      ring.step();
    } else {
      CKGEN_ROLLED
      for (; k_tiles > 0; --k_tiles, ring.step()) {
        Operands operands = first_operands();
        add_stage(accumulator, operands, ring, ring, warp, lane_offset);
      }
    }
  }
};

}  // namespace ckgen
