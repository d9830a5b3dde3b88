"""A linear layer and what is fused after it, in eager mode and past PyTorch's dispatcher, with its gradients.

The custom ops cost several times `nn.Linear`'s host time. This route is taken where nothing would notice their lack.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import Parameter
from torch.utils._device import DeviceContext

from ckgen.arrays.torch_arrays import never_compiled
from ckgen.torch.gemm_op import autocast_type
from ckgen.torch.linear import linear as linear_op
from ckgen.torch.patching.column_sums import column_sums
from ckgen.torch.patching.products import INPUT_GRADIENT, WEIGHT_GRADIENT, Product, as_rows, objection_to

_core, _aten = torch._C, torch.ops.aten
_count_of_dispatch_modes, _count_of_function_modes = _core._len_torch_dispatch_stack, _core._len_torch_function_stack
_is_transformed, _is_tracing = _core._are_functorch_transforms_active, _core._is_tracing
_is_grad_enabled, _is_autocast_enabled = _core.is_grad_enabled, _core._is_any_autocast_enabled


class _Derivative(NamedTuple):
    pull_back: Callable[[Tensor, Tensor], Tensor]  # takes the result's gradient, and the activation's result or input
    takes_input: bool


def _silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        return _aten.silu_backward.default(gradient, x)
    logistic = x.sigmoid()  # PyTorch's kernel has no derivative of its own
    return gradient * logistic * (1 + x * (1 - logistic))


# Those that PyTorch differentiates in one kernel, so that a backward pass costs what the stock model's does.
_DERIVATIVES = {
    "relu({0})": _Derivative(partial(_aten.threshold_backward.default, threshold=0), False),
    "tanh({0})": _Derivative(_aten.tanh_backward.default, False),
    "sigmoid({0})": _Derivative(_aten.sigmoid_backward.default, False),
    "gelu({0})": _Derivative(_aten.gelu_backward.default, True),
    "gelu_tanh({0})": _Derivative(partial(_aten.gelu_backward.default, approximate="tanh"), True),
    "silu({0})": _Derivative(_silu_backward, True),
}


def has_gradients(formula: str) -> bool:
    return formula == "{0}" or formula in _DERIVATIVES


def has_function_mode() -> bool:
    """One that may replace `F.linear`, which a default device does not."""
    modes = map(_core._get_function_stack_at, range(_core._len_torch_function_stack()))
    return any(type(each) is not DeviceContext for each in modes)


def is_eager(tensors: Sequence[Any]) -> bool:
    """Whether they are plain tensors, and no mode, transform or trace is looking."""
    for each in tensors:
        if type(each) is not Tensor and type(each) is not Parameter:
            return False
    return not (
        _count_of_dispatch_modes()
        or _is_transformed()
        or forward_ad._current_level >= 0
        or _is_tracing()
        or (_count_of_function_modes() and has_function_mode())
    )


def autocast(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """As `F.linear` casts its input, weight and bias."""
    narrow = autocast_type(tensors[0], tensors[1])
    return [each.to(narrow) for each in tensors] if narrow else tensors


class Kernel:
    """`formula` has `{0}` for a linear layer's result, and `{1}` for that of a second layer with the same input."""

    def __init__(self, formula: str, has_bias: tuple[bool, ...]) -> None:
        biases = iter(("d0", "d1"))
        sums = [f"{acc} + {next(biases)}" if has else acc for acc, has in zip(("acc", "acc2"), has_bias, strict=False)]
        epilogue = formula.format(*(f"({each})" for each in sums))
        self.derivative = derivative = _DERIVATIVES.get(formula)
        self.has_gradients = has_gradients(formula)
        self.product = self.recorded = Product(None if epilogue == "(acc)" else epilogue, transposes_b=True)
        if derivative and derivative.takes_input:
            self.recorded = Product(f"{epilogue}, {sums[0]}", transposes_b=True)

    def run(self, tensors: Sequence[Tensor]) -> Tensor | None:
        """Of the input, the weights and the biases, which pass `is_eager`. None if it has no gradients to give."""
        if _is_autocast_enabled():
            tensors = autocast(tensors)
        if _is_grad_enabled():
            for each in tensors:
                if each.requires_grad:
                    return _record(self, *tensors)[0] if self.has_gradients else None
        return (self.product.replay(tensors) or self.product.checked(tensors))[0]


kernel_for = cache(Kernel)


def _needs_the_dispatcher(gradient: Tensor) -> bool:
    """Whether its values are not simply its memory. The derivative of `sgn`, for one, is a zero that has none."""
    return bool(gradient._is_zerotensor() or gradient.is_neg() or _core._functorch.is_legacy_batchedtensor(gradient))


def _visible_product(x: Tensor, weight: Tensor) -> Tensor:
    if objection_to("", x) or _core._functorch.is_legacy_batchedtensor(x):
        return nn.functional.linear(x, weight)
    return linear_op(x, weight, None, None)


def _visible_gradients(gradient: Tensor, x: Tensor, weight: Tensor, needs: Sequence[bool]) -> tuple[Tensor | None, ...]:
    """For a backward pass that is itself differentiated, mapped or counted."""
    of_x = _visible_product(gradient, weight.T) if needs[1] else None
    of_weight = _visible_product(as_rows(gradient).T, as_rows(x).T) if needs[2] else None
    # Autograd sums a gradient down to its tensor's shape, so the bias's is the result's own.
    return (None, of_x, of_weight, gradient if needs[-1] else None)[: len(needs)]


class CkgenLinear(torch.autograd.Function):  # type: ignore[misc]
    """An activation's input is a second output, so that a second derivative reaches the layer through it."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, *tensors: Tensor) -> tuple[Tensor, ...]:
        product, needs, kept = kernel.recorded, ctx.needs_input_grad, None
        outputs = product.replay(tensors) or product.checked(tensors)
        if kernel.derivative:
            ctx.derivative, kept = kernel.derivative, outputs[-1]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(tensors[0] if needs[2] else None, tensors[1] if needs[1] else None, kept)
        return outputs

    @staticmethod
    @never_compiled
    def backward(ctx: Any, gradient: Tensor | None, of_input: Tensor | None = None) -> tuple[Tensor | None, ...]:
        (x, weight, kept), needs = ctx.saved_tensors, ctx.needs_input_grad
        if kept is not None and gradient is not None:
            gradient = ctx.derivative.pull_back(gradient.to_dense() if gradient.is_sparse else gradient, kept)
        if of_input is not None:
            gradient = of_input if gradient is None else gradient + of_input
        if gradient is None:
            return (None,) * len(needs)
        # A replay vouches that the gradient is plain and contiguous, which takes longer to ask.
        if not (of_x := needs[1] and not _is_grad_enabled() and INPUT_GRADIENT.replay((gradient, weight))):
            gradient = gradient.to_dense() if gradient.is_sparse else gradient
            if _is_grad_enabled() or not is_eager((gradient,)) or _needs_the_dispatcher(gradient):
                return _visible_gradients(gradient, x, weight, needs)
            gradient = gradient.contiguous()
            of_x = INPUT_GRADIENT.run((gradient, weight)) if needs[1] else (None,)
        of_weight = WEIGHT_GRADIENT.run((gradient, x))[0] if needs[2] else None
        if len(needs) == 3:
            return None, of_x[0], of_weight
        return None, of_x[0], of_weight, column_sums(gradient) if needs[3] else None


# `Function.apply` only prepares for the transforms that `is_eager` rules out.
_record = super(torch.autograd.Function, CkgenLinear).apply
