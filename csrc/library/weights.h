// A checkpoint's weights, packed on the host into the layout that ckgen/ops/weights/packed.py describes.
#pragma once

#include "library/operands.h"
#include "planner/plan_gemm.h"

namespace ckgen::library {

// The values come first, a line for each expert and column. The scales follow.
class Packer {
 public:
  Packer(const ckgen_checkpoint& given, bool is_fnuz) : given_(given), is_fnuz_(is_fnuz && is_fp8()) {}

  ckgen_status check() const {
    const auto& [size, format, experts, k, n, group_size, q, scales, scale_type, zeros, g_idx] = given_;
    if (u32(format - ckgen_weight_format_gptq) > ckgen_weight_format_fp8 - ckgen_weight_format_gptq)
      return ckgen_status_invalid_value;
    if (!takes_scale_type() || (!is_u4() && (zeros || g_idx))) return ckgen_status_invalid_value;
    if (experts < 0 || k < 0 || n < 0 || is_past_32_bits(experts, k, n) || group_size < -1 || (is_fp4() && k % 2))
      return ckgen_status_invalid_size;
    if (f64(experts) * f64(n) * f64(line_bytes() + 4 * blocks()) > 0x1p62) return ckgen_status_invalid_size;
    const bool has_kernels = group_size <= 0 || group_size == kFp8Block ||
                             (is_u4() && (group_size == 32 || group_size == 64 || group_size >= k));
    return is_fp4() || has_kernels ? ckgen_status_success : ckgen_status_not_implemented;
  }

  ckgen_status check_tensors() const {
    const bool needs_zeros = is_u4() && given_.format != ckgen_weight_format_compressed_tensors;
    if (bytes() && (!given_.q || !given_.scales || (needs_zeros && !given_.zeros))) return ckgen_status_invalid_pointer;
    for (i64 at = 0; given_.g_idx && at < given_.experts * given_.k; ++at)
      if (read<i32>(given_.g_idx, at) != (group() ? at % given_.k / group() : 0)) return ckgen_status_not_implemented;
    return ckgen_status_success;
  }

  i64 bytes() const { return value_bytes() + given_.experts * scales_of_expert() * (is_fp4() ? 1 : sizeof(f32)); }

  void describe(char* packed, ckgen_matrix& values, ckgen_scales& scales) const {
    const ckgen_datatype fp8 = is_fnuz_ ? ckgen_datatype_f8_r : ckgen_datatype_f8e4m3_r;
    const ckgen_datatype type = is_u4() ? ckgen_datatype_u4_r : is_fp4() ? ckgen_datatype_f4e2m1_r : fp8;
    // The weights of one layer serve every matrix of a batch.
    const bool has_experts = given_.experts > 1;
    values = {packed, type, 1, line_bytes(), has_experts * given_.n * line_bytes()};
    scales = {{packed + value_bytes(), ckgen_datatype_f32_r, scale_columns(), 1, has_experts * scales_of_expert()},
              blocks(),
              scale_columns()};
    if (is_fp4())
      scales.values.type = ckgen_datatype_e8m0_r, scales.values.row_stride = 1, scales.values.column_stride = mx_line();
  }

  void write(char* packed) const {
    __builtin_memset(packed, 0, bytes());
    for (i64 expert = 0; expert < given_.experts; ++expert) {
      char* lines = packed + expert * given_.n * line_bytes();
      char* scales = packed + value_bytes() + expert * scales_of_expert() * (is_fp4() ? 1 : sizeof(f32));
      if (is_u4()) write_u4(expert, lines), write_u4_scales(expert, scales);
      if (is_fp8()) write_fp8(expert, lines), write_fp8_scales(expert, scales);
      if (is_fp4()) copy_lines(given_.q, expert, given_.k / 2, lines, line_bytes());
      if (is_fp4()) copy_lines(given_.scales, expert, blocks(), scales, mx_line());
    }
  }

 private:
  static constexpr i64 kFp8Block = 128, kNibbles = 8, kChunkWeights = 2 * kChunkBytes;
  static constexpr u32 kInfinity = 0x7f800000, kQuiet = 0x00400000;  // of an f32

  bool is_fp4() const { return given_.format == ckgen_weight_format_mxfp4; }
  bool is_fp8() const { return given_.format == ckgen_weight_format_fp8; }
  bool is_u4() const { return !is_fp4() && !is_fp8(); }
  bool has_n_first() const { return given_.format == ckgen_weight_format_compressed_tensors; }

  bool takes_scale_type() const {
    const ckgen_datatype type = given_.scale_type;
    if (type == ckgen_datatype_e8m0_r) return !is_u4();
    return !is_fp4() && (type == ckgen_datatype_f16_r || type == ckgen_datatype_bf16_r || type == ckgen_datatype_f32_r);
  }

  // Zero for all of k.
  i64 group() const { return is_fp4() ? kMxBlock : min<i64>(max<i64>(given_.group_size, 0), INT32_MAX); }
  i64 blocks() const { return group() ? ceil_div(given_.k, group()) : 1; }
  i64 line_bytes() const { return round_up(is_fp8() ? given_.k : ceil_div(given_.k, 2), kChunkBytes); }
  i64 value_bytes() const { return given_.experts * given_.n * line_bytes(); }
  i64 mx_line() const { return round_up(blocks(), 4); }
  i64 scale_columns() const { return is_fp8() && group() ? ceil_div(given_.n, kFp8Block) : given_.n; }
  i64 scales_of_expert() const { return (is_fp4() ? mx_line() : blocks()) * scale_columns(); }

