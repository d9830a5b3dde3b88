// All of a call that a plan may depend on: its sizes and strides, each address modulo 16, and whether each scalar
// is 0, 1, another number or on the device. Calls with equal outlines, byte for byte, share a plan.
#pragma once

#include "planner/grouped_call.h"
#include "planner/trsm_call.h"

namespace ckgen {

// A stand-in says which 8-byte word of the call it stands for, even once the planner has added an offset to it.
// It is no valid address, so a launch that was left with one faults at once.
constexpr int kStandInShift = 56;
constexpr f64 kFirstStandInNumber = 2;

inline int word_of_address(const char* stand_in) {
  return int((u64(stand_in) + (1ull << (kStandInShift - 1))) >> kStandInShift) - 1;
}
inline int word_of_number(f64 stand_in) { return int(stand_in - kFirstStandInNumber); }
inline bool is_stand_in(f64 number) { return number >= kFirstStandInNumber; }

// It writes field by field into zeros, so that padding is equal too.
template <class Call>
class Outliner {
 public:
  explicit Outliner(Call& outline) : outline_(outline) {
    static_assert(sizeof outline <= sizeof(Plan::outline));
    __builtin_memset(&outline, 0, sizeof outline);
  }

  void address(const char* from, char*& to) const {
    to = reinterpret_cast<char*>((u64(word_of(to) + 1) << kStandInShift) + u64(from) % kChunkBytes);
  }

  void scalar(const Scalar& from, Scalar& to) const {
    to.type = from.type;
    if (from.data) return address(nullptr, to.data);
    to.value = from.value == 0 ? 0 : from.value == 1 ? 1 : kFirstStandInNumber + word_of(to.value);
  }

  template <class Batch>
  void matrix(const Batch& from, Batch& to) const {
    address(from.data, to.data);
    to.batch_stride = from.batch_stride, to.row_stride = from.row_stride, to.column_stride = from.column_stride;
    if constexpr (kSame<Batch, Matrices>) to.offset = from.offset, to.has_pointers = from.has_pointers;
  }

  void indices(const Indices& from, Indices& to) const {
    address(from.data, to.data);
    to.limit = from.limit;
  }

 private:
  template <class Word>
  int word_of(const Word& field) const {
    return int(reinterpret_cast<const u64*>(&field) - reinterpret_cast<const u64*>(&outline_));
  }

  const Call& outline_;
};

// The split count and the other overrides stay zero: they choose among the plans of one call.
inline void write_outline(const GemmCall& from, GemmCall& to) {
  const Outliner outliner(to);
  to.batch = from.batch, to.m = from.m, to.n = from.n, to.k = from.k;
  outliner.matrix(from.a, to.a);
  outliner.matrix(from.b, to.b);
  outliner.matrix(from.c, to.c);
  outliner.matrix(from.out, to.out);
  outliner.matrix(from.b2, to.b2);
  outliner.matrix(from.out2, to.out2);
  for (int i = 0; i < 4; ++i) outliner.matrix(from.d[i], to.d[i]);
  for (int i = 0; i < 3; ++i) outliner.matrix(from.scales[i], to.scales[i]);
  outliner.scalar(from.alpha, to.alpha);
  outliner.scalar(from.beta, to.beta);
  outliner.address(nullptr, to.workspace);
}

inline void write_outline(const GroupedCall& from, GroupedCall& to) {
  const Outliner outliner(to);
  write_outline(from, static_cast<GemmCall&>(to));
  outliner.indices(from.ends, to.ends);
  outliner.indices(from.gather, to.gather);
  outliner.indices(from.scatter, to.scatter);
  to.cuts_rows = from.cuts_rows, to.has_pointers = from.has_pointers;
  to.list_elements = from.list_elements, to.list_sides = from.list_sides;
}

inline void write_outline(const TrsmCall& from, TrsmCall& to) {
  const Outliner outliner(to);
  to.task = from.task, to.batch = from.batch, to.m = from.m, to.n = from.n;
  to.is_right = from.is_right, to.is_upper = from.is_upper;
  to.is_transposed = from.is_transposed, to.is_unit = from.is_unit;
  outliner.matrix(from.a, to.a);
  outliner.matrix(from.b, to.b);
  outliner.matrix(from.inverses, to.inverses);
  outliner.scalar(from.alpha, to.alpha);
  outliner.address(nullptr, to.workspace);
}

}  // namespace ckgen
