"""Other libraries' logs are read with a tensor's scale as part of alpha. A call with such scales takes that winner."""

from collections.abc import Mapping
from typing import Any, cast

from ckgen.arrays.views import Form
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.database import snapshot
from ckgen.dispatch.winners import Miss, entry_for, instance_of, winner_in
from ckgen.errors import Error
from ckgen.ops.gemm.scales import with_scales
from ckgen.runtime.planner import Plan, problem_key
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.instance import GemmInstance


def borrowed_winner(chooser: Chooser, scales: Mapping[str, Form], epilogue: str | None) -> tuple[Any, Plan]:
    """The entry, and its plan with the call's epilogue. `scales` are the first D operands, which `epilogue` lacks."""
    vectors = [name for name, form in scales.items() if form.size > 1]
    without = with_scales(parse_epilogue(epilogue or "acc"), vectors)
    if len(vectors) == len(scales) or not without or not chooser.candidates.names:
        raise Miss
    own = cast(GemmInstance, chooser.candidates.instances[chooser.candidates.names[0]])
    kept = [index for index, name in enumerate(scales) if name in vectors] + [*range(len(scales), len(own.types.d))]
    signature = own.with_ending(own.types._replace(d=tuple(own.types.d[i] for i in kept)), without).signature
    call, device = type(chooser.call).from_buffer_copy(chooser.call), chooser.device
    for place, index in enumerate(kept):
        call.d[place] = chooser.call.d[index]

    entry = entry_for(snapshot(), device, problem_key("gemm", signature, call))
    winner, split_k = winner_in(entry, device.target, device.is_emulated)
    if not isinstance(winner, GemmInstance) or (winner.op, winner.signature) != ("gemm", signature):
        raise Miss
    try:
        plan = chooser.plan_with(instance_of(winner.with_ending(own.types, own.epilogue).as_spec()), split_k)
    except Error:  # it has no room for more operands
        raise Miss from None
    if plan.refusal:
        raise Miss
    return entry, plan
