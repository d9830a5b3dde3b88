"""PyTorch's tensors as arrays. PyTorch is not imported here: whoever holds a tensor has imported it already."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from ckgen.arrays.numpy_arrays import Library, no_room, not_its_memory, overrides
from ckgen.arrays.views import HOST, Form, View
from ckgen.errors import Error
from ckgen.runtime.device import ALIGNMENT

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_USE_OUR_OPS = "Use ckgen.torch, whose ops PyTorch can see into."
_SUBCLASS_REMEDY = "Pass a plain tensor that holds its values. To trace a model, use ckgen.torch."


def never_compiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`torch.compile` would rewrite ckgen's own Python, and free memory whose address a launch has yet to use."""
    hidden: Any = None
    is_traced: Any = None
    frame_hook: Any = None

    @wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        nonlocal hidden, is_traced, frame_hook
        if hidden is None:
            if "torch._dynamo" not in sys.modules:
                return function(*arguments, **options)
            torch = sys.modules["torch"]
            # An older PyTorch lacks these, and then always hides.
            is_traced = getattr(torch.compiler, "is_dynamo_compiling", object)
            frame_hook = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", object)
            hidden = torch._disable_dynamo(function)
        # Hiding takes a microsecond, and is needed only within a compiled function.
        if not is_traced() and frame_hook() is None:
            return function(*arguments, **options)
        return hidden(*arguments, **options)  # type: ignore[no-any-return]

    return call


@lru_cache(maxsize=4096)
def _form_and_span(dtype: Any, shape: Any, strides: tuple[int, ...], place: str, skew: int) -> tuple[Form, int]:
    """The span is in bytes. A tensor's strides are never negative."""
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    name = str(dtype).removeprefix("torch.")
    # NumPy has no name for a pair of fp4 in a byte.
    form = Form("uint8" if name == "float4_e2m1fn_x2" else name, tuple(shape), strides, place, skew)
    return form, (last + 1) * dtype.itemsize if form.size else 0


@cache
def _end_of_history() -> Any:
    """A step for an overwritten tensor, whose history would go on describing its old values."""

    class OverwrittenByCkgen(sys.modules["torch"].autograd.Function):  # type: ignore[misc, name-defined]
        @staticmethod
        def forward(ctx: Any, tensor: Any) -> Any:
            ctx.ends_history = True
            ctx.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(_ctx: Any, _gradient: Any) -> None:
            raise Error(f"A gradient passes through a tensor that ckgen overwrote with no record. {_USE_OUR_OPS}")

    return OverwrittenByCkgen


def runtime_of(torch: Any) -> str:
    """PyTorch's ROCm build calls its devices "cuda" too."""
    return "hip" if torch.version.hip else "cuda"


