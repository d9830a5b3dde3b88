"""Scales, packed weights and `quantize` as custom ops. Most cases share a few kernels, which keeps them quick."""

import copy
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import ckgen
from tests.ops.weights.checkpoints import FORMATS, as_tensor, checkpoint

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.nn.functional import silu  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from ckgen.torch import gemm, grouped_gemm, quantize  # noqa: E402
from ckgen.torch.dequantize import dequantized  # noqa: E402
from ckgen.torch.scaling import split_scaling  # noqa: E402

M, N, K, ENDS = 5, 24, 256, [2, 2, 4]
GATE = "silu(acc + d0) * acc2"
also_on_gpu = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)


@pytest.fixture(autouse=True)
def device(request):
    torch.manual_seed(0)
    with torch.device(name := getattr(request, "param", "cpu")):
        yield name


def packed(format="awq", factor=1 / 64, k=K, **sizes):
    """And the numbers that they stand for. Another factor gives other weights."""
    (q, scales, *zeros), numbers = checkpoint(format, k, N, **sizes)
    if format == "fp8":
        q.view(np.uint8)[~np.isfinite(q)], numbers = 0, np.nan_to_num(numbers)
    place = torch.empty(0).device
    tensors = (as_tensor(torch, each).to(place) for each in (q, scales * factor, *zeros))
    return ckgen.pack_weights(*tensors, format=format), torch.from_numpy(numbers * factor).to(place)


def normal(*shape):
    return torch.randn(shape).bfloat16().requires_grad_()


def assert_near(actual, exact):
    """Within a few roundings to bf16 of the largest."""
    for each, expected in zip(*([x] if torch.is_tensor(x) else x for x in (actual, exact)), strict=True):
        torch.testing.assert_close(each.double(), expected.double(), rtol=0, atol=2**-7 * expected.abs().max().item())


def wide(tensors):
    return tuple(each.double() for each in tensors)


def assert_gradients(ours, exact, *inputs):
    result, (expected, pull_back) = ours(*inputs), torch.func.vjp(exact, *wide(inputs))
    assert_near(result, expected)
    of_result = torch.randn_like(result)
    assert_near(torch.autograd.grad(result, inputs, of_result), pull_back(of_result.double()))


def assert_derivatives(ours, exact, *inputs):
    assert_gradients(ours, exact, *inputs)
    tangents = tuple(map(torch.randn_like, inputs))
    assert_near(torch.func.jvp(ours, inputs, tangents)[1], torch.func.jvp(exact, wide(inputs), wide(tangents))[1])


def by_block(scale, k=K):
    return scale.double().repeat_interleave(128, -1)[..., :k]


def by_groups(a, b):
    return torch.cat([a[low:high].double() @ each for each, (low, high) in zip(b, pairwise([0, *ENDS]), strict=True)])


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


class Gated(torch.nn.Module):
    def __init__(self, factor=1 / 64):
        super().__init__()
        (self.gate, gate), (self.up, up) = packed(factor=factor), packed(factor=-factor / 2)
        self.exact = lambda x, bias: silu(x.double() @ gate + bias) * (x.double() @ up)
        self.bias = torch.nn.Parameter(normal(N))

    def forward(self, x, bias=None):
        return gemm(x, self.gate, b2=self.up, epilogue=GATE, d=[self.bias if bias is None else bias])


class BlockScaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.numbers = packed("fp8")

    def forward(self, x):
        q, scale = quantize(x, 128)
        return gemm(q, self.weight, scale_a=scale)

    def exact(self, x):
        q, scale = ckgen.quantize(x.detach(), 128)
        return q.double() * by_block(scale) @ self.numbers


@also_on_gpu
def test_a_gate_of_packed_weights_and_its_derivatives(device):
    layer, x = Gated(), normal(2, M, K)
    with torch.no_grad():
        fused = ckgen.gemm(x, layer.gate, b2=layer.up, epilogue=GATE, d=[layer.bias])
        assert torch.equal(layer(x), fused)
    assert_near(fused, layer.exact(x, layer.bias))
    assert_derivatives(layer, layer.exact, x, normal(N))


@pytest.mark.parametrize("beta", [0, 2])
def test_c_and_two_outputs_have_derivatives(beta):
    w, numbers = packed()

    def exact(x, c):
        acc = 3 * x.double() @ numbers + beta * c
        return torch.stack([silu(acc), acc])

    options = {"alpha": 3, "beta": beta, "epilogue": "silu(acc), acc"}
    assert_derivatives(lambda x, c: torch.stack(gemm(x, w, c, **options)), exact, normal(M, K), normal(M, N))


