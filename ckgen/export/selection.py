"""Which instances an export holds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import cast

from ckgen.dispatch.winners import instance_of
from ckgen.errors import Error, quoted
from ckgen.export.kinds import kinds_of
from ckgen.export.rules import QUANTIZE, Rules
from ckgen.export.tuned import Winner
from ckgen.hardware.dtypes import DTYPES, FP4, DType, operand_type_named
from ckgen.hardware.targets import Target
from ckgen.operations import OPERATIONS, load
from ckgen.spec.catalogue import load_catalogue
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.instance import Instance, Signature

_PAIRS = tuple(Signature(each, DTYPES[output]) for each in (*DTYPES.values(), FP4) for output in each.outputs)
_BY_POINTERS = "list", "none"  # the grouping of the _batched functions


@dataclass(frozen=True)
class WantedTypes:
    pairs: tuple[Signature, ...] = _PAIRS
    # These get every main loop of their input type, even if no spec has their output type.
    in_full: tuple[Signature, ...] = ()

    def admits(self, instance: Instance) -> bool:
        types = instance.signature[:2]
        if _rules(instance) is QUANTIZE:  # it goes with the products that take its input or its output
            return any(pair.input in types for pair in self.pairs)
        return Signature(*types) in self.pairs

    @property
    def of_rocblas(self) -> list[Signature]:
        """Those that get a fallback though nothing else has them. gemm_ex has no tf32, no fp4 and no fp8 result."""
        pairs = [pair for pair in self.pairs if pair.input not in (DTYPES["tf32"], FP4) and not pair.output.is_fp8]
        return [*pairs, *(pair._replace(grouping=_BY_POINTERS) for pair in pairs)]


@dataclass
class Selection:
    is_spare: dict[Instance, bool] = field(default_factory=dict)  # a spare runs only where no spec's instance can
    winners: list[Winner] = field(default_factory=list)
    borrowed: list[Winner] = field(default_factory=list)  # the winners again, with tensor scales in their epilogues
    uncallable: list[Instance] = field(default_factory=list)

    @property
    def instances(self) -> list[Instance]:
        return list(self.is_spare)


def parse_types(words: Iterable[str]) -> WantedTypes:
    """Each is an input type, or `input:output`. None at all means every type."""
    pairs, in_full = [], []
    for word in words:
        try:
            named = [operand_type_named(name) for name in word.split(":", 1)]
        except Error as error:
            raise Error(f"--dtype: {error}") from None
        found = [pair for pair in _PAIRS if list(pair[: len(named)]) == named]
        if not found:
            own = [pair for pair in _PAIRS if pair.input == named[0]] or _PAIRS
            choices = ", ".join(f"{pair.input}:{pair.output}" for pair in own)
            raise Error(f"--dtype: the C interface has no {quoted(word)}. Use an input type, or one of: {choices}.")
        pairs += found
        # fp4 has no product without scales, which only a spec can name.
        in_full += found if named[0] != FP4 and (len(named) == 2 or named[0].name == "tf32") else []
    return WantedTypes(tuple(pairs), tuple(in_full)) if pairs else WantedTypes()


def _rules(instance: Instance) -> Rules:
    return cast(Rules, load(OPERATIONS[instance.op].export))


def _is_callable(instance: Instance) -> bool:
    return bool(OPERATIONS[instance.op].export)


def _variants(instance: Instance, signatures: Iterable[Signature]) -> Iterator[Instance]:
    """Its main loop with each that it can have. One with an epilogue serves only that."""
    if instance.signature.epilogue:
        return iter(())
    outputs_for = instance.target.outputs_for
    own = (each for each in signatures if {each.output, each.output2} <= {*outputs_for(each.input), None})
    return filter(None, (_rules(instance).with_signature(instance, each) for each in own))


def _operands(signature: Signature) -> tuple[object, ...]:
    return signature.input, signature.quantization, signature.grouping, signature.transform


def _cover(instance: Instance) -> tuple[object, ...] | None:
    calls = _rules(instance).cover(instance)
    return None if calls is None else (instance.op, instance.target, instance.signature, calls)


def _require_arithmetic(dtype: DType, targets: Sequence[Target]) -> None:
    if dtype != FP4 and not any(target.instructions_for(dtype) for target in targets):
        raise Error(f"--dtype: {', '.join(map(str, targets))} has no arithmetic for {dtype}. Leave it out.")


def _is_plain(instance: Instance) -> bool:
    return not (instance.signature.quantization or instance.signature.grouping or any(instance.signature.transform))


def _largest_by_pointers(instances: Iterable[Instance], signatures: Sequence[Signature]) -> Iterable[Instance]:
    """For each type and layout, the form of the largest tile. Every main loop's would double the build."""
    forms: dict[tuple[object, ...], Instance] = {}
    dense = [each for each in instances if isinstance(each, GemmInstance) and _is_plain(each)]
    for instance in sorted(dense, key=lambda each: -each.tile.m * each.tile.n):
        signature = instance.signature._replace(grouping=_BY_POINTERS)
        key = instance.target, signature, instance.layout
        if key not in forms and signature in signatures and (form := next(_variants(instance, [signature]), None)):
            forms[key] = form
    return forms.values()


