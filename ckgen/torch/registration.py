"""Defines a custom op that has derivatives in both modes.

`torch.library.custom_op` takes no rule for forward mode, and silently drops tangents. An `autograd.Function` around
the op would be missing from an exported graph, and its `jvp` would break `torch.compile`'s. So the rules are the op's
own Autograd kernel, as for a built-in op: `torch.func` enters that kernel once for each of its nested transforms.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled

from ckgen.errors import Unsupported

Inputs = tuple[Any, ...]  # an op's arguments, or their tangents, or whether each needs a gradient
_library = torch.library.Library("ckgen", "DEF")


def _flat(inputs: Sequence[Any]) -> list[Any]:
    """Autograd does not look into a list of tensors."""
    items = []
    for each in inputs:
        if type(each) is list:
            items += each
        else:
            items.append(each)
    return items


def _nested(items: Sequence[Any], like: Inputs) -> Inputs:
    rest = iter(items)
    return tuple([next(rest) for _ in each] if type(each) is list else next(rest) for each in like)


def _map_tensors(change: Callable[[Any], Any], values: Inputs) -> Inputs:
    return _nested([change(each) if isinstance(each, Tensor) else each for each in _flat(values)], values)


def _primal(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_inference() else torch._unpack_dual(tensor, 0).primal


def dual_of(primal: Any, tangent: Tensor | None) -> Any:
    """For a rule that has PyTorch's own ops carry the tangents."""
    return primal if tangent is None else torch._make_dual(primal.contiguous(), tangent, 0)


def tangents_of(outputs: Sequence[Tensor]) -> tuple[Tensor | None, ...]:
    dots = (torch._unpack_dual(each, 0).tangent for each in outputs)
    return tuple(
        torch.zeros_like(each) if dot is None and each.is_floating_point() else dot
        for each, dot in zip(outputs, dots, strict=True)
    )


def _refuse(_of_output: Tensor, _input: Tensor, reason: str) -> NoReturn:
    raise Unsupported(reason)


_library.define(
    "refuse_gradient(Tensor of_output, Tensor input, str reason) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
_library.impl("refuse_gradient", torch._disable_dynamo(_refuse), "CompositeExplicitAutograd")
torch.library.register_fake("ckgen::refuse_gradient", lambda _, like, __: torch.empty_like(like), lib=_library)


def refused_gradients(reason: str, inputs: Inputs, gradient: Any, needs: Inputs) -> Inputs:
    """Each raises when it is computed, and not when it is traced: a compiled backward pass may never run."""
    of_output = next(each for each in (gradient if type(gradient) is tuple else [gradient]) if each is not None)
    pairs = zip(_flat(inputs), _flat(needs), strict=True)
    refuse = torch.ops.ckgen.refuse_gradient
    return _nested([refuse(of_output, each, reason) if is_needed else None for each, is_needed in pairs], needs)


class _Call:
    """One entry into the Autograd kernel. A Function switches both modes off, so they are noted before it starts."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.output = inputs, None
        self.records_backward = torch.is_grad_enabled()
        self.is_transformed = torch._C._are_functorch_transforms_active()
        self.records_forward = self.is_transformed and torch._C._is_fwd_grad_enabled()

    def run(self, op: Callable[..., Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            if not self.is_transformed:
                return op(*self.inputs)
            # The transforms further out have yet to see the op.
            with torch.set_grad_enabled(self.records_backward), _set_fwd_grad_enabled(self.records_forward):
                return op(*self.inputs)


def define_op(
    schema: str,
    run: Callable[..., Any],
    shape: Callable[..., Any],
    kept: Callable[[Inputs, Any], Inputs],
    gradients: Callable[[Inputs, Any, Inputs], Inputs],
    tangent: Callable[[Inputs, Inputs], Any],
    for_backward: Callable[..., Any] = lambda *inputs: None,
) -> Callable[..., Any]:
    """`kept(inputs, output)` picks what the two rules take first. An output is a tensor, or a tuple of them.

    `gradients` then takes the output's gradient and which inputs need one. `tangent` takes the inputs' tangents, of
    which any may be None. Where a backward pass is recorded, `for_backward` may give the output by other ops.
    """
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    op: Callable[..., Any] = getattr(torch.ops.ckgen, name).default

    def forward(ctx: Any, call: _Call, *_items: Any) -> Any:
        ctx.set_materialize_grads(False)
        ctx.call = call
        call.output = output = call.run(op)
        if call.records_backward and any(ctx.needs_input_grad):
            values = kept(call.inputs, output)
            ctx.save_for_backward(*(each for each in _flat(values) if isinstance(each, Tensor)))
            # Tensors are held by autograd alone, which checks their versions and frees them after use.
            ctx.values, ctx.inputs = (_map_tensors(lambda _: Tensor, each) for each in (values, call.inputs))
        return output

    def backward(ctx: Any, *of_outputs: Tensor | None) -> Inputs:
        if all(each is None for each in of_outputs):
            return (None,) * len(ctx.needs_input_grad)
        gradient = of_outputs if len(of_outputs) > 1 else of_outputs[0]
        saved = iter(ctx.saved_tensors)
        values = _nested([next(saved) if each is Tensor else each for each in _flat(ctx.values)], ctx.values)
        return None, *_flat(gradients(values, gradient, _nested(ctx.needs_input_grad[1:], ctx.inputs)))

    def jvp(ctx: Any, _of_call: None, *tangents: Tensor | None) -> Any:
        call = ctx.call
        # Forward mode is switched on for the transforms further out, so this level's own tangents must come off.
        with _set_fwd_grad_enabled(True):
            return tangent(_map_tensors(_primal, kept(call.inputs, call.output)), _nested(tangents, call.inputs))

    rules = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
    function: Any = type(
        f"Ckgen{name.title().replace('_', '')}", (torch.autograd.function._SingleLevelFunction,), rules
    )

    def differentiate(*inputs: Any) -> Any:
        call, items = _Call(inputs), _flat(inputs)
        is_recorded = call.records_backward and any(isinstance(each, Tensor) and each.requires_grad for each in items)
        if is_recorded and (output := for_backward(*inputs)) is not None:
            return output
        try:
            if not call.is_transformed:
                return function.apply(call, *items)
            with enable_single_level_autograd_function():
                return function.apply(call, *items)
        finally:
            del call.inputs, call.output  # `jvp` has run, and the graph must not keep them

    _library.impl(name, torch._disable_dynamo(run), "CompositeExplicitAutograd")
    _library.impl(name, torch._disable_dynamo(differentiate), "Autograd")
    torch.library.register_fake(op, shape, lib=_library)
    return op
