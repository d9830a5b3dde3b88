"""Holds the table of docs/features.md to what calls do. Each is planned or traced, and no kernel is built."""

import inspect
import re
from itertools import combinations

import numpy as np
import pytest

import ckgen
from ckgen.dispatch.operation import parts_of
from ckgen.export.selection import WantedTypes, select
from ckgen.export.source import library_source
from ckgen.export.tuned import read_winners
from ckgen.hardware.targets import TARGETS
from ckgen.runtime.registry import open_device
from ckgen.tuning.adapters import adapter_of
from ckgen.workloads import read_workload
from tests.support import ROOT

GROUPED, SCALES, PACKED, GATE, SPLIT, TUNING, EXPORT, GRADIENTS = FEATURES = (
    *("Grouped", "Scales", "Packed weights", "Gate", "Split-K"),
    *("Tuning", "Export", "Gradients"),
)
M, N, K, GROUPS = 5, 24, 1024, 3
ENDS, SWIGLU = np.int32([2, 2, M]), "silu(acc) * acc2"
DEVICES = "emu:gfx942", "emu:sm90a"


def read_table():
    lines = (ROOT / "docs/features.md").read_text().splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|"))
    return {
        (re.match(r"\[(.*)\]", row[0])[1], column): cell.split()[0]
        for row in rows
        for column, cell in zip(header[1:], row[1:], strict=True)
        if cell
    }


TABLE = read_table()


def working(*last):
    return [pair for pair, cell in TABLE.items() if cell != "No" and pair[1] in last]