def _fallbacks(targets: Sequence[Target], signatures: Sequence[Signature], held: list[Instance]) -> Iterator[Instance]:
    covered = {None, *map(_cover, held)}
    shipped = (each for each in load_catalogue(None, targets).instances if _is_callable(each) and _is_plain(each))
    for instance in sorted(filter(_cover, shipped), key=lambda each: _rules(each).fallback_rank(each)):
        for variant in _variants(instance, signatures):
            if _cover(variant) not in covered:
                covered.add(_cover(variant))
                yield variant


def _borrowed(winners: Sequence[Winner], instances: Sequence[Instance]) -> Iterator[Winner]:
    """As in Python, a call with tensor scales takes the winner of the problem that has them in alpha."""
    scaled = {
        (each.target, kind): each
        for each in instances
        if each.op == "gemm" and isinstance(each, GemmInstance)
        for kind in kinds_of(each)
        if kind.in_epilogue
    }
    for winner in winners if scaled else ():
        for own, ((target, kind), like) in product(kinds_of(winner.instance), scaled.items()):
            has_fewer = own._replace(in_epilogue=kind.in_epilogue) == kind and {*own.in_epilogue} < {*kind.in_epilogue}
            if has_fewer and target is winner.instance.target:
                form = cast(GemmInstance, winner.instance).with_ending(like.types, like.epilogue)
                with suppress(Error):  # it has no room for more operands
                    yield winner._replace(instance=instance_of(form.as_spec()))


def select(
    targets: Sequence[Target],
    of_specs: Iterable[Instance],
    winners: Iterable[Winner],
    wanted: WantedTypes,
    has_fallbacks: bool = True,
) -> Selection:
    """The specs' instances, the tuned winners, and a fallback for whatever those leave uncovered."""
    for pair in () if wanted == WantedTypes() else wanted.pairs:
        _require_arithmetic(pair.input, targets)
    selection, main_loops = Selection(), list[Instance]()
    for instance in of_specs:
        (main_loops if _is_callable(instance) else selection.uncallable).append(instance)
    own = list(filter(wanted.admits, main_loops))
    # As in Python, a main loop competes for an output type even if its own spec has another. It does not for an
    # epilogue, a transform, scales or groups, since each would double the build.
    products = [each.signature for each in own if _rules(each) is not QUANTIZE]
    in_full = dict.fromkeys((*(each for each in products if not each.epilogue), *wanted.in_full))
    variants = (
        variant
        for each in main_loops
        for variant in _variants(each, (one for one in in_full if _operands(one) == _operands(each.signature)))
    )
    selection.is_spare = dict.fromkeys((*own, *variants), False)
    # A winner covers nothing: its tile may suit its own problem alone.
    covering = selection.instances
    for winner in winners:
        if not _is_callable(winner.instance):
            selection.uncallable.append(winner.instance)
        elif wanted.admits(winner.instance):
            selection.is_spare.setdefault(winner.instance, True)
            selection.winners += [] if winner.doubt else [winner]
    selection.borrowed = list(
        _borrowed([each for each in selection.winners if each.instance.op == "gemm"], selection.instances)
    )
    for winner in selection.borrowed:
        selection.is_spare.setdefault(winner.instance, True)
    if has_fallbacks:
        held = (each.signature for each in selection.instances if _rules(each) is not QUANTIZE)
        signatures = list(dict.fromkeys((*wanted.of_rocblas, *wanted.in_full, *held)))
        for spare in *_fallbacks(targets, signatures, covering), *_largest_by_pointers(covering, wanted.of_rocblas):
            selection.is_spare.setdefault(spare, True)
    if not selection.instances:
        raise Error("The export would hold no instance. Give a spec of the types of --dtype, or leave an option out.")
    return selection
