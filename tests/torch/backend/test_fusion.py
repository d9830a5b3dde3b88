"""What the back end's pass fuses and what it leaves. Each graph must compute what the function did."""

import math

import pytest

torch = pytest.importorskip("torch")

from torch._inductor.fx_passes.post_grad import remove_noop_ops  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn.functional import dropout, gelu, hardtanh, layer_norm, leaky_relu, linear, relu, silu  # noqa: E402

from ckgen.torch.backend import products, rewrite  # noqa: E402
from ckgen.torch.backend.op import fused_gemm  # noqa: E402
from tests.torch.backend.harness import Compiled, assert_same, checked, in_pytorch, random, rewritten  # noqa: E402

X, W, BIAS, Y = (2, 5, 7), (6, 7), (6,), (2, 5, 6)


def hand_written_gelu(y):
    return 0.5 * y * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (y + 0.044715 * torch.pow(y, 3.0))))


def in_place(x, w, r):
    y = linear(x, w)
    y.view(10, 6).relu_()
    y += r
    return y


def changes_an_input(x, w, r):
    y = linear(x, w)
    x.mul_(2)
    r.add_(y)
    return linear(x, w * 2) + r


def gate_of_halves(x, w, bias):
    gate, up = linear(x, w, bias).chunk(2, -1)
    return up * silu(gate)


def gate_of_alternate_columns(x, w):
    y = linear(x, w)
    return relu(y[..., ::2]) * y[..., 1::2]


def with_the_value_before(x, w, bias):
    y = linear(x, w, bias)
    return y.sum(), gelu(y)


# Each has a function, the shapes of its inputs, and the epilogues that it comes to.
FUSED = {
    "bias, activation and residual": (
        lambda x, w, b, r: gelu(linear(x, w, b)) + r,
        [X, W, BIAS, Y],
        "gelu(acc + d0) + d1",
    ),
    "hand-written GELU": (lambda x, w: hand_written_gelu(linear(x, w)), [X, W], "gelu_tanh(acc)"),
    "GELU by erf": (lambda a, b: (y := a @ b) * 0.5 * (1 + (y / math.sqrt(2)).erf()), [W, (7, 6)], "gelu(acc)"),
    "almost a GELU": (lambda a, b: (y := a @ b) * 0.5 * (1 + (y * 0.7).erf()), [W, (7, 6)], "acc"),
    "other activations": (
        lambda x, w: hardtanh(leaky_relu(linear(x, w), 0.5)),
        [X, W],
        "min(max(where(acc > 0, acc, acc * 0.5), -1.0), 1.0)",
    ),
    "dropout in inference": (lambda x, w, r: r + dropout(linear(x, w), 0.1, False), [X, W, Y], "acc + d0"),
    "alpha and beta": (
        lambda c, a, b: torch.addmm(c, a, b, alpha=2, beta=-3).sub(c, alpha=4),
        [(6, 1), W, (7, 6)],
        "acc + -3.0 * d0 - 4 * d0",
    ),
    "beta 0": (lambda c, a, b: torch.addmm(c * math.nan, a, b, beta=0), [BIAS, W, (7, 6)], "acc"),
    "heads": (lambda q, k, mask: q @ k.mT / 4 + mask, [(2, 3, 5, 4), (2, 3, 6, 4), (5, 6)], "acc / 4 + d0"),
    "a mask for some heads": (lambda q, k, mask: q @ k.mT + mask, [(2, 3, 5, 4), (2, 3, 6, 4), (2, 1, 5, 6)], "acc"),
    "no columns": (lambda x, w, b: linear(x, w, b), [X, (0, 7), (0,)], "acc + d0"),
    "an empty batch": (lambda x, w, b: linear(x, w) + b, [(0, 6, 7), W, BIAS], "acc"),
    "baddbmm": (lambda c, a, b: torch.baddbmm(c, a, b), [(5, 6), X, (2, 7, 6)], "acc + d0"),
    "a scale for each row": (lambda x, w, s: linear(x, w) * s, [X, W, (2, 5, 1)], "acc * d0"),
    "gate": (lambda x, g, u, b: linear(x, u) * silu(linear(x, g, b)), [X, W, W, BIAS], "acc * silu(acc2 + d0)"),
    "gate of halves": (gate_of_halves, [X, W, BIAS], "silu(acc + d0) * (acc2 + d1)"),
    "gate of alternate columns": (gate_of_alternate_columns, [X, W], "relu(acc) * acc2"),
    "gate of two inputs": (lambda x, z, w: silu(linear(x, w)) * linear(z, w), [X, X, W], "acc | silu(acc) * d0"),
    "gate of two memory orders": (lambda x, g, u: silu(linear(x, g)) * (x @ u), [X, W, (7, 6)], "acc | silu(acc) * d0"),
    "gate of two alphas": (
        lambda c, a, g, u: c.addmm(a, g, alpha=2).relu() * (a @ u),
        [BIAS, W, (7, 6), (7, 6)],
        "acc | relu(acc + d0) * d1",
    ),
    "halves with another use": (lambda x, w: ((y := linear(x, w))[..., :3] * y[..., 3:], y), [X, W], "acc"),
    "a value with another use": (with_the_value_before, [X, W, BIAS], "gelu(acc + d0), acc + d0"),
    "in place": (in_place, [X, W, Y], "relu(acc) + d0"),
    "an input changed in place": (changes_an_input, [X, W, Y], "acc + d0 | acc + d0"),
    "three that share an input": (
        lambda x, q, k, v, b: (linear(x, q, b).mT, linear(x, k).relu(), linear(x, v)),
        [X, W, W, W, BIAS],
        "acc + d0, relu(acc2) | acc",
    ),
    "one that needs the other": (lambda x, q, k: linear(x, k) + linear(x, q).cumsum(-1), [X, W, W], "acc | acc + d0"),
    "weights made from the other": (lambda a, b: a @ (a @ b), [(6, 6), (6, 6)], "acc | acc"),
}


