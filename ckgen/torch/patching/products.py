"""A linear layer's products on plain tensors. A warm one makes no view, since each costs as much as an allocation."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from ckgen.arrays.torch_arrays import never_compiled
from ckgen.dispatch.warm import WarmCalls
from ckgen.errors import Unsupported
from ckgen.ops.gemm.api import caller_for_models
from ckgen.spec.epilogue import parse_epilogue
from ckgen.torch.operands import FLOATS, allows_tf32, with_unit_stride

_TRACEABLE_TYPES = (Tensor, nn.Parameter, FakeTensor, FunctionalTensor)
_WARM = WarmCalls()
_is_deterministic = torch._C._get_deterministic_algorithms


def objection_to(name: str, tensor: Any) -> str:
    """Why ckgen cannot take it, if it cannot."""
    if type(tensor) not in _TRACEABLE_TYPES:
        return f"{name} is a {type(tensor).__name__}"
    if tensor.is_nested or tensor.layout != torch.strided:
        return f"{name} is {'nested' if tensor.is_nested else 'sparse'}"
    if tensor.device.type not in ("cpu", "cuda"):
        return f"{name} is on the device {tensor.device.type}"
    if tensor.ndim == 0:
        return f"{name} has no axis"
    return "" if tensor.dtype in FLOATS else f"{name} is {tensor.dtype}"


def as_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(prod(tensor.shape[:-1]), tensor.shape[-1])


def _readable(tensor: Tensor) -> Tensor:
    """Itself, if its rows are a matrix that a kernel can read in place."""
    return with_unit_stride(tensor) if tensor.ndim == 2 else tensor.contiguous()


@dataclass(frozen=True, eq=False)
class Product:
    """Its tensors are a, b, b2 if the epilogue has `acc2`, and the biases. The leading axes of each are its rows."""

    epilogue: str | None = None
    transposes_a: bool = False
    transposes_b: bool = False

    def replay(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...] | None:
        """If tensors like these have run before, and no mode or transform is looking."""
        tf32 = tensors[0].dtype is torch.float32 and allows_tf32(tensors[0])
        return _WARM.run((self, tf32, _is_deterministic()), tensors)

    def run(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.replay(tensors) or self.checked(tensors)

    @never_compiled
    def checked(self, given: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if any(objection_to("", each) or each.dtype != given[0].dtype for each in given):
            raise Unsupported("The tensors are not all dense, and of one floating-point type.")
        tf32, graph, tensors = allows_tf32(given[0]), parse_epilogue(self.epilogue or "acc"), [*map(_readable, given)]
        if replayed := self.replay(tensors):
            return replayed
        first, d = tensors[0], tensors[1 + graph.products :]
        if any(each.ndim != 1 for each in d):  # it would broadcast against the rows, and not the input's own axes
            raise Unsupported("A bias is no vector.")
        a, b, *b2 = (
            as_rows(each).T if (self.transposes_b if index else self.transposes_a) else as_rows(each)
            for index, each in enumerate(tensors[: 1 + graph.products])
        )
        shape = *(a if self.transposes_a else first).shape[:-1], b.shape[1]
        # Autograd would forbid changing a Function's output in place if it were a view.
        outputs = tuple(first.new_empty(shape) for _ in graph.outputs)
        c = [*map(as_rows, outputs)]
        caller, options = caller_for_models(), (None, self.epilogue, tf32, None, None, "auto")
        dispatch, _ = caller.checked(a, b, c if len(c) > 1 else c[0], b2[0] if b2 else None, 1, 0, d, None, options)
        _WARM.remember((self, tf32, _is_deterministic()), tensors, dispatch, outputs)
        return outputs


INPUT_GRADIENT = Product()  # of the output's gradient and the weight
WEIGHT_GRADIENT = Product(transposes_a=True)  # of the output's gradient and the input
