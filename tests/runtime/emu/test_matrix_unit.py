import json

import ml_dtypes  # noqa: F401  (gives NumPy the narrow types)
import numpy as np
import pytest

from ckgen.errors import DeviceError
from ckgen.hardware.dtypes import DTYPES
from ckgen.hardware.targets import TARGETS
from tests.runtime.emu.instructions import instructions_of, source_for

TABLES = {
    "gfx90a": ["cdna2"],
    "gfx942": ["cdna3"],
    "gfx950": ["cdna3", "cdna4_derived"],
    "gfx1100": ["rdna3"],
    "gfx1201": ["rdna4"],
}


@pytest.mark.parametrize(
    ("target", "instruction"),
    [pytest.param(name, each, id=f"{name}-{each.name}") for name in TABLES for each in instructions_of(name)],
)
def test_instruction_has_the_lanes_of_amds_calculator(shared, emulate, target, instruction):
    tables = {
        name.removesuffix("_1k").replace("_", ""): table
        for file in TABLES[target]
        for name, table in json.loads((shared / "amd/layouts" / f"{file}.json").read_text()).items()
    }
    table, dtype = tables["v" + instruction.name.removesuffix("_1k").replace("_", "")], DTYPES[instruction.dtype]
    m, n, k = instruction.m, instruction.n, instruction.k
    assert (table["m"], table["n"], table["k"]) == (m, n, k)
    if target != "gfx950":  # the calculator does not know its rates
        assert table["cycles"] == instruction.cycles

    def in_lanes(matrix, operand, dtype):
        rows, columns = np.moveaxis(np.array(table[operand]), 2, 0)
        return np.ascontiguousarray(matrix[rows, columns].astype(np.float32).astype(dtype.array_name))

    generator = np.random.default_rng(0)
    a, b, c = (generator.integers(-4, 5, shape) for shape in ((m, k), (k, n), (m, n)))
    acc = in_lanes(c, "d", dtype.sum)
    emulate(source_for(target), instruction.name, in_lanes(a, "a", dtype), in_lanes(b, "b", dtype), acc, target=target)
    # This is about which lane holds what. test_arithmetic.py has the last bits.
    found = np.rint(acc) if instruction.adds_ones_complement else acc
    assert np.array_equal(found, in_lanes(a @ b + c, "d", dtype.sum))


@pytest.mark.parametrize(
    ("target", "name", "width", "a_at", "b_at", "sum_at"),
    [
        # Each is A[5][6] times B[6][3], as (lanes, element).
        ("gfx942", "mfma_f32_16x16x16f16", 4, (21, 2), (19, 2), (19, 1)),
        ("gfx942", "mfma_f32_32x32x8f16", 4, (37, 2), (35, 2), (35, 1)),
        ("gfx1100", "wmma_f32_16x16x16_f16", 16, ([5, 21], 6), ([3, 19], 6), (19, 2)),
        ("gfx1201", "wmma_f32_16x16x16_f16", 8, (21, 2), (19, 2), (3, 5)),
    ],
)
def test_one_product_reaches_one_known_register(emulate, target, name, width, a_at, b_at, sum_at):
    lanes, side = TARGETS[target].family.wave_size, 32 if "32x32" in name else 16
    a, b = np.zeros((2, lanes, width), np.float16)
    acc = np.zeros((lanes, side * side // lanes), np.float32)
    a[a_at], b[b_at] = 2, 3
    emulate(source_for(target), name, a, b, acc, target=target)
    assert acc[sum_at] == np.abs(acc).sum() == 6


def test_rdna3_demands_that_both_halves_of_a_wave_hold_the_operands(emulate):
    a, b = np.zeros((2, 32, 16), np.float16)
    a[5, 6] = 1
    with pytest.raises(DeviceError, match="lanes 16-31 do not repeat"):
        emulate(source_for("gfx1100"), "wmma_f32_16x16x16_f16", a, b, np.zeros((32, 8), np.float32), target="gfx1100")
