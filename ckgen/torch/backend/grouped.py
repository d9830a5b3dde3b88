"""`torch._grouped_mm` as a call of `ckgen::grouped_gemm`."""

from typing import NamedTuple

from torch.fx import Node

from ckgen.torch.backend.nodes import aten, fake, insert, is_contiguous, is_equal, share_storage
from ckgen.torch.backend.products import refusal_of_device, refusal_of_types
from ckgen.torch.grouped_op import grouped_op
from ckgen.torch.operands import allows_tf32

GROUPED_MM = aten._grouped_mm.default


class GroupedProduct(NamedTuple):
    node: Node
    a: Node
    b: Node
    offsets: Node

    @property
    def axis(self) -> str:
        """The one that the offsets cut."""
        return "m" if fake(self.b).ndim == 3 else "k"


def read_grouped(node: Node) -> GroupedProduct | str:
    """Or why ckgen does not take it."""
    given = dict(zip(("self", "mat2", "offs", "bias"), node.args, strict=False)) | node.kwargs
    a, b, offsets, result = given["self"], given["mat2"], given.get("offs"), fake(node)
    if fake(a).ndim != 2 or offsets is None:
        return "its groups are along neither m nor k"
    if given.get("bias") is not None:
        return "it has a bias"
    if refusal := refusal_of_types(result, (a, b)) or refusal_of_device(result):
        return refusal
    if any(fake(each).device != result.device for each in (b, offsets)):
        return "its operands are not on one device"
    # PyTorch lets the two differ, where the offsets cut k.
    if not is_equal(fake(a).shape[-1], fake(b).shape[-2]):
        return "a and b may differ in k"
    # The rest of the graph was traced with these strides.
    if not is_contiguous(result):
        return "PyTorch may pad its result's rows to 16 bytes"
    return GroupedProduct(node, a, b, offsets)


def replace_grouped(product: GroupedProduct) -> Node:
    """Returns the call. The product's own node is left with no users."""
    node, a, b, offsets = product
    call = insert(node, grouped_op, a, b, offsets, [], 1.0, None, None, allows_tf32(fake(a)), None, None, None)
    share_storage(call, node)
    node.replace_all_uses_with(call)
    return call
