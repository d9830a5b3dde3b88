// A feed keeps one operand's tiles coming into shared memory, ahead of the arithmetic. The two kinds that the
// `pingpong` pipeline takes have these steps:
//   fetch         starts to load the next tile, or nothing once the whole tiles are used up
//   fetch_masked  takes any one tile instead, at any alignment and with any part of K
//   refill        makes the fetched tile the next to be read, and fetches another. Nobody may be reading.
//   read          a lane's fragment of the tile that is being multiplied
#pragma once

#include "gemm/operand/stager.h"
#include "gemm/operand/tile_stream.h"

namespace ckgen {

// A lane's chunk of the 16 rows that start `row` rows after the wave's `corner`, for one step of K.
template <class Mma, class Tile>
CKGEN_DEVICE Chunk read_along_k(const char* tile, int corner, int row, int step) {
  const int lane = lane_index(), step_bytes = Mma::kKGroups * kChunkBytes;
  return load<Chunk, kShared>(
      tile + Tile::offset(corner + Mma::a_row(lane), Mma::k_group(lane) * kChunkBytes, row, step * step_bytes));
}

// Through registers into one buffer of shared memory.
template <class Config, class Operand>
struct RegisterFeed {
  using Carrier = Stager<Config, Operand>;
  using Tile = typename Carrier::Tile;
  static constexpr int kAlignment = 1, kCopies = 0;

  TileStream<Config, Operand> stream;
  char* shared;
  Carrier carrier{stream.first, stream.leading_dimension, stream.rows, thread_index(), stream.map};

  static CKGEN_DEVICE auto position(int pass) { return Carrier::position(pass); }
  CKGEN_DEVICE void fetch() { stream.load(carrier); }

  CKGEN_DEVICE void fetch_masked(int k, int length) {
    carrier.origin = stream.first + k * stream.k_bytes();
    carrier.fetch_masked(length);
  }

  CKGEN_DEVICE void refill() {
    carrier.deposit(shared);
    sched_barrier();  // else the loads go first, into registers of their own
    fetch();
  }

  CKGEN_DEVICE Chunk read(int corner, int row, int step) const {
    return read_along_k<typename Config::Mma, Tile>(shared, corner, row, step);
  }
};

// Straight into two buffers of shared memory. A wave's copy lands as 1,024 adjacent bytes, so the swizzle is
// applied to the global addresses. An operand whose K is not contiguous stays so, and is transposed as it is read.
template <class Config, class Operand>
struct DirectFeed {
  using Tile = SharedTile<Config, Operand>;
  using Stream = TileStream<Config, Operand>;
  static constexpr bool kContiguousK = Operand::kContiguousK;
  static constexpr int kElementBytes = Tile::kElementBytes, kPassBytes = Config::kThreads * kChunkBytes;
  static constexpr int kAlignment = 4, kCopies = Operand::kRows * Tile::kRowBytes / kPassBytes;
  static constexpr int kLineBytes = kContiguousK ? Tile::kRowBytes : Operand::kRows * kElementBytes;
  // What 16 lanes take in one transposing read.
  static constexpr int kBlockLines = 8 / kElementBytes, kBlockBytes = 16 * kElementBytes;

  Stream stream;
  char* shared;
  int stage = 0;  // the byte offset of the buffer to be filled next, which until then is the one being read

  // Its own inverse within a line.
  static CKGEN_DEVICE u32 offset(u32 line, u32 byte) {
    if (kContiguousK) return Tile::offset(line, byte);
    // 32 lanes read two blocks at once, which this spreads over all 256 bytes of banks.
    const u32 key = line % kBlockLines + line / (2 * kBlockLines) % 2 * kBlockLines;
    return line * kLineBytes + (byte ^ key / max(256 / kLineBytes, 1) * kBlockBytes);
  }

  struct Position {
    int row, k;
  };

  static CKGEN_DEVICE Position position(int pass, int thread = thread_index()) {
    const u32 place = pass * kPassBytes + thread * kChunkBytes, line = place / kLineBytes;
    const int along = offset(line, place % kLineBytes) % kLineBytes / kElementBytes;
    return kContiguousK ? Position{int(line), along} : Position{along, int(line)};
  }

  CKGEN_DEVICE void fetch() {
    char* to = shared + stage + wave_index() * kWaveSize * kChunkBytes;
    CKGEN_UNROLL
    for (int pass = 0; pass < kCopies; ++pass) {
      const Position at = position(pass);
      copy_to_shared<kChunkBytes>(stream.buffer(stream.next), stream.offset_of(pass, at.row, at.k),
                                  to + pass * kPassBytes);
    }
    stream.advance();
    stage ^= Operand::kStagePitch;
  }

