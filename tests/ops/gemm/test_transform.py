"""Element-wise operations on A and B: in a spec, and which calls get them."""

from functools import partial
from itertools import product

import numpy as np
import pytest

import ckgen
from ckgen.dispatch.call_log import gemm_entry
from ckgen.dispatch.operation import parts_of
from ckgen.errors import Error, SpecError, Unsupported
from ckgen.spec.catalogue import expand_spec, load_catalogue
from ckgen.workloads import read_workload
from tests.support import write_spec

TRANSFORM = '{a: "relu(a)", b: "2 * b + 1"}'
A, B = np.random.default_rng(0).integers(-3, 4, (2, 19, 19)).astype(np.float16)
B, DEVICE = B.T, "emu:gfx942"
EXPECTED = np.maximum(A, 0) @ (2 * B + 1)


def instances(folder, **fields):
    return load_catalogue([write_spec(folder, **fields)]).instances


def chooser_of(*arrays, **keywords):
    return parts_of(ckgen.Gemm(*arrays, device=DEVICE, **keywords))[0].chooser


def test_a_transform_is_in_the_name_the_spec_and_the_key(tmp_path):
    found = instances(tmp_path, transform='[none, {a: a}, {a: ["relu(a)", "-a"]}, {a: " RELU( a )"}, {b: "relu(b)"}]')
    assert found[0] == instances(tmp_path)[0]
    assert len(found) == len({each.name for each in found}) == 4
    assert len({chooser_of(A, B, specs=each).key for each in found}) == 4
    assert all(expand_spec(each.as_spec()).instances == [each] for each in found)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"transform": "relu(a)"}, "is not a map"),
        ({"transform": '{a: "relu(b)"}'}, "'b' is not an operand"),
        ({"transform": '{b: "b + d0"}'}, "'d0' is not an operand"),
        ({"transform": '{c: "c"}'}, "unknown key 'c'"),
        ({"transform": '{a: "a, a"}'}, "2 outputs; the most is 1"),
        ({"transform": "{a: max(a, 1)}"}, "Quote it"),
        ({"epilogue": "acc + a"}, "'a' is not an operand"),
        ({"pipeline": "multistage"}, "multistage does not take a transform. Use staged"),
        ({"scales": "{b: 1x128}"}, "does not go with scales. Use none"),
        ({"dtype": "{a: f16, b: i8}"}, "does not go with an a of f16 with a b of i8"),
    ],
    ids=str,
)
def test_a_spec_is_refused_with_its_line_and_a_remedy(tmp_path, fields, words):
    with pytest.raises(SpecError, match=r"spec\.yaml:\d") as refusal:
        instances(tmp_path, **({"transform": TRANSFORM} | fields))
    assert words in str(refusal.value)


@pytest.mark.parametrize("order", "CF")
def test_each_operand_keeps_its_own_whatever_the_order_of_c(tmp_path, order):
    specs = write_spec(tmp_path, transform=TRANSFORM, layout="[RCR, RCC]")
    c = np.zeros((19, 19), np.float16, order)
    call = ckgen.Gemm(A, B, c, specs=specs, device=DEVICE)
    assert ("_rcr_" if order == "C" else "_rcc_") in call.list_impls()[0] and len(call.list_impls()) == 2
    for name in call.list_impls():
        c[...] = 0
        call.select_impl(name)
        np.testing.assert_array_equal(call.run(), EXPECTED)


def test_a_grouped_call_gets_a_form_with_the_transform(tmp_path):
    specs, ends = write_spec(tmp_path, transform=TRANSFORM), np.int32([5, 19])
    result = ckgen.grouped_gemm(A, np.broadcast_to(B, (2, 19, 19)), ends, specs=specs, device=DEVICE)
    np.testing.assert_array_equal(result, EXPECTED)


