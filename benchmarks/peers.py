"""What ckgen's GEMM is measured against. A peer may have several variants, of which the fastest counts."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from benchmarks.drawn import Problem
from ckgen.integers import round_up

Multiply = Callable[[Any, Any, Any], object]  # writes a @ b into c
_TRITON_TYPES = ("f16", "bf16")
# On ROCm, PyTorch calls hipBLASLt or rocBLAS.
VENDOR = "hipBLASLt" if torch.version.hip else "cuBLAS"


@cache
def _one() -> Any:
    return torch.ones((), device="cuda")


def vendor(problem: Problem) -> Multiply:
    """The vendor's library as PyTorch calls it, with reduced-precision sums off."""
    settings = torch.backends.cuda.matmul
    settings.allow_fp16_reduced_precision_reduction = settings.allow_bf16_reduced_precision_reduction = False
    settings.allow_tf32 = problem.dtype == "tf32"
    if problem.dtype == "i8":
        return lambda a, b, c: torch._int_mm(a, b, out=c)
    if problem.dtype.startswith("f8"):
        return lambda a, b, c: torch._scaled_mm(a, b, _one(), _one(), out_dtype=c.dtype, out=c)
    return lambda a, b, c: torch.matmul(a, b, out=c)


def padded(problem: Problem, like: Any) -> Multiply:
    """Pads to multiples of 8, calls the vendor's library, and copies back."""

    def zeros(rows: int, columns: int, order: str) -> Any:
        shape = [round_up(extent, 8) for extent in ((rows, columns) if order == "R" else (columns, rows))]
        matrix = like.new_zeros((*like.shape[:-2], *shape))
        return matrix if order == "R" else matrix.mT

    _, _, layout, _, m, n, k = problem
    wide_a, wide_b, wide_c = zeros(m, k, layout[0]), zeros(k, n, layout[1]), zeros(m, n, "R")

    def widened(matrix: Any, wide: Any) -> Any:
        if matrix.shape == wide.shape:
            return matrix
        wide[..., : matrix.shape[-2], : matrix.shape[-1]].copy_(matrix)
        return wide

    def multiply(a: Any, b: Any, c: Any) -> None:
        torch.matmul(widened(a, wide_a), widened(b, wide_b), out=wide_c)
        c.copy_(wide_c[..., :m, :n])

    return multiply


def compile_ahead(problems: Sequence[Problem]) -> None:
    from benchmarks import peer_triton

    peer_triton.compile_ahead([problem for problem in problems if problem.dtype in _TRITON_TYPES])


def other_peers(problem: Problem, like: Any) -> dict[str, list[Multiply]]:
    peers: dict[str, list[Multiply]] = {}
    if not torch.version.hip:
        from benchmarks.peer_cublaslt import cublaslt_variants

        peers["cuBLASLt"] = cublaslt_variants(problem)
    if problem.dtype in _TRITON_TYPES:
        from benchmarks.peer_triton import triton_variants

        peers["Triton"] = triton_variants(problem)
    if problem.group == "ragged":
        peers["padded"] = [padded(problem, like)]
    return peers
