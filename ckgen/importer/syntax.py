"""A C++ statement as a tree of template arguments. Of anything else it keeps only the text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ckgen.errors import Error, quoted
from ckgen.importer.tokens import Token

MAX_DEPTH = 64


class Node(NamedTuple):
    """A word or a sign, with what follows it in angle brackets. `(` has the arguments of a call."""

    text: str
    line: int
    arguments: "tuple[list[Node], ...] | None" = None


@dataclass
class _Bracket:
    head: Node
    arguments: list[list[Node]] = field(default_factory=lambda: [[]])

    def closed(self) -> Node:
        return self.head._replace(arguments=() if self.arguments == [[]] else tuple(self.arguments))


def too_deep(path: Path | str, line: int) -> Error:
    return Error(f"{path}:{line}: nested more than {MAX_DEPTH} deep. No table needs that: flatten it.")


def parse(tokens: Sequence[Token], path: Path, must_close: Callable[[str], bool]) -> list[Node]:
    """A `<` that is never closed is a comparison, unless `must_close` holds for the word before it."""
    statement: list[Node] = []
    brackets = [_Bracket(Node("", 0), [statement])]

    def close(is_proper: bool = True) -> None:
        node = brackets.pop().closed()
        if not is_proper and must_close(node.text):
            raise Error(f"{path}:{node.line}: the arguments of {quoted(node.text)} have no end. Close them with >.")
        brackets[-1].arguments[-1].append(node)

    for text, line in tokens:
        inner = brackets[-1]
        nodes = inner.arguments[-1]
        if text == "," and len(brackets) > 1:
            inner.arguments.append([])
        elif text == "(" or (text == "<" and nodes and nodes[-1].text[-1:].replace("_", "a").isalnum()):
            brackets.append(_Bracket(nodes.pop() if text == "<" else Node(text, line)))
            if len(brackets) > MAX_DEPTH:
                raise too_deep(path, line)
        elif text == ">" and inner.head.text not in ("", "("):
            close()
        elif text == ")":
            while brackets[-1].head.text not in ("", "("):
                close(is_proper=False)
            if len(brackets) > 1:
                close()
        else:
            nodes.append(Node(text, line))
    while len(brackets) > 1:
        close(is_proper=False)
    return statement
