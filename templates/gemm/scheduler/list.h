// The scheduler of a list of unrelated problems. The planner, or kernel/list_table.h, writes a dense kernel's arguments
// for each into a table. A block finds its problem there, and runs the dense kernel on that entry in place of the
// launch's own arguments.
#pragma once

#include "abi/group_arguments.h"
#include "gemm/scheduler/block.h"

namespace ckgen {

// As for a launch's own arguments, the main loop has no registers in which to hold them.
CKGEN_DEVICE const ListEntry& reloaded_arguments(const ListEntry& entry) { return reloaded_constant(entry); }

template <class Config>
CKGEN_DEVICE u32 item_in_list(const ListEntry& entry) {
  TileGrid all = entry.grid;
  all.items = entry.items_of_list;
  return Config::kHasDies ? item_in_turn(all, opaque_uniform(block_number())) : block_number();
}

// Null for a block past the last item, since the planner sizes the grid by a bound.
template <class Config>
CKGEN_DEVICE const ListEntry* entry_of_block(const ListArguments& list) {
  const ListEntry* entries = &reloaded_constant(*reinterpret_cast<const ListEntry*>(list.entries));
  if (block_number() >= entries->items_of_list) return nullptr;
  // The last that starts at or before the item. An empty problem starts where the next does.
  const u32 item = item_in_list<Config>(*entries);
  u32 low = 0;
  CKGEN_ROLLED
  for (u32 count = list.count; count > 1; count -= count / 2)
    low += entries[low + count / 2].first_item <= item ? count / 2 : 0;
  return entries + wave_uniform(low);
}

template <class Config>
struct ListScheduler {
  static constexpr bool kIsPersistent = false;

  CKGEN_DEVICE Work current(const GemmArguments& args) const {
    const ListEntry& entry = static_cast<const ListEntry&>(args);
    return work_of<Config>(args, tile_at(args.grid, item_in_list<Config>(entry) - entry.first_item));
  }

  CKGEN_DEVICE bool next(const GemmArguments& args, Work& work) const { return work = current(args), true; }
};

}  // namespace ckgen
