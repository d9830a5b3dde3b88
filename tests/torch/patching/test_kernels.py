"""Patched models on ckgen's own kernels."""

import copy
import json
import sys
from contextlib import nullcontext

import pytest

import ckgen
from ckgen.dispatch.warm import recording
from ckgen.ops.gemm.api import Caller
from ckgen.ops.gemm.background import BackgroundChooser

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from ckgen.torch import patch, report, tune, wait  # noqa: E402
from ckgen.torch.patching.kernels import kernel_for  # noqa: E402
from tests.torch.patching.models import assert_same, block, both, with_forward, with_gradients  # noqa: E402

SENTENCES = ["A cat sat on the mat.", "A kitten is on a rug.", "Stocks fell."]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_all_ran_on_ckgen(model):
    assert all(layer.is_patched and not layer.notes for layer in report(model).values())


def test_a_warm_model_checks_nothing_again_and_uses_new_values(monkeypatch):
    ours, theirs = both(block())
    for _ in range(2):
        assert_same(ours, theirs, torch.randn(2, 3, 8))
        wait()
    monkeypatch.setattr(Caller, "checked", None)
    for model in (ours, theirs):
        model[0].weight = nn.Parameter(2 * model[0].weight)
    assert_same(ours, theirs, torch.randn(2, 3, 8))
    assert_all_ran_on_ckgen(ours)


def test_inputs_of_any_shape_and_strides_twice():
    ours, theirs = both(block())
    whole = torch.randn(3, 2, 16)
    for x in [whole[..., :8].transpose(0, 1), whole[..., ::2], whole[0, :, 8:], whole[0, 0, ::2], whole[:0, :, :8]] * 2:
        with torch.no_grad():
            torch.testing.assert_close(ours(x), theirs(x))
    for x in (whole[0, 0, :8], whole[:0, :, :8]):
        torch.testing.assert_close(with_gradients(ours, x), with_gradients(theirs, x))
    assert_all_ran_on_ckgen(ours)


def test_a_warm_layer_tells_other_tensors_of_its_shapes_apart():
    ours, theirs = both(nn.Linear(8, 8).requires_grad_(False))
    x, freed = torch.randn(8, 8), torch.randn(9, 8)[1:]
    ours(x), wait(), ours(x), ours(freed)
    for other in [torch.randn(65)[1:].view(8, 8), torch.randn(8, 16)[:, :8], x] * 2:
        torch.testing.assert_close(ours(other), theirs(other))
    assert_all_ran_on_ckgen(ours)
    with pytest.warns(UserWarning, match="negated"):
        torch.testing.assert_close(ours(torch._neg_view(x)), theirs(-x))
    with pytest.raises(RuntimeError, match="dtype"):
        ours(x.int())
    for size in (x.nbytes, 0):  # the first lacks only the bytes of its offset
        freed.untyped_storage().resize_(size)
        with pytest.raises(ckgen.Error, match="freed or shrunk"):
            kernel_for("{0}", (True,)).run((freed, ours.weight, ours.bias))


def test_a_warm_layers_gradient_may_be_a_lazy_negation_sparse_or_a_zero_with_no_memory():
    x, plain, models = torch.randn(6, 8, requires_grad=True), torch.randn(6, 12), both(nn.Linear(8, 12))
    for given in (plain, plain, torch._neg_view(plain), plain.to_sparse(), plain.T.contiguous().T):
        ours, theirs = (each(x) for each in models)
        got = torch.autograd.grad(ours, [x, *models[0].parameters()], given)
        torch.testing.assert_close(got, torch.autograd.grad(theirs, [x, *models[1].parameters()], given.to_dense()))
        wait()
    torch.testing.assert_close(*(torch.autograd.grad(each(x).sgn().sum(), [x, each.weight]) for each in models))


@pytest.mark.parametrize("rows", [(), (0,), (3, 91), (2, 3)])
def test_a_narrow_bias_gradient_is_a_product_that_is_rounded_once(rows):
    layer = patch(nn.Linear(8, 8, dtype=torch.bfloat16))
    x, of_result = torch.ones(*rows, 8).bfloat16(), torch.randint(0, 9, (*rows, 8)).bfloat16()
    layer.weight.requires_grad_(False)
    for _ in range(2):
        with recording() as ran:
            [gradient] = torch.autograd.grad(layer(x), layer.bias, of_result)
        assert torch.equal(gradient, of_result.double().view(-1, 8).sum(0).bfloat16()) and len(ran) == 2


def test_a_capture_makes_no_row_of_ones_that_would_outlive_it(launches, monkeypatch):
    monkeypatch.setattr("ckgen.torch.patching.column_sums.is_capturing", lambda: True)
    layer, x = patch(nn.Linear(8, 8, dtype=torch.float16)), torch.ones(600, 8).half()
    layer(x).sum().backward()
    assert launches == ["acc + d0", "acc"] and layer.bias.grad.tolist() == [600] * 8


