"""Tables with named columns: ckgen's own CSV, aiter's, and the results that the bench programs print."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from ckgen.errors import Error, quoted
from ckgen.hardware.dtypes import DType, dtype_named
from ckgen.workloads import aiter
from ckgen.workloads.calls import Call, require_product
from ckgen.workloads.columns import UnknownColumn, column_names
from ckgen.workloads.fields import MAX_COUNT, Fields, NotTunable
from ckgen.workloads.lines import is_comment
from ckgen.workloads.rows import problem_of_row

MAX_COLUMNS = 1000

_SEPARATORS = ",;\t| "
_LONE_M = re.compile(r"m\b(?<!\wm)")
# A comment sign, as numpy.savetxt writes it, or the number of one of hipblaslt-bench's solutions.
_BEFORE_HEADER = re.compile(r"^ *(?:#+ *|\[\d+\]:)")
_NUMBERED = re.compile(r" *#\d")
_SUMMARY = re.compile(r"(?:.* )?(?:sub-?)?totals?|totals?\b.*|sum|average|avg|mean|geomean|median")

Row = tuple[str, ...] | str  # the cells that are read, or why the row is left out


class Table:
    """The rows under one header."""

    def __init__(
        self, headings: list[str], separator: str, path: Path, dtype: DType | None, is_commented: bool
    ) -> None:
        if len(headings) > MAX_COLUMNS:
            raise Error(f"The table has over {MAX_COLUMNS:,} columns. Remove those that are not needed.")
        self._separator = separator
        self._width = len(headings)
        self._dtype = dtype
        self._file_name = path.stem.lower()
        self._dtype_in_name = _dtype_in_name(self._file_name)
        self._names: dict[int, str] = {}
        self._unknown: dict[int, UnknownColumn] = {}
        for position, name in enumerate(column_names(headings)):
            if name and headings[position] in headings[:position]:
                raise Error(f"Two columns give {name}. Remove one.")
            if name:
                self._names[position] = name
            else:
                self._unknown[position] = UnknownColumn(headings[position])
        self.unread = [column.heading for column in self._unknown.values() if column.heading]
        self.is_commented = is_commented
        self.is_printed = "transa" in self._names.values() and "us" in headings

    @classmethod
    def under(cls, line: str, path: Path, dtype: DType | None) -> "Table | None":
        """The table that `line` is the header of, if it is one."""
        if not _LONE_M.search(line):
            return None
        for separator in _SEPARATORS:
            # A lone # heads a column of row numbers.
            has_numbers = separator != " " and line.lstrip(" #").startswith(separator)
            headings = _cells(line if has_numbers else _BEFORE_HEADER.sub("", line), separator)
            is_prose = separator == " " and "k" not in headings
            if "m" in headings and "n" in headings and not is_prose:
                return cls(headings, separator, path, dtype, is_comment(line) and not has_numbers)
        return None

    def find(self, line: str) -> Row | None:
        """None if the line is a comment, or other text under a header that is itself a comment or printed."""
        cells = _cells(line, self._separator)
        is_among_text = is_comment(line) or self.is_commented or self.is_printed
        if is_among_text and not self._is_like_row(cells):
            return None
        if is_comment(line) and not (_NUMBERED.match(line) and 0 in self._unknown):
            return "The row is commented out."
        if _SUMMARY.fullmatch(next(filter(None, cells), "").rstrip(":")):
            return "The row sums up the others."
        if any(cells[self._width :]):
            raise Error(
                f"The row has {len(cells)} cells and the header {self._width}. "
                "Remove the extra ones, or quote a cell that holds the separator."
            )
        cells += [""] * (self._width - len(cells))
        for position, column in self._unknown.items():
            if column.could_change_problem(cells[position]):
                return (
                    f"ckgen does not know the column {quoted(column.heading)}. "
                    "If it does not change the problem, remove it, or add the word 'note' to its heading."
                )
        return tuple([cells[position] for position in self._names])

    def _is_like_row(self, cells: list[str]) -> bool:
        sizes = [position for position, name in self._names.items() if name in ("m", "n")]
        return max(sizes) < len(cells) and any(cells[position].lstrip("# ")[:1].isdecimal() for position in sizes)

    def read(self, row: Row) -> Call:
        if isinstance(row, str):
            raise NotTunable(row)
        fields = Fields((name, cell) for name, cell in zip(self._names.values(), row, strict=True) if cell)
        if "m" not in fields and "n" not in fields:
            raise NotTunable("The row has no sizes.")
        count = fields.integer("count", 1, MAX_COUNT)
        if count == 0:
            raise NotTunable("count is 0.")
        require_product(fields)
        aiter.take_blocks(fields, self._file_name, self._dtype)
        if not any(name in fields for name in ("dtype", "a_type", "q_dtype_w")):
            fields.values["dtype"] = self._default_dtype(fields).name
        return Call.of(problem_of_row(fields, self._file_name), fields, count, "printed" if self.is_printed else "made")

    def _default_dtype(self, fields: Fields) -> DType:
        if self._dtype:
            return self._dtype
        if self._dtype_in_name:
            fields.assumed.append(f"The type is {self._dtype_in_name}, by the file's name; see --dtype.")
            return self._dtype_in_name
        raise Error("The type is unknown. Give it with --dtype (such as --dtype bf16), or in a dtype column.")


def call_of_cells(cells: Mapping[str, str]) -> Call:
    """One row, given by its columns' names. It states its type."""
    named = zip(column_names(list(cells)), cells.values(), strict=True)
    fields = Fields((str(name), cell) for name, cell in named if cell or name != "d")
    return Call.of(problem_of_row(fields), fields)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise Error(f"{quoted(line)} cannot be split into cells: {error}. Shorten it.") from None


def _dtype_in_name(name: str) -> DType | None:
    """The type that the name spells out, if just one. aiter's `a8w8` does not: it may be i8 or fp8."""
    found = set(re.findall(r"(?<![a-z0-9])(?:bf16|[tx]f32|fp?(?:16|32|64)|i8|int8)(?![a-z0-9])", name))
    is_quantized = re.search(r"a\d+w\d|fp?[48]", name)
    return dtype_named(found.pop()) if len(found) == 1 and not is_quantized else None
