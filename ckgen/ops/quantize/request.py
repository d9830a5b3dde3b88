"""Checks a call that quantises, and turns it into the planner's struct and the instances that might run it."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ckgen.arrays.views import Form, array_names
from ckgen.dispatch.candidates import Candidates
from ckgen.dispatch.catalogues import Source, instances_from
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch, Slot, device_for
from ckgen.errors import Error, Unsupported, either, quoted
from ckgen.hardware.dtypes import DType, dtype_named
from ckgen.hardware.targets import TARGETS, Target
from ckgen.integers import ceil_div
from ckgen.runtime.abi import struct
from ckgen.runtime.device import Device
from ckgen.spec.quantize.derive import INPUT_TYPES, output_types
from ckgen.spec.quantize.instance import BLOCK, QuantizeInstance


class QuantizeRequest(NamedTuple):
    """A call less its addresses. Each form has three axes, and the rows of q are contiguous."""

    q: Form
    scale: Form
    x: Form
    block: int  # 0 for whole rows
    source: Source
    device: str


def block_of(block: Any) -> int:
    if block is not None and not (isinstance(block, Integral) and block == BLOCK):
        raise Error(f"block is {quoted(block)}. Use {BLOCK}, or None for one scale in each row.")
    return 0 if block is None else BLOCK


def scales_in_row(k: int, block: int) -> int:
    return ceil_div(k, block) if block else 1


def require_input(x: Form) -> None:
    if x.dtype("x", INPUT_TYPES) not in INPUT_TYPES:
        raise Error(f"x is {x.type_name}. Convert it to {array_names(INPUT_TYPES)}.")
    if not x.shape:
        raise Error("x has no axes. Give it the shape (…, k).")


def output_type(wanted: Any, target: Target) -> DType:
    """`wanted` is a name, or any library's type."""
    if not (types := output_types(target)):
        others = either(each for each in TARGETS.values() if output_types(each))
        raise Unsupported(f"{target} has no fp8 arithmetic. Keep x as it is, or use {others}.")
    if wanted is None:
        return types[0]
    name = str(wanted).removeprefix("torch.")
    with suppress(TypeError, ValueError):
        name = np.dtype(wanted).name
    with suppress(Error):
        if (dtype := dtype_named(name)) in types:
            return dtype
    raise Unsupported(f"out_dtype is {quoted(name)}, which is no fp8 that {target} multiplies. Use {either(types)}.")


@lru_cache(maxsize=256)
def _candidates(source: Source, device: Device, dtype: DType, output: DType) -> Candidates:
    found = (each for each in instances_from(source, device.target) if isinstance(each, QuantizeInstance))
    instances = (replace(each, output=output) for each in found if each.dtype == dtype)
    return Candidates({each.name: each for each in instances})


def dispatch_quantize(request: QuantizeRequest) -> Dispatch:
    """Its slots are q, scale and x."""
    forms = {"q": request.q, "scale": request.scale, "x": request.x}
    device, dtype = device_for(forms, request.device), request.x.dtype("x")
    call, slots = struct("QuantizeCall")(*request.x.shape, request.block), []
    for name, form in forms.items():
        record = getattr(call, name)
        record.batch_stride, record.row_stride, record.column_stride = form.strides
        slots.append(Slot(name, form, (record,)))
    candidates_in = partial(_candidates, device=device, dtype=dtype, output=request.q.dtype("q"))
    return Dispatch(Chooser("quantize", device, call, candidates_in, request.source, dtype.name), slots, outputs=2)
