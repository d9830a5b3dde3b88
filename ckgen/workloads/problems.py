"""The records that every format is read into. Equal records are one problem.

Sizes, leading dimensions and strides count values, not bytes, and are legal: sizes are positive and outputs do not
overlap. With a batch of 1 the strides are 0; with a larger one, an input's stride of 0 is a broadcast.
"""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, Literal, NamedTuple

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.spec.gemm.types import Scales

Shape = Literal["scalar", "row", "column", "full"]
_NO_SCALES = Scales()


@dataclass(frozen=True, slots=True)
class DOperand:
    """An array that the epilogue reads. A row holds n values, a column m."""

    dtype: DType
    shape: Shape


class Storage(NamedTuple):
    order: str  # R or C
    ld: int
    stride: int


@dataclass(frozen=True, slots=True)
class GemmProblem:
    op: ClassVar[str] = "gemm"

    dtype: DType  # A's
    out_dtype: DType
    layout: str  # RRR, RCR, CRR or CCR. Only a gated or quantised product, which has no transpose, may end in C
    batch: int
    m: int
    n: int
    k: int
    lda: int
    ldb: int
    ldc: int
    stride_a: int
    stride_b: int
    stride_c: int
    beta_nonzero: bool = False
    epilogue: str | None = None
    d: tuple[DOperand, ...] = ()
    b2: Storage | None = None
    out_dtype2: DType | None = None  # of a second output,
    c2: Storage | None = None  # and where it lies
    b_dtype: DType | None = None  # where it is not A's
    scales: Scales = _NO_SCALES  # those that the main loop applies. Any others are in `d`

    @property
    def b_type(self) -> DType:
        return self.b_dtype or self.dtype

    @property
    def is_quantized(self) -> bool:
        return bool(self.b_dtype) or any(self.scales)

    @property
    def scaling(self) -> str:
        return f"scales {self.scales}" * any(self.scales)

    @property
    def flops(self) -> int:
        return (4 if self.b2 else 2) * self.batch * self.m * self.n * self.k

    @property
    def types(self) -> str:
        outputs = " and ".join(each.name for each in (self.out_dtype, self.out_dtype2) if each)
        inputs = f"{self.dtype} by {self.b_dtype}" if self.b_dtype else self.dtype.name
        return inputs if outputs == self.dtype.name else f"{inputs} to {outputs}"

    def with_fp8(self, fnuz: bool) -> "GemmProblem":
        """With every fp8 type in one encoding."""

        def encoded(dtype: DType) -> DType:
            return DTYPES[dtype.name.removesuffix("fnuz") + "fnuz" * fnuz] if dtype.is_fp8 else dtype

        return replace(
            self,
            dtype=encoded(self.dtype),
            b_dtype=None if encoded(self.b_type) == encoded(self.dtype) else encoded(self.b_type),
            out_dtype=encoded(self.out_dtype),
            out_dtype2=self.out_dtype2 and encoded(self.out_dtype2),
            d=tuple(replace(each, dtype=encoded(each.dtype)) for each in self.d),
        )

    def __str__(self) -> str:
        words = [self.op, self.types, self.layout, _sizes(self.batch, self.m, self.n, self.k), self.scaling]
        return " ".join(filter(None, [*words, "beta" * self.beta_nonzero, self.epilogue]))

    def as_json(self) -> dict[str, object]:
        return _shared_json(self) | {
            "out_dtype": self.out_dtype.name,
            "beta_nonzero": self.beta_nonzero,
            "epilogue": self.epilogue,
            "d": [{"dtype": operand.dtype.name, "shape": operand.shape} for operand in self.d],
            **({"b2": self.b2._asdict()} if self.b2 else {}),
            **({"c2": self.c2._asdict() | {"dtype": str(self.out_dtype2)}} if self.c2 else {}),
            **({"b_dtype": self.b_dtype.name} if self.b_dtype else {}),
            **{f"scale_{name}": block for name, block in self.scales.as_spec().items()},
        }


@dataclass(frozen=True, slots=True)
class GroupedProblem(GemmProblem):
    """`batch` counts the groups, and m and k are those of all together. A matrix that they share has a stride of 0."""

    op: ClassVar[str] = "grouped_gemm"

    groups_along: str = "m"
    index: str = "none"

    @classmethod
    def of(cls, problem: GemmProblem, groups_along: str, index: str) -> "GroupedProblem":
        return cls(*(getattr(problem, each.name) for each in fields(problem)), groups_along, index)  # type: ignore[call-arg]

    @property
    def cuts_rows(self) -> bool:
        return self.groups_along == "m"

    @property
    def flops(self) -> int:
        return (4 if self.b2 else 2) * self.m * self.n * self.k

    @property
    def grouping(self) -> str:
        indices = {"none": "", "both": ", gather, scatter"}.get(self.index, f", {self.index}")
        return f"{self.batch} groups along {self.groups_along}{indices}"

    def __str__(self) -> str:
        words = [self.op, self.types, self.layout, _sizes(1, self.m, self.n, self.k), "in", self.grouping, self.scaling]
        return " ".join(filter(None, [*words, "beta" * self.beta_nonzero, self.epilogue]))

    def as_json(self) -> dict[str, object]:
        return GemmProblem.as_json(self) | {"groups_along": self.groups_along, "row_index": self.index}


@dataclass(frozen=True, slots=True)
class TrsmProblem:
    """Column-major, as rocBLAS logs it. B is m×n; the result overwrites it, and so stands for C."""

    op: ClassVar[str] = "trsm"
    layout: ClassVar[str] = "CCC"

    dtype: DType
    side: str  # L or R
    uplo: str  # L or U
    trans: str  # N or T
    diag: str  # N or U
    batch: int
    m: int
    n: int
    lda: int
    ldb: int
    stride_a: int
    stride_b: int

    @property
    def k(self) -> int:
        return self.m if self.side == "L" else self.n

    @property
    def ldc(self) -> int:
        return self.ldb

    @property
    def stride_c(self) -> int:
        return self.stride_b

    @property
    def flops(self) -> int:
        return self.batch * self.m * self.n * self.k

    def __str__(self) -> str:
        variant = self.side + self.uplo + self.trans + self.diag
        return f"{self.op} {self.dtype} {variant} {_sizes(self.batch, self.m, self.n)}"

    def as_json(self) -> dict[str, object]:
        modes = {"side": self.side, "uplo": self.uplo, "trans": self.trans, "diag": self.diag}
        return _shared_json(self) | modes


Problem = GemmProblem | TrsmProblem


def _sizes(batch: int, *extents: int) -> str:
    return f"{batch} of " * (batch > 1) + "x".join(map(str, extents))


def _shared_json(problem: Problem) -> dict[str, object]:
    names = ("layout", "batch", "m", "n", "k", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")
    return {"op": problem.op, "dtype": problem.dtype.name} | {name: getattr(problem, name) for name in names}
