"""`ckgen export`: what goes into a library, and what is refused."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from ckgen.compile.toolchains import KINDS
from ckgen.export.kinds import kinds_of
from ckgen.export.selection import parse_types, select
from ckgen.export.tuned import Winner
from ckgen.hardware.targets import TARGETS
from ckgen.ops.gemm.scales import SCALES, with_scales
from ckgen.spec.catalogue import expand_spec, load_catalogue
from ckgen.spec.epilogue import parse_epilogue
from tests.export.conftest import exported_instances, run_export
from tests.export.test_gemm import SGEMM, expected, multiply, operands
from tests.support import require_compiler

GFX942 = TARGETS["gfx942"]


def spec(**changes):
    fields = {"op": "gemm", "target": "gfx942", "dtype": "f16", "layout": "RCR", "tile": "128x64x32"}
    return expand_spec(fields | {"pipeline": "staged"} | changes).instances


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_type_and_layout_gets_one_fallback(target):
    instances = select([target], [], [], parse_types([])).instances
    held = sorted((each.op, str(each.signature.input), str(each.signature.output), each.layout) for each in instances)
    pairs = [(each.name, out) for each in target.input_types if each.name != "tf32" for out in each.outputs]
    pairs = [pair for pair in pairs if not pair[1].startswith("f8")]
    gemms = [("gemm", *pair, layout) for pair in pairs for layout in ("CCR", "CRR", "RCR", "RRR")]
    by_pointers = [("grouped_gemm", *rest) for _, *rest in gemms]
    assert held == [*sorted(gemms + by_pointers), ("trsm", "f32", "f32", "any"), ("trsm", "f64", "f64", "any")]
    assert {each.pipeline for each in instances} == {"staged", "panel"}


def test_only_a_named_pair_gets_every_main_loop():
    def with_f32_output(words):
        selection = select([GFX942], spec(), [], parse_types(words))
        return [
            each.tile for each, is_spare in selection.is_spare.items() if not is_spare and each.types.output.size == 4
        ]

    assert with_f32_output(["f16"]) == []
    assert with_f32_output(["f16:f32"]) == [(128, 64, 32)]


def test_an_output_type_that_one_spec_has_gets_the_others_main_loops():
    mixed = spec(dtype={"a": "f16", "b": "f16", "c": "f32"}, tile="64x128x32")
    selection = select([GFX942], spec() + mixed, [], parse_types(["f16"]))
    assert sum(not is_spare for is_spare in selection.is_spare.values()) == 4


@pytest.mark.parametrize(
    "changes",
    [
        {"epilogue": "relu(acc + d0)", "dtype": {"a": "f16", "d0": "f32"}},
        {"epilogue": "silu(acc) * acc2, acc"},
        {"dtype": "tf32"},
        {"dtype": {"a": "f16", "c": "f8e4m3"}},
        {"dtype": {"a": "f16", "b": "i8"}},
        {"dtype": "f8e4m3fnuz", "scales": {"a": "mx", "b": "1x128"}},
        {"op": "grouped_gemm", "groups": "k", "epilogue": "acc + d0"},
        {"op": "grouped_gemm", "index": "scatter", "scales": {"b": "128x128"}, "epilogue": "acc * acc2"},
    ],
    ids=str,
)
def test_what_rocblas_has_no_words_for_is_kept_and_gets_a_fallback_for_each_layout(changes):
    [instance] = spec(**changes)
    for of_specs, winners in ([instance], []), ([], [Winner(instance, "problem", "gpu", {})]):
        selection = select([GFX942], of_specs, winners, parse_types([]))
        alike = [each for each in selection.instances if each.signature == instance.signature]
        assert alike[0] == instance and selection.winners == winners
        assert sorted(each.layout for each in alike[len(winners) :]) == ["CCR", "CRR", "RCR", "RRR"]


def test_shipped_instances_serve_only_calls_of_their_own_scales_and_groups():
    shipped = load_catalogue(None, [GFX942]).instances
    selection = select([GFX942], shipped, [], parse_types([]))
    assert not selection.uncallable and not any(selection.is_spare[each] for each in shipped)
    plain = [each for each in shipped if not (each.signature.quantization or each.signature.grouping)]
    alone = select([GFX942], plain, [], parse_types([])).instances
    signatures = {each.signature for each in alone}
    assert {each for each in selection.instances if each.signature in signatures} == set(alone)


def test_the_batched_functions_get_the_largest_tile_of_each_type_and_layout():
    instances = select([GFX942], spec(tile=["128x64x32", "128x128x32"]), [], parse_types(["f16:f16"])).instances
    tiles = [each.tile[:2] for each in instances if each.signature.grouping and each.layout == "RCR"]
    assert sorted(tiles) == [(64, 64), (128, 128)]


def test_fp4_is_a_type_of_its_own_and_a_quantiser_goes_with_its_types():
    fp4 = spec(dtype="f4e2m1", scales={"a": "mx", "b": "mx"})
    quantizer = expand_spec({"op": "quantize", "dtype": "f32", "target": "gfx942"}).instances
    for word, held in ("f4e2m1:bf16", fp4), ("f8e4m3fnuz", quantizer), ("f32", quantizer), ("f16", []):
        instances = select([GFX942], fp4 + quantizer, [], parse_types([word])).instances
        assert [each for each in instances if each in fp4 + quantizer] == held


@pytest.mark.parametrize("text", ["acc", "d0 / acc - -acc ** 2", "d0 * acc, acc * d0", "silu(acc) * acc2"])
@pytest.mark.parametrize("scales", ["a", "b", "ab"])
def test_every_epilogue_that_python_gives_scales_to_is_found_by_its_own_text(text, scales):
    epilogue = parse_epilogue(text)
    names = tuple(name for name in SCALES[: 1 + epilogue.products] if name[6] in scales)
    types = {"a": "f16"} | {f"d{index}": "f32" for index in range(len(names) + epilogue.operand_count)}
    [instance] = spec(dtype=types, epilogue=with_scales(epilogue, names).text, tile="64x64x32")
    [kind] = (each for each in kinds_of(instance) if each.in_epilogue == names)
    assert (kind.signature.epilogue or "acc", len(kind.signature.d)) == (text, epilogue.operand_count)


def test_without_fallbacks_an_export_holds_only_what_was_named():
    assert select([GFX942], spec(), [], parse_types([]), has_fallbacks=False).instances == spec()


@pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")
def test_the_library_exports_what_its_header_declares_and_no_more(amd_export):
    listed = subprocess.check_output(["nm", "-D", "--defined-only", amd_export.folder / "lib/libckgen.so"], text=True)
    declared = re.findall(r" (ckgen_\w+)\(", (amd_export.folder / "include/ckgen.h").read_text())
    assert set(re.findall(r" (\w*ckgen\w*)$", listed, re.MULTILINE)) == set(declared)


@pytest.mark.parametrize("kind", KINDS["host"][1:])
def test_each_host_compiler_builds_it_alone(stand_in, amd_export, tmp_path, kind):
    require_compiler(kind)
    exported_instances(amd_export.specs, "-t", "gfx942", "-o", tmp_path, "--dtype", "f32", CKGEN_HOST_COMPILER=kind)
    with stand_in.process() as process:
        result = process.call(multiply, amd_export._replace(folder=tmp_path), SGEMM, operands())
    np.testing.assert_array_equal(result, expected(*operands()))


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--dtype", "f17"], 2, "--dtype: 'f17' is not a type"),
        (["--dtype", "f32:f16"], 2, "the C interface has no 'f32:f16'"),
        (["--dtype", "f8e4m3"], 2, "gfx942 has no arithmetic for f8e4m3"),
        (["--dtype", "f16", "--source", "--compiler", "zig"], 2, "--source compiles nothing"),
        (["--db", "absent.json"], 2, "no such tuning database"),
        (["-o", "/proc/export"], 1, "Cannot write to /proc/export"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_any_build(tmp_path, arguments, status, words):
    result = run_export("-t", "gfx942", "-o", tmp_path / "out", *arguments)
    assert result.returncode == status and words in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_transform_gets_fallbacks_of_its_own_and_serves_no_plain_call():
    spec = {"op": "gemm", "dtype": "f32", "layout": "RCC", "tile": "32x32x16", "transform": {"a": "relu(a)"}}
    own = expand_spec(spec | {"target": "gfx942"}).instances
    held = select([TARGETS["gfx942"]], own, [], parse_types(["f32"])).instances
    for transform in (("relu(a)", ""), ("", "")):
        layouts = [each.layout[:2] for each in held if each.op == "gemm" and each.signature.transform == transform]
        assert sorted(layouts) == ["CC", "CR", "RC", "RR"]
