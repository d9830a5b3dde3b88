"""Inputs of the kinds that broke other libraries, on every instance that accepts them."""

from itertools import product

import numpy as np
import pytest

import ckgen
from ckgen.arrays.views import Form, View
from ckgen.hardware.dtypes import DTYPES
from ckgen.runtime.registry import open_device
from tests.ops.gemm.harness import (
    LAYOUTS,
    assert_gives,
    full,
    integers,
    naturals,
    product_of,
    restrided,
    results,
    shipped,
)

FLOATS = ["f16", "bf16", "f32", "f64"]
TYPES = [*FLOATS, "i8"]


def output(shape, dtype, order="R", value=77):
    return full(shape, value, DTYPES[dtype].default_output.name, order)


def on_device(value):
    return np.array([value], np.float32)


@pytest.mark.parametrize("dtype", FLOATS)
def test_beta_zero_never_reads_c(device, dtype):
    problems = [(2, 2, None), (33, 2, None), (128, 64, None), (33, 256, 2)]
    for (side, k, split_k), beta in product(problems, [0, -0.0, on_device(-0.0)]):
        a, b = full((3, side, k), 1, dtype), full((3, k, side), 1, dtype)
        assert_gives(k, device, a, b, full((3, side, side), np.nan, dtype), beta=beta, split_k=split_k)


@pytest.mark.parametrize("dtype", FLOATS)
def test_alpha_zero_never_reads_a_or_b(device, dtype):
    problems = [(2, 2, None), (128, 64, None), (33, 256, 2)]
    for (side, k, split_k), alpha in product(problems, [0, -0.0, on_device(0)]):
        a, b = full((side, k), np.nan, dtype), full((k, side), np.inf, dtype)
        assert_gives(6, device, a, b, full((side, side), 3, dtype), alpha=alpha, beta=2, split_k=split_k)


def test_alpha_and_beta_both_zero_clear_c(device):
    a = full((9, 9), np.nan, "f32")
    assert_gives(0, device, a, a, a.copy(), alpha=0, beta=0)


@pytest.mark.parametrize("type_name", ["float16", "bfloat16", "float32", "float64", "int32"])
def test_scalars_on_the_device_may_have_any_type(device, type_name):
    a, b, c = integers((9, 16), "f16"), integers((16, 24), "f16"), integers((9, 24), "f16")
    alpha, beta = np.array(-2).astype(type_name), np.array([[3]]).astype(type_name)
    assert_gives(-2 * product_of(a, b) + 3 * c, device, a, b, c, alpha=alpha, beta=beta)


@pytest.mark.parametrize("dtype", TYPES)
def test_k_zero_still_scales_c(device, dtype):
    a, b = full((5, 0), 0, dtype), full((0, 7), 0, dtype)
    for options in [{}, {"split_k": 4}, {"alpha": np.inf}, {"alpha": on_device(np.nan)}]:
        assert_gives(2, device, a, b, output((5, 7), dtype, value=4), beta=0.5, **options)


def test_k_zero_still_applies_the_epilogue(device):
    a, b, c = full((5, 0), 0, "f16"), full((0, 7), 0, "f16"), full((5, 7), np.nan, "f16")
    assert_gives(1.5, device, a, b, c, epilogue="acc + d0", d=[full((7,), 1.5, "f16")])


@pytest.mark.parametrize(("batch", "m", "n"), [(0, 5, 7), (2, 0, 7), (2, 5, 0)])
def test_an_empty_output_is_left_alone(device, batch, m, n):
    a, b = full((batch, m, 8), 1, "f16"), full((batch, 8, n), 1, "f16")
    assert_gives(0, device, a, b, output((batch, m, n), "f16"))
    assert ckgen.gemm(a, b, device=device.name).shape == (batch, m, n)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tail_of_k_is_added(device, layout):
    for dtype in ("f16", "f32", "i8"):
        a, b = full((128, 133), 1, dtype, layout[0]), full((133, 128), 1, dtype, layout[1])
        assert_gives(133, device, a, b, output((128, 128), dtype, layout[2]))


@pytest.mark.parametrize("layout", ["RRR", "RCR", "CRR", "CCR"])
def test_sizes_below_a_vector_are_exact(device, layout):
    for size in range(1, 8):
        for m, n, k in {(size, 7, 8), (5, size, 8), (5, 7, size), (size, size, size)}:
            a, b = integers((2, m, k), "f16", layout[0]), integers((2, k, n), "f16", layout[1], seed=1)
            assert_gives(product_of(a, b), device, a, b, output((2, m, n), "f16"))


