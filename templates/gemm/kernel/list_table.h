// Writes a list's table from arrays of pointers that only the device can read. Each thread writes one entry.
#pragma once

#include "abi/group_arguments.h"
#include "tile/convert.h"

namespace ckgen {

template <class Config>
CKGEN_DEVICE void list_table(const ListTableArguments& args) {
  const u32 index = block_number() * kListTableThreads + thread_index();
  pdl_wait();
  if (index >= args.count) return;
  ListEntry entry = args.entry;
  // An array that the result does not depend on is not read, as its matrices are not.
  const auto follow = [&](Matrix& matrix, bool is_used) {
    const char* pointer = matrix.data + (i64(args.first) + index) * sizeof(char*);
    matrix.data = matrix.data && is_used ? reinterpret_cast<char*>(load<u64>(pointer)) : nullptr;
  };
  using Math = typename Config::Expression::Math;
  const bool has_product = entry.k > 0 && value_of<Math>(entry.alpha) != 0;
  follow(entry.a, has_product), follow(entry.b, has_product), follow(entry.b2, has_product);
  follow(entry.c, value_of<Math>(entry.beta) != 0);
  follow(entry.out, true), follow(entry.out2, true);
  CKGEN_UNROLL
  for (int i = 0; i < 4; ++i) follow(entry.d[i], true);
  entry.first_item = index * entry.grid.items;
  entry.items_of_list = args.count * entry.grid.items;
  static_assert(sizeof entry % kChunkBytes == 0);
  store(args.entries + i64(index) * sizeof entry, entry);
}

}  // namespace ckgen
