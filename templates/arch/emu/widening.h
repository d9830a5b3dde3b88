// What converting and scaling narrow operands needs, for the emulator.
#pragma once

#include <target.h>

namespace ckgen {

constexpr bool kLooksUpBytes = CKGEN_LOOKS_UP_BYTES;

inline u32 look_up_bytes(u32 low, u32 high, u32 indices) {
  u32 found = 0;
  for (int bit = 0; bit < 32; bit += 8) {
    const u8 index = indices >> bit;
    if (index > 7) __builtin_trap();  // AMD's instruction gives those other meanings
    found |= u32(u8((u64(high) << 32 | low) >> 8 * index)) << bit;
  }
  return found;
}

template <class Word>
inline Word opaque_word(Word value) {
  return value;
}

// Only exact results are asked of it.
inline u32 truncated_f16_pair(f32 low, f32 high) { return bit_cast<u32>(f16_pair(low, high)); }

template <class Stored>
constexpr bool kIsOwnFp8 = kSame<Stored, Float8<3, CKGEN_FP8_IS_FNUZ>> || kSame<Stored, Float8<2, CKGEN_FP8_IS_FNUZ>>;
template <class Stored>
constexpr bool kWidensToF32 = CKGEN_WIDENS_FP8 && kIsOwnFp8<Stored>;
template <class Stored>
constexpr bool kWidensTo16Bits = CKGEN_HAS_MX && (kIsOwnFp8<Stored> || kSame<Stored, f4e2m1>);

template <class Stored>
inline Pack<f32, 2> widened_to_f32(u32 word, int index) {
  constexpr int kBits = 8 / kValuesIn<Stored>;
  constexpr Encoding kEncoding = kBits == 4 ? kF4e2m1 : kSame<Stored, Float8<3, CKGEN_FP8_IS_FNUZ>> ? kFp8 : kBf8;
  Pack<f32, 2> pair;
  for (int e = 0; e < 2; ++e) {
    const u16 code = word >> (2 * index + e) * kBits & (1 << kBits) - 1;
    pair.at[e] = ckgen_emu_decode(&code, kEncoding);
  }
  return pair;
}

template <class To, class Stored>
inline u32 widened_pair(u32 word, int index) {
  const auto [low, high] = widened_to_f32<Stored>(word, index).at;
  return kSame<To, f16> ? bit_cast<u32>(f16_pair(low, high)) : bit_cast<u32>(bf16_pair(low, high));
}

}  // namespace ckgen
