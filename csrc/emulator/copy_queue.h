// A lane's copies from global to shared memory. They land in order, and only when the lane waits for them.
#pragma once

#include "emulator/proxy.h"

namespace ckgen {
namespace {

struct Copy {
  char* to;
  const char* from;
  u8 bytes, valid;  // the rest become zeros
  int group;
};

constexpr int kMostCopies = 512;
Copy copies[kMostLanes][kMostCopies];

int copies_in_flight() { return lane->copies_started - lane->copies_landed; }
const Copy& oldest_copy() { return copies[lane - lanes][lane->copies_landed % kMostCopies]; }

void land_oldest_copy() {
  const Copy& copy = oldest_copy();
  for (int byte = 0; byte < copy.bytes; ++byte) copy.to[byte] = byte < copy.valid ? copy.from[byte] : 0;
  note_unfenced(u32(copy.to - blocks[rank].shared), kSharedWrite);
  ++lane->copies_landed;
}

void start_copy(char* to, const char* from, int bytes, int valid) {
  if (copies_in_flight() == kMostCopies) land_oldest_copy();
  copies[lane - lanes][lane->copies_started++ % kMostCopies] = {to, from, u8(bytes), u8(valid), lane->copy_groups};
}

}  // namespace
}  // namespace ckgen
