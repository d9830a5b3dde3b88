"""Reads a program's steps as an epilogue, and notes every fact that the reading depends on."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules import module as every_module

from ckgen.spec.epilogue.parse import MAX_LENGTH, MAX_POWER
from ckgen.torch.patching.program import Step, Unproven, operator_named, program_of

_MOST_NESTED_CALLS = 8
_FORMS = {
    **{name: f"{name}({{}})" for name in ("relu", "gelu", "silu", "tanh", "sigmoid", "exp", "abs")},
    **{"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "truediv": "({} / {})", "div": "({} / {})"},
    **{"neg": "(-{})", "square": "({} ** 2)", "pow": "({} ** {})"},
}
_WIDENED_BY_AUTOCAST = ("exp", "square", "pow", "truediv")  # the last as a number over a tensor, which is a reciprocal
_NAMES = {
    getattr(home, name): name for home in (torch, functional) for name in (*_FORMS, "chunk") if hasattr(home, name)
}
_OF_NUMBERS = (math.sqrt, math.log, math.exp)
_SIGNATURES = {functional.relu, functional.silu}  # whose second argument is `inplace`


class Facts:
    """Entries of dictionaries, such as a module's attributes, which are checked before each use of a proof."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self._results: list[tuple[Callable[[Any], Any], Any, Any]] = []
        self._modules: list[tuple[nn.Module, type, Any]] = []  # each with its class, and that class's forward

    def note(self, function: Callable[[Any], Any], argument: Any) -> Any:
        self._results.append((function, argument, result := function(argument)))
        return result

    def read(self, space: dict[str, Any], name: str) -> Any:
        self._entries[id(space), name] = space, name, space.get(name)
        return space.get(name)

    def forward_of(self, module: nn.Module) -> Any:
        """All that calling it runs, for as long as the facts hold."""
        if (kind := type(module)).__call__ is not nn.Module.__call__:
            raise Unproven
        self._modules.append((module, kind, kind.forward))
        return kind.forward

    def hold(self) -> bool:
        for space, name, value in self._entries.values():
            if space.get(name) is not value:
                return False
        for function, argument, result in self._results:
            if function(argument) is not result:
                return False
        for module, kind, forward in self._modules:
            if type(module) is not kind or kind.forward is not forward or _is_intercepted(module.__dict__):
                return False
        return not (
            every_module._global_forward_hooks
            or every_module._global_forward_pre_hooks
            or every_module._global_backward_hooks
            or every_module._global_backward_pre_hooks
        )


def _is_intercepted(attributes: dict[str, Any]) -> Any:
    """Whether calling the module with these attributes runs anything but its class's forward."""
    return (
        attributes["_forward_hooks"]
        or attributes["_forward_pre_hooks"]
        or attributes["_backward_hooks"]
        or attributes["_backward_pre_hooks"]
        or "forward" in attributes
        or attributes.get("_compiled_call_impl")
    )


@dataclass(eq=False)
class Formula:
    """A tensor. An op in place changes its text, for all that refer to it. One that has been halved has none."""

    text: str


class _Method(NamedTuple):
    owner: Formula
    name: str


class _Halves(NamedTuple):
    first: Formula
    second: Formula


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def attribute_of(owner: Any, name: str, facts: Facts) -> Any:
    """One that is only stored, so that reading it runs no code."""
    if isinstance(owner, ModuleType | nn.Module) and not hasattr(type(owner), name):
        for space in (vars(owner), vars(owner).get("_modules", {})):
            if name in space:
                return facts.read(space, name)
    raise Unproven


def variable_of(function: Any, name: str, facts: Facts) -> Any:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name in cells:
        with suppress(ValueError):  # an empty cell
            return facts.note(attrgetter("cell_contents"), cells[name])
    elif name in function.__globals__:
        return facts.read(function.__globals__, name)
    raise Unproven


