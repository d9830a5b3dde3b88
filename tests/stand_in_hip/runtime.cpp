// A stand-in for libamdhip64. It loads real code objects, and runs each kernel's twin on the emulator.
//
// It is as strict as a GPU: the host cannot touch device memory, work runs only when it is waited for, a stream
// or a function serves one device, and a fault sticks. Its clock counts launches, and is no speed.
//
// STAND_IN_GPUS lists the GPUs as `gcnArchName/multiprocessors/dies/MHz/memory MHz/bus bits/integrated`; what is left
// off the end is zero. STAND_IN_VERSION is HIP's, by default that of ROCm 6.2. STAND_IN_TWINS is a folder of
// `machine.so` and a `<kernel>.so` for each kernel.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "arch/emu/machine.h"
#include "code_object.h"

namespace {

enum Status {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidConfiguration = 9,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kStreamCaptureUnsupported = 900,
};
constexpr int kCaptureRelaxed = 2, kNewestCodeObject = 5, kHiddenArgumentBytes = 256;
constexpr size_t kMemoryBytes = 1 << 24;

struct Gpu {
  std::string architecture;
  int multiprocessors, dies, clock_mhz, memory_mhz, bus_bits, is_integrated;
  std::string target() const { return architecture.substr(0, architecture.find(':')); }
  uint32_t shared_bytes() const { return (target() == "gfx950" ? 160 : 64) * 1024; }
};
struct Module {
  int device;
  const char* image;
};
struct Function {
  int device;
  KernelDescriptor descriptor;
  char* twin;
  std::string name;
};
struct Event {
  int time = -1;
};
using Work = std::vector<std::function<void()>>;
struct Stream {
  int device = 0;
  Work work;
  Work* capture = nullptr;
  int capture_mode = 0;
};

std::recursive_mutex mutex;
using Lock = std::lock_guard<std::recursive_mutex>;
std::map<char*, size_t> allocations;
std::map<int, Stream> null_streams;
std::set<Stream*> streams;
Status fault = kSuccess;
int launches_run = 0;
std::string last_kernel;
thread_local int current_device = 0, thread_capture_mode = 0;
thread_local Status last_error = kSuccess;

std::string setting(const char* name, const char* otherwise) { return getenv(name) ? getenv(name) : otherwise; }

const std::vector<Gpu>& gpus() {
  static const auto all = [] {
    std::vector<Gpu> found;
    std::istringstream list(setting("STAND_IN_GPUS", ""));
    for (std::string fields; list >> fields;) {
      std::replace(fields.begin(), fields.end(), '/', ' ');
      Gpu& gpu = found.emplace_back();
      std::istringstream(fields) >> gpu.architecture >> gpu.multiprocessors >> gpu.dies >> gpu.clock_mhz >>
          gpu.memory_mhz >> gpu.bus_bits >> gpu.is_integrated;
    }
    return found;
  }();
  return all;
}

int version() { return std::stoi(setting("STAND_IN_VERSION", "60241134")); }

bool is_device(int index) { return index >= 0 && index < int(gpus().size()); }

void* twin_symbol(const std::string& file, const char* name, int flags) {
  void* library = dlopen((setting("STAND_IN_TWINS", ".") + "/" + file + ".so").c_str(), RTLD_NOW | flags);
  if (!library) fprintf(stderr, "stand-in HIP: %s\n", dlerror());
  return library ? dlsym(library, name) : nullptr;
}

auto emulator() {
  static void* symbol = twin_symbol("machine", "ckgen_emulate", RTLD_GLOBAL);
  return reinterpret_cast<decltype(&ckgen::ckgen_emulate)>(symbol);
}

// Device memory can be read and written only while one of these lives.
struct Access {
  Access() { protect(PROT_READ | PROT_WRITE); }
  ~Access() { protect(PROT_NONE); }
  static void protect(int mode) {
    for (auto [address, size] : allocations) mprotect(address, size, mode);
  }
};

bool is_allocated(const void* address, size_t bytes) {
  const char* first = static_cast<const char*>(address);
  for (auto [begin, size] : allocations)
    if (first >= begin && first + bytes <= begin + size) return true;
  return bytes == 0;
}

size_t free_bytes() {
  size_t bytes = kMemoryBytes;
  for (auto [begin, size] : allocations) bytes -= size;
  return bytes;
}

Stream* find_stream(Stream* handle) {
  if (handle) return streams.count(handle) ? handle : nullptr;
  null_streams[current_device].device = current_device;
  return &null_streams[current_device];
}

Status drain(Stream& stream) {
  for (const auto& step : std::exchange(stream.work, {}))
    if (!fault) step();
  return fault;
}

Status drain_all() {
  for (auto& [device, stream] : null_streams) drain(stream);
  for (Stream* stream : streams) drain(*stream);
  return fault;
}

Status enqueue(Stream* handle, const Work& work) {
  Stream* stream = find_stream(handle);
  if (!stream) return kInvalidValue;
  Work& queue = stream->capture ? *stream->capture : stream->work;
  queue.insert(queue.end(), work.begin(), work.end());
  return fault;
}

bool would_break_capture() {
  for (Stream* stream : streams)
    if (stream->capture && stream->capture_mode != kCaptureRelaxed) return thread_capture_mode != kCaptureRelaxed;
  return false;
}

void run(ckgen::Emulation emulation, std::vector<char> arguments) {
  std::vector<ckgen::Allocation> bounds;
  for (auto [address, size] : allocations) bounds.push_back({ckgen::u64(address), ckgen::u64(address + size)});
  emulation.arguments = arguments.data();
  emulation.allocations = reinterpret_cast<char*>(bounds.data());
  emulation.allocation_count = bounds.size();
  emulation.seed = launches_run++;
  const Access access;
  if (emulator()(&emulation)) return;
  fprintf(stderr, "stand-in HIP: %s\n", emulation.fault);
  fault = kIllegalAddress;
}

Status copy(void* to, const void* from, size_t bytes, const void* on_device) {
  const Lock lock(mutex);
  if (!is_allocated(on_device, bytes)) return kInvalidValue;
  if (drain_all()) return fault;
  const Access access;
  std::memcpy(to, from, bytes);
  return kSuccess;
}

}  // namespace

