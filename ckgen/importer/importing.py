"""From CK's files to a spec, and what became of each row."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from ckgen.errors import Error
from ckgen.hardware.targets import Target
from ckgen.importer.document import spec_of
from ckgen.importer.files import files_of, text_of
from ckgen.importer.fitting import Fit, Pins, fit
from ckgen.importer.rows import MAX_ROWS, Entry, LeftOut, Row
from ckgen.importer.sources import Sources
from ckgen.importer.tables import entries_of
from ckgen.importer.tile_engine import Problem, read_config
from ckgen.spec.reader import Place

Outcome = Literal["taken", "merged", "changed", "left out"]


class Verdict(NamedTuple):
    place: Place
    outcome: Outcome
    reason: str = ""
    instance: str | None = None
    is_faithful: bool = False  # it has the row's tile, waves and instruction


@dataclass
class Import:
    spec: str = ""
    instance_count: int = 0
    verdicts: Counter[Verdict] = field(default_factory=Counter)  # the combinations of a JSON file share lines
    remarks: list[str] = field(default_factory=list)


def _entries(paths: list[Path], problem: Problem, target: Target, remarks: list[str]) -> list[Entry]:
    sources, entries = Sources(), list[Entry]()
    files, named = files_of(paths), set(paths)
    configs = {file for file in files if file.suffix.lower() == ".json"}
    if any(problem) and not configs:
        raise Error("--dtype and --layout are for tile_engine's JSON. A table's rows name their own: leave them out.")
    for file in files:
        if file in configs:
            own, said = read_config(text_of(file), file, problem, target)
            entries += own
            remarks += said
            if len(entries) > MAX_ROWS:
                raise Error(f"{file}: the files stand for more than {MAX_ROWS:,} combinations. Import fewer.")
        elif not sources.read(file).has_rows and file in named:
            remarks.append(f"{file}: it holds no row of an instance table.")
    return [entry for site, terms in sources.rows.items() for entry in entries_of(site, terms, target)] + entries


def _judged(entries: Iterable[Entry], target: Target, verdicts: Counter[Verdict]) -> list[Pins]:
    @cache
    def fitted(row: Row | str) -> Fit | str:
        try:
            return row if isinstance(row, str) else fit(row, target)
        except LeftOut as reason:
            return str(reason)

    firsts: dict[str, tuple[Place, Pins]] = {}
    for place, row in entries:
        if isinstance(found := fitted(row), str):
            verdicts[Verdict(place, "left out", found)] += 1
            continue
        name, reasons = found.instance.name, list(found.changes)
        if name in firsts:
            first = firsts[name][0]
            earlier = f"line {first.line}" if first.file == place.file else str(first)
            reasons.append(f"It is the same instance as {earlier if first != place else 'another of this line'}.")
        outcome: Outcome = "changed" if found.changes else "merged" if name in firsts else "taken"
        verdicts[Verdict(place, outcome, " ".join(reasons), name, found.is_faithful)] += 1
        firsts.setdefault(name, (place, found.pins))
    return [pins for _, pins in firsts.values()]


def import_files(paths: list[Path], target: Target, problem: Problem) -> Import:
    result = Import()
    entries = _entries(paths, problem, target, result.remarks)
    if not entries:
        raise Error(
            f"{paths[0]}: found no row such as DeviceGemm_Xdl_CShuffle<Row, Col, …>. Name CK's instance tables, or "
            "tile_engine's configuration under a name that ends in .json."
        )
    combinations = _judged(entries, target, result.verdicts)
    result.spec, result.instance_count = spec_of(combinations, target), len(combinations)
    return result