class Reader:
    """Its methods raise `Unproven` for all but elementwise arithmetic on formulas and numbers."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.is_widened_by_autocast, self._depth = facts, False, 0
        self._has_arithmetic = False
        self.is_halved = False  # whether the two products are the halves of one layer

    def value_of(self, step: Step, look_up: Callable[[Step], Any]) -> Any:
        def given(value: Any) -> Any:
            return look_up(value) if type(value) is Step else value

        first, *others = operands = [*map(given, step.operands)]
        if step.kind == "attribute":
            is_method = type(first) is Formula
            return _Method(first, step.word) if is_method else attribute_of(first, step.word, self.facts)
        if step.kind == "call":
            return self._called(first, others, {name: given(each) for name, each in step.keywords.items()})
        is_of_halves = type(first) is _Halves and all(type(each) is int for each in others)
        if is_of_halves and (step.word, others) in [("unpack", [2]), ("getitem", [0]), ("getitem", [1])]:
            return first if step.word == "unpack" else first[others[0]]
        if all(map(_is_number, operands)):
            return self._of_numbers(operator_named(step.word), operands)
        return self._applied(step.word.removeprefix("i"), operands, {}, step.word.startswith("i"))

    def _of_numbers(self, function: Callable[..., Any], numbers: Sequence[Any]) -> Any:
        try:
            return function(*numbers)
        except (ArithmeticError, TypeError, ValueError):
            raise Unproven from None

    def _applied(self, name: str, operands: Sequence[Any], keywords: dict[str, Any], in_place: bool) -> Any:
        if name == "chunk" and operands and set(keywords) <= {"dim"}:
            return self._halves(*operands, **keywords)
        self._has_arithmetic = True
        form = _FORMS.get(name, "")
        if name == "gelu":
            form = {"none": form, "tanh": "gelu_tanh({})"}.get(str(keywords.pop("approximate", "none")), "")
        if keywords or form.count("{}") != len(operands) or not any(type(each) is Formula for each in operands):
            raise Unproven
        texts = [each.text if type(each) is Formula else self._constant(each) for each in operands]
        if not all(texts):
            raise Unproven
        if name == "pow":
            if not (_is_number(operands[1]) and operands[1] in range(1, MAX_POWER + 1)):
                raise Unproven
            texts[1] = str(int(operands[1]))
        self.is_widened_by_autocast |= name in _WIDENED_BY_AUTOCAST
        result = operands[0] if in_place and type(operands[0]) is Formula else Formula("")
        result.text = form.format(*texts)
        if len(result.text) > MAX_LENGTH:
            raise Unproven
        return result

    def _halves(self, whole: Any, *others: Any, dim: Any = 0) -> _Halves:
        """From here on `{0}` is half of what it was, so no earlier formula may be used again."""
        numbers = (*others, dim)[:2]
        is_halving = len(others) < 3 and all(type(each) is int for each in numbers) and numbers == (2, -1)
        if not is_halving or type(whole) is not Formula or whole.text != "{0}" or self._has_arithmetic:
            raise Unproven
        self.is_halved, self._has_arithmetic, whole.text = True, True, ""
        return _Halves(Formula("{0}"), Formula("{1}"))

    def _constant(self, value: Any) -> str:
        if not _is_number(value):
            raise Unproven
        return f"({value!r})"

    def _called(self, callee: Any, operands: list[Any], keywords: dict[str, Any]) -> Any:
        if type(callee) is _Method:
            name = callee.name.removesuffix("_")
            if not hasattr(torch.Tensor, callee.name):
                raise Unproven
            return self._applied(name, [callee.owner, *operands], keywords, name != callee.name)
        if type(callee) is partial and not callee.args:
            bound = {name: self.facts.read(callee.keywords, name) for name in callee.keywords}
            return self._called(callee.func, operands, bound | keywords)
        if isinstance(callee, nn.Module):
            return self._inlined(self.facts.forward_of(callee), [callee, *operands], keywords)
        if not inspect.isroutine(callee):
            raise Unproven
        if callee in _OF_NUMBERS and all(map(_is_number, operands)) and not keywords:
            return self._of_numbers(callee, operands)
        if callee in _NAMES:
            in_place = keywords.pop("inplace", False) if callee in _SIGNATURES else False
            if type(in_place) is not bool:
                raise Unproven
            return self._applied(_NAMES[callee], operands, keywords, in_place)
        return self._inlined(callee, operands, keywords)

    def _inlined(self, function: Any, operands: list[Any], keywords: dict[str, Any]) -> Any:
        if type(function) is not FunctionType or self._depth == _MOST_NESTED_CALLS:
            raise Unproven
        program = program_of(function)
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*operands, **keywords)
        except TypeError:
            raise Unproven from None
        bound.apply_defaults()
        values = {step: bound.arguments[step.word] for step in program.arguments}

        def look_up(step: Step) -> Any:
            return values[step] if step in values else variable_of(function, step.word, self.facts)

        self._depth += 1
        for step in program.steps:
            if step.kind != "variable":
                values[step] = self.value_of(step, look_up)
        self._depth -= 1
        return look_up(program.result) if type(program.result) is Step else program.result
