"""`ckgen::gemm`, and `ckgen::gemm_pair` for two outputs, with their derivatives."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from ckgen.errors import Error, SpecError
from ckgen.ops.weights.packed import PackedWeights
from ckgen.spec.epilogue import ACCUMULATORS, OPERANDS, parse_epilogue
from ckgen.torch.dequantize import along_k
from ckgen.torch.epilogue import STORED, apply_epilogue, as_stored, needed_accumulators, output_to_store, pulled_back
from ckgen.torch.gemm_call import GemmCall, at_least_f32
from ckgen.torch.gemm_transforms import register_scaled_transforms, register_transforms
from ckgen.torch.operands import require_constants, require_dense
from ckgen.torch.registration import Inputs, define_op
from ckgen.torch.scaled_op import ScaledOps
from ckgen.torch.scaling import split_scaling

_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_PARAMETERS = (
    "Tensor a, Tensor b, Tensor? c, Tensor[] d, float alpha, float beta, str? epilogue, ScalarType? out_dtype, "
    "bool tf32, Tensor? b2"
)


def product(a: Tensor, b: Tensor, alpha: float, tf32: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    """For derivatives, which keep their tensors' types under autocast."""
    return gemm_op(a, b, None, [], alpha, 0.0, None, dtype, tf32)


def _kept(inputs: Inputs, outputs: Sequence[Tensor]) -> Inputs:
    """The arguments, after an output that the derivatives can use and its index."""
    call = GemmCall(*inputs)
    stored = output_to_store(call.graph, outputs)
    return None if stored is None else outputs[stored], stored, *call


def _epilogue_inputs(kept: Inputs, dtype: torch.dtype) -> dict[str, Tensor]:
    """An accumulator is computed again if the derivatives need its value. Otherwise zeros do as well."""
    output, stored, call = *kept[:2], GemmCall(*kept[2:])
    inputs = dict.fromkeys(ACCUMULATORS[: call.graph.products], call.a.new_zeros((), dtype=dtype).expand(call.shape))
    needed = needed_accumulators(call.graph, stored)
    if "acc" in needed:
        inputs["acc"] = gemm_op(call.a, call.b, call.c, [], call.alpha, call.beta, None, dtype, call.tf32)
    if "acc2" in needed:
        inputs["acc2"] = product(call.a, call.b2, call.alpha, call.tf32, dtype)
    given = call.operands | ({} if stored is None else {STORED: output})
    return inputs | {name: each.to(dtype) for name, each in given.items()}


def _epilogue_gradients(kept: Inputs, gradients: Sequence[Tensor | None]) -> dict[str, Tensor]:
    """By the name of each of its inputs."""
    stored, call = kept[1], GemmCall(*kept[2:])
    present = {index: each for index, each in enumerate(gradients) if each is not None}
    # PyTorch has no arithmetic for fp8.
    if call.graph.is_sum and present[0].dtype.itemsize > 1:
        return {"acc": present[0]} | {name: present[0].sum_to_size(each.shape) for name, each in call.operands.items()}

    def outputs_of(inputs: dict[str, Tensor]) -> list[Tensor]:
        outputs = apply_epilogue(call.graph, inputs, stored)
        return [outputs[index] for index in present]

    wide = at_least_f32(call.result_types[0])
    of_inputs = pulled_back(outputs_of, _epilogue_inputs(kept, wide), [each.to(wide) for each in present.values()])
    for name in () if stored is None else call.graph.addends[stored]:
        of_inputs[name] = of_inputs[name] + of_inputs[STORED].sum_to_size(of_inputs[name].shape)
    return of_inputs


def _gradient_of_b(call: GemmCall, b: Tensor, of_acc: Tensor) -> Tensor:
    """In b's own memory order, which for a weight is transposed, so that accumulating it needs no copy."""
    a = call.a
    if b.ndim == 2 and a.ndim > 3:  # one product sums over the batch too, with no gradient for each matrix of it
        a, of_acc = a.flatten(0, -2), of_acc.flatten(0, -2)
    if b.stride(-2) == 1:
        return product(of_acc.mT, a, call.alpha, call.tf32).sum_to_size(b.mT.shape).mT
    return product(a.mT, of_acc, call.alpha, call.tf32).sum_to_size(b.shape)


