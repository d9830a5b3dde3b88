"""`ckgen.quantize`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ckgen.arrays.libraries import library_of, output_view, view_of
from ckgen.arrays.torch_arrays import never_compiled
from ckgen.arrays.views import View
from ckgen.dispatch.catalogues import source_of
from ckgen.dispatch.dispatch import device_for
from ckgen.dispatch.operation import Operation
from ckgen.ops.quantize.request import (
    QuantizeRequest,
    block_of,
    dispatch_quantize,
    output_type,
    require_input,
    scales_in_row,
)
from ckgen.ops.quantize.rows import launches_for

_warm_dispatch = lru_cache(maxsize=4096)(dispatch_quantize)


@never_compiled
def quantize(x: Any, block: int | None = None, *, out_dtype: Any = None, device: str = "auto") -> tuple[Any, Any]:
    """Returns `q` in fp8 and `scale` in f32, whose product is nearly `x`. They can be a product's `a` and `scale_a`.

    For an `x` of (…, k), `scale` is (…, 1), or (…, ⌈k/128⌉) with `block=128`. `q` is the target's own e4m3 by default.
    """
    view, length, device = view_of(x, "x"), block_of(block), str(device)
    require_input(view.form)
    output = output_type(out_dtype, device_for({"x": view.form}, device).target)
    library, shape = library_of(x), view.form.shape
    q = library.empty(view, shape, output.array_name)
    scale = library.empty(view, (*shape[:-1], scales_in_row(shape[-1], length)), "float32")
    views = output_view(q, "q"), output_view(scale, "scale"), view
    for parts in launches_for(*(each.form for each in views)):
        own = [View(each.address + at, form, each.array) for each, (at, form) in zip(views, parts, strict=True)]
        _warm_dispatch(QuantizeRequest(own[0].form, own[1].form, own[2].form, length, (), device)).run(own, [])
    return q, scale


class Quantize(Operation):
    """One launch on ckgen's own device memory, for the checks and the tuner. The views are q, scale and x."""

    def __init__(self, views: Sequence[View], block: int, specs: Any) -> None:
        q, scale, x = views
        self._views, self._values = [view_of(each, "a view") for each in views], []
        self._request = QuantizeRequest(q.form, scale.form, x.form, block, source_of(specs), "auto")
        super().__init__(dispatch_quantize(self._request), [x], [q, scale], (q, scale))