extern "C" {

int stand_in_allocation_count() { return allocations.size(); }

const char* stand_in_last_kernel() { return last_kernel.c_str(); }
size_t stand_in_free_bytes() { return free_bytes(); }
int stand_in_launch_count() { return launches_run; }

int hipGetDeviceCount(int* count) { return (*count = gpus().size()) ? kSuccess : kNoDevice; }

int hipGetDevice(int* device) {
  *device = current_device;
  return gpus().empty() ? kNoDevice : kSuccess;
}

int hipGetLastError() { return fault ? fault : std::exchange(last_error, kSuccess); }

int hipRuntimeGetVersion(int* number) {
  *number = version();
  return kSuccess;
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int kNumberOfXccs = 10018;
  if (!is_device(device)) return last_error = kInvalidDevice;
  if (attribute != kNumberOfXccs || version() < 70000000 || !gpus()[device].dies) return last_error = kInvalidValue;
  *value = gpus()[device].dies;
  return kSuccess;
}

int hipSetDevice(int device) {
  if (!is_device(device)) return kInvalidDevice;
  current_device = device;
  return kSuccess;
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  constexpr int kSize = 1472, kTotalGlobalMem = 288, kSharedMemPerBlock = 296, kClockRate = 348,
                kMultiProcessorCount = 388, kIntegrated = 396, kMemoryClockRate = 608, kMemoryBusWidth = 612,
                kL2CacheSize = 616, kGcnArchName = 1160;
  if (!is_device(device)) return kInvalidDevice;
  const Gpu& gpu = gpus()[device];
  const auto set = [=](int offset, auto value) { std::memcpy(properties + offset, &value, sizeof value); };
  std::memset(properties, 0, kSize);
  std::strcpy(properties, "Stand-in, emulated");
  set(kTotalGlobalMem, kMemoryBytes);
  set(kSharedMemPerBlock, size_t(gpu.shared_bytes()));
  set(kClockRate, gpu.clock_mhz * 1000);
  set(kMultiProcessorCount, gpu.multiprocessors);
  set(kIntegrated, gpu.is_integrated);
  set(kMemoryClockRate, gpu.memory_mhz * 1000);
  set(kMemoryBusWidth, gpu.bus_bits);
  set(kL2CacheSize, 4 << 20);
  std::strcpy(properties + kGcnArchName, gpu.architecture.c_str());
  return kSuccess;
}

int hipMalloc(char** address, size_t size) {
  const Lock lock(mutex);
  if (would_break_capture()) return kStreamCaptureUnsupported;
  *address = nullptr;
  if (size > free_bytes()) return last_error = kOutOfMemory;
  if (size == 0) return kSuccess;
  *address = static_cast<char*>(mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memset(*address, 0xff, size);
  mprotect(*address, allocations[*address] = size, PROT_NONE);
  return fault;
}

int hipFree(char* address) {
  const Lock lock(mutex);
  if (would_break_capture()) return kStreamCaptureUnsupported;
  if (!allocations.count(address)) return address ? kInvalidValue : kSuccess;
  drain_all();
  munmap(address, allocations[address]);
  allocations.erase(address);
  return fault;
}

int hipMemcpyHtoD(void* to, const void* from, size_t bytes) { return copy(to, from, bytes, to); }
int hipMemcpyDtoH(void* to, const void* from, size_t bytes) { return copy(to, from, bytes, from); }

int hipMemcpy(void* to, const void* from, size_t bytes, int kind) {
  constexpr int kHostToDevice = 1;
  return copy(to, from, bytes, kind == kHostToDevice ? to : from);
}

int hipModuleLoadData(Module** module, const char* image) {
  const Lock lock(mutex);
  if (!free_bytes()) return kOutOfMemory;
  const std::string target = gpus()[current_device].target();
  if (!(image = unbundled(image, target))) return kNoBinaryForGpu;
  if (!is_code_object(image) || code_object_version(image) > kNewestCodeObject) return kInvalidImage;
  if (!runs_on(image, target)) return kNoBinaryForGpu;
  // Not copied: HIP too reads the caller's image again later.
  *module = new Module{current_device, image};
  return kSuccess;
}

int hipModuleGetFunction(Function** function, Module* module, const char* name) {
  const Lock lock(mutex);
  KernelDescriptor descriptor;
  if (!find_kernel(module->image, name, &descriptor)) return kNotFound;
  void* twin = emulator() ? twin_symbol(name, name, RTLD_LOCAL) : nullptr;
  if (!twin) return kNotFound;
  *function = new Function{module->device, descriptor, static_cast<char*>(twin), name};
  return kSuccess;
}

int hipModuleLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream* stream, void** parameters,
                          char** extra) {
  const Lock lock(mutex);
  if (!function) return kInvalidHandle;
  if (!find_stream(stream)) return kInvalidValue;
  if (find_stream(stream)->device != function->device) return kInvalidDevice;
  if (!grid_x || !grid_y || grid_y > 65536 || grid_z != 1 || block_x > 1024 || block_y * block_z != 1)
    return kInvalidValue;
  if (uint64_t(grid_x) * block_x > UINT32_MAX) return kInvalidConfiguration;
  if (parameters || !extra || size_t(extra[0]) != 1 || size_t(extra[2]) != 2 || size_t(extra[4]) != 3)
    return kInvalidValue;
  const Gpu& gpu = gpus()[function->device];
  const KernelDescriptor& kernel = function->descriptor;
  const size_t size = read_at<size_t>(extra[3]);
  if (kernel.argument_bytes < size || kernel.argument_bytes > size + kHiddenArgumentBytes) return kInvalidValue;
  if (kernel.shared_bytes + shared_bytes > gpu.shared_bytes()) return kInvalidValue;

  last_kernel = function->name;
  ckgen::Emulation emulation{};
  emulation.kernel = function->twin;
  emulation.grid[0] = grid_x;
  emulation.grid[1] = grid_y;
  emulation.threads = block_x;
  emulation.wave_size = gpu.target().rfind("gfx9", 0) == 0 ? 64 : 32;
  emulation.shared_bytes = kernel.shared_bytes + shared_bytes;
  const std::vector<char> arguments(extra[1], extra[1] + size);
  return enqueue(stream, {[=] { run(emulation, arguments); }});
}

int hipStreamCreate(Stream** stream) {
  const Lock lock(mutex);
  streams.insert(*stream = new Stream{current_device});
  return kSuccess;
}

int hipStreamSynchronize(Stream* handle) {
  const Lock lock(mutex);
  Stream* stream = find_stream(handle);
  return !stream ? kInvalidValue : stream->capture ? kStreamCaptureUnsupported : drain(*stream);
}

int hipThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, thread_capture_mode);
  return kSuccess;
}

