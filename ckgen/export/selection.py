"""Which instances an export holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from ckgen.errors import Error, quoted
from ckgen.export.rules import Rules
from ckgen.export.tuned import Winner
from ckgen.hardware.dtypes import DTYPES, DType, dtype_named
from ckgen.hardware.targets import Target
from ckgen.operations import OPERATIONS, load
from ckgen.spec.catalogue import load_catalogue
from ckgen.spec.instance import Instance, Signature

_PAIRS = tuple(Signature(each, DTYPES[output]) for each in DTYPES.values() for output in each.outputs)


@dataclass(frozen=True)
class WantedTypes:
    pairs: tuple[Signature, ...] = _PAIRS
    # These get every main loop of their input type, even if no spec has their output type.
    in_full: tuple[Signature, ...] = ()

    def admits(self, instance: Instance) -> bool:
        return Signature(*instance.signature[:2]) in self.pairs

    @property
    def of_rocblas(self) -> list[Signature]:
        """Those that get a fallback though nothing else has them. gemm_ex has no tf32, and no fp8 result."""
        return [pair for pair in self.pairs if pair.input.name != "tf32" and not pair.output.is_fp8]


@dataclass
class Selection:
    is_spare: dict[Instance, bool] = field(default_factory=dict)  # a spare runs only where no spec's instance can
    winners: list[Winner] = field(default_factory=list)
    uncallable: list[Instance] = field(default_factory=list)

    @property
    def instances(self) -> list[Instance]:
        return list(self.is_spare)


def parse_types(words: Iterable[str]) -> WantedTypes:
    """Each is an input type, or `input:output`. None at all means every type."""
    pairs, in_full = [], []
    for word in words:
        try:
            named = [dtype_named(name) for name in word.split(":", 1)]
        except Error as error:
            raise Error(f"--dtype: {error}") from None
        found = [pair for pair in _PAIRS if list(pair[: len(named)]) == named]
        if not found:
            own = [pair for pair in _PAIRS if pair.input == named[0]] or _PAIRS
            choices = ", ".join(f"{pair.input}:{pair.output}" for pair in own)
            raise Error(f"--dtype: the C interface has no {quoted(word)}. Use an input type, or one of: {choices}.")
        pairs += found
        in_full += found if len(named) == 2 or named[0].name == "tf32" else []
    return WantedTypes(tuple(pairs), tuple(in_full)) if pairs else WantedTypes()


def _rules(instance: Instance) -> Rules:
    return cast(Rules, load(OPERATIONS[instance.op].export))


def _is_callable(instance: Instance) -> bool:
    return bool(OPERATIONS[instance.op].export)


def _variants(instance: Instance, signatures: Iterable[Signature]) -> Iterator[Instance]:
    """Its main loop with each that it can have. One with an epilogue serves only that."""
    if instance.signature.epilogue:
        return iter(())
    dtype = instance.signature.input
    storable = {*instance.target.outputs_for(dtype), None}
    own = (each for each in signatures if each.input == dtype and {each.output, each.output2} <= storable)
    return filter(None, (_rules(instance).with_signature(instance, each) for each in own))


def _cover(instance: Instance) -> tuple[object, ...] | None:
    calls = _rules(instance).cover(instance)
    return None if calls is None else (instance.op, instance.target, instance.signature, calls)


def _require_arithmetic(dtype: DType, targets: Sequence[Target]) -> None:
    if not any(target.instructions_for(dtype) for target in targets):
        raise Error(f"--dtype: {', '.join(map(str, targets))} has no arithmetic for {dtype}. Leave it out.")


def _fallbacks(targets: Sequence[Target], signatures: Sequence[Signature], held: list[Instance]) -> Iterator[Instance]:
    covered = {None, *map(_cover, held)}
    shipped = filter(_is_callable, load_catalogue(None, targets).instances)
    for instance in sorted(filter(_cover, shipped), key=lambda each: _rules(each).fallback_rank(each)):
        for variant in _variants(instance, signatures):
            if _cover(variant) not in covered:
                covered.add(_cover(variant))
                yield variant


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
    # epilogue, since each would double the build.
    in_full = dict.fromkeys((*(each.signature for each in own if not each.signature.epilogue), *wanted.in_full))
    variants = (variant for each in main_loops for variant in _variants(each, in_full))
    selection.is_spare = dict.fromkeys((*own, *variants), False)
    # A winner covers nothing: its tile may suit its own problem alone.
    covering = selection.instances
    for winner in winners:
        if not _is_callable(winner.instance):
            selection.uncallable.append(winner.instance)
        elif wanted.admits(winner.instance):
            selection.is_spare.setdefault(winner.instance, True)
            selection.winners += [] if winner.doubt else [winner]
    if has_fallbacks:
        signatures = *wanted.of_rocblas, *wanted.in_full, *(each.signature for each in selection.instances)
        selection.is_spare |= dict.fromkeys(_fallbacks(targets, list(dict.fromkeys(signatures)), covering), True)
    if not selection.instances:
        raise Error("The export would hold no instance. Give a spec of the types of --dtype, or leave an option out.")
    return selection
