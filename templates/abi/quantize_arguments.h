// What the planner hands to the kernel that quantises activations.
#pragma once

#include "abi/arguments.h"

namespace ckgen {

// A lane takes this many adjacent elements at once, and so stores a whole chunk.
constexpr int kQuantizeWidth = kChunkBytes;
// The lanes that take a block of 1x128.
constexpr int kQuantizeFewLanes = 8;
// How many such vectors of a longer row each lane keeps in registers.
constexpr int kQuantizeHeld = 2;

// Who takes a segment, which is the part of a row that shares a scale. Each has an entry point.
enum QuantizeTeam { kTeamFewLanes, kTeamWave, kTeamBlock };

// Segments are in the order batch, row, column.
struct QuantizeArguments {
  Matrix x;
  Matrix q;
  Matrix scale;
  u32 segments;
  Divisor segments_in_row;
  Divisor rows;
  i32 k;
  i32 segment_length;
};

}  // namespace ckgen
