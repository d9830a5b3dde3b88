// The scheduler of groups along k. Each group is a matrix of a dense scheduler's batch, with a range of K of its own.
// An offset outside 0 to k counts as the nearer of the two, and a group that ends before it starts is empty.
#pragma once

#include <lanes.h>

#include "gemm/scheduler/groups.h"

namespace ckgen {

template <class Dense>
struct KGroupScheduler : Dense {
  template <class Arguments>
  CKGEN_DEVICE bool next(const Arguments& args, Work& work) {
    if (!Dense::next(args, work)) return false;
    const Indices& ends = groups_of(args).ends;
    const auto end_of = [&](int group) CKGEN_INLINE_LAMBDA {
      return min(max(wave_uniform(index_at(ends, group)), 0), ends.limit);
    };
    pdl_wait();
    const int end = end_of(work.group), start = end_of(max(work.group - 1, 0));
    work.k_first = work.group > 0 ? start : 0;
    work.k_length = max(end - work.k_first, 0);
    return true;
  }
};

}  // namespace ckgen
