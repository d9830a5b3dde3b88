"""`scale_a` and `scale_b`, on small integers and powers of two, whose products are exact."""

import numpy as np
import pytest

import ckgen
from ckgen.runtime.registry import open_device
from tests.ops.gemm.harness import full, integers

M, N, K = 9, 136, 272
SHAPES = {
    "tensor": ((), (1,)),
    "row and column": ((M, 1), (1, N)),
    "block": ((M, 3), (3, 2)),
    "block by columns": ((M, 3), (3, N)),
    "row by block": ((M, 1), (3, 2)),
    "a alone": ((M, 3), None),
}


def fp8_of(device):
    return "f8e4m3fnuz" if open_device(device).target.fp8_is_fnuz else "f8e4m3"


def powers(shape, seed=0):
    return None if shape is None else np.exp2(np.random.default_rng(seed).integers(-2, 3, shape)).astype(np.float32)


def scaled(matrix, scale, block=128):
    """A scale covers one element along an axis that has as many as the matrix, and otherwise a block or all."""
    wide = np.atleast_2d(np.float64(1 if scale is None else scale))
    for axis in (-2, -1):
        if wide.shape[axis] not in (1, matrix.shape[axis]):
            wide = wide.take(np.arange(matrix.shape[axis]) // block, axis)
    return matrix.astype(np.float64) * wide


def operands(device, batch=()):
    return integers((*batch, M, K), fp8_of(device)), integers((K, N), fp8_of(device), "C")


@pytest.mark.parametrize("kind", SHAPES)
def test_each_kind_multiplies_its_own_elements(device, kind):
    (a, b), (of_a, of_b) = operands(device), map(powers, SHAPES[kind], (1, 2))
    c = ckgen.gemm(a, b, scale_a=of_a, scale_b=of_b, out_dtype="f32", device=device)
    assert np.array_equal(c, scaled(a, of_a) @ scaled(b, of_b))


def test_row_scales_leave_betas_c_alone(device):
    (a, b), of_a, of_b, c = operands(device), powers((M, 1)), powers((1, N)), integers((M, N), "f32")
    wanted = 2 * scaled(a, of_a) @ scaled(b, of_b) - 3 * c
    assert np.array_equal(ckgen.gemm(a, b, c, scale_a=of_a, scale_b=of_b, alpha=2, beta=-3, device=device), wanted)


@pytest.mark.parametrize("count", [2, 3], ids=["in the epilogue", "too many for it"])
def test_an_epilogue_keeps_its_own_operands(count):
    (a, b), of_a, of_b = operands("emu:gfx942"), powers((M, 1)), powers((1, N))
    d = [integers((N,), "f32", seed=seed) for seed in range(count)]
    text = "relu(acc + d0) * d1" + " - d2" * (count > 2)
    op = ckgen.Gemm(a, b, scale_a=of_a, scale_b=of_b, epilogue=text, d=d, out_dtype="f32", device="emu:gfx942")
    assert all(("sa1x128" in name) == (count > 2) for name in op.list_impls())
    assert np.array_equal(op.run(), np.maximum(scaled(a, of_a) @ scaled(b, of_b) + d[0], 0) * d[1] - sum(d[2:]))


@pytest.mark.parametrize("shape", [(1, N), (3, N)])
def test_b2_has_the_second_of_a_pair_or_the_only_one(device, shape):
    (a, b), b2 = operands(device), integers((K, N), fp8_of(device), "C", seed=1)
    first, second = powers(shape), powers(shape, seed=1)
    for given, of_b2 in (((first, second), second), (first, first), ((first, second[:1, :1]), second[:1, :1])):
        c = ckgen.gemm(a, b, b2=b2, scale_b=given, epilogue="acc - acc2", out_dtype="f32", device=device)
        assert np.array_equal(c, scaled(a, None) @ (scaled(b, first) - scaled(b2, of_b2)))


@pytest.mark.parametrize("blocks", [1, 3])
def test_batches_vectors_and_strides(blocks):
    a, b = operands("emu:gfx942", (2, 3))
    of_a, of_b = powers((2, 1, blocks, M)).swapaxes(2, 3)[..., ::-1, :], powers((3, blocks, 2 * N))[..., ::2]

    def product(*factors, **scales):
        return ckgen.gemm(*factors, **scales, out_dtype="f32", device="emu:gfx942")

    left, right = scaled(a, of_a), scaled(b, of_b[0])
    assert np.array_equal(product(a, b, scale_a=of_a, scale_b=of_b), left @ scaled(b, of_b))
    assert np.array_equal(product(a[0, 0, 0], b, scale_a=of_a[0, 0, 0], scale_b=of_b[0]), left[0, 0, 0] @ right)
    assert np.array_equal(product(a, b[:, 0], scale_a=of_a, scale_b=of_b[0, :, 0]), left @ right[:, 0])


@pytest.mark.parametrize("shapes", [((M, 1), (3, 1, N)), ((M, 3), (3, 3, 2))])
def test_a_gathered_row_brings_its_scale_and_a_group_has_its_own(device, shapes):
    a, b, (of_a, of_b) = operands(device)[0], integers((3, K, N), fp8_of(device), "C"), map(powers, shapes)
    gather, scatter, experts = np.int32([8, 0, 3, 3, 7]), np.int32([4, 2, 0, 1, 3]), [0, 0, 2, 2, 2]
    options = {"scale_a": of_a, "scale_b": of_b, "gather": gather, "scatter": scatter}
    c = ckgen.grouped_gemm(a, b, np.int32([2, 2, 5]), **options, out_dtype="f32", device=device)
    assert np.array_equal(c[scatter], np.einsum("mk,mkn->mn", scaled(a, of_a)[gather], scaled(b, of_b)[experts]))


def test_tf32_is_allowed_where_the_main_loop_scales(device):
    a, b, scale = integers((M, K), "f32"), integers((K, N), "f32", "C"), powers((M, 3))
    assert np.array_equal(ckgen.gemm(a, b, scale_a=scale, tf32=True, device=device), scaled(a, scale) @ b)


def test_a_scaled_i8_product_is_bf16():
    a, b = full((2, 16), 3, "i8"), full((16, 8), 1, "i8")
    c = ckgen.gemm(a, b, scale_a=np.float32([1 / 32]), device="emu:gfx942")
    assert c.dtype.name == "bfloat16" and (c == 1.5).all()


def test_no_product_reads_no_scale():
    (a, b), nan = operands("emu:gfx942"), np.float32([np.nan])
    assert not ckgen.gemm(a, b, scale_a=nan, alpha=0, out_dtype="f32", device="emu:gfx942").any()
    assert not ckgen.gemm(a[:, :0], b[:0], scale_a=nan, out_dtype="f32", device="emu:gfx942").any()


@pytest.mark.parametrize("target", ["gfx950", "sm90a"])
def test_mx_scales_span_their_whole_range(target):
    a, b = full((3, 40), 1, "f8e4m3"), full((40, 2), 1, "f8e4m3", "C")
    of_a, of_b = np.uint8([[0, 254], [1, 253], [0, 255]]), np.uint8([[254, 250], [0, 3]])
    c = ckgen.gemm(a, b, scale_a=of_a, scale_b=of_b, out_dtype="f32", device=f"emu:{target}")
    assert np.array_equal(c, [[32 + 8, 2 + 64], [64 + 4, 4 + 32], [np.nan, np.nan]], equal_nan=True)


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ({"scale_a": powers((M,))}, r"float32 of shape \(1, 1\), \(9, 1\) or \(9, 3\); or e8m0, .* \(9, 9\)"),
        ({"scale_a": powers((3, M))}, "scale_a is float32 of shape"),
        ({"scale_b": powers((2, 3))}, r"\(1, 136\), \(3, 2\) or \(3, 136\); or e8m0, .* \(9, 136\)"),
        ({"scale_b": powers((1, N)).astype(np.float64)}, "scale_b is float64"),
        ({"scale_a": np.ones((M, 3), np.uint8)}, "scale_a is uint8"),
        ({"scale_a": powers((M, 9))}, "scale_a is float32 of shape"),
        ({"scale_a": powers((2, M, 1))}, "scale_a is float32 of shape"),
        ({"scale_a": 0.5}, "scale_a is a number"),
        ({"scale_a": [1.0]}, "scale_a is a list"),
        ({"scale_b": (powers((1, N)),) * 2}, "scale_b is a tuple of 2"),
    ],
)
def test_a_wrong_scale_is_refused_with_the_shapes_that_would_do(scales, message):
    with pytest.raises(ckgen.Error, match=message):
        ckgen.Gemm(*operands("emu:gfx942"), **scales, device="emu:gfx942")