def test_a_warm_backward_pass_can_still_be_differentiated_mapped_and_counted():
    def derivatives(layer):
        with FlopCounterMode(display=False) as counter:
            layer(x.clone().requires_grad_()).sin().sum().backward()
        _, first = with_gradients(layer, x, create_graph=True)
        second = torch.autograd.grad(first[0].square().sum(), layer.weight)
        return counter.get_total_flops(), second, torch.autograd.functional.jacobian(layer, x, vectorize=True)

    x, (ours, theirs) = torch.randn(6, 8), both(nn.Linear(8, 12))
    with_gradients(ours, x), wait(), with_gradients(ours, x)
    torch.testing.assert_close(derivatives(ours), derivatives(theirs))


def test_only_deterministic_mode_takes_the_released_choice():
    layer, x = patch(nn.Linear(12, 8)), torch.randn(6, 12)
    try:
        for is_deterministic in (False, True):
            torch.use_deterministic_algorithms(is_deterministic)
            with recording() as ran:
                layer(x)
            assert [isinstance(each.chooser, BackgroundChooser) for each in ran] == [not is_deterministic]
    finally:
        torch.use_deterministic_algorithms(False)


def test_one_call_tunes_each_product_of_inference_and_training_and_changes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CKGEN_DB", str(tmp_path / "tuning.json"))
    model, x = nn.Sequential(nn.Linear(8, 12), nn.GELU(), nn.BatchNorm1d(12), nn.Dropout()), torch.randn(6, 8)
    with pytest.raises(ckgen.Error, match=r"Call ckgen\.torch\.patch"):
        tune(model, x)
    with pytest.raises(ckgen.Error, match="budget is -1"):
        tune(patch(model), x, budget=-1)
    before = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    tune(model, input=x, budget=0)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)
    assert all(each.grad is None for each in model.parameters()) and "[3/3]" in capsys.readouterr().err
    with recording() as ran:
        model(x).sum().backward()
        with torch.no_grad():
            model(x)
    assert ["is tuned for this problem" in each.chooser.explain() for each in ran] == [True] * 3


def test_tuning_restores_a_buffer_that_is_assigned_expanded_or_in_a_child_that_trains():
    def forward(self, x):
        self.mean = self.mean + x.mean(0) * self.scale
        return x

    child = with_forward(forward)
    child.register_buffer("mean", torch.zeros(8))
    child.register_buffer("scale", torch.ones(1).expand(8))
    model = nn.Sequential(child, nn.BatchNorm1d(8))
    model.training = False
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ckgen.Error, match="ran no product"):
        tune(model, torch.randn(6, 8))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_problem_to_tune_has_its_calls_key():
    from ckgen.dispatch.operation import parts_of
    from ckgen.torch.tuning import problem_of
    from ckgen.tuning.adapters.gemm import GemmAdapter

    def matrix(rows, columns, is_turned):
        return torch.ones(columns, rows + 4)[:, :rows].T if is_turned else torch.ones(rows, columns)

    for m, n, k in [(5, 6, 7), (1, 6, 7), (5, 1, 7), (5, 6, 1)]:
        for a, b in [(matrix(m, k, first), matrix(k, n, second)) for first in (0, 1) for second in (0, 1)]:
            gated = {"b2": b, "epilogue": "silu(acc + d0) * acc2, acc + d1", "d": [torch.ones(n), torch.ones(m, 1)]}
            for operation in (ckgen.Gemm(a, b), ckgen.Gemm(a, b, **gated), ckgen.Gemm(torch.stack([a, a]), b)):
                dispatch = parts_of(operation)[0]
                assert (
                    GemmAdapter.of(problem_of(dispatch)).dispatch(dispatch.device)[0].chooser.key
                    == dispatch.chooser.key
                )


def test_real_weights_embed_sentences_as_stock_pytorch_does():
    transformers, name = pytest.importorskip("transformers"), "sentence-transformers/all-MiniLM-L6-v2"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True)
        model = transformers.AutoModel.from_pretrained(name, local_files_only=True)
    except OSError:
        pytest.skip(f"needs `hf download {name}`")
    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt")

    @torch.no_grad()
    def embeddings():
        states = model(**tokens).last_hidden_state * tokens.attention_mask[..., None]
        return nn.functional.normalize(states.sum(1))

    wanted = embeddings()
    patch(model)
    with recording() as ran:
        got = embeddings()
    torch.testing.assert_close(got, wanted)
    assert got[0] @ got[1] > 0.5 > got[0] @ got[2]
    assert_all_ran_on_ckgen(model)
    assert len(report(model)) == 37 and sum(bool(layer.fused) for layer in report(model).values()) == 7
    assert {str(each.chooser.selected.instance.epilogue) for each in ran} == {
        f"{function}(acc + d0)" for function in ("gelu", "tanh")
    } | {"acc + d0"}


def test_the_benchmark_of_models_runs_the_chosen_rows(launches, monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    from benchmarks import models

    chosen = ["--modes", "host", "graph", "training", "--rows", "1x1", "8x384", "--json", str(tmp_path / "rows.json")]
    monkeypatch.setattr(sys, "argv", ["models", "--tiny", *chosen])
    monkeypatch.setattr(models, "recording", lambda: nullcontext(launches))
    models.main()
    rows = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert [(row["mode"], row["model"]) for row in rows] == [
        ("graph", "llama"),
        ("graph", "bert"),
        ("training", "bert"),
    ]
    assert "silu(acc) * acc2" in launches
