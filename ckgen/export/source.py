"""An export's source: the planner's records as C++ tables."""

import ctypes
import string
from collections import defaultdict
from typing import Any

from ckgen.compile.render import render_template
from ckgen.export.kinds import Kind, kinds_of
from ckgen.export.selection import Selection
from ckgen.hardware.dtypes import DType
from ckgen.hardware.targets import Target
from ckgen.runtime.planner import record_of, signature_record
from ckgen.runtime.records import target_record
from ckgen.spec.gemm.types import MX, Scale
from ckgen.spec.instance import Signature

IMAGE_SUFFIX = ".image"  # of a compiled kernel, which the source includes by its instance's name
IMAGE_ALIGNMENT = 4096  # a bundle's code objects lie at multiples of this from its start
_ROCBLAS_TYPE_NAMES = {"f8e4m3fnuz": "f8", "f8e5m2fnuz": "bf8", "tf32": "f32"}


def _members(record: ctypes.Structure, kind: Any) -> list[Any]:
    """In C++ a base is the first, with braces of its own."""
    base = [] if kind.__base__ is ctypes.Structure else [_members(record, kind.__base__)]
    return [*base, *(getattr(record, field[0]) for field in kind._fields_)]


def initializer(value: Any) -> str:
    """A ctypes value as C++. A float's shortest digits give back its bits."""
    if isinstance(value, ctypes.Structure):
        value = _members(value, type(value))
    if isinstance(value, list | bytes | ctypes.Array):
        return f"{{{', '.join(map(initializer, value))}}}"
    return repr(value)


def _c_string(text: str) -> str:
    """Whatever the text holds, it stays text."""
    plain = string.ascii_letters + string.digits + " ()=>,@_"
    return '"' + "".join(chr(byte) if chr(byte) in plain else f"\\{byte:03o}" for byte in _bytes(text)) + '"'


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _datatype(dtype: DType | None) -> str:
    return f"ckgen_datatype_{_ROCBLAS_TYPE_NAMES.get(dtype.name, dtype.name)}_r" if dtype else "{}"


def _block(scale: Scale | None) -> list[int]:
    return [scale.rows, scale.k, int(scale == MX)] if scale else []


def _kind(kind: Kind) -> str:
    own = kind.signature
    groups, index = own.grouping or ("none", "none")
    fields: list[object] = [
        *map(_datatype, (own.input, own.output, own.output2)),
        f"{{{', '.join(map(_datatype, own.d))}}}",
    ]
    fields += [int(own.input.name == "tf32"), _datatype(kind.b), *(initializer(_block(each)) for each in kind.scales)]
    fields += [int(name in kind.in_epilogue) for name in ("scale_a", "scale_b")]
    fields += [f"ckgen_grouping_{'pointers' if groups == 'list' else groups}"]
    fields += [int(index in (name, "both")) for name in ("gather", "scatter")]
    return f"{{{', '.join(map(str, fields))}}}"


def _tables(selection: Selection, target: Target) -> dict[str, Any]:
    modules = {instance: index for index, instance in enumerate(selection.instances) if instance.target is target}
    rows: dict[tuple[str, Signature], list[dict[str, Any]]] = defaultdict(list)
    for instance, module in modules.items():
        record = record_of(instance)
        rows[instance.op, instance.signature].append(
            {
                "module": module,
                "is_spare": selection.is_spare[instance],
                "struct": type(record).__name__,
                "kernel": initializer(record),
            }
        )
    kinds = {(each.op, each.signature): kinds_of(each) for each in modules}
    tables = [
        {
            "op": op,
            "kinds": [(_kind(each), _c_string(each.signature.epilogue)) for each in kinds[op, signature]],
            "signature": initializer(signature_record(signature)),
            "rows": own,
        }
        for (op, signature), own in rows.items()
    ]
    winners = sorted(
        (each for each in (*selection.winners, *selection.borrowed) if each.instance in modules),
        key=lambda each: _bytes(each.problem),
    )
    return {
        "target": target,
        "gpu": initializer(target_record(target)),
        "tables": tables,
        "winners": [
            (_c_string(each.problem), _c_string(each.gpu), modules[each.instance], each.split_k) for each in winners
        ],
    }


def library_source(selection: Selection) -> str:
    targets = dict.fromkeys(instance.target for instance in selection.instances)
    return render_template(
        "library.cpp.j2",
        modules=selection.instances,
        targets=[_tables(selection, target) for target in targets],
        image_suffix=IMAGE_SUFFIX,
        image_alignment=IMAGE_ALIGNMENT,
    )
