"""Loads quantised linear layers from a safetensors file, and checks each against its dequantised weights.

    python examples/quantized_layer.py model.safetensors model.layers.0.mlp.down_proj

With no arguments it writes a small file of its own, with a layer in each format. It needs `safetensors`.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

import ckgen
from ckgen.torch import gemm, quantize

# What checkpoints call the q, scales, zeros and g_idx of `pack_weights`.
NAMES = {
    "gptq": ("qweight", "scales", "qzeros", "g_idx"),
    "awq": ("qweight", "scales", "qzeros", None),
    "compressed-tensors": ("weight_packed", "weight_scale", "weight_zero_point", "weight_g_idx"),
    "fp8": ("weight", "weight_scale_inv", None, None),
}


def format_of(tensors):
    """A model's config.json says it too, and alone tells gptq_v2 from gptq."""
    if "qweight" in tensors:
        return "gptq" if tensors["qweight"].shape[1] == tensors["scales"].shape[1] else "awq"
    return next((name for name in ("compressed-tensors", "fp8") if set(NAMES[name][:2]) <= set(tensors)), None)


class QuantizedLinear(torch.nn.Module):
    def __init__(self, tensors, format):
        super().__init__()
        q, scales, zeros, g_idx = map(tensors.get, NAMES[format])
        self.weight = ckgen.pack_weights(q, scales, zeros, format=format, g_idx=g_idx)
        self.bias, self.is_fp8 = tensors.get("bias"), format == "fp8"

    def forward(self, x):
        a, scale_a = quantize(x, block=128) if self.is_fp8 else (x, None)
        bias = {} if self.bias is None else {"epilogue": "acc + d0", "d": [self.bias]}
        return gemm(a, self.weight, scale_a=scale_a, out_dtype=x.dtype, **bias)


def nibbles(words, axis, order=range(8)):
    return torch.stack([words >> 4 * order.index(index) & 15 for index in range(8)], axis + 1).flatten(axis, axis + 1)


def dequantized(tensors, format):
    """The (k, n) weights in float64, by PyTorch alone."""
    q, scales, zeros, _ = map(tensors.get, NAMES[format])
    if format == "fp8":
        return (q.double() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: len(q), : q.shape[1]]).T
    if format == "awq":
        q, zeros = (nibbles(each, 1, (0, 2, 4, 6, 1, 3, 5, 7)) for each in (q, zeros))
    elif format == "gptq":
        q, zeros = nibbles(q, 0), nibbles(zeros + 0x11111111, 1)
    else:
        q, scales = nibbles(q.T, 0), scales.T
        zeros = torch.full_like(scales, 8) if zeros is None else nibbles(zeros.T, 1)[:, : q.shape[1]]
    group = torch.arange(len(q), device=q.device) // (1 << ((len(q) - 1) // len(scales)).bit_length())
    return (q - zeros[group]) * scales[group].double()


def check(path, name):
    with safe_open(path, "pt", device="cuda" if torch.cuda.is_available() else "cpu") as file:
        keys = [key for key in file.keys() if key.rpartition(".")[0] == name]  # noqa: SIM118
        tensors = {key.rpartition(".")[2]: file.get_tensor(key) for key in keys}
    if not (format := format_of(tensors)):
        raise SystemExit(f"{path} has no quantised layer {name}. Name what comes before .qweight or .weight_scale.")
    layer, weights = QuantizedLinear(tensors, format), dequantized(tensors, format)
    x = torch.randn(4, len(weights), dtype=torch.bfloat16, device=weights.device)
    expected = x.double() @ weights + tensors.get("bias", 0)
    error = (layer(x) - expected).norm() / expected.norm()
    print(f"{name}: {format} weights of {layer.weight.shape} on {x.device}, with a relative error of {error:.1e}")
    # One rounding of the result to bf16, or of the activations to fp8.
    assert error < (2**-4 if format == "fp8" else 2**-8)


def write_sample(path, n=136, k=256, groups=2):
    def words(*shape):
        return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)

    layers = {
        "gptq": (words(k // 8, n), torch.rand(groups, n).half(), words(groups, n // 8), torch.arange(k).int() // 128),
        "awq": (words(k, n // 8), torch.rand(groups, n).half(), words(groups, n // 8)),
        "compressed-tensors": (words(n, k // 8), torch.rand(n, groups).bfloat16()),
        "fp8": (torch.randn(n, k).to(torch.float8_e4m3fn), torch.rand(-(-n // 128), groups)),
    }
    tensors = {"layers.0.bias": torch.randn(n).half()}
    for index, (format, own) in enumerate(layers.items()):
        tensors |= {f"layers.{index}.{name}": each for name, each in zip(NAMES[format], own, strict=False)}
    save_file(tensors, path)
    return [f"layers.{index}" for index in range(len(layers))]


parser = argparse.ArgumentParser(description="Run quantised linear layers from a safetensors file.")
parser.add_argument("file", nargs="?", type=Path)
parser.add_argument("layers", nargs="*")
arguments = parser.parse_args()
if arguments.file and not (arguments.file.is_file() and arguments.layers):
    parser.error("Give a safetensors file that exists, and the names of layers in it.")
torch.manual_seed(0)
with tempfile.TemporaryDirectory() as folder:
    path = arguments.file or Path(folder, "sample.safetensors")
    for name in arguments.layers or write_sample(path):
        try:
            check(path, name)
        except ckgen.Error as error:
            raise SystemExit(f"{name}: {error}") from None
