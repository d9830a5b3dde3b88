"""Checks a checkpoint's tensors against their format, and finds the sizes that they imply."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.libraries import view_of
from ckgen.arrays.views import HOST, Form
from ckgen.errors import Error, Unsupported, either
from ckgen.hardware.dtypes import FP4, U4
from ckgen.integers import ceil_div
from ckgen.ops.weights.formats import NIBBLES, WORDS, Format
from ckgen.ops.weights.packed import Packing
from ckgen.ops.weights.tensors import Shape

_GROUPS = (32, 64, 128)
_MX_BLOCK, _FP8_BLOCK = 32, 128
_GROUP_STEP = 16  # other libraries' kernels take groups that are multiples of this


def _require_types(kind: Format, forms: Mapping[str, Form]) -> None:
    if "zeros" in forms and kind.stored != U4:
        raise Error(f"zeros is given, and {kind.name} has no zero points. Leave it out.")
    if "zeros" not in forms and kind.stored == U4 and kind.default_zero is None:
        raise Error(f"zeros is missing, and {kind.name} needs it. Pass the checkpoint's qzeros, of shape (k/g, n/8).")
    for name, form in forms.items():
        types = {"q": kind.q_types, "scales": kind.scale_types, "zeros": WORDS}[name]
        if form.type_name not in types:
            raise Error(
                f"{name} is {form.type_name}, and {kind.name} stores it as {either(types)}. "
                "Pass the checkpoint's tensor as it is."
            )


def _wrong_q(kind: Format, forms: Mapping[str, Form]) -> Error:
    return Error(
        f"q has shape {forms['q'].shape}, and {kind.name} stores it as {kind.q_shape}, after an axis of experts if "
        "there is one. Pass the checkpoint's tensor as it is."
    )


def _require_shape(kind: Format, forms: Mapping[str, Form], name: str, shapes: Iterable[Shape], why: str = "") -> None:
    fitting = list(dict.fromkeys(shapes))
    if forms[name].shape not in fitting:
        raise Error(
            f"{name} has shape {forms[name].shape}. With q of shape {forms['q'].shape}, {kind.name} needs "
            f"{either(fitting)}{why}. Check the format, and that both are of one layer."
        )


def _group_indices(g_idx: Any, experts: Shape, lengths: range) -> NDArray[Any]:
    """On the host, wherever it was."""
    view = view_of(g_idx, "g_idx")
    if not view.form.type_name.startswith(("int", "uint")):
        raise Error(f"g_idx is {view.form.type_name}. Pass the checkpoint's tensor of integers, or leave it out.")
    shape = view.form.shape
    if not shape or shape[:-1] not in ((), experts) or shape[-1] not in lengths:
        fitting = dict.fromkeys([(lengths[-1],), (*experts, lengths[-1])])
        raise Error(f"g_idx has shape {shape}, and needs {either(fitting)}: the group of each k. Or leave it out.")
    if view.form.place == HOST:
        return view.at().copy()
    if not hasattr(g_idx, "tolist"):
        raise Error(f"g_idx is a {type(g_idx).__name__} on {view.form.place}. Move it to the host.")
    return np.array(g_idx.tolist()).reshape(shape)


def _require_in_order(indices: NDArray[Any], block: int) -> None:
    k = indices.shape[-1]
    if (indices == np.arange(k) // (block or k or 1)).all():
        return
    if (indices[..., 1:] < indices[..., :-1]).any():
        raise Unsupported(
            "g_idx reorders k (desc_act, or actorder 'group'), and ckgen's kernels take groups of adjacent k. "
            "Use a checkpoint that was quantised with desc_act=False, static groups or actorder 'weight'."
        )
    raise Unsupported(
        f"g_idx is not arange({k}) // {block or k}, as the shape of scales implies. "
        f"Use groups of {either([*_GROUPS, 'all of k'])}."
    )


def _u4_sizes(kind: Format, forms: Mapping[str, Form], g_idx: Any) -> tuple[int, int, int]:
    def stored(along_k: int, along_n: int) -> Shape:
        return (*experts, along_n, along_k) if kind.has_n_first else (*experts, along_k, along_n)

    experts, scales = forms["q"].shape[:-2], forms["scales"].shape
    k, n = forms["q"].shape[-2:][:: -1 if kind.has_n_first else 1]
    # The last word may be part empty. Then scales tells n, and only g_idx can tell k.
    if kind.packs_n:
        n = scales[-1] if scales and ceil_div(scales[-1], NIBBLES) == n else n * NIBBLES
    lengths = range(k, k + 1) if kind.packs_n else range(max(0, (k - 1) * NIBBLES + 1), k * NIBBLES + 1)
    indices = None if g_idx is None else _group_indices(g_idx, experts, lengths)
    k = lengths[-1] if indices is None else indices.shape[-1]
    # Each size is twice the last, so no two of them give the same count above 1.
    blocks = {ceil_div(k, group): group for group in _GROUPS} | {1: 0}
    why = f", for 4 bits in groups of {either([*_GROUPS, 'all of k'])}"
    _require_shape(kind, forms, "scales", (stored(count, n) for count in blocks), why)
    count = scales[-1 if kind.has_n_first else -2]
    if "zeros" in forms:
        _require_shape(kind, forms, "zeros", [stored(count, ceil_div(n, NIBBLES))], f", as scales has {scales}")
    block = blocks[count]
    if indices is not None:
        _require_in_order(indices, block)
    elif block and k % block and k % (count * _GROUP_STEP) == 0 and not kind.has_short_groups:
        raise Unsupported(
            f"scales has shape {scales}, which for k = {k} means groups of {k // count}, and ckgen takes "
            f"{either([*_GROUPS, 'all of k'])}. If they are of {block} with a short last one, pass "
            f"g_idx=arange({k}) // {block}."
        )
    return k, n, block


def _fp4_shape(kind: Format, forms: Mapping[str, Form]) -> Shape:
    q, scales = forms["q"].shape, forms["scales"].shape
    # Three axes are gpt-oss's blocks of one matrix, or the lines of several experts.
    if len(q) == 4 or (len(q) == 3 and len(scales) != 3 and q[-1] == _MX_BLOCK // 2):
        if q[-1] != _MX_BLOCK // 2:
            raise _wrong_q(kind, forms)
        q = (*q[:-2], q[-2] * q[-1])
    *experts, n, length = q
    _require_shape(kind, forms, "scales", [(*experts, n, ceil_div(2 * length, _MX_BLOCK))], ", for blocks of 32")
    return (*experts, 2 * length, n)


def _fp8_sizes(kind: Format, forms: Mapping[str, Form]) -> tuple[int, int, int]:
    *experts, n, k = forms["q"].shape
    blocks = {(*experts, ceil_div(n, _FP8_BLOCK), ceil_div(k, _FP8_BLOCK)): _FP8_BLOCK, (*experts, n, 1): 0}
    _require_shape(kind, forms, "scales", blocks, ", for blocks of 128×128 or for rows")
    return k, n, blocks[forms["scales"].shape]


def checked(kind: Format, forms: Mapping[str, Form], g_idx: Any) -> tuple[Shape, Packing]:
    """The shape is that of the `b` that the tensors stand for."""
    _require_types(kind, forms)
    if g_idx is not None and kind.stored != U4:
        raise Error(f"g_idx is given, and {kind.name} has none. Leave it out.")
    if not 2 <= len(forms["q"].shape) <= 3 + (kind.stored == FP4):
        raise _wrong_q(kind, forms)
    if kind.stored == FP4:
        shape = _fp4_shape(kind, forms)
        return shape, Packing(FP4, shape[-2], _MX_BLOCK)
    k, n, block = _u4_sizes(kind, forms, g_idx) if kind.stored == U4 else _fp8_sizes(kind, forms)
    return (*forms["q"].shape[:-2], k, n), Packing(kind.stored, k, block)
