"""Four models' experts, untuned, beside `torch._grouped_mm`, Triton and cuBLAS: `python -m benchmarks.grouped`."""

import argparse
import csv
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch

import ckgen
from benchmarks.gemm_report import mean_and_worst
from benchmarks.peer_triton_grouped import triton_variants
from benchmarks.timing import on_sets, operand_sets, time_both_ways, time_side_by_side, write_rows

PEERS = ("grouped_mm", "cublas_loop", "triton")
Operands = tuple[Any, ...]  # x, the weights, the offsets and the output


class Row(NamedTuple):
    name: str
    experts: int
    m: int
    n: int
    k: int

    @property
    def ends(self) -> list[int]:
        """A router is uneven: the first expert of 128 gets 11 times the last one's tokens."""
        experts = range(self.experts)
        counts = Counter(Random(0).choices(experts, [(each + 1) ** -0.5 for each in experts], k=self.m))
        return list(accumulate(counts[each] for each in experts))


def read_rows() -> list[Row]:
    _, *lines = csv.reader(Path(__file__).with_suffix(".csv").read_text().splitlines())
    return [Row(name, *map(int, sizes)) for name, *sizes in lines]


def operands(row: Row) -> list[Operands]:
    """Weights are (experts, n, k). Results are near 1."""
    normal, ends = partial(torch.randn, device="cuda", dtype=torch.bfloat16), row.ends

    def one_set() -> Operands:
        weights = normal(row.experts, row.n, row.k).mul_(row.k**-0.5)
        offsets = torch.tensor(ends, dtype=torch.int32, device="cuda")
        return normal(row.m, row.k), weights.mT, offsets, normal(row.m, row.n)

    weights_read = 2 * len({*ends} - {0}) * row.n * row.k
    return [one_set() for _ in range(operand_sets(weights_read))]


def cublas_loop(ends: Sequence[int], x: Any, w: Any, offsets: Any, out: Any) -> None:
    """It knows the sizes on the host, as no captured graph can."""
    for group, (start, end) in enumerate(pairwise([0, *ends])):
        if end > start:
            torch.mm(x[start:end], w[group], out=out[start:end])


def check(multiply: Callable[..., object], ends: Sequence[int], operands: Operands) -> None:
    x, w, _, out = operands
    out.fill_(torch.nan)
    multiply(*operands)
    for group, (start, end) in enumerate(pairwise([0, *ends])):
        if end > start:
            # One rounding to bf16, and the sums' own errors.
            exact = x[start:end].double() @ w[group].double()
            torch.testing.assert_close(out[start:end].double(), exact, rtol=2**-8, atol=2**-12)


def measure(row: Row) -> dict[str, Any]:
    sets, ends, variants = operands(row), row.ends, triton_variants(row.m / row.experts)
    tried = time_side_by_side({str(index): on_sets(each, sets) for index, each in enumerate(variants)}, len(sets), 3)
    rivals: dict[str, Callable[..., object]] = {
        "ckgen": ckgen.grouped_gemm,
        "grouped_mm": lambda x, w, offsets, out: torch._grouped_mm(x, w, offsets),
        "cublas_loop": partial(cublas_loop, ends),
        "triton": variants[int(min(tried, key=tried.__getitem__))],
    }
    for name in ("ckgen", "triton"):
        check(rivals[name], ends, sets[0])
    times = time_both_ways({name: on_sets(each, sets) for name, each in rivals.items()}, len(sets))
    return {**row._asdict(), "instance": ckgen.GroupedGemm(*sets[0]).list_impls()[0], **times}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grouped", description="Time grouped GEMM.")
    parser.add_argument("--json", type=Path, help="write the times here")
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    print(f"Spaced microseconds on {torch.cuda.get_device_name()}.\n")
    print(f"| Row | `_grouped_mm` | cuBLAS loop | Triton | ckgen | Over the fastest |\n{'|---' * 6}|")
    results, over_fastest, over_torch = [], [], []
    for row in read_rows():
        results.append(measure(row))
        *peers, ours = (results[-1]["spaced"][name] for name in (*PEERS, "ckgen"))
        over_fastest.append(min(peers) / ours)
        over_torch.append(peers[0] / ours)
        cells = " | ".join(f"{time:.1f}" for time in (*peers, ours))
        print(f"| {row.name} | {cells} | {over_fastest[-1]:.2f} |", flush=True)
    for name, ratios in (("the fastest peer", over_fastest), ("torch._grouped_mm", over_torch)):
        print(f"\nOver {name}, as the mean and the worst row: {mean_and_worst(ratios)}")
    if arguments.json:
        write_rows(arguments.json, results)


if __name__ == "__main__":
    main()
