// What converting and scaling narrow operands needs of AMD GPUs.
#pragma once

#include <target.h>

namespace ckgen {

constexpr bool kLooksUpBytes = CKGEN_LOOKS_UP_BYTES;

// Each byte of `indices` picks one of the eight in `low` and `high`.
CKGEN_DEVICE u32 look_up_bytes(u32 low, u32 high, u32 indices) { return __builtin_amdgcn_perm(high, low, indices); }

// The same value in vector registers, of which the compiler knows nothing more.
template <class Word>
CKGEN_DEVICE Word opaque_word(Word value) {
  asm("" : "+v"(value));
  return value;
}

CKGEN_DEVICE u32 truncated_f16_pair(f32 low, f32 high) { return bit_cast<u32>(__builtin_amdgcn_cvt_pkrtz(low, high)); }

template <class Stored>
constexpr bool kIsOwnFp8 = kSame<Stored, Float8<3, CKGEN_FP8_IS_FNUZ>> || kSame<Stored, Float8<2, CKGEN_FP8_IS_FNUZ>>;
template <class Stored>
constexpr bool kWidensToF32 = CKGEN_WIDENS_FP8 && kIsOwnFp8<Stored>;
template <class Stored>
constexpr bool kWidensTo16Bits = CKGEN_HAS_MX && (kIsOwnFp8<Stored> || kSame<Stored, f4e2m1>);

// These take the `index`-th pair of a word. An instruction's own index must be a literal.
template <class Stored>
CKGEN_DEVICE Pack<f32, 2> widened_to_f32(u32 word, int index)
#if CKGEN_WIDENS_FP8
{
#define CKGEN_WIDEN(builtin) bit_cast<Pack<f32, 2>>(index ? builtin(word, true) : builtin(word, false))
  if constexpr (kSame<Stored, Float8<3, CKGEN_FP8_IS_FNUZ>>)
    return CKGEN_WIDEN(__builtin_amdgcn_cvt_pk_f32_fp8);
  else
    return CKGEN_WIDEN(__builtin_amdgcn_cvt_pk_f32_bf8);
#undef CKGEN_WIDEN
}
#else
    ;
#endif

template <class To, class Stored, int Index = 0>
CKGEN_DEVICE u32 widened_pair(u32 word, int index)
#if CKGEN_HAS_MX
{
  if constexpr (Index + 1 < 2 * kValuesIn<Stored>) {
    if (index > Index) return widened_pair<To, Stored, Index + 1>(word, index);
  }
#define CKGEN_WIDEN(from)                                                                         \
  (kSame<To, f16> ? bit_cast<u32>(__builtin_amdgcn_cvt_scalef32_pk_f16_##from(word, 1.0f, Index)) \
                  : bit_cast<u32>(__builtin_amdgcn_cvt_scalef32_pk_bf16_##from(word, 1.0f, Index)))
  if constexpr (kSame<Stored, f4e2m1>)
    return CKGEN_WIDEN(fp4);
  else if constexpr (kSame<Stored, f8e4m3>)
    return CKGEN_WIDEN(fp8);
  else
    return CKGEN_WIDEN(bf8);
#undef CKGEN_WIDEN
}
#else
    ;
#endif

}  // namespace ckgen
