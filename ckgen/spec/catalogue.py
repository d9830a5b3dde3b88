"""From spec files to the instances that they stand for."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ckgen.errors import SpecError, either, quoted, suggestion
from ckgen.files import SHIPPED_SPECS
from ckgen.hardware.targets import TARGETS, Target
from ckgen.operations import OPERATIONS, load
from ckgen.spec.fields import MAX_COMBINATIONS, FieldError, Fields, Illegal, one_of, parse_word
from ckgen.spec.instance import Instance
from ckgen.spec.reader import Document, Place, read_documents
from ckgen.spec.remedies import Derive, Refusal

MAX_FILE_COMBINATIONS = 20_000
_REASONS_SHOWN = 12
_OTHER_INPUTS = {
    **dict.fromkeys((".cpp", ".hpp"), "If this is a table of CK's, `ckgen import` makes a spec of it."),
    **dict.fromkeys((".log", ".csv", ".gz"), "If this is a log or a table of problems, give it to `ckgen tune`."),
}


@dataclass
class Catalogue:
    instances: list[Instance] = field(default_factory=list)
    dropped: list[Refusal | str] = field(default_factory=list)  # for each combination, what prints as the reason


@dataclass(frozen=True)
class _Spec:
    document: Document
    derive: Derive
    targets: tuple[Target, ...]
    choices: dict[str, tuple[Any, ...]]

    @property
    def size(self) -> int:
        """An architecture counts once, so that a new target does not push a spec past the limits."""
        return len({target.architecture for target in self.targets}) * prod(map(len, self.choices.values()))

    def outcomes(self, targets: Iterable[Target]) -> Iterator[Instance | Refusal]:
        for picks in product(targets, *self.choices.values()):
            chosen = dict(zip(("target", *self.choices), picks, strict=True))
            try:
                yield self.derive(origin=self.document.place, **chosen)
            except Illegal as reason:
                yield Refusal(self.document.place_of(reason.field), str(reason), self.derive, chosen)

    def is_legal_on(self, targets: Iterable[Target]) -> bool:
        return any(isinstance(outcome, Instance) for outcome in self.outcomes(targets))


def _complaint(document: Document, schema: type[Fields], errors: ValidationError) -> SpecError:
    # A misspelt key is both unknown and missing, and "unknown" says more.
    error = min(errors.errors(), key=lambda each: each["type"] == "missing")
    key = str(error["loc"][0])
    if error["type"] == "missing":
        example = schema.model_json_schema()["properties"][key]["examples"][0]
        return SpecError(f"{document.place}: the key '{key}' is missing. Add one such as `{key}: {example}`.")
    if error["type"] == "extra_forbidden":
        remedy = suggestion(key, ["op", *schema.model_fields])
        return SpecError(f"{document.place_of(key)}: unknown key {quoted(key)}. {remedy}")
    cause = error.get("ctx", {}).get("error", error["msg"])
    return SpecError(f"{getattr(cause, 'place', None) or document.place_of(key)}: {key}: {cause}")


def _checked(document: Document) -> _Spec:
    fields = dict(document.fields)
    if "op" not in fields:
        lines = either(f"`op: {name}`" for name in OPERATIONS)
        raise SpecError(f"{document.place}: the key 'op' is missing. Add {lines}.")
    try:
        operation = OPERATIONS[parse_word(fields.pop("op"), one_of(*OPERATIONS))]
        choices = dict(load(operation.schema).model_validate(fields))
    except FieldError as error:
        raise SpecError(f"{document.place_of('op')}: op: {error}") from None
    except ValidationError as errors:
        raise _complaint(document, load(operation.schema), errors) from None
    spec = _Spec(document, load(operation.derive), choices.pop("target") or tuple(TARGETS.values()), choices)
    if spec.size > MAX_COMBINATIONS:
        raise SpecError(
            f"{document.place}: this spec stands for {spec.size:,} combinations; the most is "
            f"{MAX_COMBINATIONS:,}. Use shorter lists, or name fewer architectures."
        )
    return spec


def _nothing_left(lead: str, reasons: Iterable[object]) -> SpecError:
    lines = list(dict.fromkeys(reasons))
    more = [f"… and {len(lines) - _REASONS_SHOWN:,} more."] if len(lines) > _REASONS_SHOWN else []
    return SpecError("\n".join([lead, *map(str, lines[:_REASONS_SHOWN]), *more]))


def _expand(spec: _Spec, wanted: Sequence[Target]) -> list[Instance | Refusal]:
    outcomes = list(spec.outcomes(target for target in spec.targets if target in wanted))
    if not any(isinstance(outcome, Instance) for outcome in outcomes):
        others = [target for target in spec.targets if target not in wanted]
        if not spec.is_legal_on(others):
            reasons = outcomes or spec.outcomes(others)
            raise _nothing_left(f"{spec.document.place}: this spec leaves no instance.", reasons)
    return outcomes


def spec_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 - never raises, so the reader says what is wrong
            yield path
            continue
        # Hidden folders hold other tools' YAML, and editors' stale copies.
        visible = (
            file for file in path.rglob("*") if not any(part[0] == "." for part in file.parts[len(path.parts) :])
        )
        found = sorted(file for file in visible if file.suffix.lower() in (".yaml", ".yml"))
        if not found:
            raise SpecError(f"{path}: this folder holds no .yaml file. Name a spec file or a folder of them.")
        yield from found


def _specs_in(file: Path) -> list[_Spec]:
    specs: list[_Spec] = []
    combinations = 0
    for document in read_documents(file):
        specs.append(_checked(document))
        combinations += specs[-1].size
        if combinations > MAX_FILE_COMBINATIONS:
            raise SpecError(
                f"{document.place}: this file stands for more than {MAX_FILE_COMBINATIONS:,} combinations. "
                "Use shorter lists, or split it."
            )
    return specs


def _specs_or_advice(file: Path) -> list[_Spec]:
    try:
        return _specs_in(file)
    except SpecError as error:
        if advice := _OTHER_INPUTS.get(file.suffix.lower()):
            raise SpecError(f"{error}\n{advice}") from None
        raise


def _for_other_targets(spec: _Spec, wanted: Sequence[Target]) -> str:
    own, addable = ([each for each in targets if spec.is_legal_on([each])] for targets in (spec.targets, wanted))
    remedy = f"Ask for {either(own)}" + (f", or add {either(addable)} here" if addable else "")
    return f"{spec.document.place_of('target')}: target: {', '.join(map(str, spec.targets))}. {remedy}."


def _catalogue_of(outcomes: Sequence[Instance | Refusal]) -> Catalogue:
    instances = dict.fromkeys(outcome for outcome in outcomes if isinstance(outcome, Instance))
    return Catalogue(list(instances), [outcome for outcome in outcomes if isinstance(outcome, Refusal)])


def load_catalogue(paths: Sequence[Path] | None = None, targets: Sequence[Target] | None = None) -> Catalogue:
    """The instances of `paths`, by default the shipped specs, for `targets`, by default all."""
    wanted = targets or list(TARGETS.values())
    specs = [spec for file in spec_files(paths or [SHIPPED_SPECS]) for spec in _specs_or_advice(file)]
    outcomes = [outcome for spec in specs for outcome in _expand(spec, wanted)]
    catalogue = _catalogue_of(outcomes)
    if not catalogue.instances:
        lead = f"These specs leave no instance for {', '.join(map(str, wanted))}."
        raise _nothing_left(lead, catalogue.dropped or [_for_other_targets(spec, wanted) for spec in specs])
    return catalogue


def expand_spec(fields: dict[str, Any]) -> Catalogue:
    """The instances of one document that a program wrote, such as `Instance.as_spec()`."""
    spec = _checked(Document(fields, Place("<spec>", 0)))
    return _catalogue_of(_expand(spec, spec.targets))


def legal_instances(fields: dict[str, Any]) -> list[Instance]:
    """As `expand_spec`, for a search: there may be none, and no time goes on saying why."""
    spec = _checked(Document(fields, Place("<spec>", 0)))
    return _catalogue_of(list(spec.outcomes(spec.targets))).instances


def json_schema() -> dict[str, Any]:
    variants = []
    for name, operation in OPERATIONS.items():
        schema = load(operation.schema).model_json_schema()
        properties = {"op": {"const": name}} | schema["properties"]
        for field_schema in properties.values():
            field_schema.pop("default", None)
        variants.append(schema | {"properties": properties, "required": ["op", *schema["required"]]})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "ckgen spec", "anyOf": variants}
