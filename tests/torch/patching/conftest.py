import pytest


@pytest.fixture
def launches(monkeypatch, torch):
    """The epilogue of each product that a patched model launches. PyTorch computes them, so nothing is compiled."""
    from ckgen.dispatch.warm import WarmCalls
    from ckgen.ops.gemm.api import Caller
    from ckgen.spec.epilogue import OPERANDS, parse_epilogue
    from ckgen.torch.epilogue import apply_epilogue

    seen = []

    def checked(_caller, a, b, c, b2, alpha, _beta, d, _specs, options, *_indices_and_scales):
        graph = parse_epilogue(options[1] or "acc")
        if a.shape[-1] != b.shape[-2]:
            return original(_caller, a, b, c, b2, alpha, _beta, d, _specs, options)
        inputs = {"acc": alpha * a @ b, "acc2": None if b2 is None else a @ b2} | dict(zip(OPERANDS, d, strict=False))
        for output, value in zip([c] if torch.is_tensor(c) else c, apply_epilogue(graph, inputs, None), strict=True):
            output.detach().copy_(value)
        seen.append(graph.text)
        return None, c

    original = Caller.checked
    monkeypatch.setattr(Caller, "checked", checked)
    monkeypatch.setattr(WarmCalls, "run", lambda *_: None)
    monkeypatch.setattr(WarmCalls, "remember", lambda *_: None)
    torch.manual_seed(0)
    return seen
