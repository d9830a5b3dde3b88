// The planner, as the library that Python loads. It is freestanding: any C++17 compiler builds it.
#include "planner/enqueue.h"
#include "planner/gemm.h"
#include "planner/gpu.h"
#include "planner/grouped.h"
#include "planner/quantize.h"
#include "planner/trsm.h"

namespace ckgen {

void ckgen_describe_gpu(const TargetGpu* target, const GpuReport* report, Gpu* gpu) {
  *gpu = describe_gpu(*target, *report);
}

CKGEN_OPERATION(gemm, Gemm)
CKGEN_OPERATION(grouped_gemm, GroupedGemm)
CKGEN_OPERATION(trsm, Trsm)
CKGEN_OPERATION(quantize, Quantize)

extern "C" i64 ckgen_write_list(const GroupedKernel* kernel, const Gpu* gpu, const GroupedCall* list,
                                const GemmCall* calls, ListEntry* entries) {
  return write_list(*kernel, *gpu, *list, calls, entries);
}

extern "C" int ckgen_enqueue_gemm(const u64* message) { return enqueue<GemmCall>(message); }
extern "C" int ckgen_enqueue_grouped_gemm(const u64* message) { return enqueue<GroupedCall>(message); }

}  // namespace ckgen
