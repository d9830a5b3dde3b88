"""Checks and times one quantised product: ckgen's untuned choice, its peers, and every other candidate."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

import ckgen
from benchmarks.gemm_problems import Checker
from benchmarks.quantized_peers import PEERS, Variant
from benchmarks.quantized_problems import BlockScaled, Int4, Row
from benchmarks.timing import Calls, operand_sets, time_both_ways, time_side_by_side
from ckgen.compile.process import in_parallel
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.operation import parts_of
from ckgen.files import SHIPPED_SPECS
from ckgen.runtime.planner import Plan

_SPLITS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32)
_HOPELESS_SPLIT = 3  # times the modelled cost of the instance's own split
_GRAPHS_AT_ONCE = 16  # each holds a workspace
_PEER_SLACK = 4  # a peer's check shows that it computes the same product, and must not drop it for its rounding
WRONG = "its result is wrong"


class Setting(NamedTuple):
    place: str = "cuda"  # of the tensors
    device: str = "auto"
    is_timed: bool = True

    def sets(self, bytes_per_set: int) -> int:
        return operand_sets(bytes_per_set) if self.is_timed else 1


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _splits(chooser: Chooser, plan: Plan) -> list[Plan]:
    others = (chooser.plan_with(plan.instance, count) for count in _SPLITS)
    usable = [each for each in others if not each.refusal and each.cost < _HOPELESS_SPLIT * plan.cost]
    return list({each.split_k: each for each in (*usable, plan)}.values())


class Comparison:
    def __init__(self, row: Row, setting: Setting) -> None:
        self._row, self._setting, kind = row, setting, {"fp8": BlockScaled, "int4": Int4}[row.table]
        first: Any = kind(row, setting.place)
        self._sets: list[Any] = [first, *(kind(row, setting.place) for _ in range(1, setting.sets(first.bytes)))]
        self._checker = first.checker()

    def _ours(self, specs: Sequence[Path] = (), **options: Any) -> Variant:
        # Naming the specs, though they are the default, keeps the database out of the choice.
        options |= {"specs": [SHIPPED_SPECS, *specs], "device": self._setting.device}
        return lambda operands: partial(ckgen.gemm, **operands.arguments, **options)

    def _chooser(self, specs: Sequence[Path] = ()) -> Chooser:
        operation = ckgen.Gemm(**self._sets[0].arguments, specs=[SHIPPED_SPECS, *specs], device=self._setting.device)
        return parts_of(operation)[0].chooser

    def _checked(self, variant: Variant, checker: Checker) -> Callable[[int], object] | str:
        """Its call on any set, or why it has none."""
        try:
            calls = [variant(each) for each in self._sets]
            self._sets[0].out.fill_(torch.nan)
            return (lambda index: calls[index]()) if checker.accepts(calls[0]()) else WRONG
        except Exception as error:
            return _reason(error)

    def _roughly(self, calls: Calls) -> dict[str, float]:
        return time_side_by_side(calls, len(self._sets), 3) if self._setting.is_timed else dict.fromkeys(calls, 0)

    def _peer(self, variants_for: Callable[[Row], list[Variant]]) -> Callable[[int], object] | str:
        """Its fastest variant that is right and that a graph can capture, or why there is none."""
        lenient = copy.copy(self._checker)
        lenient.bound = _PEER_SLACK * lenient.bound
        try:
            outcomes = [self._checked(each, lenient) for each in variants_for(self._row)]
            right = {str(index): each for index, each in enumerate(outcomes) if not isinstance(each, str)}
            times = self._roughly(right)
            return right[min(times, key=times.__getitem__)] if right else outcomes[0]
        except Exception as error:
            return _reason(error)

    def against_peers(self) -> dict[str, Any]:
        """`failures` says why a rival has no time."""
        chooser = self._chooser()
        outcomes = {"ckgen": self._checked(self._ours(), self._checker)}
        outcomes |= {name: self._peer(each) for name, each in PEERS[self._row.table].items()}
        calls = {name: each for name, each in outcomes.items() if not isinstance(each, str)}
        return {
            "instance": chooser.name_of(chooser.untuned.instance),
            "split_k": chooser.untuned.split_k,
            "failures": {name: each for name, each in outcomes.items() if isinstance(each, str)},
            **(time_both_ways(calls, len(self._sets)) if self._setting.is_timed else {}),
        }

    def _times(self, batch: Mapping[str, Variant]) -> dict[str, dict[str, Any]]:
        outcomes = {key: self._checked(each, self._checker) for key, each in batch.items()}
        times = self._roughly({key: each for key, each in outcomes.items() if not isinstance(each, str)})
        torch.cuda.empty_cache()
        timed = {key: {"time_us": round(each, 2)} for key, each in times.items() if self._setting.is_timed}
        return {
            key: {"failure": each} if isinstance(each, str) else timed.get(key, {}) for key, each in outcomes.items()
        }

    def candidates(self, specs: Sequence[Path], most: int | None) -> list[dict[str, Any]]:
        """Of the first `most` instances in the cost model's order, each with its splits of K. Times are spaced."""
        chooser = self._chooser(specs)
        names = {plan.instance: name for name, plan in reversed(chooser.modelled().items())}
        ranked = [plan for name, plan in chooser.modelled().items() if names[plan.instance] == name][:most]

        def build(plan: Plan) -> None:
            with suppress(ckgen.Error):  # its own call reports it
                chooser.device.build(plan.instance)

        list(in_parallel(build, ranked))
        found = [
            {"name": names[plan.instance], "split_k": each.split_k, "modelled_us": round(each.cost, 2)}
            for plan in ranked
            for each in _splits(chooser, plan)
        ]
        for start in range(0, len(found), _GRAPHS_AT_ONCE):
            batch = {str(index): each for index, each in enumerate(found[start : start + _GRAPHS_AT_ONCE])}
            variants = {
                key: self._ours(specs, impl=each["name"], split_k=each["split_k"]) for key, each in batch.items()
            }
            for key, outcome in self._times(variants).items():
                batch[key] |= outcome
        return found
