"""A graph's matrix products, and the tensors that an epilogue can read beside them."""

from collections.abc import Sequence
from operator import getitem
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from ckgen.arrays.views import HOST
from ckgen.errors import Error
from ckgen.runtime.registry import open_device
from ckgen.torch.backend.nodes import (
    RESHAPES,
    Size,
    are_equal,
    aten,
    fake,
    identity_of,
    insert,
    is_equal,
    is_one_run,
    unit_axes,
)
from ckgen.torch.operands import FLOATS, gpu_name

TAKEN = (aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default)
_PRODUCTS = (*(each.overloadpacket for each in TAKEN), aten.addbmm, aten._int_mm, aten._scaled_mm, aten._grouped_mm)
Sizes = tuple[int | Node, ...] | None  # what reshapes a product's result to a node's shape; None if that is its own


class Product(NamedTuple):
    """`alpha * a @ b + beta * bias`."""

    node: Node
    a: Node
    b: Node
    bias: Node | None
    alpha: float
    beta: float
    result: Node  # `node`, or some of its columns
    sizes: Sizes = None  # of `result`

    @property
    def shape(self) -> tuple[Size, ...]:
        return *fake(self.a).shape[:-1], fake(self.b).shape[-1]

    @property
    def dtype(self) -> torch.dtype:
        return fake(self.a).dtype


class Operand(NamedTuple):
    """A D operand."""

    node: Node
    spans: tuple[bool, ...]  # for each axis of the product, whether it varies along it


def place_of(tensor: Tensor) -> str:
    return gpu_name(tensor.device) if tensor.is_cuda else HOST


def refusal_of_device(tensor: Tensor) -> str:
    """Empty if ckgen can run where it is."""
    if not tensor.is_cuda:
        return "" if tensor.is_cpu else f"ckgen does not run on {tensor.device.type}"
    try:
        open_device(place_of(tensor))
    except Error as error:
        return str(error).removesuffix(".")
    return ""


def refusal_of_types(result: Tensor, operands: Sequence[Node]) -> str:
    """Empty if the back end takes them."""
    if result.dtype not in FLOATS:
        return f"it is {result.dtype}, and the back end takes f16, bf16, f32 and f64"
    if any(fake(each).dtype != result.dtype or fake(each).layout != torch.strided for each in operands):
        return "its operands are not dense tensors of one type"
    return ""


def is_product(node: Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _PRODUCTS


def read_product(node: Node) -> Product | str:
    """Or why ckgen does not take it."""
    if node.target not in TAKEN:
        return f"the back end does not take {node.target}"
    *bias, a, b = node.args
    alpha, beta, result = node.kwargs.get("alpha", 1), node.kwargs.get("beta", 1), fake(node)
    if refusal := refusal_of_types(result, node.args):
        return refusal
    if not isinstance(alpha, int | float) or not isinstance(beta, int | float):
        return "alpha or beta is known only when it runs"
    if refusal := refusal_of_device(result):
        return refusal
    # With beta 0 the bias is not read, so a NaN in it does not spread.
    return Product(node, a, b, bias[0] if bias and beta else None, float(alpha), float(beta), node)


def can_share_a_kernel(first: Product, second: Product) -> bool:
    """As `b` and `b2`."""
    b, b2 = fake(first.b), fake(second.b)
    is_alike = first.alpha == second.alpha and are_equal(b.shape, b2.shape) and bool(unit_axes(b) & unit_axes(b2))
    return is_alike and identity_of(first.a) == identity_of(second.a)


def _columns(node: Node, count: int) -> range | None:
    """Those that `node` takes, if it is a slice or a piece of its input's last axis."""
    cut, index = node.args if node.target is getitem else (node, 0)
    if cut.target not in (aten.slice.Tensor, aten.split.Tensor, aten.split_with_sizes.default):
        return None
    defaults = (0, None, None, 1) if cut.target is aten.slice.Tensor else (None, 0)
    arguments: list[Any] = [*cut.args[1:], *defaults[len(cut.args) - 1 :]]
    if cut.target is aten.slice.Tensor:
        axis, start, end, step = arguments
    else:
        widths, axis = arguments
        widths = widths if isinstance(widths, list) else [widths] * (index + 1)
        if not all(isinstance(each, int) for each in widths):
            return None
        start, end, step = sum(widths[:index]), sum(widths[: index + 1]), 1
    is_constant = not cut.kwargs and not any(isinstance(each, Node) for each in (start, end, step))
    return range(count)[start:end:step] if is_constant and axis in (-1, fake(node).ndim - 1) else None


def halves_of(product: Product) -> list[Product]:
    """Two products, if the result is used only as two sets of its columns, as that of a gate and its value is.

    The slices of `b` and the bias are added to the graph, from which they are dropped if nothing comes to use them.
    """
    node, count, sizes = product.node, product.shape[-1], None
    while len(node.users) == 1 and (user := next(iter(node.users))).target in RESHAPES:
        node, sizes = user, user.args[1]
    if not isinstance(count, int) or not are_equal(fake(node).shape[-1:], [count]):
        return []
    parts = [each for user in node.users for each in (user.users if isinstance(fake(user), list | tuple) else [user])]
    if len(parts) != 2:
        return []
    halves = []
    for part in parts:
        if not (columns := _columns(part, count) if part.op == "call_function" else None):
            return []
        b, bias = (
            insert(product.node, aten.slice.Tensor, each, -1, columns.start, columns.stop, columns.step)
            if each and are_equal(fake(each).shape[-1:], [count])
            else each
            for each in (product.b, product.bias)
        )
        halves.append(product._replace(b=b, bias=bias, result=part, sizes=sizes and (*sizes[:-1], len(columns))))
    return halves if can_share_a_kernel(*halves) else []


def operand_of(node: Node, shape: tuple[Size, ...], product: Product) -> Operand | None:
    """`node` is broadcast to `shape`, a reshaping of the product's. None if no view has it in the product's own."""
    tensor = fake(node)
    if not isinstance(tensor, Tensor) or tensor.dtype not in FLOATS or tensor.device != fake(product.a).device:
        return None
    padding = [1] * (len(shape) - tensor.ndim)
    axes = zip(shape, [*padding, *tensor.shape], [*padding, *tensor.stride()], strict=True)
    remaining, spans = [axis for axis in axes if not is_equal(axis[0], 1)], []
    for wanted in product.shape:
        covered, varying, group = 1, [], 0
        while remaining and not is_equal(covered, wanted):
            extent, own, stride = remaining.pop(0)
            covered, group = covered * extent, group + 1
            varying += [] if is_equal(own, 1) else [(own, stride)]
        if not is_equal(covered, wanted) or len(varying) not in (0, group) or not is_one_run(varying):
            return None
        spans.append(bool(varying))
    # An empty product is covered by any axis of extent 0, so others may be left over.
    return None if remaining else Operand(node, tuple(spans))
