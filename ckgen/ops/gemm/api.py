"""`ckgen.gemm` and `ckgen.Gemm`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ckgen.arrays.libraries import in_place_view, library_of, mark_written, output_view, view_of
from ckgen.arrays.scalars import kind_of, number_of, scalar_of
from ckgen.arrays.torch_arrays import never_compiled
from ckgen.arrays.views import HOST, View
from ckgen.dispatch.catalogues import source_of
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch
from ckgen.dispatch.operation import Operation
from ckgen.dispatch.warm import WarmCalls
from ckgen.errors import Error
from ckgen.ops.gemm.background import BackgroundChooser
from ckgen.ops.gemm.dispatch import dispatch_gemm
from ckgen.ops.gemm.loop import Loop
from ckgen.ops.gemm.outputs import names_of
from ckgen.ops.gemm.request import GemmRequest, check_options
from ckgen.ops.gemm.scales import Quantization
from ckgen.ops.gemm.weights import ScaleArrays, unpacked

_NUMBERS, _SEQUENCES = (int, float), (tuple, list)
Indices = Mapping[str, Any] | None  # a grouped call's int32 arrays, by name
_LARGEST = sys.float_info.max


def d_view(operand: Any, name: str, place: str) -> View:
    if isinstance(operand, int | float):
        if place != HOST:
            raise Error(f"{name} is a number. Write it into the epilogue, or pass an array on {place}.")
        operand = np.float64(number_of(operand, name))
    return view_of(operand, name)


def d_operands(d: Any) -> Sequence[Any]:
    return d if type(d) in (tuple, list) else () if d is None else (d,)


def outputs_of(c: Any, view: Callable[[Any, str], View]) -> Sequence[View | None]:
    if type(c) not in (tuple, list):
        return () if c is None else (view(c, "c"),)
    if len(c) != 2:
        raise Error(
            f"c is a {type(c).__name__} of {len(c)}. Pass an array, or a pair for an epilogue with two outputs."
        )
    return [None if each is None else view(each, name) for each, name in zip(c, names_of("c", 2), strict=True)]


def result_of(c: Any, views: Sequence[View], count: int) -> Any:
    """The caller's own arrays, or those that were allocated."""
    if count == 1:
        return views[0].array if c is None else c
    return tuple(view.array if own is None else own for own, view in zip(c or (None, None), views, strict=False))


def prepare(
    dispatch_of: Callable[[GemmRequest], Dispatch],
    outputs: Sequence[View | None],
    a: Any,
    b: Any,
    b2: Any,
    alpha: Any,
    beta: Any,
    d: Any,
    out_dtype: Any,
    *options: Any,
    indices: Indices = None,
    scales: ScaleArrays | None = None,
) -> tuple[GemmRequest, Dispatch, list[View], list[tuple[Any, float]]]:
    """The first views are the outputs', of which those that are missing are allocated."""
    views = [view_of(a, "a"), view_of(b, "b"), *(() if b2 is None else [view_of(b2, "b2")])]
    place = views[0].form.place
    operands = [d_view(operand, f"d{index}", place) for index, operand in enumerate(d_operands(d))]
    alpha, beta = scalar_of(alpha, "alpha", place), scalar_of(beta, "beta", place)
    request = GemmRequest(
        views[0].form,
        views[1].form,
        None if b2 is None else views[2].form,
        tuple([view and view.form for view in outputs]),
        tuple([view.form for view in operands]),
        kind_of(alpha),
        kind_of(beta),
        tuple(out_dtype) if type(out_dtype) is list else out_dtype,
        *options,
    )
    views += operands
    if scales:
        views += (own := [view_of(each, name) for name, each in scales.arrays.items()])
        forms = {name: view.form for name, view in zip(scales.arrays, own, strict=True)}
        request = request._replace(quantization=Quantization(**forms, packing=scales.packing))
    index_views = {name: view_of(each, name) for name, each in indices.items()} if indices else {}
    if index_views:
        request = request._replace(**{name: view.form for name, view in index_views.items()})  # type: ignore[arg-type]
    try:
        dispatch = dispatch_of(request)
    except TypeError:
        check_options(request)  # one that cannot be hashed stops the lookup before it is checked
        raise

    values = []
    for record, scalar in zip(dispatch.scalars, (alpha, beta), strict=True):
        if isinstance(scalar, View):
            views.append(scalar)
        else:
            values.append((record, scalar))
    views += index_views.values()
    like = views[0]
    for index in range(dispatch.outputs):
        if not (output := outputs and outputs[index]):
            name, form, _ = dispatch.slots[index]
            output = view_of(library_of(a).empty(like, form.shape, form.type_name), name)
        views.insert(index, output)
    if outputs:
        dispatch.require_separate(views)
    return request, dispatch, views, values


