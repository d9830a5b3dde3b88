"""The forms that quantised calls make of the shipped AMD instances, which no spec lists."""

import numpy as np
import pytest

import ckgen
from ckgen.compile.build import device_compiler
from ckgen.hardware.dtypes import DTYPES, operand_type_named
from ckgen.ops.gemm.candidates import gemm_candidates
from ckgen.ops.grouped.candidates import grouped_candidates
from ckgen.pytest_plugin import validate
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.operands import with_operands
from ckgen.spec.gemm.types import BY_BLOCK, MX, U4_SCALES, Scales, Types
from ckgen.verify.inspection.bounds import breaches
from ckgen.verify.inspection.report import inspect_instance
from tests.hardware.sampling import LEADERS

SCALES = {str(each): each for each in (*U4_SCALES, BY_BLOCK, MX)} | {"none": None}
# The types of A and B, and their scales.
NATIVE = ["fp4 fp4 mx mx", "e4m3 e5m2 mx mx", "e4m3 fp4 none mx", "fp4 e4m3 mx none"]
KINDS = [*NATIVE, "i8 i8 mx mx", "i8 i8 1x128 1x128", "f32 f32 1x128 128x128", "e4m3 u4 1x128 1x64"]
KINDS += ["f16 u4 none 1x32", "bf16 fp4 none mx", "bf16 e4m3 none 128x128", "f16 i8 none none"]
GATE = "silu(acc) * acc2"


def staged_forms(target, kind, epilogue="acc", index=None):
    """With an index, grouped. The largest is first."""
    a, b, *scales = kind.split()
    a, b, device = operand_type_named(a), operand_type_named(b), open_device(f"emu:{target}")
    types = with_operands(Types(a, DTYPES["f32"]).stored_as(a, b), Scales(*map(SCALES.get, scales)))
    call = (), device, types, parse_epilogue(epilogue)
    found = grouped_candidates(*call, "m", index) if index else gemm_candidates(*call)
    forms = [each for name in found.names if (each := found.instances[name]).pipeline == "staged"]
    return sorted(forms, key=lambda each: -each.accumulator_bytes)


def form_in(layout, *call):
    return next(each for each in staged_forms(*call) if each.layout == layout)


@pytest.mark.parametrize("target", [each for each in LEADERS if each.is_amd], ids=str)
def test_every_kind_has_a_form_in_each_layout_and_only_gfx950_feeds_mx_scales(target):
    for kind in KINDS:
        a, b = (operand_type_named(each).bits for each in kind.split()[:2])
        layouts = {f"{first}{second}R" for first in "RC"[: 1 + (a > 4)] for second in "CR"[: 1 + (b > 4)]}
        dense, grouped = staged_forms(target, kind), staged_forms(target, kind, GATE, "both")
        assert {each.layout for each in dense} == layouts, kind
        assert {each.layout for each in grouped} == {each for each in layouts if each[0] == "R"}, kind
        assert {each.instruction.takes_scales for each in dense + grouped} == {target.has_mx and kind in NATIVE}, kind


@pytest.mark.parametrize(
    "form",
    [
        ("CRR", "gfx950", "e4m3 e5m2 mx mx"),
        ("RCR", "gfx950", "fp4 e4m3 mx none"),
        ("RCR", "gfx950", "e4m3 fp4 none mx", GATE, "both"),
        ("RCR", "gfx942", "bf16 fp4 none mx", GATE, "both"),
    ],
    ids=" ".join,
)
def test_a_form_passes_its_cases_on_the_emulator(form):
    validate(form_in(*form), open_device(f"emu:{form[1]}"))


@pytest.mark.parametrize(
    "form",
    [
        ("RCR", "gfx950", "e4m3 e5m2 mx mx", GATE, "both"),
        ("RCR", "gfx950", "bf16 fp4 none mx"),
        ("RCR", "gfx1100", "e4m3 fp4 none mx"),
    ],
    ids=" ".join,
)
def test_a_form_keeps_the_bounds(form):
    instance = form_in(*form)
    assert not breaches(inspect_instance(instance, device_compiler(instance.target, "zig")))


@pytest.mark.parametrize(
    ("fields", "cycles"),
    [
        ({}, 16),
        ({"dtype": {"a": "f8e5m2", "b": "fp4"}, "instruction": "16x16x128"}, 32),
        ({"instruction": "16x16x32"}, None),
        ({"tile": "64x64x64"}, None),
    ],
)
def test_a_spec_gets_the_scaled_instruction_unless_it_rules_that_out(fields, cycles):
    spec = {"op": "gemm", "target": "gfx950", "dtype": "fp4", "scales": "mx", "layout": "RCR", "tile": "64x64x128"}
    [instance] = expand_spec(spec | fields).instances
    assert (instance.instruction.cycles if instance.instruction.takes_scales else None) == cycles
    assert expand_spec(instance.as_spec()).instances == [instance]


def test_a_fed_scale_reaches_its_own_row_and_block_even_if_it_is_the_least_or_nan():
    a, b = np.ones((3, 160), "float8_e4m3fn"), np.ones((2, 160), "float8_e4m3fn").T
    scale_a, scale_b = np.full((3, 5), 127, np.uint8), np.full((5, 2), 127, np.uint8)
    scale_a[1], scale_a[2, 4], scale_b[:, 1] = 0, 255, [137, 138, 139, 140, 141]
    c = ckgen.gemm(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype="f32", device="emu:gfx950")
    row = np.array([160, 32 * 31 * 2.0**10])
    np.testing.assert_array_equal(c, [row, row * 2.0**-127, row * np.nan])
