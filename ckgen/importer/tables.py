"""A row of one of CK's instance tables: from its template arguments to what they mean."""

import re
from collections.abc import Iterator, Mapping
from math import prod
from typing import TypeVar

from ckgen.errors import quoted
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.hardware.targets import Target
from ckgen.importer.device_ops import DEVICE_OPS
from ckgen.importer.elementwise import OPERATIONS
from ckgen.importer.rows import Entry, LeftOut, Loop, Multiply, Row, fp8_of, why_unpaired
from ckgen.importer.sources import Site, Term
from ckgen.importer.tokens import CONDITION
from ckgen.integers import ceil_div
from ckgen.spec.epilogue import OPERANDS, parse_epilogue, parse_transform
from ckgen.spec.fields import MAX_EXTENT, Grid, Tile
from ckgen.spec.gemm.transform import Transform

T = TypeVar("T")
# With the short names that CK's tables give them, so that a few pasted rows need no declarations.
_LAYOUTS = {"RowMajor": "R", "Row": "R", "ColumnMajor": "C", "Col": "C"}
_TYPES = {
    name: dtype
    for dtype, names in {
        "f16": "half_t _Float16 F16",
        "bf16": "bhalf_t BF16",
        "f32": "float F32",
        "tf32": "tf32_t TF32",
        "f64": "double F64",
        "i8": "int8_t I8",
        "i32": "int32_t int I32",
        "f8": "f8_t F8",
        "bf8": "bf8_t BF8",
        "f8e4m3fnuz": "f8_fnuz_t",
        "f8e5m2fnuz": "bf8_fnuz_t",
        "f8e4m3": "f8_ocp_t",
        "f8e5m2": "bf8_ocp_t",
    }.items()
    for name in names.split()
}
_LOOPS: dict[str, Loop] = {"v2": "prefetching", "v4": "double-buffered"}
_WAVE_SIZES = {"mfma": (64,), "wmma": (32,), "dpp": (32, 64)}
_FMA_SIDE = 8  # ckgen lays a wave of multiply-adds out as rows of eight lanes


class _Open(LeftOut):
    """The row as it is written, before a use of its table fills it in."""


def _plain(parameter: str, term: Term) -> Term:
    name = quoted(term.name)
    if term.kind == "parameter":
        raise _Open(f"{parameter} is the table's own parameter {name}. Add the file that uses the table.")
    if term.kind == "conflict":
        raise LeftOut(f"{parameter} {name} has two definitions. Keep one.")
    if term.kind == "opaque":
        raise LeftOut(f"{parameter} {name} is an expression, or a type of this file's own. Write its value, or CK's.")
    return term


def _among(parameter: str, term: Term, known: Mapping[str, T], remedy: str) -> T:
    if _plain(parameter, term).name not in known:
        raise LeftOut(f"{parameter} {quoted(term.name)} is unknown. {remedy}")
    return known[term.name]


def _number(parameter: str, term: Term) -> int:
    digits = re.fullmatch(r"([1-9][0-9]{0,8})[uUlL]{0,3}", _plain(parameter, term).name)
    if not digits or int(digits[1]) > MAX_EXTENT:
        raise LeftOut(f"{parameter} {quoted(term.name)} is not a whole number from 1 to {MAX_EXTENT:,}. Write one.")
    return int(digits[1])


def _dtype(parameter: str, term: Term, target: Target) -> DType:
    name = _among(parameter, term, _TYPES, "If it is an alias, include the header that defines it.")
    return DTYPES.get(name) or fp8_of(name, target)


