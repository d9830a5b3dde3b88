"""Checks a grouped call, and turns it into the planner's struct and the instances that might run it."""

from functools import partial
from typing import NamedTuple

from ckgen.arrays.views import HOST, Form
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch, Slot
from ckgen.errors import Error, Unsupported
from ckgen.ops.gemm.dispatch import call_of, kind_of_call
from ckgen.ops.gemm.request import GemmRequest, device_of
from ckgen.ops.gemm.shapes import Product, broadcasts_to
from ckgen.ops.gemm.signature import checked_product
from ckgen.ops.grouped.candidates import grouped_candidates
from ckgen.ops.grouped.indices import NAMES, HostDispatch, require_indices
from ckgen.runtime.abi import struct
from ckgen.spec.gemm.instance import INDICES

_MOST_ROWS = (1 << 31) - 1


class _Sizes(NamedTuple):
    axis: str  # that the offsets cut
    groups: int
    m: int
    n: int
    rows_of_c: int


def _require_factors(a: Form, b: Form, groups: int) -> None:
    if len(a.shape) != 2 or len(b.shape) not in (2, 3):
        raise Error(
            f"The shapes {a.shape} of a and {b.shape} of b are no grouped product. Make a (m, k), and b "
            "(groups, k, n) for groups along m, or (k, n) for groups along k."
        )
    if a.shape[1] != b.shape[-2]:
        raise Error(
            f"The shapes {a.shape} of a and {b.shape} of b do not multiply: k is {a.shape[1]} and {b.shape[-2]}. "
            "Make them equal."
        )
    if len(b.shape) == 3 and b.shape[0] != groups:
        raise Error(f"offsets has {groups} ends, and b has {b.shape[0]} groups. Give one end for each group.")
    a.require_unit_stride("a")
    b.require_unit_stride("b")


def _rows_of_product(request: GemmRequest) -> int:
    a, gather, scatter = request.a, request.gather, request.scatter
    m = gather.size if gather else a.shape[0]
    if gather and a.size and 1 not in (a.strides[1], a.shape[1]):
        raise Unsupported(f"a has strides {a.strides} (in elements), and gather takes whole rows. Make a row-major.")
    if scatter and scatter.size != m:
        source = "gather" if gather else "a"
        raise Error(f"scatter has {scatter.size} rows, and {source} has {m}. Give one for each row of the product.")
    return m


def _sizes(request: GemmRequest, groups: int) -> _Sizes:
    a, b = request.factors
    _require_factors(a, b, groups)
    if len(b.shape) == 2:
        if name := "gather" if request.gather else "scatter" if request.scatter else "":
            raise Unsupported(f"{name} is for groups along m, and a b of two axes has groups along k. Leave it out.")
        return _Sizes("k", groups, a.shape[0], b.shape[1], a.shape[0])
    m, given = _rows_of_product(request), [form.shape[0] for form in request.c if form and len(form.shape) == 2]
    rows_of_c = given[0] if request.scatter and given else m
    for name, matrix, rows in (("gather", "a", a.shape[0]), ("scatter", "c", rows_of_c)):
        if getattr(request, name) and m and not 0 < rows <= _MOST_ROWS:
            raise Error(f"{name} picks from the {rows:,} rows of {matrix}. Give {matrix} 1 to {_MOST_ROWS:,} rows.")
    return _Sizes("m", groups, m, b.shape[2], rows_of_c)


class _GroupedProduct(Product):
    groups: int

    def fits(self, shape: tuple[int, ...]) -> bool:
        return shape == self.shape

    def batch_of_scales(self, c: Form) -> tuple[int, ...]:
        return (self.groups,)


def _require_own_or_shared(form: Form, name: str, sizes: _Sizes) -> None:
    whole = sizes.groups, sizes.rows_of_c, sizes.n
    if len(form.shape) > len(whole) or not broadcasts_to(form.shape, whole):
        raise Error(
            f"{name} has shape {form.shape}, which does not broadcast to {whole}: the groups, and c's rows and "
            "columns. Give a bias for each group the shape (groups, 1, n), and a value for each row (m, 1)."
        )


def require_whole_k(request: GemmRequest) -> None:
    if request.split_k not in (None, 1):
        raise Unsupported(f"split_k is {request.split_k}, and a grouped product does not split K. Leave it out.")


def dispatch_grouped(request: GemmRequest, kind: type[Chooser] = Chooser) -> Dispatch:
    """Its slots are those of `dispatch_gemm`, then offsets, and then gather and scatter if it has them."""
    if request.offsets is None:
        raise Error("offsets is None. Pass an int32 array of each group's end, or lists as a and b.")
    indices = {name: form for name in NAMES if (form := getattr(request, name))}
    device = device_of(request, indices)
    for name, form in indices.items():
        require_indices(form, name)
    require_whole_k(request)
    sizes = _sizes(request, request.offsets.size)
    if sizes.axis == "k" and request.quantization.packing:
        raise Unsupported("A b of two axes has groups along k, which take no packed weights. Pack an axis of experts.")
    for name, form in request.quantization.forms.items():
        if len(form.shape) > 3:
            raise Error(f"{name} has shape {form.shape}. Give it two axes, or three with the groups first.")
    product = _GroupedProduct((sizes.groups,) if sizes.axis == "k" else (), (sizes.rows_of_c,), (sizes.n,))
    product.groups = sizes.groups
    index = INDICES[("gather" in indices) + 2 * ("scatter" in indices)]
    types, epilogue, forms = checked_product(
        request, device, product, lambda form, name, _: _require_own_or_shared(form, name, sizes), (sizes.axis, index)
    )
    if sizes.axis == "k" and any(types.scales):
        raise Unsupported(
            "With groups along k, only the epilogue can apply scales. Pass float32 scales for tensors, rows or "
            "columns, with no beta and at most four of them and the D operands together."
        )

    outputs = list(forms)[: len(epilogue.outputs)]
    call, slots = call_of(request, forms, outputs, struct("GroupedCall")(), not any(types.scales))
    call.batch, call.m, call.cuts_rows = sizes.groups, sizes.m, sizes.axis == "m"
    records = {"offsets": call.ends, "gather": call.gather, "scatter": call.scatter}
    limits = {"offsets": getattr(call, sizes.axis), "gather": request.a.shape[0], "scatter": sizes.rows_of_c}
    for name, form in indices.items():
        records[name].limit = limits[name]
        slots.append(Slot(name, form, (records[name],)))

    candidates_in = partial(
        grouped_candidates, device=device, types=types, epilogue=epilogue, groups=sizes.axis, index=index
    )
    what = f"{kind_of_call(types, call)} and groups along {sizes.axis}"
    chooser = kind("grouped_gemm", device, call, candidates_in, request.source, what)
    dispatch = (HostDispatch if request.a.place == HOST else Dispatch)(chooser, slots, len(outputs))
    if request.impl is not None:
        chooser.select(request.impl)
    return dispatch
