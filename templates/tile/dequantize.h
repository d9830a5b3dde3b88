// Converts 4-bit and 8-bit values to f16 or bf16, which hold them exactly. It goes two at a time, in the halves of
// a word: their bits are moved into place, and one packed FMA does the rest. No scale is applied here.
#pragma once

#include <staging.h>
#include <widening.h>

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
  static CKGEN_DEVICE u32 difference(u32 first, u32 mask, u32 second, u32 second_mask) {
    return pair_fma(TypeTag<To>{}, mask_and_set(first, mask, power_of_two(kMantissaBits)), power_of_two(0),
                    mask_and_set(second, second_mask, power_of_two(kMantissaBits) | kSigns));
  }

  // With its fields aligned to To's, a value is off by the difference of the biases, even if it is subnormal.
  template <int Bits, int MantissaBits, int Bias>
  static CKGEN_DEVICE u32 of_small_floats(u32 codes, u32 nans = 0) {
    constexpr u32 kSign = 1 << (Bits - 1);
    const u32 aligned = (codes & in_both_halves(kSign - 1)) << (kMantissaBits - MantissaBits) |
                        (codes & in_both_halves(kSign)) << (16 - Bits);
    return pair_fma(TypeTag<To>{}, aligned | nans * 0x7fff, power_of_two(kBias - Bias), kSigns);
  }

  // `bytes` has a value in the low byte of each half, and anything in the high one.
  template <class Stored>
  static CKGEN_DEVICE u32 of_bytes(u32 bytes) {
    constexpr u32 kLow7 = in_both_halves(0x7f), kOnes = in_both_halves(1);
    if constexpr (kSame<Stored, i8>)
      return difference(bytes, kLow7, bytes, in_both_halves(0x80));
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
      return difference(word >> 4 * index, in_both_halves(15), in_both_halves(zero), ~0u);
    } else if constexpr (kSame<Stored, f4e2m1>) {
      return of_small_floats<4, 1, 1>((word >> 8 * index & 0xff) * 0x1001);
    } else {
      const u32 two = word >> 16 * index;
      return of_bytes<Stored>(pick_bytes<0, 0, 1, 1>(two, 0));
    }
  }
};

// A word at a time, for a target that can look up bytes. It has no packed arithmetic in bf16, so that goes by f32.
// ckgen/hardware/conversions.py counts these instructions.
template <class To>
struct DequantizeWord {
  using Halves = Dequantize<f16>;
  static constexpr bool kIsF16 = kSame<To, f16>;

  // Of numbers that To holds exactly.
  static CKGEN_DEVICE u32 joined(f32 low, f32 high) {
    if constexpr (kIsF16)
      return truncated_f16_pair(low, high);
    else
      return look_up_bytes(bit_cast<u32>(low), bit_cast<u32>(high), 0x07060302);
  }

  static CKGEN_DEVICE u32 of_f16(u32 pair) {
    return kIsF16 ? pair : joined(widen(f16{u16(pair)}), widen(f16{u16(pair >> 16)}));
  }

  // The `index`-th pair of values, from their low bytes and their high bytes.
  static CKGEN_DEVICE u32 interleaved(u32 lows, u32 highs, int index) {
    return look_up_bytes(lows, highs, 0x05010400 + index * 0x02020202);
  }

  // A pair is the `index`-th nibble of each half.
  static CKGEN_DEVICE u32 of_u4(u32 word, int index, u32 zero) {
    if constexpr (kIsF16) {
      // A byte's high nibble counts sixteenths in the mantissa of 2^6, so it needs no shift of its own.
      const int shift = index % 2 * 4;
      const u32 power = Halves::power_of_two(10 - shift);
      return pair_fma(TypeTag<f16>{}, word >> index / 2 * 8 & in_both_halves(15 << shift) | opaque_word(power),
                      Halves::power_of_two(0), in_both_halves(zero) << shift | power | Halves::kSigns);
    } else {
      // Seen through, each nibble would be extracted alone. A whole byte is converted from where it lies.
      const u32 bytes = opaque_word(word >> index % 2 * 4 & 0x0f0f0f0f), shift = index / 2 * 8;
      const f32 point = bit_cast<f32>(opaque_word(bit_cast<u32>(f32(zero))));
      return joined(f32(bytes >> shift & 0xff) - point, f32(bytes >> shift + 16 & 0xff) - point);
    }
  }

