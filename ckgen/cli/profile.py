"""`ckgen profile gemm`, `grouped_gemm` and `trsm`."""

import csv
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ckgen.cli.options import DeviceName, Jobs, Json
from ckgen.cli.output import counted, note, print_json, print_table, with_progress
from ckgen.errors import Error, quoted

if TYPE_CHECKING:
    from ckgen.tuning.adapters import Adapter
    from ckgen.tuning.profiler import Row

app = typer.Typer(help="Check and time every instance on one problem.", no_args_is_help=True, rich_markup_mode=None)

M = Annotated[int, typer.Option("-m", "--m", min=1, help="The rows of the result.")]
N = Annotated[int, typer.Option("-n", "--n", min=1, help="The columns of the result.")]
K = Annotated[int, typer.Option("-k", "--k", min=1, help="The length of each sum.")]
OutDtype = Annotated[
    str | None, typer.Option(help="C's type, or two for two outputs. Default: the usual one for --dtype.")
]
EpilogueText = Annotated[str | None, typer.Option(help="Such as 'relu(acc + d0)'.")]
Operands = Annotated[
    list[str] | None,
    typer.Option(help="One for each of d0, d1…: scalar, row, column or full, and :TYPE if not C's. Default: row."),
]
Batch = Annotated[int, typer.Option("--batch", min=1, help="The matrices in a call.")]
Dtype = Annotated[str, typer.Option("--dtype", help="The input type.")]
BDtype = Annotated[str | None, typer.Option(help="B's type, if not A's: i8, an fp8 type, u4 or f4e2m1.")]
ScaleA = Annotated[str | None, typer.Option(help="A's scales: tensor, row, 1x128 or mx.")]
ScaleB = Annotated[str | None, typer.Option(help="B's scales: tensor, column, 128x128, 1x128, 1x64, 1x32 or mx.")]
Leading = Annotated[int | None, typer.Option(help="In elements. Default: packed.")]
Stride = Annotated[int | None, typer.Option(help="Between matrices; 0 broadcasts an input. Default: packed.")]
OwnSpecs = Annotated[
    list[Path] | None, typer.Option("--spec", help="A spec file or folder. Repeats. Default: the shipped instances.")
]
Refusals = Annotated[bool, typer.Option("--refusals", help="Also list the instances that refuse, with the reasons.")]
Csv = Annotated[bool, typer.Option("--csv", help="Write CSV alone to standard output.")]
_NESTED = ("d", "b2", "c2")  # parts of a problem's JSON that no CSV cell holds


def _problem(**options: object) -> Any:
    from ckgen.workloads.table import call_of_cells

    for name in ("alpha", "beta"):
        if isinstance(value := options.get(name), float) and not math.isfinite(value):
            raise Error(f"--{name} is {value}. Use a finite number.")
    call = call_of_cells({name: str(value).strip().lower() for name, value in options.items() if value is not None})
    for guess in call.assumed:
        if "raised" in guess or "scales" in guess:
            note(guess)
    return call.problem


def _epilogue_cells(text: str | None, operands: list[str] | None) -> dict[str, object]:
    from ckgen.spec.epilogue import parse_epilogue

    expression = parse_epilogue("acc" if text is None else text)
    return {"epilogue": expression, "d": " ".join(operands or ["row"] * expression.operand_count)}


def _as_text(cell: object) -> object:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _print_rows(rows: "list[Row]", is_timed: bool) -> None:
    def speeds(row: "Row") -> tuple[str, ...]:
        if row.time_us is None:
            return ("",) * 4 * is_timed
        return f"{row.time_us:,.2f}", f"{row.spread:.1%}", f"{row.tflops:,.2f}", f"{row.gb_per_s:,.0f}"

    header = ("instance", "split_k", *("µs", "spread", "TFLOP/s", "GB/s") * is_timed, "result")
    results = {row: " ".join(f"{row.status}: {row.reason}".split()) if row.reason else row.status for row in rows}
    print_table(header, ((row.name, row.split_k or "", *speeds(row), results[row]) for row in rows))


def _report(
    adapter: "Adapter",
    device: str,
    specs: list[Path] | None,
    jobs: int | None,
    refusals: bool,
    json: bool,
    as_csv: bool,
) -> None:
    from ckgen.runtime.registry import open_device
    from ckgen.tuning.profiler import profile

    if json and as_csv:
        raise Error("--json and --csv both take standard output. Use one.")
    where = open_device(device)
    rows = profile(adapter, where, specs or None, jobs, lambda plans: with_progress(plans, len(plans), "Checking"))
    rows = [row for row in rows if refusals or row.status != "refused"]
    problem = adapter.problem.as_json() | {"device": str(where)}
    passed, failed = (sum(row.status == status for row in rows) for status in ("passed", "failed"))
    if json:
        print_json([asdict(row) | problem for row in rows])
    elif as_csv:
        records = [
            asdict(row) | {name: value for name, value in problem.items() if name not in _NESTED} for row in rows
        ]
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [records[0], *(map(_as_text, record.values()) for record in records)]
        )
    else:
        _print_rows(rows, is_timed=not where.is_emulated)
        print(f"{passed:,} of {counted(passed + failed, 'instance')} passed on {where}.")
    if where.is_emulated:
        note("The emulator's times are no speeds, so there are none. The order is the cost model's.")
    if failed:
        raise typer.Exit(1)


