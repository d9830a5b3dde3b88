// Carries one operand's tiles from global memory, through registers, into shared memory. An operand whose
// K is not contiguous is transposed in the registers.
#pragma once

#include "gemm/operand/scale_stager.h"
#include "gemm/operand/shared_tile.h"
#include "gemm/operand/transform.h"
#include "tile/dequantize.h"
#include "tile/transpose.h"

namespace ckgen {

// The first `valid` of N adjacent elements, at any alignment, as one word. The rest are zero, and are not read.
template <class Element, int N>
CKGEN_DEVICE auto fetch_up_to(const char* address, int valid) {
  using Word = typename NativeWord<N * sizeof(Element)>::Type;
  if constexpr (kLoadsNeedAlignment) {
    return bit_cast<Word>(load_up_to<Element, N>(address, valid));
  } else {
    if (valid >= N) return read_operand<Word>(address);
    // One load for each bit of the length.
    const u32 bytes = max(valid, 0) * sizeof(Element) % sizeof(Word);
    const u64 eight = bytes & 8 ? bit_cast<u64>(read_operand<NativeWord<8>::Type>(address)) : 0;
    const u64 four = bytes & 4 ? read_operand<u32>(address + (bytes & 8)) : 0;
    const u64 two = bytes & 2 ? read_operand<u16>(address + (bytes & 12)) : 0;
    const u64 one = bytes & 1 ? read_operand<u8>(address + (bytes & 14)) : 0;
    const u64 rest = four | two << (bytes & 4) * 8 | one << (bytes & 6) * 8;
    const Pack<u64, 2> chunk{{bytes & 8 ? eight : rest, bytes & 8 ? rest : 0}};
    return bit_cast<Pack<Word, kChunkBytes / sizeof(Word)>>(chunk).at[0];
  }
}

template <class Config, class Operand>
struct Stager : RowMap<Operand::kIsGathered> {
  using Map = RowMap<Operand::kIsGathered>;
  using Tile = SharedTile<Config, Operand>;
  static constexpr int kElementBytes = sizeof(typename Operand::Stored);
  using Element = typename NativeWord<kElementBytes>::Type;
  static constexpr bool kContiguousK = Operand::kContiguousK;
  // Widths and places along K count elements as they are stored.
  static constexpr int kWidth = Operand::kVector, kTileK = in_elements<Operand>(Config::kTileK);
  static constexpr int kThreads = Config::kThreads;
  using Vector = typename NativeWord<kWidth * kElementBytes>::Type;

  // In each pass a thread takes one block: kDepth vectors, on consecutive lines of memory.
  static constexpr int kDepth = Operand::kDepth;
  static constexpr int kBlocks = Operand::kRows * kTileK / (kWidth * kDepth);
  static constexpr int kPasses = ceil_div(kBlocks, kThreads);

  struct Position {
    int row, k;
  };

  static CKGEN_DEVICE Position position(int pass, int thread = thread_index()) {
    const u32 block = (pass * kThreads + thread) % u32(kBlocks);
    if (kContiguousK) return {int(block / (kTileK / kWidth)), int(block % (kTileK / kWidth) * kWidth)};
    // Eight lanes read one line of memory. The next lanes go down K, which spreads their writes over banks.
    constexpr u32 kAcross = min(power_of_two_in(Operand::kRows / kWidth), 8), kDown = kTileK / kDepth;
    return {int((block / kAcross / kDown * kAcross + block % kAcross) * kWidth), int(block / kAcross % kDown * kDepth)};
  }

  const char* origin;  // of the next tile
  i64 line_bytes;      // the leading dimension
  int rows;            // of the tile that lie inside the matrix
  Pack<u32, kPasses> offsets;
  Vector vectors[kPasses][kDepth];

