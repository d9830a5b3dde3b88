// An NVIDIA driver with one GPU that runs no kernel, and prints the attributes of each launch.
// CAPABILITY, DRIVER_VERSION, INIT_STATUS and LOAD_STATUS say how it behaves. With DETAILS it prints all of a launch.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCapabilityMajor = 75, kCapabilityMinor = 76, kNotFound = 500, kDriverMismatch = 803 };
enum { kArgumentWords = 216, kMapBytes = 128, kBadStream = 13, kCapturedStream = 14, kInvalidHandle = 400 };

static void* contexts[8];
static int depth;
static size_t last_node;

int cuInit(unsigned flags) { return atoi(getenv("INIT_STATUS")); }
int cuDriverGetVersion(int* version) { return *version = atoi(getenv("DRIVER_VERSION")), 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuCtxGetDevice(int* device) { return *device = 0, 0; }
int cuDeviceGetName(char* name, int size, int device) { return strcpy(name, "Stand-in"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = (size_t)80 << 30, 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = contexts, 0; }
int cuCtxGetCurrent(void** context) { return *context = contexts[depth], 0; }
int cuCtxPushCurrent_v2(void* context) { return contexts[++depth] = context, 0; }
int cuCtxPopCurrent_v2(void** context) { return *context = contexts[depth--], 0; }
int cuModuleGetFunction(size_t* function, void* module, const char* name) { return *function = strlen(name), 0; }
int cuMemAlloc_v2(size_t* address, size_t bytes) { return *address = 0x7000000000, 0; }
int cuModuleLoadData(void** module, const void* image) { return atoi(getenv("LOAD_STATUS")); }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int capability = atoi(getenv("CAPABILITY"));
  *value = attribute == kCapabilityMajor ? capability / 10 : attribute == kCapabilityMinor ? capability % 10 : 132;
  return 0;
}

struct LaunchConfig {
  unsigned grid_block_and_shared_bytes[7];
  void* stream;
  struct {
    int id, padding;
    unsigned value[16];
  }* attributes;
  unsigned count;
};

int cuLaunchKernelEx(const struct LaunchConfig* config, void* function, void** parameters, void** extra) {
  if (config->stream == (void*)kBadStream) return kInvalidHandle;
  ++last_node;
  dprintf(1, "launch");
  for (unsigned index = 0; index < config->count; ++index)
    dprintf(1, " %d=%u", config->attributes[index].id, config->attributes[index].value[0]);
  if (getenv("DETAILS")) {
    dprintf(1, " of %p on %p, %s its context:", function, config->stream, contexts[depth] ? "in" : "outside");
    for (int index = 0; index < 7; ++index) dprintf(1, " %u", config->grid_block_and_shared_bytes[index]);
    for (int index = 0; index < kArgumentWords; ++index) dprintf(1, " %zx", ((size_t*)parameters[0])[index]);
  }
  return dprintf(1, "\n"), 0;
}

int cuLaunchKernel(void* function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned shared_bytes, void* stream, void*** parameters, void** extra) {
  ++last_node;
  return dprintf(1, "ordinary launch of %u threads on %p, given %p\n", x * y * z * width * height * depth, stream,
                 *parameters[0]),
         0;
}

int cuStreamGetCaptureInfo_v2(void* stream, int* status, size_t* id, void** graph, const size_t** nodes,
                              size_t* count) {
  return *status = stream == (void*)kCapturedStream, *id = 1, *nodes = &last_node, *count = last_node > 0, 0;
}

int cuGetErrorName(int status, const char** name) {
  *name = status == kDriverMismatch ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : NULL;
  return !*name;
}

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long flags, int* status) {
  if (status) *status = 0;
  void* self = dlopen("libcuda.so.1", RTLD_NOW);
  char newer[128];
  snprintf(newer, sizeof newer, "%s_v2", name);
  if (!(*function = dlsym(self, newer))) *function = dlsym(self, name);
  return *function ? 0 : kNotFound;
}

#define IDLE(name) \
  int name() { return 0; }
IDLE(cuFuncSetAttribute)
IDLE(cuStreamSynchronize)
IDLE(cuMemcpyHtoD_v2)
IDLE(cuMemFree_v2)
IDLE(cuThreadExchangeStreamCaptureMode)
#ifndef WITHOUT_TMA
int cuTensorMapEncodeTiled(void** map, int type, unsigned rank, void* address) {
  return memset(map, 0, kMapBytes), *map = address, 0;
}
#endif
