"""Verified, fast GPU kernels from short YAML specs. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ckgen.errors import Error, SpecError, Unsupported

if TYPE_CHECKING:
    from ckgen.ops.gemm.api import Gemm, gemm
    from ckgen.ops.grouped.api import GroupedGemm, grouped_gemm
    from ckgen.ops.quantize.api import quantize
    from ckgen.ops.trsm.api import Trsm, invert_diagonal_blocks, trsm
    from ckgen.ops.weights.api import pack_weights

__all__ = [
    "Error",
    "Gemm",
    "GroupedGemm",
    "SpecError",
    "Trsm",
    "Unsupported",
    "gemm",
    "grouped_gemm",
    "invert_diagonal_blocks",
    "pack_weights",
    "quantize",
    "trsm",
]

# Imported on first use, so that the command line and pytest start without NumPy.
_MODULES = {
    "Gemm": "ckgen.ops.gemm.api",
    "gemm": "ckgen.ops.gemm.api",
    "GroupedGemm": "ckgen.ops.grouped.api",
    "grouped_gemm": "ckgen.ops.grouped.api",
    "Trsm": "ckgen.ops.trsm.api",
    "trsm": "ckgen.ops.trsm.api",
    "invert_diagonal_blocks": "ckgen.ops.trsm.api",
    "pack_weights": "ckgen.ops.weights.api",
    "quantize": "ckgen.ops.quantize.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ckgen' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULES[name]), name)
    return globals()[name]
