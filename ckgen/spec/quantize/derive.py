"""From one alternative of each field to an instance that quantises activations."""

from functools import cache

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.targets import Target
from ckgen.spec.fields import Illegal, nearest_first
from ckgen.spec.quantize.instance import QuantizeInstance
from ckgen.spec.reader import Place

INPUT_TYPES = tuple(DTYPES[name] for name in ("f16", "bf16", "f32"))
THREADS = (64, 128, 256, 512, 1024)


@cache
def output_types(target: Target) -> list[DType]:
    """The fp8 types that the target multiplies, with its e4m3 first."""
    return [dtype for dtype in target.input_types if dtype.is_fp8]


def derive_quantize(
    *, origin: Place | None, target: Target, dtype: DType, out_dtype: DType | None, threads: int
) -> QuantizeInstance:
    if not (outputs := output_types(target)):
        raise Illegal("target", f"{target} has no fp8 arithmetic.")
    if dtype not in INPUT_TYPES:
        raise Illegal("dtype", f"{dtype} cannot be quantised.", dtype=INPUT_TYPES)
    if out_dtype and out_dtype not in outputs:
        raise Illegal("out_dtype", f"{out_dtype} is no fp8 type that {target} multiplies.", out_dtype=outputs)
    if threads not in THREADS:
        reason = f"threads is {threads}, which is no power of two from {THREADS[0]} to {THREADS[-1]:,}."
        raise Illegal("threads", reason, threads=nearest_first(threads, THREADS))
    return QuantizeInstance(
        origin=origin,
        target=target,
        dtype=dtype,
        output=out_dtype or outputs[0],
        threads=threads,
        shared_bytes=4 * threads // target.family.wave_size,  # each wave's largest magnitude
    )
