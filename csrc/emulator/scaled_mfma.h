// gfx950's v_mfma_scale_f32_16x16x128_f8f6f4, from AMD's CDNA4 ISA guide (7.1.5 and 7.2) and the register tables in
// Composable Kernel's test/mx_mfma_op. Lane `line + 16 g` holds row `line` of A, or column `line` of B:
//
//                                g = 0     g = 1     g = 2      g = 3
//   fp8, bf8   bytes 0-15      k 0-15     16-31     32-47      48-63
//              bytes 16-31      64-79     80-95     96-111    112-127
//   fp4        bytes 0-15        0-31     32-63     64-95      96-127    the even k in the low nibble
//   its scale applies to         0-31     32-63     64-95      96-127    in every format
//
// So an fp4 lane holds the scale of its own elements, and an fp8 lane mostly those of other lanes. A scale is E8M0:
// 2^(byte - 127), where 0 is no zero, and 255 is NaN. It multiplies the sum of its 32 products.
#pragma once

#include "emulator/numbers.h"

namespace ckgen {

constexpr int kScaledSide = 16, kScaledK = 128, kScaleBlock = 32;

// One operand, out of the lanes.
struct ScaledOperand {
  f32 elements[kScaledK][kScaledSide];
  f64 scales[kScaledK / kScaleBlock][kScaledSide];

  void take(int lane, int encoding, const char* registers, u32 scale) {
    const int line = lane % kScaledSide, group = lane / kScaledSide;
    const u8* bytes = reinterpret_cast<const u8*>(registers);
    const f32* table = decoding_table(encoding);
    for (int e = 0; e < 32; ++e) {
      if (encoding == kF4e2m1)
        elements[32 * group + e][line] = table[bytes[e / 2] >> e % 2 * 4 & 0xf];
      else
        elements[e / 16 * 64 + 16 * group + e % 16][line] = table[bytes[e]];
    }
    scales[group][line] = scale == 255 ? __builtin_nan("") : two_to_the(int(scale) - 127);
  }
};

inline void multiply_scaled(const MatrixShape& shape, const MatrixOperands* lanes) {
  static ScaledOperand a, b;
  for (int lane = 0; lane < 64; ++lane) {
    a.take(lane, shape.encoding, lanes[lane].a, lanes[lane].scale_a);
    b.take(lane, shape.encoding_of_b, lanes[lane].b, lanes[lane].scale_b);
  }
  for (int i = 0; i < kScaledSide; ++i) {
    f64 row[kScaledSide] = {};  // two scales together may lie outside f32's range
    for (int block = 0; block < kScaledK / kScaleBlock; ++block) {
      f32 sums[kScaledSide] = {};
      for (int k = block * kScaleBlock; k < (block + 1) * kScaleBlock; ++k)
        for (int j = 0; j < kScaledSide; ++j) sums[j] += a.elements[k][i] * b.elements[k][j];
      for (int j = 0; j < kScaledSide; ++j) row[j] += sums[j] * a.scales[block][i] * b.scales[block][j];
    }
    for (int j = 0; j < kScaledSide; ++j) {
      f32& accumulator = reinterpret_cast<f32*>(lanes[j + kScaledSide * (i / 4)].acc)[i % 4];
      accumulator = f32(accumulator + row[j]);
    }
  }
}

}  // namespace ckgen
