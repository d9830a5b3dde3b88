// Matrix instructions, wave-wide. The wiring here is written from the hardware's side, as where each entry
// of a matrix lives, and shares nothing with the kernels' lane maps: a wrong map there gives a wrong result.
#pragma once

#include "emulator/numbers.h"
#include "emulator/rdna3_adder.h"
#include "emulator/scaled_mfma.h"

namespace ckgen {

struct Slot {
  int lane, element;
};

// Where entry (`line`, k) of A lives, or entry (k, `line`) of B.
inline Slot operand_slot(const MatrixShape& shape, bool is_a, int line, int k) {
  const int per_register = bytes_of(shape.encoding) > 4 ? 1 : 4 / bytes_of(shape.encoding);
  switch (shape.wiring) {
    case kMfma: {
      const int run = shape.m * shape.k / 64;
      return {line + shape.m * (k / run), k % run};
    }
    case kWmmaRdna3:
      return {line, k};
    case kWmmaRdna4: {
      const int run = 2 * per_register;
      return {line + 16 * (k / run % 2), k / (2 * run) * run + k % run};
    }
    default: {
      const int half = k / (4 * per_register), reg = is_a ? 2 * half + line / 8 : half;
      return {line % 8 * 4 + k / per_register % 4, reg * per_register + k % per_register};
    }
  }
}

inline Slot acc_slot(const MatrixShape& shape, int i, int j) {
  switch (shape.wiring) {
    case kMfma: {
      if (shape.encoding == kF64) return {j + 16 * (i % 4), i / 4};
      const int groups = 64 / shape.n;
      return {j + shape.n * (i / 4 % groups), i / (4 * groups) * 4 + i % 4};
    }
    case kWmmaRdna3:
      return {j + 16 * (i % 2), i / 2};
    case kWmmaRdna4:
      return {j + 16 * (i / 8), i % 8};
    default:
      return {i % 8 * 4 + j / 2, i / 8 * 2 + j % 2};
  }
}

// A shape's slots, worked out once.
struct Wires {
  static constexpr int kMostLines = 32, kMostK = 64;
  MatrixShape shape;
  Slot a[kMostLines][kMostK], b[kMostK][kMostLines], acc[kMostLines][kMostLines];

