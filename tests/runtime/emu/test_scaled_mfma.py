"""gfx950's 16x16x128 instruction. AMD's calculator does not know it, so these layouts are from its published tables."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest

from ckgen.hardware.dtypes import DTYPES
from ckgen.hardware.targets import TARGETS
from tests.runtime.emu.instructions import KERNEL

FP8, BF8, FP4 = 0, 1, 4
TYPES = {FP8: ml_dtypes.float8_e4m3fn, BF8: ml_dtypes.float8_e5m2, FP4: ml_dtypes.float4_e2m1fn}
# The bytes of the scale registers that each pair of formats selects. Every byte comes up, for A and for B.
BYTES = {formats: (index % 4, (index + 1) % 4) for index, formats in enumerate(product(TYPES, TYPES))}
SOURCE = """
template <int FormatA, int FormatB, int ByteA, int ByteB>
void run(char* const (&arrays)[4]) {
  const int lane = lane_index();
  const i32x8 a = ((i32x8*)arrays[0])[lane], b = ((i32x8*)arrays[1])[lane];
  const i32x2 scales = ((i32x2*)arrays[3])[lane];
  auto& acc = ((Native<f32, 4>*)arrays[2])[lane];
  acc = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, acc, FormatA, FormatB, ByteA, scales.at[0], ByteB,
                                                         scales.at[1]);
}
""" + "".join(f"KERNEL(k{a}{b}) {{ run<{a}, {b}, {x}, {y}>(arrays); }}\n" for (a, b), (x, y) in BYTES.items())
ONES = np.full((16, 4), 127)


def in_lanes(lines, format_code):
    """16 lines of 128 as 32 bytes a lane. What fp4 leaves unused is not zero, since it must be ignored."""
    codes = lines.astype(np.float32).astype(TYPES[format_code]).view(np.uint8)
    if format_code != FP4:
        return np.ascontiguousarray(codes.reshape(16, 2, 4, 16).transpose(2, 0, 1, 3)).reshape(64, 32)
    pairs = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(16, 4, 16).swapaxes(0, 1).reshape(64, 16)
    return np.hstack([pairs, np.full_like(pairs, 0x77)])


def from_lanes(acc):
    return acc.reshape(4, 16, 4).swapaxes(1, 2).reshape(16, 16)


@pytest.fixture
def multiply(emulate):
    """c + A·Bᵀ, with a scale for each line and 32 of k. The scale registers' other bytes are NaN."""

    def run(formats, a, b, scales_a=ONES, scales_b=ONES, c=0):
        acc, scales = np.full((64, 4), c, np.float32), np.full((64, 2, 4), 255, np.uint8)
        for operand, each in enumerate((scales_a, scales_b)):
            scales[:, operand, BYTES[formats][operand]] = each.T.reshape(64)
        operands = in_lanes(a, formats[0]), in_lanes(b, formats[1])
        emulate(SOURCE, "k{}{}".format(*formats), *operands, acc, scales, target="gfx950")
        return from_lanes(acc)

    return run


@pytest.mark.parametrize("formats", BYTES, ids=str)
def test_each_scale_applies_to_its_32_of_k_in_every_pair_of_formats(multiply, formats):
    generator = np.random.default_rng(0)
    magnitudes = generator.choice([0, 0.5, 1, 1.5, 2, 3, 4, 6], (2, 16, 128))  # all of fp4's
    operands = magnitudes * generator.choice([-1, 1], magnitudes.shape)
    scales = generator.integers(125, 130, (2, 16, 4))
    a, b = operands * 2.0 ** (scales - 127).repeat(32, axis=2)
    assert np.array_equal(multiply(formats, *operands, *scales, c=3), a @ b.T + 3)


def test_one_product_of_fp8_and_fp4_takes_the_scales_of_known_lanes(emulate):
    """A[5][81] times B[81][3]. A's scale is not in the lane that holds its element."""
    a, b = np.zeros((2, 64, 32), np.uint8)
    acc, scales = np.zeros((64, 4), np.float32), np.full((64, 2, 4), 127, np.uint8)
    a[21, 17], b[35, 8] = 0x40, 0x50  # 2, and 3 in the high nibble
    byte_a, byte_b = BYTES[FP8, FP4]
    scales[37, 0, byte_a], scales[35, 1, byte_b] = 128, 130
    emulate(SOURCE, "k04", a, b, acc, scales, target="gfx950")
    assert acc[19, 1] == np.abs(acc).sum() == 6 * 2 * 8


def test_a_scale_of_255_makes_nan_of_its_whole_line_even_over_zeros(multiply):
    zeros, scales_a, scales_b = np.zeros((16, 128)), ONES.copy(), ONES.copy()
    scales_a[2, 1] = scales_b[7, 3] = 255
    rows, columns = np.indices((16, 16))
    assert np.array_equal(
        np.isnan(multiply((FP4, FP4), zeros, zeros, scales_a, scales_b)), (rows == 2) | (columns == 7)
    )


@pytest.mark.parametrize(("scale_a", "scale_b", "wanted"), [(0, 254, 128), (0, 115, 2.0**-132), (254, 254, np.inf)])
def test_scales_add_as_exponents_and_zero_is_the_smallest(multiply, scale_a, scale_b, wanted):
    ones = np.ones((16, 128))
    assert (multiply((FP8, BF8), ones, ones, np.full((16, 4), scale_a), np.full((16, 4), scale_b)) == wanted).all()


def test_zeros_that_are_loaded_do_not_select_the_unscaled_instruction(emulate):
    ones, acc = in_lanes(np.ones((16, 128)), FP8), np.full((64, 4), 3, np.float32)
    emulate(SOURCE, "k00", ones, ones.copy(), acc, np.zeros((64, 2), np.int32), target="gfx950")
    assert (acc == 3).all()


@pytest.mark.parametrize(("dtype", "format_code"), [("f8e4m3", FP8), ("f8e5m2", BF8)])
def test_the_records_call_it_unscaled(emulate, dtype, format_code):
    [record] = (each for each in TARGETS["gfx950"].instructions_for(DTYPES[dtype]) if each.k == 128)
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 128))
    operands, acc = (in_lanes(a, format_code), in_lanes(b, format_code)), np.zeros((64, 4), np.float32)
    emulate(KERNEL.format(each=record, sum="f32"), record.name, *operands, acc, target="gfx950")
    assert np.array_equal(from_lanes(acc), a @ b.T)
