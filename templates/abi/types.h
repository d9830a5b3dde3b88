// Element types and small value types. Free of any system header, so that every compiler takes it.
#pragma once

namespace ckgen {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
using tf32 = float;

// Storage only. convert.h turns them into numbers.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
template <int MantissaBits, bool UnsignedZero>
struct Float8 {
  u8 bits;
};
using f8e4m3 = Float8<3, false>;
using f8e5m2 = Float8<2, false>;
using f8e4m3fnuz = Float8<3, true>;
using f8e5m2fnuz = Float8<2, true>;
// Each of these is a byte that holds two values: see ckgen/ops/weights/packed.py.
struct u4 {
  u8 bits;
};
struct f4e2m1 {
  u8 bits;
};
// A scale of 2^(bits - 127), or NaN if they are all set.
struct e8m0 {
  u8 bits;
};
// The low bits of a u4's scale, which hold its zero point.
constexpr u32 kZeroPointMask = 31;

// The widest access to global or shared memory.
constexpr int kChunkBytes = 16;

// N values that live in registers and move together.
template <class T, int N>
struct Pack {
  T at[N];
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

// How many values one element in memory holds.
template <class Stored>
constexpr int kValuesIn = kSame<Stored, u4> || kSame<Stored, f4e2m1> ? 2 : 1;

template <bool Condition, class IfTrue, class IfFalse>
struct Choose {
  using Type = IfTrue;
};
template <class IfTrue, class IfFalse>
struct Choose<false, IfTrue, IfFalse> {
  using Type = IfFalse;
};
template <bool Condition, class IfTrue, class IfFalse>
using Either = typename Choose<Condition, IfTrue, IfFalse>::Type;

// A type as a value, for a generic lambda.
template <class T>
struct TypeTag {
  using Type = T;
};

template <bool Value>
struct Flag {
  static constexpr bool kValue = Value;
};

}  // namespace ckgen
