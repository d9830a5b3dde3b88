// Converts 4-bit and 8-bit values to f16 or bf16, which hold them exactly. It goes two at a time, in the halves of
// a word: their bits are moved into place, and one packed FMA does the rest. No scale is applied here.
#pragma once

#include "tile/convert.h"

namespace ckgen {

CKGEN_DEVICE constexpr u32 in_both_halves(u32 half) { return half * 0x10001; }

// For a target that has no such instruction. The results are exact, so bf16's need no rounding.
template <class T>
CKGEN_DEVICE u32 pair_fma(TypeTag<T>, u32 a, u32 b, u32 c) {
  const auto half = [&](int shift) CKGEN_INLINE_LAMBDA {
    return widen(T{u16(a >> shift)}) * widen(T{u16(b >> shift)}) + widen(T{u16(c >> shift)});
  };
  if constexpr (kSame<T, f16>)
    return bit_cast<u32>(f16_pair(half(0), half(16)));
  else
    return bit_cast<u32>(half(0)) >> 16 | (bit_cast<u32>(half(16)) & 0xffff0000);
}

template <class To>
struct Dequantize {
  static constexpr int kMantissaBits = kSame<To, f16> ? 10 : 7, kBias = kSame<To, f16> ? 15 : 127;
  static CKGEN_DEVICE constexpr u32 power_of_two(int exponent) {
    return in_both_halves((kBias + exponent) << kMantissaBits);
  }
  static constexpr u32 kSigns = 0x80008000;

  // Of small whole numbers. In the mantissa of 2^kMantissaBits they are added to it, and then that cancels.
  static CKGEN_DEVICE u32 difference(u32 first, u32 mask, u32 second) {
    return pair_fma(TypeTag<To>{}, mask_and_set(first, mask, power_of_two(kMantissaBits)), power_of_two(0),
                    second | power_of_two(kMantissaBits) | kSigns);
  }

  // With its fields aligned to To's, a value is off by the difference of the biases, even if it is subnormal.
  template <int Bits, int MantissaBits, int Bias>
  static CKGEN_DEVICE u32 of_small_floats(u32 codes, u32 nans = 0) {
    constexpr u32 kSign = 1 << (Bits - 1);
    const u32 aligned = (codes & in_both_halves(kSign - 1)) << (kMantissaBits - MantissaBits) |
                        (codes & in_both_halves(kSign)) << (16 - Bits);
    return pair_fma(TypeTag<To>{}, aligned | nans * 0x7fff, power_of_two(kBias - Bias), kSigns);
  }

  // `bytes` has a value in the low byte of each half.
  template <class Stored>
  static CKGEN_DEVICE u32 of_bytes(u32 bytes) {
    constexpr u32 kLow7 = in_both_halves(0x7f), kOnes = in_both_halves(1);
    if constexpr (kSame<Stored, i8>)
      return difference(bytes, kLow7, bytes & in_both_halves(0x80));
    else if constexpr (kSame<Stored, f8e4m3>)
      return of_small_floats<8, 3, 7>(bytes, ((bytes & kLow7) + kOnes) >> 7 & kOnes);
    else if constexpr (kSame<Stored, f8e4m3fnuz>)
      return of_small_floats<8, 3, 8>(bytes, (bytes & ~((bytes & kLow7) + kLow7)) >> 7 & kOnes);
    else
      return bit_cast<u32>(narrow<To>(Pack<f32, 2>{{widen(Stored{u8(bytes)}), widen(Stored{u8(bytes >> 16)})}}));
  }

  // The `index`-th pair of neighbours in a word. `zero` is a u4's zero point.
  template <class Stored>
  static CKGEN_DEVICE u32 pair(u32 word, int index, u32 zero) {
    if constexpr (kSame<Stored, u4>) {
      return difference(word >> 4 * index, in_both_halves(15), in_both_halves(zero));
    } else if constexpr (kSame<Stored, f4e2m1>) {
      return of_small_floats<4, 1, 1>((word >> 8 * index & 0xff) * 0x1001);
    } else {
      const u32 two = word >> 16 * index;
      return of_bytes<Stored>((two & 0xff) | (two & 0xff00) << 8);
    }
  }
};

// A word of N elements of an operand as they are stored, as the instruction takes them. Of u4 it is a whole chunk.
template <class Operand, int N, class Word>
CKGEN_DEVICE auto as_computed(const Word& word, u32 zero = 0) {
  using Stored = typename Operand::Stored;
  using Compute = typename Operand::Compute;
  if constexpr (kSame<Stored, Compute>) {
    return word;
  } else {
    constexpr int kPairs = N * kValuesIn<Stored> / 2, kInWord = 2 * kValuesIn<Stored>;
    const auto words = bit_cast<Pack<u32, N / 4>>(word);
    Pack<u32, kPairs> pairs;
    CKGEN_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      const int from = kSame<Stored, u4> ? i % 4 : i / kInWord, index = kSame<Stored, u4> ? i / 4 : i % kInWord;
      pairs.at[i] = Dequantize<Compute>::template pair<Stored>(words.at[from], index, zero);
    }
    return pairs;
  }
}

}  // namespace ckgen
