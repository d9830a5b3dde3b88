// The `wgmma` main loop: warpgroups multiply straight from the stages that TMA fills.
#pragma once

#include "gemm/mainloop/wgmma_tile.h"
#include "gemm/operand/ring.h"
#include "gemm/operand/scales.h"

namespace ckgen {

template <class Config>
struct Wgmma : WgmmaTile<Config> {
  using Tile = WgmmaTile<Config>;
  using Mma = typename Config::Mma;
  using Ring = ckgen::Ring<Config>;
  using Accumulator = typename Tile::Accumulator;
  using Registers = typename Tile::Registers;
  using Reader = typename Tile::Reader;
  static constexpr bool kLeftFromRegisters = Config::kLeftFromRegisters;
  static constexpr int kTileK = Config::kTileK, kInstructions = Tile::kInstructions;

  // The warps of a group can only multiply together.
  static CKGEN_DEVICE bool is_needed(const Work& work, int warp) {
    const bool is_alone = Tile::kWarps * Ring::Ranks::kGroupSize == 4;
    return is_alone || (!work.is_empty() && Tile::group_row(warp) < (Config::kSwapped ? work.columns : work.rows));
  }

  // The fp8 instruction keeps about 14 bits of a sum, so each 128 of K are promoted to f32 outside it.
  static CKGEN_DEVICE void add_stage_with_promotion(Accumulator& accumulator, const Ring& ring, int first_row) {
    constexpr int kRuns = kInstructions * kTileK / kLineBytes;
    CKGEN_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      Registers part;
      Registers& total = accumulator.acc[run % kInstructions];
      begin_wgmma();
      Tile::template issue<kLineBytes>(part, ring, first_row, run % kInstructions, run / kInstructions * kLineBytes,
                                       true);
      commit_wgmma();
      wait_for_wgmma<0>();
      fence_operand(part);
      if (run + 1 == kRuns) Ring::release(ring.empty());
      CKGEN_UNROLL
      for (int i = 0; i < Mma::kN / 2; ++i) total[i] += part[i];
      fence_operand(total);
    }
  }

  // Else the compiler may convert them between two wgmma, and the assembler would then wait for each.
  template <int Count>
  static CKGEN_DEVICE void fence_fragments(typename Reader::Fragment (&fragments)[Count]) {
    CKGEN_UNROLL
    for (int i = 0; i < 4 * Count; ++i) fence_operand(fragments[i / 4][i / 2 % 2].at[i % 2]);
  }

  // One run of K, for one instruction's rows: see operand/scales.h.
  template <int Run, class Scales>
  static CKGEN_DEVICE void issue_run(typename Mma::Acc (&sums)[Mma::kN / 2], const Ring& ring, const Scales& scales,
                                     int warp, u32 lane_offset, int index) {
    if constexpr (Tile::kConvertsB) {
      const auto top = Tile::place_of(index, 0);
      const Pack<u32, 2> zeros{{scales.zero_point(top.product, top.c), scales.zero_point(top.product, top.c + 1)}};
      typename Reader::Fragment left[Run / Mma::kK];
      CKGEN_UNROLL
      for (int k = 0; k < Run; k += Mma::kK)
        Reader::read(left[k / Mma::kK], ring.b() + lane_offset, Tile::instruction_row(index), scales.k + k, zeros);
      fence_fragments(left);
      begin_wgmma();
      CKGEN_UNROLL
      for (int k = 0; k < Run; k += Mma::kK)
        Mma::multiply(sums, left[k / Mma::kK],
                      Tile::template descriptor<typename Ring::A>(ring.a(), 0, 0, scales.k + k), k > 0);
    } else {
      begin_wgmma();
      Tile::template issue<Run>(sums, ring, Tile::group_row(warp), index, scales.k, true);
    }
    commit_wgmma();
  }

  // While one warpgroup converts or scales, another's products keep the tensor cores busy.
  static CKGEN_DEVICE void add_stage_with_scales(Accumulator& accumulator, const Ring& ring, int warp,
                                                 u32 lane_offset) {
    using Scales = LaneScales<Config, Accumulator>;
    CKGEN_UNROLL
    for (int k = 0; k < kTileK; k += Scales::kRun) {
      const Scales scales(shared_pointer(ring.start()), k, Tile::wave_row(warp), Tile::wave_column(warp));
      CKGEN_UNROLL
      for (int index = 0; index < kInstructions; ++index) {
        typename Mma::Acc sums[Mma::kN / 2];
        issue_run<Scales::kRun>(sums, ring, scales, warp, lane_offset, index);
        wait_for_wgmma<0>();
        fence_operand(sums);
        if (k + Scales::kRun == kTileK && index + 1 == kInstructions) {
          if constexpr (Tile::kConvertsB) fence_async_proxy();
          wave_barrier();  // every lane has read its scales
          Ring::release(ring.empty());
        }
        CKGEN_UNROLL
        for (int i = 0; i < Mma::kN / 2; ++i) {
          const auto at = Tile::place_of(index, i);
          accumulator.acc[index][i] += f32(sums[i]) * scales.at(at.product, at.r, at.c);
        }
        fence_operand(accumulator.acc[index]);
      }
    }
  }

  static CKGEN_DEVICE void add_stage_from_registers(Accumulator& accumulator, const Ring& ring, u32 lane_offset) {
    constexpr int kSteps = kTileK / Mma::kK;
    using Right = Either<Config::kSwapped, typename Ring::A, typename Ring::B>;
    const u32 left_tile = Config::kSwapped ? ring.b() : ring.a(), right_tile = Config::kSwapped ? ring.a() : ring.b();
    typename Reader::Fragment left[kInstructions * kSteps];
    CKGEN_UNROLL
    for (int i = 0; i < kInstructions * kSteps; ++i)
      Reader::read(left[i], left_tile + lane_offset, Tile::instruction_row(i / kSteps), i % kSteps * Mma::kK);
    if constexpr (Tile::kConvertsB) fence_fragments(left);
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
    CKGEN_ROLLED
    for (; k_tiles > 0; --k_tiles, ring.step()) {
      wait_mbarrier(ring.full(), ring.parity);
      if constexpr (kIsScaled<Config>) {
        add_stage_with_scales(accumulator, ring, warp, lane_offset);
      } else if constexpr (Mma::kHasNarrowAcc) {
        add_stage_with_promotion(accumulator, ring, Tile::group_row(warp));
      } else if constexpr (kLeftFromRegisters) {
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
    hand_over();
    wait_for_wgmma<0>();
    fence_operand(accumulator.acc);
    if (held) Ring::release(held);
  }
};

}  // namespace ckgen
