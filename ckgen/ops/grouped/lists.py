"""A list of unrelated problems as one launch, which reads each problem's arguments from a table on the device."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from math import isqrt
from operator import or_
from typing import Any, NamedTuple

from ckgen.arrays.libraries import library_of
from ckgen.arrays.views import HOST, Form, View, overlap
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch, Slot, Values
from ckgen.errors import Error, Unsupported
from ckgen.ops.gemm.dispatch import call_of, layout_of
from ckgen.ops.gemm.request import GemmRequest, device_of, require_broadcast, unit_axes
from ckgen.ops.gemm.shapes import product_of
from ckgen.ops.gemm.signature import checked_product
from ckgen.ops.grouped.candidates import grouped_candidates
from ckgen.ops.grouped.request import require_whole_k
from ckgen.runtime.abi import struct
from ckgen.runtime.device import ALIGNMENT, Buffer, Device
from ckgen.runtime.planner import Plan, list_table
from ckgen.spec.epilogue import Epilogue
from ckgen.spec.gemm.types import Types


class Checked(NamedTuple):
    """One problem."""

    device: Device
    types: Types
    epilogue: Epilogue
    forms: dict[str, Form]  # by name, the outputs first


@lru_cache(maxsize=4096)
def checked_problem(request: GemmRequest) -> Checked:
    device = device_of(request, {})
    require_whole_k(request)
    for name in ("a", "b"):
        if len(shape := getattr(request, name).shape) != 2:
            raise Error(f"{name} has shape {shape}. Give each array of the list two axes.")
    product = product_of(request.a, request.b)
    checked = Checked(device, *checked_product(request, device, product, require_broadcast, ("list", "none")))
    if (types := checked.types).a != types.b:
        raise Unsupported(f"a is {types.a} and b is {types.b}, and a list of problems takes one type. Convert b.")
    name, form = next(iter(checked.forms.items()))
    if form.shape != product.shape:
        raise Error(f"{name} has shape {form.shape}, and the product has {product.shape}. Make them equal.")
    return checked


def _standing_for(forms: Sequence[Form], name: str, rows: int, columns: int) -> Form:
    """A matrix in the memory order of all of `forms`, and as badly aligned as the worst."""
    if not (axes := set.intersection(*map(unit_axes, forms))):
        raise Unsupported(f"{name} has both row-major and column-major arrays. Use a call for each memory order.")
    is_row_major = -1 in axes
    pitch = reduce(or_, (form.strides[not is_row_major] for form in forms)) % ALIGNMENT + ALIGNMENT
    strides = (pitch * rows, *((pitch, 1) if is_row_major else (1, pitch)))
    return forms[0]._replace(shape=(1, rows, columns), strides=strides, skew=reduce(or_, (each.skew for each in forms)))


def _typical_call(request: GemmRequest, problems: Sequence[Checked], outputs: Sequence[str]) -> Any:
    """See csrc/planner/plan_list.h. Its sizes are the problems', weighted by their elements of C."""
    sizes = [(*each.forms["a"].shape, each.forms["b"].shape[1]) for each in problems]
    elements = sum(m * n for m, _, n in sizes)
    m, k, n = (sum(each[axis] * each[0] * each[2] for each in sizes) // max(elements, 1) for axis in range(3))
    # Together they have the list's elements. No extent is 1, along which any layout would do.
    scale = isqrt(max(m * n * len(sizes) // max(elements, 1), 1))
    m, n, k = (max(each, 2) for each in (m // scale, n // scale, k))
    shapes = {outputs[0]: (m, n), "a": (m, k), "b": (k, n)} | ({"b2": (k, n)} if request.b2 else {})
    forms = {
        name: _standing_for([each.forms[name] for each in problems], name, *shape) for name, shape in shapes.items()
    }
    call, slots = call_of(request, forms, outputs[:1], struct("GroupedCall")())
    for slot in slots:
        for record in slot.records:
            record.data = ALIGNMENT + slot.form.skew
    call.batch, call.list_elements, call.list_sides = len(sizes), elements, sum(m + n for m, _, n in sizes)
    return call


class ListDispatch(Dispatch):
    """Its slots are every problem's outputs, then each one's inputs, and then alpha and beta if they are arrays."""

    def __init__(self, request: GemmRequest, problems: Sequence[Checked]) -> None:
        """`request` is the first problem's."""
        device, types, epilogue, forms = problems[0]
        for index, each in enumerate(problems):
            if each[:3] != problems[0][:3]:
                raise Error(f"Problems 0 and {index} differ in a type or in their device. Use a call for each kind.")
        outputs = list(forms)[: len(epilogue.outputs)]
        call = _typical_call(request, problems, outputs)
        self._calls = (struct("GemmCall") * len(problems))()
        written: list[Slot] = []
        read: list[Slot] = []
        for index, each in enumerate(problems):
            _, slots = call_of(request._replace(alpha=1.0, beta=0.0), each.forms, outputs, into=self._calls[index])
            named = [slot._replace(name=f"{slot.name} of problem {index}") for slot in slots]
            written += named[: len(outputs)]
            read += named[len(outputs) :]
        scalars = {name: form for name in ("alpha", "beta") if isinstance(form := getattr(request, name), Form)}
        read += [Slot(name, form, (getattr(call, name),)) for name, form in scalars.items()]

        candidates_in = partial(
            grouped_candidates, device=device, types=types, epilogue=epilogue, groups="list", index="none"
        )
        what = f"{types.input} with layout {layout_of(call)} and groups: list"
        super().__init__(
            Chooser("grouped_gemm", device, call, candidates_in, request.source, what), written + read, len(written)
        )
        self._tables: list[Buffer] = []  # a launch in flight, or a graph, may hold any of them
        if request.impl is not None:
            self.chooser.select(request.impl)

    def require_separate(self, views: Sequence[View]) -> None:
        """By a sweep along memory, since a list may have thousands of arrays."""
        spans = [
            (view.address + low, view.address + high, index)
            for index, (view, (low, high)) in enumerate(zip(views, self._reaches, strict=True))
        ]
        open_spans: list[list[tuple[int, int]]] = [[], []]  # the ends of inputs, and of outputs
        for start, end, index in sorted(spans):
            is_output = index < self.outputs
            for spans_of_kind in open_spans[not is_output :]:
                spans_of_kind[:] = [each for each in spans_of_kind if each[0] > start]
                for _, other in spans_of_kind:
                    if overlap(views[index], views[other]):
                        output, second = (self.slots[each].name for each in sorted((index, other)))
                        raise Error(f"{output} overlaps {second} in memory. Give each c memory of its own.")
            open_spans[is_output].append((end, index))

    def _bind(self, plan: Plan, addresses: Sequence[int], values: Values, workspace: int) -> None:
        self._point_at(addresses)
        for record, value in values:
            record.value = value
        if self._is_on_host:
            self._tables.clear()  # its launches are over
        self._tables.append(self.device.mirror(list_table(plan.instance, self.device, self.call, self._calls)))
        self.device.synchronize()  # an upload may return before another stream can see it
        self.call.ends.data = self._tables[-1].address
        super()._bind(plan, addresses, values, workspace)

    def wait(self, output: View) -> None:
        """Before the tables are freed with this object."""
        if output.form.place != HOST:
            self.device.synchronize(library_of(output.array).stream(output))
