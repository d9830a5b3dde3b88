"""Random shapes, which stand for users' own."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random
from typing import Any, NamedTuple

from ckgen.hardware.dtypes import DTYPES, U4
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, Scales
from ckgen.workloads import GemmProblem, TrsmProblem

_LEAST_OPERATIONS, _MOST_OPERATIONS = 2e6, 6e11
_MOST_BYTES = 2e9


class Problem(NamedTuple):
    """Packed, with a row-major C."""

    group: str
    dtype: str
    layout: str  # of A and B
    batch: int
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.dtype} {self.layout} {self.batch}x{self.m}x{self.n}x{self.k}"

    @property
    def bytes(self) -> int:
        dtype = DTYPES[self.dtype]
        return self.batch * ((self.m + self.n) * self.k * dtype.size + self.m * self.n * dtype.default_output.size)

    def as_logged(self) -> GemmProblem:
        _, name, layout, batch, m, n, k = self
        leading = k if layout[0] == "R" else m, n if layout[1] == "R" else k, n
        strides = (m * k, k * n, m * n) if batch > 1 else (0, 0, 0)
        return GemmProblem(DTYPES[name], DTYPES[name].default_output, f"{layout}R", batch, m, n, k, *leading, *strides)


def _log_uniform(random: Random, most: int, multiple: int = 1) -> int:
    return multiple * max(1, round(math.exp(random.uniform(0, math.log(most))) / multiple))


def gemm_problems(seed: int) -> Iterator[Problem]:
    """Without end. docs/performance.md describes the distribution."""
    random = Random(seed)
    while True:
        multiple = random.choice((1, 8, 16, 64, 128))
        m, n, k = (_log_uniform(random, 20_000, multiple) for _ in range(3))
        batch = random.choice((1, _log_uniform(random, 1024)))
        dtype = random.choice(("f16", "bf16") if random.random() < 0.75 else ("f32", "tf32", "f64"))
        problem = Problem("drawn", dtype, random.choice(("RR", "RC", "CR", "CC")), batch, m, n, k)
        if _LEAST_OPERATIONS <= 2 * batch * m * n * k <= _MOST_OPERATIONS and problem.bytes <= _MOST_BYTES:
            yield problem


def quantized_problems(seed: int) -> Iterator[GemmProblem]:
    """Linear layers of large models, with weights of eight or four bits."""
    random, fp8, bf16 = Random(seed), DTYPES["f8e4m3"], DTYPES["bf16"]
    block_scaled: dict[str, Any] = {"dtype": fp8, "scales": Scales(BY_ROW, BY_BLOCK)}
    int4: dict[str, Any] = {"b_dtype": U4, "scales": Scales(None, BY_ROW)}
    for kind in cycle((block_scaled, int4, {"dtype": fp8}, block_scaled, int4, {"b_dtype": DTYPES["i8"]})):
        m, n, k = _log_uniform(random, 8192), *(512 * _log_uniform(random, 64) for _ in range(2))
        yield replace(GemmProblem(bf16, bf16, "RCR", 1, m, n, k, k, k, n, 0, 0, 0), **kind)


def trsm_problems(seed: int) -> Iterator[TrsmProblem]:
    random = Random(seed)
    while True:
        k, sides = _log_uniform(random, 2048, random.choice((1, 8, 32))), _log_uniform(random, 2048)
        batch, dtype = _log_uniform(random, 50_000), DTYPES[random.choice(("f32", "f64"))]
        variant = [random.choice(letters) for letters in ("LR", "LU", "NT", "NU")]
        m, n = (k, sides) if variant[0] == "L" else (sides, k)
        if 1e4 <= batch * k * (k + sides) <= 3e7 and batch * k * k * sides <= 5e9:
            strides = (k * k, m * n) if batch > 1 else (0, 0)
            yield TrsmProblem(dtype, variant[0], variant[1], variant[2], variant[3], batch, m, n, k, m, *strides)
