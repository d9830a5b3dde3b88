"""Block-scaled fp8 and int4, untuned, beside their peers, and `quantize`: `python -m benchmarks.quantized --help`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

import ckgen
from benchmarks.gemm_report import mean_and_worst
from benchmarks.quantized_peers import PEERS
from benchmarks.quantized_problems import BLOCK, FP8, TINY_ROWS, Row, is_quantization_of, read_rows
from benchmarks.quantized_product import WRONG, Comparison, Setting
from benchmarks.timing import time_both_ways, write_rows
from ckgen.arrays.torch_arrays import runtime_of
from ckgen.integers import ceil_div
from ckgen.tuning.measure.vendor import torch_for

Result = dict[str, Any]
_EMULATOR = "emu:sm90a"
_LAUNCH_MICROSECONDS, _BYTES_PER_MICROSECOND = 1, 3.0e6  # the floor of an H100 with HBM3
_RIVALS = {table: tuple(peers) for table, peers in PEERS.items()} | {"quantize": ("floor", "cast")}


def measure_quantize(row: Row, block: int | None, setting: Setting) -> Result:
    """Beside the floor, and PyTorch's conversion with no scales, which moves as many bytes."""
    _, m, _, k = row
    moved = 3 * m * k + 4 * m * ceil_div(k, block or k)
    inputs = [torch.randn((m, k), device=setting.place, dtype=torch.bfloat16) for _ in range(setting.sets(moved))]
    casts, results = [each.to(FP8) for each in inputs], {}

    def ours(index: int) -> None:
        # Kept, so that the results rotate too.
        results[index] = ckgen.quantize(inputs[index], block, device=setting.device)

    result: Result = {"problem": f"{row} by {'block' if block else 'row'}", "failures": {}}
    try:
        ours(0)
    except ckgen.Error as error:
        return result | {"failures": {"ckgen": str(error)}}
    if not is_quantization_of(inputs[0], *results[0], block):
        return result | {"failures": {"ckgen": WRONG}}
    if setting.is_timed:
        result |= time_both_ways({"ckgen": ours, "cast": lambda index: casts[index].copy_(inputs[index])}, len(inputs))
        result["spaced"]["floor"] = round(_LAUNCH_MICROSECONDS + moved / _BYTES_PER_MICROSECOND, 2)
    return result


def measure(row: Row, setting: Setting, arguments: argparse.Namespace) -> list[Result]:
    torch.manual_seed(0)
    if row.table == "quantize":
        return [{"table": row.table, **measure_quantize(row, block, setting)} for block in (BLOCK, None)]
    comparison = Comparison(row, setting)
    result = {"table": row.table, "problem": str(row), **comparison.against_peers()}
    if arguments.candidates:
        result["candidates"] = comparison.candidates(arguments.specs, arguments.most)
    return [result]


def ratio_of(result: Result, method: str = "spaced") -> float | None:
    """The fastest rival's time over ckgen's. For `quantize` it is the floor's."""
    times = result.get(method, {})
    rivals = ("floor",) if result["table"] == "quantize" else _RIVALS[result["table"]]
    others = [times[name] for name in rivals if name in times]
    return min(others) / times["ckgen"] if others and "ckgen" in times else None


def table_header(table: str) -> str:
    names = [table, *_RIVALS[table], "ckgen", "Share of the floor" if table == "quantize" else "Over the fastest"]
    names += [] if table == "quantize" else ["Best candidate"]
    return f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|"


def table_line(result: Result) -> str:
    def cell(name: str) -> str:
        if name in result["failures"]:
            return "failed"
        return f"{result['spaced'][name]:.1f}" if "spaced" in result else "not timed"

    ratio = ratio_of(result)
    cells = [result["problem"], *map(cell, (*_RIVALS[result["table"]], "ckgen")), f"{ratio:.2f}" if ratio else ""]
    if result["table"] != "quantize":
        timed = [each for each in result.get("candidates", ()) if "time_us" in each]
        best = min(timed, key=lambda each: each["time_us"], default=None)
        cells.append("{time_us:.1f}: {name}, split_k {split_k}".format(**best) if best else "")
    return f"| {' | '.join(cells)} |"


def failures_of(result: Result) -> dict[str, str]:
    candidates = (each for each in result.get("candidates", ()) if "failure" in each)
    named = {"ckgen's {name} with split_k {split_k}".format(**each): each["failure"] for each in candidates}
    return dict(result["failures"]) | named


def summary_lines(results: Sequence[Result]) -> list[str]:
    """Of one table. A row that lacks a peer would flatter the mean, so it is left out of it."""
    lines = [f"{each['problem']}: {name}: {why}" for each in results for name, why in failures_of(each).items()]
    whole = [each for each in results if not each["failures"]]
    for method in ("spaced", "back_to_back"):
        if ratios := [ratio for each in whole if (ratio := ratio_of(each, method))]:
            rows = f"{len(ratios)} of {len(results)} rows"
            lines.append(f"The mean and the worst of {rows}, {method.replace('_', ' ')}: {mean_and_worst(ratios)}")
    return lines


def run(rows: Sequence[Row], setting: Setting, arguments: argparse.Namespace) -> list[Result]:
    results: list[Result] = []
    for table in dict.fromkeys(row.table for row in rows):
        print(table_header(table))
        for row in (each for each in rows if each.table == table):
            results += (own := measure(row, setting, arguments))
            print(*map(table_line, own), sep="\n", flush=True)
            if arguments.json:  # after each row, so that a run that is cut short keeps what it has
                write_rows(arguments.json, results)
            torch.cuda.empty_cache()
        print("", *summary_lines([each for each in results if each["table"] == table]), sep="\n")
    return results


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="python -m benchmarks.quantized", description="Time quantised GEMM.")
    made.add_argument("--table", action="append", choices=_RIVALS, help="only this table; repeats")
    made.add_argument("--candidates", action="store_true", help="also check and time each instance and split of K")
    made.add_argument(
        "--most", type=int, metavar="N", help="of the candidates, only the cost model's first N instances"
    )
    made.add_argument("--specs", type=Path, nargs="*", default=[], help="candidates beside the shipped ones")
    output = made.add_mutually_exclusive_group()
    output.add_argument("--json", type=Path, help="write the times here")
    output.add_argument("--tiny", action="store_true", help=f"check small rows on {_EMULATOR}, and time nothing")
    return made


def main() -> None:
    arguments = parser().parse_args()
    rows, setting = (TINY_ROWS, Setting("cpu", _EMULATOR, False)) if arguments.tiny else (read_rows(), Setting())
    if not arguments.tiny:
        try:
            torch_for(runtime_of(torch))  # which also has cuBLAS sum in f32
        except ckgen.Error as error:
            raise SystemExit(f"{error}. --tiny checks the benchmark without a GPU.") from None
    print(f"Checked on {_EMULATOR}." if arguments.tiny else f"Spaced microseconds on {torch.cuda.get_device_name()}.")
    try:
        results = run([row for row in rows if row.table in (arguments.table or _RIVALS)], setting, arguments)
    except ckgen.Error as error:
        raise SystemExit(str(error)) from None
    if any(name.startswith("ckgen") for each in results for name in failures_of(each)):
        raise SystemExit("ckgen failed, as the lines under the tables say.")


if __name__ == "__main__":
    main()
