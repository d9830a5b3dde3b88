"""A short spec: documents of lists, whose products are exactly the given combinations."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import yaml

from ckgen.errors import Error
from ckgen.hardware.targets import Target
from ckgen.importer.fitting import Pins
from ckgen.spec.reader import MAX_BYTES, MAX_VALUES

Lists = dict[str, list[Any]]
# Tables repeat their tiles for each layout and type, so in this order the most merge.
_MERGED_KEYS = ("layout", "dtype", "epilogue", "instruction", "tile", "waves")


def too_many_instances(count: int) -> Error:
    return Error(f"{count:,} instances are more than one spec can hold. Import fewer rows at a time.")


def merged(documents: list[Lists], key: str) -> list[Lists]:
    """Those that differ in `key` alone become one."""
    groups: dict[str, list[Lists]] = defaultdict(list)
    for document in documents:
        others = {name: sorted(map(str, values)) if name != key else None for name, values in sorted(document.items())}
        groups[json.dumps(others)].append(document)
    return [
        group[0] | ({key: [value for each in group for value in each[key]]} if key in group[0] else {})
        for group in groups.values()
    ]


def _line(key: str, values: list[Any]) -> str:
    listed = yaml.safe_dump(values, default_flow_style=True, sort_keys=False, width=MAX_BYTES).strip()
    return f"{key}: {listed if len(values) > 1 else listed[1:-1]}\n"


def _text(document: Lists, target: Target) -> str:
    return f"op: gemm\ntarget: {target}\n" + "".join(map(_line, document, document.values()))


def spec_of(combinations: Sequence[Pins], target: Target) -> str:
    documents = [{key: [value] for key, value in pins.items()} for pins in combinations]
    for key in _MERGED_KEYS:
        documents = merged(documents, key)
    text = "---\n".join(_text(document, target) for document in documents)
    if len(text) > MAX_BYTES or sum(isinstance(event, yaml.NodeEvent) for event in yaml.parse(text)) > MAX_VALUES:
        raise too_many_instances(len(combinations))
    return text
