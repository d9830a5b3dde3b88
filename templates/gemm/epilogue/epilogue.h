// From accumulators to the outputs: alpha, beta, the expression and the conversion, all in registers. It goes a
// subtile at a time, and hands each to a store policy:
//
//   write<Output>(matrix, work, values)   stores a subtile's converted values
//   kCanStage<T>, acquire()               whether it lends shared memory for a subtile of T, and that memory
//   finish()                              before the wave leaves
#pragma once

#include "gemm/epilogue/direct_store.h"
#include "gemm/epilogue/functions.h"
#include "gemm/epilogue/loads.h"
#include "tile/convert.h"

namespace ckgen {

// alpha and beta, which may lie in global memory.
template <class Math>
struct Scalars {
  Math alpha, beta;

  explicit CKGEN_DEVICE Scalars(const GemmArguments& args)
      : alpha(value_of<Math>(args.alpha)), beta(value_of<Math>(args.beta)) {}
};

// The part of a wave's accumulators that the epilogue holds at once.
template <class Accumulator, int Height, int Width, bool IsScattered = false>
struct SubtileOf {
  static constexpr bool kIsScattered = IsScattered;
  using Rows = typename Accumulator::Rows::template Part<Height>;
  using Columns = typename Accumulator::Columns::template Part<Width>;
  static constexpr int kCount = Rows::kCount * Columns::kCount;
  static constexpr int kDown = ceil_div(Accumulator::Rows::kCount, Rows::kCount);
  static constexpr int kAcross = ceil_div(Accumulator::Columns::kCount, Columns::kCount);
};

// What a kernel knows of a call, so that the epilogue need not test for it. Each promises more than the one before.
// In a plain call the store policy's `write_box` will do, and every D operand is an aligned row, such as a bias, but
// for the `ColumnOperand`, which has a value for each row.
enum Promise { kNoPromise, kWholeK, kWholeKAndNoBeta, kPlain };

template <class Config, class Accumulator, class Subtile, Promise Promised = kNoPromise, int ColumnOperand = -1>
struct Epilogue {
  using Work = WorkOf<Subtile>;
  using Acc = typename Config::Acc;
  using Expression = typename Config::Expression;
  using Math = typename Expression::Math;
  using Out = typename Expression::Out;
  using Out2 = typename Expression::Out2;
  static constexpr int kProducts = Config::B::kBuffers, kCount = Subtile::kCount;
  // Where accumulators are of the epilogue's type, alpha is applied as they are picked.
  static constexpr bool kScalesEarly = kSame<Acc, Math>;
  using Picked = Pack<Pack<Acc, kCount>, kProducts>;

  struct Results {
    Pack<Out, kCount> out;
    Pack<Out2, kCount> out2;
  };

  const GemmArguments& args;
  const Scalars<Math> scalars;

  // Choosing among unrolled copies keeps the accumulators in registers though `index` is no constant. So the rest of
  // the epilogue is compiled once. A last subtile may hang over the wave's tile.
  static CKGEN_DEVICE Picked pick(const Accumulator& accumulator, int index, Math scale) {
    constexpr int kRows = Subtile::Rows::kCount, kColumns = Subtile::Columns::kCount;
    constexpr int kLast = Subtile::kDown * Subtile::kAcross - 1;
    Picked picked;
    const auto copy = [&](int each) CKGEN_INLINE_LAMBDA {
      CKGEN_UNROLL
      for (int i = 0; i < kProducts * kCount; ++i) {
        const int r = each / Subtile::kAcross * kRows + i % kCount / kColumns;
        const int c = each % Subtile::kAcross * kColumns + i % kColumns;
        const bool exists = r < Accumulator::Rows::kCount && c < Accumulator::Columns::kCount;
        const Acc value = exists ? accumulator.value(i / kCount, r, c) : 0;
        picked.at[i / kCount].at[i % kCount] = kScalesEarly ? Acc(scale * value) : value;
      }
    };
    choose<0, kLast>(index, copy);
    return picked;
  }

  // Calls `use(index)` with a constant, by bisection.
  template <int First, int Last, class Use>
  static CKGEN_DEVICE void choose(int index, Use use) {
    if constexpr (First == Last) {
      use(First);
      keep_branch();
    } else {
      constexpr int kMiddle = (First + Last) / 2;
      index <= kMiddle ? choose<First, kMiddle>(index, use) : choose<kMiddle + 1, Last>(index, use);
    }
  }