class _Arguments:
    def __init__(self, term: Term, target: Target) -> None:
        if term.name == "#define":
            raise LeftOut("macros are not expanded. Write the row out.")
        if term.name not in DEVICE_OPS:
            raise LeftOut(f"{quoted(term.name)} is not a device operation that ckgen imports.")
        if any(each.name == CONDITION for each in term.arguments):
            raise LeftOut("an #if stands among its arguments. Keep one branch.")
        self.op, self.target, count = DEVICE_OPS[term.name], target, len(term.arguments)
        if not self.op.required <= count <= len(self.op.parameters):
            counts = " to ".join(map(str, dict.fromkeys((self.op.required, len(self.op.parameters)))))
            raise LeftOut(f"it has {count} arguments, and {term.name} takes {counts}. Compare it with its neighbours.")
        self.terms = dict(zip(self.op.parameters, term.arguments, strict=False))

    def number(self, parameter: str) -> int:
        return _number(parameter, self.terms[parameter])

    def dtype(self, parameter: str) -> DType:
        return _dtype(parameter, self.terms[parameter], self.target)

    def word(self, parameter: str, default: str) -> str:
        return _plain(parameter, self.terms[parameter]).name if parameter in self.terms else default

    @property
    def input(self) -> DType:
        a, b = self.dtype("ADataType"), self.dtype("BDataType")
        if reason := why_unpaired(a, b):
            raise LeftOut(reason)
        computed = {self.dtype(name) for name in ("ComputeTypeA", "ComputeTypeB") if name in self.terms} - {a}
        if a.name == "f32" and computed == {DTYPES["tf32"]}:
            return computed.pop()
        if computed:
            raise LeftOut(f"it converts {a} to {min(map(str, computed))} to multiply, which no spec does.")
        return a

    @property
    def layout(self) -> str:
        for name in ("PermuteA", "PermuteB"):
            if self.word(name, "false") not in ("false", "0"):
                raise LeftOut(f"{name} is set, and ckgen takes A and B in rows or columns.")
        names = ("ALayout", "BLayout", "CLayout")
        return "".join(_among(name, self.terms[name], _LAYOUTS, "Use Row or Col.") for name in names)

    @property
    def d(self) -> tuple[DType, ...]:
        types = _plain("DsDataType", self.terms.get("DsDataType", Term("Tuple")))
        _among("DsDataType", types, {"Tuple": True, "Empty_Tuple": True}, "Write it as ck::Tuple<F16>.")
        if len(types.arguments) > len(OPERANDS):
            raise LeftOut(f"DsDataType has {len(types.arguments):,} types, and an epilogue takes {len(OPERANDS)}.")
        return tuple(_dtype("DsDataType", each, self.target) for each in types.arguments)

    @property
    def transform(self) -> tuple[Transform, tuple[str, ...]]:
        """With what its caller must do differently."""
        expressions, changes = [], []
        for operand in "ab":
            term = self.terms[parameter := f"{operand.upper()}ElementwiseOperation"]
            remedy = "Import the row with PassThrough, and write its `transform` in the spec."
            operation = _among(parameter, term, OPERATIONS, remedy)
            if operation.operands:
                raise LeftOut(f"{parameter} {term.name} takes several operands. {remedy}")
            expressions.append(parse_transform(operation.epilogue.replace("acc", operand), operand))
            changes += [f"{term.name} on {operand.upper()}: {operation.change}"] * bool(operation.change)
        return Transform(*expressions), tuple(changes)

    @property
    def ending(self) -> tuple[str, tuple[DType, ...], tuple[str, ...]]:
        """The epilogue, its operands' types, and what its caller must do differently."""
        term, d = self.terms["CElementwiseOperation"], self.d
        remedy = "Import the row with PassThrough and no Ds, and write its `epilogue` in the spec."
        operation = _among("CElementwiseOperation", term, OPERATIONS, remedy)
        if len(d) != operation.operands:
            raise LeftOut(f"{term.name} takes {operation.operands} Ds, and DsDataType has {len(d)}.")
        used = parse_epilogue(operation.epilogue).operand_count
        if any(each != self.dtype("CDataType") for each in d[used:]):
            raise LeftOut(f"{term.name}'s D must have C's type, to be the call's c.")
        return operation.epilogue, d[:used], (f"{term.name}: {operation.change}",) * bool(operation.change)

    @property
    def tile(self) -> Tile:
        k = self.number("KPerBlock") if "KPerBlock" in self.terms else self.number("K0PerBlock") * self.number("K1")
        if k > MAX_EXTENT:
            raise LeftOut(f"K0PerBlock * K1 is {k:,}, and the most is {MAX_EXTENT:,}.")
        return Tile(self.number("MPerBlock"), self.number("NPerBlock"), k)

    @property
    def multiply(self) -> Multiply:
        return Multiply(self.op.unit, *(self.number(name) for name in ("MPerXDL", "NPerXDL") if name in self.terms))

    @property
    def waves(self) -> Grid:
        if self.op.unit == "fma":
            return self._fma_waves()
        tile, threads = self.tile, self.number("BlockSize")
        share = Grid(self.multiply.m * self.number("MXdlPerWave"), self.multiply.n * self.number("NXdlPerWave"))
        waves = Grid(tile.m // share.m, tile.n // share.n)
        if tile.m % share.m or tile.n % share.n or threads / waves.size not in _WAVE_SIZES[self.op.unit]:
            raise LeftOut(f"BlockSize {threads} does not cover tile {tile} with {share} for each wave. Check the row.")
        return waves

    def _fma_waves(self) -> Grid:
        """CK lays out threads, not waves. These are as many, in the nearest shape that divides the tile."""
        down, across = (
            prod(_number(name, each) for each in _plain(name, self.terms[name]).arguments[:4])
            for name in ("ThreadClusterM", "ThreadClusterN")
        )
        tile, threads, wave_size = self.tile, self.number("BlockSize"), self.target.family.wave_size
        if down * across != threads:
            raise LeftOut(f"BlockSize {threads} is not its {down}x{across} thread cluster. Check the row.")
        count, height = ceil_div(threads, wave_size), wave_size // _FMA_SIDE
        return min(
            (Grid(m, count // m) for m in range(1, count + 1) if count % m == 0),
            key=lambda grid: (
                bool(tile.m % (grid.m * height) or tile.n % (grid.n * _FMA_SIDE)),
                abs(grid.m * height - down),
            ),
        )

    @property
    def loop(self) -> Loop:
        if "BlkGemmPipelineVer" in self.terms:
            return _LOOPS.get(self.word("BlkGemmPipelineVer", ""), "plain")
        return "plain" if self.word("NumGemmKPrefetchStage", "1") in ("0", "1") else "prefetching"


def _row(term: Term, target: Target) -> Row:
    arguments = _Arguments(term, target)
    dtype, (transform, of_operands), (epilogue, d, changes) = arguments.input, arguments.transform, arguments.ending
    b = arguments.dtype("BDataType")
    return Row(
        input=dtype,
        narrow_b=b if b.bits < dtype.bits else None,
        output=arguments.dtype("CDataType"),
        d=d,
        accumulator=arguments.dtype("AccDataType"),
        layout=arguments.layout,
        epilogue=epilogue,
        transform=transform,
        tile=arguments.tile,
        multiply=arguments.multiply,
        waves=arguments.waves,
        loop=arguments.loop,
        changes=of_operands + changes,
    )


def entries_of(site: Site, terms: list[Term], target: Target) -> Iterator[Entry]:
    """One for each meaning that the uses of its table give the row."""
    meanings: dict[Row | str, None] = {}
    unfilled = ""
    for term in terms:
        try:
            meanings[_row(term, target)] = None
        except _Open as reason:
            unfilled = str(reason)
        except LeftOut as reason:
            meanings[str(reason)] = None
    return (Entry(site.place, row) for row in meanings or [unfilled])
