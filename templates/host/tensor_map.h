// Describes a batch of matrices to TMA.
#pragma once

#include "planning.h"
#include "tma_arguments.h"

namespace ckgen {

// A batch of `lines` by `length` elements. `matrix` has the lines as its rows.
struct Tensor {
  Matrix matrix;
  i64 batch;
  i64 lines;
  i64 length;
  int element_bytes;

  bool suits_tma() const {
    const auto suits = [&](i64 stride) {
      return stride >= 0 && stride < (1ll << 40) / element_bytes && stride * element_bytes % kChunkBytes == 0;
    };
    return u64(matrix.data) % kChunkBytes == 0 && suits(matrix.batch_stride) && suits(matrix.row_stride) &&
           (matrix.row_stride || lines == 1);
  }
};

// Returns the driver's status. TMA only moves the bytes, so their type is given by its size alone.
inline int encode(TensorMap& map, const Gpu& gpu, const Tensor& tensor, u32 box_lines) {
  using Encoder = int (*)(TensorMap*, int type, u32 rank, void* data, const u64* extents, const u64* strides,
                          const u32* box, const u32* steps, int interleave, int swizzle, int promotion, int fill);
  constexpr int kSwizzle128 = 3, kPromoteTo128Bytes = 2;
  const Matrix& matrix = tensor.matrix;
  const u64 extents[] = {u64(tensor.length), u64(tensor.lines), u64(matrix.batch_stride ? tensor.batch : 1)};
  const u64 line = matrix.row_stride ? matrix.row_stride * tensor.element_bytes
                                     : round_up(tensor.length * tensor.element_bytes, kChunkBytes);
  const u64 strides[] = {line, matrix.batch_stride ? u64(matrix.batch_stride) * tensor.element_bytes : line};
  const u32 box[] = {u32(kLineBytes / tensor.element_bytes), box_lines, 1}, steps[] = {1, 1, 1};
  const int type = tensor.element_bytes / 2;  // 0, 1, 2 and 4 are the unsigned integers
  return reinterpret_cast<Encoder>(gpu.encode_tensor_map)(&map, type, 3, matrix.data, extents, strides, box, steps, 0,
                                                          kSwizzle128, kPromoteTo128Bytes, 0);
}

}  // namespace ckgen
