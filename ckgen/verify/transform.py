"""A transformed operand as the instruction gets it, and data that suit a transform."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.hardware.dtypes import DType
from ckgen.spec.epilogue import Epilogue
from ckgen.spec.gemm.transform import transform_math
from ckgen.verify.epilogue import Interval, evaluate

_LARGEST_DRAWN = 2.0**15  # fits an f16, and leaves sums of products far from overflow


def computed(transform: Epilogue, values: NDArray[Any], dtype: DType) -> Interval:
    """Before it is rounded to `dtype`."""
    exact = values.astype(np.float64), np.zeros(())
    [(value, error)] = evaluate(transform, dict.fromkeys(transform.inputs, exact), transform_math(dtype))
    return np.broadcast_to(value, values.shape), np.broadcast_to(error, values.shape)


def away_from_poles(transform: Epilogue | None, values: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Other elements stand in for those that it makes huge or NaN. One such would hide every fault of its row."""
    if not transform:
        return values
    value, error = computed(transform, values, dtype)
    is_tame = np.abs(value) + error <= _LARGEST_DRAWN
    result = values.copy()
    if is_tame.any():
        result[~is_tame] = np.resize(values[is_tame], np.count_nonzero(~is_tame))
    return result
