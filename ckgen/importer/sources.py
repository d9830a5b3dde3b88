"""Finds the rows in CK's C++, with aliases, constants and the tables' own template parameters resolved."""

import gc
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ckgen.errors import Error
from ckgen.importer.files import MAX_TOTAL_BYTES, text_of, too_many
from ckgen.importer.syntax import MAX_DEPTH, Node, parse, too_deep
from ckgen.importer.tokens import CONDITION, Token, statements
from ckgen.spec.reader import Place

MAX_ROWS = 100_000
MAX_EXPANSION = 2_000_000  # template arguments that using tables fills in, and names that includes pass on
_LEAST_ARGUMENTS = 20  # of a row. CK's abstract classes, such as DeviceGemm, have fewer
_LONGEST_NAMESPACE = 1000
_DEVICE = re.compile(r"Device\w*Gemm")
_LIBRARY = "ck/library/"


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    """A type or a value, without its namespaces."""

    name: str
    arguments: tuple["Term", ...] = ()
    # A conflict is a name with two definitions. Opaque is an expression, or a type of the file's own.
    kind: Literal["plain", "parameter", "conflict", "opaque"] = "plain"
    is_open: bool = False  # it holds a template parameter
    depth: int = 0
    site: "Site | None" = None  # of a row


@dataclass(frozen=True, eq=False)
class Site:
    """Where a row is written. A line may hold several."""

    place: Place


class _Alias(NamedTuple):
    value: Term
    parameters: Sequence[tuple[Term, Term | None]] = ()  # each with its default
    is_forwarding: bool = False  # its one parameter is a pack, as in `using S = Sequence<Is...>`


def _is_device(name: str) -> bool:
    return bool(_DEVICE.match(name.rpartition("::")[2]))


def _is_alike(first: Term, second: Term) -> bool:
    """As far as a row can tell: it looks at no more than the first arguments of a tuple or a sequence."""
    names = [[each.name for each in (term, *term.arguments[:_LEAST_ARGUMENTS])] for term in (first, second)]
    return names[0] == names[1]


def _header(name: str, path: Path) -> Path | None:
    """Beside the file, or among the tables that a checkout keeps in library/include."""
    folders = [path.parent]
    if name.startswith(_LIBRARY):
        folders += [folder / "include" for folder in path.resolve().parents]
    # os.path never raises, whatever the name holds.
    return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)  # noqa: PTH113


