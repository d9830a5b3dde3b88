// The kernel in which one producer thread feeds a ring of stages by TMA, and consumer warpgroups multiply from it.
// Its main loop has these members:
//
//   Accumulator                                              one warp's, as tile/layout.h describes it
//   accumulate(ring, k_tiles, warp, accumulator, hand_over)  calls `hand_over` once it has issued its last products
//   wave_row(warp), wave_column(warp)                        where a warp's part of the tile starts
//   is_needed(work, warp)                                    whether the warp must multiply at all
//
// A dense scheduler gives every block at least one item, and cuts a tile short only where the matrix ends: the edge
// maps and TMA's clipping of stores rely on that. For groups, see operand/tma_tile.h and epilogue/tma_store.h.
//
//   start: one warp initialises the ring's mbarriers and publishes them. It arrives at a barrier that the producer
//          waits at, and the consumers meet at another. If blocks share loads, a cluster barrier follows
//   end:   if blocks share loads, the producer waits until every stage is empty. An arrival from another block
//          must land before this one leaves, and a relaxed cluster barrier could overtake it
//
// Cooperative warpgroups share each tile. In ping-pong, two take the ring in turns, by named barriers 1 and 2:
//
//   group 0:  multiply tile 0 ─ arrive 2 ─ store ─────────────── sync 1 ─ multiply tile 2 ─ …
//   group 1:                      sync 2 ─ multiply tile 1 ─ arrive 1 ─ store ─ …
#pragma once

#include "gemm/epilogue/epilogue.h"
#include "gemm/epilogue/prefetch.h"
#include "gemm/kernel/cluster_split.h"
#include "gemm/operand/gathered_tile.h"
#include "gemm/operand/scale_copier.h"

namespace ckgen {

template <class Config, class Scheduler, class MainLoop, class Subtile, class Store>
struct WarpSpecialized {
  using Ring = ckgen::Ring<Config>;
  using Ranks = ClusterRanks<Config>;
  using Accumulator = typename MainLoop::Accumulator;
  using Split = ClusterSplit<Config, Accumulator>;
  using Gathered = GatheredTile<Config>;
  using Math = typename Config::Expression::Math;
  static constexpr int kConsumerWarps = 4 * Config::kGroups, kConsumerThreads = kConsumerWarps * kWaveSize;
  static constexpr int kWarpsPerTile = Config::kWavesM * Config::kWavesN;
  static constexpr int kProducerThreads = Config::kThreads - kConsumerThreads;
  static constexpr int kRingWarp = 1;  // which initialises the ring's mbarriers
  // Named barriers. One for the whole block would have to be the same instruction in every thread.
  static constexpr int kConsumerStart = 0, kProducerStart = 4;
  static constexpr bool kSharesLoads = Ranks::kGroupSize > 1;

  static CKGEN_DEVICE void run(const TmaArguments& args) {
    char* shared = shared_memory<Config::kSharedBytes>();
    // Hidden from the compiler, which would work the address out again, and slowly, in every trip of a main loop.
    const Ring ring{u32(from_lane_zero(shared_address(shared)))};
    const int warp = from_lane_zero(thread_index() / kWaveSize);
    if (warp >= kConsumerWarps) {
      if constexpr (Config::kCutsRows || Config::kCutsK)
        produce_groups(args, ring, warp);
      else
        produce(args, ring, warp);
      wave_barrier();
      if (splits_in_cluster(args)) Split::stand_by();
    } else {
      if (is_elected_lane()) set_up(args, shared, warp);
      wave_barrier();
      if (warp == kRingWarp) pass_named_barrier<kProducerStart>(kWaveSize + kProducerThreads);
      meet<kConsumerStart>(kConsumerThreads);
      if constexpr (Config::kMovesRegisters) take_registers<Config::kConsumerRegisters>();
      consume(args, ring, shared, warp);
    }
  }

