"""C++ text as statements of tokens, without comments, strings and what `#if 0` turns off."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ckgen.errors import Error

CONDITION = "#if"  # the token for any line of an #if whose outcome depends on the build

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<comment> //(?:\\\n|.)*+ | /\*(?s:.*?)(?:\*/|(?P<unclosed>\Z)) | \{\}(?=\s*+[,>]) )
    | (?P<directive> \#(?:\\\n|[^\n/]|/(?![/*]))*+ )
    | (?P<text> "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])' | (?:::)?\w++(?:\s*+::\s*+\w++)*+ | \S )
    | \Z)""",
    re.VERBOSE,
)
_DIRECTIVE = re.compile(r"#\s*(\w*)(.*)", re.DOTALL)


class Token(NamedTuple):
    text: str
    line: int


class _Conditions:
    """The open #ifs. Only `0` and `1` are known, so every branch of any other is read."""

    def __init__(self) -> None:
        # For each: whether this branch is read, and whether no later one can be.
        self.open = [(True, True)]

    @property
    def is_read(self) -> bool:
        return self.open[-1][0]

    def follow(self, word: str, condition: str) -> bool:
        """Returns whether the build decides the branch that starts here."""
        if word.startswith("if"):
            self.open.append((False, not self.is_read))
        elif len(self.open) == 1:
            return False
        is_settled = self.open.pop()[1]
        if word == "endif":
            return False
        self.open.append((not is_settled and condition != "0", is_settled or condition == "1"))
        return self.is_read and condition not in ("1", "")


def _tokens(text: str, path: Path) -> Iterator[Token]:
    line, counted, conditions = 1, 0, _Conditions()
    for found in _TOKEN.finditer(text):
        if not (kind := found.lastgroup):
            return
        line, counted = line + text.count("\n", counted, found.start(kind)), found.start(kind)
        if kind == "text":
            if conditions.is_read:
                yield Token("".join(found[kind].split()), line)
        elif found["unclosed"] is not None:
            raise Error(f"{path}:{line}: this comment has no end. Close it with */.")
        elif kind == "directive" and (directive := _DIRECTIVE.match(found[kind])):
            word, rest = directive[1], directive[2].strip()
            if word.startswith(("if", "el", "endif")):
                if conditions.follow(word, rest):
                    yield Token(CONDITION, line)
            elif conditions.is_read:
                yield Token(f"#{word} {rest}", line)


def statements(text: str, path: Path) -> Iterator[tuple[list[Token], str]]:
    """Each with what ends it: `;`, a brace or nothing. A directive such as #include is one token, and ends in `#`."""
    tokens: list[Token] = []
    for token in _tokens(text, path):
        if token.text in (";", "{", "}"):
            yield tokens, token.text
            tokens = []
        elif token.text == CONDITION:
            tokens += [token] if tokens else []
        elif token.text[0] == "#":
            yield [token], "#"
        else:
            tokens.append(token)
    yield tokens, ""
