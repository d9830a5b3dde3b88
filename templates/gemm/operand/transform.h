// Applies an operand's element-wise operation on its way through registers. The generated Config has, for such an
// operand, the type `Math` and the function `transform`.
#pragma once

#include "tile/convert.h"

namespace ckgen {

// Of a word of N elements, the first `valid`. The rest lie past the end of K and become zero, since the operation may
// turn the zeros that pad it into anything, and not even the other operand's zeros cancel a NaN or an infinity.
template <class Operand, int N, class Word>
CKGEN_DEVICE Word transformed(const Word& word, int valid) {
  using Compute = typename Operand::Compute;
  using Math = typename Operand::Math;
  const auto elements = bit_cast<Pack<Compute, N>>(word);
  Pack<Math, N> values;
  CKGEN_UNROLL
  for (int e = 0; e < N; ++e) {
    const Math value = Operand::transform(Math(widen(elements.at[e])));
    values.at[e] = e < valid ? value : Math(0);
  }
  if constexpr (kSame<Compute, Math>)
    return bit_cast<Word>(values);
  else
    return bit_cast<Word>(narrow<Compute>(values));
}

}  // namespace ckgen
