"""The benchmark's problems, and operands for them. Everything is packed, with a row-major C."""

import csv
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.drawn import Problem
from benchmarks.timing import operand_sets
from ckgen.hardware.dtypes import DTYPES
from ckgen.workloads import GemmProblem, read_workload

_MOST_OPERATIONS = 2e12  # of a logged problem, which keeps a run short


def listed_problems() -> list[Problem]:
    _, *rows = csv.reader(Path(__file__).with_name("gemm.csv").read_text().splitlines())
    return [Problem(row[0], row[1], row[2], *map(int, row[3:])) for row in rows]


def logged_problems(logs: Sequence[Path], count: int | None, seed: int) -> list[Problem]:
    """A random sample of the logs' shapes that are not in the list, taking the logs in turn."""
    generator, seen = random.Random(seed), {problem[1:] for problem in listed_problems()}
    pools = []
    for log in logs:
        found = (each for each in read_workload([log], DTYPES["bf16"]).counts if isinstance(each, GemmProblem))
        shapes = {
            (each.dtype.name, each.layout[:2], each.batch, each.m, each.n, each.k)
            for each in found
            if 0 < each.flops < _MOST_OPERATIONS
        }
        pool = sorted(shape for shape in shapes - seen if shape[0] in ("f16", "bf16", "f32", "f64"))
        seen |= shapes
        generator.shuffle(pool)
        pools.append(pool)
    turns = range(max(map(len, pools)))
    return [Problem("logged", *pool[turn]) for turn in turns for pool in pools if turn < len(pool)][:count]


def torch_type(name: str) -> Any:
    return getattr(torch, DTYPES[name].array_name)


def _matrices(sets: int, batch: int, rows: int, columns: int, order: str, dtype: str) -> list[Any]:
    shape = (batch, rows, columns) if order == "R" else (batch, columns, rows)
    matrices = []
    for _ in range(sets):
        values = torch.randn(shape, device="cuda", dtype=torch.float64 if dtype == "f64" else torch.float32)
        values = ((values * 40).clamp(-127, 127) if dtype == "i8" else values).to(torch_type(dtype))
        values = values if order == "R" else values.mT
        matrices.append(values[0] if batch == 1 else values)
    return matrices


def operands_of(problem: Problem) -> list[tuple[Any, Any, Any]]:
    """Sets of A, B and C, with random normal inputs."""
    _, dtype, layout, batch, m, n, k = problem
    output = DTYPES[dtype].default_output
    sets = operand_sets(problem.bytes)
    a, b = _matrices(sets, batch, m, k, layout[0], dtype), _matrices(sets, batch, k, n, layout[1], dtype)
    c = [torch.empty((*a[0].shape[:-1], n), device="cuda", dtype=torch_type(output.name)) for _ in range(sets)]
    return list(zip(a, b, c, strict=True))


def truncated_to_tf32(matrix: Any) -> Any:
    return (matrix.view(torch.int32) & -(1 << 13)).view(torch.float32)


class Checker:
    """Holds each element of a result to a bound around the float64 product.

    Truncation to tf32 errs to one side, so it is no random walk. The product is therefore that of the truncated
    inputs, with no allowance for them. A peer may round its inputs instead, which `may_round` allows for.
    """

    def __init__(self, problem: Problem, a: Any, b: Any, may_round: bool = False) -> None:
        dtype = DTYPES[problem.dtype]
        if dtype.name == "tf32" and not may_round:
            a, b = truncated_to_tf32(a), truncated_to_tf32(b)
        self.product = a.double() @ b.double()
        if dtype.is_integer:
            self.bound = 0
            return
        # Rounding errors add like a random walk over products whose magnitudes are about 1.
        inner = {"tf32": may_round * 2.0**-7, "f8e4m3": 2.0**-8}.get(dtype.name, 0)
        sums = (
            inner + problem.k * 2.0 ** (3 - dtype.sum.precision) + 2.0 ** (8 - dtype.sum.precision)
        ) * problem.k**0.5
        self.bound = sums + self.product.abs() * 2.0 ** (1 - dtype.default_output.precision)

    def accepts(self, c: Any) -> bool:
        return bool(((c.double() - self.product).abs() <= self.bound).all())