def test_the_name_that_a_grouped_call_refuses_gives_its_transform_as_impl(tmp_path):
    operands = A, np.broadcast_to(B, (2, 19, 19)), np.int32([5, 19])
    keywords = {"specs": write_spec(tmp_path, transform=f"[none, {TRANSFORM}]"), "device": DEVICE}
    [(name, reason)] = ckgen.GroupedGemm(*operands, **keywords).refusals().items()
    assert "Name it as impl" in reason
    np.testing.assert_array_equal(ckgen.grouped_gemm(*operands, impl=name, **keywords), EXPECTED)


@pytest.mark.parametrize("form", ["grouped", "scaled"])
def test_the_name_of_a_derived_form_keeps_the_epilogue_of_its_spec(tmp_path, form):
    a, b = np.ones((8, 256), np.float16), np.ones((2, 8, 256), np.float16).swapaxes(1, 2)
    keywords = {"specs": write_spec(tmp_path, epilogue="relu(acc)"), "device": DEVICE}
    if form == "grouped":
        plan = partial(ckgen.GroupedGemm, a, b, np.int32([3, 8]), **keywords)
    else:
        plan = partial(ckgen.Gemm, a, b[0], scale_a=np.ones((8, 2), np.float32), **keywords)
    [name] = plan().list_impls()
    assert "_relu_" in name and plan(impl=name).explain() == f"{name} was asked for by name."


@pytest.mark.parametrize(
    "fields",
    [{"pipeline": "skinny", "layout": "CRC"}, {"layout": "CRC", "scheduler": "persistent"}],
    ids=["skinny", "staged"],
)
def test_poles_in_both_operands_meet_no_padding_at_any_size_split_or_order_of_c(tmp_path, fields):
    specs = write_spec(tmp_path, transform='{a: "2 / a", b: "4 / abs(b) - 1"}', **fields)
    random = np.random.default_rng(1)
    for k, split_k, order in product((1, 8, 33, 100), (1, 3), "CF"):
        m, n = random.choice([1, 2, 17, 33], 2)
        a, b = (random.choice(np.float16([-2, -1, 1, 2]), (k, side)) for side in (m, n))
        c = ckgen.gemm(a.T, b, np.empty((m, n), np.float16, order), split_k=split_k, specs=specs, device=DEVICE)
        np.testing.assert_array_equal(c, (2 / a.T) @ (4 / abs(b) - 1))


def test_a_call_gets_a_transform_only_where_there_is_no_doubt(tmp_path):
    plain, relu, negated = instances(tmp_path, transform='[none, {a: "relu(a)"}, {a: "-a"}]')
    mixed = ckgen.Gemm(A, B, specs=[relu, plain], device=DEVICE)
    assert mixed.list_impls() == [plain.name] and "transform is none" in mixed.refusals()[relu.name]
    assert chooser_of(A, B, specs=[plain, relu], impl=relu.name).selected.instance == relu
    with pytest.raises(Error, match="several transforms"):
        chooser_of(A, B, specs=[relu, negated])
    with pytest.raises(Unsupported, match="transform is none"):
        ckgen.gemm(A, B, specs=[relu, *instances(tmp_path, dtype="f32")], device=DEVICE)
    with pytest.raises(Unsupported, match="does not go with scales"):
        chooser_of(A, B, specs=relu, scale_a=np.float32([2]))


def test_the_log_shows_the_transform_and_no_plain_problem_is_read_from_it(tmp_path):
    chooser = chooser_of(A, B, specs=write_spec(tmp_path, transform=TRANSFORM))
    remark = gemm_entry(chooser.selected.instance, chooser.call).remark
    assert remark == "epilogue acc; transform_a 2 * b + 1; transform_b relu(a)"
    line = "./rocblas-bench -f gemm -r f16_r --transposeA T --transposeB N -n 8 -k 8 -m"
    (tmp_path / "log").write_text(f"{line} 8 # {remark}\n{line} 4\n")
    assert [problem.n for problem in read_workload([tmp_path / "log"]).counts] == [4]
