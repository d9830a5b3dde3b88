"""Checks a call's scales and stored types, and decides whether the main loop or the epilogue applies the scales."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ckgen.arrays.views import Form
from ckgen.errors import Error, SpecError, Unsupported, either
from ckgen.hardware.dtypes import FP4, U4
from ckgen.integers import ceil_div
from ckgen.ops.gemm.shapes import Shape, broadcasts_to
from ckgen.ops.weights.packed import Packing
from ckgen.spec.epilogue import OPERANDS, Epilogue, parse_epilogue
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, MX, Scale, Scales

SCALES = ("scale_a", "scale_b", "scale_b2")
E8M0_NAMES = ("uint8", "float8_e8m0fnu")


class Quantization(NamedTuple):
    """Of a call. With packed weights, `scale_b` and `scale_b2` are theirs."""

    scale_a: Form | None = None
    scale_b: Form | None = None
    scale_b2: Form | None = None
    packing: Packing | None = None  # of weights of four bits

    @property
    def forms(self) -> dict[str, Form]:
        return {name: form for name in SCALES if (form := getattr(self, name))}

    @property
    def has_mx(self) -> bool:
        return any(each.type_name in E8M0_NAMES for each in self.forms.values())

    def has_fp4_a(self, a: Form) -> bool:
        """Bytes are pairs of fp4 where there is an MX scale."""
        return a.type_name == FP4.array_name and self.has_mx

    def factors(self, a: Form, b: Form) -> tuple[Form, Form]:
        """With the shapes of their values, of which a byte may hold two."""
        if self.has_fp4_a(a) and a.shape:
            if a.size and 1 not in (a.strides[-1], a.shape[-1]):
                raise Unsupported(f"a is fp4 with strides {a.strides} (in bytes). Make its last axis contiguous.")
            a = a._replace(shape=(*a.shape[:-1], 2 * a.shape[-1]), strides=(*a.strides[:-1], 1))
        if self.packing:
            b = b._replace(
                shape=(*b.shape[:-2], self.packing.k, b.shape[-1]), strides=(*b.strides[:-2], 1, b.strides[-1])
            )
        return a, b


def _shapes(name: str, rows: int, k: int, is_mx: bool) -> dict[Shape, Scale]:
    """The last two axes of each kind of scale. A scale for all of k is one for every block, with a stride of zero."""
    if is_mx:
        kinds = [(rows, ceil_div(k, MX.k), MX)]
    elif name == "scale_a":
        kinds = [(1, 1, BY_ROW), (rows, 1, BY_ROW), (rows, ceil_div(k, BY_ROW.k), BY_ROW)]
    else:
        blocks = ceil_div(k, BY_ROW.k)
        kinds = [
            (1, 1, BY_BLOCK),
            (rows, 1, BY_ROW),
            (ceil_div(rows, BY_BLOCK.rows), blocks, BY_BLOCK),
            (rows, blocks, BY_ROW),
        ]
    shapes: dict[Shape, Scale] = {}
    for *shape, scale in kinds:
        shapes.setdefault(tuple(shape if name == "scale_a" else reversed(shape)), scale)
    return shapes


def _scale_of(name: str, form: Form, operand: Form, batch: Shape) -> Scale:
    """`operand` has the shape of its values. `batch` is the result's."""
    is_a, is_mx = name == "scale_a", form.type_name in E8M0_NAMES
    is_vector = len(operand.shape) == 1
    k, rows = (operand.shape[0], 1) if is_vector else operand.shape[-2:][:: -1 if is_a else 1]
    shape = form.shape
    if form.size == 1:
        shape = 1, 1
    elif is_vector and shape:
        shape = (*shape[:-1], 1, shape[-1]) if is_a else (*shape, 1)
    scale = _shapes(name, rows, k, is_mx).get(shape[-2:])
    if scale and (is_mx or form.type_name == "float32") and broadcasts_to(shape[:-2], batch):
        if form.skew % form.item_size:
            raise Error(f"{name} starts at an address that is no multiple of its 4-byte elements. Copy it.")
        return scale
    axes = slice(is_a, 1 + is_a) if is_vector else slice(2)
    f32, mx = (
        either(dict.fromkeys(str(each[axes]) for each in _shapes(name, rows, k, kind))) for kind in (False, True)
    )
    leading = f" Axes before those broadcast to {batch}." if batch else ""
    raise Error(
        f"{name} is {form.type_name} of shape {form.shape}, and {name[6:]} has shape {operand.shape}. Pass float32 of "
        f"shape {f32}; or e8m0, as uint8, of shape {mx}.{leading}"
    )


def scales_of(given: Quantization, a: Form, b: Form, batch: Shape) -> Scales:
    """As a main loop would apply them. `a` and `b` have the shapes of their values."""
    of_a = given.scale_a and _scale_of("scale_a", given.scale_a, a, batch)
    if packing := given.packing:
        return Scales(of_a, Scale(1, packing.block or BY_ROW.k) if packing.stored == U4 else MX)
    of_b = [_scale_of(name, form, b, batch) for name, form in given.forms.items() if name != "scale_a"]
    if len(of_b) > 1 and MX not in of_b and any(each and each.size == 1 for each in (given.scale_b, given.scale_b2)):
        of_b = [min(of_b)]  # one element serves any block
    if len(set(of_b)) > 1:
        raise Unsupported(f"b has scales for blocks of {of_b[0]}, and b2 for {of_b[1]}. Give both scales of one shape.")
    return Scales(of_a, *of_b[:1])


def suit_epilogue(forms: Mapping[str, Form], b: Form, has_index: bool) -> bool:
    """Whether each scale is one f32 for all of k, which broadcasts to c as a D operand does."""

    def suits(name: str, form: Form) -> bool:
        if form.type_name != "float32" or form.size == 1:
            return form.type_name == "float32"
        if name == "scale_a":  # a D operand goes by c's rows, which an index sets apart from a's
            return form.shape[-1] == 1 and not (has_index and form.shape[-2] > 1)
        return form.shape[-1] == 1 if len(b.shape) == 1 else form.shape[-2] == 1 and form.shape[-1] in (1, b.shape[-1])

    return all(suits(name, form) for name, form in forms.items())


def with_scales(epilogue: Epilogue, names: Sequence[str]) -> Epilogue | None:
    """The same on scaled accumulators, with the scales as its first operands. None if it has no room."""
    places = {name: OPERANDS[index] for index, name in enumerate(names)}
    words = dict(zip(OPERANDS, OPERANDS[len(names) :], strict=False))
    for word, own in (("acc", "scale_b"), ("acc2", "scale_b2")):
        words[word] = f"({' * '.join([word, *(places[name] for name in ('scale_a', own) if name in places)])})"
    count = len(names) + epilogue.operand_count
    if count > len(OPERANDS):
        return None
    try:
        scaled = parse_epilogue(re.sub(r"\w+", lambda word: words.get(word[0], word[0]), epilogue.text))
    except SpecError:  # too long or too deep now
        return None
    return scaled if scaled.operand_count == count else None
