// The emulator's state: the blocks of one cluster, their lanes, and the checks of each access.
#pragma once

#include "arch/emu/machine.h"
#include "emulator/fiber.h"
#include "support/text.h"

namespace ckgen {
namespace {

constexpr int kMostBlocks = 8, kMostLanes = 4096, kLeastWaveSize = 32, kMostWaves = kMostLanes / kLeastWaveSize;
constexpr int kStackBytes = 128 * 1024 + 320, kMostSharedBytes = 256 * 1024;
constexpr int kRankShift = 24;
// Proxy fences are tracked for pages of this size, which is the period of TMA's swizzle.
constexpr int kPageBytes = 512, kPages = kMostSharedBytes / kPageBytes;

// From kAtWaveBarrier on, a lane waits for the rest of its wave.
enum Stop {
  kRunnable,
  kAtMbarrier,
  kFinished,
  kAtWaveBarrier,
  kAtMatrix,
  kAtWgmma,
  kAtWgmmaCommit,
  kAtWgmmaWait,
  kAtBlockBarrier,
  kPassingBlockBarrier,
  kAtClusterBarrier
};

struct Lane {
  char* stack;
  Stop stop;
  // What the stop is about: a barrier and its threads, an mbarrier and a parity, or a count.
  u32 about[2];
  const void* operands;
  int copies_started, copies_landed, copy_groups, store_groups;
  bool has_waited_for_previous;
  bool has_sent;  // to another block, since its last cluster barrier
  // For each AccessKind, the pages that it has touched since its last proxy fence.
  u64 unfenced[2][kPages / 64];
};

struct Barrier {
  int arrived, generation;
};

struct Block {
  u32 index[2];
  Barrier barriers[16];
  int live_waves, unseen_mbarriers;
  int unfenced_lanes[2][kPages];
  alignas(1024) char shared[kMostSharedBytes];
};

Emulation* launch;
int cluster_size;
Block blocks[kMostBlocks];
Lane lanes[kMostLanes];
// The lane that is running, or on whose behalf the machine works.
int rank, thread;
Lane* lane;
int round, ordinal;
char* scheduler;

void select_lane(int its_rank, int its_thread) {
  rank = its_rank, thread = its_thread;
  lane = &lanes[rank * launch->threads + thread];
}

bool has_fault() { return launch->fault[0]; }

// The first fault is the one that is reported.
Text fault() {
  static char ignored[sizeof launch->fault];
  Text text(has_fault() ? ignored : launch->fault);
  const Block& block = blocks[rank];
  return text << "block " << i64(block.index[1]) * launch->grid[0] + block.index[0] << ", thread " << thread << ": ";
}

void stop_at(Stop stop, u32 first = 0, u32 second = 0) {
  lane->stop = stop, lane->about[0] = first, lane->about[1] = second;
  ckgen_switch(&lane->stack, scheduler);
}

// Called from a lane, which must not go on after a fault.
void stop_if_faulted() {
  if (has_fault()) stop_at(kFinished);
}

bool check_access(const char* space, bool is_inside, u64 address, int bytes, int alignment, bool is_write) {
  if (is_inside && (address & (alignment - 1)) == 0) return true;
  fault() << "a " << bytes << "-byte " << (is_write ? "write to " : "read of ") << space << " memory is "
          << (is_inside ? "misaligned" : "out of bounds");
  return false;
}

bool check_global(const char* address, int bytes, int alignment, bool is_write) {
  const auto* allocation = reinterpret_cast<const Allocation*>(launch->allocations);
  const Allocation* end = allocation + launch->allocation_count;
  while (allocation < end && (u64(address) < allocation->begin || u64(address) + bytes > allocation->end)) ++allocation;
  return check_access("global", allocation < end, u64(address), bytes, alignment, is_write);
}

void require_previous_launch_over() {
  if (launch->overlaps_previous && !lane->has_waited_for_previous)
    fault() << "it touches global memory before it has waited for the previous launch";
}

// Of an address that may be another block's. Null after a fault.
char* shared_at(u32 address, int bytes, int alignment, bool is_write) {
  const u32 owner = address >> kRankShift, offset = address % (1 << kRankShift);
  const bool is_inside = owner < u32(cluster_size) && offset + bytes <= u32(launch->shared_bytes);
  if (!check_access("shared", is_inside, offset, bytes, alignment, is_write)) return nullptr;
  if (blocks[owner].live_waves == 0) fault() << "it reaches into the shared memory of a block that has left";
  return has_fault() ? nullptr : blocks[owner].shared + offset;
}

}  // namespace
}  // namespace ckgen