def _gradient_of_a(call: GemmCall, of_acc: Tensor, of_acc2: Tensor | None) -> Tensor:
    a, alpha, tf32 = call.a, call.alpha, call.tf32
    if call.b2 is None:
        return product(of_acc, call.b.mT, alpha, tf32).sum_to_size(a.shape)
    first = product(of_acc, call.b.mT, alpha, tf32, at_least_f32(a.dtype))
    return gemm_op(of_acc2, call.b2.mT, None, [first], alpha, 0.0, "acc + d0", None, tf32).sum_to_size(a.shape)


def _gradients(kept: Inputs, gradients: Sequence[Tensor | None], needed: Inputs) -> Inputs:
    call, needs, of = GemmCall(*kept[2:]), GemmCall(*needed), _epilogue_gradients(kept, gradients)
    has_product = needs.a or needs.b or needs.b2
    of_acc, of_acc2 = (of[name].to(call.a.dtype) if has_product and name in of else None for name in ACCUMULATORS)
    of_a = _gradient_of_a(call, of_acc, of_acc2) if needs.a else None
    of_b = _gradient_of_b(call, call.b, of_acc) if needs.b else None
    of_b2 = _gradient_of_b(call, call.b2, of_acc2) if needs.b2 else None
    of_c = call.beta * of["acc"] if needs.c else None
    of_d = [of[name] if is_needed else None for name, is_needed in zip(OPERANDS, needs.d, strict=False)]
    return (of_a, of_b, of_c, of_d, None, None, None, None, None, of_b2, None)[: len(needed)]


