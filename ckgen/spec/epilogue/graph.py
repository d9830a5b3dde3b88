"""An epilogue as a typed graph, in which equal subexpressions are one node."""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from ckgen.spec.epilogue.operators import FUNCTIONS, OPERATORS, Operator, Rounding, Type

ACCUMULATORS = ("acc", "acc2")
OPERANDS = ("d0", "d1", "d2", "d3")
FACTORS = ("a", "b")  # a transform is such a graph too, over one of these
T = TypeVar("T")


class Application(NamedTuple):
    operator: str  # its key in OPERATORS
    arguments: tuple[int, ...]  # the indices of earlier nodes


Node = str | float | Application  # an input's name, a constant, or an operator's result


def type_of(node: Node) -> Type:
    return OPERATORS[node.operator].type if isinstance(node, Application) else Type.NUMBER


def count_operands(names: Container[str]) -> int:
    """Up to the last that is named: d2 alone makes three."""
    return max((index + 1 for index, name in enumerate(OPERANDS) if name in names), default=0)


@dataclass(frozen=True)
class Epilogue:
    text: str  # in one spelling, which names, keys and manifests hold
    nodes: tuple[Node, ...] = field(compare=False, repr=False)  # each after its arguments
    outputs: tuple[int, ...] = field(compare=False, repr=False)  # indices of nodes, all numbers

    def __str__(self) -> str:
        return self.text

    def evaluate(
        self,
        inputs: Mapping[str, T],
        constant: Callable[[float], T],
        apply: Callable[..., T],
        known: Mapping[int, T] | None = None,
    ) -> list[T]:
        """The outputs, in any domain. It calls `apply(operator, *arguments)` once for each operator's node.

        `known` are outputs, by their position, that are taken as they are wherever else they stand.
        """
        values: list[T] = []
        given = {self.outputs[position]: value for position, value in (known or {}).items()}
        for place, node in enumerate(self.nodes):
            if place in given:
                values.append(given[place])
            elif isinstance(node, Application):
                values.append(apply(OPERATORS[node.operator], *(values[index] for index in node.arguments)))
            else:
                values.append(inputs[node] if isinstance(node, str) else constant(node))
        return [values[index] for index in self.outputs]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Those that it names."""
        return tuple(name for name in (*ACCUMULATORS, *OPERANDS, *FACTORS) if name in self.nodes)

    @property
    def operand_count(self) -> int:
        return count_operands(self.inputs)

    @property
    def products(self) -> int:
        return 1 + (ACCUMULATORS[1] in self.inputs)

    @property
    def functions(self) -> list[Operator]:
        used = {node.operator for node in self.nodes if isinstance(node, Application)}
        return [function for name, function in FUNCTIONS.items() if name in used]

    @property
    def operations(self) -> int:
        """Roughly the instructions that it spends on an element. An operand must be loaded and widened."""
        applied = (OPERATORS[node.operator] for node in self.nodes if isinstance(node, Application))
        return 2 * self.operand_count + sum(8 if each.rounding is Rounding.ABSOLUTE else 1 for each in applied)

    @property
    def is_identity(self) -> bool:
        """`+acc` has the same graph, but is an epilogue in instances' names and in tuning keys."""
        return self == IDENTITY

    @cached_property
    def addends(self) -> list[list[str]]:
        """The inputs that each output is the sum of, beside any constant. Empty for one that is no such sum."""
        terms = self.evaluate(
            {name: [name] for name in self.inputs},
            lambda _: [],
            lambda operator, *terms: sorted(terms[0] + terms[1]) if operator.name == "+" else ["another term"],
        )
        return [[] if "another term" in each else each for each in terms]

    @property
    def is_sum(self) -> bool:
        """Whether it only adds `acc` and each D operand, once, so that all its derivatives are 1."""
        return self.addends == [["acc", *OPERANDS[: self.operand_count]]]

    def adds_to_acc(self, operand: str) -> bool:
        """As a bias is added, whatever follows."""
        sums = (node.arguments for node in self.nodes if isinstance(node, Application) and node.operator == "+")
        return any({self.nodes[index] for index in arguments} == {"acc", operand} for arguments in sums)

    @property
    def statements(self) -> list[str]:
        """C++ over the inputs, such as `const Math t0 = acc + d0;`."""
        return self._cpp[0]

    @property
    def results(self) -> list[str]:
        """A C++ expression for each output, after the statements."""
        return self._cpp[1]

    @cached_property
    def _cpp(self) -> tuple[list[str], list[str]]:
        """Printed from the graph, so that none of a user's text reaches the source."""
        statements: list[str] = []

        def declare(operator: Operator, *arguments: str) -> str:
            name, given = f"t{len(statements)}", dict(zip(operator.parameter_types, arguments, strict=True))
            value = re.sub(r"\w+", lambda word: given.get(word[0], word[0]), operator.cpp)
            statements.append(f"const {operator.type.value} {name} = {value};")
            return name

        return statements, self.evaluate({name: name for name in self.inputs}, "Math({!r})".format, declare)


IDENTITY = Epilogue("acc", ("acc",), (0,))
