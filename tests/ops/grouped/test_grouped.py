"""`ckgen.grouped_gemm` against a loop in NumPy. Small integers make every result exact."""

from itertools import pairwise

import numpy as np
import pytest

import ckgen
from ckgen.arrays.views import Form, View
from ckgen.runtime.registry import open_device
from tests.ops.gemm.harness import full, guarded, naturals, product_of, restrided

ENDS = np.int32([0, 3, 3, 150, 151, 151])
M, N, K = 160, 40, 72


def weights(seed=1):
    return naturals((len(ENDS), K, N), "bf16", "C", seed)


def by_rows(a, b, ends=ENDS):
    return np.concatenate(
        [product_of(a[low:high], each) for each, (low, high) in zip(b, pairwise([0, *ends]), strict=True)]
    )


def assert_equal(result, expected):
    np.testing.assert_array_equal(result.astype(np.float64), expected.astype(result.dtype).astype(np.float64))


def test_rows_past_the_last_end_and_the_weights_of_empty_groups_reach_nothing(device):
    a, b, c = naturals((M, K), "bf16"), weights(), full((M, N), -7, "bf16")
    a[ENDS[-1] :], b[[0, 2, 5]] = np.nan, np.nan
    assert ckgen.grouped_gemm(a, b, ENDS, c, device=device) is c
    assert_equal(c[: ENDS[-1]], by_rows(a, b))
    assert (c[ENDS[-1] :] == -7).all()


@pytest.mark.parametrize("order_of_c", "RC")
def test_along_k_a_nan_stays_in_its_group_and_an_empty_group_gives_zeros(device, order_of_c):
    a, b = naturals((K, M), "bf16", "C"), naturals((M, N), "bf16")
    a[0, 2], b[150, 1], a[:, 151:], b[151:] = np.nan, np.nan, np.nan, np.nan
    c = ckgen.grouped_gemm(a, b, ENDS, full((len(ENDS), K, N), np.nan, "bf16", order_of_c), device=device)
    assert_equal(c, np.stack([product_of(a[:, low:high], b[low:high]) for low, high in pairwise([0, *ENDS])]))
    assert not c[0].any() and not np.isnan(c[3]).any()


def test_an_expert_layer_gathers_gates_and_scatters_with_a_bias_for_each_expert(device):
    generator, used = np.random.default_rng(0), ENDS[-1]
    x, gate, up = naturals((9, K), "bf16"), weights(), weights(2)
    gather, scatter = generator.integers(0, 9, M, np.int32), generator.permutation(M + 4)[:M].astype(np.int32)
    gather[used:], scatter[used:] = -1, -1  # of rows that are no group's
    bias, scale = naturals((len(ENDS), 1, N), "f32"), naturals((M + 4, 1), "f16")
    c = full((M + 4, N), -7, "f32"), full((M + 4, N), -7, "bf16")
    options = {"epilogue": "(acc + d0) * acc2 * d1, acc", "d": [bias, scale], "alpha": 2, "device": device}
    ckgen.grouped_gemm(x, gate, ENDS, c, b2=up, gather=gather, scatter=scatter, **options)

    acc, acc2 = (2 * by_rows(x[gather], each) for each in (gate, up))
    biases, expected = np.repeat(bias[:, 0], np.diff(ENDS, prepend=0), 0), np.full((2, M + 4, N), -7.0)
    expected[:, scatter[:used]] = (acc + biases) * acc2 * scale[scatter[:used]], acc
    for result, each in zip(c, expected, strict=True):
        assert_equal(result, each)


def test_one_row_is_gathered_from_and_scattered_into_larger_matrices():
    a, b, c = naturals((5, K), "bf16"), weights()[:1], full((7, N), 1, "bf16")
    ckgen.grouped_gemm(a, b, np.int32([1]), c, gather=np.int32([3]), scatter=np.int32([6]), beta=2, device="emu:sm90a")
    assert_equal(c, np.concatenate([np.ones((6, N)), product_of(a[3:4], b[0]) + 2]))


