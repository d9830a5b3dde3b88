"""A problem, with all that it takes to run, check and time it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ckgen.arrays.views import Form, View, require_distinct_elements
from ckgen.dispatch.dispatch import Dispatch, Values
from ckgen.dispatch.operation import Operation, parts_of
from ckgen.errors import Error
from ckgen.runtime.device import Bytes, Device
from ckgen.spec.fields import grid_from
from ckgen.spec.instance import Instance
from ckgen.verify.reference import Bounded
from ckgen.workloads import Problem

Spec = dict[str, Any]


class Sample(NamedTuple):
    """A small problem that, repeated along every axis, is the whole one."""

    operands: list[NDArray[Any] | None]  # in the order of the forms; None for one that must not be read
    results: Callable[[Instance], list[Bounded]]  # of each output, whose error depends on the instance's arithmetic


def matrices(type_name: str, shape: tuple[int, int, int], order: str, ld: int, stride: int, place: str) -> Form:
    return Form(type_name, shape, (stride, ld, 1) if order == "R" else (stride, 1, ld), place, 0)


def overlaps_itself(form: Form) -> bool:
    try:
        require_distinct_elements(form, "an input")
    except Error:
        return True
    return False


def other_waves(waves: str) -> list[str]:
    m, n = grid_from(waves)
    return [
        f"{down}x{across}" for down, across in ((m * 2, n), (m, n * 2), (m // 2, n), (m, n // 2)) if down and across
    ]


class Adapter(ABC):
    problem: Problem

    @abstractmethod
    def forms(self, place: str) -> list[Form]:
        """The arrays, in the order of the operation's slots: the outputs first."""

    @abstractmethod
    def operation(self, views: Sequence[View], specs: Any) -> Operation: ...

    @property
    @abstractmethod
    def moved_bytes(self) -> int:
        """The least that a kernel can read and write."""

    @abstractmethod
    def sample(self, instance: Instance) -> Sample: ...

    @abstractmethod
    def timing_images(self) -> list[Bytes]:
        """For each form, bytes that fill it when they are repeated."""

    @abstractmethod
    def vendor_call(self, torch: Any, tensors: Sequence[Any]) -> Callable[[], object]:
        """The same work, by PyTorch."""

    @abstractmethod
    def variations(self, spec: Spec) -> Iterator[Spec]:
        """Specs near `spec`, each of which varies one thing by listing its alternatives."""

    def dispatch(self, device: Device, specs: Any = None) -> tuple[Dispatch, Values]:
        views, address = [], 1 << 32
        for form in self.forms(device.name):
            # Stand-ins that lie apart. Planning touches no memory.
            views.append(View(address, form, None))
            address += (form.reach()[1] | 0xFFFF) + 1
        return parts_of(self.operation(views, specs))
