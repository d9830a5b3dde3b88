"""What a row of a table becomes."""

import random

import pytest

from ckgen.importer.elementwise import OPERATIONS
from ckgen.runtime.registry import open_device
from ckgen.verify.suite import failures_of
from tests.importer.tables import (
    SAME,
    SHUFFLED,
    THREADWISE,
    dl,
    imported,
    multiple_d,
    run_import,
    table,
    universal,
)

PLAIN = "gemm_f16_rcr_staged_96x64x32_w1x2_s2_mfma32x32x8_gfx942"
TYPES_FIRST = f"F16, F16, F16, F32, Row, Col, Row, {SAME}, PassThrough"
LAYOUTS_FIRST = f"Row, Col, Row, F16, F16, F16, F32, F32, {SAME}, PassThrough, Spec"
FP8 = universal("64, 32, 32, 32, 16, 16, 32, 32, 1, 1", "F8, F8, BF16, F32", end=", Intrawave, v1, F8")
WMMA = f"DeviceGemmWmma_CShuffle<{LAYOUTS_FIRST}, 1, 64, 32, 48, 32, 8, 16, 16, 1, 3, {SHUFFLED}>"
DPP = f"DeviceGemmDpp<{TYPES_FIRST}, Spec, 32, 2, 16, 32, 8, 8, 2, 16, 1, 1, {THREADWISE}>"


@pytest.mark.parametrize(
    "row",
    [
        universal(),
        multiple_d(),
        multiple_d(name="DeviceBatchedGemmMultiD_Xdl"),
        multiple_d(name="DeviceGroupedGemm_Xdl"),
        multiple_d(name="DeviceGroupedGemmXdlSplitKCShuffle"),
        f"DeviceGemm_Xdl_CShuffle<{LAYOUTS_FIRST}, 1, 128, 96, 64, 32, 8, 2, 32, 32, 3, 1, {SHUFFLED}, Default, v2>",
        f"DeviceGemmXdl<{TYPES_FIRST}, Spec, 128, 96, 64, 4, 8, 32, 32, 3, 1, {THREADWISE}>",
        f"DeviceBatchedGemmXdl<{TYPES_FIRST}, 128, 96, 64, 8, 4, 32, 32, 3, 1, {THREADWISE}, 1, Default, v1>",
    ],
    ids=lambda row: row.partition("<")[0],
)
def test_a_row_keeps_its_tile_waves_and_instruction(tmp_path, row):
    found = imported(tmp_path, table(row))
    assert found.names == [PLAIN]
    assert [(each["line"], each["outcome"], each["faithful"]) for each in found.rows] == [(2, "taken", True)]


@pytest.mark.parametrize(
    ("row", "target", "name"),
    [
        (dl(), "gfx942", "gemm_f16_crr_staged_64x32x16_w2x1_s2_fma"),
        (dl(), "gfx1100", "gemm_f16_crr_staged_64x32x16_w4x1_s2_fma"),
        (dl("8, 8, 8, 8, 4", "S<2, 1>, S<4, 1>", "I8, I8, I8, I32"), "gfx942", "8x8x32_w1x1_s2_v8_fma"),
        (FP8, "gfx942", "gemm_f8e4m3fnuz_bf16_rcr_staged_32x32x32_w1x1_s2_mfma32x32x16"),
        (FP8, "gfx950", "gemm_f8e4m3_bf16_rcr_staged_32x32x32_w1x1_s2_mfma32x32x16"),
        (universal(), "gfx950", "96x64x32_w1x2_s2_mfma32x32x16"),
        (universal(types="F16, F8, F16, F32"), "gfx942", "gemm_f16_by_f8e4m3fnuz_rcr_staged_96x64x32_w1x2"),
        (universal(types="BF16, I8, BF16, F32"), "gfx90a", "gemm_bf16_by_i8_rcr_staged_96x64x32_w1x2"),
        (WMMA, "gfx1100", "32x48x32_w2x1_s2_wmma16x16x16"),
        (multiple_d(prefetch=2, tile="128, 64, 64, 32, 8, 8, 32, 32, 2, 1"), "gfx942", "multistage_64x64x32_w1x2"),
        (universal("256, 256, 128, 32, 8, 8, 32, 32, 4, 2", end=", Intrawave, v3"), "gfx942", "w2x2_s1"),
        (universal("256, 256, 128, 32, 8, 8, 32, 32, 4, 2", end=", Intrawave, v4"), "gfx942", "w2x2_s2"),
        (universal("64, 16, 16, 32, 4, 4, 16, 16, 1, 1", "F32, F32, F32, F32", end=", A, v1, TF32"), "gfx942", "tf32"),
    ],
    ids=lambda value: value.partition("<")[0],
)
def test_each_kind_of_row_has_its_like(tmp_path, row, target, name):
    [found] = imported(tmp_path, table(row), target=target).rows
    assert name in found["instance"] and (found["outcome"], found["faithful"]) == ("taken", True)


