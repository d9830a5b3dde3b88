"""`patch`, for a whole model, and ckgen's operations as custom ops for autograd and `torch.compile`."""

from ckgen.dispatch.builds import BUILDS
from ckgen.torch.gemm_op import gemm
from ckgen.torch.grouped_op import grouped_gemm
from ckgen.torch.linear import Linear
from ckgen.torch.patching.model import patch, unpatch
from ckgen.torch.patching.report import report
from ckgen.torch.quantize_op import quantize
from ckgen.torch.trsm_op import trsm
from ckgen.torch.tuning import tune

__all__ = ["Linear", "gemm", "grouped_gemm", "patch", "quantize", "report", "trsm", "tune", "unpatch", "wait"]


def wait() -> None:
    """Returns when the kernels that are building in the background are loaded. A graph keeps those that it captured."""
    BUILDS.wait()
