// The narrow floating-point formats, in software.
#pragma once

#include "arch/emu/machine.h"

namespace ckgen {

struct FloatFormat {
  int exponent_bits, mantissa_bits, bias;
};

constexpr FloatFormat format_of(int encoding) {
  switch (encoding) {
    case kF16:
      return {5, 10, 15};
    case kBf16:
      return {8, 7, 127};
    case kF8e4m3:
      return {4, 3, 7};
    case kF8e5m2:
      return {5, 2, 15};
    case kF8e4m3fnuz:
      return {4, 3, 8};
    case kF4e2m1:
      return {2, 1, 1};
    default:
      return {5, 2, 16};
  }
}

constexpr int bytes_of(int encoding) {
  return encoding == kF64 ? 8 : encoding == kF32 || encoding == kTf32 ? 4 : encoding <= kBf16 ? 2 : 1;
}

inline f64 two_to_the(int exponent) { return __builtin_bit_cast(f64, u64(exponent + 1023) << 52); }

inline f32 smallest_normal(int encoding) { return f32(two_to_the(1 - format_of(encoding).bias)); }

inline f32 flushed(f32 value, f32 smallest = 0x1p-126f) {
  return __builtin_fabsf(value) < smallest ? __builtin_copysignf(0, value) : value;
}

inline f32 decode_narrow(u32 bits, int encoding) {
  const FloatFormat format = format_of(encoding);
  const u32 sign = 1u << (format.exponent_bits + format.mantissa_bits), magnitude = bits & (sign - 1);
  const u32 one = 1u << format.mantissa_bits, exponent = magnitude / one, mantissa = magnitude % one;
  if (encoding == kF8e4m3fnuz || encoding == kF8e5m2fnuz) {
    if (bits == sign) return __builtin_nanf("");
  } else if (encoding == kF8e4m3) {
    if (magnitude == sign - 1) return __builtin_nanf("");
  } else if (encoding != kF4e2m1 && magnitude >= sign - one) {
    return mantissa ? __builtin_nanf("") : bits & sign ? -__builtin_inff() : __builtin_inff();
  }
  const int scale = int(exponent ? exponent : 1) - format.bias - format.mantissa_bits;
  const f32 value = f32((exponent ? one + mantissa : mantissa) * two_to_the(scale));
  return bits & sign ? -value : value;
}

// As cvt.rn.satfinite, to an OCP type: the nearest finite number, and of two the even one.
inline u8 encode_fp8(f32 value, int encoding) {
  if (value != value) return 0x7f;
  const f32 magnitude = __builtin_fabsf(value);
  u8 code = 0;
  for (const u8 largest = encoding == kF8e4m3 ? 0x7e : 0x7b; code < largest; ++code) {
    const f32 middle = (decode_narrow(code, encoding) + decode_narrow(code + 1, encoding)) / 2;
    if (magnitude < middle || (magnitude == middle && code % 2 == 0)) break;
  }
  return __builtin_signbit(value) ? code | 0x80 : code;
}

// Rounding to nearest even.
inline u16 encode_narrow(f32 value, int encoding) {
  if (bytes_of(encoding) == 1) return encode_fp8(value, encoding);
  const FloatFormat format = format_of(encoding);
  const u32 bits = __builtin_bit_cast(u32, value), infinity = 0x8000 - (1 << format.mantissa_bits);
  if (value != value) return 0x7fff;
  int exponent = int(bits >> 23 & 0xff) - 127;
  if (exponent < 1 - format.bias) exponent = 1 - format.bias;
  if (exponent > format.bias) return u16((bits >> 16 & 0x8000) | infinity);
  const f64 scaled = __builtin_fabs(value) * two_to_the(format.mantissa_bits - exponent);
  const u32 significand = u32((scaled + two_to_the(52)) - two_to_the(52));
  return u16((bits >> 16 & 0x8000) | (((exponent + format.bias - 1) << format.mantissa_bits) + significand));
}

// Matrix instructions decode so many elements that a table pays.
inline const f32* decoding_table(int encoding) {
  static f32 tables[kF4e2m1 + 1][1 << 16];
  static bool is_filled[kF4e2m1 + 1];
  f32* table = tables[encoding];
  if (!is_filled[encoding]) {
    for (u32 bits = 0; bits < 1u << 8 * bytes_of(encoding); ++bits)
      table[bits] = encoding == kI8 ? f32(i8(bits)) : decode_narrow(bits, encoding);
    // Last, or the child of a fork in another thread could take half a table for the whole.
    __atomic_store_n(&is_filled[encoding], true, __ATOMIC_RELEASE);
  }
  return table;
}

}  // namespace ckgen
