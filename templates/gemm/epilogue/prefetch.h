// Asks the caches for what the epilogue will read of a tile, so that it arrives during the main loop.
#pragma once

#include <hopper.h>
#include <prefetch.h>

#include "gemm/scheduler/groups.h"

namespace ckgen {

// `Threads` threads share the work. A row or a column of values is small enough for L1.
template <class Config, int Threads>
CKGEN_DEVICE void prefetch_operand(const Matrix& matrix, int bytes, const Work& work, char* scratch) {
  constexpr int kWordBytes = 4;
  const int thread = u32(thread_index()) % Threads;
  const char* corner =
      matrix.data +
      (work.group * matrix.batch_stride + work.row * matrix.row_stride + work.column * matrix.column_stride) * bytes;
  const bool is_row = matrix.row_stride == 0 && matrix.column_stride == 1;
  if (Config::kScatters && !is_row) return;  // the work's own rows are not the ones that will be read
  if (is_row || (matrix.row_stride == 1 && matrix.column_stride == 0)) {
    const int at = thread * kSectorBytes + -u32(u64(corner)) % kWordBytes;
    if (at + kWordBytes <= (is_row ? work.columns : work.rows) * bytes) prefetch_to_l1(corner + at, scratch);
  } else if (matrix.column_stride == 1) {
    const u32 across = ceil_div(Config::kTileN * bytes, kLineBytes);
    CKGEN_ROLLED
    for (u32 line = thread; line < work.rows * across; line += Threads)
      if (line % across * kLineBytes < work.columns * bytes)
        prefetch_line(corner + line / across * matrix.row_stride * bytes + line % across * kLineBytes);
  }
}

template <int Threads>
CKGEN_DEVICE void prefetch_scatter(const Indices& scatter, const Work& work, char* scratch) {
  const int row = u32(thread_index()) % Threads * (kSectorBytes / sizeof(i32));
  if (!work.is_empty() && row < work.rows + int(kSectorBytes / sizeof(i32)))
    prefetch_to_l1(scatter.data + i64(work.row + min(row, work.rows - 1)) * sizeof(i32), scratch);
}

template <class Config, int Threads>
CKGEN_DEVICE void prefetch_epilogue(const GemmArguments& args, const Work& work, bool reads_c, char* scratch) {
  if (work.is_empty()) return;
  if (reads_c) prefetch_operand<Config, Threads>(args.c, sizeof(typename Config::Expression::Out), work, scratch);
  Config::Expression::for_each_operand(args.d, [&](const Matrix& matrix, int bytes) CKGEN_INLINE_LAMBDA {
    prefetch_operand<Config, Threads>(matrix, bytes, work, scratch);
  });
}

}  // namespace ckgen