@pytest.mark.parametrize(("function", "shapes", "epilogues"), FUSED.values(), ids=FUSED)
def test_what_follows_a_product_is_fused(function, shapes, epilogues):
    run = checked(function, random(*shapes))
    assert " | ".join(run.epilogues[0]) == epilogues and not run.products_left


# Each has a function, the shapes of its inputs, and why its product stays alone.
APART = {
    "other uses": (lambda x, w: ((y := linear(x, w)), y * 2), [X, W], "a value before it has other uses"),
    "its own norm": (lambda x, w: (y := linear(x, w)).relu() / y.amax(), [X, W], "computed only after the product"),
    "a wider type": (lambda x, w, r: linear(x, w) + r.double(), [X, W, BIAS], "it gives torch.float64"),
    "a narrower type": (lambda x, w: linear(x, w).half().float().relu(), [X, W], "it gives torch.float16"),
    "a larger shape": (lambda x, w, r: linear(x, w) + r, [X, W, (3, *Y)], "it broadcasts the product"),
    "other strides": (lambda a, b, r: r.T + a @ b, [W, (7, 5), (5, 6)], "later ops may rely on its strides"),
    "an operand to copy": (lambda x, w, r: linear(x, w) + r, [X, W, (5, 6)], "can be read in place"),
    "an operand to store": (lambda x, w, r: linear(x, w) * r.cos(), [X, W, Y], "would be stored only for it"),
    "a norm": (lambda x, w, r: layer_norm(linear(x, w) + r, [6]), [X, W, Y], "a norm follows"),
    "an RMS norm": (lambda x, w, r: torch.rms_norm(y := linear(x, w) + r, [6]) + y, [X, W, Y], "a norm follows"),
    "an infinity": (lambda x, w: linear(x, w) * math.inf, [X, W], "no epilogue expresses it"),
    "an unknown function": (lambda x, w: linear(x, w).cos(), [X, W], "an epilogue has no aten.cos"),
}


