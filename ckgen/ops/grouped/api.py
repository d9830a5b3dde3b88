"""`ckgen.grouped_gemm` and `ckgen.GroupedGemm`."""

from collections.abc import Sequence
from typing import Any

from ckgen.arrays.libraries import mark_written
from ckgen.arrays.torch_arrays import never_compiled
from ckgen.dispatch.catalogues import source_of
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.operation import Profile
from ckgen.errors import Unsupported
from ckgen.ops.gemm.api import Caller, PlannedProduct
from ckgen.ops.grouped.indices import NAMES
from ckgen.ops.grouped.list_call import ListCall, is_list
from ckgen.ops.grouped.request import dispatch_grouped
from ckgen.ops.weights.packed import PackedWeights

_CALLER = Caller(Chooser, dispatch_grouped)


def _given(*indices: Any) -> dict[str, Any]:
    return {name: each for name, each in zip(NAMES, indices, strict=True) if each is not None}


def _refuse_scales(b: Any, b2: Any, scale_a: Any, scale_b: Any) -> None:
    weights = [each for given in (b, b2) for each in (given if is_list(given) else [given])]
    if scale_a is not None or scale_b is not None or any(isinstance(each, PackedWeights) for each in weights):
        raise Unsupported(
            "A list of problems takes no scale_a, scale_b or packed weights. Use offsets, or several calls."
        )


@never_compiled
def grouped_gemm(
    a: Any,
    b: Any,
    offsets: Any,
    c: Any = None,
    *,
    b2: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    gather: Any = None,
    scatter: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    out_dtype: Any = None,
    epilogue: str | None = None,
    d: Sequence[Any] = (),
    tf32: bool = False,
    split_k: int | None = None,
    impl: str | None = None,
    specs: Any = None,
    device: str = "auto",
) -> Any:
    """`gemm` for each group, where `offsets` is an int32 array of the groups' ends, beside the other arrays.

    With `b` of (groups, k, n) they cut m, and `c` is (m, n); its rows past the last end are left as they are. Row i
    of the product then takes row `gather[i]` of `a`, and goes to row `scatter[i]` of `c`. With `b` of (k, n) they
    cut k, and `c` is (groups, m, n). A D operand or a scale with three axes is the group's own.

    With lists as `a` and `b`, and None as `offsets`, it runs their unrelated problems in one launch and returns a list.
    """
    if is_list(a):
        _refuse_scales(b, b2, scale_a, scale_b)
        listed = out_dtype, epilogue, tf32, split_k, impl, source_of(specs), device
        call = ListCall(a, b, c, b2, alpha, beta, d, listed, _given(offsets, gather, scatter))
        call.dispatch.run(call.views, call.values)
        call.dispatch.wait(call.views[0])
        for output in call.outputs:
            mark_written(output)
        return call.result
    options = out_dtype, epilogue, tf32, split_k, impl, device
    return _CALLER.gemm(a, b, c, b2, alpha, beta, d, specs, options, _given(offsets, gather, scatter), scale_a, scale_b)


class GroupedGemm(PlannedProduct):
    """A `grouped_gemm` call that can be asked about, and run many times. Each run reads the offsets anew."""

    @never_compiled
    def __init__(
        self,
        a: Any,
        b: Any,
        offsets: Any,
        c: Any = None,
        *,
        b2: Any = None,
        scale_a: Any = None,
        scale_b: Any = None,
        gather: Any = None,
        scatter: Any = None,
        alpha: Any = 1,
        beta: Any = 0,
        out_dtype: Any = None,
        epilogue: str | None = None,
        d: Sequence[Any] = (),
        tf32: bool = False,
        split_k: int | None = None,
        impl: str | None = None,
        specs: Any = None,
        device: str = "auto",
    ) -> None:
        options = out_dtype, epilogue, tf32, split_k, impl, source_of(specs), device
        self._list, indices = None, _given(offsets, gather, scatter)
        if is_list(a):
            _refuse_scales(b, b2, scale_a, scale_b)
            self._list = call = ListCall(a, b, c, b2, alpha, beta, d, options, indices)
            self._views, self._values = call.views, call.values
            super().__init__(call.dispatch, call.inputs, call.outputs, call.result)
        else:
            self._plan(dispatch_grouped, a, b, c, b2, scale_a, scale_b, alpha, beta, d, options, indices)

    def profile(self) -> Profile:
        """Times the selected instance on copies of the arrays, with the offsets that they hold now."""
        if self._list and not self._dispatch.device.is_emulated:
            raise Unsupported("profile() does not take a list of problems. Time run() in a graph instead.")
        return super().profile()

    def _prepare_again(self) -> None:
        if call := self._list:
            call.look_again()
            self._views, self._values = call.views, call.values
        else:
            super()._prepare_again()
