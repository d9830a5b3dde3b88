"""Which plan runs one problem, and why. The order is the planner's; names, the database and fallbacks are here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any
from weakref import WeakSet

from ckgen.dispatch.candidates import Candidates
from ckgen.dispatch.catalogues import Source, instances_named
from ckgen.dispatch.database import snapshot
from ckgen.dispatch.fallback import first_that_compiles
from ckgen.dispatch.winners import Miss, compiler_for, entry_for, staleness, winner_in
from ckgen.errors import BuildError, Unsupported, quoted
from ckgen.locks import thread_lock
from ckgen.runtime.device import Device
from ckgen.runtime.planner import Plan, problem_key
from ckgen.spec.instance import Instance

_followers: "WeakSet[Chooser]" = WeakSet()  # those whose choice a tuning may overturn
_followers_lock = thread_lock()


def choose_again() -> None:
    """Lets warm calls see a database that has changed."""
    with _followers_lock:
        followers = list(_followers)
        _followers.clear()
    for chooser in followers:
        vars(chooser).pop("_winner", None)
        chooser._selected = None


class Chooser:
    """`source` is the call's own specs, if it gives any."""

    def __init__(
        self,
        op: str,
        device: Device,
        call: Any,
        candidates_in: Callable[[Source], Candidates],
        source: Source,
        kind: str,  # the call's types and layout, for a message
    ) -> None:
        self._op, self._source, self._kind = op, source, kind
        self.device, self.call = device, call
        self._candidates_in, self.candidates = candidates_in, candidates_in(source)
        self._plans: dict[str, Plan] = {}  # of the candidates that have been asked about
        self._selected: Plan | None = None
        self._named: dict[Instance, str] = {}  # the instance that the caller asked for, if any, and by which name
        self._entry: Any = None  # the database's, once `_winner` has found it
        self._compiled: Plan | None = None  # the selected plan, once its instance is known to compile
        self.stands_in_for: dict[Plan, Plan] = {}  # each fallback, with the first choice that did not compile
        self.keeps_its_choice = False  # even after a tuning in this process
        # For a problem with no winner: another's entry and its plan for this one, or a `Miss`.
        self.borrow: Callable[[Chooser], tuple[Any, Plan]] | None = None

    def plan_with(self, instance: Instance, split_k: int = 0) -> Plan:
        """For any instance of the call's types. The call's own split count comes before `split_k`."""
        if split_k and getattr(self.call, "split_k", None) == 0:
            return Plan(instance, self.device, self.call, split_k=split_k)
        return Plan(instance, self.device, self.call)

    def _plan(self, name: str) -> Plan:
        return self._plans.get(name) or self._plans.setdefault(name, self.plan_with(self.candidates.instances[name]))

    def name_of(self, instance: Instance) -> str:
        """A spec's name for it, which may lack the call's output type and epilogue."""
        return self.candidates.name_of(instance) or self._named.get(instance, instance.name)

    @cached_property
    def key(self) -> str:
        """The problem's key in the tuning database; empty if no instance has its types."""
        signature = self.candidates.signature
        return problem_key(self._op, signature, self.call) if signature else ""

    def plan_of_entry(self, entry: Any) -> Plan:
        """Raises `Miss` if the entry does not hold for this problem."""
        instance, split_k = winner_in(entry, self.device.target, self.device.is_emulated)
        if (instance.op, instance.signature) != (self._op, self.candidates.signature):
            raise Miss(f"its entry's winner, {instance.name}, computes something else.")
        plan = self.plan_with(instance, split_k)
        if plan.refusal:
            raise Miss(f"its entry's winner, {instance.name}, refuses it: {plan.refusal}")
        return plan

    def _find_entry(self) -> Any:
        return entry_for(snapshot(), self.device, self.key)

    @cached_property
    def _winner(self) -> Plan | str:
        """The database's plan, or why there is none."""
        if self._source:
            return "the call gives specs of its own."
        try:
            self._entry = self._find_entry()
            return self.plan_of_entry(self._entry)
        except Miss as reason:
            with suppress(Miss):
                if self.borrow:
                    self._entry, plan = self.borrow(self)
                    return plan
            return str(reason)

    def _in_order(self, tuned: Plan | None) -> Iterator[tuple[str, Plan]]:
        """Each plan is made only when it is reached."""
        name = self.name_of(tuned.instance) if tuned else ""
        for each in self.candidates.ranked(self.device, self.call, tuned, name):
            yield each, tuned if tuned and each == name else self._plan(each)

    @property
    def _tuned(self) -> Plan | None:
        winner = self._winner
        return None if isinstance(winner, str) else winner

    def modelled(self) -> dict[str, Plan]:
        """The candidates that take the problem, in the cost model's order."""
        return dict(self._in_order(None))

    def ranked(self) -> dict[str, Plan]:
        """As `modelled`, with the tuned winner first."""
        return dict(self._in_order(self._tuned))

    def _first(self, tuned: Plan | None) -> Plan:
        for _, plan in self._in_order(tuned):
            return plan
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in list(self.refusals().items())[:5])
        remedy = f" No spec is for {self._op} in {self._kind}. Add one that is, or leave `specs` out."
        raise Unsupported(f"No instance for {self.device.target} takes this problem.{reasons or remedy}")

    @cached_property
    def untuned(self) -> Plan:
        return self._first(None)

    @property
    def selected(self) -> Plan:
        if plan := self._selected:
            return plan
        self._selected = plan = self._first(self._tuned)
        if not self.keeps_its_choice:
            with _followers_lock:
                _followers.add(self)
        return plan

    def has_selected(self, plan: Plan) -> bool:
        return plan is self._selected

    @property
    def settled(self) -> Plan | None:
        """The selected plan, once it is the one that runs."""
        return plan if (plan := self._compiled) is self._selected else None

    def _starting_with(self, first: Plan) -> Iterator[Plan]:
        yield first
        yield from (plan for _, plan in self._in_order(None))

    def compiled(self) -> Plan:
        """The selected plan. If ckgen chose it and it does not compile, the next that does is selected."""
        plan = self._selected  # read once: a tuning in another thread may replace it
        if plan and plan is self._compiled:
            return plan
        plan = first = self.selected
        if not self._named and (plan := first_that_compiles(self._starting_with(first), self.device)) is not first:
            self.stands_in_for[plan], self._selected = first, plan
        self._compiled = plan
        return plan

    def _outcome(self, name: str) -> Plan | str:
        """A candidate's plan, or the objection to it. Another layout is the first thing to say."""
        plan, objection = self._plan(name), self.candidates.objections.get(name)
        return objection if objection and not plan.has_other_layout else plan

    def refusals(self) -> dict[str, str]:
        outcomes = {name: self._outcome(name) for name in self.candidates.instances}
        return {
            name: outcome if isinstance(outcome, str) else outcome.refusal
            for name, outcome in outcomes.items()
            if isinstance(outcome, str) or (outcome.refusal and not outcome.has_other_layout)
        }

    def _tuned_as(self, name: str) -> Plan | None:
        tuned = self._tuned
        return tuned if tuned and self.name_of(tuned.instance) == name else None

    def _unlisted(self, name: str) -> Plan | str | None:
        """The outcome of a retired instance or a tuned winner, which only its name brings in."""
        found = [self._candidates_in((each,)) for each in instances_named(name, self._source, self.device.target)]
        plans = (self.plan_with(each.instances[own]) for each in found for own in each.names)
        return next(plans, None) or next((reason for each in found for reason in each.objections.values()), None)

    def select(self, name: str) -> None:
        is_listed = name in self.candidates.instances
        outcome = self._outcome(name) if is_listed else self._tuned_as(name) or self._unlisted(name)
        if outcome is None:
            nearest = get_close_matches(str(name)[:200], self.ranked(), n=1)
            raise Unsupported(
                f"impl {quoted(name, 200)} is no instance of these types for {self.device.target}. "
                f"Use a name from list_impls(){f', such as {nearest[0]}' if nearest else ''}."
            )
        if isinstance(outcome, str) or outcome.refusal:
            raise Unsupported(
                f"{name} refuses this problem: {outcome if isinstance(outcome, str) else outcome.refusal}"
            )
        self._selected, self._named = outcome, {outcome.instance: name}
        self.stands_in_for.clear()

    def select_as_ranked(self, name: str) -> None:
        """As `select`, but a tuned winner keeps its split count."""
        self.select(name)
        self._selected = self._tuned_as(name) or self._selected

    def _staleness(self) -> str:
        try:
            compiler = compiler_for(self.device)
        except BuildError:
            compiler = None  # a run says that there is none
        other = staleness(self._entry, compiler)
        return other and f" Its entry is stale: it was measured with {other}. `ckgen tune` measures it again."

    def explain(self) -> str:
        plan, winner = self.selected, self._winner
        name = self.name_of(plan.instance)
        if plan is winner:
            basis = "the cost model, on the emulator" if self.device.is_emulated else "measurement"
            return f"{name}, with split_k {plan.split_k}, is tuned for this problem, by {basis}.{self._staleness()}"
        if first := self.stands_in_for.get(plan):
            return f"{name} runs because the first choice, {self.name_of(first.instance)}, did not compile."
        if self._named:
            return f"{name} was asked for by name."
        return f"{name} is the cost model's choice. The problem is not tuned: {winner}"
