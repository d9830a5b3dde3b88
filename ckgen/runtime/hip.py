"""AMD GPUs, through hip-python 6 to 10. docs/amd-hardware.md lists what this assumes of HIP."""

import ctypes
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ckgen.compile.cache import Entry
from ckgen.errors import DeviceError, Error
from ckgen.hardware.targets import target_named
from ckgen.once import once
from ckgen.runtime.device import Bytes, Device, Launcher, Properties, module_version
from ckgen.runtime.loading import import_failure, library_failure
from ckgen.runtime.planner import reported_gpu
from ckgen.spec.instance import Instance

_PARAM_BUFFER_POINTER, _PARAM_BUFFER_SIZE, _PARAM_END = 1, 2, 3
_FIRST_VERSION_WITH_XCCS = 70_000_000
_REFUSED_CODE = " Build with this ROCm's own compiler (CKGEN_COMPILER=hipcc)."
_REMEDIES = {
    "hipErrorOutOfMemory": " Free device memory, or use a smaller problem.",
    "hipErrorInvalidImage": _REFUSED_CODE,
    "hipErrorNoBinaryForGpu": _REFUSED_CODE,
}


@contextmanager
def _rocm_path_of_loaded_runtime() -> Iterator[None]:
    """PyTorch's wheel brings its own HIP runtime, and its streams mean nothing to a second copy.

    hip-python 10 opens the one under ROCM_PATH at its first call. Earlier versions open it by name, and so share it.
    """
    loaded = re.search(r" (/.*)/lib/libamdhip64\.so", Path("/proc/self/maps").read_text(errors="surrogateescape"))
    previous = os.environ.get("ROCM_PATH")
    if loaded:
        os.environ["ROCM_PATH"] = loaded[1]
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop("ROCM_PATH", None)
        else:
            os.environ["ROCM_PATH"] = previous


@once
def _hip() -> Any:
    from hip import hip

    with _rocm_path_of_loaded_runtime():
        hip.hipGetDeviceCount()
    return hip


def _failure(function: str, status: Any) -> DeviceError:
    _hip().hipGetLastError()  # from ROCm 7 it stays until it is read, and PyTorch would take it for its own
    return DeviceError(f"{function} failed: {status.name}.{_REMEDIES.get(status.name, '')}")


def _call(function: str, *arguments: object) -> Any:
    status, *results = getattr(_hip(), function)(*arguments)
    if status:
        raise _failure(function, status)
    return results[0] if results else None


def _discard(function: str, resource: object) -> None:
    # After a fault every call fails, and the fault has been reported where it arose.
    with suppress(DeviceError):
        _call(function, resource)


def device_count() -> int:
    """Raises an Error that says why, if there is none: a DeviceError if the runtime is there but broken."""
    try:
        status, count = _hip().hipGetDeviceCount()
    except ImportError as error:
        raise import_failure(error, "hip-python", ("hip",), "hip-python") from None
    except (RuntimeError, OSError) as error:
        # hip-python ends its message with the loader's, printed as bytes.
        cause = re.sub(r".*: b'(.*)'$", r"\1", str(error))
        remedy = "install ROCm, and put its lib folder on LD_LIBRARY_PATH"
        raise library_failure(cause, "the HIP runtime", "libamdhip64.so", remedy) from None
    if status.name == "hipErrorNoDevice":
        raise Error(f"HIP finds no GPU, with {status.name} (see rocminfo and HIP_VISIBLE_DEVICES)")
    if status:
        raise _failure("hipGetDeviceCount", status)
    return int(count)


def _device_prop(index: int) -> Any:
    try:
        return _call("hipGetDeviceProperties", index)
    except TypeError:
        # hip-python 6 and 7 fill the caller's struct.
        properties = _hip().hipDeviceProp_t()
        _call("hipGetDeviceProperties", properties, index)
        return properties


def _text(value: bytes | str) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")


def _count_dies(index: int, version: int) -> int | None:
    """An older runtime is not asked, as its refusal would replace the program's last error."""
    attribute = getattr(_hip().hipDeviceAttribute_t, "hipDeviceAttributeNumberOfXccs", None)  # hip-python 7 has it
    if attribute is None or version < _FIRST_VERSION_WITH_XCCS:
        return None
    status, dies = _hip().hipDeviceGetAttribute(attribute, index)
    if status:
        _hip().hipGetLastError()  # or PyTorch's next check would meet it
        return None
    return int(dies)


