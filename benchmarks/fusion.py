"""Fused epilogues beside PyTorch's ways to do the same work: `python -m benchmarks.fusion`."""

from collections.abc import Callable
from typing import Any

import torch

import ckgen
from benchmarks.gemm_problems import Problem, operands_of
from benchmarks.timing import on_sets, time_side_by_side

Form = Callable[..., Any]
_SHAPES = ((384, 3072, 768), (24576, 3072, 768), (4096, 4096, 4096))


def _bias_gelu_residual(a: Any, b: Any, bias: Any, residual: Any) -> Any:
    return torch.nn.functional.gelu(torch.addmm(bias, a, b)) + residual


def _cublaslt_gelu(a: Any, b: Any, bias: Any, residual: Any) -> Any:
    """cuBLASLt's own epilogue, whose GELU is the tanh approximation."""
    return torch._addmm_activation(bias, a, b, use_gelu=True).add_(residual)


def _scaled(a: Any, b: Any, row_scales: Any, column_scales: Any) -> Any:
    return (torch._int_mm(a, b) * row_scales * column_scales).to(torch.bfloat16)


def _compare(title: str, ours: Form, theirs: dict[str, Form], arguments: list[tuple[Any, ...]]) -> None:
    expected = next(iter(theirs.values()))(*arguments[0]).float()
    # PyTorch rounds between its steps, by an amount that goes with the largest intermediate value.
    torch.testing.assert_close(ours(*arguments[0]).float(), expected, rtol=0, atol=float(expected.abs().max()) / 100)

    times = time_side_by_side(
        {name: on_sets(form, arguments) for name, form in ({"ckgen": ours} | theirs).items()}, len(arguments)
    )
    best = min(theirs, key=times.__getitem__)
    print(f"| {title} | {times[best]:.1f} ({best}) | {times['ckgen']:.1f} | {times[best] / times['ckgen']:.2f} |")


def main() -> None:
    print(f"{torch.cuda.get_device_name()}. Times in microseconds.\n")
    print("| Work | PyTorch's best | ckgen | Speed-up |\n|---|---|---|---|")
    for m, n, k in _SHAPES:
        operands = operands_of(Problem("fusion", "f16", "RC", 1, m, n, k))
        _compare(
            f"f16 + bias, GELU, residual, {m}x{n}x{k}",
            lambda a, b, *d: ckgen.gemm(a, b, epilogue="gelu(acc + d0) + d1", d=d),
            {
                "eager": _bias_gelu_residual,
                "cuBLASLt epilogue": _cublaslt_gelu,
                "torch.compile": torch.compile(_bias_gelu_residual, dynamic=False),
            },
            [(a, b, torch.randn_like(c[0]), c.normal_()) for a, b, c in operands],
        )
    for m, n, k in _SHAPES:
        operands = operands_of(Problem("fusion", "i8", "RC", 1, m, n, k))
        scales = torch.rand((m, 1), device="cuda"), torch.rand(n, device="cuda")
        _compare(
            f"i8 with row and column scales to bf16, {m}x{n}x{k}",
            lambda a, b, *d: ckgen.gemm(a, b, epilogue="acc * d0 * d1", d=d, out_dtype="bf16"),
            {"eager": _scaled, "torch.compile": torch.compile(_scaled, dynamic=False)},
            [(a, b, *scales) for a, b, _ in operands],
        )


if __name__ == "__main__":
    main()
