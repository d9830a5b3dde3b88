"""NVIDIA GPUs, through cuda-bindings."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from ckgen.compile.cache import Entry
from ckgen.errors import DeviceError, Error
from ckgen.hardware.targets import target_named
from ckgen.runtime.abi import struct
from ckgen.runtime.device import Bytes, Device, Launcher, Properties, module_version
from ckgen.runtime.loading import import_failure, library_failure
from ckgen.runtime.planner import cuda_launch_function
from ckgen.spec.instance import Instance

_FUNCTIONS_VERSION = 12000  # the CUDA whose form of the driver's functions C++ calls, which is the first with TMA
_LAUNCH_FUNCTIONS = (b"cuCtxGetCurrent", b"cuCtxPushCurrent", b"cuCtxPopCurrent", b"cuLaunchKernelEx")
_FIRST_DRIVERS = {12: 525, 13: 580}  # by CUDA's major version
_REFUSED_CODE = " The driver may be older than the compiler: upgrade it, or set CKGEN_COMPILER to an older nvcc."
_REMEDIES = {
    "CUDA_ERROR_OUT_OF_MEMORY": " Free device memory, or use a smaller problem.",
    "CUDA_ERROR_INVALID_IMAGE": _REFUSED_CODE,
    "CUDA_ERROR_NO_BINARY_FOR_GPU": _REFUSED_CODE,
}


@cache
def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def _failure(function: str, status: Any) -> DeviceError:
    return DeviceError(f"{function} failed: {status.name}.{_REMEDIES.get(status.name, '')}")


def _call(function: str, *arguments: object) -> Any:
    status, *results = getattr(_driver(), function)(*arguments)
    if status:
        raise _failure(function, status)
    return results[0] if results else None


def _address_of(function: bytes) -> int:
    return int(_call("cuGetProcAddress", function, _FUNCTIONS_VERSION, 0))


def device_count() -> int:
    """Raises an Error that says why, if there is none: a DeviceError if the driver is there but broken."""
    try:
        [status] = _driver().cuInit(0)
    except ImportError as error:
        raise import_failure(error, "cuda-bindings", ("cuda", "cuda.bindings"), "'cuda-bindings==13.*'") from None
    except (RuntimeError, OSError) as error:
        remedy = f"install version {_FIRST_DRIVERS[13]} or later"
        raise library_failure(_loaders_complaint() or str(error), "the NVIDIA driver", "libcuda.so", remedy) from None
    if status.name == "CUDA_ERROR_NO_DEVICE":
        raise Error(f"CUDA finds no GPU, with {status.name} (see nvidia-smi and CUDA_VISIBLE_DEVICES)")
    if status:
        raise _failure("cuInit", status)
    return int(_call("cuDeviceGetCount"))


def _loaders_complaint() -> str:
    """cuda-bindings calls every failure to load the driver its absence."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return str(error)
    return ""


def _require_recent_driver() -> None:
    """cuda-bindings, and the NVRTC that it calls, need a driver of their own major version or a later one."""
    version, needed = _call("cuDriverGetVersion"), _driver().CUDA_VERSION // 1000
    if version // 1000 < needed:
        driver = f"driver {_FIRST_DRIVERS[needed]}" if needed in _FIRST_DRIVERS else f"one for CUDA {needed}"
        raise DeviceError(
            f"The NVIDIA driver is too old: it is for CUDA {version // 1000}.{version % 1000 // 10}, and "
            f"cuda-bindings is for CUDA {needed}. Install {driver} or later."
        )


