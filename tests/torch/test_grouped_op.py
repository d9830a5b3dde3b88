import runpy
from itertools import pairwise

import pytest

import ckgen
from tests.support import ROOT

torch = pytest.importorskip("torch")

from torch.nn.functional import silu  # noqa: E402

from ckgen.torch import grouped_gemm  # noqa: E402

ENDS, ROWS = [3, 3, 10, 12], 14
GATHER, SCATTER = [0, 4, 4, 1, 2, 0, 3, 3, 4, 1, 0, 2, -1, 99], [13, 0, 5, 2, 7, 1, 9, 3, 11, 4, 8, 6, -1, -1]
also_on_gpu = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)


@pytest.fixture
def device(request):
    torch.manual_seed(0)
    with torch.device(name := getattr(request, "param", "cpu")):
        yield name


def leaves(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def by_rows(a, b):
    return torch.cat([a[low:high] @ each for each, (low, high) in zip(b, pairwise([0, *ENDS]), strict=True)])


def along_m(a, w):
    return grouped_gemm(a, w.mT, ints(ENDS), alpha=2)[: ENDS[-1]]


def along_k(a, b):
    return grouped_gemm(a.T, b, ints(ENDS))


def layer(x, gate, up, bias, scale, indices=None):
    ends, gather, scatter = indices or map(ints, (ENDS, GATHER, SCATTER))
    options = {"epilogue": "silu(acc + d0) * acc2 * d1", "d": [bias, scale], "b2": up.mT}
    return grouped_gemm(x, gate.mT, ends, gather=gather, scatter=scatter, **options)[scatter[:12]]


def layer_in_torch(x, gate, up, bias, scale):
    rows, biases = x[GATHER[:12]], bias[[0] * 3 + [2] * 7 + [3] * 2, 0]
    return silu(by_rows(rows, gate.mT) + biases) * by_rows(rows, up.mT) * scale[SCATTER[:12]]


def pair(a, b, bias):
    return torch.stack(grouped_gemm(a.T, b, ints(ENDS), epilogue="tanh(acc + d0), acc", d=[bias]))


def along_k_in_torch(a, b):
    return torch.stack([a[low:high].T @ b[low:high] for low, high in pairwise([0, *ENDS])])


def pair_in_torch(a, b, bias):
    return torch.stack([(along_k_in_torch(a, b) + bias).tanh(), along_k_in_torch(a, b)])


CALLS = {
    "along m": (along_m, lambda a, w: 2 * by_rows(a, w.mT), [(ROWS, 8), (4, 6, 8)]),
    "along k": (along_k, along_k_in_torch, [(ROWS, 8), (ROWS, 6)]),
    "layer": (layer, layer_in_torch, [(5, 8), (4, 6, 8), (4, 6, 8), (4, 1, 6), (ROWS, 1)]),
    "pair": (pair, pair_in_torch, [(ROWS, 8), (ROWS, 6), (4, 1, 6)]),
}


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def assert_same_with_gradients(ours, theirs, inputs):
    assert_close(ours, theirs)
    weights = torch.randn_like(theirs)
    assert_close(*(torch.autograd.grad(each, inputs, weights) for each in (ours, theirs)))


@also_on_gpu
@pytest.mark.parametrize("name", CALLS)
def test_values_gradients_and_tangents_are_those_of_a_loop(name, device):
    ours, theirs, shapes = CALLS[name]
    inputs = leaves(*shapes)
    assert_same_with_gradients(ours(*inputs), theirs(*inputs), inputs)
    with torch.no_grad():
        primals, tangents = (tuple(torch.randn(shape) for shape in shapes) for _ in range(2))
        assert_close(*(torch.func.jvp(each, primals, tangents) for each in (ours, theirs)))


def test_a_nan_in_a_row_of_no_group_reaches_no_gradient(device):
    a, w, bias = leaves((ROWS, 8), (4, 6, 8), (6,))
    with torch.no_grad():
        a[ENDS[-1] :] = torch.nan
    result = grouped_gemm(a, w.mT, ints(ENDS), epilogue="silu(acc + d0)", d=[bias])
    of_a, *others = torch.autograd.grad(result, [a, w, bias], a.detach()[:, :6])
    assert not of_a[ENDS[-1] :].any() and all(each.isfinite().all() for each in (of_a, *others))


BAD_EXTRAS = {
    "scatter is int64": lambda: {"scatter": ints(SCATTER).long()},
    "scatter has 12 rows": lambda: {"scatter": ints(SCATTER[:12])},
    r"scatter\[0\] and scatter\[1\] are both 0": lambda: {"scatter": ints([0, *SCATTER[1:]])},
    r"scatter\[0\] is 14": lambda: {"scatter": ints([ROWS, *SCATTER[1:]])},
    r"d0 has shape \(5, 1, 6\)": lambda: {"epilogue": "acc + d0", "d": leaves((5, 1, 6))},
    r"d0 has shape \(15, 6\)": lambda: {"epilogue": "acc + d0", "d": leaves((ROWS + 1, 6))},
    "b2 has shape": lambda: {"epilogue": "acc * acc2", "b2": torch.ones(4, 8, 1)},
    "gather is no tensor": lambda: {"gather": GATHER},
}


@pytest.mark.parametrize("message", BAD_EXTRAS)
def test_a_call_that_wants_gradients_is_refused_as_any_other(message):
    a, w = leaves((ROWS, 8), (4, 6, 8))
    with pytest.raises(ckgen.Error, match=message):
        grouped_gemm(a, w.mT, ints(ENDS), **BAD_EXTRAS[message]())


def test_with_no_groups_every_gradient_is_zero():
    inputs = a, w, bias = leaves((ROWS, 8), (0, 6, 8), (0, 1, 6))
    result = grouped_gemm(a, w.mT, ints([]), epilogue="acc + d0", d=[bias])
    assert not any(each.any() for each in torch.autograd.grad(result.sum(), inputs))


def test_second_derivatives(device):
    def curvature(function):
        gradients = torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(each.sin().sum() for each in gradients), inputs)

    ours, theirs, shapes = CALLS["along m"]
    inputs = [(each / 8).requires_grad_() for each in map(torch.randn, shapes)]
    assert_close(curvature(ours), curvature(theirs))


