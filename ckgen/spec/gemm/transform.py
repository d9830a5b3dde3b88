"""Element-wise operations on A and B, which the loaders apply."""

from typing import NamedTuple

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.spec.epilogue import Epilogue

TRANSFORMING_PIPELINES = ("staged", "tiny", "skinny")  # whose operands pass through registers


class Transform(NamedTuple):
    """Each is an expression over its own operand. They go by the user's A and B, whatever the layout."""

    a: Epilogue | None = None
    b: Epilogue | None = None

    def __str__(self) -> str:
        named = ", ".join(f'{name}: "{text}"' for name, text in self.as_spec().items())
        return f"{{{named}}}" if named else "none"

    def as_spec(self) -> dict[str, str]:
        return {name: each.text for name, each in self._asdict().items() if each}


def transform_math(operand: DType) -> DType:
    """What a transform is computed in."""
    return DTYPES["f64" if operand.bits == 64 else "f32"]
