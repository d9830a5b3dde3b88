// Quantises activations to fp8. A team of lanes takes a segment: a row, or a block of one.
//
//   load, and keep in registers ─► the team's largest magnitude ─► scale ─► multiply, convert and store
//
// Only what lies past `Held` vectors for each lane is read twice.
#pragma once

#include <lanes.h>

#include "abi/quantize_arguments.h"
#include "tile/convert.h"

namespace ckgen {

template <class Config, int Lanes, int Held>
class Quantizer {
  using In = typename Config::In;
  using Out = typename Config::Out;
  static constexpr int kWidth = kQuantizeWidth, kStep = Lanes * kWidth;
  static constexpr int kInWord = sizeof(u32) / sizeof(In);
  // As words, so that nothing unpacks a load, and so waits for it, before the next is issued.
  using Vector = Pack<u32, kWidth / kInWord>;
  static constexpr u32 kInfinity = 0x7f800000, kNan = 0x7fc00000, kLeastNormal = 0x00800000;

 public:
  static CKGEN_DEVICE void run(const QuantizeArguments& args) {
    // Lanes past the last segment stay for the shuffles, with nothing to load or store.
    const u32 wanted = block_number() * (Config::kThreads / Lanes) + thread_index() / Lanes;
    const bool is_inside = wanted < args.segments;
    const u32 segment = is_inside ? wanted : 0, line = quotient(segment, args.segments_in_row);
    const u32 batch = quotient(line, args.rows), row = line - batch * args.rows.value;
    const int index = segment - line * args.segments_in_row.value, start = index * args.segment_length;
    const int length = is_inside ? min(args.segment_length, args.k - start) : 0;
    const int first = thread_index() % Lanes * kWidth;
    const char* x = element<In>(args.x, batch, row, start);
    char* q = element<Out>(args.q, batch, row, start);
    const auto read_at = [&](int column) CKGEN_INLINE_LAMBDA {
      return read(x + column * args.x.column_stride * i64(sizeof(In)), args.x.column_stride, length - column);
    };

    pdl_wait();
    Vector held[Held];
    CKGEN_UNROLL
    for (int i = 0; i < Held; ++i) held[i] = read_at(first + i * kStep);
    u32 largest = 0;
    if constexpr (Lanes == Config::kThreads) {
      CKGEN_ROLLED
      for (u32 column = first + Held * kStep; column < u32(length); column += kStep)
        largest = max(largest, largest_of(read_at(column)));
    }
    CKGEN_UNROLL
    for (int i = 0; i < Held; ++i) largest = max(largest, largest_of(held[i]));

    const f32 scale = scale_for(largest_of_team(largest)), reciprocal = 1 / scale;
    if (is_inside && first == 0) store(element<f32>(args.scale, batch, row, index), scale);
    CKGEN_UNROLL
    for (int i = 0; i < Held; ++i) write(q + first + i * kStep, held[i], reciprocal, length - first - i * kStep);
    if constexpr (Lanes == Config::kThreads) {
      CKGEN_ROLLED
      for (u32 column = first + Held * kStep; column < u32(length); column += kStep)
        write(q + column, read_at(column), reciprocal, length - int(column));
    }
  }

 private:
  // Elements past the `valid` are zero, and are not read.
  static CKGEN_DEVICE Vector read(const char* address, i64 stride, int valid) {
    if (valid >= kWidth && stride == 1 && is_aligned_for<Vector>(address)) return load<Vector>(address);
    Vector words{};
    if (valid <= 0) return words;
    CKGEN_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      // The last is loaded again, since a branch around each load would make them wait for one another.
      const u32 bits = load<Either<kInWord == 1, u32, u16>>(address);
      words.at[e / kInWord] |= (e < valid ? bits : 0) << 16 * (e % kInWord);
      address += e + 1 < valid ? stride * i64(sizeof(In)) : 0;
    }
    return words;
  }

  static CKGEN_DEVICE f32 number(const Vector& words, int e) {
    if constexpr (kInWord == 1)
      return bit_cast<f32>(words.at[e]);
    else
      return widen(In{u16(words.at[e / 2] >> 16 * (e % 2))});
  }

  // Magnitudes are compared as integers. That puts NaN above infinity, where a float's max would drop it.
  static CKGEN_DEVICE u32 largest_of(const Vector& words) {
    u32 largest = 0;
    CKGEN_UNROLL
    for (int e = 0; e < kWidth; ++e) largest = max(largest, bit_cast<u32>(number(words, e)) & 0x7fffffff);
    return largest;
  }

  static CKGEN_DEVICE u32 largest_of_team(u32 largest) {
    CKGEN_UNROLL
    for (int distance = 1; distance < min(Lanes, kWaveSize); distance *= 2)
      largest = max(largest, u32(from_lane(largest, lane_index() ^ distance)));
    if constexpr (Lanes > kWaveSize) {
      char* of_waves = shared_memory<Config::kSharedBytes>();
      if (lane_index() == 0) store<kShared>(of_waves + wave_index() * sizeof(u32), largest);
      block_barrier();
      CKGEN_UNROLL
      for (int wave = 0; wave < Lanes / kWaveSize; ++wave)
        largest = max(largest, load<u32, kShared>(of_waves + wave * sizeof(u32)));
    }
    return largest;
  }

  // It is never subnormal, so its reciprocal is finite and zeros stay zeros.
  static CKGEN_DEVICE f32 scale_for(u32 largest) {
    const f32 scale = bit_cast<f32>(largest) / f32(Config::kLargestOut);
    return bit_cast<f32>(largest >= kInfinity ? u32(kNan) : max(bit_cast<u32>(scale), u32(kLeastNormal)));
  }

  static CKGEN_DEVICE void write(char* address, const Vector& words, f32 reciprocal, int valid) {
    if (valid <= 0) return;
    Pack<f32, kWidth> scaled;
    CKGEN_UNROLL
    for (int e = 0; e < kWidth; ++e) scaled.at[e] = number(words, e) * reciprocal;
    const auto codes = bit_cast<Pack<u32, kWidth / 4>>(narrow<Out>(scaled));
    if (valid >= kWidth && is_aligned_for<decltype(codes)>(address)) return store(address, codes);
    CKGEN_UNROLL
    for (int e = 0; e < kWidth; ++e) store_if(e < valid, address + e, u8(codes.at[e / 4] >> 8 * (e % 4)));
  }
};

}  // namespace ckgen