@pytest.mark.parametrize(
    ("row", "name", "words"),
    [
        (WMMA, "32x48x32_w2x1_s2_mfma16x16x16", "gfx942 has no wmma16x16 for f16. It takes instruction mfma16x16x16."),
        (DPP, "8x16x32_w1x1_s2_fma", "It takes instruction fma and tile 8x16x32."),
        (universal("64, 16, 16, 16, 4, 4, 16, 16, 1, 1"), "16x16x32", "K = 16 is not a multiple of 32"),
        (universal("256, 256, 256, 128, 8, 8, 32, 32, 4, 4"), "256x256x64", "131,072 bytes of shared memory"),
        (multiple_d(prefetch=2, tile="64, 16, 16, 32, 8, 8, 16, 16, 1, 1").replace("Col", "Row"), "staged", "plain"),
        (universal(types="F16, F16, F16, F16"), PLAIN, "it accumulates in f32, not f16"),
        (multiple_d("Bilinear", "F16"), PLAIN, "its D is the call's c"),
    ],
    ids=lambda value: value.partition("<")[0][:30],
)
def test_a_change_is_reported_with_its_reason(tmp_path, row, name, words):
    [found] = imported(tmp_path, table(row)).rows
    assert found["outcome"] == "changed" and name in found["instance"] and words in found["reason"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (universal(types="F8, F16, F16, F32"), "A is f8e4m3fnuz and B is f16"),
        (universal(types="F32, F8, F32, F32"), "A is f32 and B is f8e4m3fnuz"),
        (universal(types="F16, F8, F16, F32", end=", Intrawave, v1, F8"), "it converts f16 to f8e4m3fnuz"),
        (universal(types="F16, F16, F64, F32"), "f16 products cannot be stored as f64"),
        (universal(types="I32, I32, I32, I32"), "no arithmetic for i32"),
        (universal(types="Mine, F16, F16, F32"), "ADataType 'Mine' is unknown"),
        (universal(layout="Row, MFMA, Row"), "BLayout 'MFMA' is unknown"),
        (universal(end=", Intrawave, v1, F8"), "it converts f16 to f8e4m3fnuz"),
        (universal(end=", Intrawave, v1, F16, F16, false, true"), "PermuteB is set"),
        (universal(operations=f"Swish, {SAME}"), "AElementwiseOperation 'Swish' is unknown"),
        (universal(operations="PassThrough, Add, PassThrough"), "BElementwiseOperation Add takes several operands"),
        (multiple_d("Swish"), "CElementwiseOperation 'Swish' is unknown"),
        (multiple_d("AddRelu"), "AddRelu takes 1 Ds, and DsDataType has 0"),
        (multiple_d("Add", "F16, F16, F16, F16, F16"), "DsDataType has 5 types"),
        (multiple_d("Bilinear", "F32"), "must have C's type"),
        (universal("256, 96, 64, 32, 8, 8, 32, 32, 3, 1"), "BlockSize 256 does not cover tile 96x64x32"),
        (universal("128, 96, 64, 64 / 2, 8, 8, 32, 32, 3, 1"), "KPerBlock '64 / 2' is an expression"),
        (universal("128, 0, 64, 32, 8, 8, 32, 32, 3, 1"), "MPerBlock '0' is not a whole number"),
        (universal("128, 96, 64, 32, 8, 32, 32, 3, 1"), "it has 39 arguments"),
        (dl("256, 64, 32, 8, 2"), "BlockSize 256 is not its 16x8 thread cluster"),
        (multiple_d(name="DeviceGemmReduce_Xdl_CShuffle"), "not a device operation that ckgen imports"),
    ],
    ids=lambda value: value.partition("<")[0][:30],
)
def test_a_row_that_no_spec_can_say_is_left_out_and_the_rest_are_taken(tmp_path, row, words):
    result = run_import(tmp_path, table(universal(), row))
    [line, summary] = result.stderr.splitlines()
    assert line.startswith(f"{tmp_path}/table.cpp:3: left out: ") and words in line
    assert result.returncode == 0 and summary.startswith("Imported 1 of 2 rows") and "96x64x32" in result.stdout


