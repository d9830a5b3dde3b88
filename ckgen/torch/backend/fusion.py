"""Finds the nodes after a product that one kernel can compute with it."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch._inductor import config
from torch.fx import Node

from ckgen.errors import SpecError
from ckgen.spec.epilogue import ACCUMULATORS, OPERANDS, parse_epilogue
from ckgen.torch.backend.expressions import (
    TRANSLATIONS,
    Expression,
    Term,
    in_one_order,
    parts_of,
    replaced,
    scaled,
    text_of,
)
from ckgen.torch.backend.nodes import (
    CONVERT,
    RESHAPES,
    are_equal,
    fake,
    is_contiguous,
    is_pointwise,
    is_reduction,
    is_view,
    mutates,
)
from ckgen.torch.backend.products import Operand, Product, Sizes, operand_of

_MOST_OPERATORS = 40  # which also ends the search along a model's chain of residuals
_PASSING = (*RESHAPES, CONVERT, torch.ops.aten.clone.default)  # they leave the term as it is
_ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid", "max", "where")


class Value(NamedTuple):
    """A node in terms of a product. It has the product's elements, in their order."""

    term: Term
    sizes: Sizes


class Output(NamedTuple):
    term: Term
    dtype: torch.dtype
    nodes: dict[Node, Sizes]  # those that it stands for, which are reshapings of one another


@dataclass(frozen=True)
class Fusion:
    """One call, in place of `nodes`."""

    products: Sequence[Product]  # `b` and `b2`
    nodes: frozenset[Node]
    outputs: Sequence[Output]
    remark: str = ""  # why it stops where it does

    @cached_property
    def operands(self) -> list[Operand]:
        parts = (part for output in self.outputs for part in parts_of(output.term))
        return list(dict.fromkeys(part for part in parts if isinstance(part, Operand)))

    @cached_property
    def epilogue(self) -> str:
        names = dict(zip(self.operands, OPERANDS, strict=False))
        return parse_epilogue(", ".join(text_of(output.term, names) for output in self.outputs)).text

    @cached_property
    def position(self) -> Node:
        """The node that the call goes before."""
        users = (user for node in self.nodes for user in node.users if user not in self.nodes)
        return min([*users, max(self.nodes).next])

    @cached_property
    def late_inputs(self) -> list[Node] | None:
        """The views and casts that must move before the call, in order. None if an input is more than that."""
        waiting = [self.products[0].a, *(each.b for each in self.products), *(each.node for each in self.operands)]
        late = set()
        while waiting:
            if (node := waiting.pop()) in self.nodes:
                return None
            if node >= self.position and node not in late:
                if not (is_view(node) or node.target is CONVERT or isinstance(fake(node), torch.SymInt)):
                    return None
                late.add(node)
                waiting += node.all_input_nodes
        return sorted(late)

    def obstacle(self) -> str:
        """Why the call cannot stand for its nodes, if it cannot."""
        if len(self.operands) > len(OPERANDS):
            return f"it would take more than {len(OPERANDS)} operands"
        try:
            self.epilogue  # noqa: B018
        except SpecError:
            return "no epilogue expresses it"
        if self.late_inputs is None:
            return "an operand is computed only after the product is used"
        node, last = min(each.node for each in self.products), max(self.nodes)
        while node < last:
            if mutates(node := node.next):
                return f"{node.name} changes a tensor in between"
        if len({repr(each.meta.get("custom")) for each in self.nodes}) > 1:
            return "it has other annotations, such as another stream"
        return ""


def _root(product: Product, accumulator: str) -> Value:
    if product.bias is None:
        return Value(accumulator, product.sizes)
    bias = operand_of(product.bias, product.shape, product)
    return Value(Expression("+", (accumulator, scaled(product.beta, bias))), product.sizes)


def _translated(node: Node, values: dict[Node, Value], product: Product) -> Value | str:
    """Or why an epilogue cannot compute it, if it is the kind of op that one might."""
    if node.target not in TRANSLATIONS and node.target not in _PASSING:
        return f"an epilogue has no {node.target}" if is_pointwise(node) else ""
    if config.emulate_precision_casts and product.dtype.itemsize < 4 and node.target not in RESHAPES:
        return "emulate_precision_casts asks for the product to be rounded first"
    result, known = fake(node), [each for each in node.all_input_nodes if each in values]
    if node.target in RESHAPES:
        return Value(values[node.args[0]].term, tuple(node.args[1]))
    # The epilogue is computed in f32, or f64 for f64, so it cannot round to another type on the way.
    exact = (product.dtype, torch.promote_types(product.dtype, torch.float32))
    if result.dtype not in exact and (result.dtype != torch.bool or node.target is not torch.ops.aten.gt.Scalar):
        return f"it gives {result.dtype}"
    if not all(are_equal(fake(each).shape, result.shape) for each in known):
        return "it broadcasts the product"
    if node.target in _PASSING:
        return values[node.args[0]]

    def term_of(argument: Any) -> Term:
        if isinstance(argument, Node):
            return values[argument].term if argument in values else operand_of(argument, result.shape, product)
        return argument if type(argument) in (int, float) else None

    terms = [term_of(each) for each in node.args]
    options = {name: term_of(each) for name, each in node.kwargs.items()}
    if None in (*terms, *options.values()):
        return "an operand is no number, nor a floating-point tensor that can be read in place"
    term = TRANSLATIONS[node.target](*terms, **options)
    if term is None or (isinstance(term, Expression) and term.size > _MOST_OPERATORS):
        return "no epilogue expresses it"
    return Value(term, values[known[0]].sizes)


