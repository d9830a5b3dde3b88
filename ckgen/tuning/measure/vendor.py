"""The vendor's library, as PyTorch calls it. It is only ever a rival to be timed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ckgen.arrays.views import HOST, Form
from ckgen.dispatch.timing import Graph, calls_in_graph, spacing_on, timing_stream
from ckgen.errors import Error
from ckgen.integers import ceil_div
from ckgen.runtime.device import Device
from ckgen.tuning.adapters import Adapter


def torch_for(device: str) -> Any:
    """Raises an Error that says why, unless PyTorch can run on the device of this name."""
    runtime = device.partition(":")[0]
    if runtime == "emu":
        raise Error("nothing is timed on the emulator")
    build = "ROCm" if runtime == "hip" else "CUDA"
    try:
        import torch
    except (ImportError, OSError) as error:
        raise Error(f"PyTorch cannot be imported ({error}). Install its {build} build") from None
    if not getattr(torch.version, runtime):
        raise Error(f"PyTorch {torch.__version__} is not built for {build}. Install its {build} build")
    if not torch.cuda.is_available():
        raise Error(f"PyTorch {torch.__version__} sees no GPU")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    return torch


def load_torch(device: str) -> Any:
    """None where `torch_for` has none."""
    with suppress(Error):
        return torch_for(device)
    return None


def operand_sets(torch: Any, adapter: Adapter, sets: int, place: str) -> list[list[Any]]:
    """Tensors with the strides and the data that ckgen's own kernels are timed on."""

    def copies(form: Form, image: Any) -> list[Any]:
        span = form.reach()[1]
        once = torch.from_numpy(image[:span]).to(place)
        memory = once.repeat(ceil_div(span, len(once)))[:span].view(getattr(torch, form.type_name))
        return [memory.clone().as_strided(form.shape, form.strides) for _ in range(sets)]

    by_slot = map(copies, adapter.forms(HOST), adapter.timing_images())
    return [list(tensors) for tensors in zip(*by_slot, strict=True)]


class TorchGraph(Graph):
    """A graph that makes PyTorch's `call` on every operand set in turn. The device must be PyTorch's current one."""

    def __init__(
        self, torch: Any, device: Device, call: Callable[[int], object], sets: int, is_spaced: bool = True
    ) -> None:
        spacing, calls = spacing_on(device) if is_spaced else None, calls_in_graph(sets)
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            call(0)
            stream.synchronize()
            # Not torch.cuda.graph(), which collects garbage and empties the allocator each time.
            graph.capture_begin()
            try:
                for index in range(calls):
                    if spacing:
                        spacing.spacer.launch(stream.cuda_stream)
                    call(index % sets)
            finally:
                graph.capture_end()
        super().__init__(device, lambda _: graph.replay(), calls, call, spacing.microseconds if spacing else 0)
        self._cuda = torch.cuda

    def sample(self, *microseconds: float) -> float:
        # PyTorch replays on its current stream. To change that for each replay could take longer than the replay.
        with self._cuda.stream(self._cuda.ExternalStream(timing_stream(self.device))):
            return super().sample(*microseconds)


def vendor_graph(torch: Any, adapter: Adapter, device: Device, sets: int) -> Graph | None:
    """None where PyTorch has no such call."""
    place = f"cuda:{device.name.partition(':')[2]}"  # in its ROCm build too
    torch.cuda.set_device(place)
    torch.cuda.empty_cache()
    torch.backends.cuda.matmul.allow_tf32 = adapter.problem.dtype.name == "tf32"
    try:
        calls = [adapter.vendor_call(torch, tensors) for tensors in operand_sets(torch, adapter, sets, place)]
        return TorchGraph(torch, device, lambda index: calls[index](), sets)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return None