  // A file's tensors may start at any address.
  template <class T>
  static T read(const void* tensor, i64 index) {
    T value;
    __builtin_memcpy(&value, static_cast<const char*>(tensor) + index * sizeof value, sizeof value);
    return value;
  }

  template <class T>
  static void put(char* tensor, i64 index, const T& value) {
    __builtin_memcpy(tensor + index * sizeof value, &value, sizeof value);
  }

  // The bits of the f32 that it equals.
  u32 scale_at(i64 index) const {
    if (given_.scale_type == ckgen_datatype_f32_r) return read<u32>(given_.scales, index);
    if (given_.scale_type == ckgen_datatype_e8m0_r) {
      const u32 exponent = read<u8>(given_.scales, index);
      return exponent << 23 | (exponent == 0 || exponent == 255 ? 1 << 22 : 0);  // 2^-127 is subnormal, and 255 is NaN
    }
    const u32 bits = read<u16>(given_.scales, index);
    if (given_.scale_type == ckgen_datatype_bf16_r) return bits << 16;
    if ((bits >> 10 & 31) == 31) return bits >> 15 << 31 | kInfinity | (bits & 1023) << 13;
    const f32 value = f32(value_of_half(bits));
    return read<u32>(&value, 0);
  }

  void copy_lines(const void* tensor, i64 expert, i64 length, char* lines, i64 pitch) const {
    for (i64 line = 0; line < given_.n; ++line)
      __builtin_memcpy(lines + line * pitch, static_cast<const char*>(tensor) + (expert * given_.n + line) * length,
                       length);
  }

  // The same bits are half the value in FNUZ, but its NaN is OCP's -0, and OCP's NaNs are numbers.
  void write_fp8(i64 expert, char* lines) const {
    copy_lines(given_.q, expert, given_.k, lines, line_bytes());
    for (char* code = lines; is_fnuz_ && code < lines + given_.n * line_bytes(); ++code)
      *code = (*code & 0x7f) == 0x7f ? char(0x80) : *code & 0x7f ? *code : 0;
  }

  void write_fp8_scales(i64 expert, char* scales) const {
    for (i64 column = 0; column < scale_columns(); ++column) {
      for (i64 block = 0; block < blocks(); ++block) {
        const u32 bits = scale_at((expert * scale_columns() + column) * blocks() + block);
        const f32 value = read<f32>(&bits, 0);
        put(scales, block * scale_columns() + column, is_fnuz_ ? value * 2 : value);
      }
    }
  }

  // Of an expert's tensor that has `rows` along k and `columns` along n, whichever comes first.
  i64 index_of(i64 expert, i64 row, i64 rows, i64 column, i64 columns) const {
    return expert * rows * columns + (has_n_first() ? column * rows + row : row * columns + column);
  }

  // Of a word that holds 8 columns.
  u32 nibble_of(u32 word, i64 column) const {
    const int own = column % kNibbles;
    return word >> 4 * (given_.format == ckgen_weight_format_awq ? own / 2 + own % 2 * 4 : own) & 15;
  }

  u32 weight_at(i64 expert, i64 k, i64 column) const {
    if (given_.format == ckgen_weight_format_awq) {
      const i64 index = index_of(expert, k, given_.k, column / kNibbles, ceil_div(given_.n, kNibbles));
      return nibble_of(read<u32>(given_.q, index), column);
    }
    const i64 index = index_of(expert, k / kNibbles, ceil_div(given_.k, kNibbles), column, given_.n);
    return read<u32>(given_.q, index) >> 4 * (k % kNibbles) & 15;
  }

  void write_u4(i64 expert, char* lines) const {
    for (i64 first = 0; first < given_.k; first += kChunkWeights) {
      for (i64 column = 0; column < given_.n; ++column) {
        u32 words[4] = {};
        // Weight 8 * j + 2 * t + e lies in word t, at bit 4 * j + 16 * e.
        for (int at = 0; at < min(kChunkWeights, given_.k - first); ++at)
          words[at / 2 % 4] |= weight_at(expert, first + at, column) << (at / 8 * 4 + at % 2 * 16);
        put(lines + column * line_bytes(), first / kChunkWeights, words);
      }
    }
  }

  u32 zero_at(i64 expert, i64 block, i64 column) const {
    if (!given_.zeros) return 8;
    // GPTQModel adds this to whole words as it loads, so a carry reaches the next column.
    const u32 bias = given_.format == ckgen_weight_format_gptq ? 0x11111111 : 0;
    const i64 index = index_of(expert, block, blocks(), column / kNibbles, ceil_div(given_.n, kNibbles));
    return nibble_of(read<u32>(given_.zeros, index) + bias, column);
  }

  // The nearest f32 whose low 5 bits are free. No finite scale becomes infinite, and NaN stays NaN.
  static u32 with_room_for_zero(u32 bits) {
    constexpr u32 kUnit = 1 << 5;
    const u32 magnitude = bits & 0x7fffffff;
    return (magnitude > kInfinity ? bits | kQuiet : magnitude < kInfinity - kUnit ? bits + kUnit / 2 : bits) & -kUnit;
  }

  void write_u4_scales(i64 expert, char* scales) const {
    for (i64 block = 0; block < blocks(); ++block) {
      for (i64 column = 0; column < given_.n; ++column) {
        const u32 bits = scale_at(index_of(expert, block, blocks(), column, given_.n));
        put(scales, block * given_.n + column, with_room_for_zero(bits) | zero_at(expert, block, column));
      }
    }
  }

  const ckgen_checkpoint& given_;
  const bool is_fnuz_;
};

}  // namespace ckgen::library
