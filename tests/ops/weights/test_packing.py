"""Packed weights are the checkpoint's numbers, in the layout that the kernels read."""

import copy
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ckgen
from ckgen.arrays.libraries import view_of
from ckgen.ops.weights import tensors as packing_tensors
from ckgen.ops.weights.packed import parts_of
from ckgen.verify.weights import dequantised
from tests.ops.weights.checkpoints import FORMATS, INTEGER_FORMATS, as_tensor, checkpoint, unpacked

each_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture(params=["numpy", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def moved(request, torch):
    return lambda arrays: [
        each if request.param == "numpy" else as_tensor(torch, each).to(request.param) for each in arrays
    ]


@each_format
def test_every_size_group_and_count_of_experts_keeps_its_numbers(format, moved, monkeypatch):
    monkeypatch.setattr(packing_tensors, "_WEIGHTS_AT_ONCE", 9000)
    sizes = [(256, 24, 128, ()), (200, 131, 128, (2,)), (8, 1, 8, ()), (328, 13, 328, (1,)), (256, 0, 128, ())]
    sizes += [(32, 16, 32, (3,)), (256, 8, 128, (0,))]
    sizes += [(136, 43, 32, ()), (320, 8, 64, (2,))] * (format != "fp8")
    for size in sizes:
        tensors, weights = checkpoint(format, *size)
        for is_fnuz in (False, True):
            assert_array_equal(unpacked(moved(tensors), format, is_fnuz), weights, str(size))


@each_format
def test_k_is_contiguous_in_aligned_lines(format, moved):
    values, scales, packing = parts_of(ckgen.pack_weights(*moved(checkpoint(format, 200, 13)[0]), format=format), False)
    values, scales = view_of(values, "values").form, view_of(scales, "scales").form
    length, pitch = (200, 208) if format == "fp8" else (112, 112)
    assert (values.shape, values.strides, values.skew) == ((length, 13), (1, pitch), 0)
    shape, strides, block = {"mxfp4": ((8, 13), (1, 8), 32), "fp8": ((2, 1), (1, 1), 128)}.get(
        format, ((2, 13), (13, 1), 128)
    )
    assert (scales.shape, scales.strides[0], scales.skew, *packing[1:]) == (shape, strides[0], 0, 200, block)


def test_a_chunk_has_pairs_of_neighbours_in_the_halves_of_its_words():
    q = np.uint32([[0x76543210, 0xFEDCBA98, 0x11111111]])
    values, scales, packing = parts_of(ckgen.pack_weights(q, np.float16([[1]]), format="compressed-tensors"), False)
    assert values[:, 0].view(np.uint32).tolist() == [0x01910180, 0x01B301A2, 0x01D501C4, 0x01F701E6]
    assert (scales.view(np.uint32).item(), packing.k, packing.block) == (0x3F800008, 24, 0)


def test_a_gptq_zero_point_of_0_is_stored_as_15_and_borrows_from_the_next():
    stored = np.uint32([[0x777777 << 8 | 0x6F]])
    weights = unpacked([np.zeros((4, 8), np.int32), np.ones((1, 8), np.float16), stored], "gptq")
    assert weights[0].tolist() == [0] + [-8] * 7


@pytest.mark.parametrize("format", INTEGER_FORMATS)
def test_g_idx_tells_what_the_shapes_cannot(format, moved):
    for k, group in ((203, 64), (192, 128), (13, 13)):
        tensors, weights = checkpoint(format, k, 9, group, (2,))
        for g_idx in (np.arange(k) // group, np.tile(np.arange(k, dtype=np.int32) // group, (2, 1))):
            assert_array_equal(unpacked(moved(tensors), format, g_idx=moved([g_idx])[0]), weights)


def test_an_f32_scale_is_rounded_and_keeps_its_kind(moved):
    given = [0x3F80000F, 0xBF800011, 0x7F7FFFFF, 0x7F800000, 0xFF800000, 0x7F800001, 0x80000000, 0x00000020]
    kept = [0x3F800000, 0xBF800020, 0x7F7FFFE0, 0x7F800000, 0xFF800000, 0x7FC00000, 0x80000000, 0x00000020]
    scales = np.uint32([given]).view(np.float32)
    tensors = moved([np.full((4, 8), 0x44444444, np.int32), scales, np.int32([[0x33333333]])])
    assert_array_equal(unpacked(tensors, "gptq_v2")[0], np.uint32(kept).view(np.float32))
    assert scales.view(np.uint32).tolist() == [given]


@pytest.mark.parametrize(
    ("format", "type_name"), [("awq", "bfloat16"), ("gptq", "float32"), ("fp8", "bfloat16"), ("fp8", "float8_e8m0fnu")]
)
def test_scales_may_have_any_type_that_checkpoints_use(format, type_name, moved):
    (q, scales, *zeros), _ = checkpoint(format)
    scales = np.abs(scales).astype(type_name)
    scales.flat[0] = np.nan
    expected = unpacked([q, scales.astype(np.float32), *zeros], format)
    assert_array_equal(unpacked(moved([q, scales, *zeros]), format), expected)
    assert 0 < np.isnan(expected).mean() < 1


def test_mxfp4_takes_blocks_and_each_librarys_own_types(torch):
    for experts in ((), (3,)):
        (q, scales), weights = checkpoint("mxfp4", 96, 16, experts=experts)
        blocks, e8m0 = q.reshape(*experts, 16, 3, 16), scales.view("float8_e8m0fnu")
        own = [torch.from_numpy(q).view(torch.float4_e2m1fn_x2), as_tensor(torch, e8m0)]
        for tensors in ([blocks, scales], [q.view(np.int8), e8m0], own, [own[0], e8m0]):
            assert_array_equal(unpacked(tensors, "mxfp4"), weights)


@each_format
def test_strided_read_only_arrays_and_parameters_are_taken(format, torch):
    tensors, weights = checkpoint(format, experts=(2,))
    spaced = [np.asfortranarray(np.repeat(each, 2, -1))[..., ::2] for each in tensors]
    parameters = [as_tensor(torch, each) for each in spaced]
    parameters = [torch.nn.Parameter(each, each.is_floating_point()) for each in parameters]
    backwards = [np.broadcast_to(each[..., ::-1].copy()[..., ::-1], each.shape) for each in tensors]
    for given in (spaced, parameters, backwards):
        assert_array_equal(unpacked(given, format), weights)
    parts = parts_of(ckgen.pack_weights(*parameters, format=format), False)
    assert [(type(each), each.requires_grad) for each in parts[:2]] == [(torch.Tensor, False)] * 2


@each_format
def test_the_arguments_are_neither_changed_nor_kept(format):
    tensors, weights = checkpoint(format, 128, 1)
    before, packed = [each.tobytes() for each in tensors], ckgen.pack_weights(*tensors, format=format)
    assert [each.tobytes() for each in tensors] == before
    for each in tensors:
        each[...] = 1
    references = list(map(weakref.ref, tensors))
    del tensors, each
    assert all(reference() is None for reference in references)
    assert_array_equal(dequantised(parts_of(packed, True)), weights)


def test_host_fp8_becomes_fnuz_once_with_every_code_kept():
    q = np.arange(256, dtype=np.uint8).view("float8_e4m3fn")[None]
    packed = ckgen.pack_weights(q, np.float32([[3]]), format="fp8")
    parts = parts_of(packed, True)
    assert parts is parts_of(packed, True) and parts_of(packed, False).values.dtype == q.dtype
    assert (parts.values.dtype.name, parts.packing.stored.name, parts.scales.item()) == (
        "float8_e4m3fnuz",
        "f8e4m3fnuz",
        6,
    )
    assert_array_equal(dequantised(parts), 3 * q.astype(np.float64).T)


@each_format
def test_temporaries_are_a_small_part_of_large_weights(format, monkeypatch):
    monkeypatch.setattr(packing_tensors, "_WEIGHTS_AT_ONCE", 1 << 14)
    tensors, _ = checkpoint(format, 1024, 512)
    ckgen.pack_weights(*checkpoint(format)[0], format=format)
    tracemalloc.start()
    try:
        packed = ckgen.pack_weights(*tensors, format=format)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert packed.shape == (1024, 512) and peak - kept < 6 << 14


def test_a_module_that_holds_them_can_be_copied_but_not_pickled(torch):
    layer = torch.nn.Module()
    layer.weight = ckgen.pack_weights(*checkpoint("awq")[0], format="awq")
    assert copy.deepcopy(layer).weight is copy.copy(layer.weight) is layer.weight
    assert repr(layer.weight) == "PackedWeights(u4, shape=(256, 24))"
    with pytest.raises(ckgen.Error, match="no stored format"):
        pickle.dumps(layer)
