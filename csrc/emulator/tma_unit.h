// TMA and cp.async. A load destroys its destination at once and lands only when no wave can move. A store reads
// shared memory only when its thread waits for that.
#pragma once

#include "emulator/mbarrier.h"
#include "emulator/proxy.h"

namespace ckgen {
namespace {

// What the emulator keeps in a CUtensorMap's 128 bytes.
struct TiledMap {
  char* address;
  u64 extents[3], strides[2];
  u32 element_bytes, box_lines, line_bytes;

  int box_bytes() const { return box_lines * line_bytes; }
};

// With the driver's own rules, for the one kind of map that is emulated. Returns whether they hold.
bool encode_map(TiledMap& map, int type, u32 dimensions, char* address, const u64* extents, const u64* strides,
                const u32* box, int swizzle) {
  map = {address,       {extents[0], extents[1], extents[2]}, {strides[0], strides[1]}, type ? 2u * type : 1, box[1],
         16u << swizzle};
  bool is_legal = dimensions == 3 && swizzle <= 3 && address && u64(address) % 16 == 0;
  is_legal &= box[0] * map.element_bytes == map.line_bytes && box[1] >= 1 && box[1] <= 256 && box[2] == 1;
  for (const u64 extent : map.extents) is_legal &= extent >= 1 && extent <= 1ull << 32;
  for (const u64 stride : map.strides) is_legal &= stride % 16 == 0 && stride < 1ull << 40;
  return is_legal;
}

// Elements outside the tensor load as zeros, and are not stored.
void move_box(const BoxCopy& copy, char* shared, bool is_store) {
  const TiledMap& map = *reinterpret_cast<const TiledMap*>(copy.map);
  const i64 left = (i64(map.extents[0]) - copy.corner[0]) * map.element_bytes;
  for (u32 line = 0; line < map.box_lines; ++line) {
    const u64 row = copy.corner[1] + line, batch = copy.corner[2];
    const bool is_inside = row < map.extents[1] && batch < map.extents[2] && left > 0;
    const int bytes = !is_inside ? 0 : left < map.line_bytes ? int(left) : map.line_bytes;
    char* global =
        map.address + batch * map.strides[1] + row * map.strides[0] + i64(copy.corner[0]) * map.element_bytes;
    // To fill with zeros, TMA may read at the map's own address.
    if (!is_store && bytes < int(map.line_bytes) && !check_global(map.address, 1, 16, false)) return;
    if (bytes && !check_global(global, bytes, 16, is_store)) return;
    for (int at = 0; at < int(map.line_bytes); at += 16) {
      char* chunk = shared + (swizzled(copy.shared + line * map.line_bytes + at, map.line_bytes) - copy.shared);
      const int valid = bytes - at < 0 ? 0 : bytes - at < 16 ? bytes - at : 16;
      if (!is_store) __builtin_memset(chunk, 0, 16);
      is_store ? __builtin_memcpy(global + at, chunk, valid) : __builtin_memcpy(chunk, global + at, valid);
    }
  }
}

// The box's place in shared memory. Null after a fault.
char* box_in_shared(const BoxCopy& copy, bool is_write) {
  const TiledMap& map = *reinterpret_cast<const TiledMap*>(copy.map);
  const int bytes = map.box_bytes();
  if (bytes == 0) fault() << "it uses a tensor map that was never encoded";
  return bytes ? shared_for_async(copy.shared, bytes, 8 * map.line_bytes, is_write) : nullptr;
}

struct Load {
  enum Kind { kBox, kElement, kArrival } kind;
  int rank, thread;
  BoxCopy copy;  // of an element, `map` is its source and `corner[0]` its size
  u32 barrier;   // of an element, zero until one is held open for it
};

constexpr u32 kMostLoads = 1 << 16;
Load loads[kMostLoads];
u32 loads_started, loads_landed;

// Returns whether it completes a phase.
bool land_oldest_load() {
  const Load& load = loads[loads_landed++ % kMostLoads];
  const int was[] = {rank, thread};
  select_lane(load.rank, load.thread);
  bool completes = false;
  if (load.kind == Load::kArrival) {
    completes = count_at(load.barrier, 1, 0);
  } else if (load.kind == Load::kElement) {
    const int bytes = load.copy.corner[0];
    // One that no barrier waits for may land after any box, so here it never does.
    if (char* to = load.barrier ? shared_at(load.copy.shared, bytes, bytes, true) : nullptr)
      load.copy.map ? __builtin_memcpy(to, load.copy.map, bytes) : __builtin_memset(to, 0, bytes);
  } else if (char* to = box_in_shared(load.copy, true)) {
    move_box(load.copy, to, false);
    completes = count_at(load.barrier, 0, -reinterpret_cast<const TiledMap*>(load.copy.map)->box_bytes());
  }
  select_lane(was[0], was[1]);
  return completes;
}

// Up to the first that completes a phase. Returns whether there were any.
bool land_some_loads() {
  const u32 before = loads_landed;
  while (loads_landed != loads_started && !has_fault() && !land_oldest_load()) {
  }
  return loads_landed != before;
}

void start_load(Load::Kind kind, const BoxCopy& copy, u32 barrier) {
  if (loads_started - loads_landed == kMostLoads) land_oldest_load();
  loads[loads_started++ % kMostLoads] = {kind, rank, thread, copy, barrier};
}

// For the elements that this lane has just started.
void hold_open(u32 barrier) {
  for (u32 index = loads_started; index != loads_landed; --index) {
    Load& load = loads[(index - 1) % kMostLoads];
    if (load.kind != Load::kElement || load.rank != rank || load.thread != thread) break;
    load.barrier = barrier;
  }
  start_load(Load::kArrival, {}, barrier);
}

struct Store {
  const Lane* lane;
  int group;
  BoxCopy copy;
};

constexpr int kMostStores = 1024;
Store stores[kMostStores];
int store_count;

void start_store(const BoxCopy& copy) {
  if (store_count == kMostStores) fault() << "it has more than " << kMostStores << " TMA stores in flight";
  if (box_in_shared(copy, false)) stores[store_count++] = {lane, lane->store_groups, copy};
}

// Those of this lane's groups before `end`. Returns how many of its stores are left.
int finish_stores(int end) {
  int kept = 0, own = 0;
  for (int i = 0; i < store_count; ++i) {
    const Store store = stores[i];
    if (store.lane != lane || store.group >= end)
      stores[kept++] = store, own += store.lane == lane;
    else if (char* from = box_in_shared(store.copy, false))
      move_box(store.copy, from, true);
  }
  store_count = kept;
  return own;
}

}  // namespace
}  // namespace ckgen
