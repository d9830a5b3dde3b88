"""An expert layer of Qwen3-30B-A3B, from routed tokens to their weighted sum, in two grouped GEMMs.

The first gathers each expert's tokens and applies the gate. The second weights its rows and scatters them back. So no
permuted copy of the tokens is made, and since the host never reads a size, the layer can be captured in a graph.

On a GPU it is timed beside the same layer on `torch._grouped_mm`. On the emulator a small one is only checked.
"""

import statistics

import torch
from torch.nn.functional import silu

import ckgen


def sorted_by_expert(chosen, experts):
    """`chosen` is (tokens, top k). Returns its flat places in the order of their experts, and each expert's end."""
    ids, order = chosen.flatten().sort(stable=True)
    return order, torch.searchsorted(ids, experts, right=True, out_int32=True)


def layer(x, chosen, weights, gate_up, down, experts):
    order, offsets = sorted_by_expert(chosen, experts)
    order, (tokens, top_k) = order.int(), chosen.shape
    gate, up = gate_up.mT.chunk(2, dim=-1)
    hidden = ckgen.grouped_gemm(x, gate, offsets, b2=up, gather=order // top_k, epilogue="silu(acc) * acc2")
    routed = ckgen.grouped_gemm(hidden, down.mT, offsets, scatter=order, epilogue="acc * d0", d=[weights.view(-1, 1)])
    return routed.view(tokens, top_k, -1).sum(1)


def torch_layer(x, chosen, weights, gate_up, down, experts, grouped_mm=torch._grouped_mm):
    order, offsets = sorted_by_expert(chosen, experts)
    tokens, top_k = chosen.shape
    gate, up = grouped_mm(x[order // top_k], gate_up.mT, offsets).chunk(2, dim=-1)
    rows = grouped_mm(silu(gate) * up, down.mT, offsets)
    routed = torch.empty_like(rows).index_copy_(0, order, rows)
    return (weights.unsqueeze(1) @ routed.view(tokens, top_k, -1)).squeeze(1)


def exact_grouped_mm(a, b, offsets):
    parts = a.tensor_split(offsets[:-1].tolist())
    return torch.cat([part.double() @ each.double() for part, each in zip(parts, b, strict=True)]).to(a.dtype)


def arguments(tokens, experts, top_k, width, inner, device):
    def normal(*shape, scale=1):
        return torch.randn(shape, device=device, dtype=torch.bfloat16).mul_(scale)

    scores, chosen = normal(tokens, experts).softmax(1).topk(top_k)
    gate_up, down = (
        normal(experts, 2 * inner, width, scale=width**-0.5),
        normal(experts, width, inner, scale=inner**-0.5),
    )
    weights = scores / scores.sum(1, keepdim=True)
    return normal(tokens, width), chosen, weights, gate_up, down, torch.arange(experts, device=device)


def microseconds(layers, inputs, rounds=15, replays=20):
    """The median of each, in graphs that take turns."""
    graphs, times = [torch.cuda.CUDAGraph() for _ in layers], [[] for _ in layers]
    for graph, each in zip(graphs, layers, strict=True):
        with torch.cuda.graph(graph):
            each(*inputs)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for graph, samples in rounds * list(zip(graphs, times, strict=True)):
        graph.replay()
        start.record()
        for _ in range(replays):
            graph.replay()
        stop.record()
        stop.synchronize()
        samples.append(1000 * start.elapsed_time(stop) / replays)
    return map(statistics.median, times)


torch.manual_seed(0)
has_gpu = torch.cuda.is_available()
for tokens in (8, 4096) if has_gpu else (8,):
    inputs = arguments(tokens, 128, 8, 2048, 768, "cuda") if has_gpu else arguments(tokens, 6, 2, 64, 32, "cpu")
    expected = torch_layer(*inputs, exact_grouped_mm)
    for each in (layer, torch_layer) if has_gpu else (layer,):
        torch.testing.assert_close(each(*inputs), expected, rtol=2**-6, atol=2**-6)
    if has_gpu:
        ours, theirs = microseconds([layer, torch_layer], inputs)
        print(f"{tokens} tokens on {torch.cuda.get_device_name()}: {ours:.0f} µs, and {theirs:.0f} on _grouped_mm")
    else:
        print(f"{tokens} tokens on the emulator: the layer agrees with PyTorch's")