  Stager() = default;
  // `first` is the tile's first element, and `rows_left` the matrix's rows from there on.
  CKGEN_DEVICE Stager(const char* first, i64 leading_dimension, int rows_left, int thread = thread_index(),
                      Map map = {})
      : Map(map), origin(first), line_bytes(leading_dimension * kElementBytes), rows(min(rows_left, Operand::kRows)) {
    // A row past the edge repeats the last one: its results are never stored, so it needs no mask.
    const int last = kContiguousK ? rows - 1 : (rows - 1) / kWidth * kWidth;
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const Position at = position(pass, thread);
      offsets.at[pass] = u32(offset_of(Operand::kIsGathered ? map(at.row) : min(at.row, last), at.k));
    }
  }

  CKGEN_DEVICE i64 offset_of(int row, int k) const {
    return (kContiguousK ? row : k) * line_bytes + (kContiguousK ? k : row) * kElementBytes;
  }

  // The last vector of each line hangs over its end. What it picks up feeds only results that are never stored, but
  // the matrix's last line must go through `fetch_masked`.
  CKGEN_DEVICE bool overhangs() const { return !kContiguousK && rows % kWidth != 0; }

  // Whether `fetch_whole` may be used on a tile with all its K.
  CKGEN_DEVICE bool is_regular() const {
    constexpr u64 kLongestLine = (1u << 30) / (kContiguousK ? Operand::kRows : kTileK);
    if (u64(line_bytes) >= kLongestLine) return false;
    if constexpr (Operand::kIsGathered) {
      if (!Map::is_near(line_bytes)) return false;
    }
    return kLoadsNeedAlignment ? (u64(origin) | line_bytes) % sizeof(Vector) == 0 && !overhangs()
                               : !overhangs() || line_bytes >= i64(sizeof(Vector));
  }

  CKGEN_DEVICE void fetch_whole() {
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      CKGEN_UNROLL
      for (int line = 0; line < kDepth; ++line)
        vectors[pass][line] = read_operand<Vector>(lane_address(origin + line * line_bytes, offsets.at[pass]));
    }
    origin += offset_of(0, kTileK);
  }

  // Mask both operands' K: a zero in A does not cancel a NaN that lies past the end of B's row.
  CKGEN_DEVICE void fetch_masked(int k_left) {
    const int thread = opaque_thread_index();
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const Position at = position(pass, thread);
      CKGEN_UNROLL
      for (int line = 0; line < kDepth; ++line) {
        const int k = at.k + line;
        const int valid = at.row >= rows || k >= k_left ? 0 : kContiguousK ? k_left - k : rows - at.row;
        vectors[pass][line] = fetch_up_to<Element, kWidth>(
            origin + offset_of(Operand::kIsGathered ? Map::operator()(at.row) : at.row, k), valid);
      }
    }
    origin += offset_of(0, kTileK);
  }

  // Once the tile has arrived, and not as it is fetched, which would wait for the loads. A row past the edge needs no
  // mask here either.
  CKGEN_DEVICE void transform(int thread, bool is_whole, int k_left) {
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      CKGEN_UNROLL
      for (int line = 0; line < kDepth; ++line) {
        const int ahead = k_left - position(pass, thread).k - line;
        const int valid = is_whole ? kWidth : kContiguousK ? ahead : ahead > 0 ? kWidth : 0;
        vectors[pass][line] = transformed<Operand, kWidth>(vectors[pass][line], valid);
      }
    }
  }

  template <class Scales = ScaleStager<Config, Operand, Stager, false>>
  CKGEN_DEVICE void deposit(char* tile, int thread = thread_index(), const Scales& scales = {}) const {
    // Where a pass is a power of two of whole rows, the later ones lie at constant distances from the first.
    constexpr int kRowsPerPass = kThreads * kWidth / kTileK;
    constexpr bool kPassesAreAlike =
        kBlocks % kThreads == 0 && power_of_two_in(kRowsPerPass) * kTileK == kThreads * kWidth;
    // Threads past the last block have loaded an earlier one. With two buffers they write it too, since a branch
    // around both makes RDNA3's large tiles spill. So they do with quantised rows, whose load clang would sink into it.
    constexpr bool kIsQuantized = kIsScaled<Config> || !kSame<typename Operand::Stored, typename Operand::Compute>;
    constexpr bool kSkipsRepeats = Operand::kBuffers == 1 && !(kIsQuantized && kContiguousK);
    CKGEN_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (kSkipsRepeats && (pass + 1) * kThreads > kBlocks && pass * kThreads + thread >= kBlocks) break;
      const int rows_on = kContiguousK && kPassesAreAlike ? pass * kRowsPerPass : 0;
      const Position at = position(rows_on ? 0 : pass, thread);
      const int byte = at.k * kValuesIn<typename Operand::Stored> / Tile::kValuesInElement * Tile::kElementBytes;
      decltype(as_computed<Operand, kWidth>(Vector{})) lines[kDepth];
      CKGEN_UNROLL
      for (int line = 0; line < kDepth; ++line)
        lines[line] = as_computed<Operand, kWidth>(vectors[pass][line], scales.zero_point(pass));
      if constexpr (sizeof(lines[0]) > kChunkBytes) {
        const auto chunks = bit_cast<Pack<Pack<u32, 4>, sizeof(lines[0]) / kChunkBytes>>(lines[0]);
        CKGEN_UNROLL
        for (int on = 0; on < int(sizeof chunks); on += kChunkBytes)
          store<kShared>(tile + Tile::offset(at.row, byte, rows_on, on), chunks.at[on / kChunkBytes]);
      } else if constexpr (kContiguousK) {
        store<kShared>(tile + Tile::offset(at.row, byte, rows_on, 0), lines[0]);
      } else {
        CKGEN_UNROLL
        for (int e = 0; e < kWidth; ++e)
          store<kShared>(tile + Tile::offset(at.row, byte, e, 0),
                         column_of<typename NativeWord<Tile::kElementBytes>::Type>(lines, e));
      }
    }
  }
};

