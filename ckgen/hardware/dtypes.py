"""Element types."""

from dataclasses import dataclass

from ckgen.errors import Error, quoted, suggestion


@dataclass(frozen=True)
class DType:
    name: str  # also the C++ type
    bits: int
    array_name: str  # in NumPy, ml_dtypes and PyTorch
    precision: int  # bits of significand; 0 for an integer
    sum_name: str  # what products of this type are summed in
    outputs: tuple[str, ...]  # what C may be, the default first; empty if this is no input type
    aliases: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        """In bytes."""
        return self.bits // 8

    @property
    def is_integer(self) -> bool:
        return self.precision == 0

    @property
    def is_fp8(self) -> bool:
        return self.size == 1 and not self.is_integer

    @property
    def is_fnuz(self) -> bool:
        return self.name in _FNUZ

    @property
    def sum(self) -> "DType":
        return DTYPES[self.sum_name]

    @property
    def default_output(self) -> "DType":
        return DTYPES[self.outputs[0]]


_OCP, _FNUZ = ("f8e4m3", "f8e5m2"), ("f8e4m3fnuz", "f8e5m2fnuz")
_FROM_OCP, _FROM_FNUZ = ("bf16", "f16", "f32", *_OCP), ("bf16", "f16", "f32", *_FNUZ)

DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("f16", 16, "float16", 11, "f32", ("f16", "f32", *_OCP, *_FNUZ), ("fp16", "half")),
        DType("bf16", 16, "bfloat16", 8, "f32", ("bf16", "f32", *_OCP, *_FNUZ), ("bfp16",)),
        DType("f32", 32, "float32", 24, "f32", ("f32",), ("fp32", "float", "single")),
        DType("tf32", 32, "float32", 11, "f32", ("f32",), ("xf32",)),
        DType("f64", 64, "float64", 53, "f64", ("f64",), ("fp64", "double")),
        DType("i8", 8, "int8", 0, "i32", ("i32", "i8", "f16", "bf16", "f32"), ("s8",)),
        DType("i32", 32, "int32", 0, "i32", (), ("s32",)),
        DType("f8e4m3", 8, "float8_e4m3fn", 4, "f32", _FROM_OCP, ("e4m3", "fp8e4m3", "f8e4m3fn")),
        DType("f8e5m2", 8, "float8_e5m2", 3, "f32", _FROM_OCP, ("e5m2", "fp8e5m2")),
        DType("f8e4m3fnuz", 8, "float8_e4m3fnuz", 4, "f32", _FROM_FNUZ, ("e4m3fnuz", "fp8e4m3fnuz")),
        DType("f8e5m2fnuz", 8, "float8_e5m2fnuz", 3, "f32", _FROM_FNUZ, ("e5m2fnuz", "fp8e5m2fnuz")),
    )
}

# Of A or B alone, two to a byte. A u4 is an integer less a zero point.
U4 = DType("u4", 4, "uint8", 0, "f32", (), ("int4", "uint4"))
FP4 = DType("f4e2m1", 4, "uint8", 2, "f32", _FROM_OCP, ("fp4", "e2m1", "mxfp4"))

# Reversed, so that "float32" means f32 and not tf32.
BY_ARRAY_NAME = {dtype.array_name: dtype for dtype in reversed(DTYPES.values())}
_SPELLINGS = DTYPES | BY_ARRAY_NAME | {alias: dtype for dtype in DTYPES.values() for alias in dtype.aliases}


def dtype_named(text: str) -> DType:
    try:
        return _SPELLINGS[text.strip().lower()]
    except KeyError:
        remedy = suggestion(text, DTYPES, _SPELLINGS)
        raise Error(f"{quoted(text)} is not a type that ckgen supports. {remedy}") from None


def operand_type_named(text: str) -> DType:
    """Of A or B, which may have four bits."""
    word = text.strip().lower()
    return next((each for each in (U4, FP4) if word in (each.name, *each.aliases)), None) or dtype_named(text)