def _followers(products: Sequence[Product]) -> tuple[dict[Node, Value], dict[Node, str]]:
    """The nodes that an epilogue can compute from the products, and why it cannot compute the next ones."""
    values = {each.result: _root(each, name) for each, name in zip(products, ACCUMULATORS, strict=False)}
    waiting, refused = sorted(user for node in values for user in node.users), {}
    while waiting:
        if (node := heapq.heappop(waiting)) in values or node in refused:
            continue
        if isinstance(value := _translated(node, values, products[0]), str):
            refused[node] = value
        else:
            values[node] = value
            for user in node.users:
                heapq.heappush(waiting, user)
    return values, refused


def _leading_to(last: Node, values: dict[Node, Value]) -> frozenset[Node]:
    nodes, waiting = set(), [last]
    while waiting:
        if (node := waiting.pop()) in values and node not in nodes:
            nodes.add(node)
            waiting += node.all_input_nodes
    return frozenset(nodes)


def _outputs(nodes: frozenset[Node], values: dict[Node, Value]) -> list[Output]:
    """The values that other nodes use, the last first."""
    outputs: dict[Node, Output] = {}
    for node in sorted(nodes, reverse=True):
        if not nodes.issuperset(node.users):
            base = node
            while base.target in RESHAPES:
                base = base.args[0]
            output = outputs.setdefault(base, Output(in_one_order(values[base].term), fake(base).dtype, {}))
            output.nodes[node] = values[node].sizes
    return list(outputs.values())


def _is_stored_anyway(operand: Operand, nodes: frozenset[Node]) -> bool:
    """Inductor would not have stored a pointwise result that only these nodes use. A bias is too small to count."""
    node = operand.node
    if not all(operand.spans[-2:]) or not nodes.issuperset(node.users):
        return True
    while is_view(node) and len(node.args[0].users) == 1:
        node = node.args[0]
    return not is_pointwise(node)


def _is_normalized(node: Node) -> bool:
    """Whether a reduction reads it or its square, as that of a norm or a softmax does."""
    passing = (user for user in node.users if user.target in (*_PASSING, torch.ops.aten.pow.Tensor_Scalar))
    return any(map(is_reduction, node.users)) or any(map(_is_normalized, passing))


def _activates(term: Term, inner: Term) -> bool:
    applied = (each for each in parts_of(term) if isinstance(each, Expression) and each.operator in _ACTIVATIONS)
    return any(inner in parts_of(argument) for each in applied for argument in each.arguments)


def _is_a_result(fusion: Fusion) -> bool:
    """A wider type than the product's is a step inside a decomposed op, unless an operand of that type promoted it."""
    promoting = (fake(each.node) for each in fusion.operands if fake(each.node).ndim)
    return fusion.outputs[0].dtype in (fusion.products[0].dtype, *(each.dtype for each in promoting))


def _objection(fusion: Fusion) -> str:
    """Why it would not be the same function, or would move more memory than Inductor's own kernels."""
    (last, *others), product = fusion.outputs, fusion.products[0]
    exits = [node for output in fusion.outputs for node in output.nodes]
    if len(others) > 1 or any(each.result in exits and each.result is not each.node for each in fusion.products):
        return "too many of the values before it have other uses"
    if others and not (others[0].dtype == product.dtype and _activates(last.term, others[0].term)):
        return "a value before it has other uses"
    if not all(is_contiguous(fake(node)) for node in exits):
        return "later ops may rely on its strides, which are not row-major"
    biases = [each.bias for each in fusion.products]
    if not all(each.node in biases or _is_stored_anyway(each, fusion.nodes) for each in fusion.operands):
        return "an operand would be stored only for it"
    # A norm's kernel streams the operand at the memory's speed, where an epilogue waits for it tile by tile.
    reads_a_matrix = any(all(each.spans) and each.node not in biases for each in fusion.operands)
    if reads_a_matrix and any(map(_is_normalized, last.nodes)):
        return "a norm follows, whose kernel reads the operand faster"
    return fusion.obstacle()


def _remark(nodes: frozenset[Node], reasons: dict[Node, str], values: Iterable[Node]) -> str:
    """Of the first node that was left after `nodes`."""
    reached = set(nodes)
    for node in sorted({*values, *reasons} - nodes):
        if not reached.isdisjoint(node.all_input_nodes):
            if reasons.get(node):
                return f"{node.name} is not fused: {reasons[node]}"
            reached.add(node)
    return ""


def fuse(*products: Product) -> Fusion | None:
    """The longest fusion. With two products it is one whose result needs both, as a gate's does."""
    values, reasons = _followers(products)
    results = [each.result for each in products]
    for last in sorted(values, reverse=True):
        nodes = _leading_to(last, values)
        if last.target in RESHAPES or not nodes.issuperset(results) or not last.users:
            continue
        fusion = Fusion(products, nodes, _outputs(nodes, values))
        if not _is_a_result(fusion):
            continue
        if objection := _objection(fusion):
            reasons[last] = objection
        else:
            return Fusion(products, nodes, fusion.outputs, _remark(nodes, reasons, values))
    return None


def joined(first: Fusion, second: Fusion) -> Fusion | None:
    """Two calls of one product and one output each, as one call of two."""
    if len(first.outputs) + len(second.outputs) > 2 or first.nodes & second.nodes:
        return None
    other = second.outputs[0]._replace(term=replaced(second.outputs[0].term, *ACCUMULATORS))
    remark = "; ".join(filter(None, (first.remark, second.remark)))
    both = Fusion([*first.products, *second.products], first.nodes | second.nodes, [first.outputs[0], other], remark)
    return None if both.obstacle() else both