  void connect(const MatrixShape& wanted) {
    if (__builtin_memcmp(&shape, &wanted, sizeof shape) == 0) return;
    shape = wanted;
    for (int line = 0; line < shape.m; ++line) {
      for (int k = 0; k < shape.k; ++k) {
        a[line][k] = operand_slot(shape, true, line, k);
        b[k][line] = operand_slot(shape, false, line, k);
      }
      for (int j = 0; j < shape.n; ++j) acc[line][j] = acc_slot(shape, line, j);
    }
  }
};

template <class Acc>
inline Acc& accumulator_at(const Wires& wires, const MatrixOperands* lanes, int i, int j) {
  return reinterpret_cast<Acc*>(lanes[wires.acc[i][j].lane].acc)[wires.acc[i][j].element];
}

// `keep` gives what the instruction makes of an accumulator, on its way in and on its way out.
template <class Acc, int N, class Decode, class Keep>
inline void multiply_wave(const Wires& wires, const MatrixOperands* lanes, Decode decode, Keep keep) {
  const MatrixShape& shape = wires.shape;
  Acc b[Wires::kMostK][N];
  for (int k = 0; k < shape.k; ++k)
    for (int j = 0; j < N; ++j) b[k][j] = Acc(decode(lanes[wires.b[k][j].lane].b, wires.b[k][j].element));
  for (int i = 0; i < shape.m; ++i) {
    Acc row[N] = {};
    for (int k = 0; k < shape.k; ++k) {
      const Acc a = Acc(decode(lanes[wires.a[i][k].lane].a, wires.a[i][k].element));
      for (int j = 0; j < N; ++j) row[j] += a * b[k][j];
    }
    for (int j = 0; j < N; ++j) {
      Acc& accumulator = accumulator_at<Acc>(wires, lanes, i, j);
      accumulator = keep(keep(accumulator) + row[j]);
    }
  }
}

template <int N, class Decode>
inline void multiply_wave_in_ones_complement(const Wires& wires, const MatrixOperands* lanes, Decode decode) {
  const MatrixShape& shape = wires.shape;
  const f64 smallest = smallest_normal(shape.encoding);
  f64 b[Wires::kMostK][N], b_scales[Wires::kMostK][N];
  for (int k = 0; k < shape.k; ++k)
    for (int j = 0; j < N; ++j)
      b_scales[k][j] = scale_of(b[k][j] = decode(lanes[wires.b[k][j].lane].b, wires.b[k][j].element), smallest);
  for (int i = 0; i < shape.m; ++i) {
    f32 row[N];
    for (int j = 0; j < N; ++j) row[j] = flushed(accumulator_at<f32>(wires, lanes, i, j));
    for (int k = 0; k < shape.k; k += 2) {
      const Slot* slots = &wires.a[i][k];
      const f64 a0 = decode(lanes[slots[0].lane].a, slots[0].element), scale0 = scale_of(a0, smallest);
      const f64 a1 = decode(lanes[slots[1].lane].a, slots[1].element), scale1 = scale_of(a1, smallest);
      for (int j = 0; j < N; ++j) {
        const f64 scale = larger(scale0 * b_scales[k][j], scale1 * b_scales[k + 1][j]);
        const f32 sum = f32(add_two_products(row[j], a0 * b[k][j], a1 * b[k + 1][j], scale));
        row[j] = __builtin_fabsf(sum) < 0x1p-126f ? 0 : sum;  // never -0, whose sign the next step would see
      }
    }
    for (int j = 0; j < N; ++j) accumulator_at<f32>(wires, lanes, i, j) = row[j];
  }
}

// For the 16-bit instructions that are not IEEE.
template <int N>
inline void multiply_wave(const Wires& wires, const MatrixOperands* lanes, Arithmetic arithmetic) {
  const f32* table = decoding_table(wires.shape.encoding);
  const f32 smallest = arithmetic.flushes_subnormals ? smallest_normal(wires.shape.encoding) : 0;
  const auto decode = [=](const char* at, int e) { return flushed(table[((const u16*)at)[e]], smallest); };
  if (arithmetic.adds_ones_complement) return multiply_wave_in_ones_complement<N>(wires, lanes, decode);
  multiply_wave<f32, N>(wires, lanes, decode, [](f32 accumulator) { return flushed(accumulator); });
}

// Calls `use(decode)`, where `decode(elements, index)` gives an element in the type that it is summed in.
template <class Use>
inline void with_decoder(int encoding, Use use) {
  if (encoding == kF64) return use([](const char* at, int e) { return ((const f64*)at)[e]; });
  if (encoding == kI8) return use([](const char* at, int e) { return i32(((const i8*)at)[e]); });
  if (bytes_of(encoding) == 4) {
    const u32 kept = encoding == kTf32 ? 0xffffe000 : 0xffffffff;
    return use([=](const char* at, int e) { return __builtin_bit_cast(f32, ((const u32*)at)[e] & kept); });
  }
  const f32* table = decoding_table(encoding);
  if (bytes_of(encoding) == 2) return use([=](const char* at, int e) { return table[((const u16*)at)[e]]; });
  use([=](const char* at, int e) { return table[((const u8*)at)[e]]; });
}

template <int N>
inline void multiply_wave(const Wires& wires, const MatrixOperands* lanes) {
  const Arithmetic arithmetic = wires.shape.arithmetic;
  if (arithmetic.flushes_subnormals || arithmetic.adds_ones_complement)
    return multiply_wave<N>(wires, lanes, arithmetic);
  with_decoder(wires.shape.encoding, [&](auto decode) {
    multiply_wave<decltype(decode(nullptr, 0)), N>(wires, lanes, decode, [](auto accumulator) { return accumulator; });
  });
}

// Returns false if the operands break the instruction's rules.
inline bool execute_matrix(const MatrixShape& shape, const MatrixOperands* lanes) {
  if (shape.wiring == kScaledMfma) {
    multiply_scaled(shape, lanes);
    return true;
  }
  static Wires wires;
  wires.connect(shape);
  if (shape.wiring == kWmmaRdna3) {
    const int bytes = 16 * bytes_of(shape.encoding);
    for (int lane = 0; lane < 16; ++lane)
      if (__builtin_memcmp(lanes[lane].a, lanes[lane + 16].a, bytes) ||
          __builtin_memcmp(lanes[lane].b, lanes[lane + 16].b, bytes))
        return false;
  }
  shape.n == 8    ? multiply_wave<8>(wires, lanes)
  : shape.n == 16 ? multiply_wave<16>(wires, lanes)
                  : multiply_wave<32>(wires, lanes);
  return true;
}

}  // namespace ckgen