class HipDevice(Device):
    def __init__(self, index: int) -> None:
        self.index = index
        try:
            found = _device_prop(index)
        except RuntimeError:
            raise Error("The HIP runtime is too old to describe its GPUs. Install ROCm 6 or later.") from None
        target, version = target_named(_text(found.gcnArchName)), _call("hipRuntimeGetVersion")
        self._properties = Properties(
            multiprocessors=found.multiProcessorCount,
            dies=_count_dies(index, version),
            clock_khz=found.clockRate,
            memory_clock_khz=found.memoryClockRate,
            memory_bus_bits=found.memoryBusWidth,
            memory_bytes=found.totalGlobalMem,
            l2_bytes=found.l2CacheSize,
            shared_bytes=found.sharedMemPerBlock,
            is_integrated=bool(found.integrated),
            runtime_version=f"HIP {version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}",
            driver_version=module_version("amdgpu"),  # hipDriverGetVersion only repeats the runtime's
        )
        gpu = reported_gpu(target, self._properties)
        # The name is empty where the system's table of product names lacks this GPU.
        super().__init__(f"hip:{index}", target, _text(found.name) or target.name, gpu.compute_units)
        self.gpu = gpu

    def properties(self) -> Properties:
        return self._properties

    @contextmanager
    def _current(self) -> Iterator[None]:
        previous = _call("hipGetDevice")
        _call("hipSetDevice", self.index)
        try:
            yield
        finally:
            _call("hipSetDevice", previous)

    def load(self, instance: Instance, binary: Entry) -> list[Any]:
        with self._current():
            module = _call("hipModuleLoadData", binary.data)
            # HIP may read the image again later, so each function keeps it alive.
            return [(_call("hipModuleGetFunction", module, entry.encode()), binary) for entry in instance.entries]

    def launcher(self, functions: list[Any], launches: Sequence[Any]) -> Launcher:
        launch_kernel, current_device = _hip().hipModuleLaunchKernel, _hip().hipGetDevice
        sizes = [ctypes.c_size_t(launch.argument_bytes) for launch in launches]
        extras = [
            (ctypes.c_void_p * 5)(
                _PARAM_BUFFER_POINTER,
                ctypes.addressof(launch.arguments),
                _PARAM_BUFFER_SIZE,
                ctypes.addressof(size),
                _PARAM_END,
            )
            for launch, size in zip(launches, sizes, strict=True)
        ]

        def launch_here(stream: int) -> None:
            for launch, size, extra in zip(launches, sizes, extras, strict=True):
                size.value = launch.argument_bytes
                # AMD kernels declare their shared memory statically, so none is asked for here.
                geometry = *launch.grid, 1, launch.threads, 1, 1, 0
                function = functions[launch.entry][0]
                if status := launch_kernel(function, *geometry, stream, None, ctypes.addressof(extra))[0]:
                    raise _failure("hipModuleLaunchKernel", status)

        def launch_all(stream: int) -> None:
            if current_device() == (0, self.index):
                return launch_here(stream)
            with self._current():
                return launch_here(stream)

        return launch_all

    def reserve(self, size: int) -> int:
        with self._current():
            # The DeviceArray that this returns does not own the memory.
            return int(_call("hipMalloc", size))

    def release(self, address: int) -> None:
        _discard("hipFree", address)

    def upload(self, address: int, host: Bytes) -> None:
        with self._current():
            _call("hipMemcpyHtoD", address, host.ctypes.data, host.size)

    def download(self, address: int, host: Bytes) -> None:
        with self._current():
            _call("hipMemcpyDtoH", host.ctypes.data, address, host.size)

    def synchronize(self, stream: int = 0) -> None:
        with self._current():
            _call("hipStreamSynchronize", stream)

    def new_stream(self) -> int:
        with self._current():
            return int(_call("hipStreamCreate"))

    def capture(self, work: Launcher, stream: int) -> Launcher:
        with self._current():
            _call("hipStreamBeginCapture", stream, _hip().hipStreamCaptureMode.hipStreamCaptureModeRelaxed)
            try:
                work(stream)
            finally:
                graph = _call("hipStreamEndCapture", stream)
            executable = _call("hipGraphInstantiateWithFlags", graph, 0)
            _call("hipGraphDestroy", graph)

        def replay(on: int) -> None:
            with self._current():
                _call("hipGraphLaunch", executable, on)

        weakref.finalize(replay, _discard, "hipGraphExecDestroy", executable).atexit = False
        return replay

    def elapsed_microseconds(self, work: Launcher, stream: int) -> float:
        with self._current():
            start, stop = _call("hipEventCreate"), _call("hipEventCreate")
            try:
                _call("hipEventRecord", start, stream)
                work(stream)
                _call("hipEventRecord", stop, stream)
                _call("hipEventSynchronize", stop)
                return 1000 * float(_call("hipEventElapsedTime", start, stop))
            finally:
                _discard("hipEventDestroy", start)
                _discard("hipEventDestroy", stop)