int hipStreamBeginCapture(Stream* stream, int mode) {
  const Lock lock(mutex);
  if (!stream) return kStreamCaptureUnsupported;
  if (stream->capture) return kIllegalState;
  stream->capture = new Work;
  stream->capture_mode = mode;
  return kSuccess;
}

int hipStreamEndCapture(Stream* stream, Work** graph) {
  const Lock lock(mutex);
  return (*graph = std::exchange(stream->capture, nullptr)) ? kSuccess : kIllegalState;
}

int hipGraphInstantiateWithFlags(Work** executable, Work* graph, unsigned long long) {
  *executable = new Work(*graph);
  return kSuccess;
}

int hipGraphLaunch(Work* executable, Stream* stream) {
  const Lock lock(mutex);
  return enqueue(stream, *executable);
}

int hipGraphDestroy(Work* graph) {
  delete graph;
  return kSuccess;
}

int hipGraphExecDestroy(Work* executable) { return hipGraphDestroy(executable); }

int hipEventCreate(Event** event) {
  *event = new Event;
  return kSuccess;
}

int hipEventRecord(Event* event, Stream* stream) {
  const Lock lock(mutex);
  return enqueue(stream, {[=] { event->time = launches_run; }});
}

int hipEventSynchronize(Event*) {
  const Lock lock(mutex);
  return drain_all();
}

int hipEventElapsedTime(float* milliseconds, Event* start, Event* stop) {
  *milliseconds = stop->time - start->time;
  return start->time < 0 || stop->time < 0 ? kNotReady : kSuccess;
}

// The event stays, since work that is still queued may record it.
int hipEventDestroy(Event*) { return fault; }

}  // extern "C"
