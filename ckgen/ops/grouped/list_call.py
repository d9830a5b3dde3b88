"""The arguments of a grouped call whose `a` and `b` are lists, taken apart into its problems."""

from collections.abc import Sequence
from typing import Any

from ckgen.arrays.libraries import in_place_view, library_of, output_view, view_of
from ckgen.arrays.scalars import kind_of, scalar_of
from ckgen.arrays.views import View
from ckgen.errors import Error
from ckgen.ops.gemm.api import d_operands, d_view, outputs_of, result_of
from ckgen.ops.gemm.request import GemmRequest, check_options
from ckgen.ops.grouped.lists import Checked, ListDispatch, checked_problem


def is_list(argument: Any) -> bool:
    return type(argument) in (list, tuple)


def _for_each(argument: Any, name: str, count: int) -> Sequence[Any]:
    """All the problems share an array that is in no list."""
    if is_list(argument) and len(argument) != count:
        raise Error(f"{name} is a list of {len(argument)}, and a of {count}. Give one for each problem.")
    return tuple(argument) if is_list(argument) else [argument] * count


class ListCall:
    """`options` are out_dtype, epilogue, tf32, split_k, impl, the source of specs, and device."""

    def __init__(
        self, a: Any, b: Any, c: Any, b2: Any, alpha: Any, beta: Any, d: Any, options: tuple[Any, ...], indices: Any
    ) -> None:
        if indices:
            raise Error(f"a is a list of problems, which takes no {next(iter(indices))}. Pass None for it.")
        if not a:
            raise Error("a is an empty list, which has no type. Pass one problem or more.")
        if c is not None and not is_list(c):
            raise Error("a is a list, and c is not. Pass a list with what gemm would take as c for each problem.")
        named = {"a": a, "b": b, "b2": b2, "c": c} | {f"d{index}": each for index, each in enumerate(d_operands(d))}
        self._problems = list(zip(*(_for_each(each, name, len(a)) for name, each in named.items()), strict=True))
        out_dtype, *others = options
        self._scalars, self._options = (
            (alpha, beta),
            (tuple(out_dtype) if type(out_dtype) is list else out_dtype, *others),
        )
        self.result: list[Any] = [own for _, _, _, own, *_ in self._problems]
        self.inputs = [alpha, beta, *(each for a, b, b2, _, *d in self._problems for each in (a, b, b2, *d))]
        request, self._checked = self._look(in_place_view)
        self.dispatch = ListDispatch(request, self._checked)
        self._place_scalars()

    @property
    def outputs(self) -> list[Any]:
        return [array for each in self.result for array in (each if is_list(each) else [each])]

    def _look_at(self, index: int, view_of_output: Any) -> tuple[GemmRequest, Checked, list[View], list[View]]:
        """The last two are its outputs, of which those that are missing are allocated, and its inputs."""
        (a, b, b2, _, *d), c = self._problems[index], self.result[index]
        factors = [
            view_of(each, name) for name, each in (("a", a), ("b", b), ("b2", b2)) if name != "b2" or b2 is not None
        ]
        place = factors[0].form.place
        operands = [d_view(each, f"d{number}", place) for number, each in enumerate(d)]
        if index == 0:
            self._given = [scalar_of(*each, place) for each in zip(self._scalars, ("alpha", "beta"), strict=True)]
        given = outputs_of(c, view_of_output)
        forms = *[*(each.form for each in factors), None][:3], tuple(each and each.form for each in given)
        request = GemmRequest(*forms, tuple(each.form for each in operands), *map(kind_of, self._given), *self._options)  # type: ignore[arg-type, call-arg]
        check_options(request)
        checked, outputs = checked_problem(request), []
        for number, (name, form) in enumerate(list(checked.forms.items())[: len(checked.epilogue.outputs)]):
            own = given[number] if given else None
            outputs.append(own or view_of(library_of(a).empty(factors[0], form.shape, form.type_name), name))
        self.result[index] = result_of(c, outputs, len(outputs))
        forms_now = checked.forms | {name: view.form for name, view in zip(checked.forms, outputs, strict=False)}
        return request, checked._replace(forms=forms_now), outputs, factors + operands

    def _look(self, view_of_output: Any) -> tuple[GemmRequest, list[Checked]]:
        """Sets `views`, and returns the first problem's request."""
        found = []
        for index in range(len(self._problems)):
            try:
                found.append(self._look_at(index, view_of_output))
            except Error as error:
                raise type(error)(f"Problem {index}: {error}") from None
        requests, checked, outputs, inputs = zip(*found, strict=True)
        self.views = [view for views in (*outputs, *inputs) for view in views]
        return requests[0], list(checked)

    def _place_scalars(self) -> None:
        self.views += [each for each in self._given if isinstance(each, View)]
        pairs = zip(self.dispatch.scalars, self._given, strict=True)
        self.values = [(record, each) for record, each in pairs if not isinstance(each, View)]
        self.dispatch.require_separate(self.views)

    def look_again(self) -> None:
        """After an array has changed in place."""
        kinds = list(map(kind_of, self._given))
        if self._look(output_view)[1] != self._checked or list(map(kind_of, self._given)) != kinds:
            raise Error(
                "An array has changed its type, shape, strides, alignment or device since this GroupedGemm was "
                "planned. Make a new GroupedGemm."
            )
        self._place_scalars()
