"""An exported library as its users see it: through the prototypes and enums of its header."""

import ctypes
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ckgen.runtime.registry import open_device

_ARGUMENT_TYPES = {
    "ckgen_handle": ctypes.c_void_p,
    "ckgen_stride": ctypes.c_int64,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "uint32_t": ctypes.c_uint32,
}
_RESULT_TYPES = {"ckgen_status": ctypes.c_int, "bool": ctypes.c_bool, "const char*": ctypes.c_char_p}
_TYPE_NAMES = {"float16": "f16", "float32": "f32", "float64": "f64", "int8": "i8", "int32": "i32", "bfloat16": "bf16"}
_TYPE_NAMES |= {"float8_e4m3fnuz": "f8", "float8_e4m3fn": "f8e4m3", "uint8": "e8m0", "float8_e8m0fnu": "e8m0"}
OPERATIONS = {"N": 111, "T": 112, "C": 113}


class Export(NamedTuple):
    folder: Path
    device: str
    specs: Path | None  # with which Python chooses as the library does


@cache
def _load(folder):
    header = re.sub(r"/\*.*?\*/", "", (folder / "include/ckgen.h").read_text(), flags=re.DOTALL)
    library, parameters = ctypes.CDLL(str(folder / "lib/libckgen.so")), {}
    for result, name, listed in re.findall(
        r"^(ckgen_status|bool|const char\*) ckgen_(\w+)\((.*?)\);", header, re.M | re.S
    ):
        function, declared = getattr(library, f"ckgen_{name}"), [each.split() for each in listed.split(",")]
        function.restype = _RESULT_TYPES[result]
        function.argtypes = [
            ctypes.c_void_p if "*" in "".join(words) else _ARGUMENT_TYPES.get(words[0], ctypes.c_int32)
            for words in declared
        ]
        parameters[name] = [words[-1].removesuffix("[]").lower() for words in declared]
    return library, parameters, {name: int(value) for name, value in re.findall(r"ckgen_(\w+) = (\d+)", header)}


def column_major(array, pad=0):
    """A copy of a batch of matrices. What pads its columns is NaN, or -1."""
    batch, rows, columns = array.shape
    whole = np.full((batch, columns, rows + pad), -1 if array.dtype.kind == "i" else np.nan, array.dtype)
    view = whole[:, :, :rows].swapaxes(1, 2)
    view[...] = array
    return view


class OnDevice:
    """A copy of what `column_major` returns."""

    def __init__(self, device, view):
        self._device, self.host = device, view
        self._buffer = device.mirror(view.base.view("u1").ravel())
        self.address = self._buffer.address
        self.ld, self.stride = view.base.shape[2], view.base[0].size
        starts = self.address + view.itemsize * self.stride * np.arange(len(view), dtype="u8")
        self._pointers = device.mirror(starts.astype("u8").view("u1"))
        self.pointers = self._pointers.address

    def read(self):
        """Fails if the padding was written."""
        whole = self._device.read(self._buffer).view(self.host.dtype).reshape(self.host.base.shape)
        rows = self.host.shape[1]
        assert whole[:, :, rows:].tobytes() == self.host.base[:, :, rows:].tobytes()
        return whole[:, :, :rows].swapaxes(1, 2)


class Client:
    """A handle. Functions take their arguments by the header's names, in lower case, and statuses are names."""

    def __init__(self, export):
        self.device = open_device(export.device)
        self.library, self._parameters, self.enums = _load(export.folder)
        self._uploads = []  # arguments hold bare addresses
        self.handle = ctypes.c_void_p()
        assert self.call("create_handle", handle=ctypes.byref(self.handle)) == "success"

    def call(self, function, **values):
        values = {"handle": self.handle} | values
        arguments = [values[name] for name in self._parameters[function]]
        arguments = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
        status = getattr(self.library, f"ckgen_{function}")(*arguments)
        return self.library.ckgen_status_to_string(status).decode().removeprefix("ckgen_status_")

    def upload(self, array, pad=0):
        self._uploads.append(uploaded := OnDevice(self.device, column_major(array, pad)))
        self.device.synchronize()  # an upload may return before another stream can see it
        return uploaded

    def datatype(self, dtype):
        return self.enums[f"datatype_{_TYPE_NAMES[np.dtype(dtype).name]}_r"]

    def gemm_arguments(self, a, b, c, transposes="NN", alpha=1, beta=0, compute=None, d=None, by_pointers=False):
        compute = compute or c.host.dtype
        (batch, m, n), k = c.host.shape, a.host.shape[2 if transposes[0] == "N" else 1]
        values = {"transa": OPERATIONS[transposes[0]], "transb": OPERATIONS[transposes[1]], "m": m, "n": n, "k": k}
        values |= {"alpha": np.array(alpha, compute), "beta": np.array(beta, compute), "batch_count": batch}
        for name, each in zip("abcd", (a, b, c, d or c), strict=True):
            values |= {name: each.pointers if by_pointers else each.address}
            values |= {f"ld{name}": each.ld, f"stride_{name}": each.stride}
            values[f"{name}_type"] = self.datatype(each.host.dtype)
        return values | {"compute_type": self.datatype(compute), "algo": 0, "solution_index": 0, "flags": 0}

    def trsm_arguments(self, a, b, variant="LLNN", alpha=1, by_pointers=False):
        (side, uplo, trans, diag), (batch, m, n) = variant, b.host.shape
        values = {"side": 141 + (side == "R"), "uplo": 121 + (uplo == "L"), "diag": 131 + (diag == "U")}
        values |= {"transa": OPERATIONS[trans], "m": m, "n": n, "batch_count": batch}
        for name, each in zip("ab", (a, b), strict=True):
            values |= {name: each.pointers if by_pointers else each.address}
            values |= {f"ld{name}": each.ld, f"stride_{name}": each.stride}
        values |= {"alpha": np.array(alpha, b.host.dtype), "compute_type": self.datatype(b.host.dtype)}
        return values | {"inva": None, "inva_size": 0, "stride_inva": 0}

    def solutions(self, arguments, function="gemm_strided_batched_ex"):
        """Indices by name, in the library's order."""
        function, size = f"{function}_get_solutions", np.array(0, "i4")
        assert self.call(function, **arguments, list_array=None, list_size=size) == "success"
        indices = np.zeros(size, "i4")
        assert self.call(function, **arguments, list_array=indices, list_size=size) == "success"
        return {self.library.ckgen_solution_name(index).decode(): index for index in indices.tolist()}

    def workspace_for(self, function, arguments):
        size = np.array(0, "u8")
        assert self.call("start_device_memory_size_query") == "success"
        status = self.call(function, **arguments)
        assert self.call("stop_device_memory_size_query", size=size) == "success"
        return status, int(size)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.call("destroy_handle") == "success"
