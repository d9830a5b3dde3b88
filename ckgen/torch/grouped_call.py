"""The arguments of `ckgen::grouped_gemm` and `ckgen::grouped_gemm_pair`, their results' shapes, and the call."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import ckgen
from ckgen.errors import Error
from ckgen.ops.grouped.indices import require_scatter
from ckgen.spec.epilogue import OPERANDS, Epilogue, parse_epilogue
from ckgen.torch.gemm_call import extras_fit, output_types
from ckgen.torch.operands import require_one_device, with_unit_stride


class GroupedCall(NamedTuple):
    """In the order of the ops' schemas."""

    a: Tensor
    b: Tensor
    offsets: Tensor
    d: list[Tensor]
    alpha: float
    epilogue: str | None
    out_dtype: torch.dtype | None
    tf32: bool
    b2: Tensor | None
    gather: Tensor | None
    scatter: Tensor | None
    out_dtype2: torch.dtype | None = None

    @property
    def graph(self) -> Epilogue:
        return parse_epilogue(self.epilogue or "acc")

    @property
    def operands(self) -> dict[str, Tensor]:
        return dict(zip(OPERANDS, self.d, strict=False))

    @property
    def cuts_rows(self) -> bool:
        return bool(self.b.ndim == 3)

    @property
    def shape(self) -> tuple[int, ...]:
        m, n = (self.a if self.gather is None else self.gather).shape[0], self.b.shape[-1]
        return (m, n) if self.cuts_rows else (self.offsets.shape[0], m, n)

    @property
    def result_types(self) -> tuple[torch.dtype, torch.dtype]:
        default = output_types(self.a)[0]
        return self.out_dtype or default, self.out_dtype2 or default

    @property
    def indices(self) -> dict[str, Tensor]:
        given = {"offsets": self.offsets, "gather": self.gather, "scatter": self.scatter}
        return {name: each for name, each in given.items() if each is not None}

    @property
    def is_bare(self) -> bool:
        return self.graph.is_identity and self.scatter is None

    def bare(self, b: Tensor, dtype: torch.dtype) -> "GroupedCall":
        """One accumulator's product, and nothing after it."""
        return GroupedCall(self.a, b, self.offsets, [], self.alpha, None, dtype, self.tf32, None, self.gather, None)

    @property
    def has_fitting_extras(self) -> bool:
        """Whether the op would take its D operands, b2 and scatter. PyTorch's own ops would take more."""
        whole = self.offsets.shape[0], *self.shape[-2:]
        if (scatter := self.scatter) is not None and not (
            self.cuts_rows and scatter.dtype == torch.int32 and scatter.shape[0] == whole[1]
        ):
            return False
        return extras_fit(self.graph, self.d, self.b, self.b2, whole)

    def check_scatter_on_host(self) -> None:
        """As the op does. A tensor that is being traced or transformed has no values to look at."""
        is_traced = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
        if self.scatter is None or is_traced:
            return
        if all(type(each) is Tensor and each.is_cpu for each in (self.scatter, self.offsets)):
            require_scatter(self.scatter[: self.offsets[-1:].sum()].numpy(), self.shape[0])

    def empty(self, count: int) -> tuple[Tensor, ...]:
        a, b = self.a, self.b
        if a.ndim != 2 or b.ndim not in (2, 3):
            raise Error(
                f"a and b have {a.ndim} and {b.ndim} axes. Make a (m, k), and b (groups, k, n) for groups along m, "
                "or (k, n) for groups along k."
            )
        for name, each in self.indices.items():
            if each.ndim != 1:
                raise Error(f"{name} has shape {tuple(each.shape)}. Give it one axis.")
        require_one_device(a=a, b=b, b2=self.b2, **self.indices, **self.operands)
        return tuple(a.new_empty(self.shape, dtype=dtype) for dtype in self.result_types[:count])

    def run(self, count: int, multiply: Callable[..., object] | None = None) -> tuple[Tensor, ...]:
        """`multiply` stands in for `ckgen.grouped_gemm`."""
        outputs = self.empty(count)
        a = self.a.contiguous() if self.gather is not None and self.a.stride(1) != 1 else with_unit_stride(self.a)
        b = with_unit_stride(self.b, like=self.b2)
        (multiply or ckgen.grouped_gemm)(
            a,
            b,
            c=outputs if count > 1 else outputs[0],
            b2=None if self.b2 is None else with_unit_stride(self.b2, like=b),
            alpha=self.alpha,
            epilogue=self.epilogue,
            d=self.d,
            tf32=self.tf32,
            **{name: each.contiguous() for name, each in self.indices.items()},
        )
        return outputs
