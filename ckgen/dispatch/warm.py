"""Calls on PyTorch's tensors that have run before: one lookup, the allocations, and one launch.

A key and a guard hold all that the checks of a first call depend on. What they read besides, such as addresses, is
checked each time. Nothing is refused here: a call in any doubt is left to those checks.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ckgen.arrays.torch_internals import guard_of
from ckgen.dispatch.dispatch import Dispatch
from ckgen.dispatch.replay import Replay, replay_of, skews_of
from ckgen.runtime.planner import Plan

_MOST_KEYS, _MOST_OF_A_KEY = 4096, 16


class _Origin(NamedTuple):
    """The calls that a replay is for."""

    plan: Plan
    are_alike: Callable[..., bool]
    skews: list[int]


class WarmCalls:
    """`tensors` are in the order of a dispatch's slots, less outputs that are allocated. `options` say all the rest."""

    def __init__(self) -> None:
        self._replays: dict[object, dict[Replay, _Origin]] = {}  # the inner ones are replaced, and never changed

    def run(
        self, options: object, tensors: Sequence[Any], alpha: float = 1.0, beta: float = 0.0
    ) -> tuple[Any, ...] | None:
        """The outputs, or None if nothing was done."""
        try:
            replays = self._replays[options, len(tensors), tensors[0].shape, tensors[1].shape]
        except (AttributeError, KeyError, RuntimeError, TypeError):
            return None
        for replay in replays:
            if outputs := replay(tensors, alpha, beta):
                return outputs
        return None

    def remember(self, options: object, tensors: Sequence[Any], dispatch: Dispatch, allocated: Sequence[Any]) -> None:
        """After `dispatch` has run on them, with numbers for alpha and beta."""
        torch = sys.modules.get("torch")
        if not torch or type(dispatch) is not Dispatch or not (plan := dispatch.chooser.settled):
            return
        if any(type(each) not in (torch.Tensor, torch.nn.Parameter) for each in tensors):
            return
        key, skews = (options, len(tensors), tensors[0].shape, tensors[1].shape), skews_of(tensors)
        try:
            known = self._replays.get(key, {})
        except TypeError:  # an option that cannot be hashed
            return
        own = {replay: each.plan for replay, each in known.items() if each.skews == skews and each.are_alike(*tensors)}
        if plan in own.values():
            return
        if len(self._replays) >= _MOST_KEYS:
            self._replays.clear()
        origin = _Origin(plan, guard_of(tensors), skews)
        others = [each for each in known.items() if each[0] not in own][: _MOST_OF_A_KEY - 1]
        self._replays[key] = dict([(replay_of(dispatch, plan, origin.are_alike, tensors, allocated), origin), *others])


@contextmanager
def recording() -> Iterator[list[Dispatch]]:
    """Gives a list that holds the dispatch of every call that runs meanwhile, in any thread."""
    ran: list[Dispatch] = []
    Dispatch.observers.append(observer := ran.append)
    try:
        yield ran
    finally:
        Dispatch.observers.remove(observer)