@also_on_gpu
def test_experts_of_packed_weights_and_their_derivatives(device):
    (w, numbers), gather, scatter = packed(experts=(3,)), ints([1, 4, 1, 0, -1]), ints([3, 0, 1, 2, -1])
    scale, ends = torch.rand(3, M, 2), ints(ENDS)
    groups = torch.tensor([0, 0, 2, 2])

    def ours(x, bias):
        options = {"scale_a": scale, "gather": gather, "scatter": scatter, "epilogue": "silu(acc + d0)", "d": [bias]}
        return grouped_gemm(x, w, ends, **options)[scatter[:4]]

    def exact(x, bias):
        return silu(by_groups(x[gather[:4]] * by_block(scale[groups, gather[:4]]), numbers) + bias[groups, 0])

    inputs = normal(M, K), normal(3, 1, N)
    assert_derivatives(ours, exact, *inputs)
    with torch.no_grad():
        assert_near(torch.compile(ours, fullgraph=True, backend="aot_eager")(*inputs), exact(*inputs))


def test_scales_of_both_operands_reach_the_gradient_of_a():
    b = torch.randint(-9, 9, (N, K), dtype=torch.int8).T
    scale_a, scale_b = torch.rand(M, 2), torch.rand(2, N)
    numbers = b * by_block(scale_b.T).T
    ours = partial(gemm, b=b, scale_a=scale_a, scale_b=scale_b)
    assert_derivatives(ours, lambda x: x * by_block(scale_a) @ numbers, normal(M, K))
    # A vector's scale lacks its axis.
    x = normal(K).detach()
    assert_near(gemm(x, b, scale_a=scale_a[0], scale_b=scale_b), x * by_block(scale_a[0]) @ numbers)
    column = gemm(x.expand(M, K), b[:, 0], scale_a=scale_a, scale_b=scale_b[:, 0])
    assert_near(column, x * by_block(scale_a) @ numbers[:, 0])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("k", "group"), [(256, 32), (256, 128), (200, 128), (200, 200)])
def test_the_gradient_takes_the_checkpoints_weights(format, k, group):
    tensors, numbers = checkpoint(format, k, 136, max(group, 128) if format == "fp8" else group, experts=(2,))
    with np.errstate(over="ignore"):
        expected = torch.from_numpy(numbers.astype(np.float32))
    for arrays in (tensors, [as_tensor(torch, each) for each in tensors]):
        b, _, scaling = split_scaling(expected, ckgen.pack_weights(*arrays, format=format), None, None, None)
        torch.testing.assert_close(dequantized(b, scaling, torch.float32), expected, rtol=0, atol=0, equal_nan=True)


@also_on_gpu
@pytest.mark.parametrize("kind", [Gated, BlockScaled])
def test_one_graph_serves_any_number_of_rows_and_a_deep_copy(device, kind):
    torch.compiler.reset()
    layer, counter = kind(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda module, x: module(x), fullgraph=True, dynamic=True, backend=counter)
    with torch.no_grad():
        for module, rows in ((layer, M), (copy.deepcopy(layer), 7)):
            x = normal(rows, K)
            assert torch.equal(compiled(module, x), layer(x))
            assert_near(layer(x), layer.exact(x, *layer.parameters()))
    assert counter.frame_count == 1


def test_a_compiled_layer_takes_each_modules_own_weights_and_trains():
    torch.compiler.reset()
    for layer in (Gated(), Gated(1 / 32)):
        compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
        assert_gradients(compiled, layer.exact, normal(M, K), normal(N))


def test_cuda_graphs_need_not_copy_a_modules_packed_weights():
    def note(graph, inputs):
        nodes = graph.graph.find_nodes(op="placeholder")
        is_static.extend(bool(each.meta["tensor_dict"].get("_dynamo_static_input_type")) for each in nodes)
        return graph

    is_static = []
    torch.compiler.reset()
    with torch.no_grad():
        torch.compile(BlockScaled(), fullgraph=True, backend=note)(normal(M, K))
    assert sorted(is_static) == [False, True, True]


def test_weights_packed_from_numpy_compile():
    w, x = ckgen.pack_weights(*checkpoint("awq", K, N)[0], format="awq"), normal(M, K).detach()
    compiled = torch.compile(lambda each: gemm(each, w, out_dtype=torch.float32), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x), ckgen.gemm(x, w, out_dtype=torch.float32))


def test_export():
    layer, x = BlockScaled(), normal(M, K).detach()
    program = torch.export.export(layer, (x,), dynamic_shapes=[{0: torch.export.Dim("m")}])
    assert torch.equal(program.module()(x[:3]), layer(x[:3]))


