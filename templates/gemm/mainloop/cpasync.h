// The `cpasync` main loop, for short calls and for operands that TMA cannot read. It needs no tensor map, mbarrier or
// repack: every thread copies its share of each tile, and then multiplies by wgmma. All the stages are filled at the
// start, and then for each tile t:
//
//   wait for this thread's copies of t ─ proxy fence ─ wait for the products of t - 1 ─ barrier
//     ─ start the products of t ─ refill the stage of t - 1
//
// A last barrier frees the stages for the epilogue.
#pragma once

#include "gemm/mainloop/wgmma_tile.h"
#include "gemm/operand/tile_copier.h"

namespace ckgen {

template <class Config>
struct CpAsync : WgmmaTile<Config> {
  using Tile = WgmmaTile<Config>;
  using Accumulator = typename Tile::Accumulator;
  using A = TileCopier<Config, typename Config::A>;
  using B = TileCopier<Config, typename Config::B>;
  static constexpr int kStages = Config::kStages, kTileK = Config::kTileK, kBuffersOfB = Config::B::kBuffers;
  static constexpr int kPrefetchedTiles = 4;

  struct Stage {
    u32 shared, index = 0;

    CKGEN_DEVICE u32 a() const { return shared + index * Config::A::kStagePitch + Config::A::kOffset; }
    CKGEN_DEVICE u32 b() const { return shared + index * Config::B::kStagePitch + Config::B::kOffset; }
    CKGEN_DEVICE void step() { index = index + 1 == kStages ? 0 : index + 1; }
  };

  A a;
  Pack<B, kBuffersOfB> b;
  const u32 shared;
  const int tiles;
  const bool is_regular = a.is_regular() & b.at[0].is_regular() & b.at[kBuffersOfB - 1].is_regular();

  CKGEN_DEVICE CpAsync(const GemmArguments& args, const Work& work, u32 shared_memory)
      : a(A::of(args, work, 0)),
        b(per_buffer<typename Config::B>([&](int buffer) { return B::of(args, work, buffer); })),
        shared(shared_memory),
        tiles((u32(work.k_length) + kTileK - 1) / kTileK) {}

  // Counted from the next tile.
  CKGEN_DEVICE void prefetch(int first, int end) const {
    CKGEN_ROLLED
    for (int tile = first; tile < end && tile * kTileK < a.k_left; ++tile) {
      a.ahead(tile).prefetch();
      CKGEN_UNROLL
      for (const B& each : b.at) each.ahead(tile).prefetch();
    }
  }

  // One group of copies, which is empty past the last tile.
  template <bool IsRegular>
  CKGEN_DEVICE void fill(const Stage& stage, bool is_first) {
    if (!IsRegular) prefetch(is_first ? 0 : kPrefetchedTiles - 1, kPrefetchedTiles);
    if (a.k_left > 0) {
      a.template copy<IsRegular>(stage.a());
      CKGEN_UNROLL
      for (int i = 0; i < kBuffersOfB; ++i)
        b.at[i].template copy<IsRegular>(stage.b() + Tile::B::offset(i * Config::kTileN, 0));
    }
    commit_copies();
  }

  template <bool IsRegular>
  CKGEN_DEVICE void fill_all() {
    CKGEN_ROLLED
    for (u32 stage = 0; stage < kStages; ++stage) fill<IsRegular>({shared, stage}, stage == 0);
  }

  template <bool IsRegular>
  CKGEN_DEVICE void multiply(int warp, Accumulator& accumulator) {
    Stage stage{shared}, last{shared};
    CKGEN_ROLLED
    for (int tile = 0; tile < tiles; ++tile, last = stage, stage.step()) {
      wait_for_copy_groups<kStages - 2>();
      fence_async_proxy();
      wait_for_wgmma<0>();
      block_barrier();
      begin_wgmma();
      CKGEN_UNROLL
      for (int i = 0; i < Tile::kInstructions; ++i)
        Tile::template issue<kTileK>(accumulator.acc[i], stage, Tile::group_row(warp), i, 0, false);
      commit_wgmma();
      if (tile > 0) fill<IsRegular>(last, false);
    }
    wait_for_wgmma<0>();
  }

  CKGEN_DEVICE void start() { __builtin_expect(is_regular, true) ? fill_all<true>() : fill_all<false>(); }

  CKGEN_DEVICE void accumulate(int warp, Accumulator& accumulator) {
    __builtin_expect(is_regular, true) ? multiply<true>(warp, accumulator) : multiply<false>(warp, accumulator);
    fence_operand(accumulator.acc);
    block_barrier();
  }
};

}  // namespace ckgen
