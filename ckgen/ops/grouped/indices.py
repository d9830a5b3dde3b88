"""`offsets`, `gather` and `scatter`: their forms, and their values where the host has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckgen.arrays.views import Form, View
from ckgen.dispatch.dispatch import Dispatch, Values
from ckgen.errors import Error

NAMES = ("offsets", "gather", "scatter")


def require_indices(form: Form, name: str) -> None:
    if form.type_name != "int32":
        raise Error(f"{name} is {form.type_name}. Convert it to int32.")
    form.dtype(name)
    if len(form.shape) != 1:
        raise Error(f"{name} has shape {form.shape}. Give it one axis.")
    if form.size > 1 and form.strides != (1,):
        raise Error(f"{name} has a stride of {form.strides[0]} elements. Make a contiguous copy of it.")


def _first(is_wrong: NDArray[np.bool_]) -> int | None:
    return int(np.argmax(is_wrong)) if is_wrong.any() else None


def _require_rising(ends: NDArray[Any], axis: str, extent: int) -> None:
    starts = np.concatenate(([0], ends))[:-1]
    if (at := _first((ends < starts) | (ends > extent))) is None:
        return
    fault = f"past {axis} = {extent}" if ends[at] > extent else f"below offsets[{at - 1}] = {starts[at]}"
    raise Error(
        f"offsets[{at}] is {ends[at]}, which is {'negative' if ends[at] < 0 else fault}. "
        f"Give each group's end, from 0 to {extent} and never falling, as a cumulative sum of the sizes does."
    )


def _require_rows(rows: NDArray[Any], name: str, matrix: str, count: int) -> None:
    if (at := _first((rows < 0) | (rows >= count))) is not None:
        raise Error(f"{name}[{at}] is {rows[at]}, and {matrix} has {count} rows. Use 0 to {count - 1}.")


def require_scatter(rows: NDArray[Any], count: int) -> None:
    """`rows` are the indices up to the last end, and `count` is c's rows."""
    _require_rows(rows, "scatter", "c", count)
    order = np.argsort(rows, kind="stable")
    if (at := _first(np.diff(rows[order]) == 0)) is not None:
        raise Error(
            f"scatter[{order[at]}] and scatter[{order[at + 1]}] are both {rows[order[at]]}. "
            "Give each row of the product a row of c to itself, and add them up afterwards."
        )


class HostDispatch(Dispatch):
    """For arrays on the host, whose values it checks before each run."""

    def run(self, views: Sequence[View], values: Values, workspace: Any = None) -> None:
        call = self.call
        given = {slot.name: view.at() for slot, view in zip(self.slots, views, strict=True) if slot.name in NAMES}
        ends = given["offsets"]
        _require_rising(ends, "m" if call.cuts_rows else "k", call.ends.limit)
        used = slice(ends[-1] if ends.size else 0)
        if "gather" in given:
            _require_rows(given["gather"][used], "gather", "a", call.gather.limit)
        if "scatter" in given:
            require_scatter(given["scatter"][used], call.scatter.limit)
        super().run(views, values, workspace)
