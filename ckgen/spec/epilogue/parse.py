"""An epilogue's or a transform's text, checked against a whitelist and turned into its graph."""

import ast
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from ckgen.errors import SpecError, quoted, suggestion
from ckgen.spec.epilogue.graph import ACCUMULATORS, OPERANDS, Application, Epilogue, Node, type_of
from ckgen.spec.epilogue.operators import FUNCTIONS, OPERATORS, Type

MAX_LENGTH = 500
MAX_DEPTH = 32
MAX_POWER = 8
MAX_OUTPUTS = 2
_LARGEST_CONSTANT = 3.4e38  # fits an f32
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


class _Dialect(NamedTuple):
    inputs: tuple[str, ...]
    most_outputs: int
    # For messages.
    listed: str
    example: str
    for_large_constant: str


_OF_EPILOGUE = _Dialect(
    (*ACCUMULATORS, *OPERANDS), MAX_OUTPUTS, "acc, acc2, d0 to d3", "relu(acc + d0)", "Pass it as a D operand."
)


class _Builder:
    """Its methods return a node's index."""

    def __init__(self, dialect: _Dialect) -> None:
        self._dialect = dialect
        self.nodes: list[Node] = []

    def _add(self, node: Node) -> int:
        if node not in self.nodes:
            self.nodes.append(node)
        return self.nodes.index(node)

    def _apply(self, operator: str, *arguments: int) -> int:
        types = OPERATORS[operator].parameter_types.values()
        return self._add(Application(operator, tuple(map(self.converted, arguments, types))))

    def converted(self, index: int, wanted: Type) -> int:
        """As in NumPy, a boolean is 1 or 0, and a number is true unless it is 0."""
        if type_of(self.nodes[index]) is wanted:
            return index
        if wanted is Type.BOOLEAN:
            return self._apply("!=", index, self._add(0.0))
        return self._apply("where", index, self._add(1.0), self._add(0.0))

    def read(self, tree: ast.expr, depth: int = 0) -> int:
        """This is the whitelist."""
        if depth > MAX_DEPTH:
            raise SpecError(f"the expression nests more than {MAX_DEPTH} deep. Simplify it.")

        def apply(operator: str, *arguments: ast.expr) -> int:
            return self._apply(operator, *(self.read(each, depth + 1) for each in arguments))

        match tree:
            case ast.Name(id=name) if name in self._dialect.inputs:
                return self._add(name)
            case ast.Name(id=name):
                raise SpecError(f"{quoted(name)} is not an operand. {suggestion(name, self._dialect.inputs)}")
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if value > _LARGEST_CONSTANT:
                    raise SpecError(f"a constant is more than {_LARGEST_CONSTANT}. {self._dialect.for_large_constant}")
                return self._add(float(value))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(tree.operand, depth + 1)
            case ast.UnaryOp(op=ast.USub()):
                return apply("unary -", tree.operand)
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=n)) if type(n) is int and 1 <= n <= MAX_POWER:
                power = base = self.read(tree.left, depth + 1)
                for _ in range(n - 1):
                    power = self._apply("*", base, power)
                return power
            case ast.BinOp(op=operator) if type(operator) in _ARITHMETIC:
                return apply(_ARITHMETIC[type(operator)], tree.left, tree.right)
            case ast.Compare(ops=[comparison], comparators=[right]) if type(comparison) in _COMPARISONS:
                return apply(_COMPARISONS[type(comparison)], tree.left, right)
            case ast.Compare(ops=[_, _, *_]):
                raise SpecError("comparisons are chained. Multiply them, as in (0 < acc) * (acc < 6).")
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                _require_signature(name, len(arguments))
                return apply(name, *arguments)
        raise SpecError(
            f"this kind of expression is not allowed. Use {self._dialect.listed}, numbers, + - * /, ** with a "
            f"power from 1 to {MAX_POWER}, {' '.join(_COMPARISONS.values())}, and {', '.join(FUNCTIONS)}."
        )


def _require_signature(name: str, count: int) -> None:
    if name not in FUNCTIONS:
        raise SpecError(f"{quoted(name)} is not a function that ckgen supports. {suggestion(name, FUNCTIONS)}")
    if count != len(FUNCTIONS[name].parameter_types):
        raise SpecError(f"{name} is given {count} arguments. Write {name}({FUNCTIONS[name].parameters}).")


def _require_short(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise SpecError(f"the expression takes {len(text):,} characters; the most is {MAX_LENGTH}. Shorten it.")
    return text


def _graph_of(tree: ast.expr, dialect: _Dialect) -> Epilogue:
    trees, builder = tree.elts if isinstance(tree, ast.Tuple) and len(tree.elts) > 1 else [tree], _Builder(dialect)
    if len(trees) > dialect.most_outputs:
        raise SpecError(f"there are {len(trees)} outputs; the most is {dialect.most_outputs}. Leave some out.")
    outputs = tuple(builder.converted(builder.read(each), Type.NUMBER) for each in trees)
    return Epilogue(", ".join(map(ast.unparse, trees)), tuple(builder.nodes), outputs)


def _parsed(text: str, dialect: _Dialect) -> Epilogue:
    # Comments go before the lines are joined, or one would swallow the lines after it.
    line = " ".join(re.sub("#.*", "", _require_short(text)).lower().split())
    try:
        with warnings.catch_warnings(action="ignore"):
            epilogue = _graph_of(ast.parse(line, mode="eval").body, dialect)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = " In a YAML list, quote one that holds a comma." if line.count("(") > line.count(")") else ""
        raise SpecError(f"{quoted(text)} is not an expression. Write one such as {dialect.example}.{hint}") from None
    except SpecError as error:
        raise SpecError(f"in {quoted(text)}, {error}") from None
    # The one spelling is what manifests and databases store, so it must be readable in turn.
    _require_short(epilogue.text)
    return epilogue


@lru_cache(maxsize=1024)
def parse_epilogue(text: str) -> Epilogue:
    return _parsed(text, _OF_EPILOGUE)


@lru_cache(maxsize=1024)
def parse_transform(text: str, operand: str) -> Epilogue | None:
    """An expression over `operand`, which is a or b. None if it changes nothing."""
    if text.lower() == "none":
        return None
    graph = _parsed(text, _Dialect((operand,), 1, operand, f"relu({operand})", "Use a smaller one."))
    return None if graph.nodes == (operand,) else graph
