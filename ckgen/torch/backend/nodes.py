"""What the pass asks of a graph's nodes. No question here adds a guard: what is not known for all sizes is false."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._inductor.virtualized import V
from torch._prims_common import make_contiguous_strides_for
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

aten = torch.ops.aten
CONVERT = torch.ops.prims.convert_element_type.default
RESHAPES = (aten.reshape.default, aten.view.default, aten._unsafe_view.default)
_REDUCTIONS = (aten.sum, aten.mean, aten.var, aten.var_mean, aten.amax)  # those of norms and softmax
Size = Any  # an int or a SymInt


def fake(node: Node) -> Any:
    """The tensor that stands for the node's value while the graph is compiled."""
    return node.meta.get("val")


def is_equal(first: Size, second: Size) -> bool:
    return bool(statically_known_true(first == second))


def are_equal(first: Sequence[Size], second: Sequence[Size]) -> bool:
    return len(first) == len(second) and all(map(is_equal, first, second))


def is_one_run(axes: Sequence[tuple[Size, Size]]) -> bool:
    """Whether axes with these extents and strides can be viewed as one."""
    return all(is_equal(outer, extent * inner) for (_, outer), (extent, inner) in pairwise(axes))


def is_contiguous(tensor: Tensor) -> bool:
    axes = [axis for axis in zip(tensor.shape, tensor.stride(), strict=True) if not is_equal(axis[0], 1)]
    # PyTorch's own strides count an extent that is, or may be, 0 as 1.
    return is_one_run([*axes, (1, 1)]) or are_equal(tensor.stride(), make_contiguous_strides_for(tensor.shape))


def unit_axes(matrices: Tensor) -> set[int]:
    return {axis for axis in (-2, -1) if is_equal(matrices.stride(axis), 1) or is_equal(matrices.shape[axis], 1)}


def is_view(node: Node) -> bool:
    return node.target in RESHAPES or getattr(node.target, "is_view", False)


def is_pointwise(node: Node) -> bool:
    return node.target in (CONVERT, aten.full.default) or torch.Tag.pointwise in getattr(node.target, "tags", ())


def is_reduction(node: Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _REDUCTIONS


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def identity_of(node: Node) -> object:
    """Equal for nodes that have one value, as each layer's own view or cast of a shared input has."""
    if node.target in (*RESHAPES, CONVERT, aten.expand.default):
        return identity_of(node.args[0]), node.target, str(fake(node).shape), fake(node).dtype
    if node.target is aten.permute.default:
        return identity_of(node.args[0]), tuple(node.args[1])
    return node


def evaluate(node: Node) -> None:
    """Gives it its fake value."""
    arguments, keywords = map_arg((node.args, node.kwargs), fake)
    with detect_fake_mode(arguments) or V.fake_mode, enable_python_dispatcher():
        node.meta["val"] = node.target(*arguments, **keywords)


def share_storage(node: Node, replaced: Node) -> None:
    """Inductor tells aliases by their fakes' storage, and the views of `replaced` still have its own.

    Without this it would drop a clone that keeps two of the graph's results apart.
    """
    own = fake(node)
    with own.fake_mode, enable_python_dispatcher():
        node.meta["val"] = fake(replaced).as_strided(own.shape, own.stride())


def insert(before: Node, target: Callable[..., Any], *arguments: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, arguments)
    evaluate(node)
    return node


def size_of(node: Node, axis: int, before: Node) -> int | Node:
    """As an argument of another node."""
    size = fake(node).shape[axis]
    return size if isinstance(size, int) else insert(before, aten.sym_size.int, node, axis % fake(node).ndim)
