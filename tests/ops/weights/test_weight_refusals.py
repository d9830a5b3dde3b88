"""A refusal names the argument, and what would do."""

import re

import numpy as np
import pytest

import ckgen
from ckgen.arrays.libraries import view_of
from tests.ops.weights.checkpoints import checkpoint


def on_gpu(array):
    view = view_of(array, "an array")
    return view._replace(form=view.form._replace(place="cuda:0"))


@pytest.mark.parametrize(
    ("stored", "changes", "says"),
    [
        ("gptq", {"format": "GPTQ2"}, "format is 'GPTQ2'. Use one of: gptq, gptq_v2, awq"),
        ("gptq", {"format": ["gptq"]}, "format is"),
        ("gptq", {"format": "awq"}, "scales has shape (2, 24). With q of shape (32, 24), awq needs (1, 192)"),
        ("gptq", {"q": lambda q: q.tolist()}, "q is a list"),
        ("gptq", {"q": lambda q: q.astype(np.int64)}, "q is int64, and gptq stores it as int32"),
        ("gptq", {"q": lambda q: q[0]}, "q has shape (24,), and gptq stores it as (k/8, n)"),
        ("gptq", {"scales": lambda s: s.T}, "needs (8, 24), (4, 24), (2, 24) or (1, 24)"),
        ("gptq", {"scales": lambda s: s[None]}, "scales has shape (1, 2, 24)"),
        ("gptq", {"scales": lambda s: s.astype(float)}, "scales is float64, and gptq stores it as float16, bfloat16"),
        ("gptq", {"scales": on_gpu}, "q is on host and scales is on cuda:0"),
        ("gptq", dict.fromkeys(("q", "scales", "zeros"), on_gpu), "packed by PyTorch or by CuPy"),
        ("gptq", {"zeros": None}, "zeros is missing"),
        ("gptq", {"zeros": lambda z: z[:1]}, "zeros has shape (1, 3). With q of shape (32, 24), gptq needs (2, 3)"),
        ("gptq", {"g_idx": np.arange(256) % 2}, "g_idx reorders k"),
        ("gptq", {"g_idx": np.arange(256) // 200}, "g_idx is not arange(256) // 128"),
        ("gptq", {"g_idx": np.zeros(128, int)}, "g_idx has shape (128,), and needs (256,)"),
        ("gptq", {"g_idx": np.zeros(256)}, "g_idx is float64"),
        ("awq", {"scales": lambda s: s[0, 0]}, "scales has shape ()"),
        ("compressed-tensors", {"zeros": lambda z: z.T}, "compressed-tensors needs (3, 2)"),
        ("mxfp4", {"q": lambda q: q.reshape(1, 24, 16, 8)}, "stores it as (n, k/32, 16) or (n, k/2)"),
        ("mxfp4", {"q": lambda q: q.view("float4_e2m1fn")}, "q is float4_e2m1fn"),
        ("mxfp4", {"scales": lambda s: s.repeat(2, 1)}, "mxfp4 needs (24, 8)"),
        ("mxfp4", {"scales": lambda s: s.view("float8_e4m3fn")}, "stores it as uint8 or float8_e8m0fnu"),
        ("mxfp4", {"zeros": np.zeros(1, np.int32)}, "mxfp4 has no zero points"),
        ("fp8", {"q": lambda q: q.view("float8_e4m3fnuz")}, "stores it as float8_e4m3fn"),
        ("fp8", {"scales": lambda s: s.T}, "fp8 needs (1, 2) or (24, 1)"),
        ("fp8", {"g_idx": np.zeros(256, int)}, "g_idx is given"),
    ],
)
def test_bad_arguments_are_refused(stored, changes, says):
    arguments = dict(zip(("q", "scales", "zeros"), checkpoint(stored)[0], strict=False), format=stored)
    arguments |= {name: change(arguments[name]) if callable(change) else change for name, change in changes.items()}
    with pytest.raises(ckgen.Error, match=re.escape(says)):
        ckgen.pack_weights(**arguments)


@pytest.mark.parametrize("format", ["awq", "compressed-tensors"])
def test_groups_of_96_are_not_taken_for_128_and_a_short_one(format):
    with pytest.raises(ckgen.Unsupported, match="means groups of 96"):
        ckgen.pack_weights(*checkpoint(format, 192, 8, 96)[0], format=format)