@pytest.mark.parametrize("name", ["a", "b", "scale_a", "scale_b"])
def test_a_derivative_that_is_lacking_is_refused_by_name_when_it_is_wanted(name):
    (a, scale_a), (b, _) = quantize(torch.randn(M, K).bfloat16(), 128), quantize(torch.randn(N, K).bfloat16(), 128)
    given = {"a": a, "b": b.T, "scale_a": scale_a, "scale_b": torch.rand(2, 1)}

    def product(value):
        return gemm(**given | {name: value})

    torch.compiler.reset()
    for each in (product, torch.compile(product, fullgraph=True, backend="aot_eager")):
        result = each(given[name].detach().requires_grad_())
        assert torch.equal(result, gemm(**given))
        with pytest.raises(ckgen.Unsupported, match=rf"^{name} .*no gradient"):
            result.sum().backward()
    with pytest.raises(ckgen.Unsupported, match=rf"^{name} .*no tangent"):
        torch.func.jvp(product, (given[name],), (given[name],))


def test_quantize_refuses_derivatives_and_a_bias_after_it_has_them():
    layer, x, bias = BlockScaled(), normal(M, K), normal(N)
    with pytest.raises(ckgen.Unsupported, match="x has no gradient through quantize"):
        quantize(x, 128)[1].sum().backward()
    with pytest.raises(ckgen.Unsupported, match="x has no tangent through quantize"):
        torch.func.jvp(layer, (x,), (x,))
    (q, scale), product = quantize(x.detach(), 128), layer.exact(x)
    ours = partial(gemm, q, layer.weight, scale_a=scale, epilogue="silu(acc + d0)")
    assert_derivatives(lambda each: ours(d=[each]), lambda each: silu(product + each), bias)


@torch.no_grad()
def test_vmap_autocast_and_the_count_of_flops():
    layer, x = BlockScaled(), normal(M, 3, K)
    assert torch.equal(torch.vmap(layer, 1, 1)(x), layer(x))
    gated = Gated()
    with torch.autocast("cpu", torch.bfloat16), FlopCounterMode(display=False) as counter:
        result = gated(x.float())
    assert torch.equal(result, gated(x))
    assert counter.get_total_flops() == 2 * 2 * 3 * M * N * K


def test_the_shape_functions_agree_with_the_kernels():
    (w, _), x = packed("fp8"), normal(M, K).detach()
    q, scale = quantize(x, 128)
    b, _, scaling = split_scaling(q, w, None, scale, None)
    call = q, b, None, [], 1.0, 0.0, None, torch.bfloat16, False, None, None, *scaling
    for op, inputs in ((torch.ops.ckgen.quantize, (x, 128, q.dtype)), (torch.ops.ckgen.scaled_gemm, call)):
        assert set(torch.library.opcheck(op, inputs, test_utils="test_faketensor").values()) == {"SUCCESS"}


def test_a_scaled_i8_product_is_bf16():
    with torch.device("meta"):
        a, scale = torch.empty(8, 8, dtype=torch.int8), torch.empty(1)
        assert (gemm(a, a).dtype, gemm(a, a, scale_b=scale).dtype) == (torch.int32, torch.bfloat16)
        assert grouped_gemm(a, a[None], ints([8]), scale_a=scale).dtype == torch.bfloat16


@pytest.mark.parametrize("is_recorded", [False, True])
def test_refusals(is_recorded):
    (w, _), x, scale = packed(), normal(M, K).requires_grad_(is_recorded), torch.ones(1)
    for call, message in (
        (partial(gemm, x, w, scale_b=scale), "packed weights have scales of their own"),
        (partial(gemm, x, w, b2=x, epilogue="acc * acc2"), "only one is packed"),
        (partial(gemm, x, w, scale_a=2.0), "scale_a is a number"),
        (partial(gemm, x, w, scale_a=np.ones(1, np.float32)), "scale_a is no tensor"),
        (partial(gemm, x, w, scale_a=scale.to("meta")), "scale_a is on meta"),
        (partial(gemm, x, w, scale_a=torch.ones(M, 3)), r"Pass float32 of shape \(1, 1\), \(5, 1\) or \(5, 2\)"),
        (partial(gemm, x.to("meta"), w), "b was not packed from tensors on meta"),
        (partial(gemm, x[:, 8:], w), "k is 248 and 256"),
        (partial(gemm, x, w, epilogue="acc + d0"), "takes 1 of d0 to d3"),
        (partial(gemm, x, w, epilogue="acc + d0", d=[x]), "does not broadcast"),
        (partial(grouped_gemm, x, w, ints([K])), "groups along k, which take no packed weights"),
        (partial(quantize, x, 64), "block is"),
        (partial(quantize, x, out_dtype=torch.int8), "out_dtype is"),
        (partial(quantize, x[0, 0]), "x has no axes"),
        (partial(quantize, np.ones(3)), "x is no tensor"),
    ):
        with pytest.raises(ckgen.Error, match=message):
            call()