  CKGEN_DEVICE void fetch_masked(int k, int length) {
    using Element = typename NativeWord<kElementBytes>::Type;
    const int thread = opaque_thread_index(), rows = stream.rows;
    Chunk chunks[kCopies];
    CKGEN_UNROLL
    for (int pass = 0; pass < kCopies; ++pass) {
      const Position at = position(pass, thread);
      const int valid = at.row >= rows || at.k >= length ? 0 : kContiguousK ? length - at.k : rows - at.row;
      const i64 line = kContiguousK ? stream.map(at.row) : k + at.k, along = kContiguousK ? k + at.k : at.row;
      chunks[pass] = fetch_up_to<Element, Stream::kWidth>(
          stream.first + line * stream.line_bytes() + along * kElementBytes, valid);
    }
    CKGEN_UNROLL
    for (int pass = 0; pass < kCopies; ++pass)
      store<kShared>(shared + stage + pass * kPassBytes + thread * kChunkBytes, chunks[pass]);
    stage ^= Operand::kStagePitch;
  }

  CKGEN_DEVICE void refill() { fetch(); }

  CKGEN_DEVICE Chunk read(int corner, int row, int step) const {
    const char* tile = shared + stage;
    if constexpr (kContiguousK) {
      return read_along_k<typename Config::Mma, Tile>(tile, corner, row, step);
    } else {
      const u32 lane = lane_index(), byte = lane % 16 * 8;
      const u32 line = lane / 16 * Stream::kWidth + byte / kBlockBytes;
      const char* first = tile + (offset(line, corner * kElementBytes + byte % kBlockBytes) ^ row * kElementBytes);
      Pack<Pack<u32, 2>, 2> halves;
      CKGEN_UNROLL
      for (int half = 0; half < 2; ++half)
        halves.at[half] = read_transposed<kElementBytes>(first + (step * 8 + half) * kBlockLines * kLineBytes);
      return bit_cast<Chunk>(halves);
    }
  }
};

// All of an operand's buffers, with the steps of one feed.
template <class Config, class Operand,
          class One = Either<Config::kCopiesDirectly, DirectFeed<Config, Operand>, RegisterFeed<Config, Operand>>>
struct FedOperand {
  static_assert(kSame<typename Operand::Stored, typename Operand::Compute>,
                "Buffer loads take whole chunks as they are.");
  static constexpr int kRowBytes = One::Tile::kRowBytes, kCopies = One::kCopies * Operand::kBuffers;
  Pack<One, Operand::kBuffers> buffers;

  static CKGEN_DEVICE FedOperand of(const GemmArguments& args, const Work& work, char* shared) {
    return {per_buffer<Operand>([&](int buffer) CKGEN_INLINE_LAMBDA {
      const Source<Operand> source(args, work, buffer);
      return One{TileStream<Config, Operand>::template of<One>(source),
                 shared + Operand::kOffset + buffer * Operand::kBufferPitch};
    })};
  }

  CKGEN_DEVICE bool overhangs() const { return buffers.at[0].stream.overhangs(); }
  CKGEN_DEVICE bool is_regular() const {
    return buffers.at[0].stream.is_regular(One::kAlignment) &&
           buffers.at[Operand::kBuffers - 1].stream.is_regular(One::kAlignment);
  }

  template <class Step>
  CKGEN_DEVICE void for_each(Step step) {
    CKGEN_UNROLL
    for (One& each : buffers.at) step(each);
  }
  CKGEN_DEVICE void set_tiles_left(int tiles) {
    for_each([&](One& each) CKGEN_INLINE_LAMBDA { each.stream.tiles_left = tiles; });
  }
  CKGEN_DEVICE void make_uniform() {
    for_each([](One& each) CKGEN_INLINE_LAMBDA { each.stream.make_uniform(); });
  }
  CKGEN_DEVICE void fetch() {
    for_each([](One& each) CKGEN_INLINE_LAMBDA { each.fetch(); });
  }
  CKGEN_DEVICE void fetch_masked(int k, int length) {
    for_each([&](One& each) CKGEN_INLINE_LAMBDA { each.fetch_masked(k, length); });
  }
  CKGEN_DEVICE void refill() {
    for_each([](One& each) CKGEN_INLINE_LAMBDA { each.refill(); });
  }
  CKGEN_DEVICE Chunk read(int buffer, int corner, int row, int step) const {
    return buffers.at[buffer].read(corner, row, step);
  }
};

// Cuts `k` columns of both operands into runs of tiles, and calls `multiply(tiles)` with the first of each fetched.
// The tail of K goes first, so that the loop has nothing to mask. Of operands that are not regular, every tile is
// such a tail.
template <int TileK, class A, class B, class Multiply>
CKGEN_DEVICE void for_each_run(A& a, B& b, int k, Multiply multiply) {
  const bool is_regular = a.is_regular() && b.is_regular(), must_mask = !is_regular || a.overhangs() || b.overhangs();
  k = wave_uniform(k);
  CKGEN_ROLLED
  while (k > 0) {
    const int tail_start = u32(k - must_mask) / TileK * TileK, whole_tiles = is_regular ? tail_start / TileK : 0;
    a.set_tiles_left(wave_uniform(whole_tiles));
    b.set_tiles_left(wave_uniform(whole_tiles));
    if (tail_start < k) {
      b.fetch_masked(tail_start, k - tail_start);
      a.fetch_masked(tail_start, k - tail_start);
    } else {
      b.fetch();
      a.fetch();
    }
    a.make_uniform();
    b.make_uniform();
    multiply(wave_uniform(whole_tiles + (tail_start < k)));
    k = tail_start - whole_tiles * TileK;
  }
}

}  // namespace ckgen
