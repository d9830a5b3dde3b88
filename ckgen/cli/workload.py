"""`ckgen workload`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ckgen.cli.options import Json
from ckgen.cli.output import counted, note, print_json, print_table

if TYPE_CHECKING:
    from ckgen.workloads import Problem

WorkloadFiles = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", help="Logs of a BLAS, TunableOp or ckProfiler, PyTorch traces, or CSV tables."),
]
TableDtype = Annotated[str | None, typer.Option("--dtype", help="The input type of CSV rows that state none.")]
_Target = Annotated[
    str | None, typer.Option("--target", help="The GPU whose encoding is meant by a name such as f8_r or fp8.")
]

_MAX_ROWS = 500
_HEADER = ("op", "type", "layout", "batch", "m", "n", "k", "ld", "batch strides", "details", "count", "flops")


def workload(files: WorkloadFiles, dtype: TableDtype = None, as_json: Json = False, target: _Target = None) -> None:
    """List the GEMM and TRSM problems in logs, with repeats merged."""
    from ckgen.hardware.targets import target_named
    from ckgen.workloads import read_workload

    found = read_workload(files, dtype, target_named(target) if target else None)
    for remark in found.notes:
        note(str(remark))
    if as_json:
        print_json([problem.as_json() | {"count": count} for problem, count in found.counts.items()])
        return
    total = sum(problem.flops * count for problem, count in found.counts.items())
    rows = [
        (*_cells(problem), f"{count:,}", f"{problem.flops * count / total:.1%}")
        for problem, count in found.heaviest_first()[:_MAX_ROWS]
    ]
    print_table(_HEADER, rows)
    cut = f" These are the heaviest {_MAX_ROWS}; --json lists all." if len(found.counts) > _MAX_ROWS else ""
    print(f"{counted(len(found.counts), 'problem')} in {counted(sum(found.counts.values()), 'call')}.{cut}")


def _cells(problem: "Problem") -> tuple[object, ...]:
    from ckgen.workloads import GemmProblem, GroupedProblem

    types = problem.dtype.name
    if isinstance(problem, GemmProblem):
        types = problem.types
        grouping = problem.grouping if isinstance(problem, GroupedProblem) else ""
        details = ", ".join(filter(None, (grouping, problem.scaling, "beta" * problem.beta_nonzero, problem.epilogue)))
    else:
        details = f"side {problem.side}, uplo {problem.uplo}, trans {problem.trans}, diag {problem.diag}"
    leading = f"{problem.lda} {problem.ldb} {problem.ldc}"
    strides = f"{problem.stride_a} {problem.stride_b} {problem.stride_c}" if problem.batch > 1 else ""
    sizes = (problem.batch, problem.m, problem.n, problem.k)
    return (problem.op, types, problem.layout, *sizes, leading, strides, details)
