// One wave's accumulators, as a grid of the matrix instructions that it issues from its registers.
#pragma once

#include "tile/convert.h"
#include "tile/layout.h"

namespace ckgen {

// There is a product, of Height by Width, for each of B's buffers.
template <class Config, int Height, int Width>
struct WaveTile {
  using Mma = typename Config::Mma;
  using Acc = typename Mma::Acc;
  static constexpr int kProducts = Config::B::kBuffers, kDown = Height / Mma::kM, kAcross = Width / Mma::kN;
  static constexpr int kAccPerLane = Mma::kM * Mma::kN / kWaveSize;
  using Rows = Axis<typename Mma::Rows, kDown>;
  using Columns = Axis<typename Mma::Columns, kAcross>;

  // A lane's share of one row for one step of K: whole chunks, which feed kParts instructions.
  static constexpr int kParts = ceil_div<int>(kChunkBytes, sizeof(typename Mma::Operand));
  using Fragment = Pack<typename Mma::Operand, kParts>;
  static constexpr int kStepBytes = sizeof(Fragment) * Mma::kKGroups;
  static constexpr int kFragmentsOfA = kDown * Mma::kRowsOfA, kFragmentsOfB = kProducts * kAcross;

  static CKGEN_DEVICE int row_of_a(int fragment) {
    return fragment * (Mma::kM / Mma::kRowsOfA) + Mma::a_row(lane_index());
  }
  static CKGEN_DEVICE int row_of_b(int fragment) { return fragment * Mma::kN + Mma::b_column(lane_index()); }
  static CKGEN_DEVICE int byte_of(int step) {
    return step * kStepBytes + Mma::k_group(lane_index()) * int(sizeof(Fragment));
  }

  typename Mma::Accumulators acc[kDown][kFragmentsOfB] = {};

  // Adds to one row of instructions, given that row's kRowsOfA fragments of A.
  CKGEN_DEVICE void multiply(int down, const Fragment* a, const Fragment (&b)[kFragmentsOfB]) {
    CKGEN_UNROLL
    for (int part = 0; part < kParts; ++part) {
      typename Mma::Operand rows[Mma::kRowsOfA];
      CKGEN_UNROLL
      for (int r = 0; r < Mma::kRowsOfA; ++r) rows[r] = a[r].at[part];
      CKGEN_UNROLL
      for (int j = 0; j < kFragmentsOfB; ++j) acc[down][j] = Mma::multiply(rows, b[j].at[part], acc[down][j]);
    }
  }

  // The same, on an instruction that takes a scale with each fragment.
  CKGEN_DEVICE void multiply(int down, const Fragment& a, u32 scale_of_a, const Fragment (&b)[kFragmentsOfB],
                             const u32 (&scales_of_b)[kFragmentsOfB]) {
    CKGEN_UNROLL
    for (int j = 0; j < kFragmentsOfB; ++j)
      acc[down][j] = Mma::multiply(a.at, b[j].at[0], acc[down][j], scale_of_a, scales_of_b[j]);
  }

  CKGEN_DEVICE Acc element(int down, int across, int e) const {
    return bit_cast<Pack<Acc, kAccPerLane>>(acc[down][across]).at[e];
  }

  CKGEN_DEVICE Acc value(int product, int r, int c) const {
    constexpr int kRows = Mma::Rows::kCount, kColumns = Mma::Columns::kCount;
    return element(r / kRows, product * kAcross + c / kColumns, r % kRows * kColumns + c % kColumns);
  }
};

}  // namespace ckgen