def _total(terms: Iterable[Tensor | None], dtype: torch.dtype) -> Tensor | None:
    present = [term.to(dtype) for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def _epilogue_tangents(kept: Inputs, of: GemmCall, wide: torch.dtype) -> Sequence[Tensor | None]:
    stored, call = kept[1], GemmCall(*kept[2:])

    def terms(b: Tensor, of_b: Tensor | None) -> list[Tensor]:
        pairs = [(x, y) for x, y in ((of.a, b), (call.a, of_b)) if x is not None and y is not None]
        return [product(x.to(call.a.dtype), y.to(b.dtype), call.alpha, call.tf32, wide) for x, y in pairs]

    of_c = None if of.c is None or call.beta == 0 else call.beta * of.c.to(wide)
    dots = {"acc": _total([*terms(call.b, of.b), of_c], wide)} | of.operands
    if call.b2 is not None:
        dots["acc2"] = _total(terms(call.b2, of.b2), wide)
    if call.graph.is_sum:
        return [_total(dots.values(), wide)]
    if stored is not None:
        dot = _total((dots[name] for name in call.graph.addends[stored]), wide)
        dots[STORED] = None if dot is None else dot.expand(call.shape)
    duals = {
        name: each if (dot := dots[name]) is None else torch._make_dual(each.contiguous(), dot.to(wide), 0)
        for name, each in _epilogue_inputs(kept, wide).items()
    }
    return [torch._unpack_dual(each, 0).tangent for each in apply_epilogue(call.graph, duals, stored)]


def _tangents(kept: Inputs, tangents: Inputs) -> tuple[Tensor | None, ...]:
    call = GemmCall(*kept[2:])
    outputs = call.empty(len(call.graph.outputs))
    if not any(each.is_floating_point() for each in outputs):
        return (None,) * len(outputs)

    def shaped(dot: Tensor | None, like: Tensor) -> Tensor:
        # A copy, since the result's tangent may be changed in place, and a lone term is an input's own.
        return like.zero_() if dot is None else dot.expand_as(like).to(like.dtype, copy=True)

    dots = _epilogue_tangents(kept, GemmCall(*tangents), at_least_f32(outputs[0].dtype))
    return tuple(
        shaped(dot, like) if like.is_floating_point() else None for dot, like in zip(dots, outputs, strict=True)
    )


def _storing_an_accumulator(*inputs: Any) -> Tensor | None:
    """For a backward pass: the same result, from a kernel whose second output spares that pass a product."""
    call = GemmCall(*inputs)
    dtype = call.result_types[0]
    with suppress(SpecError):  # the op itself says what is wrong with an epilogue, and one may be too long to extend
        needed = needed_accumulators(call.graph)
        has_its_arrays = (call.graph.operand_count, call.graph.products) == (len(call.d), 1 + (call.b2 is not None))
        if needed and has_its_arrays and len(call.graph.outputs) == 1 and dtype.is_floating_point:
            both = parse_epilogue(f"{call.graph}, {needed[0]}")
            return pair_op(*call._replace(epilogue=both.text, out_dtype2=at_least_f32(dtype)))[0]
    return None


def _finished(call: GemmCall, inputs: dict[str, Tensor]) -> list[Tensor]:
    """The outputs, from the accumulators, by PyTorch's ops."""
    acc, c = inputs["acc"], call.c
    if c is not None:  # with a beta of 0 its values, even NaN, reach nothing, and its gradient is zero
        inputs["acc"] = acc + (call.beta * c.float() if call.beta else c.float()[..., :0].sum())
    for name, each in call.operands.items():
        inputs[name] = each.float().squeeze(0) if each.ndim > acc.ndim else each.float()
    pairs = zip(apply_epilogue(call.graph, inputs, None), call.result_types, strict=False)
    return [as_stored(each, dtype).contiguous() for each, dtype in pairs]


def _gradient_of_scaled_a(call: GemmCall, gradient: Tensor, scale_a: Tensor | None) -> Tensor:
    a, dtype = call.a, None if scale_a is None else torch.float32
    of_a = product(gradient.to(a.dtype), call.b.mT, call.alpha, call.tf32, dtype)
    return (of_a if scale_a is None else of_a * along_k(scale_a, a.shape[-1])).sum_to_size(a.shape)


gemm_op = define_op(
    f"gemm({_PARAMETERS}=None) -> Tensor",
    lambda *inputs: GemmCall(*inputs).run(1)[0],
    lambda *inputs: GemmCall(*inputs).empty(1)[0],
    lambda inputs, output: _kept(inputs, [output]),
    lambda kept, gradient, needs: _gradients(kept, [gradient], needs),
    lambda kept, tangents: _tangents(kept, tangents)[0],
    for_backward=_storing_an_accumulator,
)
pair_op = define_op(
    f"gemm_pair({_PARAMETERS}, ScalarType? out_dtype2) -> (Tensor, Tensor)",
    lambda *inputs: GemmCall(*inputs).run(2),
    lambda *inputs: GemmCall(*inputs).empty(2),
    _kept,
    _gradients,
    _tangents,
)
register_transforms(gemm_op)
register_transforms(pair_op)
_scaled = ScaledOps("gemm", _PARAMETERS, GemmCall, _finished, _gradient_of_scaled_a)
register_scaled_transforms(_scaled)


def autocast_type(a: Tensor, b: Tensor) -> torch.dtype | None:
    """None where autocast leaves the product alone."""
    can_be_cast = a.dtype in _AUTOCAST_TYPES and b.dtype in _AUTOCAST_TYPES and not a.is_meta
    return torch.get_autocast_dtype(a.device.type) if can_be_cast and torch.is_autocast_enabled(a.device.type) else None


def autocast_operands(a: Tensor, b: Any, b2: Any) -> tuple[Tensor, Tensor, Any, torch.dtype | None]:
    """And the type, if autocast casts them. Weights of eight bits or fewer stay as they are."""
    is_narrow = b.dtype.itemsize == 1
    if not (narrow := autocast_type(a, a if is_narrow else b)):
        return a, b, b2, None
    b2 = b2.to(narrow) if b2 is not None and b2.dtype in _AUTOCAST_TYPES else b2
    return a.to(narrow), b if is_narrow else b.to(narrow), b2, narrow


def given_types(out_dtype: Any, is_pair: bool) -> tuple[Any, Any]:
    """Of the first output and the second."""
    if isinstance(out_dtype, (tuple, list)) and not (is_pair and len(out_dtype) == 2):
        raise Error(f"out_dtype holds {len(out_dtype)} types. Pass one, or a pair for an epilogue with two outputs.")
    first, second = out_dtype if isinstance(out_dtype, (tuple, list)) else (out_dtype, out_dtype)
    return first, second


def scaled_types(a: Tensor, c: Tensor | None, first: Any, second: Any) -> tuple[Any, Any]:
    """A scaled product of i8, fp8 or fp4 is bf16 by default."""
    default = torch.bfloat16 if c is None and a.dtype.itemsize == 1 else None
    return first or default, second or default


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def has_two_outputs(epilogue: str | None) -> bool:
    return isinstance(epilogue, str) and "," in epilogue and len(parse_epilogue(epilogue).outputs) == 2


def gemm(
    a: Tensor,
    b: Tensor | PackedWeights,
    c: Tensor | None = None,
    *,
    b2: Tensor | PackedWeights | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | tuple[Tensor, Tensor] | None = None,
    alpha: float = 1,
    beta: float = 0,
    out_dtype: torch.dtype | tuple[torch.dtype | None, torch.dtype | None] | None = None,
    epilogue: str | None = None,
    d: Sequence[Tensor] = (),
    tf32: bool = False,
) -> Any:
    """Returns `epilogue(alpha * a @ b + beta * c)` as a new tensor, or a pair. The arguments are `ckgen.gemm`'s."""
    d = [d] if isinstance(d, Tensor) else d if isinstance(d, Proxy) else list(d)
    arguments = a, b, c, b2, scale_a, scale_b, alpha, beta, *(d if type(d) is list else [d])
    if any(isinstance(each, Proxy) for each in arguments):
        # `torch.fx` cannot follow a branch on a shape or a type, so its graph gets the call whole.
        options = {"alpha": alpha, "beta": beta, "out_dtype": out_dtype, "epilogue": epilogue, "d": d, "tf32": tf32}
        if scale_a is not None or scale_b is not None:
            options |= {"scale_a": scale_a, "scale_b": scale_b}
        return Proxy.__torch_function__(gemm, (), (a, b, c), {"b2": b2, **options})
    is_pair = has_two_outputs(epilogue)
    b, b2, scaling = split_scaling(a, b, b2, scale_a, scale_b)
    require_dense(a=a, b=b, b2=b2, c=c, **{f"d{index}": each for index, each in enumerate(d)})
    require_constants(alpha=alpha, beta=beta)
    if isinstance(c, (tuple, list)):
        raise Error("c is a pair, and here it is only read. Pass the one tensor that beta scales, or none.")
    first, second = given_types(out_dtype, is_pair)
    a, b, b2, narrow = autocast_operands(a, b, b2)
    # Autocast narrows only the product. PyTorch's own ops would widen it again to meet a wider operand.
    if narrow and c is None and any(each.ndim and each.is_floating_point() and each.dtype != narrow for each in d):
        first, second = first or torch.float32, second or torch.float32
    # The ops take matrices: a vector is one column as b and one row as a, along an axis that the result then loses.
    added: tuple[int, ...] = ()
    if b.ndim == 1:
        b, b2, c, *d = (None if each is None else each.unsqueeze(-1) for each in (b, b2, c, *d))
        added += (-1,)
    if a.ndim == 1:
        a, c, *d = (each if each is None or not each.ndim else each.unsqueeze(-2) for each in (a, c, *d))
        added += (-2,)
    if scaling is not None:
        first, second = scaled_types(a, c, first, second)
        op = _scaled.pair if is_pair else _scaled.single
        result = op(a, b, c, d, alpha, beta, epilogue, first, tf32, b2, second, *scaling.with_axes(added))
    elif is_pair:
        result = pair_op(a, b, c, d, alpha, beta, epilogue, first, tf32, b2, second)
    else:
        result = gemm_op(a, b, c, d, alpha, beta, epilogue, first, tf32, b2)
    if not added:
        return result
    return (result[0].squeeze(added), result[1].squeeze(added)) if is_pair else result.squeeze(added)
