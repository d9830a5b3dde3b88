"""The arguments of `ckgen::gemm` and `ckgen::gemm_pair`, their results' shapes, and the call that fills them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import ckgen
from ckgen.errors import Error
from ckgen.hardware.dtypes import BY_ARRAY_NAME, DTYPES
from ckgen.ops.gemm.shapes import batch_of, broadcasts_to
from ckgen.spec.epilogue import OPERANDS, Epilogue, parse_epilogue
from ckgen.torch.operands import require_one_device, with_unit_stride

_OUTPUT_TYPES = {
    getattr(torch, name): tuple(getattr(torch, DTYPES[each].array_name) for each in dtype.outputs)
    for name, dtype in BY_ARRAY_NAME.items()
    if dtype.outputs
}


def output_types(a: Tensor) -> tuple[torch.dtype, ...]:
    """What a product of `a` can be stored as, the default first."""
    return _OUTPUT_TYPES.get(a.dtype, (a.dtype,))


def at_least_f32(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def require_matrices(axes_of_a: int, axes_of_b: int) -> None:
    """`ckgen.torch.gemm` has made a matrix of each vector by now."""
    if min(axes_of_a, axes_of_b) < 2:
        raise Error(f"a and b have {axes_of_a} and {axes_of_b} axes. Pass matrices, or vectors to ckgen.torch.gemm.")


def extras_fit(graph: Epilogue, d: Sequence[Tensor], b: Tensor, b2: Tensor | None, shape: tuple[int, ...]) -> bool:
    """Whether `d` and `b2` are what the epilogue takes, for a product of this shape."""
    if (graph.operand_count, graph.products) != (len(d), 1 + (b2 is not None)):
        return False
    if b2 is not None and (b2.shape, b2.dtype) != (b.shape, b.dtype):
        return False
    return all(each.ndim <= max(len(shape), 3) and broadcasts_to(tuple(each.shape), shape) for each in d)


def _holds(dtype: torch.dtype, c: Tensor) -> bool:
    return dtype in (c.dtype, at_least_f32(dtype)) or (c.dtype == torch.int8 and dtype.itemsize > 1)


def _narrowed(values: Tensor, dtype: torch.dtype) -> Tensor:
    """As a kernel stores them. PyTorch's own conversion to fp8 need not saturate."""
    limits = torch.finfo(dtype)
    return (values.clamp(limits.min, limits.max) if dtype.itemsize == 1 else values).to(dtype)


class GemmCall(NamedTuple):
    """In the order of the ops' schemas."""

    a: Tensor
    b: Tensor
    c: Tensor | None
    d: list[Tensor]
    alpha: float
    beta: float
    epilogue: str | None
    out_dtype: torch.dtype | None
    tf32: bool
    b2: Tensor | None = None
    out_dtype2: torch.dtype | None = None

    @property
    def graph(self) -> Epilogue:
        return parse_epilogue(self.epilogue or "acc")

    @property
    def operands(self) -> dict[str, Tensor]:
        return dict(zip(OPERANDS, self.d, strict=False))

    @property
    def shape(self) -> tuple[int, ...]:
        a, b = tuple(self.a.shape), tuple(self.b.shape)
        return *(batch_of(a, b) if len(b) > 2 else a[:-2]), a[-2], b[-1]

    @property
    def result_types(self) -> tuple[torch.dtype, torch.dtype]:
        default = output_types(self.a)[0] if self.c is None else self.c.dtype
        return self.out_dtype or default, self.out_dtype2 or default

    @property
    def is_bare(self) -> bool:
        return self.graph.is_identity and self.c is None

    def bare(self, b: Tensor, dtype: torch.dtype) -> "GemmCall":
        """One accumulator's product, and nothing after it."""
        return GemmCall(self.a, b, None, [], self.alpha, 0.0, None, dtype, self.tf32)

    @property
    def has_fitting_extras(self) -> bool:
        """Whether the op would take its D operands and b2. PyTorch's own ops would take more."""
        return extras_fit(self.graph, self.d, self.b, self.b2, self.shape)

    def empty(self, count: int) -> tuple[Tensor, ...]:
        a, b, c = self.a, self.b, self.c
        if c is None and self.beta != 0:
            raise Error("beta is not 0, and there is no c to scale. Pass c, or leave beta out.")
        require_matrices(a.ndim, b.ndim)
        require_one_device(a=a, b=b, b2=self.b2, c=c, **self.operands)
        shape = self.shape
        if c is not None and c.shape != shape:
            raise Error(
                f"c has shape {tuple(c.shape)}, and the product has {shape}. "
                "Make them equal, or add c in the epilogue, which broadcasts."
            )
        return tuple(a.new_empty(shape, dtype=dtype) for dtype in self.result_types[:count])

    def run(self, count: int, multiply: Callable[..., object] | None = None) -> tuple[Tensor, ...]:
        """`multiply` stands in for `ckgen.gemm`."""
        a, b, c, d, alpha, beta, epilogue, _, tf32, b2, _ = self
        out, *_ = outputs = self.empty(count)
        if beta != 0 and c is not None:
            # The kernel reads c from the output, whose type must not round c before the product is added to it.
            if not _holds(out.dtype, c):
                if not out.is_floating_point():
                    raise Error(f"c is {c.dtype}, which out_dtype {out.dtype} cannot hold. Add c in the epilogue.")
                wide, *others = self._replace(out_dtype=torch.float32).run(count, multiply)
                return _narrowed(wide, out.dtype), *others
            out.copy_(c)
        a, b = with_unit_stride(a), with_unit_stride(b, like=b2)
        b2 = None if b2 is None else with_unit_stride(b2, like=b)
        (multiply or ckgen.gemm)(
            a, b, outputs if count > 1 else out, b2=b2, alpha=alpha, beta=beta, epilogue=epilogue, d=d, tf32=tf32
        )
        return outputs
