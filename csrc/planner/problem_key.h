// What a problem goes by in a tuning database. Calls that a kernel cannot tell apart share a key, so that a logged
// problem is found by the call that logged it. Users' databases hold these texts, so they must not change.
#pragma once

#include "support/text.h"

namespace ckgen {

struct TypeName {
  char text[16];
};

// What a call computes, besides what its own struct says. Texts that do not apply are empty.
struct Signature {
  TypeName input;
  TypeName output;
  TypeName d[4];
  char epilogue[512];
  TypeName output2;
  i32 has_b2;
  // B's type where it is not A's, and the scales that the main loop applies.
  char quantization[64];
  char transform_a[512];
  char transform_b[512];
};

// Whether a product and its transpose are one problem. They are not if something tells A from B.
inline bool has_transpose(const Signature& signature) {
  return !signature.has_b2 && !*signature.quantization && !*signature.transform_a && !*signature.transform_b;
}

struct Key {
  char text[2304];
};

// Of the ways to say one problem, it keeps the one of the lowest rank, and among those the text that sorts first.
class KeyWriter {
 public:
  explicit KeyWriter(Key& key) : key_(key) {}

  template <class Write>
  void offer(int rank, Write write) {
    Key way;
    write(Text(way.text));
    if (rank < rank_ || (rank == rank_ && __builtin_strcmp(way.text, key_.text) < 0)) {
      rank_ = rank;
      Text(key_.text) << way.text;
    }
  }

 private:
  Key& key_;
  int rank_ = 1 << 30;
};

}  // namespace ckgen
