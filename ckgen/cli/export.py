"""`export`: from specs, or a tuning database, to a C library or its source."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ckgen.cli.instances import chosen_instances, chosen_targets, listed_words
from ckgen.cli.options import CompilerName, Jobs, Json, Specs, Verbose
from ckgen.cli.output import counted, note, print_json, with_progress
from ckgen.errors import Error, either

if TYPE_CHECKING:
    from ckgen.export.selection import Selection
    from ckgen.spec.instance import Instance

Targets = Annotated[list[str], typer.Option("--target", "-t", help="A target such as gfx942. Repeats.")]
Out = Annotated[Path, typer.Option("--out", "-o", help="The folder for include/ and lib/.")]
Database = Annotated[
    Path | None, typer.Option("--db", help="Add this tuning database's winners. Then SPEC has no default.")
]
DTypes = Annotated[
    list[str] | None,
    typer.Option("--dtype", help="Only this input type, such as f16, or pair, such as f16:f32. Repeats. Default: all."),
]
Source = Annotated[bool, typer.Option("--source", help="Write source for CMake to build, and compile nothing.")]
NoFallbacks = Annotated[bool, typer.Option("--no-fallbacks", help="Hold only the specs' instances and the winners.")]


def _matmul_calls(instances: "list[Instance]") -> list[str]:
    """Those that rocBLAS's functions cannot make. Where an epilogue scales, the call that gives the most as scales."""
    from ckgen.export.kinds import kinds_of

    lines = []
    for instance in instances:
        own = instance.signature
        if own.epilogue or own.quantization or any(own.transform) or own.grouping not in ((), ("list", "none")):
            kind, *scaled = kinds_of(instance)
            most = max((len(each.in_epilogue) for each in scaled), default=0)
            lines += [f"  {kind}", *(f"    or {each}" for each in scaled if len(each.in_epilogue) == most)]
    return ["ckgen_matmul has these epilogues, scales and groups:", *dict.fromkeys(lines)] if lines else []


def _write_library(out: Path, selection: "Selection", db: Path | None, jobs: int | None, compiler: str | None) -> None:
    from ckgen.compile.build import build_for_gpu, device_compiler
    from ckgen.compile.process import in_parallel
    from ckgen.compile.toolchains import require_use
    from ckgen.dispatch.winners import staleness
    from ckgen.export.library import write_library

    instances = selection.instances
    targets = dict.fromkeys(each.target for each in instances)
    require_use(compiler, (each.family.isa for each in targets))
    compilers = {each: device_compiler(each, compiler) for each in targets}
    others = Counter(staleness(each.entry, compilers[each.instance.target]) for each in selection.winners)
    for other in filter(None, others):
        stale = counted(others[other], "winner")
        note(f"Kept {stale} that {db} measured with {other}. `ckgen tune` measures such entries again.")
    binaries = in_parallel(lambda each: build_for_gpu(each, compilers[each.target]).data, instances, jobs)
    write_library(out, selection, with_progress(binaries, len(instances), "Building"))


def export(
    target: Targets,
    out: Out,
    specs: Specs = None,
    db: Database = None,
    dtype: DTypes = None,
    jobs: Jobs = None,
    compiler: CompilerName = None,
    verbose: Verbose = False,
    json: Json = False,
    source: Source = False,
    no_fallbacks: NoFallbacks = False,
) -> None:
    """Write a C library with rocBLAS's interface."""
    from ckgen.compile.output import describe
    from ckgen.export.library import HEADER, LIBRARY
    from ckgen.export.project import PROJECT, write_project
    from ckgen.export.selection import parse_types, select
    from ckgen.export.tuned import read_winners

    if source and compiler:
        raise Error("--source compiles nothing. Leave --compiler out, and give CMake -DCKGEN_CLANG or -DCKGEN_NVCC.")
    targets = chosen_targets(target)
    wanted = parse_types(listed_words(dtype))
    winners = read_winners(db, targets, note) if db else []
    of_specs = chosen_instances(specs, target, verbose) if specs or not db else []
    selection = select(targets, of_specs, winners, wanted, has_fallbacks=not no_fallbacks)
    if selection.uncallable and (specs or db):
        operations = either(dict.fromkeys(each.op for each in selection.uncallable))
        note(f"Left out {counted(len(selection.uncallable), 'instance')}: the C interface has no {operations}.")
    for doubt, count in Counter(each.doubt for each in winners if each.doubt).items():
        note(f"The cost model, not {db}, will choose for {counted(count, 'problem')}: {doubt}")
    write_project(out, selection) if source else _write_library(out, selection, db, jobs, compiler)

    instances = selection.instances
    kind, product = ("project", out / PROJECT) if source else ("library", out / LIBRARY)
    if json:
        rows = [describe(each) | {"solution_index": index} for index, each in enumerate(instances, 1)]
        paths = {"header": str(out / HEADER), kind: str(product)}
        return print_json(paths | {"tuned_problems": len(selection.winners), "instances": rows})
    tuned = f" and {counted(len(selection.winners), 'tuned problem')}" if db else ""
    ending = "None was compiled." if source else "Compiled only: none was run."
    summary = (
        f"Wrote {out / HEADER} and {product}, with {counted(len(instances), 'instance')}{tuned} "
        f"for {', '.join(map(str, targets))}. {ending}"
    )
    print(summary, *_matmul_calls(instances), sep="\n")
