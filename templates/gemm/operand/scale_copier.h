// Copies scales into the stages that TMA fills. TMA could not take any strides, so the producer's threads copy a word
// each by cp.async.
//
// Where A's scales have K contiguous, each of those words is in a cache line of its own, which slows a tall tile. So
// they may lie by lap, which is one trip round a ring of four stages. A row has one chunk for the lap, and one copy
// fills it if the four scales are an aligned chunk in memory too. Otherwise each stage copies its word. When a lap
// starts, only the one before can still be read, so two buffers are enough.
//
//   even laps   │ row 0: stages 0 1 2 3 │ row 1: stages 0 1 2 3 │ …
//   odd laps    │ row 0: stages 0 1 2 3 │ …
#pragma once

#include <cp_async.h>
#include <hopper.h>

#include "gemm/operand/ring.h"
#include "gemm/operand/scales.h"

namespace ckgen {

template <class Config, class Operand, int Threads, bool IsPresent = (Operand::kScaleK > 0)>
struct ScaleCopier {
  using Tile = ScaleTile<Config, Operand>;
  static constexpr int kBuffers = Operand::kBuffers, kPasses = ceil_div(Tile::kRows, Threads);
  // The producer has few registers, so it steps from pass to pass where it can.
  static constexpr int kPointers = Operand::kIsGathered ? kPasses : 1;

  const int thread = u32(thread_index()) % Threads;
  const char* first[kBuffers][kPointers];
  i64 pass_bytes[kBuffers], block_bytes[kBuffers];
  int rows_left;

  CKGEN_DEVICE ScaleCopier(const TmaArguments& args, const Work& work) {
    CKGEN_UNROLL
    for (int buffer = 0; buffer < kBuffers; ++buffer) {
      const ScaleSource<Config, Operand> source(args, work, buffer);
      pass_bytes[buffer] = Threads * source.row_bytes(), block_bytes[buffer] = source.block_bytes();
      rows_left = source.rows - thread * Operand::kScaleRows;
      CKGEN_UNROLL
      for (int pass = 0; pass < kPointers; ++pass)
        first[buffer][pass] =
            source.rows > 0 ? source.at((pass * Threads + thread) * Operand::kScaleRows, 0) : source.matrix.data;
    }
  }

  CKGEN_DEVICE void copy(u32 stage, u32 k, int k_left) const {
    if (Tile::kRows < Threads && thread >= Tile::kRows) return;
    CKGEN_UNROLL
    for (int i = 0; i < kBuffers * Tile::kWords * kPasses; ++i) {
      const int buffer = i / kPasses / Tile::kWords, along = i / kPasses % Tile::kWords * Tile::kWordK;
      const int pass = i % kPasses, down = pass * Threads;
      const char* from = first[buffer][pass % kPointers] + pass / kPointers * pass_bytes[buffer] +
                         (k / Operand::kScaleK + along / Operand::kScaleK) * block_bytes[buffer];
      if (pass > 0 && down + Threads > Tile::kRows && down + thread >= Tile::kRows) continue;
      const u32 to = stage + thread * Tile::kRowBytes + Tile::offset(buffer, down, along);
      const bool is_inside = down * Operand::kScaleRows < rows_left && along < k_left;
      // The last word of e8m0 may hang over its line, where anything may lie.
      const int bytes = Operand::kScalesInWord > 1 ? min<u32>(ceil_div<u32>(k_left - along, Tile::kBlock), 4) : 4;
      if constexpr (Config::A::kIsGathered)
        copy_async<4>(to, from, is_inside ? bytes : 0);  // in the group of the gathered rows
      else if constexpr (Operand::kScalesInWord > 1)
        copy_bytes_of_word(to, from, is_inside ? bytes : 0);
      else
        copy_element<4>(to, from, is_inside);
    }
  }

  // Copies the four scales from `k` on for each of this thread's rows, if it can. Returns whether it did.
  CKGEN_DEVICE bool copy_lap(u32 lap, u32 k, int k_left) const {
    static_assert(Config::kStages * sizeof(u32) == kChunkBytes && Config::kTileK == Operand::kScaleK);
    static_assert(kBuffers == 1 && Tile::kRows % Threads == 0);
    // The next work item copies the rest of a lap that this one does not finish, and two copies are not ordered.
    if (k_left <= (Config::kStages - 1) * Config::kTileK) return false;
    const char* from = first[0][0] + k / Operand::kScaleK * sizeof(u32);
    if (block_bytes[0] != sizeof(u32) || u32(u64(from)) % kChunkBytes) return false;
    CKGEN_UNROLL
    for (int down = 0; down < Tile::kRows; down += Threads, from += pass_bytes[0])
      copy_element<kChunkBytes>(lap + thread * kChunkBytes + Tile::offset(0, down, 0), from, down < rows_left);
    return true;
  }
};

template <class Config, class Operand, int Threads>
struct ScaleCopier<Config, Operand, Threads, false> {
  CKGEN_DEVICE ScaleCopier(const TmaArguments&, const Work&) {}
  CKGEN_DEVICE void copy(u32, u32, int) const {}
};

// Of both operands, for one work item.
template <class Config, int Threads>
struct ScaleCopiers {
  ScaleCopier<Config, typename Config::A, Threads> a;
  ScaleCopier<Config, typename Config::B, Threads> b;
  int k_end;
  bool has_lap = false;

  CKGEN_DEVICE ScaleCopiers(const TmaArguments& args, const Work& work)
      : a(args, work), b(args, work), k_end(work.k_first + work.k_length) {}

  CKGEN_DEVICE void copy(const Ring<Config>& ring, int k) {
    if constexpr (Config::A::kScalesByLap) {
      if (ring.stage == 0) has_lap = a.copy_lap(ring.scales_of_a(), k, k_end - k);
    }
    if (!has_lap) a.copy(ring.scales_of_a(), k, k_end - k);
    b.copy(ring.start(), k, k_end - k);
  }
};

}  // namespace ckgen
