"""tile_engine's JSON."""

import json
import random

import pytest

from ckgen.importer import document
from tests.importer.tables import imported, run_import, survives
from tests.support import mutated

SIZES = {"tile_m": [64], "tile_n": [96], "tile_k": [32], "warp_m": [2], "warp_n": [1], "warp_k": [1]}
SIZES |= {"warp_tile_m": [32], "warp_tile_n": [32], "warp_tile_k": [16]}


def fields(**lists):
    return {key: {"values": value} if isinstance(value, list) else value for key, value in lists.items()}


def config(traits=None, problem=None, **sizes):
    sections = {"problem": problem or {}, "tile_config": SIZES | sizes, "trait_config": traits or {}}
    return json.dumps({name: fields(**each) for name, each in sections.items()}, indent=1)


def from_json(folder, text, *options):
    return imported(folder, text, *options, name="config.json")


def test_a_file_with_no_problem_is_f16_rcr_and_says_so(tmp_path):
    assert from_json(tmp_path, config()).names == ["gemm_f16_rcr_staged_64x96x32_w2x1_s2_mfma32x32x8_gfx942"]
    stderr = run_import(tmp_path, config(), name="config.json").stderr
    assert "f16 is taken" in stderr and "RCR is taken" in stderr


def test_each_generation_of_the_format_gives_its_types_and_layout(tmp_path):
    layout = {"layout_a": ["c"], "layout_b": ["r"], "layout_c": ["r"]}
    types = {"datatype_a": ["fp8"], "datatype_b": ["fp8"], "datatype_c": ["fp16"]}
    flat = json.dumps(fields(**SIZES, **layout, datatype=["fp8"], kPadM=[False]))
    cases = [flat], [config(problem=layout | types)], [config(), "--dtype", "fp8", "--layout", "crr"]
    for case in cases:
        assert from_json(tmp_path, *case).names == [
            "gemm_f8e4m3fnuz_f16_crr_staged_64x96x32_w2x1_s2_mfma32x32x16_gfx942"
        ]


def test_b_may_be_narrower_than_a_and_not_the_reverse(tmp_path):
    types = {"datatype_a": ["fp16", "fp8"], "datatype_b": ["fp8", "fp16"], "datatype_c": ["fp16"]}
    found = from_json(tmp_path, config(problem=types))
    pairs = [(str(each.types.a), str(each.types.b)) for each in found.instances]
    assert sorted(pairs) == [("f16", "f16"), ("f16", "f8e4m3fnuz"), ("f8e4m3fnuz", "f8e4m3fnuz")]


def test_every_combination_is_taken_as_it_is_or_counted_with_a_reason(tmp_path):
    sides = {"min": 32, "max": 256, "step": 32, "exclude": [128, 160, 192, 224]}
    text = config(tile_m=sides, tile_k=[32, 128], warp_k=[1, 2], warp_tile_n=[32, 4], warp_tile_k=[8, 16])
    found, lines = from_json(tmp_path, text), text.splitlines()
    assert {each.tile[::2] for each in found.instances} == {(64, 32), (64, 128), (256, 32)}
    assert sum(row["count"] for row in found.rows) == 4 * 2 * 2 * 2 * 2
    blamed = {lines[row["line"] - 1].split('"')[1]: row["reason"] for row in found.rows if row["outcome"] == "left out"}
    assert "split K" in blamed["warp_k"] and "do not divide" in blamed["warp_m"]
    assert "no mfma32x4x" in blamed["warp_tile_m"] and "shared memory" in blamed["tile_m"]


def test_traits_choose_the_loop_and_the_scheduler(tmp_path):
    traits = {"pipeline": ["compv3", "mem", "preshufflev2"], "persistent": [False, True], "pad_m": [False, True]}
    found = from_json(tmp_path, config(traits))
    kinds = {(each.pipeline, each.scheduler) for each in found.instances}
    assert kinds == {(pipeline, each) for pipeline in ("staged", "multistage") for each in ("tile", "persistent")}
    assert [row["count"] for row in found.rows if "preshufflev2" in row["reason"]] == [2]


def test_an_unknown_key_is_not_passed_over(tmp_path):
    stderr = run_import(tmp_path, config({"persistant": [True]}), name="config.json").stderr
    assert "does not know 'persistant'" in stderr and "Did you mean 'persistent'?" in stderr


WIDE = {"min": 1, "max": 4096, "step": 1}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (config()[:-9], "not valid JSON"),
        ("[" * 100_000, ":1: nested too deep"),
        ('{"problems": []}', "the key 'tile_m' is missing"),
        (config(tile_m=[]), ":4: tile_m: expected"),
        (config(tile_m=[64.5]), ":4: tile_m: '64.5' is not a whole number"),
        (config(tile_m=WIDE | {"step": 0}), ":4: tile_m: '0' is not a whole number"),
        (config(tile_m=WIDE | {"min": 9, "max": 8}), ":4: tile_m: its range holds no value"),
        (config({"persistent": ["no"]}), "persistent: 'no' is not a flag"),
        (config(problem={"datatype": ["int4"]}), "datatype: 'int4' is not a type"),
        (config().replace("tile_n", "tile_m"), "the key 'tile_m' is given twice"),
        (config(tile_m=WIDE, tile_n=WIDE), ":4: that makes 16,777,216 combinations"),
    ],
    ids=range(11),
)
def test_bad_input_is_one_line_and_no_spec(tmp_path, text, words):
    result = run_import(tmp_path, text, name="config.json")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1) and words in result.stderr


def test_a_spec_too_large_to_read_is_not_printed(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 10)
    result = run_import(tmp_path, config(), name="config.json")
    assert (result.returncode, result.stdout) == (2, "") and "more than one spec can hold" in result.stderr


def test_a_damaged_file_gives_a_spec_or_an_error(tmp_path):
    generator = random.Random(0)
    clean = json.loads(config({"pipeline": ["mem"], "persistent": [True]}, {"datatype": ["bf16"]}))
    values = [None, True, -1, 1e99, "x", [], [[]], [{}], [None], {}, {"values": 3}, WIDE | {"exclude": [[]]}, [7], [16]]
    outcomes = set()
    for _ in range(150):
        changed = json.loads(json.dumps(clean))
        section, value = generator.choice(list(changed.values())), generator.choice(values)
        key = generator.choice([*section, "layout_a", "datatype_c"])
        section[key] = generator.choice([value, {"values": value}])
        text = generator.choice([json.dumps(changed), mutated(json.dumps(clean), generator, [*'[]{},:"-0', "NaN"])])
        outcomes.add(survives(tmp_path / "config.json", text))
    assert outcomes == {False, True}