@contextmanager
def _without_collection() -> Iterator[None]:
    """A table is one statement, so its whole tree is alive at once. The collector would walk it again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Sources:
    """Reads each file once, however many include it."""

    def __init__(self) -> None:
        # Each row as it is written, and then as each use of its table fills it in.
        self.rows: dict[Site, list[Term]] = defaultdict(list)
        self.files: dict[Path, _File] = {}
        # Rows repeat the same few arguments, so each is kept once.
        self._terms: dict[tuple[str, tuple[Term, ...]], Term] = {}
        self.size = self.row_count = self.expansion = 0

    def read(self, path: Path, depth: int = 0) -> "_File":
        if (key := path.resolve()) not in self.files:
            text = text_of(path)
            self.size += len(text)
            if self.size > MAX_TOTAL_BYTES:
                raise too_many(path)
            self.files[key] = _File(self, path, depth)
            with _without_collection():
                self.files[key].read(text)
        return self.files[key]

    def spend(self, amount: int, place: Place) -> None:
        self.expansion += amount
        if self.expansion > MAX_EXPANSION:
            raise Error(f"{place}: the templates expand to more than {MAX_EXPANSION:,} arguments. Import fewer files.")

    def term(self, name: str, arguments: Sequence[Term], site: Site | None, place: Place) -> Term:
        key = name, tuple(arguments)
        if not site and (known := self._terms.get(key)):
            return known
        depth = 1 + max((each.depth for each in arguments), default=0)
        if depth > MAX_DEPTH:
            raise too_deep(place.file, place.line)
        term = Term(*key, "plain", any(each.is_open for each in arguments), depth, site)
        if not site:
            return self._terms.setdefault(key, term)
        self.rows[site].append(term)
        self.row_count += 1
        if self.row_count > MAX_ROWS:
            raise Error(f"{place}: more than {MAX_ROWS:,} rows, counting each use of a table. Import fewer files.")
        return term

    def number(self, digits: str) -> Term:
        return self._terms.get((digits, ())) or self._terms.setdefault((digits, ()), Term(digits))

    def filled(self, term: Term, values: dict[Term, Term], place: Place) -> Term:
        if not term.is_open or not term.arguments:
            return values.get(term, term)
        self.spend(len(term.arguments), place)
        return self.term(term.name, [self.filled(each, values, place) for each in term.arguments], term.site, place)


class _File:
    def __init__(self, sources: Sources, path: Path, depth: int) -> None:
        self.sources, self.path, self.depth = sources, path, depth
        self.names: dict[str, _Alias] = {}  # qualified in full
        self.scopes = [""]  # the prefix of each one that is open
        self.braces: list[int] = []  # how many were open before each brace
        self.has_rows = False

    def read(self, text: str) -> None:
        for number, (tokens, end) in enumerate(statements(text, self.path)):
            if end == "#":
                self._directive(tokens[0])
                continue
            outside = len(self.scopes)
            # Template parameters, and what a function or a class declares, are seen only inside it.
            self._statement(parse(tokens, self.path, _is_device), end, f"{id(self)}.{number}::")
            if len(self.scopes) > MAX_DEPTH or len(self.scopes[-1]) > _LONGEST_NAMESPACE:
                raise too_deep(self.path, tokens[0].line if tokens else 1)
            if end == "{":
                self.braces.append(outside)
            else:
                del self.scopes[self.braces.pop() if end == "}" and self.braces else outside :]

    def _directive(self, token: Token) -> None:
        place = Place(str(self.path), token.line)
        named = re.match(r'#include "([^"]+)"', token.text)
        if named and (header := _header(named[1], self.path)):
            if self.depth == MAX_DEPTH:
                raise too_deep(self.path, token.line)
            included = self.sources.read(header, self.depth + 1)
            self.sources.spend(len(included.names), place)
            self.names |= included.names
            self.has_rows |= included.has_rows
        elif token.text.startswith("#define") and re.search(r"\bDevice\w++\s*+<", token.text):
            self.sources.term("#define", (), Site(place), place)
            self.has_rows = True

    def _statement(self, nodes: list[Node], end: str, own_scope: str) -> None:
        scope, words = self.scopes[-1], [node.text for node in nodes]
        if end == "{" and words[:1] == ["namespace"]:
            self.scopes += [scope + name + "::" for name in _nested(words[1:2])] or [scope]
            return
        self.scopes.append(own_scope)
        parameters, has_pack = [], False
        if words[:1] == ["template"]:
            parameters = [self._parameter(each) for each in nodes[0].arguments or () if each]
            has_pack = any(node.text == "." for each in nodes[0].arguments or () for node in each)
            nodes, words = nodes[1:], words[1:]
        equals = words.index("=") if "=" in words else 0
        if equals and (words[0] == "using" or {"constexpr", "const"} & set(words[:equals])):
            value = self._value(nodes[equals + 1 :])
            is_forwarding = has_pack and len(parameters) == len(value.arguments) == 1
            self._define(scope + words[equals - 1], _Alias(value, parameters, is_forwarding))
        elif words[:1] == ["typedef"] and len(words) > 2:
            self._define(scope + words[-1], _Alias(self._value(nodes[1:-1])))
        else:
            self._value(nodes)
            if words[:1] in (["struct"], ["class"]) and words[1:] and not _is_device(words[1]):
                self.names[scope + words[1]] = _Alias(Term(words[1], kind="opaque"))

    def _parameter(self, nodes: list[Node]) -> tuple[Term, Term | None]:
        equals = next((index for index, node in enumerate(nodes) if node.text == "="), len(nodes))
        default = self._value(nodes[equals + 1 :]) if nodes[equals + 1 :] else None
        parameter = Term(nodes[equals - 1].text, kind="parameter", is_open=True)
        self.names[self.scopes[-1] + parameter.name] = _Alias(parameter)
        return parameter, default

    def _define(self, name: str, alias: _Alias) -> None:
        if name in self.names and not _is_alike(self.names[name].value, alias.value):
            alias = _Alias(Term(name.rpartition("::")[2], kind="conflict"))
        self.names[name] = alias

    def _value(self, nodes: Sequence[Node]) -> Term:
        terms = [self._resolved(node) for node in nodes if node.text != "typename"]
        if len(terms) == 1:
            return terms[0]
        text = CONDITION if any(node.text == CONDITION for node in nodes) else " ".join(node.text for node in nodes)
        # Its terms are kept for the rows among them, which an #if may part with no comma.
        depth = max((each.depth for each in terms), default=0)
        if depth >= MAX_DEPTH:
            raise too_deep(self.path, nodes[0].line)
        is_open = any(each.is_open for each in terms)
        return Term(text, tuple(terms), "opaque", is_open, depth + 1)

    def _resolved(self, node: Node) -> Term:
        if node.text.isdigit() and node.arguments is None:
            return self.sources.number(node.text)
        place = Place(str(self.path), node.line)
        arguments = [self._value(each) for each in node.arguments or ()]
        found = (self.names.get(scope + node.text.removeprefix("::")) for scope in reversed(self.scopes))
        alias = next(filter(None, found), None)
        if alias is None:
            name = node.text.rpartition("::")[2]
            is_row = name.startswith("Device") and len(arguments) >= _LEAST_ARGUMENTS
            self.has_rows |= is_row
            return self.sources.term(name, arguments, Site(place) if is_row else None, place)
        if alias.is_forwarding:
            return self.sources.term(alias.value.name, arguments, None, place)
        if not alias.parameters:
            return alias.value
        self.sources.spend(len(alias.parameters), place)
        values: dict[Term, Term] = {}
        for index, (parameter, default) in enumerate(alias.parameters):
            given = arguments[index] if index < len(arguments) else None
            values[parameter] = given or self.sources.filled(default or parameter, values, place)
        return self.sources.filled(alias.value, values, place)


def _nested(names: list[str]) -> Iterator[str]:
    """`a::b` opens `a`, and then `a::b`."""
    for name in names:
        parts = name.split("::", MAX_DEPTH)
        yield from ("::".join(parts[: count + 1]) for count in range(len(parts)))