def test_what_takes_no_scales_says_so():
    (a, b), options = operands("emu:gfx942"), {"scale_a": powers((M, 3)), "device": "emu:gfx942"}
    with pytest.raises(ckgen.Unsupported, match="f64, which takes no scales"):
        ckgen.gemm(a.astype(float), b.astype(float), **options)
    with pytest.raises(ckgen.Unsupported, match="With groups along k"):
        ckgen.grouped_gemm(a, b, np.int32([K]), **options)
    with pytest.raises(ckgen.Unsupported, match="A list of problems takes no scale_a"):
        ckgen.grouped_gemm([a], [b], None, **options)
    with pytest.raises(ckgen.Unsupported, match="a list of problems takes one type"):
        ckgen.grouped_gemm([a.astype(np.float16)], [b], None, device="emu:gfx942")
    with pytest.raises(ckgen.Error, match="three with the groups first"):
        ckgen.grouped_gemm(a, b[None], np.int32([M]), scale_a=powers((1, 1, 1, 1)), device="emu:gfx942")


def test_c_may_not_overlap_a_scale():
    c = np.ones((M, N), np.float32)
    with pytest.raises(ckgen.Error, match="c overlaps scale_a"):
        ckgen.gemm(*operands("emu:gfx942"), c, scale_a=c[:, :3], device="emu:gfx942")


def test_a_warm_call_takes_new_scales(torch):
    a, b = torch.ones(M, K, dtype=torch.int8), torch.ones(N, K, dtype=torch.int8).T
    for shape in ((M, 1), (M, 3)):
        for value in (1, 2, 4):
            scale = torch.full(shape, float(value))
            assert (ckgen.gemm(a, b, scale_a=scale, out_dtype="f32") == value * K).all()
