"""A call that has run before skips the checks of its arguments, and loses none that protects its result."""

import threading

import pytest

import ckgen
from ckgen.dispatch.warm import recording
from ckgen.ops.gemm.api import Caller

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def checks(monkeypatch):
    """Grows with each call that is checked in full."""
    seen, checked = [], Caller.checked
    monkeypatch.setattr(Caller, "checked", lambda *arguments: seen.append(1) or checked(*arguments))
    return seen


def integers(device, *shape):
    return torch.randint(-2, 3, shape, device=device).float()


def warmed(device):
    a, b, c = (integers(device, 8, 8) for _ in range(3))
    ckgen.gemm(a, b), ckgen.gemm(a, b, c)
    return a, b, c


def test_new_tensors_and_numbers_are_used_with_no_second_check(device, checks):
    for turn, (alpha, beta) in enumerate([(2, 3), (-0.5, 4.0), (1, 0), (0, 1), (3, 2)]):
        a, b, c = integers(device, 5, 64), integers(device, 64, 6), integers(device, 5, 6)
        wanted, before = alpha * a @ b + beta * c, len(checks)
        assert ckgen.gemm(a, b, c, alpha=alpha, beta=beta, split_k=2) is c and torch.equal(c, wanted)
        assert turn not in (1, 4) or len(checks) == before


def test_a_gate_a_bias_and_two_outputs_keep_their_places(device, checks):
    for _ in range(2):
        checks.clear()
        a, b, b2, bias = (integers(device, *shape) for shape in ((5, 8), (8, 6), (8, 6), (6,)))
        first, second = ckgen.gemm(a, b, b2=b2, d=[bias], epilogue="acc + d0, acc2")
        assert torch.equal(first, a @ b + bias) and torch.equal(second, a @ b2)
    assert not checks


def test_a_tensor_that_is_given_twice_is_warm_too(device, checks):
    a, b, _ = warmed(device)
    ckgen.gemm(a, a)
    checks.clear()
    assert torch.equal(ckgen.gemm(b, b), b @ b) and torch.equal(ckgen.gemm(a, b), a @ b) and not checks


def test_other_strides_and_alignments_are_other_calls(device):
    a, b, _ = warmed(device)
    for other in (a.T, integers(device, 65)[1:].view(8, 8), integers(device, 8, 16)[:, :8]):
        assert torch.equal(ckgen.gemm(other, b), other @ b)


def test_what_a_first_call_refuses_a_warm_one_does(device):
    a, b, c = warmed(device)
    freed, short, before = a.clone(), a.clone(), c.clone()
    freed.untyped_storage().resize_(0), short.untyped_storage().resize_(128)
    for arguments, words in [
        ((torch._neg_view(a), b, c), "negated"),
        ((freed, b, c), "freed or shrunk"),
        ((short, b, c), "freed or shrunk"),
        ((a, b, a), "overlaps a"),
        ((a.to("meta"), b, c), "device meta"),
        ((a.to_sparse(), b, c), "no dense tensor"),
    ]:
        with pytest.raises(ckgen.Error, match=words):
            ckgen.gemm(*arguments)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ckgen.Error, match="dual tensor"):
        ckgen.gemm(torch.autograd.forward_ad.make_dual(a, b), b, c)
    with pytest.raises(ckgen.Error, match="is tracing"):
        torch.fx.experimental.proxy_tensor.make_fx(lambda a: ckgen.gemm(a, b))(a)
    assert torch.equal(c, before)


@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch calls both kinds new
def test_a_nested_or_sparse_operand_of_a_warm_call_is_refused(device):
    a, b, c = warmed(device)
    ckgen.gemm(a, b, d=[c], epilogue="acc + d0")
    for d, words in [(torch.nested.as_nested_tensor([*c]), "nested"), (c.to_sparse_csc(), "no dense tensor")]:
        with pytest.raises(ckgen.Error, match=words):
            ckgen.gemm(a, b, d=[d], epilogue="acc + d0")


def test_a_warm_write_is_counted(device, checks):
    a, b, c = warmed(device)
    checks.clear()
    version = c._version
    ckgen.gemm(a, b, c)
    assert c._version > version and not checks
    with pytest.raises(ckgen.Error, match="overwrote with no record"):
        ckgen.gemm(a, b, a.clone().requires_grad_() * 2).sum().backward()


def test_a_recording_sees_a_warm_call(device):
    a, b, _ = warmed(device)
    with recording() as ran:
        ckgen.gemm(a, b)
    assert [each.call.m for each in ran] == [8]


def test_threads_on_streams_of_their_own_get_their_own_results(device):
    b, right = integers(device, 64, 6), []

    def multiply(a, wanted):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            results = [ckgen.gemm(a, b, split_k=2) for _ in range(20)]
            right.append(all(torch.equal(each.cpu(), wanted) for each in results))

    threads = [
        threading.Thread(target=multiply, args=(a, (a @ b).cpu())) for a in [integers(device, 5, 64) for _ in range(4)]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 4