@pytest.mark.parametrize(("function", "shapes", "reason"), APART.values(), ids=APART)
def test_what_is_not_fused_has_a_reason(function, shapes, reason):
    [line] = checked(function, random(*shapes), tolerance=1e-3).lines
    assert line.startswith("took ") and reason in line


def test_a_type_that_is_not_taken_is_left_with_a_reason():
    run = checked(lambda a: (a.long() @ a.long().T, torch._int_mm(a.char(), a.char().T)), random(W))
    assert run.lines == [
        "left mm: it is torch.int64, and the back end takes f16, bf16, f32 and f64",
        "left _int_mm: the back end does not take aten._int_mm.default",
    ]
    assert len(run.products_left) == 2


def test_a_product_does_not_move_past_a_write():
    def function(a, b):
        y = a @ b
        a.mul_(2)
        return y.relu()

    module = make_fx(function, tracing_mode="fake")(*(inputs := random(W, (7, 6))))
    [line], _ = rewritten(module)
    assert_same(function, module, inputs)
    assert "mul_ changes a tensor in between" in line


@pytest.mark.parametrize("count", [1, 2])
def test_inductor_keeps_a_clone_that_parts_two_results(count):
    def function(a, *weights):
        return [each for y in map(a.mm, weights) for each in (y.T, y.clone())]

    module = make_fx(function, tracing_mode="fake")(*(inputs := random(W, *[(7, 6)] * count)))
    _, calls = rewritten(module)
    remove_noop_ops(module.graph)
    module.recompile()
    assert len(calls) == 1 and len({each.data_ptr() for each in module(*inputs)}) == 2 * count


def test_a_fifth_operand_is_left():
    run = checked(lambda x, w, *r: sum(r, linear(x, w)), random(X, W, *[Y] * 5))
    assert run.epilogues == [["acc + d0 + d1 + d2 + d3"]] and "more than 4 operands" in run.lines[0]


def test_products_stay_apart_where_the_cost_model_says_so(monkeypatch):
    monkeypatch.setattr(rewrite, "microseconds_of", lambda fusion: len(fusion.products) ** 2)
    run = checked(lambda x, g, u: silu(linear(x, g)) * linear(x, u), random(X, W, W))
    assert run.epilogues == [["acc", "silu(acc) * d0"]]


