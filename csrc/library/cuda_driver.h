// NVIDIA GPUs, through the driver of CUDA 12 or later.
#pragma once

#include "library/driver.h"
#include "planner/cuda_launch.h"

namespace ckgen::library::cuda {

constexpr int kMultiprocessorCount = 16, kCapabilityMajor = 75, kCapabilityMinor = 76;  // CUdevice_attribute
constexpr int kMaxDynamicSharedBytes = 8;                                               // CUfunction_attribute

inline DriverCall<u32> initialize{"cuInit"};
inline DriverCall<int*> get_version{"cuDriverGetVersion"};
inline DriverCall<int, const char**> get_error_name{"cuGetErrorName"};
inline DriverCall<int*, int> get_device{"cuDeviceGet"};
inline DriverCall<int*, int, int> get_attribute{"cuDeviceGetAttribute"};
inline DriverCall<char*, int, int> get_name{"cuDeviceGetName"};
inline DriverCall<void**, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
inline DriverCall<int*> device_of_context{"cuCtxGetDevice"};
inline DriverCall<void**> get_context{"cuCtxGetCurrent"};
inline DriverCall<void*> push_context{"cuCtxPushCurrent_v2"};
inline DriverCall<void**> pop_context{"cuCtxPopCurrent_v2"};
inline DriverCall<void**, const void*> load_module{"cuModuleLoadData"};
inline DriverCall<void**, void*, const char*> get_function{"cuModuleGetFunction"};
inline DriverCall<void*, int, int> set_function_attribute{"cuFuncSetAttribute"};
inline DriverCall<const LaunchConfig*, void*, void**, void**> launch_kernel{"cuLaunchKernelEx"};
inline DriverCall<void*, int*, u64*, void**, const u64**, u64*> get_capture_info{"cuStreamGetCaptureInfo_v2"};
inline DriverCall<char**, Size> allocate_memory{"cuMemAlloc_v2"};
inline DriverCall<char*> free_memory{"cuMemFree_v2"};
inline DriverCall<int*> exchange_mode{"cuThreadExchangeStreamCaptureMode"};
inline DriverCall<> encode_tensor_map{"cuTensorMapEncodeTiled"};  // the planner calls it

inline bool find_gpu(int& ordinal, Text& complaint) {
  static bool is_open = false;
  if (!is_open) {
    char cause[512] = "";
    void* library = open_library("libcuda.so.1", cause);
    if (!library) {
      complaint << " libcuda.so.1 " << (*cause ? "fails to load: " : "was not found") << cause
                << ". Install the NVIDIA driver.";
      return false;
    }
    is_open = find_all(library, initialize, get_version, get_error_name, get_device, get_name, get_attribute,
                       retain_primary_context, device_of_context, get_context, push_context, pop_context, load_module,
                       get_function, set_function_attribute, launch_kernel, get_capture_info, allocate_memory,
                       free_memory, exchange_mode);
    if (!is_open) {
      complaint << " libcuda.so.1 is too old: " << dlerror() << ". Install a driver for CUDA 12 or later.";
      return false;
    }
    encode_tensor_map.find(library);  // only a target with TMA needs it
  }
  int code = initialize.unchecked(0);
  // A thread with no context has chosen no device, and so has the first.
  if (!code && device_of_context.unchecked(&ordinal)) code = get_device.unchecked(&ordinal, 0);
  if (!code) return true;
  const char* name;
  complaint << " CUDA finds no GPU, with " << (get_error_name.unchecked(code, &name) ? "an unknown error" : name)
            << ". See nvidia-smi and CUDA_VISIBLE_DEVICES.";
  return false;
}

inline ckgen_status describe(Device& device, Description& description) {
  int major, minor;
  CKGEN_TRY(get_attribute(&major, kCapabilityMajor, device.ordinal));
  CKGEN_TRY(get_attribute(&minor, kCapabilityMinor, device.ordinal));
  CKGEN_TRY(get_attribute(&description.report.multiprocessors, kMultiprocessorCount, device.ordinal));
  CKGEN_TRY(get_name(description.model, sizeof description.model, device.ordinal));
  Text{description.target} << "sm" << major << minor;
  description.encode_tensor_map = reinterpret_cast<char*>(encode_tensor_map.unchecked);
  // The primary context is the one that the CUDA runtime uses.
  return retain_primary_context(&device.context, device.ordinal);
}

inline ckgen_status enter(const Device& device, int& was_pushed) {
  void* current;
  CKGEN_TRY(get_context(&current));
  was_pushed = current != device.context;
  return was_pushed ? push_context(device.context) : ckgen_status_success;
}

inline void leave(const Device&, int was_pushed) {
  void* popped;
  if (was_pushed) pop_context(&popped);
}

inline ckgen_status load(const Device& device, const Module& module, void** functions) {
  void* loaded;
  const ckgen_status status = load_module(&loaded, module.image);
  if (int version; status == ckgen_status_internal_error && !get_version.unchecked(&version))
    dprintf(kStandardError,
            "ckgen: the NVIDIA driver is for CUDA %d.%d. It cannot load kernels from a later major version's compiler; "
            "those of CUDA 13 need driver 580 or later.\n",
            version / 1000, version % 1000 / 10);
  if (status) return status;
  for (const char* entry : module.entries) {
    CKGEN_TRY(get_function(functions, loaded, entry));
    CKGEN_TRY(set_function_attribute(*functions++, kMaxDynamicSharedBytes, device.target->shared_bytes));
  }
  return ckgen_status_success;
}

inline ckgen_status launch(const Device& device, void* function, Launch& launch, void* stream) {
  const Overlap overlap(device.target->has_pdl ? get_capture_info.unchecked : nullptr, stream, true);
  return launch_on_cuda(launch_kernel, function, launch, overlap, stream);
}

inline char* allocate(i64 bytes) {
  char* address;
  return allocate_memory.unchecked(&address, bytes) ? nullptr : address;
}

inline void release(char* address) { free_memory(address); }
inline void exchange_capture_mode(int& mode) { exchange_mode(&mode); }

inline constexpr Driver kDriver{false, find_gpu, describe, enter,   leave,
                                load,  launch,   allocate, release, exchange_capture_mode};

}  // namespace ckgen::library::cuda
