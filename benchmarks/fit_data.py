"""Timed plans, and what the planner itself says that they cost under any constants."""

import ctypes
import gzip
import json
from collections.abc import Sequence
from dataclasses import fields
from functools import cache, reduce
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckgen.compile.build import build_host_library
from ckgen.files import SHIPPED_SPECS
from ckgen.hardware.cost_models import CostModel
from ckgen.hardware.dtypes import DTYPES, operand_type_named
from ckgen.hardware.targets import Target
from ckgen.runtime.emu import Emulator
from ckgen.runtime.planner import record_of
from ckgen.runtime.records import gpu_record, model_record
from ckgen.spec.gemm.types import SCALES_BY_NAME, Scales
from ckgen.spec.instance import Instance
from ckgen.tuning.adapters import adapter_of
from ckgen.workloads import DOperand, GemmProblem, Problem, TrsmProblem

Constants = dict[str, float]  # by names such as tma.launch
Floats = NDArray[np.float64]
_OPERATIONS = {"gemm": GemmProblem, "trsm": TrsmProblem}
# A loop in C++, since a fit asks for every cost some thousand times.
_SOURCE = """
#include "planner/planner.cpp"
using namespace ckgen;
struct Row { i64 is_trsm; const void* kernel; const void* call; };
template <class Op>
static f64 cost(const Gpu& gpu, const Row& row) {
  Plan plan{};
  Op::plan(*(const typename Op::Kernel*)row.kernel, gpu, *(const typename Op::Call*)row.call, 0, plan);
  return plan.cost;
}
extern "C" void costs(const Gpu* gpu, const Row* rows, int count, f64* out) {
  for (int i = 0; i < count; ++i) out[i] = rows[i].is_trsm ? cost<Trsm>(*gpu, rows[i]) : cost<Gemm>(*gpu, rows[i]);
}
"""


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(build_host_library(_SOURCE, "-O2").path))


def flattened(model: CostModel, prefix: str = "") -> Constants:
    constants: Constants = {}
    for name, value in model.items():
        constants |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return constants


def nested(constants: Constants) -> CostModel:
    model: dict[str, Any] = {}
    for path, value in constants.items():
        *parts, name = path.split(".")
        reduce(lambda inside, part: inside.setdefault(part, {}), parts, model)[name] = value
    return model


class TimedPlan(NamedTuple):
    instance: Instance
    call: Any  # with the split count or the schedule that was timed
    microseconds: float


class TimedProblem(NamedTuple):
    number: int  # its place in its file, so that another file moves no problem into the fit
    problem: Problem
    plans: list[TimedPlan]


def _pinned(call: Any, candidate: dict[str, Any]) -> Any:
    copy = type(call).from_buffer_copy(call)
    for name in candidate.keys() & dict(call._fields_):
        setattr(copy, name, candidate[name])
    return copy


def _problem(row: dict[str, Any]) -> Problem:
    values = {each.name: row[each.name] for each in fields(_OPERATIONS[row["op"]]) if each.name in row}
    values |= {name: DTYPES[row[name]] for name in ("dtype", "out_dtype") if name in values}
    if row["op"] == "trsm":
        return TrsmProblem(**values)
    values["d"] = tuple(DOperand(DTYPES[each["dtype"]], each["shape"]) for each in row["d"])
    values["b_dtype"] = operand_type_named(row["b_dtype"]) if "b_dtype" in row else None
    values["scales"] = Scales(*(SCALES_BY_NAME.get(row.get(f"scale_{name}", "")) for name in "ab"))
    return GemmProblem(**values)


def _contents(path: Path) -> Any:
    return json.loads((gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()))


def _gpu(target: Target, reports: Sequence[Any]) -> Any:
    """A checkup says how its GPU differs from the target's leading product, as an MI300A does."""
    facts = [each.get("device", {}).get("modelled", {}) for each in reports]
    if any(each != facts[0] for each in facts):
        raise SystemExit("These timings are of GPUs that differ. Fit those of one GPU at a time.")
    gpu = gpu_record(target, target.compute_units)
    for name, value in facts[0].items():
        setattr(gpu, name, value)
    return gpu


class Timings:
    def __init__(self, problems: Sequence[TimedProblem], gpu: Any) -> None:
        self.problems, self._gpu = problems, gpu
        plans = [plan for each in problems for plan in each.plans]
        self.microseconds = np.array([plan.microseconds for plan in plans])
        self._counts = np.array([len(each.plans) for each in problems])
        self._starts = np.cumsum(self._counts) - self._counts
        self._records = [record_of(plan.instance) for plan in plans]
        rows = [
            (plan.instance.op == "trsm", ctypes.addressof(record), ctypes.addressof(plan.call))
            for plan, record in zip(plans, self._records, strict=True)
        ]
        self._rows = np.array(rows, np.int64)

    @classmethod
    def read(cls, paths: Sequence[Path], target: Target, specs: Sequence[Path] = ()) -> "Timings":
        """Plans of instances that are no longer candidates are left out."""
        device, reports, problems = Emulator(target), list(map(_contents, paths)), []
        for number, row in chain.from_iterable(enumerate(each["timings"]) for each in reports):
            problem = _problem(row["problem"])
            dispatch, _ = adapter_of(problem).dispatch(device, [SHIPPED_SPECS, *specs])
            known = {each.name: each for each in dispatch.chooser.candidates.instances.values()}
            plans = [
                TimedPlan(known[each["name"]], _pinned(dispatch.call, each), each["time_us"])
                for each in row["candidates"]
                if each["name"] in known
            ]
            problems += [TimedProblem(number, problem, plans)] * bool(plans)
        return cls(problems, _gpu(target, reports))

    def split(self, op: str) -> tuple["Timings", "Timings"]:
        """One operation's problems to fit on, and those held out. Runs of seven keep the draw's pattern out of it."""
        own = [each for each in self.problems if each.problem.op == op]
        train, held_out = ([each for each in own if (each.number // 7 % 4 == 3) == side] for side in (False, True))
        return Timings(train, self._gpu), Timings(held_out, self._gpu)

    @property
    def operations(self) -> list[str]:
        return sorted({each.problem.op for each in self.problems})

    def costs(self, constants: Constants) -> Floats:
        gpu, costs = self._gpu, np.empty(len(self._rows))
        gpu.model = model_record(nested(constants))
        _library().costs(ctypes.byref(gpu), self._rows.ctypes, len(costs), costs.ctypes)
        return costs

    def least(self, values: Floats) -> Floats:
        """For each plan, over its problem's plans."""
        return np.repeat(np.minimum.reduceat(values, self._starts), self._counts)

    def total(self, values: Floats) -> Floats:
        return np.repeat(np.add.reduceat(values, self._starts), self._counts)

    def regrets(self, constants: Constants) -> Floats:
        by_problem = (np.split(each, self._starts[1:]) for each in (self.costs(constants), self.microseconds))
        return np.array([times[costs.argmin()] / times.min() for costs, times in zip(*by_problem, strict=True)])
