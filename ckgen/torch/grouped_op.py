"""`ckgen::grouped_gemm`, and `ckgen::grouped_gemm_pair` for two outputs, with their derivatives.

Only the plain product has rules of its own: groups along m and along k are each other's gradients. Where derivatives
are wanted of any other call, it is taken apart into plain products and PyTorch's ops.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ckgen.errors import Error
from ckgen.ops.weights.packed import PackedWeights
from ckgen.spec.epilogue import ACCUMULATORS
from ckgen.torch.dequantize import along_k
from ckgen.torch.epilogue import apply_epilogue, as_stored
from ckgen.torch.gemm_call import at_least_f32
from ckgen.torch.gemm_op import autocast_operands, given_types, has_two_outputs, scaled_types
from ckgen.torch.grouped_call import GroupedCall
from ckgen.torch.operands import require_constants, require_dense, with_unit_stride
from ckgen.torch.registration import Inputs, define_op, dual_of, tangents_of
from ckgen.torch.scaled_op import ScaledOps
from ckgen.torch.scaling import split_scaling

_PARAMETERS = (
    "Tensor a, Tensor b, Tensor offsets, Tensor[] d, float alpha, str? epilogue, ScalarType? out_dtype, bool tf32, "
    "Tensor? b2, Tensor? gather, Tensor? scatter"
)


def _product(call: GroupedCall, a: Tensor, b: Tensor, dtype: Any = None, gather: Tensor | None = None) -> Tensor:
    return grouped_op(a, b, call.offsets, [], call.alpha, None, dtype, call.tf32, None, gather, None)


def _group_of_each(count: int, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Of so many rows: each one's group, and a column that says whether it has one. The rest are undefined."""
    rows = torch.arange(count, dtype=offsets.dtype, device=offsets.device)
    groups = torch.searchsorted(offsets.contiguous(), rows, right=True)
    return groups.clamp(max=offsets.shape[0] - 1), (groups < offsets.shape[0]).unsqueeze(1)


def _summed_by_row(rows: Tensor, places: Tensor, shape: torch.Size) -> Tensor:
    """With no atomics, which PyTorch's `index_add` has on a GPU and its `index_put` on a CPU."""
    zeros = rows.new_zeros(shape)
    return zeros.index_add(0, places, rows) if rows.is_cpu else zeros.index_put((places,), rows, accumulate=True)


def _in_groups(rows: Tensor, offsets: Tensor) -> Tensor:
    return torch.where(_group_of_each(rows.shape[0], offsets)[1], rows, 0)


def _picked(call: GroupedCall) -> Tensor | None:
    return None if call.gather is None else call.gather.clamp(0, call.a.shape[0] - 1)


def _gradient_of_a(call: GroupedCall, gradient: Tensor, scale_a: Tensor | None = None) -> Tensor:
    """With groups along m. A row that is gathered several times adds up its gradients before they are rounded."""
    a, picked, m = call.a, _picked(call), gradient.shape[0]
    dtype = None if picked is None and scale_a is None else at_least_f32(a.dtype)
    of_a = _product(call, with_unit_stride(gradient).to(a.dtype), call.b.mT, dtype)
    if scale_a is not None:
        rows = torch.arange(m, device=a.device) if picked is None else picked
        of_a = of_a * along_k(_by_row(scale_a, _group_of_each(m, call.offsets)[0], rows), a.shape[1])
    of_a = _in_groups(of_a, call.offsets)
    return of_a if picked is None else _summed_by_row(of_a, picked, a.shape)


def _gradients(kept: Inputs, gradient: Tensor, needs: Inputs) -> Inputs:
    call = GroupedCall(*kept)
    a, b, offsets, gradient = call.a, call.b, call.offsets, with_unit_stride(gradient).to(call.a.dtype)
    of_a = of_b = None
    if not call.cuts_rows:
        of_a = _in_groups(_product(call, b, gradient.mT), offsets).mT if needs[0] else None
        of_b = _in_groups(_product(call, a.mT, gradient), offsets) if needs[1] else None
        return of_a, of_b, *_no_gradients(needs)
    if needs[0]:
        of_a = _gradient_of_a(call, gradient)
    if needs[1]:
        rows = a if call.gather is None else a.index_select(0, _picked(call))
        # In b's own memory order, so that accumulating it needs no copy.
        of_b = _product(call, gradient.mT, rows).mT if b.stride(-2) == 1 else _product(call, rows.mT, gradient)
    return of_a, of_b, *_no_gradients(needs)


def _no_gradients(needs: Inputs) -> list[Any]:
    return [[None] * len(each) if type(each) is list else None for each in needs[2:]]


def _by_row(operand: Tensor, groups: Tensor, rows: Tensor) -> Tensor:
    """A D operand's values for each row of the product, from its group and its row of C."""
    operand = operand[(None,) * (3 - operand.ndim)]
    count, height, _ = operand.shape
    if count == 0 or (count == 1 and height == 1):
        return operand.sum(0)
    return operand.flatten(0, 1).index_select(0, groups * (height if count > 1 else 0) + rows * (height > 1))


def _taken_apart(call: GroupedCall) -> list[Tensor]:
    wide = at_least_f32(call.result_types[0])
    weights = zip(ACCUMULATORS, (call.b, call.b2), strict=True)
    return _finished(call, {name: _product(call, call.a, b, wide, call.gather) for name, b in weights if b is not None})


