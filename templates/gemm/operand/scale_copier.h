// Copies scales into the stages that TMA fills. TMA could not take any strides, so the producer's threads copy a word
// each by cp.async.
#pragma once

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

  // `copy_word(to, from, is_inside)` writes a zero for a word that is not inside.
  template <class CopyWord>
  CKGEN_DEVICE void copy(u32 stage, u32 k, int k_left, CopyWord copy_word) const {
    if (Tile::kRows < Threads && thread >= Tile::kRows) return;
    CKGEN_UNROLL
    for (int i = 0; i < kBuffers * Tile::kWords * kPasses; ++i) {
      const int buffer = i / kPasses / Tile::kWords, along = i / kPasses % Tile::kWords * Tile::kWordK;
      const int pass = i % kPasses, down = pass * Threads;
      const char* from = first[buffer][pass % kPointers] + pass / kPointers * pass_bytes[buffer] +
                         (k / Operand::kScaleK + along / Operand::kScaleK) * block_bytes[buffer];
      if (pass == 0 || down + Threads <= Tile::kRows || down + thread < Tile::kRows)
        copy_word(stage + thread * sizeof(u32) + Tile::offset(buffer, down, along), from,
                  down * Operand::kScaleRows < rows_left && along < k_left);
    }
  }
};

template <class Config, class Operand, int Threads>
struct ScaleCopier<Config, Operand, Threads, false> {
  CKGEN_DEVICE ScaleCopier(const TmaArguments&, const Work&) {}
  template <class CopyWord>
  CKGEN_DEVICE void copy(u32, u32, int, CopyWord) const {}
};

// Of both operands, for one work item.
template <class Config, int Threads>
struct ScaleCopiers {
  ScaleCopier<Config, typename Config::A, Threads> a;
  ScaleCopier<Config, typename Config::B, Threads> b;
  int k_end;

  CKGEN_DEVICE ScaleCopiers(const TmaArguments& args, const Work& work)
      : a(args, work), b(args, work), k_end(work.k_first + work.k_length) {}

  template <class CopyWord>
  CKGEN_DEVICE void copy(u32 stage, int k, CopyWord copy_word) const {
    a.copy(stage, k, k_end - k, copy_word);
    b.copy(stage, k, k_end - k, copy_word);
  }
};

}  // namespace ckgen
