// A feed, as in feed.h, that holds kStages tiles in registers. `fetch` and `fetch_masked` fill the first slot.
#pragma once

#include "gemm/operand/feed.h"

namespace ckgen {

template <class Config, class Operand>
struct RegisterRing {
  using Carrier = Stager<Config, Operand>;
  using Stream = TileStream<Config, Operand>;
  using Tile = typename Carrier::Tile;
  static constexpr int kAlignment = 1, kCopies = 0;

  Stream stream;
  char* shared;
  Carrier slots[Config::kStages];

  static CKGEN_DEVICE auto position(int pass) { return Carrier::position(pass); }

  CKGEN_DEVICE void fetch(int slot = 0) { stream.load(slots[slot]); }

  CKGEN_DEVICE void fetch_masked(int k, int length) {
    Stream tail{stream.first + k * stream.k_bytes(), stream.leading_dimension, stream.rows, stream.map};
    // A Stager waits for each masked load before the next, which would take as long as a short K does.
    if (tail.is_regular(kAlignment) && (Operand::kContiguousK ? length % Stream::kWidth == 0 : !tail.overhangs())) {
      tail.tiles_left = 1;
      tail.make_uniform();
      tail.load(slots[0], length);
    } else {
      slots[0] = Carrier(tail.first, tail.leading_dimension, tail.rows, thread_index(), tail.map);
      slots[0].fetch_masked(length);
    }
  }

  // `stage` is a byte offset.
  CKGEN_DEVICE void deposit(int slot, int stage) const { slots[slot].deposit(shared + stage); }
};

}  // namespace ckgen
