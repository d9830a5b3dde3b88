"""Defines the forms of a product's ops that take scales and packed weights, with their derivatives.

They are ops of their own, so that a plain call carries none of their arguments. Only the bare product has rules, and
only for `a`. Where derivatives are wanted of any other call, it is taken apart into bare products and PyTorch's ops.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import ckgen
from ckgen.errors import Unsupported
from ckgen.spec.epilogue import ACCUMULATORS
from ckgen.torch.dequantize import as_matrices, dequantized
from ckgen.torch.operands import require_one_device
from ckgen.torch.registration import Inputs, define_op, dual_of, refused_gradients, tangents_of
from ckgen.torch.scaling import SCALING_PARAMETERS, Scaling

Call = Any  # a GemmCall or a GroupedCall
_DETACH = "Pass its detach(), or dequantise the operands with PyTorch and pass no scales."


class ScaledOps:
    """`ckgen::scaled_NAME` and `ckgen::scaled_NAME_pair`, whose arguments are a call's and then a `Scaling`.

    `finish` takes a call and its accumulators, and gives its outputs by PyTorch's ops. `gradient_of_a` takes a bare
    call whose B is dequantised, the result's gradient, and `scale_a` or None.
    """

    def __init__(
        self,
        name: str,
        parameters: str,
        kind: Callable[..., Call],
        finish: Callable[[Call, dict[str, Tensor]], list[Tensor]],
        gradient_of_a: Callable[[Call, Tensor, Tensor | None], Tensor],
    ) -> None:
        self._name, self._kind, self._finish, self._gradient_of_a = name, kind, finish, gradient_of_a
        parameters = f"({parameters}, ScalarType? out_dtype2, {SCALING_PARAMETERS})"
        self.single = self._define(f"scaled_{name}{parameters} -> Tensor", 1)
        self.pair = self._define(f"scaled_{name}_pair{parameters} -> (Tensor, Tensor)", 2)

    def _define(self, schema: str, count: int) -> Callable[..., Any]:
        def output(outputs: Any) -> Any:
            return tuple(outputs) if outputs and count > 1 else outputs and outputs[0]

        return define_op(
            schema,
            lambda *inputs: output(self._run(inputs, count)),
            lambda *inputs: output(self._checked(inputs)[0].empty(count)),
            lambda inputs, _: inputs,
            self._gradients,
            lambda kept, tangents: output(self._tangents(kept, tangents)),
            lambda *inputs: output(self._for_backward(inputs, count)),
        )

    def split(self, inputs: Inputs) -> tuple[Call, Scaling]:
        first = len(inputs) - len(Scaling._fields)
        return self._kind(*inputs[:first]), Scaling(*inputs[first:])

    def _checked(self, inputs: Inputs) -> tuple[Call, Scaling]:
        call, scaling = self.split(inputs)
        require_one_device(a=call.a, **scaling.scales)
        return call, scaling

    def _run(self, inputs: Inputs, count: int) -> Any:
        call, scaling = self._checked(inputs)
        return call.run(count, partial(scaling.multiply, getattr(ckgen, self._name)))

    def _refusals(self, inputs: Inputs, wanted: Inputs, what: str) -> Iterator[str]:
        """`wanted` has True for each input whose derivative is."""
        (call, _), (of_call, of_scaling) = self.split(inputs), self.split(wanted)
        if of_call.a is True and call.a.dtype.itemsize == 1:
            yield f"a is {call.a.dtype}, which has no {what}. Pass its detach(), or pass a in float16 or bfloat16."
        for name, is_wanted in ({"b": of_call.b, "b2": of_call.b2} | of_scaling.scales).items():
            if is_wanted is True:
                yield f"{name.replace('scale_b2', 'scale_b')} has no {what} in a quantised product. {_DETACH}"
        if of_call.a is True and what == "gradient" and not getattr(call, "cuts_rows", True):
            yield f"a has no gradient in a scaled product with groups along k. {_DETACH}"

    def _taken_apart(self, call: Call, scaling: Scaling) -> list[Tensor]:
        weights = zip(ACCUMULATORS, (call.b, call.b2), (scaling.scale_b, scaling.scale_b2), strict=True)
        accumulators = {
            name: self.single(*call.bare(b, torch.float32), *scaling._replace(scale_b=scale_b, scale_b2=None))
            for name, b, scale_b in weights
            if b is not None
        }
        return self._finish(call, accumulators)

    def _for_backward(self, inputs: Inputs, count: int) -> list[Tensor] | None:
        call, scaling = self._checked(inputs)
        needs = tuple(isinstance(each, Tensor) and each.requires_grad for each in inputs)
        if call.is_bare or any(self._refusals(inputs, needs, "gradient")):
            return None
        call.empty(0)
        # Otherwise the op itself says what is wrong.
        return (
            self._taken_apart(call, scaling) if call.has_fitting_extras and len(call.graph.outputs) == count else None
        )

    def _gradients(self, kept: Inputs, gradient: Any, needs: Inputs) -> Inputs:
        if refusal := next(self._refusals(kept, needs, "gradient"), None):
            return refused_gradients(refusal, kept, gradient, needs)
        call, scaling = self.split(kept)
        dense = call._replace(b=dequantized(call.b, scaling, call.a.dtype))
        of_a = self._gradient_of_a(dense, gradient, None if scaling.scale_a is None else as_matrices(scaling.scale_a))
        return of_a, *([] if type(each) is list else None for each in needs[1:])

    def _tangents(self, kept: Inputs, tangents: Inputs) -> Any:
        if refusal := next(self._refusals(kept, tuple(each is not None for each in tangents), "tangent"), None):
            raise Unsupported(refusal)
        (call, scaling), (of, _) = self.split(kept), self.split(tangents)
        if call.is_bare:
            return [self.single(*call._replace(a=of.a.to(call.a.dtype)), *scaling)]
        duals = {name: dual_of(getattr(call, name), getattr(of, name)) for name in ("a", "c") if name in call._fields}
        return tangents_of(self._taken_apart(call._replace(**duals, d=list(map(dual_of, call.d, of.d))), scaling))
