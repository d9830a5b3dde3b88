// A or B, as rows of K. The generated Config describes each:
//
//   Stored, Compute              its type in memory, and the type that the instruction takes
//   kRows, kContiguousK          its side of the tile, and its order in memory
//   kBuffers                     how many matrices of that shape it has. B has b2 too, in a gated product
//   kOffset, kBufferPitch,       where its tiles lie in shared memory: buffer i of stage s starts at
//     kStagePitch                  kOffset + i * kBufferPitch + s * kStagePitch
//   kIsGathered                  whether its rows come by an index. Then K is contiguous
//   kIsTransformed               see transform.h
//   kScaleK, …                   see scales.h
#pragma once

#include "gemm/scheduler/groups.h"

namespace ckgen {

// How many elements in memory hold the first `k` values of a row. Those of a u4 are mixed within their chunk.
template <class Operand>
CKGEN_DEVICE constexpr int in_elements(int k) {
  if constexpr (kSame<typename Operand::Stored, u4>)
    return ceil_div<u32>(k, 2 * kChunkBytes) * kChunkBytes;
  else
    return k / kValuesIn<typename Operand::Stored>;
}

// From a row of a tile to the row of memory, counted from `Source::first`.
template <bool IsGathered>
struct RowMap {
  template <class Arguments>
  static CKGEN_DEVICE RowMap of(const Arguments&, const Work&) {
    return {};
  }
  CKGEN_DEVICE int operator()(int row) const { return row; }
};

// A row past the work repeats its last, and an index outside the matrix stands for the matrix's last.
template <>
struct RowMap<true> {
  Indices indices;
  int rows;

  template <class Arguments>
  static CKGEN_DEVICE RowMap of(const Arguments& args, const Work& work) {
    const Indices& gather = groups_of(args).gather;
    return {{gather.data + i64(work.row) * sizeof(i32), gather.limit}, work.rows};
  }
  CKGEN_DEVICE int operator()(int row) const {
    return min<u32>(index_at(indices, min(row, rows - 1)), indices.limit - 1);
  }
  // Whether every row is within reach of a 32-bit offset.
  CKGEN_DEVICE bool is_near(i64 line_bytes) const { return u64(u32(line_bytes)) * u32(indices.limit) >> 30 == 0; }
};

// One buffer's part in a work item.
template <class Operand>
struct Source {
  const Matrix& matrix;
  int group, row, rows, k_first;
  RowMap<Operand::kIsGathered> map;

  CKGEN_DEVICE Source(const GemmArguments& args, const Work& work, int buffer = 0)
      : matrix(Operand::kIsA ? args.a
               : buffer      ? args.b2
                             : args.b),
        group(work.group),
        row(Operand::kIsA ? work.row : work.column),
        rows(Operand::kIsA ? work.rows : work.columns),
        k_first(work.k_first),
        map(decltype(map)::of(args, work)) {}

  CKGEN_DEVICE const char* at(int down, int k) const {
    return element<typename Operand::Stored>(matrix, group, Operand::kIsGathered ? map(down) : row + down,
                                             in_elements<Operand>(k));
  }
  CKGEN_DEVICE const char* first() const {
    return Operand::kIsGathered ? element<typename Operand::Stored>(matrix, group, 0, in_elements<Operand>(k_first))
                                : at(0, k_first);
  }
  CKGEN_DEVICE i64 leading_dimension() const {
    return Operand::kContiguousK ? matrix.row_stride : matrix.column_stride;
  }
};

// `make(buffer)` for each of an operand's buffers.
template <class Operand, class Make>
CKGEN_DEVICE auto per_buffer(Make make) {
  using Each = decltype(make(0));
  if constexpr (Operand::kBuffers == 1)
    return Pack<Each, 1>{{make(0)}};
  else
    return Pack<Each, 2>{{make(0), make(1)}};
}

}  // namespace ckgen