  // One lane of each consumer warp calls it, and four of them have something to do.
  static CKGEN_DEVICE void set_up(const TmaArguments& args, char* shared, int warp) {
    if (warp == 0) {
      CKGEN_UNROLL
      for (int i = 0; i <= Config::B::kBuffers; ++i) {
        if (args.whole_maps >> i & 1) prefetch_map(args.operands[i].whole);
        if (args.edge_maps >> i & 1) prefetch_map(args.operands[i].edge);
      }
    } else if (warp == kRingWarp) {
      CKGEN_UNROLL
      for (u32 stage = 0; stage < Config::kStages; ++stage) {
        const Ring slot{shared_address(shared), stage};
        init_mbarrier(slot.full(), Config::A::kIsGathered ? 1 + Gathered::kWarps : 1);
        init_mbarrier(slot.empty(), kWarpsPerTile * Ranks::kGroupSize);
      }
      publish_mbarriers();
    } else if (warp == 2 && splits_in_cluster(args)) {
      CKGEN_UNROLL
      for (int each = 0; each < kConsumerWarps; ++each) init_mbarrier(Split::barrier_of(shared, each), 1);
      publish_mbarriers();
    } else if (warp == 3) {
      CKGEN_UNROLL
      for (int output = 0; output < Config::Expression::kOutputs; ++output)
        if (args.has_output_map[output]) prefetch_map(args.outputs[output]);
    }
  }

  // Every thread calls it once.
  template <int Barrier>
  static CKGEN_DEVICE void meet(int threads) {
    named_barrier<Barrier>(threads);
    if (kSharesLoads) cluster_barrier();
  }

  static CKGEN_DEVICE void produce(const TmaArguments& args, Ring ring, int warp) {
    if constexpr (Config::kMovesRegisters) give_up_registers<Config::kProducerRegisters>();
    // In a short kernel every instruction before the first load counts, so this overlaps the consumers' set-up.
    Scheduler scheduler;
    Work work;
    scheduler.next(args, work);  // every block has a first item
    meet<kProducerStart>(kWaveSize + kProducerThreads);
    pdl_wait();
    if (value_of<Math>(args.gemm.alpha) == 0) return;  // as the consumers decide
    if constexpr (Config::kTakesUnaligned) {
      if (args.is_unaligned[0] || args.is_unaligned[1]) {
        for (Scheduler again; again.next(args, work);) load_tiles<true>(args, ring, work);
        return wait_for_copies();
      }
    }
    if constexpr (kIsScaled<Config>) {
      if (warp != kConsumerWarps) return;
      do load_scaled_tiles(args, ring, work);
      while (scheduler.next(args, work));
      wait_for_copies();
      if (is_elected_lane()) wait_until_empty(ring);
    } else {
      if (warp != kConsumerWarps || !is_elected_lane()) return;
      do load_tiles<false>(args, ring, work);
      while (scheduler.next(args, work));
      wait_until_empty(ring);
    }
  }

  // Whole warps run the scheduler of groups, which reads global memory.
  static CKGEN_DEVICE void produce_groups(const TmaArguments& args, Ring ring, int warp) {
    if constexpr (Config::kMovesRegisters) give_up_registers<Config::kProducerRegisters>();
    meet<kProducerStart>(kWaveSize + kProducerThreads);
    pdl_wait();
    if (value_of<Math>(args.gemm.alpha) == 0) return;
    if constexpr (Config::A::kIsGathered) {
      gather_and_load(args, ring, warp);
    } else if constexpr (kIsScaled<Config>) {
      if (warp != kConsumerWarps) return;
      Scheduler scheduler;
      for (Work work; scheduler.next(args, work);) load_scaled_tiles(args, ring, work);
      wait_for_copies();
    } else if (warp == kConsumerWarps) {
      Scheduler scheduler;
      for (Work work; scheduler.next(args, work); ring.skip(k_tiles_of(work))) {
        if (Ring own = ring; is_elected_lane()) load_tiles<false>(args, own, work);
        wave_barrier();
      }
    }
    if (warp == kConsumerWarps && is_elected_lane()) wait_until_empty(ring);
  }

