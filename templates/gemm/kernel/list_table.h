// Writes a list's table from arrays of pointers that only the device can read. A block writes an entry, and each of
// its threads one word of that.
#pragma once

#include <lanes.h>

#include "abi/group_arguments.h"
#include "tile/convert.h"

namespace ckgen {

template <class Config>
CKGEN_DEVICE void list_table(const ListTableArguments& arguments) {
  static_assert(sizeof(ListEntry) == kListTableThreads * sizeof(u64));
  using Math = typename Config::Expression::Math;
  const ListTableArguments& args = reloaded_arguments(arguments);
  const ListEntry& entry = args.entry;
  const char* first = reinterpret_cast<const char*>(&entry);
  const int offset = thread_index() * sizeof(u64);
  const auto holds = [&](const auto& field) { return reinterpret_cast<const char*>(&field) - first == offset; };
  u64 word = *reinterpret_cast<const u64*>(first + offset);

  pdl_wait();
  const bool is_factor = holds(entry.a.data) || holds(entry.b.data) || holds(entry.b2.data);
  bool is_pointer = is_factor || holds(entry.c.data) || holds(entry.out.data) || holds(entry.out2.data);
  CKGEN_UNROLL
  for (int i = 0; i < 4; ++i) is_pointer |= holds(entry.d[i].data);
  // An array that the result does not depend on is not read, as its matrices are not.
  if (is_factor && (entry.k == 0 || value_of<Math>(entry.alpha) == 0)) word = 0;
  if (holds(entry.c.data) && value_of<Math>(entry.beta) == 0) word = 0;
  if (is_pointer && word)
    word = load<u64>(reinterpret_cast<char*>(word) + (i64(args.first) + block_number()) * sizeof word);
  // With items_of_list, which shares its word.
  if (holds(entry.first_item)) word = block_number() * entry.grid.items | u64(args.count * entry.grid.items) << 32;
  store(args.entries + i64(block_number()) * sizeof entry + offset, word);
}

}  // namespace ckgen
