// A launch as the driver of CUDA 12 or later takes it.
#pragma once

#include "planner/plan.h"

namespace ckgen {

constexpr int kClusterDimension = 4, kProgrammaticStreamSerialization = 6;  // CUlaunchAttributeID
constexpr int kCaptureIsActive = 1;                                         // CUstreamCaptureStatus

struct LaunchAttribute {
  int id;
  alignas(8) u32 value[16];
};

struct LaunchConfig {
  u32 grid[3];
  u32 block[3];
  u32 shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  u32 attribute_count;
};

// Decides whether a launch may start before the one ahead of it has ended, as every kernel's pdl_wait() allows. That
// saves over 1 µs after another of ckgen's launches, and costs up to 0.4 µs after a kernel that does not let it start
// early. Only a graph that is being captured shows which is ahead.
class Overlap {
 public:
  // cuStreamGetCaptureInfo_v2, or null for a GPU with no programmatic dependent launch.
  using GetCaptureInfo = int (*)(void* stream, int* status, u64* id, void** graph, const u64** nodes, u64* count);

  Overlap(GetCaptureInfo get_capture_info, void* stream, bool outside_graphs)
      : get_capture_info_(get_capture_info), stream_(stream) {
    if (!get_capture_info) return;
    const u64 ahead = last_node();
    is_allowed_ = is_captured_ ? ahead && ahead == __atomic_load_n(&own_node_, __ATOMIC_RELAXED) : outside_graphs;
  }

  bool is_allowed() const { return is_allowed_; }

  void note_launch() {
    if (is_captured_) __atomic_store_n(&own_node_, last_node(), __ATOMIC_RELAXED);
  }

 private:
  // Zero unless there is just one. A later graph may get the same addresses, so the capture's number is mixed in.
  u64 last_node() {
    int status = 0;
    u64 id = 0, count = 0;
    const u64* nodes = nullptr;
    is_captured_ = get_capture_info_(stream_, &status, &id, nullptr, &nodes, &count) == 0 && status == kCaptureIsActive;
    return is_captured_ && count == 1 ? nodes[0] ^ id << 48 : 0;
  }

  // Threads that capture at once may lose each other an overlap, and no more.
  static inline u64 own_node_ = 0;
  GetCaptureInfo get_capture_info_;
  void* stream_;
  bool is_captured_ = false, is_allowed_ = false;
};

// Returns what `launch_kernel` does, which stands for cuLaunchKernelEx.
template <class LaunchKernel>
auto launch_on_cuda(LaunchKernel launch_kernel, void* function, Launch& launch, Overlap overlap, void* stream) {
  LaunchAttribute attributes[2];
  u32 count = 0;
  if (overlap.is_allowed() && !launch.shuns_overlap) attributes[count++] = {kProgrammaticStreamSerialization, {1}};
  if (launch.cluster > 1) attributes[count++] = {kClusterDimension, {u32(launch.cluster), 1, 1}};
  const LaunchConfig config{{launch.grid[0], launch.grid[1], 1},
                            {u32(launch.threads), 1, 1},
                            u32(launch.shared_bytes),
                            stream,
                            attributes,
                            count};
  void* parameters[] = {launch.arguments};
  const auto status = launch_kernel(&config, function, parameters, nullptr);
  overlap.note_launch();
  return status;
}

}  // namespace ckgen
