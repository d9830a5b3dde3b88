"""Lists of unrelated problems, and batches whose matrices lie anywhere."""

import numpy as np
import pytest

import ckgen
from tests.ops.gemm.harness import full, naturals, product_of

SIZES = [(70, 9, 33), (1, 130, 5), (0, 4, 4), (3, 5, 0), (17, 1, 64)]


def factors(order_of_a="R", order_of_b="C"):
    a = [naturals((m, k), "f16", order_of_a) for m, _, k in SIZES]
    return a, [naturals((k, n), "f16", order_of_b, 1) for _, n, k in SIZES]


def test_unrelated_problems_give_a_list_of_new_arrays(device):
    a, b = factors()
    results = ckgen.grouped_gemm(a, b, None, device=device)
    assert [each.shape for each in results] == [size[:2] for size in SIZES]
    for result, *pair in zip(results, a, b, strict=True):
        np.testing.assert_array_equal(result, product_of(*pair))


def test_column_major_problems_take_beta_and_operands_of_their_own_or_shared(device):
    a, b = factors("C", "C")
    c, biases = [full((m, n), 3, "f16", "C") for m, n, _ in SIZES], [naturals((n,), "f32") for _, n, _ in SIZES]
    op = ckgen.GroupedGemm(
        a, b, None, c, beta=2, epilogue="acc + d0 - d1", d=[biases, full((), 1, "f32")], device=device
    )
    op.select_impl(op.list_impls()[0])
    assert all(result is own for result, own in zip(op.run(), c, strict=True))
    for result, bias, *pair in zip(c, biases, a, b, strict=True):
        np.testing.assert_array_equal(result, product_of(*pair) + 5 + bias)


def test_a_batch_by_its_pointers_may_share_b_and_interleave_its_outputs():
    a, b, c = naturals((40, 6, 8), "f16"), naturals((8, 5), "f16", "C"), full((6, 40, 5), np.nan, "f16")
    order = np.random.default_rng(0).permutation(40)
    ckgen.grouped_gemm([a[each] for each in order], b, None, [c[:, each] for each in order], device="emu:gfx942")
    np.testing.assert_array_equal(c.swapaxes(0, 1), product_of(a, b))


def test_an_array_that_is_reshaped_in_place_is_noticed():
    a, b = factors()
    op = ckgen.GroupedGemm(a, b, None, device="emu:gfx942")
    a[0].resize((35, 33), refcheck=False)
    with pytest.raises(ckgen.Error, match="Problem 0: c has shape"):
        op.run()


def ones(*shape, dtype="f16"):
    return full(shape, 1, dtype)


SHARED = ones(4, 4)
REFUSED = [
    ({"a": []}, "a is an empty list"),
    ({"b": [ones(4, 4)]}, "b is a list of 1, and a of 2"),
    ({"offsets": np.int32([1, 2])}, "takes no offsets"),
    ({"c": ones(2, 4, 4)}, "a is a list, and c is not"),
    ({"b": [ones(4, 4), ones(5, 4)]}, "Problem 1: .* k is 4 and 5"),
    ({"a": [ones(4, 4), ones(1, 4, 4)]}, "Problem 1: a has shape .* two axes"),
    ({"a": [ones(4, 4), ones(4, 4).T]}, "a has both row-major and column-major arrays"),
    ({"c": [ones(4, 4), ones(4, 4, dtype="f32")]}, "Problems 0 and 1 differ in a type"),
    ({"c": [SHARED, SHARED]}, "c of problem 0 overlaps c of problem 1"),
    ({"a": [SHARED, ones(4, 4)], "c": [ones(4, 4), SHARED]}, "c of problem 1 overlaps a of problem 0"),
]


@pytest.mark.parametrize(("changes", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_list_is_refused_by_name(changes, message):
    arguments = {"a": [ones(4, 4), ones(4, 4)], "b": ones(4, 4), "offsets": None} | changes
    with pytest.raises(ckgen.Error, match=message):
        ckgen.grouped_gemm(**arguments, device="emu:gfx942")


@pytest.mark.gpu
def test_after_its_first_run_a_list_can_be_captured(torch):
    a, b = ([torch.from_numpy(each).cuda() for each in arrays] for arrays in factors())
    op, graph = ckgen.GroupedGemm(a, b, None), torch.cuda.CUDAGraph()
    results = op.run()
    with torch.cuda.graph(graph):
        op.run()
    a[0].mul_(2)
    graph.replay()
    assert all(result.equal((x.float() @ y.float()).half()) for result, x, y in zip(results, a, b, strict=True))
