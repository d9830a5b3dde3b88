"""`doctor` and `cache`: what this machine has."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from ckgen.cli.options import Json
from ckgen.cli.output import counted, print_json, print_table
from ckgen.errors import Error


def _finding(name: str, look: Callable[[], object]) -> dict[str, Any]:
    try:
        return {"name": name, "found": True, "detail": str(look())}
    except Error as error:
        return {"name": name, "found": False, "detail": str(error)}


def _devices() -> list[dict[str, Any]]:
    from ckgen.compile.build import host_compiler
    from ckgen.runtime.registry import DEFAULT_EMULATOR, RUNTIMES, gpu_names, open_device, why_missing

    def summary(name: str) -> str:
        if name != DEFAULT_EMULATOR and (cause := why_missing(name)):
            raise Error(cause)
        if name == DEFAULT_EMULATOR:
            host_compiler()
        device = open_device(name)
        parts = [device.model, str(device.target)]
        if properties := device.properties():
            parts += [counted(device.gpu.compute_units, "compute unit"), counted(device.gpu.dies, "die")]
            parts += [f"{properties.memory_bytes / 2**30:.0f} GiB", properties.runtime_version]
        return ", ".join(parts)

    names = list(gpu_names())
    names += [f"{runtime}:0" for runtime in RUNTIMES if f"{runtime}:0" not in names]
    return [_finding(name, partial(summary, name)) for name in (*names, DEFAULT_EMULATOR)]


def _cache_report() -> dict[str, Any]:
    from ckgen.compile.cache import cache_folder, usage

    entries, size = usage()
    return {"folder": str(cache_folder()), "entries": entries, "bytes": size}


def _print_cache(report: dict[str, Any]) -> None:
    print(f"Cache: {report['folder']}, {report['entries']:,} entries, {report['bytes'] / 1e6:,.1f} MB")
    if report.get("fault"):
        print(report["fault"])


def _database_report() -> dict[str, Any]:
    from ckgen.dispatch.database import database_path, read_entries

    path = database_path()
    try:
        return {"path": str(path), "entries": sum(map(len, read_entries(path).values())), "fault": ""}
    except Error as error:
        return {"path": str(path), "entries": 0, "fault": str(error)}


def doctor(json: Json = False) -> None:
    """Show what was found, and how to get what is missing."""
    from ckgen.compile.build import device_compiler, host_compiler
    from ckgen.compile.cache import why_unwritable
    from ckgen.hardware.targets import TARGETS

    compilers = [_finding(name, partial(device_compiler, target, refresh=True)) for name, target in TARGETS.items()]
    compilers.append(_finding("host", partial(host_compiler, refresh=True)))
    sections = {"compilers": compilers, "devices": _devices()}
    store, database = _cache_report() | {"fault": why_unwritable()}, _database_report()
    if json:
        return print_json(sections | {"cache": store, "database": database})
    for title, findings in sections.items():
        rows = ((each["name"], "found" if each["found"] else "unusable", each["detail"]) for each in findings)
        print_table((title, "", ""), rows)
        print()
    _print_cache(store)
    print("Tuning database:", database["fault"] or f"{database['path']}, {database['entries']:,} entries")


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove every entry.")] = False, json: Json = False
) -> None:
    """Measure the build cache, or clear it."""
    from ckgen.compile import cache as store

    if clear:
        store.clear()
    print_json(_cache_report()) if json else _print_cache(_cache_report())
