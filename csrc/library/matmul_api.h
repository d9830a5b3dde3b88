// The public functions for what rocBLAS has no words for: epilogues, D operands, gates and tf32.
#pragma once

#include "library/matmul_log.h"
#include "library/matmul_request.h"

namespace ckgen::library {

inline ckgen_status check_arguments(ckgen_handle handle, const ckgen_matmul_args* args) {
  if (!handle) return ckgen_status_invalid_handle;
  if (!args) return ckgen_status_invalid_pointer;
  return args->size == sizeof *args ? ckgen_status_success : ckgen_status_invalid_value;
}

extern "C" {
#pragma GCC visibility push(default)

ckgen_status ckgen_matmul(ckgen_handle handle, const ckgen_matmul_args* args) {
  CKGEN_TRY(check_arguments(handle, args));
  const MatmulRequest request{handle, *args};
  if (handle->logs()) MatmulLog(*args, request.as_call()).write(handle->log_layers);
  CKGEN_TRY(request.check_shapes());
  return request.run();
}

ckgen_status ckgen_matmul_get_solutions(ckgen_handle handle, const ckgen_matmul_args* args, ckgen_int* list_array,
                                        ckgen_int* list_size) {
  CKGEN_TRY(check_arguments(handle, args));
  const MatmulRequest request{handle, *args};
  CKGEN_TRY(request.check_shapes());
  CKGEN_TRY(check_list(list_array, list_size));
  return request.list_solutions(list_array, list_size);
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace ckgen::library
