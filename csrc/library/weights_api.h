// The public functions for a checkpoint's weights.
#pragma once

#include "library/handle.h"
#include "library/weights.h"

namespace ckgen::library {

inline ckgen_status check_checkpoint(ckgen_handle handle, const ckgen_checkpoint* checkpoint) {
  if (!handle) return ckgen_status_invalid_handle;
  if (!checkpoint) return ckgen_status_invalid_pointer;
  return checkpoint->size == sizeof *checkpoint ? Packer(*checkpoint, false).check() : ckgen_status_invalid_value;
}

extern "C" {
#pragma GCC visibility push(default)

ckgen_status ckgen_pack_weights(ckgen_handle handle, const ckgen_checkpoint* checkpoint, void* packed, size_t* size) {
  CKGEN_TRY(check_checkpoint(handle, checkpoint));
  if (!size) return ckgen_status_invalid_pointer;
  const Packer packer(*checkpoint, handle->device->target->fp8_is_fnuz);
  if (packed) {
    if (*size < size_t(packer.bytes())) return ckgen_status_invalid_size;
    CKGEN_TRY(packer.check_tensors());
    packer.write(static_cast<char*>(packed));
  }
  *size = packer.bytes();
  return ckgen_status_success;
}

ckgen_status ckgen_describe_weights(ckgen_handle handle, const ckgen_checkpoint* checkpoint, void* packed,
                                    ckgen_matrix* b, ckgen_scales* scale_b) {
  CKGEN_TRY(check_checkpoint(handle, checkpoint));
  if (!b || !scale_b || u64(packed) % kChunkBytes) return ckgen_status_invalid_pointer;
  Packer(*checkpoint, handle->device->target->fp8_is_fnuz).describe(static_cast<char*>(packed), *b, *scale_b);
  return ckgen_status_success;
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace ckgen::library
