"""Rows in the style of CK's tables, and the command that imports them."""

import json
from typing import NamedTuple

import yaml

from ckgen.errors import Error
from ckgen.hardware.targets import TARGETS
from ckgen.importer.importing import import_files
from ckgen.importer.tile_engine import Problem
from ckgen.spec.catalogue import expand_spec, load_catalogue
from tests.support import ckgen_command

SAME = "PassThrough, PassThrough"
TRANSFER = "S<4, 16, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 8, 8, 1"
SHUFFLED = f"{TRANSFER}, {TRANSFER}, 1, 1, S<1, 16, 1, 4>, 8"
THREADWISE = f"{TRANSFER}, {TRANSFER}, 7, 1"
TILE = "128, 96, 64, 32, 8, 8, 32, 32, 3, 1"


def universal(tile=TILE, types="F16, F16, F16, F32", layout="Row, Col, Row", operations=f"{SAME}, PassThrough", end=""):
    return f"DeviceGemm_Xdl_CShuffleV3<{layout}, {types}, F32, {operations}, Spec, {tile}, {SHUFFLED}{end}>"


def multiple_d(operation="PassThrough", ds="", name="DeviceGemmMultipleD_Xdl_CShuffle", prefetch=1, tile=TILE):
    problem = f"Row, Col, Tuple<>, Row, F16, F16, F32, F32, Tuple<{ds}>, F16, {SAME}, {operation}"
    return f"{name}<{problem}, Spec, {prefetch}, {tile}, {SHUFFLED}>"


def dl(tile="128, 64, 32, 8, 2", clusters="S<8, 2>, S<4, 2>", types="F16, F16, F16, F32"):
    transfers = ", ".join(["S<1, 1, 1, 1>"] * 15)
    problem = f"{types}, Col, Row, Row, {SAME}, PassThrough"
    return f"DeviceGemmDl<{problem}, Spec, {tile}, 4, 4, 1, {clusters}, {transfers}, 5, 4>"


def table(*rows):
    """Row i stands on line i + 2."""
    return "using Table = std::tuple<\n" + ",\n".join(rows) + ">;\n"


class Imported(NamedTuple):
    instances: list
    rows: list

    @property
    def names(self):
        return sorted(each.name for each in self.instances)


def run_import(folder, text, *options, name="table.cpp", target="gfx942"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return ckgen_command("import", folder / name, "--target", target, *options)


def imported(folder, text, *options, **keywords):
    """The instances are those that the printed spec stands for, and must be those that the rows name."""
    result = json.loads(run_import(folder, text, "--json", *options, **keywords).stdout)
    (path := folder / "imported.yaml").write_text(result["spec"])
    catalogue = load_catalogue([path]) if result["spec"] else None
    found = Imported(catalogue.instances if catalogue else [], result["rows"])
    assert not (catalogue and catalogue.dropped)
    assert found.names == sorted({row["instance"] for row in found.rows} - {None})
    return found


def survives(path, text):
    """Whether it gives instances. Anything but a spec that loads or an Error fails the test."""
    path.write_text(text)
    try:
        result = import_files([path], TARGETS["gfx942"], Problem())
    except Error:
        return False
    specs = yaml.safe_load_all(result.spec)
    assert sum(len(expand_spec(each).instances) for each in specs) == result.instance_count
    return result.instance_count > 0
