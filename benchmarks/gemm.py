"""GEMM beside its peers: `python -m benchmarks.gemm --help`. docs/performance.md has the method."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch

import ckgen
from benchmarks import peers
from benchmarks.drawn import Problem, gemm_problems
from benchmarks.gemm_problems import Checker, listed_problems, logged_problems, operands_of
from benchmarks.gemm_report import plot, summary_lines, table_header, table_line
from benchmarks.peers import VENDOR, Multiply
from benchmarks.timing import on_sets, single_call_microseconds, time_both_ways, time_side_by_side, write_rows
from ckgen.compile.process import in_parallel
from ckgen.files import SHIPPED_SPECS
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import load_catalogue
from ckgen.tuning.tuner import tune

Operands = Sequence[tuple[Any, Any, Any]]


def _is_right(multiply: Multiply, operands: Operands, checkers: list[Checker]) -> bool:
    a, b, c = operands[0]
    c.view(torch.int8).fill_(-1)
    multiply(a, b, c)
    return any(each.accepts(c) for each in checkers)


def _fastest(variants: list[Multiply], operands: Operands, checkers: list[Checker]) -> Multiply | None:
    """Of those that are right. One call weeds out the hopeless, and graphs decide among the rest."""
    right = [variant for variant in variants if _is_right(variant, operands, checkers)]
    if len(right) < 2:
        return right[0] if right else None
    rough = [single_call_microseconds(partial(variant, *operands[1])) for variant in right]
    hopeful = [variant for variant, time in zip(right, rough, strict=True) if time < 1.3 * min(rough) + 100]
    calls = {str(index): on_sets(variant, operands) for index, variant in enumerate(hopeful)}
    times = time_side_by_side(calls, len(operands), rounds=3)
    return hopeful[int(min(times, key=times.__getitem__))]


def measure(problem: Problem, is_tuned: bool, has_peers: bool) -> dict[str, Any]:
    operands = operands_of(problem)
    checkers = [Checker(problem, *operands[0][:2])]
    call = partial(ckgen.gemm, tf32=problem.dtype == "tf32")
    # Naming the specs, though they are the default, keeps the database out of the choice.
    rivals: dict[str, Multiply] = {"untuned": partial(call, specs=SHIPPED_SPECS)}
    rivals |= {"tuned": call} if is_tuned else {}
    for name, multiply in rivals.items():
        if not _is_right(multiply, operands, checkers):
            raise SystemExit(f"{problem}: ckgen's {name} result is wrong.")
    rivals[VENDOR] = peers.vendor(problem)
    if has_peers and problem.dtype == "tf32":
        checkers.append(Checker(problem, *operands[0][:2], may_round=True))
    for name, variants in peers.other_peers(problem, operands[0][0]).items() if has_peers else ():
        if fastest := _fastest(variants, operands, checkers):
            rivals[name] = fastest
    times = time_both_ways({name: on_sets(each, operands) for name, each in rivals.items()}, len(operands))
    return {"group": problem.group, "problem": str(problem), "vendor": VENDOR, **times}


def _compile_ahead(problems: Sequence[Problem]) -> None:
    """A call compiles its instance when it first runs, one at a time. This only saves waiting."""
    device, kinds = open_device(), {(problem.dtype, f"{problem.layout}R") for problem in problems}
    shipped: list[Any] = load_catalogue(None, [device.target]).instances
    wanted = [each for each in shipped if each.op == "gemm" and (each.types.input.name, each.layout) in kinds]
    list(in_parallel(device.build, wanted))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gemm", description="Time GEMM beside its peers.")
    parser.add_argument("--group", action="append", help="only this group of gemm.csv; repeats")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="also tune, for this long per problem")
    parser.add_argument("--vendor-only", action="store_true", help="leave out the other peers")
    parser.add_argument("--draw", type=int, default=0, metavar="COUNT", help="also time so many random shapes")
    parser.add_argument("--draw-from", nargs="+", type=Path, metavar="LOG", help="also time shapes from these logs")
    parser.add_argument("--count", type=int, help="how many of the logs' shapes; by default, all")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--json", type=Path, help="write the times here")
    parser.add_argument("--plot", type=Path, help="draw them here")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("The benchmark needs a GPU, and a build of PyTorch that sees it.")

    listed = [each for each in listed_problems() if each.group in (arguments.group or [each.group])]
    drawn = list(islice(gemm_problems(arguments.seed), arguments.draw))
    drawn += logged_problems(arguments.draw_from, arguments.count, arguments.seed) if arguments.draw_from else []
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CKGEN_DB"] = str(Path(folder) / "tuning.json")
        _compile_ahead(listed + drawn)
        if arguments.tune:
            tune([problem.as_logged() for problem in listed], budget=arguments.tune, with_vendor=False)
        if not arguments.vendor_only:
            peers.compile_ahead(listed)
        print(f"{open_device()}, PyTorch {torch.__version__}. Spaced times, in microseconds.\n\n{table_header(VENDOR)}")
        for problem in listed + drawn:
            is_listed = problem in listed
            rows.append(measure(problem, is_listed and bool(arguments.tune), is_listed and not arguments.vendor_only))
            print(table_line(rows[-1]), flush=True)
    print("", *summary_lines(rows), sep="\n")
    if arguments.json:
        write_rows(arguments.json, rows)
    if arguments.plot:
        plot(rows, open_device().model, arguments.plot)


if __name__ == "__main__":
    main()
