"""Reads a device array's description through DLPack. It serves CUDA and ROCm alike."""

import ctypes
from math import prod
from typing import Any

from ckgen.arrays.views import Form, View
from ckgen.errors import Error
from ckgen.runtime.device import ALIGNMENT

RUNTIMES = {2: "cuda", 10: "hip", 13: "cuda"}  # by DLDeviceType
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_FP8 = {10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}
_FP8 |= {14: "float8_e8m0fnu"}
_TWO_FP4 = 17, 4, 2  # its code, bits and lanes
_READ_ONLY = 1  # in a versioned export's flags
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _export(array: Any, stream: int) -> Any:
    try:
        # A copy would be freed with the capsule, before the launch.
        return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(stream=stream)


def _type_name(tensor: _Tensor, name: str) -> str:
    if (tensor.code, tensor.bits, tensor.lanes) == _TWO_FP4:
        return "uint8"
    if tensor.lanes != 1:
        raise Error(f"{name} has elements that are vectors of {tensor.lanes}. View it as single numbers.")
    return _FP8.get(tensor.code) or f"{_KINDS.get(tensor.code, 'unknown')}{tensor.bits}"


def view_through_dlpack(array: Any, name: str, is_written: bool) -> View:
    """The producer orders its pending work on the array before the default stream."""
    runtime = RUNTIMES[array.__dlpack_device__()[0]]
    # DLPack calls CUDA's default stream 1, and ROCm's 0.
    capsule = _export(array, stream=int(runtime == "cuda"))
    if _capsule_name(capsule) == b"dltensor":
        tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    else:
        versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        if is_written and versioned.flags & _READ_ONLY:
            raise Error(f"{name} is read-only. Pass an array that can be written.")
        tensor = versioned.tensor
    type_name = _type_name(tensor, name)
    shape = tuple(tensor.shape[: tensor.ndim])
    packed = (prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = tuple(tensor.strides[: tensor.ndim] if tensor.strides else packed)
    address = tensor.data + tensor.byte_offset
    return View(address, Form(type_name, shape, strides, f"{runtime}:{tensor.device_id}", address % ALIGNMENT), array)
