"""The types of a GEMM's operands and outputs, and the scales and transforms of A and B."""

from typing import NamedTuple

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.spec.epilogue import OPERANDS
from ckgen.spec.gemm.transform import Transform


class Scale(NamedTuple):
    """The block of an operand, as rows of K, that shares one scale."""

    rows: int
    k: int
    type_name: str = "f32"

    def __str__(self) -> str:
        return "mx" if self == MX else f"{self.rows}x{self.k}"

    @property
    def size(self) -> int:
        """In bytes."""
        return 1 if self == MX else 4


MX, BY_ROW, BY_BLOCK = Scale(1, 32, "e8m0"), Scale(1, 128), Scale(128, 128)
U4_SCALES = (BY_ROW, Scale(1, 64), Scale(1, 32))
SCALES_BY_NAME = {str(each): each for each in (*U4_SCALES, BY_BLOCK, MX)}


class Scales(NamedTuple):
    """Those that the main loop applies."""

    a: Scale | None = None
    b: Scale | None = None

    def __str__(self) -> str:
        return (
            "{" + ", ".join(f"{name}: {each}" for name, each in self.as_spec().items()) + "}" if any(self) else "none"
        )

    def as_spec(self) -> dict[str, str]:
        return {name: str(each) for name, each in self._asdict().items() if each}


class Types(NamedTuple):
    input: DType  # what the instruction takes
    output: DType
    d: tuple[DType, ...] = ()
    output2: DType | None = None  # of the epilogue's second output
    stored_b: DType | None = None  # where an operand has another type in memory
    stored_a: DType | None = None
    scales: Scales = Scales()
    transform: Transform = Transform()

    def __str__(self) -> str:
        """As a spec's `dtype` writes them."""
        if self._replace(scales=Scales(), transform=Transform()) == Types(self.input, self.input.default_output):
            return self.input.name
        named = {"a": self.a} | ({"b": self.b} if self.b != self.a else {}) | self.of_epilogue
        return "{" + ", ".join(f"{operand}: {dtype}" for operand, dtype in named.items()) + "}"

    @property
    def a(self) -> DType:
        """In memory."""
        return self.stored_a or self.input

    @property
    def b(self) -> DType:
        return self.stored_b or self.input

    @property
    def feeds_scales(self) -> bool:
        """Whether the instruction takes MX scales, and A and B as they are stored. `input` is then an fp8 type."""
        return self.input.bits == 8 and MX in self.scales

    @property
    def widened(self) -> DType:
        """What an instruction with no scales takes. A call knows its instances by this."""
        return DTYPES["bf16"] if self.feeds_scales else self.input

    @property
    def accumulator(self) -> DType:
        return DTYPES["f32"] if any(self.scales) else self.input.sum

    @property
    def quantization(self) -> str:
        """What sets it apart from a plain product of A's type, as tuning keys hold it."""
        words = [f"b_type={self.b}"] * (self.b != self.a)
        return " ".join(words + [f"scale_{name}={each}" for name, each in self.scales.as_spec().items()])

    @property
    def of_epilogue(self) -> dict[str, DType]:
        """By their names in a spec."""
        second = {"c2": self.output2} if self.output2 else {}
        return {"c": self.output} | second | dict(zip(OPERANDS, self.d, strict=False))

    def with_input(self, dtype: DType) -> "Types":
        """For both operands. C keeps its type, if the spec chose one that `dtype` has too."""
        is_kept = self.output != self.a.default_output and self.output.name in dtype.outputs
        return self.stored_as(dtype, dtype)._replace(output=self.output if is_kept else dtype.default_output)

    def stored_as(self, a: DType, b: DType, compute: DType | None = None) -> "Types":
        """The instruction takes `compute`, by default A's type."""
        compute = compute or a
        return self._replace(input=compute, stored_a=None if a == compute else a, stored_b=None if b == compute else b)

    def with_ending(self, other: "Types") -> "Types":
        return self._replace(output=other.output, d=other.d, output2=other.output2)
