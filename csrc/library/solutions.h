// Finds a call's table and its tuned winner in the export, for the planner's chooser.
#pragma once

#include "library/driver.h"
#include "library/operands.h"
#include "planner/gemm.h"

namespace ckgen::library {

// Null if the export has none.
template <class Op>
const Table* table_of(const Target& target, const Kind& kind, const Expressions& wanted = {}) {
  for (const Table& each : target.tables)
    if (!__builtin_memcmp(&each.kind, &kind, sizeof kind) && !strcmp(each.op, Op::kName) &&
        is_same_expression(each.epilogue, wanted.epilogue) &&
        is_same_expression(each.signature.transform_a, wanted.transform_a) &&
        is_same_expression(each.signature.transform_b, wanted.transform_b))
      return &each;
  return nullptr;
}

inline ckgen_status check_list(const ckgen_int* list, const ckgen_int* size) {
  if (!size) return ckgen_status_invalid_pointer;
  return list && *size < 0 ? ckgen_status_invalid_size : ckgen_status_success;
}

template <class Op>
class Solutions {
 public:
  Solutions(const Device& device, const Table* table, const typename Op::Call& call)
      : device_(device), call_(call), table_(table), rows_(table->solutions) {}

  // The indices of those that take the call, best first. With no `indices`, only their count.
  ckgen_status list(ckgen_int* indices, ckgen_int* size) const {
    Choice* ranked = allocate_zeroed<Choice>(rows_.size);
    if (!ranked) return ckgen_status_memory_error;
    const int count = rank(ranked, rows_.size);
    *size = indices ? min(count, *size) : count;
    for (int i = 0; indices && i < *size; ++i) indices[i] = ranked[i].solution.id + 1;
    free(ranked);
    return ckgen_status_success;
  }

  // `ranked` has room for `capacity`, which is at least one.
  int rank(Choice* ranked, int capacity) const { return chooser(rows_).rank(tuned(), ranked, capacity); }

  Choice best() const {
    Choice first;
    rank(&first, 1);
    return first;
  }

  // The tuned winner keeps its split count, so that the first solution listed is the default in every respect.
  Choice named(int module) const {
    const Solution winner = tuned();
    Choice choice;
    chooser(only(module)).rank(winner.id == module ? winner : Solution{}, &choice, 1);
    return choice;
  }

  // Why none takes the call.
  ckgen_status refusal() const {
    for (const Solution& each : rows_) {
      Plan trial{};
      plan_solution<Op>(each, device_.gpu, call_, trial);
      if (trial.verdict != kOtherLayout) return ckgen_status_invalid_size;
    }
    return ckgen_status_not_implemented;
  }

  Choice within(i64 bytes) const { return chooser(rows_).within(bytes); }
  Choice within(i64 bytes, int module) const { return chooser(only(module)).within(bytes); }

 private:
  Chooser<Op> chooser(Span<Solution> rows) const { return {device_.gpu, call_, rows.first, rows.size}; }

  Span<Solution> only(int module) const {
    for (const Solution& each : rows_)
      if (each.id == module) return {&each, 1};
    return {};
  }

  Solution tuned() const {
    if (!device_.target->winners.size) return {};
    const Solution own = winner_of(table_->signature, call_);
    if constexpr (kSame<Op, Gemm>)
      if (!own.kernel && table_->kind.has_scales_in_epilogue()) return borrowed();
    return own;
  }

  // Other libraries' logs are read with a tensor's scale as part of alpha, so that problem's winner serves this one.
  Solution borrowed() const {
    Kind kind = table_->kind;
    GemmCall call = call_;
    const int of_a = kind.epilogue_scales_a, of_b = kind.epilogue_scales_b * (1 + table_->signature.has_b2);
    const auto is_vector = [](const Matrix& each) {
      return each.batch_stride || each.row_stride || each.column_stride;
    };
    kind.epilogue_scales_a = of_a && is_vector(call.d[0]), kind.epilogue_scales_b = of_b && is_vector(call.d[of_a]);
    for (int from = 0, to = 0; from < 4; ++from)
      if (from < of_a ? kind.epilogue_scales_a : from >= of_a + of_b || kind.epilogue_scales_b)
        call.d[to++] = call_.d[from];
    const Table* table = table_of<Op>(*device_.target, kind, {table_->epilogue});
    return table ? winner_of(table->signature, call) : Solution{};
  }

  // Among this table's solutions.
  Solution winner_of(const Signature& signature, const typename Op::Call& call) const {
    const Span<Winner> winners = device_.target->winners;
    Key key;
    Op::write_key(signature, call, KeyWriter(key));
    int low = 0;
    for (int high = winners.size; low < high;) {
      const int middle = (low + high) / 2;
      strcmp(winners.first[middle].problem, key.text) < 0 ? low = middle + 1 : high = middle;
    }
    for (const Winner* each = winners.first + low; each < winners.end() && !strcmp(each->problem, key.text); ++each)
      if (const Span<Solution> row = only(each->module); row.size && !strcmp(each->gpu, device_.key))
        return {row.first->kernel, each->module, false, each->split_k};
    return {};
  }

  const Device& device_;
  const typename Op::Call& call_;
  const Table* table_;
  Span<Solution> rows_;
};

// Recent choices. Ranking takes longer than a launch, and programs repeat their problems.
template <class Op>
class ChoiceCache {
 public:
  Choice best(const Device& device, const Table* table, const typename Op::Call& call) {
    Problem key;
    // Padding is compared too.
    __builtin_memset(&key, 0, sizeof key);
    key.table = table;
    write_outline(call, key.call);
    Slot& slot = slots_[hash_of(&key, sizeof key) % kSlots];
    if (__builtin_memcmp(&slot.key, &key, sizeof key) != 0) {
      __builtin_memcpy(&slot.key, &key, sizeof key);
      slot.choice = Solutions<Op>(device, table, key.call).best();
    }
    return slot.choice;
  }

 private:
  static constexpr int kSlots = 256;
  struct Problem {
    const Table* table;
    typename Op::Call call;
  };
  struct Slot {
    Problem key;
    Choice choice;
  };
  Slot slots_[kSlots];
};

}  // namespace ckgen::library
