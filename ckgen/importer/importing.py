"""From CK's files to a spec, and what became of each row."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from ckgen.errors import Error
from ckgen.hardware.targets import Target
from ckgen.importer.document import spec_of, too_many_instances
from ckgen.importer.files import files_of, text_of
from ckgen.importer.fitting import Fit, fit
from ckgen.importer.rows import Entry, LeftOut, Row
from ckgen.importer.sources import Sources
from ckgen.importer.tables import entries_of
from ckgen.importer.tile_engine import Configuration, Problem
from ckgen.spec.fields import MAX_COMBINATIONS
from ckgen.spec.reader import Place

MAX_JSON_COMBINATIONS = 1_000_000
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


def _entries(paths: list[Path], problem: Problem, target: Target, remarks: list[str]) -> Iterator[Entry]:
    """Every file is read and checked before the first is given."""
    sources, configurations, combinations = Sources(), list[Configuration](), 0
    files, named = files_of(paths), set(paths)
    if any(problem) and not any(map(_is_json, files)):
        raise Error("--dtype and --layout are for tile_engine's JSON. A table's rows name their own: leave them out.")
    for file in files:
        if _is_json(file):
            configurations.append(each := Configuration(text_of(file), file, problem, target))
            remarks += each.remarks
            if (combinations := combinations + each.size) > MAX_JSON_COMBINATIONS:
                raise Error(
                    f"{each.place_of('tile_m')}: that makes {combinations:,} combinations; the most is "
                    f"{MAX_JSON_COMBINATIONS:,}. Use shorter lists, or fewer types and layouts."
                )
        elif not sources.read(file).has_rows and file in named:
            remarks.append(f"{file}: it holds no row of an instance table.")
    for site, terms in sources.rows.items():
        yield from entries_of(site, terms, target)
    for each in configurations:
        yield from each.entries()


def _is_json(file: Path) -> bool:
    return file.suffix.lower() == ".json"


def _judged(entries: Iterable[Entry], target: Target, verdicts: Counter[Verdict]) -> list[Fit]:
    """Counts each row's verdict, and returns the first fit of each instance."""

    @cache
    def fitted(row: Row) -> Fit | str:
        try:
            return fit(row, target)
        except LeftOut as reason:
            return str(reason)

    firsts: dict[str, tuple[Place, Fit]] = {}
    for place, row in entries:
        if isinstance(found := row if isinstance(row, str) else fitted(row), str):
            verdicts[Verdict(place, "left out", found)] += 1
            continue
        name, reasons = found.instance.name, list(found.changes)
        if name in firsts:
            first = firsts[name][0]
            earlier = f"line {first.line}" if first.file == place.file else first
            twin = "another row of this line" if first == place else earlier
            reasons.append(f"{'It' if reasons else 'it'} gives the same instance as {twin}.")
        outcome: Outcome = "changed" if found.changes else "merged" if name in firsts else "taken"
        verdicts[Verdict(place, outcome, " ".join(reasons), name, found.is_faithful)] += 1
        firsts.setdefault(name, (place, found))
        if len(firsts) > MAX_COMBINATIONS:
            raise too_many_instances(len(firsts))
    return [found for _, found in firsts.values()]


def import_files(paths: list[Path], target: Target, problem: Problem) -> Import:
    result = Import()
    fits = _judged(_entries(paths, problem, target, result.remarks), target, result.verdicts)
    if not result.verdicts:
        raise Error(
            f"{paths[0]}: found no row such as DeviceGemm_Xdl_CShuffle<Row, Col, …>. Name CK's instance tables, or "
            "tile_engine's configuration under a name that ends in .json."
        )
    if any(each.instance.types.output.name == "i8" for each in fits):
        result.remarks.append("An i8 result saturates here, where CK's wraps around.")
    result.spec, result.instance_count = spec_of([each.pins for each in fits], target), len(fits)
    return result