  // The tables hold the bytes of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
  static CKGEN_DEVICE u32 of_fp4(u32 word, int index) {
    const u32 codes = interleaved(word, word >> 4, index / 2), magnitudes = codes & 0x07070707;
    const u32 lows = kIsF16 ? 0 : look_up_bytes(0xc0800000, 0xc0804000, magnitudes);
    const u32 highs = look_up_bytes(kIsF16 ? 0x3e3c3800 : 0x3f3f3f00, kIsF16 ? 0x46444240 : 0x40404040, magnitudes);
    return interleaved(lows, codes << 4 & 0x80808080 | highs, index % 2);
  }

  static CKGEN_DEVICE u32 of_i8(u32 word, int index) {
    if constexpr (kIsF16) {
      // Each becomes 1024 + 128 + its value.
      return pair_fma(TypeTag<f16>{}, interleaved(word ^ 0x80808080, 0x64646464, index), Halves::power_of_two(0),
                      in_both_halves(0xe480));
    } else {
      return joined(i8(word >> 16 * index), i8(word >> 16 * index + 8));
    }
  }

  // For a type that no instruction widens. Each code starts in the high byte of an f16.
  template <int MantissaBits, bool UnsignedZero>
  static CKGEN_DEVICE u32 of_fp8(TypeTag<Float8<MantissaBits, UnsignedZero>>, u32 word, int index) {
    const u32 codes = interleaved(0, word, index), magnitudes = codes & ~Halves::kSigns;
    if constexpr (MantissaBits == 2 && !UnsignedZero) {
      return of_f16(codes);
    } else {
      // The top bit of each half says whether it is NaN.
      const u32 nans = (UnsignedZero ? codes & ~(magnitudes + ~Halves::kSigns) : magnitudes + in_both_halves(0x100));
      if constexpr (MantissaBits == 3) {
        const u32 marks = UnsignedZero ? (nans >> 15 & in_both_halves(1)) * 0x7e00 : nans >> 1 & in_both_halves(0x4000);
        const u32 aligned = magnitudes >> 1 | marks | codes & Halves::kSigns;
        return of_f16(pair_fma(TypeTag<f16>{}, aligned, Halves::power_of_two(8 - UnsignedZero), Halves::kSigns));
      } else {
        // Its top exponent is finite. One less halves a normal number, and a product a subnormal one.
        const u32 normals = (magnitudes + in_both_halves(0x7800) & Halves::kSigns) >> 5;
        const u32 aligned = codes - normals | (nans >> 15 & in_both_halves(1)) * 0x7e00;
        return of_f16(pair_fma(TypeTag<f16>{}, aligned, Halves::power_of_two(-1) + normals, Halves::kSigns));
      }
    }
  }

  template <class Stored>
  static CKGEN_DEVICE u32 pair(u32 word, int index, u32 zero) {
    if constexpr (kWidensTo16Bits<Stored>) {
      return widened_pair<To, Stored>(word, index);
    } else if constexpr (kWidensToF32<Stored>) {
      const Pack<f32, 2> two = widened_to_f32<Stored>(word, index);
      return joined(two.at[0], two.at[1]);
    } else if constexpr (kSame<Stored, u4>) {
      return of_u4(word, index, zero);
    } else if constexpr (kSame<Stored, f4e2m1>) {
      return of_fp4(word, index);
    } else if constexpr (kSame<Stored, i8>) {
      return of_i8(word, index);
    } else {
      return of_fp8(TypeTag<Stored>{}, word, index);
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
    using Converter = Either<kLooksUpBytes, DequantizeWord<Compute>, Dequantize<Compute>>;
    const auto words = bit_cast<Pack<u32, N / 4>>(word);
    Pack<u32, kPairs> pairs;
    CKGEN_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      const int from = kSame<Stored, u4> ? i % 4 : i / kInWord, index = kSame<Stored, u4> ? i / 4 : i % kInWord;
      pairs.at[i] = Converter::template pair<Stored>(words.at[from], index, zero);
    }
    return pairs;
  }
}

}  // namespace ckgen
