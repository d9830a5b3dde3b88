// A handle, and the way from a checked call to its launches.
#pragma once

#include "library/operands.h"
#include "library/solutions.h"
#include "library/workspace.h"
#include "log/call_log.h"
#include "planner/grouped.h"
#include "planner/quantize.h"
#include "planner/trsm.h"

namespace ckgen::library {

// It starts as zeros.
struct Handle {
  Device* device;
  void* stream;
  ckgen_pointer_mode pointer_mode;
  int log_layers;
  bool is_querying;
  i64 queried_bytes;
  Workspace workspace;
  Launch* launches;
  int launch_capacity;
  ChoiceCache<Gemm> gemm_choices;
  ChoiceCache<GroupedGemm> grouped_choices;
  ChoiceCache<Trsm> trsm_choices;

  ChoiceCache<Gemm>& choices(Gemm) { return gemm_choices; }
  ChoiceCache<GroupedGemm>& choices(GroupedGemm) { return grouped_choices; }
  bool logs() const { return log_layers && !is_querying; }
  ckgen_status nothing_to_do() const { return is_querying ? ckgen_status_size_unchanged : ckgen_status_success; }
};

}  // namespace ckgen::library

struct ckgen_handle_ : ckgen::library::Handle {};

namespace ckgen::library {

// Of a product: the solution that a positive `index` names, or else the best.
template <class Op>
ckgen_status choose(ckgen_handle handle, const Table* table, const typename Op::Call& call, int index, Choice& choice) {
  const Solutions<Op> solutions(*handle->device, table, call);
  // The cache knows a call by its outline, which has no split count.
  choice = index > 0      ? solutions.named(index - 1)
           : call.split_k ? solutions.best()
                          : handle->choices(Op{}).best(*handle->device, table, call);
  return choice.solution.kernel ? ckgen_status_success : index > 0 ? ckgen_status_invalid_value : solutions.refusal();
}

// Plans `choice` into the handle's launches.
template <class Op>
ckgen_status plan_choice(ckgen_handle handle, const Choice& choice, const typename Op::Call& call, Plan& plan) {
  for (;;) {
    plan.launches = reinterpret_cast<char*>(handle->launches);
    plan.capacity = handle->launch_capacity;
    plan_solution<Op>(choice.solution, handle->device->gpu, call, plan);
    if (plan.launch_count <= plan.capacity) return ckgen_status_success;
    void* larger = realloc(handle->launches, plan.launch_count * sizeof(Launch));
    if (!larger) return ckgen_status_memory_error;
    handle->launches = static_cast<Launch*>(larger);
    handle->launch_capacity = plan.launch_count;
  }
}

template <class Op>
ckgen_status launch_plan(ckgen_handle handle, int module, const typename Op::Call& call, Plan& plan) {
  Device& device = *handle->device;
  if (!bind(device.gpu, call, plan)) {
    dprintf(kStandardError, "ckgen: %s refuses this call: %s\n", kModules.first[module].name, plan.refusal);
    return ckgen_status_internal_error;
  }
  void** functions;
  CKGEN_TRY(functions_of(device, module, functions));
  for (Launch* launch = handle->launches; launch < handle->launches + plan.launch_count; ++launch)
    CKGEN_TRY(device.driver->launch(device, functions[launch->entry], *launch, handle->stream));
  return ckgen_status_success;
}

// Runs `choice`, or if its workspace cannot be had, the best that fits. `is_named` allows no other solution.
template <class Op>
ckgen_status run_choice(ckgen_handle handle, const Table* table, typename Op::Call call, Choice choice,
                        bool is_named = false) {
  if (handle->is_querying) {
    if (choice.workspace_bytes <= handle->queried_bytes) return ckgen_status_size_unchanged;
    handle->queried_bytes = choice.workspace_bytes;
    return ckgen_status_size_increased;
  }
  const Device& device = *handle->device;
  const OnDevice current(device);
  CKGEN_TRY(current.status);
  // The workspace is sized by the very plan that is launched.
  Plan plan{};
  CKGEN_TRY(plan_choice<Op>(handle, choice, call, plan));
  const Workspace::Region space = handle->workspace.for_work(device, handle->stream, plan.workspace_bytes);
  const bool is_degraded = plan.workspace_bytes > space.bytes;
  if (is_degraded) {
    const Solutions<Op> solutions(device, table, call);
    choice = is_named ? solutions.within(space.bytes, choice.solution.id) : solutions.within(space.bytes);
    if (!choice.solution.kernel) return ckgen_status_memory_error;
    CKGEN_TRY(plan_choice<Op>(handle, choice, call, plan));
  }
  call.workspace = space.address;
  CKGEN_TRY(launch_plan<Op>(handle, choice.solution.id, call, plan));
  return is_degraded ? ckgen_status_perf_degraded : ckgen_status_success;
}

}  // namespace ckgen::library
