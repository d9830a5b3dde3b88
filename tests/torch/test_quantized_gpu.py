"""What only a GPU shows of quantised calls on tensors: packing there, streams, graphs, and the warm path."""

from itertools import pairwise

import numpy as np
import pytest

import ckgen
from ckgen.ops.gemm.api import Caller
from ckgen.ops.weights.packed import parts_of
from ckgen.runtime.registry import open_device
from tests.ops.weights.checkpoints import FORMATS, as_tensor, checkpoint

torch = pytest.importorskip("torch")

import ckgen.torch  # noqa: E402

pytestmark = pytest.mark.gpu
N, K = 264, 4096  # K is split for few rows
both_interfaces = pytest.mark.parametrize("library", [ckgen, ckgen.torch], ids=["arrays", "ops"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def finite_checkpoint(format, **sizes):
    """On the GPU, and its weights in float64."""
    tensors, numbers = checkpoint(format, K, N, **sizes)
    if format == "fp8":
        tensors[0].view(np.uint8)[~np.isfinite(tensors[0])], numbers = 0, np.nan_to_num(numbers)
    if format == "mxfp4":
        tensors[1] = tensors[1] % 8 + 120
        codes = np.stack([tensors[0] & 15, tensors[0] >> 4], -1).reshape(*tensors[0].shape[:-1], K)
        factors = 2.0 ** (tensors[1].repeat(32, -1) - 127.0)
        numbers = (codes.view("float4_e2m1fn").astype(np.float64) * factors).swapaxes(-1, -2)
    return [as_tensor(torch, each).cuda() for each in tensors], torch.from_numpy(numbers).cuda()


def normal(rows):
    return torch.randn(rows, K, device="cuda", dtype=torch.bfloat16)


class Layer(torch.nn.Module):
    """With fp8 weights it quantises its input. Results are f32."""

    def __init__(self, format, library=ckgen.torch, **sizes):
        super().__init__()
        self.library, self.is_fp8 = library, format == "fp8"
        if self.is_fp8 and not any(each.name.startswith("f8") for each in open_device().target.input_types):
            pytest.skip("needs fp8")
        tensors, self.numbers = finite_checkpoint(format, **sizes)
        self.weight = ckgen.pack_weights(*tensors, format=format)

    def forward(self, x, offsets=None):
        a, scale = self.library.quantize(x, 128) if self.is_fp8 else (x, None)
        if offsets is None:
            return self.library.gemm(a, self.weight, scale_a=scale, out_dtype=torch.float32)
        return self.library.grouped_gemm(a, self.weight, offsets, scale_a=scale, out_dtype=torch.float32)

    def check(self, result, x, group=...):
        """Within the bound of docs/validation.md."""
        if self.is_fp8:
            q, scale = ckgen.quantize(x, 128)
            scales = scale.repeat_interleave(128, 1)
            assert ((q.float() * scales - x).abs() <= x.abs() / 16 + scales * 2**-9).all()
            x = q.double() * scales
        x, numbers = x.double(), self.numbers[group]
        bound = (2 * (K + 4) * 2**-24 + self.is_fp8 * 2**-10) * (x.abs() @ numbers.abs())
        assert ((result - x @ numbers).abs() <= bound).all()


@pytest.mark.parametrize("format", FORMATS)
def test_packing_on_the_gpu_gives_the_hosts_bytes(format):
    tensors, is_fnuz = finite_checkpoint(format, experts=(2,))[0], open_device().target.fp8_is_fnuz
    ours, hosts = (
        parts_of(ckgen.pack_weights(*(each.to(place) for each in tensors), format=format), is_fnuz)
        for place in ("cuda", "cpu")
    )
    assert ours.packing == hosts.packing
    for each, expected in zip(ours[:2], hosts[:2], strict=True):
        bits = torch.uint8 if each.itemsize == 1 else torch.int32
        assert torch.equal(each.view(bits).cpu(), expected.view(bits))


@pytest.mark.parametrize("format", ["gptq", "awq", "mxfp4", "fp8"])
def test_few_rows_and_many(format):
    layer = Layer(format)
    for x in map(normal, (1, 16, 300)):
        layer.check(layer(x), x)


@both_interfaces
@pytest.mark.parametrize("format", ["awq", "fp8"])
def test_a_warm_call_is_replayed_on_the_current_stream_with_new_tensors(format, library, monkeypatch):
    Layer(format, library)(normal(16))
    monkeypatch.setattr(Caller, "checked", None)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        layer = Layer(format, library)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)  # cycles. A launch on another stream would overtake its inputs
            x = normal(16)
            layer.check(layer(x), x)


@both_interfaces
@pytest.mark.parametrize("format", ["awq", "fp8"])
def test_a_graph_replays_on_new_values(format, library):
    layer, x, graph = Layer(format, library), normal(16), torch.cuda.CUDAGraph()
    layer(x)
    with torch.cuda.graph(graph):
        result = layer(x)
    for _ in range(2):
        x.copy_(normal(16))
        graph.replay()
        layer.check(result, x)


@pytest.mark.parametrize("format", ["mxfp4", "fp8"])
def test_a_graph_of_experts_reads_the_offsets_anew(format):
    layer, x, graph = Layer(format, experts=(3,)), normal(300), torch.cuda.CUDAGraph()
    offsets = torch.zeros(3, dtype=torch.int32, device="cuda")
    layer(x, offsets)
    with torch.cuda.graph(graph):
        result = layer(x, offsets)
    for ends in ([1, 2, 300], [170, 299, 300]):
        offsets.copy_(torch.tensor(ends))
        graph.replay()
        for group, (start, end) in enumerate(pairwise([0, *ends])):
            layer.check(result[start:end], x[start:end], group)


@pytest.mark.parametrize("format", ["awq", "fp8"])
@pytest.mark.parametrize("backend", ["inductor", "ckgen"])
@torch.no_grad()
def test_a_compiled_layer_in_cuda_graphs(format, backend):
    from torch._dynamo.utils import counters

    from ckgen.torch.backend import compile_graph

    torch.compiler.reset()
    counters.clear()
    layer, backend = Layer(format), compile_graph if backend == "ckgen" else backend
    compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead", backend=backend)
    for x in map(normal, (16, 16, 16, 40, 40, 40)):
        layer.check(compiled(x), x)
    assert not counters["inductor"]["cudagraph_skips"]
    torch.compiler.reset()


def test_a_graph_captures_the_gradient_of_a():
    layer, x, graph = Layer("awq"), normal(16), torch.cuda.CUDAGraph()
    of_result = torch.randn(16, N, device="cuda").bfloat16().float()

    def step():
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(layer(leaf), leaf, of_result)[0]

    step()
    with torch.cuda.graph(graph):
        gradient = step()
    graph.replay()
    # The weights and the result are each rounded to bf16.
    wide = of_result.double()
    assert ((gradient - wide @ layer.numbers.T).abs() <= 2**-7 * (wide.abs() @ layer.numbers.T.abs())).all()
