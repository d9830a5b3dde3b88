// Conversions between element types and the types that arithmetic runs in.
#pragma once

#include "tile/common.h"

namespace ckgen {

template <class T>
CKGEN_DEVICE T widen(T value) {
  return value;
}
CKGEN_DEVICE f32 widen(f16 value) { return f32_from_f16(value); }
CKGEN_DEVICE f32 widen(bf16 value) { return bit_cast<f32>(u32(value.bits) << 16); }

template <int MantissaBits, bool UnsignedZero>
CKGEN_DEVICE f32 widen(Float8<MantissaBits, UnsignedZero> value) {
  const u32 magnitude = value.bits & 0x7f;
  if (UnsignedZero ? value.bits == 0x80 : MantissaBits == 3 && magnitude == 0x7f) return bit_cast<f32>(0x7fc00000u);
  // With its fields aligned to an f16's, the value is off by the difference of the biases.
  const f16 aligned{u16((value.bits & 0x80) << 8 | magnitude << (10 - MantissaBits))};
  if (UnsignedZero && MantissaBits == 2 && magnitude >= 0x7c) return widen(f16{u16(aligned.bits - 0x400)});
  return widen(aligned) * (MantissaBits == 3 ? 256.f : 1.f) * (UnsignedZero ? 0.5f : 1.f);
}

// The `fma` instruction.
template <class In, class Acc>
CKGEN_DEVICE Pack<Acc, 1> fma(In a, In b, Pack<Acc, 1> acc) {
  return {{acc.at[0] + Acc(widen(a)) * Acc(widen(b))}};
}

// Rounds to nearest even and saturates. NaN becomes zero.
CKGEN_DEVICE i32 saturate(f64 value, f64 limit) {
  return value != value ? 0 : i32(round_even(min(max(value, -limit - 1), limit)));
}

// Rounds to nearest even, and saturates infinities too. NaN stays NaN.
template <int MantissaBits, bool UnsignedZero>
CKGEN_DEVICE u32 fp8_bits(TypeTag<Float8<MantissaBits, UnsignedZero>>, f32 value) {
  constexpr f32 kLargest = MantissaBits == 2 ? 57344 : UnsignedZero ? 240 : 448;
  // That of its least normal number, with an f32's bias. Subnormal numbers have the same spacing.
  constexpr u32 kLeastExponent = 128 - (MantissaBits == 3 ? 7 : 15) - UnsignedZero;
  const u32 bits = bit_cast<u32>(value), magnitude = min(bits & 0x7fffffff, bit_cast<u32>(f32(kLargest)));
  const u32 exponent = max(magnitude >> 23, kLeastExponent);
  // Adding a power of two whose last bit weighs as much as the result's leaves the rounding to the adder.
  const u32 power = (exponent + 23 - MantissaBits) << 23;
  const u32 significand = bit_cast<u32>(bit_cast<f32>(magnitude) + bit_cast<f32>(power)) - power;
  const u32 code = ((exponent - kLeastExponent) << MantissaBits) + significand;
  if (value != value) return UnsignedZero ? 0x80 : 0x7f;
  return UnsignedZero && code == 0 ? 0 : code | (bits >> 24 & 0x80);
}

template <class T>
constexpr bool kIsFp8 = sizeof(T) == 1 && !kSame<T, i8>;

// Of two numbers, the first in the low byte.
template <class To>
CKGEN_DEVICE u32 two_fp8(f32 low, f32 high) {
  if constexpr (kConvertsToFp8)
    return fp8_pair(TypeTag<To>{}, low, high);
  else
    return fp8_bits(TypeTag<To>{}, low) | fp8_bits(TypeTag<To>{}, high) << 8;
}

// On the way to a narrower float. Rounded to nearest, a value beside a tie could become that tie, and then round the
// wrong way. Rounded to odd, it cannot.
template <class From>
CKGEN_DEVICE f32 through_f32(From value) {
  const f32 nearest = f32(value);
  if constexpr (kSame<From, f32>) {
    return nearest;
  } else {
    const f64 exact = value, rounded = nearest;
    const bool is_beyond = exact < 0 ? rounded < exact : rounded > exact;
    return bit_cast<f32>((bit_cast<u32>(nearest) - is_beyond) | (rounded != exact));
  }
}

template <class To, class From>
CKGEN_DEVICE To narrow(From value) {
  if constexpr (kSame<To, From>)
    return value;
  else if constexpr (kIsFp8<To>)
    return To{u8(two_fp8<To>(through_f32(value), 0))};
  else if constexpr (kSame<To, f16>)
    return f16_pair(through_f32(value), 0).at[0];
  else if constexpr (kSame<To, bf16>)
    return bf16_pair(through_f32(value), 0).at[0];
  else if constexpr (kSame<To, i8> && kSame<From, i32>)
    return i8(min(max(value, -128), 127));
  else if constexpr (kSame<To, i8>)
    return i8(saturate(value, 127));
  else if constexpr (kSame<To, i32>)
    return saturate(value, 2147483647);
  else
    return To(value);
}

template <class To, class From, int N>
CKGEN_DEVICE Pack<To, N> narrow(const Pack<From, N>& values) {
  if constexpr (sizeof(To) == 2 && N % 2 == 0) {
    Pack<Pack<To, 2>, N / 2> pairs;
    CKGEN_UNROLL
    for (int e = 0; e < N; e += 2) {
      if constexpr (kSame<To, f16>)
        pairs.at[e / 2] = f16_pair(through_f32(values.at[e]), through_f32(values.at[e + 1]));
      else
        pairs.at[e / 2] = bf16_pair(through_f32(values.at[e]), through_f32(values.at[e + 1]));
    }
    return bit_cast<Pack<To, N>>(pairs);
  } else if constexpr (kIsFp8<To> && N % 4 == 0) {
    Pack<u32, N / 4> words;
    CKGEN_UNROLL
    for (int e = 0; e < N; e += 4) {
      const u32 low = two_fp8<To>(through_f32(values.at[e]), through_f32(values.at[e + 1]));
      words.at[e / 4] = low | two_fp8<To>(through_f32(values.at[e + 2]), through_f32(values.at[e + 3])) << 16;
    }
    return bit_cast<Pack<To, N>>(words);
  } else {
    Pack<To, N> result;
    CKGEN_UNROLL
    for (int e = 0; e < N; ++e) result.at[e] = narrow<To>(values.at[e]);
    return result;
  }
}

template <class Math>
CKGEN_DEVICE Math value_of(const Scalar& scalar) {
  if (!scalar.data) return Math(scalar.value);
  if (scalar.type == kScalarF32) return Math(load<f32>(scalar.data));
  if (scalar.type == kScalarF64) return Math(load<f64>(scalar.data));
  if (scalar.type == kScalarI32) return Math(load<i32>(scalar.data));
  return scalar.type == kScalarF16 ? widen(load<f16>(scalar.data)) : widen(load<bf16>(scalar.data));
}

}  // namespace ckgen
