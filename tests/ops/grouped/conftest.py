import pytest

from ckgen.runtime.registry import gpu_names


@pytest.fixture(params=["emu:gfx942", "emu:sm90a", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """A name. Host arrays are copied to a GPU and back."""
    return next(gpu_names()) if request.param == "gpu" else request.param
