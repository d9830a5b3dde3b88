"""A choice of plan that does not wait for a compiler, for models whose m changes from call to call."""

import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ckgen.dispatch.builds import BUILDS, is_capturing, show, spare_cores
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.database import snapshot
from ckgen.dispatch.winners import Miss, gpu_key
from ckgen.errors import Unsupported
from ckgen.runtime.abi import struct
from ckgen.runtime.planner import Plan

_LIKELY_ROWS = (2048, 16, 128, 1)  # in the order of need: a small tile is far slower on a large m than the reverse
_LEAST_EXTENT = 256  # of n and k in a likely call. Along an extent of 1, an instance of another layout would fit too
# A tuned entry serves these multiples of its m. Fewer rows take its winner no longer, but more can add a row of tiles.
_LEAST_SHARE, _MOST_SHARE = 0.5, 1.25


def _is_row_major(matrix: Any) -> bool:
    return bool(matrix.column_stride == 1 or matrix.row_stride != 1)


class BackgroundChooser(Chooser):
    """While the selected instance builds, the best of those that are built stands in for it."""

    _stand_in: tuple[object, Plan] | None = None  # after the state of the builds that it was found in

    def _find_entry(self) -> Any:
        try:
            return super()._find_entry()
        except Miss:
            if not (own := re.fullmatch(r"(.*? m=)([1-9]\d*)( .*)", self.key)):
                raise
            before, after, entries = own[1], own[3], snapshot().entries.get(gpu_key(self.device), {})
            tuned = (
                key[len(before) : -len(after)] for key in entries if key.startswith(before) and key.endswith(after)
            )
            shares = {m: int(own[2]) / int(m) for m in tuned if re.fullmatch(r"[1-9]\d{0,9}", m)}
            if not (near := [m for m, share in shares.items() if _LEAST_SHARE <= share <= _MOST_SHARE]):
                raise
            return entries[before + min(near, key=lambda m: abs(math.log(shares[m]))) + after]

    def _likely_calls(self) -> Iterator[Any]:
        """Packed matrices in this call's layout."""

        def packed(matrix: Any, rows: int, columns: int) -> Any:
            return struct("Matrix")(0, 0, *((columns, 1) if _is_row_major(matrix) else (1, rows)))

        call = type(self.call).from_buffer_copy(self.call)
        call.batch, call.n, call.k = 1, max(call.n, _LEAST_EXTENT), max(call.k, _LEAST_EXTENT)
        call.b, call.b2 = (packed(each, call.k, call.n) for each in (self.call.b, self.call.b2))
        call.c = call.out = call.out2 = struct("Matrix")(0, 0, call.n, 1)
        for m in _LIKELY_ROWS[: spare_cores()]:
            call.m, call.a = m, packed(self.call.a, m, call.k)
            yield call

    def _order_likely(self, selected: Plan) -> None:
        """With the first call of its types, epilogue and layout, so that any later size finds a fair stand-in."""
        kind = self.candidates, _is_row_major(self.call.a), _is_row_major(self.call.b)
        if kind in BUILDS.foreseen:
            return
        BUILDS.foreseen.add(kind)
        for call in self._likely_calls():
            # On the emulator one instance is as good as another.
            if self.device.is_emulated and not Plan(selected.instance, self.device, call).refusal:
                return
            for name in self.candidates.ranked(self.device, call, None, "")[:1]:
                BUILDS.order(self.device, self.candidates.instances[name])

    def _best_that_is_ready(self, selected: Plan) -> Plan | None:
        if BUILDS.make_ready(self.device, selected.instance):
            return selected
        names = self.candidates.ranked(self.device, self.call, None, "")
        ready = (name for name in names if BUILDS.make_ready(self.device, self.candidates.instances[name]))
        return next(map(self._plan, ready), None)

    def compiled(self) -> Plan:
        selected = self.selected
        if selected is self._compiled or self._named or not selected.launch_count:
            return super().compiled()
        state = BUILDS.finished, is_capturing(), selected
        if (known := self._stand_in) and known[0] == state:
            return known[1]
        BUILDS.order(self.device, selected.instance)
        self._order_likely(selected)
        plan = self._best_that_is_ready(selected)
        if plan is None:
            if is_capturing():
                raise Unsupported(
                    "No kernel for this product is loaded, and none can be while a graph is being captured. "
                    "Run the model once before capturing it."
                )
            builds = len(BUILDS.pending())
            show(f"compiling {selected.instance.name}" + f", one of {builds} under way" * (builds > 1))
        if plan is None or plan is selected:
            return super().compiled()  # a build that has started holds the cache's lock, so it is not done twice
        if failure := BUILDS.failure(self.device, selected.instance):
            first, other = selected.instance.name, plan.instance.name
            self.stands_in_for[plan], self._selected, self._compiled = selected, plan, plan
            warnings.warn(f"{first} did not compile, so {other} runs instead. {failure}", stacklevel=1)
        self._stand_in = state, plan
        return plan
