"""`checkup`."""

import statistics
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ckgen.cli.options import DeviceName, Json
from ckgen.cli.output import counted, note, print_json, print_table
from ckgen.cli.soak import EMULATED_CALLS, GPU_CALLS, UNSHIPPED, Processes, default_jobs

if TYPE_CHECKING:
    from ckgen.checkup.findings import Findings

_UNITS = {"build": "instance", "verify": "instance", "time": "shape", "soak": "problem"}


def _note_failure(failure: dict[str, Any]) -> None:
    about = ": ".join(filter(None, (failure["name"], failure["case"], " ".join(failure["failure"].split()))))
    note(f"{failure['reproduce']}  # {about}")


def _timing_cells(row: dict[str, Any]) -> tuple[str, ...]:
    problem, candidates = row["problem"], row["candidates"]
    sizes = "x".join(str(problem[name]) for name in "mnk")
    untuned = next((each for each in candidates if each["is_untuned_choice"]), None)
    best = min(candidates, key=lambda each: each["time_us"], default=None)
    times = (f"{each['time_us']:,.1f}" if each else "" for each in (untuned, best, row["vendor"]))
    types = " ".join(problem[name] for name in ("dtype", "b_dtype", "scale_a", "scale_b") if name in problem)
    return f"{types} {problem['layout']} {sizes}", str(problem["batch"]), *times


def _print_timings(stage: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    print_table(("problem", "batch", "untuned µs", "best µs", "vendor µs"), map(_timing_cells, rows))
    ratios = [
        row["vendor"]["time_us"] / each["time_us"]
        for row in rows
        for each in row["candidates"]
        if row["vendor"] and each["is_untuned_choice"]
    ]
    if ratios:
        print(
            f"Untuned, ckgen has {statistics.geometric_mean(ratios):.2f} times the speed of {stage['vendor']}, "
            f"as a geometric mean of {counted(len(ratios), 'shape')}."
        )
    print()


def _print_summary(findings: "Findings") -> None:
    if findings.timings:
        _print_timings(findings.stages["time"], findings.timings)
    rows = (
        (
            name,
            f"{stage['done']:,} of {counted(stage['planned'], _UNITS[name])}" if stage["planned"] else "",
            sum(failure["stage"] == name for failure in findings.failures),
            stage["ran_on"] or "",
            stage["state"],
        )
        for name, stage in findings.stages.items()
    )
    print_table(("stage", "done", "failures", "where", "state"), rows)
    if cause := findings.stages["time"].get("why_no_vendor"):
        print(f"The vendor's library (hipBLASLt or cuBLAS) was not timed: {cause}.")
    if any(stage["state"] == "out of time" for stage in findings.stages.values()):
        print("To reach the rest, raise --budget. What was built is cached.")
    print(f"Wrote {findings.path}. It holds no user name, host name or path, so it can be sent as it is.")


def checkup(
    device: DeviceName = "auto",
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The file to write. Default: ckgen-checkup-TARGET-TIME.json.")
    ] = None,
    budget: Annotated[int, typer.Option(min=1, max=86_400, help="Seconds for all of it.")] = 600,
    jobs: Processes = None,
    json: Json = False,
) -> None:
    """Verify, time and soak a GPU. It takes ten minutes, and writes one file to send to ckgen's maintainers."""
    from ckgen.checkup.findings import Findings
    from ckgen.checkup.stages import Checkup, Settings
    from ckgen.runtime.registry import open_device
    from ckgen.spec.catalogue import load_catalogue

    where = open_device(device)
    out = out or Path(f"ckgen-checkup-{where.target}-{time.strftime('%Y%m%d-%H%M%S')}.json")
    findings = Findings(out, where, budget, _note_failure)
    settings = Settings(budget, jobs or default_jobs(), EMULATED_CALLS if where.is_emulated else GPU_CALLS, UNSHIPPED)
    stages = Checkup(load_catalogue(None, [where.target]).instances, where, settings, findings)
    findings.save()  # a file that cannot be written is found before the work
    note(f"Checking {where} for at most {counted(budget, 'second')}. Ctrl-C keeps what is done.")
    try:
        stages.run(lambda stage: note(f"{time.monotonic() - findings.start:4.0f} s: {stage}"))
    except KeyboardInterrupt:
        note(f"Interrupted. {out} holds what was done.")
        raise
    print_json(findings.document) if json else _print_summary(findings)
    if findings.failures:
        raise typer.Exit(1)
    if not findings.stages["verify"]["passed"]:
        note("No instance was verified in that time. Raise --budget.")
        raise typer.Exit(1)
