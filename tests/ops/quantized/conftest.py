import pytest

from ckgen.runtime.registry import gpu_names


@pytest.fixture(params=["emu:gfx942", "emu:sm90a", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """AMD's main loop and Hopper's apply scales in different ways."""
    return next(gpu_names()) if request.param == "gpu" else request.param