  template <class Store>
  CKGEN_DEVICE Results evaluate(const Picked& picked, const Work& part, Store& store) const {
    if constexpr (Expression::kIsIdentity && kSame<Acc, i32> && kSame<Math, f64>) {
      // Integers need no trip through f64.
      if (scalars.alpha == 1 && scalars.beta == 0) return {narrow<Out>(picked.at[0])};
    }
    Pack<Pack<Math, kCount>, kProducts> acc;
    CKGEN_UNROLL
    for (int i = 0; i < kProducts * kCount; ++i) {
      const Math value = Math(picked.at[i / kCount].at[i % kCount]);
      acc.at[i / kCount].at[i % kCount] = kScalesEarly ? value : scalars.alpha * value;
    }
    if (Promised < kWholeKAndNoBeta && scalars.beta != 0) {
      const auto c = load_subtile<Out, Subtile>(args.c, part, store);
      CKGEN_UNROLL
      for (int e = 0; e < kCount; ++e) acc.at[0].at[e] += scalars.beta * Math(widen(c[e]));
    }
    const auto operands =
        Expression::template load<kCount>(args.d, [&](auto type, const Matrix& matrix) CKGEN_INLINE_LAMBDA {
          using T = typename decltype(type)::Type;
          if constexpr (Promised != kPlain)
            return load_subtile<T, Subtile>(matrix, part, store);
          else if (ColumnOperand >= 0 && &matrix == args.d + ColumnOperand)
            return load_column<T, Subtile>(matrix, part);
          else
            return load_plain_row<T, Subtile>(matrix, part);
        });
    Pack<Math, kCount> outputs[Expression::kOutputs];
    CKGEN_UNROLL
    for (int e = 0; e < kCount; ++e) {
      const auto values = Expression::apply(acc.at[0].at[e], acc.at[kProducts - 1].at[e], operands, e);
      CKGEN_UNROLL
      for (int output = 0; output < Expression::kOutputs; ++output) outputs[output].at[e] = values.at[output];
    }
    return {narrow<Out>(outputs[0]), narrow<Out2>(outputs[Expression::kOutputs - 1])};
  }

  CKGEN_DEVICE void write_partials(const Picked& picked, Work part) const {
    CKGEN_UNROLL
    for (int product = 0; product < kProducts; ++product) {
      part.group = part.slice * kProducts + product;
      store_vectors<Subtile>(args.partials, part, picked.at[product]);
    }
  }

  template <class Store>
  CKGEN_DEVICE void run_subtile(const Accumulator& accumulator, const Work& own, u32 index, Store& store) const {
    using Rows = typename Subtile::Rows;
    using Columns = typename Subtile::Columns;
    const int down = index / Subtile::kAcross * Rows::kPitch, across = index % Subtile::kAcross * Columns::kPitch;
    const Work part = own.part(down, across, Rows::kExtent, Columns::kExtent);
    if (part.is_empty()) return;
    const bool is_partial = Promised == kNoPromise && args.partials.data;
    const Picked picked = pick(accumulator, index, is_partial ? 1 : scalars.alpha);
    if (is_partial) return write_partials(picked, part);
    const Results results = evaluate(picked, part, store);
    if constexpr (Promised == kPlain) {
      // TMA clips a box at the matrix's edge, but not at the wave's.
      if (down + Rows::kExtent <= Accumulator::Rows::kExtent &&
          across + Columns::kExtent <= Accumulator::Columns::kExtent) {
        store.template write_box<0>(part, results.out);
        if constexpr (Expression::kOutputs > 1) store.template write_box<1>(part, results.out2);
        return;
      }
    }
    store.template write<0>(args.out, part, results.out);
    if constexpr (Expression::kOutputs > 1) store.template write<1>(args.out2, part, results.out2);
  }

  // `work` starts at the wave's own corner of the tile.
  template <class Store>
  CKGEN_DEVICE void run(const Accumulator& accumulator, const Work& work, Store& store) const {
    constexpr u32 kSubtiles = Subtile::kDown * Subtile::kAcross;
    constexpr int kMostUnrolledOperations = 2048;  // for the sake of the instruction cache
    const Work own = work.part(0, 0, Accumulator::Rows::kExtent, Accumulator::Columns::kExtent);
    if constexpr (Promised == kPlain && kSubtiles * kCount * Expression::kOperations <= kMostUnrolledOperations) {
      CKGEN_UNROLL
      for (u32 index = 0; index < kSubtiles; ++index) run_subtile(accumulator, own, index, store);
    } else {
      CKGEN_ROLLED
      for (u32 index = 0; index < kSubtiles; ++index) run_subtile(accumulator, own, index, store);
    }
  }
};

}  // namespace ckgen