def _finished(call: GroupedCall, inputs: dict[str, Tensor]) -> list[Tensor]:
    """From the accumulators."""
    wide = inputs["acc"].dtype
    operands = {name: each.to(wide) for name, each in call.operands.items()}
    if not call.cuts_rows:
        outputs = apply_epilogue(call.graph, inputs | operands, None)
    else:
        m, n = call.shape
        groups, is_used = _group_of_each(m, call.offsets)
        rows = torch.arange(m, device=groups.device) if call.scatter is None else call.scatter.long()
        is_used = is_used & ((rows >= 0) & (rows < m)).unsqueeze(1)
        inputs |= {name: _by_row(each, groups, rows.clamp(0, m - 1)) for name, each in operands.items()}
        # On both sides of the epilogue, so that what an unused row holds reaches no gradient.
        inputs = {name: torch.where(is_used, each, 0) for name, each in inputs.items()}
        outputs = [torch.where(is_used, each, 0) for each in apply_epilogue(call.graph, inputs, None)]
        if call.scatter is not None:
            rows = torch.where(is_used[:, 0], rows, m)
            outputs = [each.new_zeros((m + 1, n)).index_copy(0, rows, each)[:m].clone() for each in outputs]
    return [as_stored(each, dtype).contiguous() for each, dtype in zip(outputs, call.result_types, strict=False)]


def _checked_and_finished(call: GroupedCall, inputs: dict[str, Tensor]) -> list[Tensor]:
    call.check_scatter_on_host()
    return _finished(call, inputs)


def _for_backward(*inputs: Any) -> Any:
    call = GroupedCall(*inputs)
    if call.is_bare:
        return None
    call.empty(0)
    if not call.has_fitting_extras:
        return None  # the op itself says what is wrong
    outputs = _taken_apart(call)
    call.check_scatter_on_host()
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def _tangents(kept: Inputs, tangents: Inputs) -> tuple[Tensor | None, ...]:
    call, of = GroupedCall(*kept), GroupedCall(*tangents)
    dtype = call.result_types[0]
    if call.is_bare:
        pairs = [(x, y) for x, y in ((of.a, call.b), (call.a, of.b)) if x is not None and y is not None]
        wide, narrow = at_least_f32(dtype), call.a.dtype
        first, *others = (_product(call, x.to(narrow), y.to(narrow), wide, call.gather) for x, y in pairs)
        return (sum(others, first).to(dtype),)
    duals = {name: dual_of(getattr(call, name), getattr(of, name)) for name in ("a", "b", "b2")}
    return tangents_of(_taken_apart(call._replace(**duals, d=list(map(dual_of, call.d, of.d)))))


grouped_op = define_op(
    f"grouped_gemm({_PARAMETERS}) -> Tensor",
    lambda *inputs: GroupedCall(*inputs).run(1)[0],
    lambda *inputs: GroupedCall(*inputs).empty(1)[0],
    lambda inputs, _: inputs,
    _gradients,
    lambda kept, tangents: _tangents(kept, tangents)[0],
    _for_backward,
)
grouped_pair_op = define_op(
    f"grouped_gemm_pair({_PARAMETERS}, ScalarType? out_dtype2) -> (Tensor, Tensor)",
    lambda *inputs: GroupedCall(*inputs).run(2),
    lambda *inputs: GroupedCall(*inputs).empty(2),
    lambda inputs, _: inputs,
    _gradients,
    _tangents,
    _for_backward,
)
_scaled = ScaledOps("grouped_gemm", _PARAMETERS, GroupedCall, _checked_and_finished, _gradient_of_a)


def grouped_gemm(
    a: Tensor,
    b: Tensor | PackedWeights,
    offsets: Tensor,
    *,
    b2: Tensor | PackedWeights | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | tuple[Tensor, Tensor] | None = None,
    gather: Tensor | None = None,
    scatter: Tensor | None = None,
    alpha: float = 1,
    out_dtype: torch.dtype | tuple[torch.dtype | None, torch.dtype | None] | None = None,
    epilogue: str | None = None,
    d: Sequence[Tensor] = (),
    tf32: bool = False,
) -> Any:
    """`ckgen.grouped_gemm` into a new tensor, or a pair. Rows of no group are undefined, and have no gradient."""
    d, is_pair = [d] if isinstance(d, Tensor) else list(d), has_two_outputs(epilogue)
    b, b2, scaling = split_scaling(a, b, b2, scale_a, scale_b) if isinstance(a, Tensor) else (b, b2, None)
    optional = {"b2": b2, "gather": gather, "scatter": scatter}
    tensors = {"a": a, "b": b, "offsets": offsets, **{f"d{index}": each for index, each in enumerate(d)}}
    tensors.update({name: each for name, each in optional.items() if each is not None})
    for name, each in tensors.items():
        if not isinstance(each, Tensor):
            raise Error(f"{name} is no tensor. Pass one, or use ckgen.grouped_gemm for other arrays and for lists.")
    require_dense(**tensors)
    require_constants(alpha=alpha)
    first, second = given_types(out_dtype, is_pair)
    a, b, b2, _ = autocast_operands(a, b, b2)
    if scaling is not None:
        first, second = scaled_types(a, None, first, second)
        op = _scaled.pair if is_pair else _scaled.single
        return op(a, b, offsets, d, alpha, epilogue, first, tf32, b2, gather, scatter, second, *scaling)
    inputs = a, b, offsets, d, alpha, epilogue, first, tf32, b2, gather, scatter
    return grouped_pair_op(*inputs, second) if is_pair else grouped_op(*inputs)
