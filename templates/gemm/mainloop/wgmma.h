// The `wgmma` main loop: warpgroups multiply straight from the stages that TMA fills.
#pragma once

#include "gemm/mainloop/wgmma_runs.h"

namespace ckgen {

template <class Config>
struct Wgmma : WgmmaTile<Config> {
  using Tile = WgmmaTile<Config>;
  using Mma = typename Config::Mma;
  using Ring = ckgen::Ring<Config>;
  using Accumulator = typename Tile::Accumulator;
  using Reader = typename Tile::Reader;
  static constexpr bool kLeftFromRegisters = Config::kLeftFromRegisters;
  static constexpr int kTileK = Config::kTileK, kInstructions = Tile::kInstructions;

  // The warps of a group can only multiply together.
  static CKGEN_DEVICE bool is_needed(const Work& work, int warp) {
    const bool is_alone = Tile::kWarps * Ring::Ranks::kGroupSize == 4;
    return is_alone || (!work.is_empty() && Tile::group_row(warp) < (Config::kSwapped ? work.columns : work.rows));
  }

  static CKGEN_DEVICE void add_stage_from_registers(Accumulator& accumulator, const Ring& ring, u32 lane_offset) {
    constexpr int kSteps = kTileK / Mma::kK;
    using Right = Either<Config::kSwapped, typename Ring::A, typename Ring::B>;
    const u32 left_tile = Config::kSwapped ? ring.b() : ring.a(), right_tile = Config::kSwapped ? ring.a() : ring.b();
    typename Reader::Fragment left[kInstructions * kSteps];
    CKGEN_UNROLL
    for (int i = 0; i < kInstructions * kSteps; ++i)
      Reader::read(left[i], left_tile, lane_offset, Tile::instruction_row(i / kSteps), i % kSteps * Mma::kK);
    if constexpr (Tile::kConvertsB) Tile::fence_fragments(left);
    begin_wgmma();
    CKGEN_UNROLL
    for (int i = 0; i < kInstructions * kSteps; ++i)
      Mma::multiply(accumulator.acc[i / kSteps], left[i],
                    Tile::template descriptor<Right>(right_tile, 0, 0, i % kSteps * Mma::kK), true);
    commit_wgmma();
    wait_for_wgmma<0>();
    Ring::release_after_loads(ring.empty());
  }

  template <class HandOver>
  static CKGEN_DEVICE void accumulate(Ring& ring, int k_tiles, int warp, Accumulator& accumulator, HandOver hand_over) {
    u32 held = 0;  // the barrier of the stage whose products are in flight
    i32 lane_offset = Reader::lane_offset(Tile::warp_row(warp));
    if constexpr (kLeftFromRegisters) fence_operand(lane_offset);  // or every stage would work it out again
    if constexpr (kIsScaled<Config> || Mma::kHasNarrowAcc) {
      WgmmaRuns<Config>::accumulate(ring, k_tiles, warp, lane_offset, accumulator);
    } else {
      CKGEN_ROLLED
      for (; k_tiles > 0; --k_tiles, ring.step()) {
        wait_mbarrier(ring.full(), ring.parity);
        if constexpr (kLeftFromRegisters) {
          add_stage_from_registers(accumulator, ring, lane_offset);
        } else {
          begin_wgmma();
          CKGEN_UNROLL
          for (int i = 0; i < kInstructions; ++i)
            Tile::template issue<kTileK>(accumulator.acc[i], ring, Tile::group_row(warp), i, 0, false);
          commit_wgmma();
          wait_for_wgmma<1>();
          if (held) Ring::release(held);
          held = ring.empty();
        }
      }
    }
    hand_over();
    wait_for_wgmma<0>();
    fence_operand(accumulator.acc);
    if (held) Ring::release(held);
  }
};

}  // namespace ckgen
