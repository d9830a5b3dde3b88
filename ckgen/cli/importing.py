"""`ckgen import`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from ckgen.cli.instances import chosen_targets, listed_words
from ckgen.cli.options import Json
from ckgen.cli.output import counted, note, print_json
from ckgen.errors import Error

if TYPE_CHECKING:
    from ckgen.hardware.targets import Target
    from ckgen.importer.importing import Import
    from ckgen.importer.tile_engine import Problem

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE", help="CK's instance tables, folders of them, or tile_engine's JSON.")
]
OneTarget = Annotated[list[str], typer.Option("--target", "-t", help="One target, such as gfx942.")]
DTypes = Annotated[list[str] | None, typer.Option("--dtype", help="For JSON: an input type, such as fp8. Repeats.")]
Layouts = Annotated[list[str] | None, typer.Option("--layout", help="For JSON: a layout, such as RCR. Repeats.")]


def _problem(dtypes: list[str] | None, layouts: list[str] | None, target: "Target") -> "Problem":
    from ckgen.importer.tile_engine import Problem, engine_type
    from ckgen.spec.gemm.schema import layout_from

    def parsed(option: str, words: list[str] | None, parse: Any) -> list[Any]:
        try:
            return list(dict.fromkeys(map(parse, listed_words(words))))
        except Error as error:
            raise Error(f"{option}: {error}") from None

    types = parsed("--dtype", dtypes, lambda word: engine_type(word, target))
    return Problem(types, parsed("--layout", layouts, layout_from))


def _report(result: "Import", target: "Target") -> None:
    from ckgen.importer.importing import Outcome

    lines: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    # Most rows of a table are merged. Those that need a look come last, where a terminal still shows them.
    for verdict, count in sorted(result.verdicts.items(), key=lambda item: get_args(Outcome).index(item[0].outcome)):
        totals[verdict.outcome] += count
        totals["faithful"] += count * verdict.is_faithful
        if verdict.outcome != "taken":
            lines[f"{verdict.place}: {verdict.outcome}: {verdict.reason}"] += count
    for line, count in lines.items():
        note(line + (f" ({count:,} rows)" if count > 1 else ""))
    rows = result.verdicts.total()
    note(
        f"Imported {rows - totals['left out']:,} of {counted(rows, 'row')} for {target}, "
        f"{totals['faithful']:,} with their own tile, waves and instruction, as "
        f"{counted(result.instance_count, 'instance')}. "
        f"Merged {totals['merged']:,}, changed {totals['changed']:,}, left out {totals['left out']:,}."
    )


def import_tables(
    files: Files, target: OneTarget, dtype: DTypes = None, layout: Layouts = None, json: Json = False
) -> None:
    """Print a spec for Composable Kernel's instance tables."""
    from ckgen.importer.importing import import_files

    chosen, *others = chosen_targets(target)
    if others:
        raise Error("--target: a row's instruction and fp8 type depend on the target. Import for one at a time.")
    result = import_files(files, chosen, _problem(dtype, layout, chosen))
    for remark in result.remarks:
        note(remark)
    if json:
        rows = [
            {"file": each.place.file, "line": each.place.line, "count": count, "outcome": each.outcome}
            | {"reason": each.reason, "instance": each.instance, "faithful": each.is_faithful}
            for each, count in result.verdicts.items()
        ]
        print_json({"spec": result.spec, "rows": rows})
    else:
        _report(result, chosen)
        print(result.spec, end="")
    if not result.instance_count:
        raise Error(f"No row gives an instance for {chosen}. Follow the reasons for each, or name another --target.")
