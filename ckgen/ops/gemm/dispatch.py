"""Turns a GEMM call into the planner's struct and the instances that might run it."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from ckgen.arrays.scalars import describe_scalar
from ckgen.arrays.views import Form
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch, Slot
from ckgen.ops.gemm.batching import Batching, batching_of
from ckgen.ops.gemm.candidates import gemm_candidates
from ckgen.ops.gemm.loop import Loop, Step
from ckgen.ops.gemm.request import GemmRequest, device_of, require_broadcast
from ckgen.ops.gemm.scales import SCALES
from ckgen.ops.gemm.shapes import product_of
from ckgen.ops.gemm.signature import checked_product, input_type
from ckgen.ops.gemm.tensor_scales import borrowed_winner
from ckgen.runtime.abi import struct
from ckgen.runtime.device import ALIGNMENT, Device
from ckgen.spec.epilogue import OPERANDS, Epilogue
from ckgen.spec.gemm.types import Types


def _matrix(form: Form) -> Any:
    # An empty array has any strides that its library likes, and fits every layout.
    return struct("Matrix")(0, *(form.as_batch().strides if form.size else (0, 1, 1)))


def call_of(
    request: GemmRequest,
    forms: Mapping[str, Form],
    outputs: Sequence[str],
    into: Any = None,
    scales_in_epilogue: bool = False,
) -> tuple[Any, list[Slot]]:
    """`forms` are those of one launch, in the order of the slots. `into` is a struct to fill, or None for a new one."""
    factors = dict(zip("ab", request.quantization.factors(forms["a"], forms["b"]), strict=True))
    if "b2" in forms:
        factors["b2"] = request.quantization.factors(forms["a"], forms["b2"])[1]
    matrices = {name: _matrix(form) for name, form in (dict(forms) | factors).items()}
    a, b, c = matrices["a"], matrices["b"], matrices[outputs[0]]
    scales = [name for name in SCALES if name in forms]
    operands = [*(scales if scales_in_epilogue else ()), *(name for name in OPERANDS if name in forms)]
    d = tuple(matrices[name] for name in operands)
    extents = *forms[outputs[0]].as_batch().shape, factors["a"].shape[-1]
    call = struct("GemmCall")() if into is None else into
    call.__init__(*extents, a, b, c, c, d, split_k=int(request.split_k or 0))
    # With no b2, a gated instance is refused for its epilogue, and not passed over as one of another layout.
    call.b2 = matrices.get("b2", b)
    if len(outputs) > 1:
        call.out2 = matrices[outputs[1]]

    records: dict[str, tuple[Any, ...]] = dict(zip(outputs, [(call.c, call.out), (call.out2,)], strict=False))
    records |= {name: (getattr(call, name),) for name in ("a", "b", "b2")}
    for name in () if scales_in_epilogue else scales:
        call.scales[SCALES.index(name)] = matrices[name]
        records[name] = (call.scales[SCALES.index(name)],)
    records |= {name: (call.d[index],) for index, name in enumerate(operands)}
    slots = [Slot(name, form, records[name]) for name, form in forms.items()]
    for name, kind in (("alpha", request.alpha), ("beta", request.beta)):
        describe_scalar(kind, name, getattr(call, name))
        if isinstance(kind, Form):
            slots.append(Slot(name, kind, (getattr(call, name),)))
    return call, slots


def layout_of(call: Any) -> str:
    return "".join("R" if each.column_stride in (0, 1) else "C" for each in (call.a, call.b, call.c))


def kind_of_call(types: Types, call: Any) -> str:
    """For a message."""
    return " ".join(filter(None, (types.a.name, types.quantization, "with layout", layout_of(call))))


def _dispatch(
    request: GemmRequest,
    device: Device,
    types: Types,
    epilogue: Epilogue,
    forms: dict[str, Form],
    batching: Batching,
    kind: type[Chooser],
) -> Dispatch:
    """`forms` are the arrays as the caller has them, the outputs first."""
    outputs = list(forms)[: len(epilogue.outputs)]
    candidates_in = partial(gemm_candidates, device=device, types=types, epilogue=epilogue)

    def whole(slots: Sequence[Slot]) -> list[Slot]:
        return [slot._replace(form=forms.get(slot.name, slot.form)) for slot in slots]

    @cache
    def launching(*skews: int) -> Dispatch:
        moved = zip(batching.forms.items(), skews, strict=True)
        own = {name: form._replace(skew=skew) for (name, form), skew in moved}
        call, slots = call_of(request, own, outputs, scales_in_epilogue=not any(types.scales))
        chooser = kind("gemm", device, call, candidates_in, request.source, kind_of_call(types, call))
        if request.quantization.forms and not any(types.scales):
            chooser.borrow = partial(borrowed_winner, scales=request.quantization.forms, epilogue=request.epilogue)
        dispatch = Dispatch(chooser, slots if len(batching.offsets) > 1 else whole(slots), len(outputs))
        if request.impl is not None:
            chooser.select(request.impl)
        return dispatch

    steps = []
    for offsets in batching.offsets:
        part = launching(*((form.skew + offsets.get(name, 0)) % ALIGNMENT for name, form in forms.items()))
        steps.append(Step(part, [offsets.get(slot.name, 0) for slot in part.slots]))
    return Loop(steps, whole(part.slots)) if len(steps) > 1 else part


def dispatch_gemm(request: GemmRequest, kind: type[Chooser] = Chooser) -> Dispatch:
    """Its slots are the outputs, a, b, any b2, the D operands, the scales, and alpha and beta if they are arrays."""
    device = device_of(request, {})
    input_type(request, device)  # a wrong type is the first thing to say
    product = product_of(*request.factors)
    types, epilogue, forms = checked_product(request, device, product, require_broadcast)
    outputs = list(forms)[: len(epilogue.outputs)]
    # Matrices with one batch axis at most go as they are, since tuning databases know them by those strides.
    if product.rows and product.columns and all(len(form.shape) <= 3 for form in forms.values()):
        batching = Batching(forms, [{}])
    else:
        batching = batching_of({name: product.as_matrices(name, form) for name, form in forms.items()}, outputs)
    return _dispatch(request, device, types, epilogue, forms, batching, kind)
