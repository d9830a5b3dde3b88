"""Times many plans of random problems, for the cost model's fit: `python -m benchmarks.fit_timings --help`.

The file has the `timings` of `ckgen checkup`, so the fit reads both.
"""

import argparse
import gzip
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.drawn import Problem as Drawn
from benchmarks.drawn import gemm_problems, quantized_problems, trsm_problems
from ckgen.compile.process import in_parallel
from ckgen.dispatch.dispatch import Dispatch
from ckgen.dispatch.timing import Graph, Rotation, settle
from ckgen.files import SHIPPED_SPECS
from ckgen.runtime.device import Device
from ckgen.runtime.planner import Plan
from ckgen.runtime.registry import open_device
from ckgen.tuning.adapters import adapter_of
from ckgen.tuning.measure.vendor import load_torch, vendor_graph
from ckgen.workloads import DOperand, GemmProblem, Problem

_LONGEST_MICROSECONDS = 800  # by the model, which keeps a run short
# Past both, a product meets the power limit. The clock then falls, and another tile may win than in a short burst.
_HOT_MICROSECONDS, _HOT_INTENSITY = 20, 150
_HOPELESS = 2.5  # times the best plan's cost
_BEST, _BEST_OF_PIPELINE, _WITH_OTHER_SPLITS, _OTHER_PLANS = 12, 3, 3, 5
_SAMPLES, _SAMPLE_MICROSECONDS = 2, 700


class Choice(NamedTuple):
    plan: Plan
    overrides: dict[str, int]  # the fields of the call that pin it


def _varied(problem: Drawn, turn: int) -> GemmProblem:
    """f16 runs as bf16 does, which halves the kernels to build. Some get 8-bit types, or an epilogue."""
    if problem.dtype not in ("f16", "bf16"):
        return problem.as_logged()
    if turn % 7 == 0 and problem.k % 16 == problem.n % 16 == 0:
        return problem._replace(dtype="i8" if turn % 3 == 0 else "f8e4m3", layout="RC").as_logged()
    plain = problem._replace(dtype="bf16").as_logged()
    if turn % 3 == 0 and problem.layout == "RC":
        return replace(plain, epilogue="gelu_tanh(acc + d0)", d=(DOperand(plain.dtype, "row"),))
    return plain


def drawn(op: str, seed: int) -> Iterator[Problem]:
    if op == "quantized":
        return quantized_problems(seed)
    return trsm_problems(seed) if op == "trsm" else map(_varied, gemm_problems(seed), count())


def _other_plans(dispatch: Dispatch, plan: Plan) -> list[Choice]:
    """Of the same instance, with other splits of K or other schedules of a solve."""
    if plan.instance.op == "gemm":
        others = [{"split_k": each} for each in (1, max(1, plan.split_k // 2), plan.split_k + 1, 2 * plan.split_k)]
    else:
        others = [{"chain_tiles": 2**chain, "reach": 2**reach} for chain in range(7) for reach in range(7)]
    choices = [Choice(Plan(plan.instance, dispatch.device, dispatch.call, **each), each) for each in others]
    distinct = {each.plan.cost: each for each in reversed(choices) if not each.plan.refusal}
    return [distinct[cost] for cost in sorted(distinct)[:_OTHER_PLANS] if cost < _HOPELESS * plan.cost]


def plans_to_time(dispatch: Dispatch) -> list[Choice]:
    """The model's favourites, and rivals that it may be wrong about."""
    ranked = list(dispatch.chooser.modelled().values())
    ranked = [plan for plan in ranked if plan.cost < _HOPELESS * ranked[0].cost]
    if ranked[0].instance.op == "trsm":
        return [each for plan in ranked for each in _other_plans(dispatch, plan)]
    plans = ranked[:_BEST]
    for pipeline in sorted({plan.instance.pipeline for plan in ranked}):
        plans += [plan for plan in ranked if plan.instance.pipeline == pipeline][:_BEST_OF_PIPELINE]
    plans += [each.plan for plan in ranked[:_WITH_OTHER_SPLITS] for each in _other_plans(dispatch, plan)]
    return list({(each.instance, each.split_k): Choice(each, {"split_k": each.split_k}) for each in plans}.values())


def _microseconds(graphs: Sequence[Graph]) -> list[float]:
    """In one order and then the other, since the clock drifts."""
    samples: list[list[float]] = [[] for _ in graphs]
    for turn in range(_SAMPLES):
        for graph, own in list(zip(graphs, samples, strict=True))[:: -1 if turn % 2 else 1]:
            own.append(graph.sample(_SAMPLE_MICROSECONDS))
    return [round(statistics.mean(own), 3) for own in samples]


def timed(problem: Problem, device: Device, specs: Sequence[Path], torch: Any) -> dict[str, Any]:
    adapter = adapter_of(problem)
    dispatch, values = adapter.dispatch(device, specs)
    choices, rotation = plans_to_time(dispatch), Rotation(dispatch, adapter.timing_images(), values)
    vendor = vendor_graph(torch, adapter, device, rotation.sets) if torch and problem.op == "gemm" else None
    graphs = [*(rotation.graph(each.plan) for each in choices), *filter(None, [vendor])]
    if choices[0].plan.cost > _HOT_MICROSECONDS and problem.flops > _HOT_INTENSITY * adapter.moved_bytes:
        settle(graphs[:1])
    times = _microseconds(graphs)
    candidates = [
        {"name": plan.instance.name, **overrides, "time_us": microseconds}
        for (plan, overrides), microseconds in zip(choices, times, strict=False)
    ]
    return {
        "problem": problem.as_json(),
        "vendor": {"time_us": times[-1]} if vendor else None,
        "candidates": candidates,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_timings", description="Time plans for the fit.")
    parser.add_argument("op", choices=("gemm", "quantized", "trsm"))
    parser.add_argument("out", type=Path, help="the .json.gz file to write")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=800, help="how many problems to draw")
    parser.add_argument("--least-intensity", type=float, default=0, help="in operations for each byte moved")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop timing after this long")
    parser.add_argument("--specs", type=Path, nargs="*", default=[], help="candidates beside the shipped ones")
    arguments = parser.parse_args()
    device, specs = open_device(), [SHIPPED_SPECS, *arguments.specs]
    torch = load_torch(device.name)

    problems = drawn(arguments.op, arguments.seed)
    problems = (each for each in problems if each.flops >= arguments.least_intensity * adapter_of(each).moved_bytes)
    choices = {
        each: plans_to_time(adapter_of(each).dispatch(device, specs)[0]) for each in islice(problems, arguments.count)
    }
    choices = {each: own for each, own in choices.items() if own[0].plan.cost < _LONGEST_MICROSECONDS}
    list(in_parallel(device.build, list({each.plan.instance for own in choices.values() for each in own})))
    deadline = time.monotonic() + arguments.seconds
    timings = [timed(each, device, specs, torch) for each in choices if time.monotonic() < deadline]
    arguments.out.write_bytes(gzip.compress(json.dumps({"ran_on": device.model, "timings": timings}).encode(), mtime=0))


if __name__ == "__main__":
    main()
