"""An epilogue in PyTorch's own ops, which differentiate it, and the values that its derivatives need."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from ckgen.spec.epilogue import ACCUMULATORS, Epilogue, Operator
from ckgen.spec.epilogue.operators import OPERATORS

IN_TORCH = {name: partial(attrgetter(row.in_torch)(torch), **row.torch_keywords) for name, row in OPERATORS.items()}
STORED = "stored"  # among the inputs, the name of an output that stands in for an accumulator


class _Dependence(NamedTuple):
    of_value: frozenset[str] = frozenset()  # the inputs that a node depends on
    of_derivatives: frozenset[str] = frozenset()


def _dependence(operator: Operator, *arguments: _Dependence) -> _Dependence:
    of_value, of_derivatives = (frozenset().union(*each) for each in zip(*arguments, strict=True))
    factors = {"*": arguments, "/": arguments[1:]}.get(operator.name, ())
    is_linear = operator.name in ("+", "-", "unary -") or any(not each.of_value for each in factors)
    return _Dependence(of_value, of_derivatives if is_linear else of_value)


@lru_cache(maxsize=1024)
def needed_accumulators(epilogue: Epilogue, stored: int | None = None) -> tuple[str, ...]:
    """Those whose values its derivatives depend on, if the output of the index `stored` is at hand."""
    inputs = {name: _Dependence(frozenset([name])) for name in (*epilogue.inputs, STORED)}
    known = {} if stored is None else {stored: inputs[STORED]}
    outputs = epilogue.evaluate(inputs, lambda _: _Dependence(), _dependence, known)
    return tuple(name for name in ACCUMULATORS if any(name in each.of_derivatives for each in outputs))


def output_to_store(epilogue: Epilogue, outputs: Sequence[Tensor]) -> int | None:
    """One that spares the derivatives a product: a sum such as `acc + d0`, in a type that does not saturate."""
    for index, (output, addends) in enumerate(zip(outputs, epilogue.addends, strict=True)):
        is_faithful = addends and output.is_floating_point() and output.dtype.itemsize > 1
        if is_faithful and needed_accumulators(epilogue, index) != needed_accumulators(epilogue):
            return index
    return None


def apply_epilogue(epilogue: Epilogue, inputs: Mapping[str, Tensor], stored: int | None) -> list[Tensor]:
    acc = inputs["acc"]
    outputs = epilogue.evaluate(
        inputs,
        lambda constant: acc.new_full((), constant),
        lambda operator, *arguments: IN_TORCH[operator.name](*arguments),
        {} if stored is None else {stored: inputs[STORED]},
    )
    return [output.expand_as(acc) for output in outputs]


def as_stored(values: Tensor, dtype: torch.dtype) -> Tensor:
    """As a kernel stores them: fp8 and integers saturate."""
    if dtype.is_floating_point and dtype.itemsize > 1:
        return values.to(dtype)
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return (values if dtype.is_floating_point else values.double().round()).clamp(limits.min, limits.max).to(dtype)


def pulled_back(
    function: Callable[[dict[str, Tensor]], list[Tensor]], inputs: dict[str, Tensor], gradients: list[Tensor]
) -> dict[str, Tensor]:
    """The gradients of `inputs`. `torch.func.vjp` refuses to run where saved tensors have hooks, as in a checkpoint."""
    if torch._C._are_functorch_transforms_active() or torch.is_inference_mode_enabled():
        return dict(torch.func.vjp(function, inputs)[1](gradients)[0])
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad():
        # Through views, so that each input counts alone, though one may have been computed from another.
        own = {name: each.view_as(each).requires_grad_() for name, each in inputs.items()}
        pairs = [pair for pair in zip(function(own), gradients, strict=True) if pair[0].requires_grad]
    if not pairs:
        return {name: torch.zeros_like(each) for name, each in inputs.items()}
    outputs, weights = zip(*pairs, strict=True)
    found = torch.autograd.grad(outputs, list(own.values()), weights, create_graph=is_recorded, materialize_grads=True)
    return dict(zip(own, found, strict=True))