@app.command()
def gemm(
    m: M,
    n: N,
    k: K,
    batch: Batch = 1,
    dtype: Dtype = "f16",
    b_dtype: BDtype = None,
    scale_a: ScaleA = None,
    scale_b: ScaleB = None,
    out_dtype: OutDtype = None,
    layout: Annotated[str, typer.Option(help="R or C for each of A, B and C.")] = "RCR",
    lda: Leading = None,
    ldb: Leading = None,
    ldc: Leading = None,
    stride_a: Stride = None,
    stride_b: Stride = None,
    stride_c: Stride = None,
    alpha: float = 1,
    beta: float = 0,
    epilogue: EpilogueText = None,
    operand: Operands = None,
    split_k: Annotated[int | None, typer.Option(help="Default: each instance's own choice.")] = None,
    spec: OwnSpecs = None,
    device: DeviceName = "auto",
    jobs: Jobs = None,
    refusals: Refusals = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """C = epilogue(alpha·A·B + beta·C)."""
    from ckgen.tuning.adapters.gemm import GemmAdapter

    problem = _problem(
        **{"m": m, "n": n, "k": k, "batch": batch, "dtype": dtype, "out_dtype": out_dtype},
        **{"layout": layout.ljust(3, "R") if len(layout) == 2 else layout, "alpha": alpha, "beta": beta},
        **{"lda": lda, "ldb": ldb, "ldc": ldc, "stride_a": stride_a, "stride_b": stride_b, "stride_c": stride_c},
        **{"b_dtype": b_dtype, "scale_a": scale_a, "scale_b": scale_b},
        **_epilogue_cells(epilogue, operand),
    )
    _report(GemmAdapter(problem, alpha, beta, split_k), device, spec, jobs, refusals, json, csv)


@app.command("grouped_gemm")
def grouped_gemm(
    m: M,
    n: N,
    k: K,
    groups: Annotated[int, typer.Option(min=1, help="How many. Their sizes are drawn, and add up to m or k.")],
    along: Annotated[str, typer.Option(help="The axis that they cut: m or k.")] = "m",
    index: Annotated[str, typer.Option(help="Of the rows: none, gather, scatter or both.")] = "none",
    dtype: Dtype = "bf16",
    b_dtype: BDtype = None,
    scale_a: ScaleA = None,
    scale_b: ScaleB = None,
    out_dtype: OutDtype = None,
    layout: Annotated[str | None, typer.Option(help="Default: RCR along m, and CRR along k.")] = None,
    alpha: float = 1,
    beta: float = 0,
    epilogue: EpilogueText = None,
    operand: Operands = None,
    spec: OwnSpecs = None,
    device: DeviceName = "auto",
    jobs: Jobs = None,
    refusals: Refusals = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """A GEMM for each group of rows, or of K."""
    from ckgen.tuning.adapters.grouped import GroupedAdapter

    if along.lower() not in ("m", "k"):
        raise Error(f"--along is {quoted(along)}. Use m or k.")
    problem = _problem(
        **{"m": m, "n": n, "k": k, "batch": groups, "groups_along": along, "row_index": index},
        **{"dtype": dtype, "out_dtype": out_dtype, "alpha": alpha, "beta": beta},
        **{"b_dtype": b_dtype, "scale_a": scale_a, "scale_b": scale_b},
        layout=layout or ("CRR" if along.lower() == "k" else "RCR"),
        **_epilogue_cells(epilogue, operand),
    )
    _report(GroupedAdapter(problem, alpha, beta), device, spec, jobs, refusals, json, csv)


@app.command()
def trsm(
    m: M,
    n: N,
    batch: Batch = 1,
    dtype: Dtype = "f32",
    side: Annotated[str, typer.Option(help="L or R.")] = "L",
    uplo: Annotated[str, typer.Option(help="L or U.")] = "L",
    trans: Annotated[str, typer.Option(help="N or T.")] = "N",
    diag: Annotated[str, typer.Option(help="N, or U for a unit diagonal.")] = "N",
    lda: Leading = None,
    ldb: Leading = None,
    stride_a: Stride = None,
    stride_b: Stride = None,
    alpha: float = 1,
    spec: OwnSpecs = None,
    device: DeviceName = "auto",
    jobs: Jobs = None,
    refusals: Refusals = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """op(A)·X = alpha·B or X·op(A) = alpha·B, with column-major matrices."""
    from ckgen.tuning.adapters.trsm import TrsmAdapter

    problem = _problem(
        **{"op": "trsm", "m": m, "n": n, "batch": batch, "dtype": dtype, "alpha": alpha},
        **{"side": side, "uplo": uplo, "transa": trans, "diag": diag},
        **{"lda": lda, "ldb": ldb, "stride_a": stride_a, "stride_b": stride_b},
    )
    _report(TrsmAdapter(problem, alpha), device, spec, jobs, refusals, json, csv)