class Caller:
    """The calls that choose their plans in one way. `options` are out_dtype, epilogue, tf32, split_k, impl, device."""

    def __init__(self, kind: type[Chooser], dispatch_of: Callable[..., Dispatch] = dispatch_gemm) -> None:
        self.kind = kind
        self._dispatch_of = lru_cache(maxsize=4096)(partial(dispatch_of, kind=kind))
        self.warm = WarmCalls()

    def checked(
        self,
        a: Any,
        b: Any,
        c: Any,
        b2: Any,
        alpha: Any,
        beta: Any,
        d: Any,
        specs: Any,
        options: tuple[Any, ...],
        indices: Indices = None,
        scales: ScaleArrays | None = None,
    ) -> tuple[Dispatch, Any]:
        """Checks every argument, and runs. Returns the result last."""
        options = *options[:-1], source_of(specs), options[-1]
        outputs = outputs_of(c, in_place_view)
        _, dispatch, views, values = prepare(
            self._dispatch_of, outputs, a, b, b2, alpha, beta, d, *options, indices=indices, scales=scales
        )
        dispatch.run(views, values)
        for output in outputs:
            if output:
                mark_written(output.array)
        return dispatch, result_of(c, views, dispatch.outputs)

    def gemm(
        self,
        a: Any,
        b: Any,
        c: Any,
        b2: Any,
        alpha: Any,
        beta: Any,
        d: Any,
        specs: Any,
        options: tuple[Any, ...],
        indices: Indices = None,
        scale_a: Any = None,
        scale_b: Any = None,
    ) -> Any:
        b, b2, scales = unpacked(a, b, b2, scale_a, scale_b, options[-1])
        are_numbers = (
            type(alpha) in _NUMBERS and type(beta) in _NUMBERS and abs(alpha) < _LARGEST and abs(beta) < _LARGEST
        )
        if not (are_numbers and specs is None and type(d) in _SEQUENCES and hasattr(a, "data_ptr")):
            return self.checked(a, b, c, b2, alpha, beta, d, specs, options, indices, scales)[1]
        tensors = (a, b, *d) if b2 is None else (a, b, b2, *d)
        if c is not None:
            tensors = (*c, *tensors) if type(c) in _SEQUENCES else (c, *tensors)
        key: object = options, type(c), b2 is None, len(d), alpha == 0, alpha == 1, beta == 0, beta == 1
        if scales:
            key, tensors = (key, scales.packing, *scales.arrays), (*tensors, *scales.arrays.values())
        if indices:
            key, tensors = (key, *indices), (*tensors, *indices.values())
        if outputs := self.warm.run(key, tensors, alpha, beta):
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        dispatch, result = self.checked(a, b, c, b2, alpha, beta, d, specs, options, indices, scales)
        allocated = () if c is not None else result if dispatch.outputs > 1 else (result,)
        self.warm.remember(key, tensors, dispatch, allocated)
        return result


REPRODUCIBLE, _WITHOUT_STALLS = Caller(Chooser), Caller(BackgroundChooser)


def caller_for_models() -> Caller:
    return REPRODUCIBLE if sys.modules["torch"].are_deterministic_algorithms_enabled() else _WITHOUT_STALLS


@never_compiled
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    b2: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    out_dtype: Any = None,
    epilogue: str | None = None,
    d: Sequence[Any] = (),
    tf32: bool = False,
    split_k: int | None = None,
    impl: str | None = None,
    specs: Any = None,
    device: str = "auto",
) -> Any:
    """Sets `c = epilogue(alpha * a @ b + beta * c)` and returns `c`, which it allocates if none is given.

    `a` and `b` broadcast as in `numpy.matmul`, and are used with the strides that they have. In the
    epilogue, `acc` is that sum and `d0` to `d3` are the arrays in `d`, each broadcast to `c`'s shape. `acc2`
    is `alpha * a @ b2`. With two expressions, such as "gelu(acc), acc", `c` and the result are pairs.

    `scale_a` and `scale_b` multiply `a` and `b` before the product, by tensor, row, column or block. `b` may be
    what `pack_weights` returns.
    """
    options = out_dtype, epilogue, tf32, split_k, impl, device
    return REPRODUCIBLE.gemm(a, b, c, b2, alpha, beta, d, specs, options, None, scale_a, scale_b)


