"""A call's scales and packed weights, as plain arrays."""

from typing import Any, NamedTuple

from ckgen.arrays.libraries import view_of
from ckgen.arrays.views import HOST
from ckgen.errors import Error, Unsupported
from ckgen.ops.gemm.scales import SCALES
from ckgen.ops.weights.packed import PackedWeights, Packing, parts_of
from ckgen.runtime.registry import open_device


class ScaleArrays(NamedTuple):
    arrays: dict[str, Any]  # by name
    packing: Packing | None  # of weights of four bits


def _scales_given(scale_b: Any, has_b2: bool) -> list[Any]:
    if type(scale_b) not in (tuple, list):
        return [scale_b] * (1 + has_b2)
    if not has_b2 or len(scale_b) != 2 or any(each is None for each in scale_b):
        raise Error(f"scale_b is a {type(scale_b).__name__} of {len(scale_b)}. Pass an array, or a pair with b2.")
    return list(scale_b)


def unpacked(a: Any, b: Any, b2: Any, scale_a: Any, scale_b: Any, device: str) -> tuple[Any, Any, ScaleArrays | None]:
    """B and B2, and what scales the call has."""
    if scale_a is None and scale_b is None and type(b) is not PackedWeights and type(b2) is not PackedWeights:
        return b, b2, None
    weights, packing = [b] if b2 is None else [b, b2], None
    if not any(type(each) is PackedWeights for each in weights):
        scales = _scales_given(scale_b, b2 is not None)
    elif not all(type(each) is PackedWeights for each in weights):
        raise Error("Of b and b2, only one is packed. Pack both, or neither.")
    elif scale_b is not None:
        raise Error("scale_b is given, and packed weights have scales of their own. Leave it out.")
    else:
        # Only weights on the host have yet to learn their target.
        is_fnuz = not getattr(a, "is_cuda", False) and _is_fnuz(a, device)
        parts = [parts_of(each, is_fnuz) for each in weights]
        if b.shape != weights[-1].shape:
            raise Error(f"b2 has shape {b2.shape}, and b has {b.shape}. Make them equal.")
        if (packing := parts[0].packing) != parts[-1].packing:
            raise Unsupported("b and b2 differ in their type or their group size. Give each a call of its own.")
        weights, scales = [each.values for each in parts], [each.scales for each in parts]
        packing = packing if packing.stored.bits < 8 else None
    named = zip(SCALES, (scale_a, *scales), strict=False)
    arrays = {name: each for name, each in named if each is not None}
    for name, each in arrays.items():
        if isinstance(each, int | float):
            raise Error(f"{name} is a number. Pass it as alpha, or as a float32 array of one element.")
    return weights[0], None if b2 is None else weights[1], ScaleArrays(arrays, packing)


def _is_fnuz(a: Any, device: str) -> bool:
    return view_of(a, "a").form.place == HOST and isinstance(device, str) and open_device(device).target.fp8_is_fnuz
