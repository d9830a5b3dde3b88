// The way of a ckgen_matmul through its log, its checks and its table.
#pragma once

#include "library/handle.h"
#include "library/matmul_checks.h"
#include "library/matmul_log.h"

namespace ckgen::library {

template <class Op>
class MatmulRequest {
 public:
  MatmulRequest(ckgen_handle handle, const Matmul& matmul)
      : handle_(handle),
        matmul_(matmul),
        route_(route_of<Op>(*handle->device->target, matmul)),
        call_(matmul.as_call(route_.kind.has_scales_in_epilogue())) {}

  ckgen_status run() const {
    if (handle_->logs() && !matmul_.has_pointers()) MatmulLog(matmul_, route_, call_).write(handle_->log_layers);
    CKGEN_TRY(check_shapes(matmul_));
    if (matmul_.is_empty()) return handle_->nothing_to_do();
    if (!handle_->is_querying) CKGEN_TRY(check_pointers(matmul_));
    CKGEN_TRY(check_table());
    Choice choice;
    CKGEN_TRY(choose<Op>(handle_, route_.table, call_, matmul_.solution_index, choice));
    return run_choice<Op>(handle_, route_.table, call_, choice, matmul_.solution_index > 0);
  }

  ckgen_status list_solutions(ckgen_int* list, ckgen_int* size) const {
    CKGEN_TRY(check_shapes(matmul_));
    CKGEN_TRY(check_list(list, size));
    CKGEN_TRY(check_table());
    return Solutions<Op>(*handle_->device, route_.table, call_).list(list, size);
  }

 private:
  ckgen_status check_table() const {
    if ((matmul_.alpha || matmul_.beta) && !is_scalar_type(matmul_.scalar_type)) return ckgen_status_invalid_value;
    const bool has_b2 = matmul_.b2.type, is_c_right = !matmul_.reads_c() || matmul_.c.type == matmul_.out.type;
    if (!route_.table || !matmul_.b.type || !is_c_right || (has_b2 && matmul_.b2.type != matmul_.b.type))
      return ckgen_status_not_implemented;
    return has_b2 == bool(route_.table->signature.has_b2) ? ckgen_status_success : ckgen_status_invalid_value;
  }

  const ckgen_handle handle_;
  const Matmul& matmul_;
  const Route route_;
  const GroupedCall call_;
};

}  // namespace ckgen::library
