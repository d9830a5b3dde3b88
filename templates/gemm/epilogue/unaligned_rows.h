// Stores a staged subtile whose rows start anywhere. The cache takes several times as long over a part of a sector as
// over a whole one. So a subtile leaves the start of its last sector to the next along its rows, and only the two ends
// of a wave's row are stored element by element:
//
//   sectors:    │    │    │    │    │    │    │    │    │    │
//   subtiles:     ├── first ──────────┼── last ───────────┤
//   stored by:    ├e─┼─ first ─────┼─ last ────────────┼─e┤
#pragma once

#include "gemm/epilogue/staging.h"
#include "tile/realign.h"

namespace ckgen {

// `IsAlone` if it is always both first and last. `InFlight` is how many chunks a lane has the registers for.
template <class Subtile, class T, bool IsAlone, int InFlight>
struct UnalignedRows {
  using Layout = Staging<Subtile, T>;
  static constexpr int kSize = sizeof(T), kRowBytes = Layout::kRowBytes;
  // So many lanes take a row, a chunk each, from the last multiple of kGrain on.
  static constexpr int kLanes = kRowBytes / kChunkBytes, kGrain = IsAlone ? kChunkBytes : kSectorBytes;
  static constexpr int kDown = kWaveSize / kLanes, kRows = min(InFlight, ceil_div(Subtile::Rows::kExtent, kDown));

  // The one before must still be staged, unless this is the first.
  const char *staged, *before;
  bool is_first, is_last;
  char* corner;
  i64 pitch;
  int rows, length;  // inside the matrix. The length is in bytes

  // A negative `byte` lies in the subtile before.
  CKGEN_DEVICE const char* at(int row, int byte) const {
    return (!IsAlone && byte < 0 ? before : staged) + Layout::offset(row, u32(byte) % kRowBytes / kSize);
  }

  // kRows rows of one lane. All the reads come first and nothing branches, so that the rows' long chains overlap.
  struct Pass {
    const UnalignedRows& subtile;
    int first_row, place;
    char* first;

    CKGEN_DEVICE int row(int i) const { return first_row + i * kDown; }
    CKGEN_DEVICE char* to(int i) const { return first + i * kDown * subtile.pitch; }
    CKGEN_DEVICE int back(int i) const { return u32(u64(to(i))) % kGrain; }
    CKGEN_DEVICE int end(int i) const { return row(i) < subtile.rows ? subtile.length : -kGrain; }

    CKGEN_DEVICE void store_chunks() const {
      Chunk chunks[kRows];
      CKGEN_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const int byte = place * kChunkBytes - back(i), low = byte & -kChunkBytes;
        chunks[i] = realigned(load<Chunk, kShared>(subtile.at(row(i), low)),
                              load<Chunk, kShared>(subtile.at(row(i), low + kChunkBytes)), byte - low);
      }
      CKGEN_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const int byte = place * kChunkBytes - back(i);
        store_if((byte >= 0 | !subtile.is_first) & byte + kChunkBytes <= end(i), to(i) + byte, chunks[i]);
      }
    }

    // Fewer than `Span` bytes of each row, from `start(i)` to `stop(i)`.
    template <int Span, class Start, class Stop>
    CKGEN_DEVICE void store_elements(Start start, Stop stop) const {
      constexpr int kStep = kLanes * kSize, kEach = ceil_div(Span - kSize, kStep);
      T values[kRows * kEach];
      const auto byte_of = [&](int e) { return start(e / kEach) + place * kSize + e % kEach * kStep; };
      CKGEN_UNROLL
      for (int e = 0; e < kRows * kEach; ++e) values[e] = load<T, kShared>(subtile.at(row(e / kEach), byte_of(e)));
      CKGEN_UNROLL
      for (int e = 0; e < kRows * kEach; ++e)
        store_if(byte_of(e) < stop(e / kEach), to(e / kEach) + byte_of(e), values[e]);
    }

    CKGEN_DEVICE void store_head() const {
      store_elements<kChunkBytes>([](int) { return 0; },
                                  [&](int i) { return min(-back(i) & kChunkBytes - 1, end(i)); });
    }

    CKGEN_DEVICE void store_tail() const {
      const auto start = [&](int i) {
        const int after_chunks = min(back(i) + subtile.length & -kChunkBytes, kRowBytes) - back(i);
        return subtile.is_first ? max(after_chunks, 0) : after_chunks;
      };
      store_elements<kGrain>(start, [&](int i) { return end(i); });
    }
  };

  CKGEN_DEVICE void store() const {
    const u32 lane = opaque_lane_index();
    CKGEN_ROLLED
    for (int top = 0; top < rows; top += kRows * kDown) {
      const int row = top + lane / kLanes;
      const Pass pass{*this, row, int(lane % kLanes), corner + row * pitch};
      pass.store_chunks();
      if (is_first) pass.store_head();
      if (is_last) pass.store_tail();
    }
  }
};

}  // namespace ckgen
