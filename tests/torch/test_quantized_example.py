"""examples/quantized_layer.py, which checks its own results."""

import re
import runpy

import pytest

from tests.support import ROOT

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file


@pytest.fixture
def example(monkeypatch, capsys):
    def formats(*arguments):
        monkeypatch.setattr("sys.argv", ["quantized_layer.py", *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples/quantized_layer.py"))
        return re.findall(r": (\S+) weights", capsys.readouterr().out)

    return formats


def test_it_runs_each_format_from_a_file_of_its_own(example):
    assert example() == ["gptq", "awq", "compressed-tensors", "fp8"]


def test_it_runs_a_users_layer_and_says_why_it_cannot_run_another(example, tmp_path):
    torch.manual_seed(0)
    q, zeros = (torch.randint(-(2**31), 2**31, shape, dtype=torch.int32) for shape in ((136, 32), (17, 2)))
    own = {"weight_packed": q, "weight_scale": torch.rand(136, 2), "weight_zero_point": zeros}
    tensors = {f"{layer}.{name}": each.clone() for layer in ("up", "down") for name, each in own.items()}
    save_file(tensors | {"down.weight_g_idx": torch.randperm(256) // 128}, path := tmp_path / "model.safetensors")
    assert example(path, "up") == ["compressed-tensors"]
    for layer, message in (("gate", "has no quantised layer gate"), ("down", "down: g_idx reorders k")):
        with pytest.raises(SystemExit, match=message):
            example(path, layer)