class Block(torch.nn.Module):
    """A transformer's layer, with a plain MLP and then a gated one."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.q, self.k, self.v, self.out, self.first, self.second = (torch.nn.Linear(8, 8) for _ in range(6))
        self.gate, self.up, self.down = (torch.nn.Linear(8, 8, bias=False) for _ in range(3))

    def forward(self, x):
        q, k, v = (each(x).unflatten(-1, (2, 4)).transpose(1, 2) for each in (self.q, self.k, self.v))
        x = layer_norm(x + self.out(((q @ k.mT).tanh() @ v).transpose(1, 2).flatten(2)), [8])
        x = x + self.second(gelu(self.first(x)))
        return x + self.down(silu(self.gate(x)) * self.up(x))


IN_INFERENCE = [
    *("acc + d0, acc2 + d1", "acc + d0", "tanh(acc)", "acc", "acc + d0"),
    *("gelu(acc + d0)", "acc + d0 + d1", "silu(acc) * acc2", "acc + d0"),
]


def test_one_graph_serves_every_size():
    model, run = (model := Block()), Compiled(model, dynamic=True)
    with torch.no_grad():
        for shape in [(3, 5, 8), (2, 7, 8), (4, 2, 8)]:
            assert_same(model, run.compiled, random(shape))
    assert run.epilogues == [IN_INFERENCE]
    assert "took addmm_4 of L['self'].first: float32 (s" in run.lines[5]


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_keeps_the_value_before_an_activation_as_a_second_output(dynamic):
    run = checked(Block(), random((3, 5, 8), requires_grad=True), dynamic=dynamic)
    forward, backward = run.epilogues
    assert {"gelu(acc + d0), acc + d0", "silu(acc) * d0, acc"} <= set(forward)
    assert len(backward) == 2 * 11 and "acc + d0" in backward and not run.products_left


def test_the_op_takes_slices_of_one_weight_and_any_layouts():
    x, w, bias = random((5, 7), W, BIAS)
    checked(gate_of_halves, [x, w, bias], runs_kernels=True)
    for b2 in (w[3:].T, w[3:].T.contiguous(), w[3:].T.repeat_interleave(2, 1)[:, ::2]):
        arguments = x, w[:3].T, b2, [bias[:3], bias[3:]], 2.0, "silu(acc + d0) * (acc2 + d1)", False, x.dtype
        torch.testing.assert_close(fused_gemm(*arguments), in_pytorch(*arguments), rtol=1e-4, atol=1e-4)
    torch.library.opcheck(fused_gemm, arguments, test_utils=["test_schema", "test_faketensor"])


def test_autocast_fuses_too_and_an_f32_residual_stays_f32():
    def function(x, g, u, w, r):
        with torch.autocast("cpu", torch.bfloat16):
            return linear(gelu(linear(x, g)) * linear(x, u), w) + r

    x, g, u, w, r = random(X, W, W, (6, 6), Y)
    run = checked(function, [x / 4, g, u, w / 4, r + 257], tolerance=2e-4, runs_kernels=True)
    assert run.epilogues == [["gelu(acc) * acc2", "acc + d0"]]


def test_a_product_is_rounded_first_if_inductor_is_told_to_round_as_eager_does():
    a, b = torch.tensor([[256.0, 1]] * 2).bfloat16(), torch.ones(2, 2).bfloat16()
    assert Compiled(lambda a, b: a @ b - 256).compiled(a, b).unique().item() == 1
    with torch._inductor.config.patch(emulate_precision_casts=True):
        assert Compiled(lambda a, b: a @ b - 256).compiled(a, b).unique().item() == 0


def test_a_size_that_depends_on_data():
    def function(x, g, u, bias):
        x = x[x[:, 0] > 0]
        return silu(linear(x, g)) * linear(x, u) + bias, g @ x.T

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert checked(function, random((9, 7), W, W, BIAS)).epilogues == [["silu(acc) * acc2 + d0", "acc"]]


def on_a_gpu(dtype):
    """The graph of one product, traced with no GPU."""
    with FakeTensorMode():
        a = torch.empty(4, 4, dtype=dtype, device="cuda:0")
        return make_fx(torch.ops.aten.mm.default, tracing_mode="fake")(a, a)


def test_a_product_on_a_device_that_ckgen_cannot_open_is_left_with_the_cause(monkeypatch):
    monkeypatch.setattr(products, "place_of", lambda _: "cuda:9999")
    [line], calls = rewritten(on_a_gpu(torch.float32))
    assert line.startswith("left mm: The device cuda:9999 was not found") and not calls


def test_tf32_is_allowed_only_where_pytorch_allows_it(monkeypatch):
    def allows_tf32(module):
        rewritten(module, runs_kernels=True)
        return [node.args[6] for node in module.graph.nodes if node.target is fused_gemm]

    monkeypatch.setattr(products, "open_device", lambda _: None)
    assert allows_tf32(on_a_gpu(torch.float32)) == [False]
    torch.set_float32_matmul_precision("high")
    try:
        assert allows_tf32(on_a_gpu(torch.float32)) == [True]
        assert allows_tf32(on_a_gpu(torch.float64)) == [False]
        assert allows_tf32(make_fx(torch.mm, tracing_mode="fake")(*random(W, (7, 6)))) == [False]
    finally:
        torch.set_float32_matmul_precision("highest")
