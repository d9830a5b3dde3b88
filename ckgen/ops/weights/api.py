"""`ckgen.pack_weights`."""

from functools import partial
from typing import Any

from ckgen.arrays.libraries import view_of
from ckgen.arrays.torch_arrays import never_compiled
from ckgen.arrays.views import HOST
from ckgen.dispatch.dispatch import device_for
from ckgen.errors import Error, quoted, suggestion
from ckgen.hardware.dtypes import FP4, U4
from ckgen.once import once
from ckgen.ops.weights.checks import checked
from ckgen.ops.weights.floats import as_fnuz, pack_fp4, pack_fp8
from ckgen.ops.weights.formats import FORMATS
from ckgen.ops.weights.integers import pack_u4
from ckgen.ops.weights.packed import PackedWeights
from ckgen.ops.weights.tensors import tensors_of


@never_compiled
def pack_weights(q: Any, scales: Any, zeros: Any = None, *, format: str, g_idx: Any = None) -> PackedWeights:
    """A checkpoint's quantised weights, as the `b` of a product. They are copied, and the arguments can be freed.

    `format` is gptq, gptq_v2, awq, compressed-tensors, mxfp4 or fp8. The tensors are as the checkpoint stores them,
    with a leading axis of experts if it has one. A `g_idx` must not reorder k.
    """
    if not isinstance(format, str) or format not in FORMATS:
        raise Error(f"format is {quoted(format)}. {suggestion(str(format), FORMATS)}")
    given = {"q": q, "scales": scales} | ({} if zeros is None else {"zeros": zeros})
    views = {name: view_of(array, name) for name, array in given.items()}
    forms = {name: view.form for name, view in views.items()}
    place, kind = forms["q"].place, FORMATS[format]
    if stray := next((name for name, form in forms.items() if form.place != place), None):
        raise Error(f"q is on {place} and {stray} is on {forms[stray].place}. Move them to one device.")
    shape, packing = checked(kind, forms, g_idx)
    library, tensors = tensors_of(views)
    if kind.stored in (U4, FP4):
        parts = (partial(pack_u4, kind) if kind.stored == U4 else pack_fp4)(library, tensors, shape, packing)
        return PackedWeights(shape, lambda _: parts)
    is_fnuz = place != HOST and device_for(forms, "auto").target.fp8_is_fnuz
    own = pack_fp8(library, tensors, shape, packing, is_fnuz)
    if place != HOST:
        return PackedWeights(shape, lambda _: own)
    converted = once(partial(as_fnuz, library, own))
    return PackedWeights(shape, lambda wants_fnuz: converted() if wants_fnuz else own)
