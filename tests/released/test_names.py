"""Every name that a release shipped stays good as `impl`."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import ckgen
from ckgen.dispatch import catalogues
from ckgen.dispatch.operation import parts_of
from ckgen.files import RELEASED_SPECS, SHIPPED_SPECS
from ckgen.hardware.dtypes import DTYPES
from ckgen.spec.catalogue import load_catalogue

# A line stands for the product of its words, each of which lists its alternatives.
RELEASES = {
    path.stem.removeprefix("names-"): [
        words
        for line in path.read_text().splitlines()
        for words in product(*(each.split(",") for each in line.split()))
    ]
    for path in Path(__file__).parent.glob("names-*.txt")
}
RELEASED = RELEASES["0.1.0"]
STAGED = "gemm_f16_rcr_staged_64x64x64_w2x2_s2_mfma16x16x16_gfx942"
A, B = np.ones((16, 32), np.float16), np.ones((24, 32), np.float16).T


def operation(words, **options):
    """A problem that the instance takes."""
    dtype = words[1].split("_")[0]
    square = np.zeros((8, 8), DTYPES[dtype].array_name)
    if words[0] == "trsm":
        return ckgen.Trsm(square, square[:, :1].copy(), **options)
    a, b = (square if order == "r" else square.T for order in words[2][:2])
    return ckgen.Gemm(a, b, tf32=dtype == "tf32", **options)


def test_the_list_is_whole():
    assert len(set(RELEASED)) == 695


@pytest.mark.parametrize("path", sorted(RELEASED_SPECS.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_releases_pins_give_its_names(path):
    assert {each.name for each in load_catalogue([path]).instances} == set(map("_".join, RELEASES[path.stem]))


@pytest.mark.parametrize("is_retired", [False, True])
@pytest.mark.parametrize("target", sorted({words[-1] for words in RELEASED}))
def test_every_released_name_selects_its_instance(stand_in_gpu, retire, target, is_retired):
    device = stand_in_gpu(target).name
    retire(lambda instance: is_retired)
    for words in (words for words in RELEASED if words[-1] == target):
        op = operation(words, impl="_".join(words), device=device)
        assert parts_of(op)[0].chooser.selected.instance.name == "_".join(words)
        assert not (is_retired and op.list_impls())


def test_a_retired_instance_runs_with_the_calls_epilogue_and_is_never_ranked(retire):
    retire(lambda instance: instance.name == STAGED)
    op = ckgen.Gemm(A, B, epilogue="relu(acc + d0)", d=[np.full(24, -2, np.float32)], out_dtype="f32", device="emu")
    op.select_impl(STAGED)
    assert (op.run() == 30).all()
    assert (op.explain(), op.profile().impl) == (f"{STAGED} was asked for by name.", STAGED)
    assert STAGED not in {*op.list_impls(), *op.refusals()}


@pytest.mark.parametrize(
    ("arrays", "options", "reason"),
    [
        ((A, B.copy(order="C")), {}, "refuses this problem"),
        ((A.astype("f"), B.astype("f")), {}, "no instance of these types"),
        ((A, B), {"device": "emu:gfx90a"}, "no instance of these types for gfx90a"),
        ((A, B), {"specs": SHIPPED_SPECS / "gemm/direct.yaml"}, "no instance of these types"),
        (
            (A.astype("f"), B.astype("f")),
            {"impl": "gemm_tf32_f32_rcr_staged_128x128x32_w2x2_s1_mfma16x16x8_gfx942"},
            "Pass tf32=True",
        ),
    ],
)
def test_a_retired_name_is_refused_where_a_shipped_one_would_be(retire, arrays, options, reason):
    retire(lambda instance: True)
    with pytest.raises(ckgen.Unsupported, match=reason):
        ckgen.Gemm(*arrays, **{"impl": STAGED, "device": "emu"} | options)


def test_the_released_specs_are_not_read_for_a_shipped_name(monkeypatch):
    monkeypatch.delattr(catalogues, "_released")
    a = A.astype("f")
    name = ckgen.Gemm(a, a.T, device="emu").list_impls()[-1]
    assert name in ckgen.Gemm(a, a.T, impl=name, device="emu").explain()
