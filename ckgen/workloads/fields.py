"""One call's named values, read as numbers, choices and types."""

import re
from collections.abc import Container, Iterable, Mapping
from fractions import Fraction
from typing import TypeVar

from ckgen.errors import Error, quoted, suggestion
from ckgen.hardware.dtypes import FP4, U4, DType, dtype_named

T = TypeVar("T")

MAX_SIZE = 2**31 - 1
MAX_STRIDE = MAX_COUNT = 2**63 - 1

# Spreadsheets group digits and add ".0". "1.000" is left out: it is one or a thousand.
_WHOLE = re.compile(r"([-+]?(?:\d{1,30}|[1-9]\d{0,2}(?:[,_'\u2019\s]\d{3}){1,9}))(?:[.,]00?)?")
_SCIENTIFIC = re.compile(r"\d(?:\.\d{1,30})?e\+?\d\d?")
_NOT_DIGIT = re.compile(r"[^-\d]")
_COMPLEX_OR_NARROW = re.compile(r"[cz]|.*_c|.*complex.*|(?:b?f|fp|float|u?int|i)[46](?:[_ex].*)?")
_CUDA_TYPE = re.compile(r"(?:cuda_|hip_)?(?P<field>[rc])_(?P<bits>\d+)(?P<kind>bf|f|i|u)(?P<format>_\w+)?")
_FP8 = re.compile(r"(?:b?f|fp|float)8(?P<fnuz>_fnuz)?")
_FOUR_BITS = {name: dtype for dtype in (U4, FP4) for name in (dtype.name, *dtype.aliases)}
_FOUR_BITS |= dict.fromkeys(("f4_r", "r_4f_e2m1", "float4_e2m1fn", "float4_e2m1fn_x2"), FP4)
_BLAS_LETTERS = {"h": "f16", "s": "f32", "d": "f64"}
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


class NotTunable(Error):
    """A well-formed call that leaves ckgen nothing to tune. Any other `Error` means damaged text."""


class Fields:
    """Names and values are in lower case. `assumed` gathers the guesses made while they are read."""

    def __init__(self, pairs: Iterable[tuple[str, str]], aliases: Mapping[str, str] | None = None) -> None:
        self.values: dict[str, str] = {}
        self.assumed: list[str] = []
        self.has_vague_fp8 = False  # a name that fits either encoding
        self.rocm_fp8_is_fnuz = True  # the guess for f8_r and bf8_r
        for name, value in pairs:
            name = aliases.get(name, name) if aliases else name
            if self.values.setdefault(name, value) != value:
                raise Error(f"{quoted(name)} is given twice, with different values. Keep one.")

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def text(self, name: str, default: str | None = None) -> str:
        value = self.values.get(name, default)
        if value is None:
            raise Error(f"{name} is missing. Add it.")
        return value

    def integer(self, name: str, default: int | None = None, most: int = MAX_SIZE, least: int = 0) -> int:
        if default is not None and name not in self.values:
            return default
        text = self.text(name)
        if text.isdecimal() and len(text) < 30:
            value = int(text)
        elif whole := _WHOLE.fullmatch(text):
            value = int(_NOT_DIGIT.sub("", whole[1]))
        elif _SCIENTIFIC.fullmatch(text) and Fraction(text).denominator == 1:
            value = int(Fraction(text))
            self.assumed.append("Numbers written with an exponent are exact, not rounded.")
        else:
            raise Error(f"{name} is {quoted(text)}. Write a whole number in plain digits, such as 1024.")
        if not least <= value <= most:
            raise Error(f"{name} is {value:,}. Use a value from {least:,} to {most:,}.")
        return value

    def real(self, name: str, default: float) -> float:
        if name not in self.values:
            return default
        try:
            return float(self.values[name].replace(",", "."))
        except ValueError:
            raise Error(f"{name} is {quoted(self.values[name])}. Write a number, such as 0.5.") from None

    def choice(self, name: str, choices: Mapping[str, T], default: str | None = None) -> T:
        text = self.text(name, default)
        if text not in choices:
            raise Error(f"{name} is {quoted(text)}. {suggestion(text, choices)}")
        return choices[text]

    def is_on(self, name: str) -> bool:
        """A flag with no value is on."""
        return self.values.get(name) == "" or self.choice(name, _TRUTH, "false")

    def require_known(self, names: Container[str]) -> None:
        """Whatever else the call says might change its problem."""
        for name in self.values:
            if name not in names:
                raise NotTunable(f"ckgen does not know {quoted(name)}. Remove it, if it does not change the problem.")

    def operand_type(self, name: str, default: str | None = None) -> DType:
        """Of A or B, which may have four bits."""
        text = self.text(name, default).removeprefix("torch.").removeprefix("c10::")
        return _FOUR_BITS.get(text) or self.dtype(name, default)

    def dtype(self, name: str, default: str | None = None) -> DType:
        text = self.text(name, default)
        bare = text.removeprefix("torch.").removeprefix("c10::").removesuffix("_r")
        if cuda := _CUDA_TYPE.fullmatch(bare):
            bare = f"{cuda['kind']}{cuda['bits']}{cuda['format'] or ''}" if cuda["field"] == "r" else "complex"
            bare = bare.replace("_", "")
        if _COMPLEX_OR_NARROW.fullmatch(bare):
            raise NotTunable(f"{name} is {quoted(text)}; ckgen has no such complex, 4-bit or 6-bit type here.")
        if fp8 := _FP8.fullmatch(bare):
            is_fnuz = fp8["fnuz"] or (text.endswith("_r") and self.rocm_fp8_is_fnuz)
            bare = ("f8e5m2" if bare[0] == "b" else "f8e4m3") + ("fnuz" if is_fnuz else "")
            self.has_vague_fp8 |= not fp8["fnuz"]
        try:
            return dtype_named(_BLAS_LETTERS.get(bare, bare))
        except Error as error:
            raise Error(f"{name}: {error}") from None