def arguments_of(features, convert=lambda array: array):
    """Of a call that has these."""
    experts = (GROUPS,) * (GROUPED in features)

    def ones(*shape, dtype=np.float16):
        return convert(np.ones(shape, dtype))

    def weights():
        if PACKED not in features:
            return ones(*experts, N, K).swapaxes(-1, -2)
        q, scales = ones(*experts, N, K // 8, dtype=np.int32), ones(*experts, N, K // 128)
        return ckgen.pack_weights(q, scales, format="compressed-tensors")

    own = {
        GROUPED: {"offsets": convert(ENDS)},
        SCALES: {"scale_a": ones(M, K // 128, dtype=np.float32)},
        GATE: {"b2": weights(), "epilogue": SWIGLU},
        SPLIT: {"split_k": 2},
    }
    return {"a": ones(M, K), "b": weights()} | {
        key: each for name in features for key, each in own.get(name, {}).items()
    }


def chooser_of(features, device=DEVICES[0], **changes):
    kind = ckgen.GroupedGemm if GROUPED in features else ckgen.Gemm
    return parts_of(kind(**arguments_of(features) | changes, device=device))[0].chooser


def features_of(plan):
    instance = plan.instance
    has = {
        GROUPED: instance.signature.grouping,
        SCALES: "a" in instance.types.scales.as_spec(),
        PACKED: instance.types.b.name == "u4",
        GATE: instance.products == 2,
        SPLIT: plan.split_k == 2,
    }
    return {name for name, is_there in has.items() if is_there}


def test_the_table_has_every_pair_once():
    assert list(TABLE) == list(combinations(FEATURES, 2))
    assert set(TABLE.values()) == {"Yes", "Partly", "No"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pair", working(SCALES, PACKED, GATE, SPLIT), ids=" x ".join)
def test_a_call_is_planned_with_both(pair, device):
    assert features_of(chooser_of(pair, device).selected) >= set(pair)


@pytest.mark.parametrize("pair", working(TUNING), ids=" x ".join)
def test_a_tables_row_is_tuned_under_the_key_of_the_call(tmp_path, pair):
    columns = {"m": M, "n": N, "k": K, "dtype": "f16"} | {
        GROUPED: {"experts": GROUPS},
        SCALES: {"scale_a": "1x128"},
        PACKED: {"b_type": "u4"},
        GATE: {"epilogue": SWIGLU},
        SPLIT: {},  # the tuner tries the counts itself
    }[pair[0]]
    (path := tmp_path / "row.csv").write_text(f"{','.join(columns)}\n{','.join(map(str, columns.values()))}\n")
    [problem] = read_workload([path]).counts
    assert adapter_of(problem).dispatch(open_device(DEVICES[0]))[0].chooser.key == chooser_of(pair).key


@pytest.mark.parametrize("pair", working(EXPORT), ids=" x ".join)
def test_an_export_holds_the_instance_of_the_call(pair):
    if pair[0] in (SPLIT, TUNING):
        targets = [TARGETS["sm90a"]]
        winners = read_winners(ROOT / "tests/released/tuning-h100.json", targets)
        winner = next(each for each in winners if (each.split_k > 1) == (pair[0] == SPLIT))
        source = library_source(select(targets, [], [winner], WantedTypes(), has_fallbacks=False))
        assert f'"{winner.problem}", "{winner.gpu}", 0, {winner.split_k}' in source
    else:
        instance = chooser_of(pair).selected.instance
        selection = select([instance.target], [instance], [], WantedTypes(), has_fallbacks=False)
        assert selection.instances == [instance] and instance.name in library_source(selection)


@pytest.fixture
def traced(torch):
    """Calls the custom op on tensors that have no values. `use` gets it as a function of one argument."""
    from torch._subclasses import FakeTensorMode

    import ckgen.torch

    def call(features, name, use):
        op = ckgen.torch.grouped_gemm if GROUPED in features else ckgen.torch.gemm
        arguments = arguments_of(features, torch.from_numpy)
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            arguments = {
                key: mode.from_tensor(each) if torch.is_tensor(each) else each for key, each in arguments.items()
            }
            return use(lambda each: op(**arguments | {name: each}), arguments[name])

    return call


# Tuning is left out: a backward pass's products are ordinary calls, and logging them takes kernels.
@pytest.mark.parametrize("pair", [each for each in working(GRADIENTS) if TUNING not in each], ids=" x ".join)
def test_a_backward_pass_reaches_the_arguments(torch, traced, pair):
    def has_gradient(function, tensor):
        [gradient] = torch.autograd.grad(function(tensor.requires_grad_()).sum(), tensor)
        return gradient.shape == tensor.shape

    for name in {GROUPED: ["a", "b"], GATE: ["a", "b", "b2"]}.get(pair[0], ["a"]):
        assert traced(pair, name, has_gradient)


DENSE, LIST = arguments_of([]), {name: [each] for name, each in arguments_of([]).items()} | {"offsets": None}
PACKED_B = arguments_of([PACKED])["b"]
REFUSALS = [
    ((GROUPED, SCALES), {"b": DENSE["b"]}, "groups along k, only the epilogue can apply scales"),
    ((GROUPED, SCALES), LIST, "list of problems takes no scale_a"),
    ((GROUPED, PACKED), {"b": PACKED_B}, "groups along k"),
    ((GROUPED, PACKED), LIST | {"b": [PACKED_B]}, "list of problems takes no .* packed weights"),
    ((GROUPED, SPLIT), {}, "split_k is 2, and a grouped product does not split K"),
    ((GROUPED, SPLIT), LIST, "split_k is 2, and a grouped product does not split K"),
    ((SCALES, PACKED), {"scale_b": np.ones((1, N), np.float32)}, "scale_b is given, and packed weights have"),
    ((PACKED, GATE), {"b2": DENSE["b"]}, "Of b and b2, only one is packed"),
]


@pytest.mark.parametrize(("pair", "changes", "cause"), REFUSALS, ids=[" x ".join(each[0]) for each in REFUSALS])
def test_a_refusal_names_its_cause(pair, changes, cause):
    with pytest.raises(ckgen.Error, match=cause):
        chooser_of(pair, **changes)


def test_a_derivative_of_scales_is_refused_by_name(torch, traced):
    """A tangent raises at once, and a gradient only when its kernels run."""
    with pytest.raises(ckgen.Unsupported, match="scale_a"):
        traced([SCALES], "scale_a", lambda function, tensor: torch.func.jvp(function, (tensor,), (tensor,)))


def test_the_custom_ops_have_no_split_k(torch):
    import ckgen.torch

    assert not any("split_k" in inspect.signature(op).parameters for op in (ckgen.torch.gemm, ckgen.torch.grouped_gemm))


def test_the_table_says_yes_exactly_where_nothing_is_refused_or_lacking():
    # What has no argument or function cannot be asked for, and so has no refusal.
    lacking = {(GROUPED, TUNING), (GROUPED, EXPORT), (PACKED, GRADIENTS), (SPLIT, GRADIENTS), (EXPORT, GRADIENTS)}
    refused = {(SCALES, GRADIENTS), *(pair for pair, _, _ in REFUSALS)}
    assert {pair for pair, cell in TABLE.items() if cell != "Yes"} == refused | lacking
