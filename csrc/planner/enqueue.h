// Binds a plan and launches it on CUDA, so that a warm call leaves Python once.
// It binds copies on its stack, so any number of threads may be in it, with no lock.
#pragma once

#include "planner/bind.h"
#include "planner/cuda_launch.h"

namespace ckgen {

// A device's primary context, and the driver's functions.
struct CudaDriver {
  void* context;
  char* get_context;
  char* push_context;
  char* pop_context;
  char* launch_kernel;
  // Null for a GPU with no programmatic dependent launch.
  char* get_capture_info;
};

// `index` is its place in its plan. Outside a graph the first does not overlap: asking for that costs the host about
// 1 µs, and where Python makes the calls the host sets the pace of short ones.
extern "C" int ckgen_launch_cuda(const CudaDriver* driver, void* function, Launch* launch, int index, void* stream) {
  const auto launch_kernel =
      reinterpret_cast<int (*)(const LaunchConfig*, void*, void**, void**)>(driver->launch_kernel);
  const Overlap overlap(reinterpret_cast<Overlap::GetCaptureInfo>(driver->get_capture_info), stream, index > 0);
  return launch_on_cuda(launch_kernel, function, *launch, overlap, stream);
}

// A word of the call that changes from one launch to the next.
struct Variable {
  i32 in_call;
  i32 in_message;
};

// What stays the same. See `Plan.enqueuer` in ckgen/runtime/planner.py.
struct PreparedPlan {
  CudaDriver driver;
  char* gpu;
  char* call;
  char* plan;
  // For each launch.
  void* functions[4];
  i32 variable_count;
  Variable variables[16];
};

// The message is the address of a PreparedPlan, a stream, and the variables' values.
// Returns the driver's status, or -1 if binding failed and nothing was launched.
template <class Call>
int enqueue(const u64* message) {
  const PreparedPlan& prepared = *reinterpret_cast<const PreparedPlan*>(message[0]);
  const CudaDriver& driver = prepared.driver;
  Call call = *reinterpret_cast<const Call*>(prepared.call);
  for (int i = 0; i < prepared.variable_count; ++i)
    reinterpret_cast<u64*>(&call)[prepared.variables[i].in_call] = message[prepared.variables[i].in_message];

  Plan plan = *reinterpret_cast<const Plan*>(prepared.plan);
  Launch launches[sizeof prepared.functions / sizeof(void*)];
  __builtin_memcpy(launches, plan.launches, plan.launch_count * sizeof(Launch));
  plan.launches = reinterpret_cast<char*>(launches);

  void* current;
  int status = reinterpret_cast<int (*)(void**)>(driver.get_context)(&current);
  if (status) return status;
  const bool pushes = current != driver.context;
  if (pushes && (status = reinterpret_cast<int (*)(void*)>(driver.push_context)(driver.context))) return status;

  void* stream = reinterpret_cast<void*>(message[1]);
  status = bind(*reinterpret_cast<const Gpu*>(prepared.gpu), call, plan) ? 0 : -1;
  for (int i = 0; i < plan.launch_count && status == 0; ++i)
    status = ckgen_launch_cuda(&driver, prepared.functions[i], &launches[i], i, stream);
  if (pushes) reinterpret_cast<int (*)(void**)>(driver.pop_context)(&current);
  return status;
}

}  // namespace ckgen
