"""An instance that quantises activations, as the planner's struct describes it."""

from typing import Any

from ckgen.runtime.abi import struct
from ckgen.spec.quantize.instance import QuantizeInstance


def quantize_record(instance: QuantizeInstance) -> Any:
    return struct("QuantizeKernel")(
        element_bytes=instance.dtype.size,
        threads=instance.threads,
        wave_size=instance.target.family.wave_size,
        shared_bytes=instance.shared_bytes,
    )