class CudaDevice(Device):
    def __init__(self, index: int) -> None:
        _require_recent_driver()
        self._handle = handle = _call("cuDeviceGet", index)
        attribute = self._attribute
        target = target_named(f"sm{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}")
        model = _call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
        super().__init__(f"cuda:{index}", target, model, attribute("MULTIPROCESSOR_COUNT"))
        # The primary context is the one that PyTorch, CuPy and JAX use.
        self._context = _call("cuDevicePrimaryCtxRetain", handle)
        if target.has_tma:
            self.gpu.encode_tensor_map = _address_of(b"cuTensorMapEncodeTiled")
        functions = map(_address_of, _LAUNCH_FUNCTIONS)
        capture_info = _address_of(b"cuStreamGetCaptureInfo") if target.has_pdl else 0
        self.native_driver = struct("CudaDriver")(int(self._context), *functions, capture_info)

    def _attribute(self, name: str) -> int:
        key = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", key, self._handle))

    def properties(self) -> Properties:
        """The cost model does not read them: its figures were fitted at the target's clock and bandwidth."""
        version = _call("cuDriverGetVersion")
        return Properties(
            multiprocessors=self._attribute("MULTIPROCESSOR_COUNT"),
            dies=None,
            clock_khz=self._attribute("CLOCK_RATE"),
            memory_clock_khz=self._attribute("MEMORY_CLOCK_RATE"),
            memory_bus_bits=self._attribute("GLOBAL_MEMORY_BUS_WIDTH"),
            memory_bytes=int(_call("cuDeviceTotalMem", self._handle)),
            l2_bytes=self._attribute("L2_CACHE_SIZE"),
            shared_bytes=self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            is_integrated=bool(self._attribute("INTEGRATED")),
            runtime_version=f"CUDA {version // 1000}.{version % 1000 // 10}",
            driver_version=module_version("nvidia"),
        )

    @contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def in_context(self, work: Callable[..., None], *arguments: object) -> None:
        # On the path of every warm call, where asking costs less than pushing and popping.
        status, current = _driver().cuCtxGetCurrent()
        if not status and int(current) == int(self._context):
            return work(*arguments)
        with self._current():
            return work(*arguments)

    def load(self, instance: Instance, binary: Entry) -> list[Any]:
        limit = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self._current():
            module = _call("cuModuleLoadData", binary.data)
            functions = [_call("cuModuleGetFunction", module, entry.encode()) for entry in instance.entries]
            for function in functions:
                _call("cuFuncSetAttribute", function, limit, self.target.shared_bytes)
        return functions

    def launcher(self, functions: list[Any], launches: Sequence[Any]) -> Launcher:
        driver, launch_cuda = ctypes.addressof(self.native_driver), cuda_launch_function()
        calls = [(driver, int(functions[each.entry]), ctypes.addressof(each), i) for i, each in enumerate(launches)]

        def launch_here(stream: int, _kept: object = launches) -> None:
            for call in calls:
                if status := launch_cuda(*call, stream):
                    raise self.launch_failure(status)

        return partial(self.in_context, launch_here)

    def launch_failure(self, status: int) -> DeviceError:
        return _failure("cuLaunchKernelEx", _driver().CUresult(status))

    def ordinary_launcher(self, functions: list[Any], launch: Any) -> Launcher:
        parameter = ctypes.c_void_p(ctypes.addressof(launch.arguments))

        def launch_here(stream: int) -> None:
            geometry = *launch.grid, 1, launch.threads, 1, 1, launch.shared_bytes
            _call("cuLaunchKernel", functions[launch.entry], *geometry, stream, ctypes.addressof(parameter), 0)

        return partial(self.in_context, launch_here)

    def reserve(self, size: int) -> int:
        with self._current():
            return int(_call("cuMemAlloc", size))

    def release(self, address: int) -> None:
        # After a fault every call fails, and the fault has been reported where it arose.
        with suppress(DeviceError), self._current():
            _call("cuMemFree", address)

    def upload(self, address: int, host: Bytes) -> None:
        with self._current():
            _call("cuMemcpyHtoD", address, host.ctypes.data, host.size)

    def download(self, address: int, host: Bytes) -> None:
        with self._current():
            _call("cuMemcpyDtoH", host.ctypes.data, address, host.size)

    def synchronize(self, stream: int = 0) -> None:
        with self._current():
            _call("cuStreamSynchronize", stream)

    def new_stream(self) -> int:
        with self._current():
            return int(_call("cuStreamCreate", 0))

    def capture(self, work: Launcher, stream: int) -> Launcher:
        with self._current():
            _call("cuStreamBeginCapture", stream, _driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                work(stream)
            finally:
                graph = _call("cuStreamEndCapture", stream)
            executable = _call("cuGraphInstantiate", graph, 0)
            _call("cuGraphDestroy", graph)

        def replay(on: int) -> None:
            with self._current():
                _call("cuGraphLaunch", executable, on)

        weakref.finalize(replay, _call, "cuGraphExecDestroy", executable).atexit = False
        return replay

    def elapsed_microseconds(self, work: Launcher, stream: int) -> float:
        with self._current():
            start, stop = _call("cuEventCreate", 0), _call("cuEventCreate", 0)
            try:
                _call("cuEventRecord", start, stream)
                work(stream)
                _call("cuEventRecord", stop, stream)
                _call("cuEventSynchronize", stop)
                return 1000 * float(_call("cuEventElapsedTime", start, stop))
            finally:
                _call("cuEventDestroy", start)
                _call("cuEventDestroy", stop)
