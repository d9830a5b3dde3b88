// The public functions for what rocBLAS has no words for: epilogues, gates, transforms, tf32, scales and groups.
#pragma once

#include "library/matmul_request.h"

namespace ckgen::library {

// Calls `use` with the request.
template <class Use>
ckgen_status with_request(ckgen_handle handle, const ckgen_matmul_args* args, Use use) {
  if (!handle) return ckgen_status_invalid_handle;
  if (!args) return ckgen_status_invalid_pointer;
  if (args->size != sizeof *args) return ckgen_status_invalid_value;
  const Matmul matmul{*args, handle->pointer_mode};
  return matmul.grouping ? use(MatmulRequest<GroupedGemm>(handle, matmul)) : use(MatmulRequest<Gemm>(handle, matmul));
}

extern "C" {
#pragma GCC visibility push(default)

ckgen_status ckgen_matmul(ckgen_handle handle, const ckgen_matmul_args* args) {
  return with_request(handle, args, [](const auto& request) { return request.run(); });
}

ckgen_status ckgen_matmul_get_solutions(ckgen_handle handle, const ckgen_matmul_args* args, ckgen_int* list_array,
                                        ckgen_int* list_size) {
  return with_request(handle, args, [=](const auto& request) { return request.list_solutions(list_array, list_size); });
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace ckgen::library
