"""The back end takes `torch._grouped_mm`."""

import pytest

torch = pytest.importorskip("torch")

import ckgen  # noqa: E402
from ckgen.torch.backend import compile_graph  # noqa: E402
from tests.torch.backend.harness import Compiled  # noqa: E402


@pytest.fixture
def axes(monkeypatch, tmp_path):
    """That the offsets cut, in the calls that run. A CUDA graph's replay makes none."""

    def noting(a, b, **options):
        seen.append("m" if b.ndim == 3 else "k")
        return run(a, b, **options)

    seen, run = [], ckgen.grouped_gemm
    monkeypatch.setattr(ckgen, "grouped_gemm", noting)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()
    # Or Inductor compiles a probe for each instruction set, and starts a pool of workers.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False, "compile_threads": 1}):
        yield seen
    torch.compiler.reset()


def experts(x, w, offsets):
    return torch._grouped_mm(x, w.mT, offs=offsets)


def small_integers(*shapes, device="cpu"):
    """Their sums are exact in f32, so every kernel rounds them to the same bf16."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randint(-2, 3, each, generator=generator).to(device, torch.bfloat16) for each in shapes]


def ends(*values, device="cpu"):
    return torch.tensor(values, dtype=torch.int32, device=device)


def assert_trains_as_eager(compiled, offsets, n, k):
    m, groups = int(offsets[-1]), len(offsets)
    x, w, of_result = small_integers((m, k), (groups, n, k), (m, n), device=offsets.device)

    def observed(function):
        result = function(x.requires_grad_(), w.requires_grad_(), offsets)
        return result, *torch.autograd.grad(result, (x, w), of_result)

    torch.testing.assert_close(observed(compiled), observed(experts), rtol=0, atol=0)


def test_a_product_and_both_its_gradients_are_taken(axes):
    compiled = torch.compile(experts, backend=compile_graph, fullgraph=True)
    assert_trains_as_eager(compiled, ends(5, 5, 24), n=16, k=8)
    assert sorted(axes) == ["k", "m", "m"]


def test_the_report_names_the_axis_and_the_forms_that_are_left(axes):
    def products(x, w, offsets):
        along_n = torch._grouped_mm(w, x.mT, offs=offsets)
        return experts(x, w, offsets), along_n, torch._grouped_mm(w, w.mT), torch._grouped_mm(x.mT, x[:16], offsets)

    inputs = *small_integers((24, 8), (3, 16, 8)), ends(8, 8, 16)
    run = Compiled(products)
    (ours, *_), (theirs, *_) = run.compiled(*inputs), products(*inputs)
    assert torch.equal(ours[:16], theirs[:16]) and axes == ["m"] and len(run.products_left) == 3
    assert run.lines == [
        "left _grouped_mm: its groups are along neither m nor k",
        "took _grouped_mm_1: bfloat16 (24, 8) @ (3, 8, 16) in groups along m",
        "left _grouped_mm_2: its groups are along neither m nor k",
        "left _grouped_mm_3: a and b may differ in k",
    ]


@pytest.mark.gpu
def test_training_on_a_gpu(axes):
    compiled = torch.compile(experts, backend=compile_graph, fullgraph=True)
    # PyTorch's own backward pass may assert that a group's size is a multiple of 16 bytes.
    assert_trains_as_eager(compiled, ends(16, 176, 208, 512, device="cuda"), n=256, k=128)
    assert sorted(axes) == ["k", "m", "m"]


@pytest.mark.gpu
def test_a_cuda_graph_replays_with_new_offsets(axes):
    x, w = small_integers((512, 128), (4, 256, 128), device="cuda")
    offsets = ends(16, 176, 208, 512, device="cuda")
    compiled = torch.compile(experts, backend=compile_graph, fullgraph=True)
    assert torch.equal(compiled(x, w, offsets), experts(x, w, offsets))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = compiled(x, w, offsets)
    offsets.copy_(ends(301, 301, 302, 512))
    graph.replay()
    assert torch.equal(captured, experts(x, w, offsets))
    assert axes == ["m", "m"]