@never_compiled
def gemm_without_stalls(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    b2: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    out_dtype: Any = None,
    epilogue: str | None = None,
    d: Sequence[Any] = (),
    tf32: bool = False,
) -> Any:
    """`gemm` on a model's tensors. It may run another kernel while the best one builds, and so give other bits."""
    return caller_for_models().gemm(a, b, c, b2, alpha, beta, d, None, (out_dtype, epilogue, tf32, None, None, "auto"))


class PlannedProduct(Operation):
    """What `Gemm` and `GroupedGemm` share."""

    def _plan(
        self,
        dispatch_of: Callable[[GemmRequest], Dispatch],
        a: Any,
        b: Any,
        c: Any,
        b2: Any,
        scale_a: Any,
        scale_b: Any,
        alpha: Any,
        beta: Any,
        d: Any,
        options: tuple[Any, ...],
        indices: Indices = None,
    ) -> None:
        outputs, d = outputs_of(c, in_place_view), tuple(d_operands(d))
        b, b2, scales = unpacked(a, b, b2, scale_a, scale_b, options[-1])
        self._arguments, self._indices, self._scales = (a, b, b2, alpha, beta, d, *options), indices, scales
        request, dispatch = self._prepare(dispatch_of, outputs)
        self._request = request._replace(c=tuple(view.form for view in self._views[: dispatch.outputs]))
        result = result_of(c, self._views, dispatch.outputs)
        inputs = [a, b, b2, alpha, beta, *d, *(indices or {}).values(), *(scales.arrays.values() if scales else ())]
        Operation.__init__(self, dispatch, inputs, result if dispatch.outputs > 1 else [result], result)

    def _prepare(
        self, dispatch_of: Callable[[GemmRequest], Dispatch], outputs: Sequence[View | None]
    ) -> tuple[GemmRequest, Dispatch]:
        request, dispatch, self._views, self._values = prepare(
            dispatch_of, outputs, *self._arguments, indices=self._indices, scales=self._scales
        )
        return request, dispatch

    def _prepare_again(self) -> None:
        self._prepare(self._same_dispatch, outputs_of(self._result, output_view))


class Gemm(PlannedProduct):
    """A `gemm` call that can be asked about, and run many times."""

    @never_compiled
    def __init__(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        *,
        b2: Any = None,
        scale_a: Any = None,
        scale_b: Any = None,
        alpha: Any = 1,
        beta: Any = 0,
        out_dtype: Any = None,
        epilogue: str | None = None,
        d: Sequence[Any] = (),
        tf32: bool = False,
        split_k: int | None = None,
        impl: str | None = None,
        specs: Any = None,
        device: str = "auto",
    ) -> None:
        options = out_dtype, epilogue, tf32, split_k, impl, source_of(specs), device
        self._plan(dispatch_gemm, a, b, c, b2, scale_a, scale_b, alpha, beta, d, options)
        dispatch = self._dispatch
        self._choosers = [part.chooser for part in (dispatch.parts if isinstance(dispatch, Loop) else [dispatch])]
        for chooser in self._choosers:
            chooser.keeps_its_choice = True

    def select_impl(self, name: str) -> None:
        """Runs `name` from now on, or raises `Unsupported` with the reason."""
        for chooser in self._choosers:
            chooser.select_as_ranked(name)

    def explain(self) -> str:
        """Which instance runs, and why, and in how many launches if the batch axes do not collapse."""
        reasons = " ".join(dict.fromkeys(chooser.explain() for chooser in self._choosers))
        if isinstance(self._dispatch, Loop):
            reasons += f" The batch axes do not collapse into one, so it is a loop of {len(self._dispatch.steps)}."
        return reasons

    @property
    def workspace_size(self) -> int:
        """The bytes that the selected instance needs."""
        return max(chooser.selected.workspace_size for chooser in self._choosers)