  // The whole warpgroup calls it: see operand/gathered_tile.h.
  static CKGEN_DEVICE void gather_and_load(const TmaArguments& args, Ring& ring, int warp) {
    Ring landing = ring;
    int in_flight = 0;
    const auto publish = [&] {
      fence_async_proxy();
      wave_barrier();
      if (lane_index() == 0) arrive(landing.full());
      landing.step(), --in_flight;
    };
    Scheduler scheduler;
    for (Work work; scheduler.next(args, work);) {
      const Gathered a(args, work);
      const typename Ring::B::Loader b(args, work, Ranks::m());
      ScaleCopiers<Config, Gathered::kWarps * kWaveSize> scales(args, work);
      CKGEN_ROLLED
      for (int k = 0; k < work.k_length; k += Config::kTileK, ring.step()) {
        sleep_on_mbarrier(ring.empty(), ring.parity ^ 1);
        wave_barrier();
        if (warp == kConsumerWarps && is_elected_lane()) {
          arrive_expecting(ring.full(), b.bytes);
          b.template load<(Ranks::kM > 1)>(ring.b(), k, ring.full(), Ranks::sharing_b());
        }
        scales.copy(ring, k);
        a.copy(ring.a(), args.gemm.a, k, work.k_length - k);
        if (++in_flight > Gathered::kLag) wait_for_copy_groups<Gathered::kLag>(), publish();
      }
    }
    wait_for_copy_groups<0>();
    while (in_flight > 0) publish();
  }

  // One thread calls it, or a whole warpgroup if `Copies`: that is, if an operand is unaligned.
  template <bool Copies>
  static CKGEN_DEVICE void load_tiles(const TmaArguments& args, Ring& ring, const Work& work) {
    const bool copies_a = Copies && args.is_unaligned[0], copies_b = Copies && args.is_unaligned[1];
    const typename Ring::A::Loader a(args, work, Ranks::n());
    const typename Ring::B::Loader b(args, work, Ranks::m());
    CKGEN_ROLLED
    for (int k = work.k_first, left = k_tiles_of(work); left > 0; --left, k += Config::kTileK, ring.step()) {
      sleep_on_mbarrier(ring.empty(), ring.parity ^ 1);
      if constexpr (Copies) {
        if (copies_a) Ring::A::copy(ring.a(), args.gemm, work, k);
        if (copies_b) Ring::B::copy(ring.b(), args.gemm, work, k);
        hold_for_copies(ring.full());
        wave_barrier();
        named_barrier<3>(128);
      }
      if (Copies && thread_index() != kConsumerThreads) continue;
      arrive_expecting(ring.full(), (copies_a ? 0 : a.bytes) + (copies_b ? 0 : b.bytes));
      if (!copies_a) a.template load<(Ranks::kN > 1)>(ring.a(), k, ring.full(), Ranks::sharing_a());
      if (!copies_b) b.template load<(Ranks::kM > 1)>(ring.b(), k, ring.full(), Ranks::sharing_b());
    }
  }

  // A whole warp calls it.
  static CKGEN_DEVICE void load_scaled_tiles(const TmaArguments& args, Ring& ring, const Work& work) {
    const typename Ring::A::Loader a(args, work, Ranks::n());
    const typename Ring::B::Loader b(args, work, Ranks::m());
    ScaleCopiers<Config, kWaveSize> scales(args, work);
    CKGEN_ROLLED
    for (int k = work.k_first; k < scales.k_end; k += Config::kTileK, ring.step()) {
      sleep_on_mbarrier(ring.empty(), ring.parity ^ 1);
      scales.copy(ring, k);
      hold_for_copies(ring.full());
      wave_barrier();
      if (is_elected_lane()) {
        arrive_expecting(ring.full(), a.bytes + b.bytes);
        a.template load<(Ranks::kN > 1)>(ring.a(), k, ring.full(), Ranks::sharing_a());
        b.template load<(Ranks::kM > 1)>(ring.b(), k, ring.full(), Ranks::sharing_b());
      }
      wave_barrier();
    }
  }

  static CKGEN_DEVICE void wait_until_empty(Ring ring) {
    CKGEN_ROLLED
    for (int stage = 0; kSharesLoads && stage < Config::kStages; ++stage, ring.step())
      sleep_on_mbarrier(ring.empty(), ring.parity ^ 1);
  }