@also_on_gpu
def test_torch_compile_traces_both_passes_with_no_break(device):
    inputs = leaves(*CALLS["layer"][2])
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    indices = [ints(each) for each in (ENDS, GATHER, SCATTER)]
    assert_same_with_gradients(compiled(*inputs, indices), layer_in_torch(*inputs), inputs)


def test_the_expert_layer_example_checks_itself(capsys):
    runpy.run_path(str(ROOT / "examples" / "expert_layer.py"))
    assert "8 tokens on" in capsys.readouterr().out


@pytest.mark.gpu
def test_warm_calls_and_a_captured_graph_follow_new_offsets():
    a, w = (torch.randint(0, 3, shape, device="cuda").bfloat16() for shape in ((300, 64), (3, 72, 64)))
    offsets, c = torch.zeros(3, dtype=torch.int32, device="cuda"), a.new_empty((300, 72))
    graph = torch.cuda.CUDAGraph()
    ckgen.grouped_gemm(a, w.mT, offsets, c)
    with torch.cuda.graph(graph):
        ckgen.grouped_gemm(a, w.mT, offsets, c)
    for ends in ([1, 1, 300], [170, 299, 300], [0, 300, 300]):
        offsets.copy_(ints(ends))
        graph.replay()
        parts = zip(a.tensor_split(ends[:-1]), w, strict=True)
        expected = torch.cat([rows.float() @ each.float().T for rows, each in parts]).bfloat16()
        assert c.equal(expected)
        assert ckgen.grouped_gemm(a, w.mT, offsets.clone()).equal(expected)