@pytest.mark.parametrize(("layout", "side"), [("RRR", 64), ("CCR", 64), ("RCC", 128)])
@pytest.mark.parametrize("moved", ["a", "b", "c", "bias"])
def test_one_misaligned_pointer_is_exact(device, layout, side, moved):
    arrays = {name: integers((side, side), "f16", layout[index], seed=index) for index, name in enumerate("abc")}
    arrays["bias"] = integers((side,), "f16")
    a, b, c, bias = (
        restrided(array, [stride // 2 for stride in array.strides], skew=name == moved)
        for name, array in arrays.items()
    )
    assert_gives(product_of(a, b) + c + bias, device, a, b, c, beta=1, epilogue="acc + d0", d=[bias])
    assert_gives(product_of(a, b), device, a, b, c)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("side", [8, 64])
def test_misaligned_later_batches_are_exact(device, dtype, side):
    shape = 3, side, side
    for inner in [(side, 1), (1, side)]:
        values = integers(shape, dtype), integers(shape, dtype, seed=1), output(shape, dtype)
        a, b, c = (restrided(each, (side * side + 1, *inner)) for each in values)
        assert_gives(product_of(a, b), device, a, b, c)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_broadcast_input_is_exact(device, layout):
    a, b = integers((2, 24, 16), "f16", layout[0]), integers((2, 16, 40), "f16", layout[1])
    c = output((2, 24, 40), "f16", layout[2])
    for one_a, one_b in [(a, np.broadcast_to(b[:1], b.shape)), (a, b[0]), (a[:1], b), (a[0], b[0])]:
        assert_gives(product_of(one_a, one_b), device, one_a, one_b, c)


def test_interleaved_and_overlapping_operands_are_exact(device):
    heads = integers((24, 3, 2, 16), "f16").transpose(2, 1, 0, 3)
    queries, keys = heads[0], heads[1].swapaxes(1, 2)
    windows = np.lib.stride_tricks.sliding_window_view(integers((39,), "f16"), 16)
    c = output((24, 3, 24), "f16").swapaxes(0, 1)
    for a in (queries, windows, queries[::-1, ::-1]):
        assert_gives(product_of(a, keys), device, a, keys, c)


class Spread:
    """Rows that lie gigabytes apart on a device. What is between them is never touched, so it costs no time."""

    def __init__(self, device, values, strides):
        form = Form(values.dtype.name, values.shape, strides, device.name, 0)
        size = form.reach()[1]
        buffer = device.mirror(np.zeros(size, np.uint8)) if device.is_emulated else device.allocate(size)
        self.device, self.view = device, View(buffer.address, form, buffer)
        self.move(device.upload, values)

    def move(self, copy, values):
        for index in np.ndindex(values.shape[:-1]):
            offset = int(np.dot(index, self.view.form.strides[:-1])) * values.itemsize
            copy(self.view.address + offset, values[index].view(np.uint8))
        return values

    def transposed(self):
        form = self.view.form
        shape, strides = ((batch, columns, rows) for batch, rows, columns in (form.shape, form.strides))
        return self.view._replace(form=form._replace(shape=shape, strides=strides))


@pytest.mark.parametrize("spread", ["a", "b", "c"])
@pytest.mark.parametrize(
    ("dtype", "batch", "side", "strides"),
    [("i8", 3, 16, (2**31 + 16, 16, 1)), ("bf16", 1, 33, (0, 2**26, 1)), ("bf16", 1, 40, (0, 2**26, 1))],
    ids=["batches", "rows", "aligned rows"],
)
def test_offsets_have_64_bits(device, dtype, batch, side, strides, spread):
    shape = batch, side, side
    values = {"a": naturals(shape, dtype), "b": naturals(shape, dtype, seed=1), "c": output(shape, dtype)}
    # Counted so that every type spans the same bytes.
    far = (strides[0] // values[spread].itemsize, *strides[1:])
    a, b, c = (Spread(device, each, far if name == spread else (side * side, side, 1)) for name, each in values.items())
    straight = a.view, b.view, product_of(values["a"], values["b"])
    turned = a.transposed(), b.transposed(), product_of(values["b"], values["a"]).swapaxes(1, 2)
    for a_view, b_view, expected in (straight, turned):
        op = ckgen.Gemm(a_view, b_view, c.view)
        assert op.list_impls()
        for name in op.list_impls():
            c.move(device.upload, values["c"])
            op.select_impl(name)
            op.run()
            result = c.move(device.download, np.empty_like(values["c"]))
            assert np.array_equal(result, expected.astype(result.dtype)), name


def numbered_identities(batch):
    a = np.arange(batch, dtype=np.float32)[:, None, None] * np.eye(2, dtype=np.float32)
    return a, np.eye(2, dtype=np.float32)


def test_a_batch_may_pass_65535(tmp_path):
    # The smallest block there is, since the emulator runs them one after another.
    spec = tmp_path / "small.yaml"
    spec.write_text("{op: gemm, dtype: f32, layout: RRR, tile: 4x8x4, instruction: fma, target: gfx1100}")
    a, b = numbered_identities(65_537)
    assert np.array_equal(ckgen.gemm(a, b, specs=spec, device="emu:gfx1100"), a)


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [65_537, 2**20 + 3])
def test_a_batch_may_pass_a_grid_axis(gpu, batch):
    a, b = numbered_identities(batch)
    assert_gives(a, open_device(gpu), a, b, full(a.shape, np.nan, "f32"))


@pytest.mark.parametrize(("dtype", "large"), [("bf16", 256), ("f16", 2048), ("f64", 2**40)])
def test_split_k_keeps_partial_sums_in_the_accumulator_type(device, dtype, large):
    for k in (128, 512):
        row = np.zeros(k)
        row[[0, 1, k // 2]] = large, 1, -large
        a, b = full((16, k), row, dtype), full((k, 16), 1, dtype)
        assert_gives(1, device, a, b, output((16, 16), dtype), split_k=2)


def test_split_k_keeps_integer_sums_exact(device):
    a, b = full((16, 4099), 127, "i8"), full((4099, 16), 127, "i8", "C")
    assert_gives(4099 * 127 * 127, device, a, b, output((16, 16), "i8"), split_k=3)


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_split_k_gives_the_same_bits_every_time(device, dtype):
    normal = np.random.default_rng(0).standard_normal
    k = 1024 if device.is_emulated else 4096
    a, b = full((16, k), normal((16, k)), dtype), full((k, 64), normal((k, 64)), dtype)
    first, *later = (results(device, a, b, output((16, 64), dtype), split_k=8) for _ in range(3))
    for name, result in first.items():
        np.testing.assert_allclose(result.astype(np.float64), product_of(a, b), rtol=2**-8, atol=0.01, err_msg=name)
        assert all(run[name].tobytes() == result.tobytes() for run in later), name


@pytest.mark.parametrize(
    ("row", "split_k", "expected"), [([2] * 32 + [-1] * 32, 2, 33), ([2] * 256 + [-1] * 256, 2, 257), ([1] * 8, 16, 9)]
)
def test_split_k_applies_the_epilogue_and_beta_once(device, row, split_k, expected):
    a, b, one = full((8, len(row)), row, "f32"), full((len(row), 8), 1, "f32"), full((8, 8), 1, "f32")
    assert_gives(expected, device, a, b, one, epilogue="relu(acc + d0)", d=[one], split_k=split_k)
    assert_gives(expected, device, a, b, one, beta=1, split_k=split_k)


def test_split_k_is_obeyed(device):
    a = full((64, 1024), 1, "f16")
    # Other pipelines may add their splits in shared memory, and need no workspace.
    staged = next(name for name in ckgen.Gemm(a, a.T, device=device.name).list_impls() if "_staged_" in name)
    sizes = [ckgen.Gemm(a, a.T, split_k=count, impl=staged, device=device.name).workspace_size for count in (1, 4)]
    assert sizes == [0, 4 * 64 * 64 * 4]


def test_impl_takes_every_listed_name_that_fits(device):
    for name, instance in shipped(device.target).items():
        if instance.op != "gemm" or instance.types.quantization:
            continue
        dtype, c_type, d_types, *_ = instance.types
        m, n, k = instance.tile
        a, b = full((m, k), 1, dtype.name, instance.layout[0]), full((k, n), 1, dtype.name, instance.layout[1])
        c, d = full((m, n), 0, c_type.name, instance.layout[2]), [full((n,), 1, each.name) for each in d_types]
        op = ckgen.Gemm(a, b, c, d=d, tf32=dtype.name == "tf32", impl=name, device=device.name)
        assert name in op.list_impls()
