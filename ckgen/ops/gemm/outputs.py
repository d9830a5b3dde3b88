"""Checks a GEMM call's `c` and `out_dtype`, and gives the form of each output."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ckgen.arrays.views import Form, array_names, require_distinct_elements, row_major_strides
from ckgen.errors import Error, Unsupported, quoted
from ckgen.hardware.dtypes import BY_ARRAY_NAME, DTYPES, DType, dtype_named
from ckgen.hardware.targets import Target
from ckgen.ops.gemm.shapes import Product
from ckgen.spec.epilogue import Epilogue

Given = tuple[Form | None, ...]  # `c`: nothing, one array, or a pair of which either may be left to allocate


def names_of(argument: str, count: int) -> list[str]:
    """For messages."""
    return [argument] if count == 1 else [f"{argument}[{index}]" for index in range(count)]


def _named_type(value: Any, name: str, usable: Sequence[DType]) -> DType:
    text = str(value).removeprefix("torch.")
    if isinstance(value, type):
        with suppress(TypeError, ValueError):
            text = np.dtype(value).name
    try:
        return BY_ARRAY_NAME[dtype_named(text).array_name]
    except Error:
        raise Error(f"{name} is {quoted(text)}. Use {array_names(usable)}.") from None


def _wanted_types(out_dtype: Any, epilogue: Epilogue, usable: Sequence[DType]) -> list[DType | None]:
    count = len(epilogue.outputs)
    values = out_dtype if type(out_dtype) is tuple else (out_dtype,)
    if type(out_dtype) is tuple and (len(values), count) != (2, 2):
        remedy = "one type, or a pair" if count > 1 else "one type"
        raise Error(f"out_dtype holds {len(values)} types, and {_outputs_of(epilogue)}. Pass {remedy}.")
    named = zip(values, names_of("out_dtype", len(values)), strict=True)
    return [None if value is None else _named_type(value, name, usable) for value, name in named] * (
        count // len(values)
    )


def _outputs_of(epilogue: Epilogue) -> str:
    return f"the epilogue {quoted(epilogue)} has {'two outputs' if len(epilogue.outputs) > 1 else 'one output'}"


def _require_holds(c: Form, name: str, product: Product) -> None:
    if not product.fits(c.shape):
        raise Error(f"{name} has shape {c.shape}, and the product has {product.shape}. Make them equal.")
    if product.rows and product.columns:
        c.require_unit_stride(name)
    require_distinct_elements(c, name)


def output_forms(
    given: Given,
    out_dtype: Any,
    epilogue: Epilogue,
    product: Product,
    place: str,
    dtype: DType,
    target: Target,
    is_scaled: bool,
) -> dict[str, Form]:
    """By name. `dtype` is A's."""
    count, usable = len(epilogue.outputs), target.outputs_for(dtype)
    default = DTYPES["bf16"] if is_scaled and dtype.is_integer else usable[0]
    if len(given) not in (0, count):
        remedy = "a pair, with None for one that ckgen is to allocate" if count > 1 else "one array"
        raise Error(f"c is {'one array' if count > 1 else 'a pair'}, and {_outputs_of(epilogue)}. Pass {remedy}.")
    forms = dict(zip(names_of("c", count), given or (None,) * count, strict=True))
    shapes = {name: form.shape for name, form in forms.items() if form}
    for name, form in forms.items():
        if form:
            _require_holds(form, name, product)
    if len(set(shapes.values())) > 1:
        raise Error(f"c[0] has shape {shapes['c[0]']}, and c[1] has {shapes['c[1]']}. Make them equal.")

    shape = next(iter(shapes.values()), product.shape)
    packed = Form("", shape, row_major_strides(shape), place, 0)
    outputs = {}
    for (name, form), wanted in zip(forms.items(), _wanted_types(out_dtype, epilogue, usable), strict=True):
        output = form.dtype(name, usable) if form else wanted or default
        if wanted not in (None, output):
            raise Error(f"{name} is {output}, and out_dtype is {wanted}. Make them equal, or leave out_dtype out.")
        if output not in usable:
            raise Unsupported(
                f"dtype: {dtype} products cannot be stored as {output} on {target}. "
                f"Make {name if form else 'out_dtype'} {array_names(usable)}."
            )
        outputs[name] = form or packed._replace(type_name=output.array_name)
    return outputs