def test_operands_that_tma_cannot_load_go_to_another_pipeline():
    a, b = restrided(naturals((M, K), "bf16"), (K + 1, 1), skew=1), weights()
    op = ckgen.GroupedGemm(a, b, ENDS, device="emu:sm90a")
    assert op.refusals() and all("wgmma" in name and "a has lines" in why for name, why in op.refusals().items())
    assert_equal(op.run()[: ENDS[-1]], by_rows(a, b))


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm90a"])
def test_every_type_and_layout_has_an_instance_that_needs_no_workspace(target):
    device = open_device(f"emu:{target}")

    def view(index, type_name, shape, order="R"):
        strides = (shape[-1], 1) if order == "R" else (1, shape[-2])
        return View(index << 32, Form(type_name, shape, (*[4096] * (len(shape) - 2), *strides), device.name, 0), None)

    offsets = View(9 << 32, Form("int32", (4,), (1,), device.name, 0), None)
    for name in {each.array_name for each in device.target.input_types}:
        for of_a, of_b in ("RR", "RC", "CR", "CC"):
            for shape in ((4, 64, 48), (64, 48)):
                op = ckgen.GroupedGemm(view(1, name, (32, 64), of_a), view(2, name, shape, of_b), offsets)
                assert op.list_impls() and op.workspace_size == 0


def test_each_run_reads_the_offsets_anew():
    a, b, ends = naturals((M, K), "bf16"), weights(), ENDS.copy()
    op = ckgen.GroupedGemm(a, b, ends, device="emu:gfx942")
    op.run()
    ends[:] = [100, 100, 101, 130, 159, 160]
    assert_equal(op.run(), by_rows(a, b, ends))
    ends[1] = 99
    with pytest.raises(ckgen.Error, match=r"offsets\[1\] is 99"):
        op.run()


def test_on_a_device_bad_offsets_are_clamped(device):
    where, a, b = open_device(device), naturals((M, K), "bf16"), weights()
    c, ends = guarded(where, full((M, N), -7, "bf16")), np.int32([-4, 90, 20, 100, 2**31 - 1, 3])
    ckgen.grouped_gemm(*(guarded(where, each).view for each in (a, b, ends)), c.view)
    result, is_intact = c.read()
    assert is_intact
    assert_equal(result, by_rows(a, b, [0, 90, 90, 100, M, M]))


@pytest.mark.parametrize(("groups", "m", "n"), [(0, 4, 8), (2, 0, 8), (2, 4, 0)])
def test_a_call_with_no_work_leaves_c_alone(groups, m, n):
    c = full((m, n), 3, "bf16")
    ckgen.grouped_gemm(
        full((m, 8), 1, "bf16"), full((groups, 8, n), 1, "bf16"), np.zeros(groups, np.int32), c, device="emu"
    )
    assert (c == 3).all()


def test_the_tile_follows_the_rows_for_each_group():
    def height(m):
        place = "emu:sm90a"
        forms = [("bfloat16", (m, 2048), (2048, 1)), ("bfloat16", (128, 2048, 1536), (2048 * 1536, 1, 2048))]
        views = [
            View(i + 1 << 36, Form(*each, place, 0), None) for i, each in enumerate([*forms, ("int32", (128,), (1,))])
        ]
        c = View(9 << 36, Form("bfloat16", (m, 1536), (1536, 1), place, 0), None)
        return int(ckgen.GroupedGemm(*views, c).list_impls()[0].split("wgmma_")[1].split("x")[0])

    # A tile under 64 rows is computed transposed.
    assert height(64) < 64 and height(32768) >= 128


def test_one_row_of_a_column_major_a_is_scattered(device):
    a, b, c = naturals((5, K), "bf16", "C")[:1], weights(), full((4, N), -7, "bf16")
    ckgen.grouped_gemm(a, b, np.int32([0, 1, 1, 1, 1, 1]), c, scatter=np.int32([2]), device=device)
    assert_equal(c[2:3], product_of(a, b[1]))
    assert (c[[0, 1, 3]] == -7).all()