// All of an operand's buffers, with the steps of one Stager.
template <class Config, class Operand>
struct StagedOperand {
  using One = Stager<Config, Operand>;
  using Tile = typename One::Tile;
  using Scales = ScaleStager<Config, Operand, One>;
  Pack<One, Operand::kBuffers> buffers;
  Pack<Scales, Operand::kBuffers> scales;

  static CKGEN_DEVICE StagedOperand of(const GemmArguments& args, const Work& work) {
    return {per_buffer<Operand>([&](int buffer) CKGEN_INLINE_LAMBDA {
              const Source<Operand> source(args, work, buffer);
              return One{source.first(), source.leading_dimension(), source.rows, thread_index(), source.map};
            }),
            per_buffer<Operand>([&](int buffer) CKGEN_INLINE_LAMBDA { return Scales(args, work, buffer); })};
  }

  static CKGEN_DEVICE int offset_of(int buffer) { return Operand::kOffset + buffer * Operand::kBufferPitch; }
  CKGEN_DEVICE bool overhangs() const { return buffers.at[0].overhangs(); }
  CKGEN_DEVICE bool is_regular() const {
    return buffers.at[0].is_regular() && buffers.at[Operand::kBuffers - 1].is_regular();
  }

  CKGEN_DEVICE void fetch_whole() {
    CKGEN_UNROLL
    for (One& each : buffers.at) each.fetch_whole();
    CKGEN_UNROLL
    for (Scales& each : scales.at) each.fetch();
  }

  CKGEN_DEVICE void fetch_masked(int k_left) {
    CKGEN_UNROLL
    for (One& each : buffers.at) each.fetch_masked(in_elements<Operand>(k_left));
    CKGEN_UNROLL
    for (Scales& each : scales.at) each.fetch(k_left);
  }

  CKGEN_DEVICE void transform(int thread, bool is_whole, int k_left) {
    if constexpr (Operand::kIsTransformed) {
      CKGEN_UNROLL
      for (One& each : buffers.at) each.transform(thread, is_whole, k_left);
    }
  }

  CKGEN_DEVICE void deposit(char* stage, int thread) const {
    CKGEN_UNROLL
    for (int buffer = 0; buffer < Operand::kBuffers; ++buffer) {
      buffers.at[buffer].deposit(stage + offset_of(buffer), thread, scales.at[buffer]);
      scales.at[buffer].deposit(stage, buffer, thread);
    }
  }
};

}  // namespace ckgen
