// The ring of stages between the thread that loads tiles and the warps that multiply them. For each stage:
//
//   producer                                          each consumer warp
//   wait(empty)                  ◄─────────────────┐
//   arrive(full), expecting the stage's bytes      │
//   TMA writes the stage, and counts them ───────────► wait(full)
//                                                  │  wgmma reads it, and is waited for;
//                                                  │    or lanes read it, and each fences the async proxy
//                                                  └─ one lane arrives(empty), in every block that shares the loads
//
// A lane's load may still be in flight when a later arrive lands, so without the fence TMA can overwrite the stage
// under it. An arrive in another block needs no cluster-wide release: it publishes no data, and the reads are over.
// Where the producer's warpgroup copies an operand by cp.async, each thread holds `full` open for its own copies,
// and all meet before the one arrive. So it is with a warp that copies scales.
#pragma once

#include "gemm/operand/tma_tile.h"
#include "gemm/scheduler/cluster.h"

namespace ckgen {

// A position in the ring. A stage is `full` when its loads have landed, and `empty` when every warp that reads it, in
// every block of the multicast group, is done.
template <class Config>
struct Ring {
  using A = TmaTile<Config, typename Config::A>;
  using B = TmaTile<Config, typename Config::B>;
  using Ranks = ClusterRanks<Config>;
  static constexpr int kStages = Config::kStages;

  u32 shared, stage = 0, parity = 0;

  CKGEN_DEVICE u32 start() const { return shared + stage * Config::A::kStagePitch; }
  CKGEN_DEVICE u32 a() const { return shared + stage * Config::A::kStagePitch + Config::A::kOffset; }
  CKGEN_DEVICE u32 b() const { return shared + stage * Config::B::kStagePitch + Config::B::kOffset; }
  // The base to which ScaleTile::offset is added.
  CKGEN_DEVICE u32 scales_of_a() const {
    return Config::A::kScalesByLap ? shared + parity * Config::A::kRows * kChunkBytes + stage * sizeof(u32) : start();
  }
  CKGEN_DEVICE u32 full() const { return shared + Config::kBarrierOffset + 16 * stage; }
  CKGEN_DEVICE u32 empty() const { return full() + 8; }

  CKGEN_DEVICE void step(bool moves = true) {
    if ((stage += moves) == kStages) stage = 0, parity ^= 1;
  }

  CKGEN_DEVICE void skip(u32 steps) {
    parity ^= (stage + steps) / kStages & 1;
    stage = (stage + steps) % kStages;
  }

  // Called by a whole warp, whose lanes have read the stage themselves.
  static CKGEN_DEVICE void release_after_loads(u32 empty) {
    fence_async_proxy();
    wave_barrier();
    release(empty);
  }

  // Called by a whole warp, once no wgmma reads the stage.
  static CKGEN_DEVICE void release(u32 empty) {
    if (lane_index() < Ranks::kGroupSize)
      Ranks::kGroupSize == 1 ? arrive(empty) : arrive_in_block(empty, Ranks::first_of_group() + lane_index());
  }
};

}  // namespace ckgen
