import numpy as np
import pytest

import ckgen
from tests.support import ckgen_command, write_spec


def ones(*shape):
    return np.ones(shape, np.float32)


def ints(*values):
    return np.int32(values)


REFUSED = [
    ({"offsets": ints(4, 3)}, r"offsets\[1\] is 3, which is below offsets\[0\] = 4"),
    ({"offsets": ints(-1, 3)}, r"offsets\[0\] is -1, which is negative"),
    ({"offsets": ints(2, 7)}, r"offsets\[1\] is 7, which is past m = 6"),
    ({"offsets": ints(2, 5), "b": ones(4, 3), "c": ones(2, 6, 3)}, r"offsets\[1\] is 5, which is past k = 4"),
    ({"offsets": np.int64([2, 6])}, "offsets is int64. Convert it to int32"),
    ({"offsets": ints(2, 6)[None]}, r"offsets has shape \(1, 2\)"),
    ({"offsets": ints(2, 0, 6)[::2]}, "offsets has a stride of 2"),
    ({"offsets": ints(2, 4, 6)}, "offsets has 3 ends, and b has 2 groups"),
    ({"offsets": [2, 6]}, "offsets is a list"),
    ({"offsets": None}, "offsets is None"),
    ({"a": ones(2, 6, 4)}, "no grouped product"),
    ({"a": ones(6, 5)}, "k is 5 and 4"),
    ({"c": ones(2, 6, 3)}, r"c has shape \(2, 6, 3\), and the product has \(6, 3\)"),
    ({"epilogue": "acc + d0", "d": [ones(2, 3)]}, r"d0 has shape \(2, 3\).*\(groups, 1, n\)"),
    ({"gather": ints(0, 1, 6, 1, 1, 1)}, r"gather\[2\] is 6, and a has 6 rows"),
    ({"gather": ints(0, 0, 0, 0, 0, 0), "a": ones(0, 4)}, "gather picks from the 0 rows of a"),
    ({"gather": ints(0, 0, 0, 0, 0, 0), "a": ones(4, 6).T}, "gather takes whole rows"),
    ({"gather": ints(0), "b": ones(4, 3)}, "gather is for groups along m"),
    ({"scatter": ints(0, 1, 2, 3, 4, -1)}, r"scatter\[5\] is -1, and c has 6 rows"),
    ({"scatter": ints(0, 1, 2, 3, 1, 5)}, r"scatter\[1\] and scatter\[4\] are both 1"),
    ({"scatter": ints(0, 1)}, "scatter has 2 rows, and a has 6"),
    ({"split_k": 2}, "does not split K"),
    ({"impl": "grouped_gemm_k_f32_rrr_staged_128x128x32_w2x2_s1_mfma16x16x4_gfx942"}, "Use a name from list_impls"),
]


@pytest.mark.parametrize(("changes", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_argument_is_refused_by_name_before_c_is_written(changes, message):
    arguments = {"a": ones(6, 4), "b": ones(2, 4, 3), "offsets": ints(2, 6), "c": ones(6, 3)} | changes
    with pytest.raises(ckgen.Error, match=message):
        ckgen.grouped_gemm(**arguments, device="emu:gfx942")
    assert (arguments["c"] == 1).all()


def test_c_may_not_lie_over_the_offsets():
    c = np.zeros((6, 3), np.float32)
    with pytest.raises(ckgen.Error, match="c overlaps offsets"):
        ckgen.grouped_gemm(ones(6, 4), ones(2, 4, 3), c.view(np.int32)[0, :2], c, device="emu:gfx942")


HOPPER = {"target": "sm90a", "pipeline": "wgmma", "tile": "64x64x64"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pipeline": "tiny"}, "pipeline tiny does not take groups: m. Use staged"),
        ({"groups": "k", "index": "gather"}, "index gather is for groups along m. Use none"),
        ({"layout": "RCC"}, "Use RCR"),
        ({"layout": "CCR", "index": "gather"}, "gather takes a row-major A. Use RCR"),
        (HOPPER | {"groups": "k"}, "cannot load f16 in it. Use CRR"),
        (HOPPER | {"cluster": "1x2", "index": "gather"}, "which are gathered. Use 1x1 or 2x1"),
    ],
)
def test_an_illegal_spec_is_told_a_way_out(fields, message, tmp_path):
    result = ckgen_command("list", write_spec(tmp_path, op="grouped_gemm", **fields))
    assert result.returncode and message in result.stderr


def test_dense_calls_never_take_a_grouped_instance_and_grouped_ones_take_dense_specs(tmp_path):
    options = {"device": "emu:gfx942", "specs": write_spec(tmp_path, op="grouped_gemm", dtype="f32", layout="RRR")}
    with pytest.raises(ckgen.Unsupported, match="No spec is for gemm"):
        ckgen.gemm(ones(6, 4), ones(4, 3), **options)
    options["specs"] = write_spec(tmp_path, "dense.yaml", dtype="f32", layout="RRR")
    [name] = ckgen.GroupedGemm(ones(6, 4), ones(2, 4, 3), ints(2, 6), **options).list_impls()
    assert name.startswith("grouped_gemm_m_f32_rrr_staged_32x32x32")
