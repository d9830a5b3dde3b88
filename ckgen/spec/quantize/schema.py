"""The fields of a spec for quantising activations."""

from typing import Annotated

from ckgen.hardware.dtypes import DType, dtype_named
from ckgen.spec.fields import Fields, Targets, alternatives, documented, whole_number


class QuantizeFields(Fields):
    """A list is a set of alternatives, and a spec stands for their product."""

    dtype: Annotated[tuple[DType, ...], alternatives(dtype_named), documented("The type of x.", "f16", "bf16", "f32")]
    out_dtype: Annotated[
        tuple[DType | None, ...], alternatives(dtype_named), documented("Default: the target's own e4m3.", "f8e5m2")
    ] = (None,)
    threads: Annotated[tuple[int, ...], alternatives(whole_number), documented("Per block. Default: 256.", 512)] = (
        256,
    )
    target: Targets = ()