  static CKGEN_DEVICE void consume(const TmaArguments& args, Ring ring, char* shared, int warp) {
    const int group = warp / 4, warp_of_tile = warp % kWarpsPerTile;
    Store store(args, shared + Config::kStagingOffset + warp * Config::kStagingBytes);
    pdl_wait();
    const Scalars<Math> scalars(args.gemm);

    Scheduler scheduler;
    int turn = 0;
    for (Work work; scheduler.next(args, work); ++turn) {
      const int k_tiles = scalars.alpha == 0 ? 0 : k_tiles_of(work);
      if (Config::kIsPingpong && turn % 2 != group) {
        ring.skip(k_tiles);
        continue;
      }
      prefetch_epilogue<Config, kWarpsPerTile * kWaveSize>(args.gemm, work, scalars.beta != 0,
                                                           shared + Config::kScratchOffset);
      if constexpr (Config::kScatters)
        prefetch_scatter<kWarpsPerTile * kWaveSize>(groups_of(args).scatter, work, shared + Config::kScratchOffset);
      Accumulator accumulator;
      // A parity cannot tell phases of the ring apart, so a group must not look at its stages before the other has
      // been through its own.
      if (Config::kIsPingpong && turn > 0)
        group ? named_barrier<2>(kConsumerThreads) : named_barrier<1>(kConsumerThreads);
      const bool is_needed = MainLoop::is_needed(work, warp_of_tile);
      if (!is_needed) pass_stages(ring, k_tiles);
      MainLoop::accumulate(ring, is_needed ? k_tiles : 0, warp_of_tile, accumulator, [&] {
        if (Config::kIsPingpong && scheduler.has_next(args))
          group ? pass_named_barrier<1>(kConsumerThreads) : pass_named_barrier<2>(kConsumerThreads);
      });
      wait_for_copies();
      const Work own = work.part(MainLoop::wave_row(warp_of_tile), MainLoop::wave_column(warp_of_tile), Config::kTileM,
                                 Config::kTileN);
      if constexpr (Config::kCanSplitInCluster) {
        if (splits_in_cluster(args) && !Split::gather(args, accumulator, own, shared, warp)) break;
      }
      if constexpr (Subtile::kIsScattered)
        write(args, scalars, accumulator, {own, groups_of(args).scatter}, store);
      else
        write(args, scalars, accumulator, own, store);
      wave_barrier();  // else the assembler may doubt that the lanes are together, and give up uniform registers
    }
    store.finish();
    if (splits_in_cluster(args)) wait_for_cluster();
  }

  // For warps whose part of the tile lies outside C. Their products would only cost the others time and power.
  static CKGEN_DEVICE void pass_stages(Ring& ring, int k_tiles) {
    CKGEN_ROLLED
    for (; k_tiles > 0; --k_tiles, ring.step()) {
      sleep_on_mbarrier(ring.full(), ring.parity);
      wave_barrier();
      Ring::release(ring.empty());
    }
  }

  template <int ColumnOperand>
  static CKGEN_DEVICE void write_plain(const TmaArguments& args, const Scalars<Math>& scalars,
                                       const Accumulator& accumulator, const Work& own, Store& store) {
    Epilogue<Config, Accumulator, Subtile, kPlain, ColumnOperand>{args.gemm, scalars}.run(accumulator, own, store);
  }

  // Most calls are plain, and their epilogue takes half the instructions.
  static CKGEN_DEVICE void write(const TmaArguments& args, const Scalars<Math>& scalars, const Accumulator& accumulator,
                                 const WorkOf<Subtile>& own, Store& store) {
    if constexpr (Config::kStoresByTma && !Subtile::kIsScattered) {
      constexpr int kScales = 8 * sizeof(typename Config::A::Stored) <= kScaledBits
                                  ? min(Config::Expression::kOperands, kScaleOperands)
                                  : 0;
      if constexpr (kScales > 0) {
        if (args.column_operand == 0) return write_plain<0>(args, scalars, accumulator, own, store);
      }
      if constexpr (kScales > 1) {
        if (args.column_operand == 1) return write_plain<1>(args, scalars, accumulator, own, store);
      }
      if (args.is_plain) return write_plain<-1>(args, scalars, accumulator, own, store);
    }
    if constexpr (Config::kStoresByTma) store.begin(own.part(0, 0, own.rows, Accumulator::Columns::kExtent));
    Epilogue<Config, Accumulator, Subtile>{args.gemm, scalars}.run(accumulator, own, store);
  }

  static CKGEN_DEVICE int k_tiles_of(const Work& work) {
    return (u32(work.k_length) + Config::kTileK - 1) / Config::kTileK;
  }
  static CKGEN_DEVICE bool splits_in_cluster(const TmaArguments& args) {
    return Config::kCanSplitInCluster && args.cluster_splits.value > 1;
  }
};

template <class... Parts>
CKGEN_DEVICE void warp_specialized_kernel(const TmaArguments& args) {
  WarpSpecialized<Parts...>::run(args);
}

}  // namespace ckgen
