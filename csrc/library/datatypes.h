// ckgen_datatype: its names in logs, its sizes, and alpha and beta of each type.
#pragma once

#include "abi/arguments.h"
#include "library/ckgen.h"

namespace ckgen::library {

struct Datatype {
  ckgen_datatype code;
  const char* logged_name;
  int bits;
  const char* name;  // in a spec
};

inline constexpr Datatype kDatatypes[] = {
    {ckgen_datatype_f16_r, "f16_r", 16, "f16"},
    {ckgen_datatype_bf16_r, "bf16_r", 16, "bf16"},
    {ckgen_datatype_f32_r, "f32_r", 32, "f32"},
    {ckgen_datatype_f64_r, "f64_r", 64, "f64"},
    {ckgen_datatype_i8_r, "i8_r", 8, "i8"},
    {ckgen_datatype_i32_r, "i32_r", 32, "i32"},
    {ckgen_datatype_f8_r, "f8e4m3fnuz", 8, "f8e4m3fnuz"},
    {ckgen_datatype_bf8_r, "f8e5m2fnuz", 8, "f8e5m2fnuz"},
    {ckgen_datatype_f8e4m3_r, "f8e4m3", 8, "f8e4m3"},
    {ckgen_datatype_f8e5m2_r, "f8e5m2", 8, "f8e5m2"},
    {ckgen_datatype_u4_r, "u4", 4, "u4"},
    {ckgen_datatype_f4e2m1_r, "f4e2m1", 4, "f4e2m1"},
};

inline Datatype datatype(ckgen_datatype code) {
  for (const Datatype& each : kDatatypes)
    if (each.code == code) return each;
  return {code, "invalid", 8, "invalid"};
}

inline f64 value_of_half(u16 bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  f64 magnitude = (exponent ? f64(1024 + fraction) * f64(1 << (exponent - 1)) : f64(fraction)) * 0x1p-24;
  if (exponent == 31) magnitude = fraction ? __builtin_nan("") : __builtin_inf();
  return bits >> 15 ? -magnitude : magnitude;
}

inline bool is_scalar_type(ckgen_datatype type) {
  return type == ckgen_datatype_f16_r || type == ckgen_datatype_f32_r || type == ckgen_datatype_f64_r ||
         type == ckgen_datatype_i32_r;
}

// One that cannot be read, as in a size query, counts as a number that is neither 0 nor 1.
inline Scalar scalar_at(const void* address, ckgen_datatype type, ckgen_pointer_mode mode) {
  const auto found = [&](ScalarType code, auto read) {
    if (!address) return Scalar{2, nullptr, 0};
    return mode == ckgen_pointer_mode_device ? Scalar{0, (char*)address, code} : Scalar{f64(read()), nullptr, 0};
  };
  switch (type) {
    case ckgen_datatype_f16_r:
      return found(kScalarF16, [&] { return value_of_half(*static_cast<const u16*>(address)); });
    case ckgen_datatype_f32_r:
      return found(kScalarF32, [&] { return *static_cast<const f32*>(address); });
    case ckgen_datatype_f64_r:
      return found(kScalarF64, [&] { return *static_cast<const f64*>(address); });
    case ckgen_datatype_i32_r:
      return found(kScalarI32, [&] { return *static_cast<const i32*>(address); });
    default:
      return {2, nullptr, 0};
  }
}

inline bool is_zero(const Scalar& scalar) { return !scalar.data && scalar.value == 0; }

}  // namespace ckgen::library
