"""A GEMM call less its addresses, and the checks that need no types."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ckgen.arrays.scalars import ScalarKind
from ckgen.arrays.views import Form
from ckgen.dispatch.catalogues import Source
from ckgen.dispatch.dispatch import device_for
from ckgen.errors import Error, Unsupported, quoted
from ckgen.ops.gemm.outputs import Given, names_of
from ckgen.ops.gemm.scales import Quantization
from ckgen.ops.gemm.shapes import broadcasts_to
from ckgen.runtime.device import Device
from ckgen.runtime.planner import MAX_SPLIT_K
from ckgen.spec.epilogue import OPERANDS


class GemmRequest(NamedTuple):
    """A call less its addresses and numbers. Equal requests have equal plans."""

    a: Form
    b: Form
    b2: Form | None
    c: Given
    d: tuple[Form, ...]
    alpha: ScalarKind
    beta: ScalarKind
    out_dtype: Any
    epilogue: str | None
    tf32: bool
    split_k: int | None
    impl: str | None
    source: Source
    device: str
    # Of a grouped call.
    offsets: Form | None = None
    gather: Form | None = None
    scatter: Form | None = None
    quantization: Quantization = Quantization()

    @property
    def factors(self) -> tuple[Form, Form]:
        """A and B, with the shapes of their values."""
        return self.quantization.factors(self.a, self.b)


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def check_options(request: GemmRequest) -> None:
    split_k = request.split_k
    is_count = isinstance(split_k, int | np.integer) and 1 <= split_k <= MAX_SPLIT_K
    rules = {
        "out_dtype": (_is_hashable(request.out_dtype), "a type such as float32"),
        "epilogue": (isinstance(request.epilogue, str | None), "text such as 'relu(acc + d0)'"),
        "tf32": (isinstance(request.tf32, int | np.bool_ | None), "True or False"),
        "split_k": (
            split_k is None or is_count,
            f"a whole number from 1 to {MAX_SPLIT_K}, or None to let ckgen choose",
        ),
        "impl": (isinstance(request.impl, str | None), "a name from list_impls()"),
        "device": (_is_hashable(request.device), "auto, hip:N, cuda:N or emu:TARGET"),
    }
    for name, (is_right, remedy) in rules.items():
        if not is_right:
            raise Error(f"{name} is {quoted(getattr(request, name))}. Use {remedy}.") from None


def device_of(request: GemmRequest, others: Mapping[str, Form]) -> Device:
    """Checks the options first. `others` are any further arrays."""
    check_options(request)
    if len(request.d) > len(OPERANDS):
        raise Error(f"d holds {len(request.d)} arrays; the most is {len(OPERANDS)}. Combine some beforehand.")
    d = dict(zip(OPERANDS, request.d, strict=False))
    given = dict(zip(names_of("c", len(request.c)), request.c, strict=True))
    if request.quantization.packing and request.a.place != request.b.place:
        raise Error(f"a is on {request.a.place} and b is on {request.b.place}. Pack the weights from tensors beside a.")
    arrays = {"a": request.a, "b": request.b, "b2": request.b2, **given, **d, **request.quantization.forms, **others}
    arguments = arrays | {"alpha": request.alpha, "beta": request.beta}
    return device_for({name: form for name, form in arguments.items() if isinstance(form, Form)}, request.device)


def unit_axes(form: Form) -> set[int]:
    """Along an extent of one, any stride is a unit stride."""
    return {axis for axis in (-2, -1) if 1 in (form.strides[axis], form.shape[axis]) or not form.size}


def require_like_b(b2: Form, b: Form) -> None:
    if b2.shape != b.shape:
        raise Error(f"b2 has shape {b2.shape}, and b has {b.shape}. Make them equal.")
    b2.require_unit_stride("b2")
    if len(b.shape) > 1 and not unit_axes(b2) & unit_axes(b):
        raise Unsupported(
            f"b2 has strides {b2.strides} and b has {b.strides} (in elements), so their unit strides are on different "
            "axes. Copy one into the other's memory order."
        )


def require_broadcast(form: Form, name: str, c: Form) -> None:
    if len(form.shape) > max(len(c.shape), 3) or not broadcasts_to(form.shape, c.shape):
        raise Error(
            f"{name} has shape {form.shape}, which does not broadcast to c's {c.shape}. "
            "Give one value per column the shape (n,), and one per row (m, 1)."
        )
