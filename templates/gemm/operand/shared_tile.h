// One operand's tile in shared memory: rows of K, with their 16-byte chunks swizzled against bank conflicts.
#pragma once

#include "tile/common.h"

namespace ckgen {

// `Operand` is the config's A or B.
template <class Config, class Operand>
struct SharedTile {
  static constexpr int kElementBytes = sizeof(typename Operand::Compute);
  static constexpr int kValuesInElement = kValuesIn<typename Operand::Compute>;
  static constexpr int kRowBytes = Config::kTileK * kElementBytes / kValuesInElement;
  // The chunks here that come of one in global memory.
  static constexpr int kGrowth =
      kElementBytes * kValuesIn<typename Operand::Stored> / kValuesInElement / sizeof(typename Operand::Stored);
  // How many chunks change places among themselves: at most the eight of a 128-byte line of banks.
  static constexpr int kSpan = Config::kSwizzle ? min(power_of_two_in(kRowBytes / kChunkBytes), 8) : 1;
  // gfx950's banks are two lines wide. Rows that long would all start in the first line, so every other eight swap
  // theirs.
  static constexpr int kSwizzleBytes =
      Config::kSwizzle && kRowBytes % Operand::kBankBytes == 0 ? Operand::kBankBytes : kLineBytes;

  static CKGEN_DEVICE int offset(u32 row, u32 byte) {
    u32 key = row / (8 / kSpan);
    // A transposing write puts neighbouring lanes a whole vector of rows apart.
    if (!Operand::kContiguousK) key ^= row / max(kChunkBytes / kElementBytes, 16 / kSpan);
    // gfx950 reads rows 8 apart together with neighbouring chunks, so those rows must differ by more than one chunk.
    if (!Operand::kContiguousK && kElementBytes == 2 && kSpan == 8) key ^= (row / 8 ^ row / 16) % 2 * 3;
    // Where lanes 0-7 read four chunks of each of two rows, those rows take opposite halves of the line.
    if (Config::Mma::kRowsOfA == 2 && kSpan == 8) key = (key & 1) << 2 | (key >> 1 & 3);
    // Rows of half a line that are a vector apart would all lie in the same half, so some swap with their neighbour.
    if (!Operand::kContiguousK && kSpan == 4 && kRowBytes == 64 && kElementBytes <= 4)
      row ^= row / (4 * kChunkBytes / kElementBytes) % 2;
    // A lane writes all the chunks that it has converted, so its neighbours' lie in later lines of the same row.
    if (Operand::kContiguousK && kSpan == 8 && kGrowth > 1)
      key ^= kGrowth == 2 ? byte / kLineBytes % 2 : byte / kLineBytes % 2 * 2 + byte / kLineBytes / 2 % 2;
    const u32 half = kSwizzleBytes > kLineBytes ? row / 8 % 2 * kLineBytes : 0;
    return row * kRowBytes + (byte ^ key % kSpan * kChunkBytes ^ half);
  }

  // The offset of the sum of two positions that share no bit, of which the second is a constant. The swizzle is
  // linear in the bits, so all that lies above kSwizzleBytes becomes an immediate and needs no register.
  static CKGEN_DEVICE int offset(u32 row, u32 byte, u32 rows_on, u32 bytes_on) {
    if (power_of_two_in(kRowBytes) != kRowBytes) return offset(row + rows_on, byte + bytes_on);
    const u32 distance = offset(rows_on, bytes_on);
    return (offset(row, byte) ^ distance % kSwizzleBytes) + distance / kSwizzleBytes * kSwizzleBytes;
  }
};

}  // namespace ckgen
