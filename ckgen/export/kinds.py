"""The calls by which a C program reaches an instance."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.ops.gemm.scales import with_scales
from ckgen.spec.epilogue import OPERANDS, Epilogue, parse_epilogue
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.types import Scales
from ckgen.spec.instance import Instance, Signature


class Kind(NamedTuple):
    """As in csrc/library/contents.h."""

    signature: Signature  # with the caller's own epilogue and D operands
    b: DType | None = None  # where it is not A's type
    scales: Scales = Scales()  # that the main loop applies
    in_epilogue: tuple[str, ...] = ()  # the scales that come first among the kernel's D operands

    def __str__(self) -> str:
        """What ckgen_matmul must be given, to the letter."""
        own = self.signature
        words = [f"a {own.input}", *[f"b {self.b}"] * bool(self.b), f"out {own.output}"]
        words += [*[f"out2 {own.output2}"] * bool(own.output2), *(f"d{at} {each}" for at, each in enumerate(own.d))]
        words += [f"scale_{name} {block}" for name, block in self.scales.as_spec().items()]
        words += [f"{name} for all of k" for name in self.in_epilogue]
        words += [f'transform_{name} "{text}"' for name, text in zip("ab", own.transform, strict=True) if text]
        if own.grouping:
            groups, index = own.grouping
            words.append(f"grouping {'pointers' if groups == 'list' else groups}")
            words += {"none": [], "both": ["gather", "scatter"]}.get(index, [index])
        return f'"{own.epilogue or "acc"}" with {", ".join(words)}'


def _without_scales(epilogue: Epilogue, names: tuple[str, ...]) -> Epilogue | None:
    """The one that `with_scales` turns into this, if there is one."""
    places, text = dict(zip(names, OPERANDS, strict=False)), epilogue.text
    for word, own in (("acc", "scale_b"), ("acc2", "scale_b2")):
        scaled = " * ".join([word, *(places[name] for name in ("scale_a", own) if name in places)])
        text = re.sub(rf"\b{re.escape(scaled)}\b", word, text)
    renamed = dict(zip(OPERANDS[len(names) :], OPERANDS, strict=False))
    plain = parse_epilogue(re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), text))
    return plain if with_scales(plain, names) == epilogue else None


def kinds_of(instance: Instance) -> Iterator[Kind]:
    """Its own first. Where its epilogue begins by scaling, a call may give those operands as scales."""
    signature = instance.signature
    if not isinstance(instance, GemmInstance):
        yield Kind(signature)
        return
    types = instance.types
    yield (own := Kind(signature, types.b if types.b != types.a else None, types.scales))
    of_b = ("scale_b", "scale_b2")[: instance.products]
    for names in () if any(types.scales) or any(types.transform) else (("scale_a", *of_b), ("scale_a",), of_b):
        if types.d[: len(names)] != (DTYPES["f32"],) * len(names):
            continue
        if plain := _without_scales(instance.epilogue, names):
            text = "" if plain.is_identity else plain.text
            yield own._replace(signature=signature._replace(epilogue=text, d=types.d[len(names) :]), in_epilogue=names)