class _Torch(Library):
    has_streams = True

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.forward_ad, self.increment_version = torch.autograd.forward_ad, torch.autograd.graph.increment_version
        self.runtime = runtime_of(torch)

    def view(self, array: Any, name: str) -> View:
        if array.is_cuda:
            place = f"{self.runtime}:{array.get_device()}"
        elif array.is_cpu:
            place = HOST
        else:
            raise Error(f"{name} is on the device {array.device}. Move it to a GPU or to the CPU.")
        if array.is_neg():
            raise Error(f"{name} is a lazily negated view, whose memory has the other sign. Pass its resolve_neg().")
        try:
            address, storage = array.data_ptr(), array.untyped_storage()
            start = storage.data_ptr()
            form, span = _form_and_span(array.dtype, array.shape, array.stride(), place, address % ALIGNMENT)
        except RuntimeError:
            raise self._lack_of_memory(array, name) from None
        # The storage's address tells, since a slice of a tensor with no memory has its offset as its own.
        if span and (not start or address + span > start + storage.nbytes()):
            raise self._lack_of_memory(array, name)
        if self.forward_ad._current_level >= 0 and self._has_tangent(array):
            raise Error(f"{name} is a dual tensor, whose tangent would be lost. {_USE_OUR_OPS}")
        return View(address, form, array)

    def _has_tangent(self, array: Any) -> bool:
        core = self.torch._C
        # Tangents cannot be asked for where autograd is out of reach, as inside a custom op.
        if array.is_inference() or core._dispatch_tls_is_dispatch_key_excluded(core.DispatchKey.AutogradFunctionality):
            return False
        return self.forward_ad.unpack_dual(array).tangent is not None

    def _lack_of_memory(self, array: Any, name: str) -> Error:
        torch, functorch = self.torch, self.torch._C._functorch
        if array.is_nested:
            return Error(f"{name} is a nested tensor. Pad it, or pass its parts one by one.")
        if array.layout != torch.strided:
            return Error(f"{name} is no dense tensor: its layout is {array.layout}. Pass its to_dense().")
        if array.is_quantized:
            return not_its_memory(name, "a quantized tensor", "Pass its dequantize().")
        if torch._is_functional_tensor(array):
            return not_its_memory(name, "a functional tensor", _USE_OUR_OPS)
        if functorch.is_batchedtensor(array) or functorch.is_legacy_batchedtensor(array):
            return not_its_memory(name, "a tensor under vmap", "Pass the whole batch, or use ckgen.torch.")
        if functorch.is_functorch_wrapped_tensor(array):
            return not_its_memory(name, "a tensor under grad or jvp", _USE_OUR_OPS)
        if array._is_zerotensor():
            return not_its_memory(name, "a ZeroTensor", "Pass its clone().")
        return Error(f"{name} reaches past its storage, which was freed or shrunk. Give it its memory back first.")

    def _require_untraced(self) -> None:
        """A trace would record the result's allocation, and not the launch that fills it."""
        core = self.torch._C
        if core._is_tracing() or (
            core._len_torch_dispatch_stack() and core._get_dispatch_mode(core._TorchDispatchModeKey.PROXY)
        ):
            raise Error(f"PyTorch is tracing this call, and its graph would lack the kernel. {_USE_OUR_OPS}")

    def output_view(self, array: Any, name: str) -> View:
        self._require_untraced()
        return self.view(array, name)

    def mark_written(self, array: Any) -> None:
        """A backward pass that saved the old values will raise, as after any op in place."""
        if not array.is_inference():
            self.increment_version(array)
        if array.requires_grad and self.torch.is_grad_enabled():
            whole = array if array._base is None else array._base
            if whole.grad_fn and not hasattr(whole.grad_fn, "ends_history"):
                _end_of_history().apply(whole)

    def state(self, array: Any) -> object:
        # One element on the CPU may have been read as a number, and a tensor can gain a tangent in place.
        if (array.is_cpu and array.numel() == 1) or self.forward_ad._current_level >= 0:
            return object()
        return array.data_ptr(), array.shape, array.stride(), array.dtype

    def empty(self, like: View, shape: tuple[int, ...], type_name: str) -> Any:
        self._require_untraced()
        try:
            return like.array.new_empty(shape, dtype=getattr(self.torch, type_name))
        except RuntimeError as error:
            raise no_room(like, shape, type_name) from error

    def stream(self, like: View) -> int:
        # The public torch.cuda.current_stream() alone takes a third of a warm call.
        return self.torch._C._cuda_getCurrentRawStream(like.array.get_device())  # type: ignore[no-any-return]


class _Intercepting(_Torch):
    """A subclass with a `__torch_function__` of its own. Most only carry labels, and pass their memory on as it is."""

    def view(self, array: Any, name: str) -> View:
        kind, is_passed_on = type(array), False
        # What the subclass hands to a function that it does not know is what it takes its value to be.
        with suppress(Exception):
            is_passed_on = kind.__torch_function__(self._address, (kind,), (array,), {}) == self._address(array)
        if not is_passed_on:
            raise not_its_memory(name, f"a {kind.__name__}", _SUBCLASS_REMEDY)
        return super().view(array, name)

    def _address(self, array: Any) -> int:
        with self.torch._C.DisableTorchFunctionSubclass():
            return array.data_ptr()  # type: ignore[no-any-return]


def torch_library(kind: type, name: str) -> Library:
    """For a subclass of `torch.Tensor`."""
    torch = sys.modules["torch"]
    if overrides(kind, torch.Tensor, "__torch_dispatch__"):
        raise not_its_memory(name, f"a {kind.__name__}", _SUBCLASS_REMEDY)
    intercepts = all(overrides(kind, base, "__torch_function__") for base in (torch.Tensor, torch.nn.Parameter))
    return _Intercepting() if intercepts else _Torch()
