"""A fusion's plan, as far as it is known before any call: its cost, and the kernel to build."""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from torch import Tensor

from ckgen.arrays.views import Form, row_major_strides
from ckgen.dispatch.builds import BUILDS
from ckgen.dispatch.catalogues import source_of
from ckgen.errors import Error
from ckgen.ops.gemm.api import caller_for_models
from ckgen.ops.gemm.dispatch import dispatch_gemm
from ckgen.ops.gemm.request import GemmRequest
from ckgen.runtime.device import ALIGNMENT
from ckgen.torch.backend.fusion import Fusion
from ckgen.torch.backend.nodes import Size, fake
from ckgen.torch.backend.products import place_of
from ckgen.torch.operands import allows_tf32

_SIZE_IF_UNKNOWN = 1024


def _examples(sizes: Iterable[Size]) -> tuple[int, ...]:
    """A dynamic size is taken as it was in the first call. One that depends on data had none."""
    hints = (each if isinstance(each, int) else each.node.hint for each in sizes)
    return tuple(_SIZE_IF_UNKNOWN if each is None else int(each) for each in hints)


def _form(tensor: Tensor, shape: tuple[int, ...] | None = None) -> Form:
    """Packed, if it is to be seen in another `shape`."""
    layout = (shape, row_major_strides(shape)) if shape else (_examples(tensor.shape), _examples(tensor.stride()))
    skew = _examples([tensor.storage_offset()])[0] * tensor.dtype.itemsize % ALIGNMENT
    return Form(str(tensor.dtype).removeprefix("torch."), *layout, place_of(tensor), skew)


def _request(fusion: Fusion) -> GemmRequest:
    product, shape = fusion.products[0], _examples(fusion.products[0].shape)
    b, *b2 = (_form(fake(each.b)) for each in fusion.products)
    d = (
        _form(fake(node), tuple(extent if varies else 1 for extent, varies in zip(shape, spans, strict=True)))
        for node, spans in fusion.operands
    )
    types = tuple(output.dtype for output in fusion.outputs)
    return GemmRequest(
        a=_form(fake(product.a)),
        b=b,
        b2=b2[0] if b2 else None,
        c=(),
        d=tuple(d),
        alpha=1.0,
        beta=0.0,
        out_dtype=types if len(types) > 1 else types[0],
        epilogue=fusion.epilogue,
        tf32=allows_tf32(fake(product.a)),
        split_k=None,
        impl=None,
        source=source_of(None),
        device="auto",
    )


@lru_cache(maxsize=1024)
def _cost(request: GemmRequest) -> float:
    try:
        return dispatch_gemm(request).chooser.untuned.cost
    except Error:
        return math.inf


def microseconds_of(fusion: Fusion) -> float:
    """By the cost model. Infinite if no instance takes it as it is."""
    return _cost(_request(fusion))


def start_building(fusions: Iterable[Fusion]) -> None:
    """While Inductor compiles the rest. Otherwise the first call would wait for one kernel after another."""
    kind = caller_for_models().kind
    for request in dict.fromkeys(map(_request, fusions)):
        with suppress(Error):  # the call itself copies such an operand, or reports the fault
            chooser = dispatch_gemm(request, kind).chooser
            if chooser.selected.launch_count:
                BUILDS.order(chooser.device, chooser.selected.instance)