def test_rows_that_differ_in_what_ckgen_derives_are_merged(tmp_path):
    narrow = universal().replace("2, 8, 8, 1", "2, 1, 8, 0")
    result = run_import(tmp_path, table(universal(), narrow))
    assert "table.cpp:3: merged: it gives the same instance as line 2.\n" in result.stderr
    assert result.stdout.count("op: gemm") == 1


def test_the_rows_that_need_a_look_are_listed_last(tmp_path):
    rows = universal(types="F8, F16, F16, F32"), WMMA, universal(), universal()
    lines = run_import(tmp_path, table(*rows)).stderr.splitlines()
    assert [line.split(": ")[1] for line in lines[:-1]] == ["merged", "changed", "left out"]


def test_operations_become_epilogues_with_their_operands_types(tmp_path):
    [instance] = imported(tmp_path, table(multiple_d("AddAddFastGelu", "F32, F16"))).instances
    assert instance.epilogue.text == "gelu_tanh(acc + d0 + d1)" and list(map(str, instance.types.d)) == ["f32", "f16"]
    rows = [multiple_d(name, ", ".join(["F16"] * each.operands)) for name, each in OPERATIONS.items()]
    epilogues = {each.epilogue.text for each in imported(tmp_path, table(*rows)).instances}
    assert epilogues == {each.epilogue for each in OPERATIONS.values()}


def test_a_merged_spec_stands_for_the_rows_and_no_more(tmp_path):
    generator, rows, wanted = random.Random(0), [], set()
    for _ in range(150):
        (m, n), (a, b) = generator.choices((32, 64), k=2), generator.choices(("Row", "Col"), k=2)
        dtype, side = generator.choice(("F16", "BF16")), generator.choice((16, 32))
        tile = f"64, {m}, {n}, 32, 8, 8, {side}, {side}, {m // side}, {n // side}"
        rows.append(universal(tile, f"{dtype}, {dtype}, {dtype}, F32", f"{a}, {b}, Row"))
        wanted.add((m, n, f"{a[0]}{b[0]}R", dtype.lower(), side))
    instances = imported(tmp_path, table(*rows)).instances
    assert {(*each.tile[:2], each.layout, each.types.input.name, each.instruction.m) for each in instances} == wanted
    assert (tmp_path / "imported.yaml").read_text().count("op: gemm") < len(wanted) / 4


@pytest.mark.parametrize("row", [FP8, FP8.replace("F8, F8", "BF16, I8").replace("v1, F8", "v1")], ids=["fp8", "i8 B"])
def test_an_imported_row_passes_on_the_emulator(tmp_path, row):
    [instance] = imported(tmp_path, table(row)).instances
    assert failures_of(instance, open_device("emu:gfx942")) == []


def test_operations_on_a_and_b_become_a_transform(tmp_path):
    rows = (
        universal(operations="Relu, Rcp, PassThrough", end=", Intrawave, v2"),
        universal(operations=f"Scale, {SAME}"),
    )
    found = imported(tmp_path, table(*rows))
    transforms = {each.name: each.as_spec().get("transform") for each in found.instances}
    assert [transforms[row["instance"]] for row in found.rows] == [{"a": "relu(a)", "b": "1 / b"}, None]
    assert "does not take a transform" in found.rows[0]["reason"] and "alpha" in found.rows[1]["reason"]
