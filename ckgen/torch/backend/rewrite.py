"""The graph pass: chooses each product's fusion, and puts a call of one of ckgen's ops in its place."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import getitem

from torch.fx import Graph, Node

from ckgen.torch.backend.fusion import Fusion, fuse, joined
from ckgen.torch.backend.grouped import GROUPED_MM, GroupedProduct, read_grouped, replace_grouped
from ckgen.torch.backend.nodes import CONVERT, aten, fake, identity_of, insert, is_view, share_storage, size_of
from ckgen.torch.backend.op import fused_gemm, fused_gemm_pair
from ckgen.torch.backend.plans import microseconds_of
from ckgen.torch.backend.products import (
    TAKEN,
    Operand,
    Product,
    can_share_a_kernel,
    halves_of,
    is_product,
    read_product,
)
from ckgen.torch.operands import allows_tf32

_MOST_SIBLINGS = 3  # that are tried for one product, the nearest first
_PROVENANCE = ("custom", "from_node", "stack_trace", "nn_module_stack")


def _label(node: Node) -> str:
    """With the module that it comes from, if the graph says."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    return f"{node.name} of {list(modules.values())[-1][0]}" if modules else str(node.name)


def _problem(product: Product | GroupedProduct) -> str:
    a, b = fake(product.a), fake(product.b)
    return f"{str(a.dtype).removeprefix('torch.')} {tuple(a.shape)} @ {tuple(b.shape)}"


def _keep_provenance(call: Node, node: Node) -> None:
    call.meta.update({key: node.meta[key] for key in _PROVENANCE if key in node.meta})


def _line(fusion: Fusion) -> str:
    labels = " and ".join(dict.fromkeys(_label(each.node) for each in fusion.products))
    problem = _problem(fusion.products[0])
    return "; ".join(filter(None, (f"took {labels}: {problem} -> {fusion.epilogue}", fusion.remark)))


def _viewed(operand: Operand, product: Product, before: Node) -> Node:
    """In the product's axes."""
    owners = [*[product.a] * (len(operand.spans) - 1), product.b]
    sizes = [size_of(owners[axis], axis, before) if varies else 1 for axis, varies in enumerate(operand.spans)]
    return insert(before, aten.reshape.default, operand.node, sizes)


def _replace(fusion: Fusion) -> None:
    before, (product, *second), graph = fusion.position, fusion.products, fusion.position.graph
    for node in fusion.late_inputs or ():
        before.prepend(node)
    d = [_viewed(each, product, before) for each in fusion.operands]
    types = [output.dtype for output in fusion.outputs]
    op = fused_gemm if len(types) == 1 else fused_gemm_pair
    matrices = product.a, product.b, second[0].b if second else None
    call = insert(before, op, *matrices, d, product.alpha, fusion.epilogue, allows_tf32(fake(product.a)), *types)
    _keep_provenance(call, product.node)
    for index, output in enumerate(fusion.outputs):
        result = call if op is fused_gemm else insert(before, getitem, call, index)
        share_storage(result, next(iter(output.nodes)))
        for node, sizes in output.nodes.items():
            # A dynamic size may be computed after the call, but is before the node that had it.
            shaped = result if sizes is None else insert(max(node, before), aten.reshape.default, result, list(sizes))
            node.replace_all_uses_with(shaped)
    for node in sorted(fusion.nodes, reverse=True):
        graph.erase_node(node)


class _Products:
    """Those that are still to be taken. Each is read anew when it is asked for, since its inputs may be replaced."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = dict.fromkeys(nodes)
        self.lines = dict.fromkeys(nodes, "")
        self.taken: list[Fusion] = []
        by_input: dict[object, list[Node]] = {}
        self._sharing = {
            node: by_input.setdefault(identity_of(node.args[-2]), []) for node in nodes if node.target in TAKEN
        }
        for node, group in self._sharing.items():
            group.append(node)

    def __iter__(self) -> Iterator[Product]:
        return self._read(list(self._nodes))

    def _read(self, nodes: Sequence[Node]) -> Iterator[Product]:
        for node in nodes:
            if node not in self._nodes:
                continue
            if isinstance(product := read_product(node), str):
                self.leave(node, product)
            else:
                yield product

    def siblings_of(self, product: Product) -> list[Product]:
        later = self._read([node for node in self._sharing[product.node] if node > product.node])
        return list(islice((each for each in later if can_share_a_kernel(product, each)), _MOST_SIBLINGS))

    def leave(self, node: Node, reason: str) -> None:
        self.lines[node] = f"left {_label(node)}: {reason}"
        del self._nodes[node]

    def take(self, fusion: Fusion) -> None:
        self.lines[fusion.products[0].node] = _line(fusion)
        self.taken.append(fusion)
        for each in fusion.products:
            self._nodes.pop(each.node, None)
        _replace(fusion)

    def take_or_leave_grouped(self, node: Node) -> None:
        if isinstance(product := read_grouped(node), str):
            return self.leave(node, product)
        self.lines[node] = f"took {_label(node)}: {_problem(product)} in groups along {product.axis}"
        del self._nodes[node]
        _keep_provenance(replace_grouped(product), node)
        node.graph.erase_node(node)


def _pays(together: Fusion, apart: Sequence[Product]) -> bool:
    """By the cost model. A second product halves a tile's columns, and not every pipeline has that form."""
    return microseconds_of(together) < sum(microseconds_of(each) for each in map(fuse, apart) if each)


def _gate(product: Product, products: _Products) -> Fusion | None:
    if (halves := halves_of(product)) and (fusion := fuse(*halves)) and _pays(fusion, [product]):
        return fusion
    for sibling in products.siblings_of(product):
        if (fusion := fuse(product, sibling)) and _pays(fusion, [product, sibling]):
            return fusion
    return None


def _with_a_sibling(own: Fusion, products: _Products) -> Fusion | None:
    for sibling in products.siblings_of(own.products[0]):
        if (other := fuse(sibling)) and (both := joined(own, other)) and _pays(both, both.products):
            return both
    return None


def take_products(graph: Graph) -> tuple[list[Fusion], list[str]]:
    """Returns the dense calls, and lines that say how each product was taken or why it was left."""
    products = _Products([node for node in graph.nodes if is_product(node) and node.users])
    for node in [node for node in graph.nodes if node.target is GROUPED_MM and node.users]:
        products.take_or_leave_grouped(node)
    # Gates first: otherwise one of their products might be joined to a third that shares the input.
    for product in products:
        if fusion := _gate(product, products):
            products.take(fusion)
    for product in products:
        if own := fuse(product):
            products.take(_with_a_sibling(own, products) or own)
        else:
            products.leave(product.node, "no epilogue expresses its beta")
    for node in reversed(graph.nodes):
        if not node.users and (is_view(node) or is_product(node) or node.target is CONVERT):
            graph.erase_node(node)
    return products.taken, [line for line in products.lines.values() if line]
