"""Pins the shipped instances that no earlier release had, so that their names outlive the catalogue.

    python -m tools.pin_release 0.2.0

It writes their specs under ckgen/spec/released, and their names under tests/released.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import yaml

from ckgen.files import RELEASED_SPECS
from ckgen.importer.document import merged
from ckgen.spec.catalogue import load_catalogue
from ckgen.spec.instance import Instance
from ckgen.spec.reader import MAX_BYTES

_NAMES = Path(__file__).parents[1] / "tests" / "released"


def specs_of(instances: Sequence[Instance]) -> str:
    documents = [{key: [value] for key, value in each.as_spec().items()} for each in instances]
    for key in ("target", "layout", "dtype", "tile"):
        documents = merged(documents, key)
    plain = ({key: values if values[1:] else values[0] for key, values in each.items()} for each in documents)
    return "".join(
        "--- " + yaml.safe_dump(each, default_flow_style=True, sort_keys=False, width=MAX_BYTES) for each in plain
    )


def names_of(instances: Sequence[Instance]) -> str:
    targets = defaultdict(list)
    for each in instances:
        targets[each.name.removesuffix(f"_{each.target}")].append(each.target.name)
    return "".join(f"{stem} {','.join(names)}\n" for stem, names in targets.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("version")
    version = parser.parse_args().version
    path = RELEASED_SPECS / f"{version}.yaml"
    earlier = load_catalogue([each for each in RELEASED_SPECS.glob("*.yaml") if each != path]).instances
    known = {each.name for each in earlier}
    new = [each for each in load_catalogue().instances if each.name not in known]
    path.write_text(f"# The instances that release {version} added. tools/pin_release.py wrote this.\n{specs_of(new)}")
    (_NAMES / f"names-{version}.txt").write_text(names_of(new))
    print(f"Pinned {len(new):,} instances in {path}.")


if __name__ == "__main__":
    main()
