"""The structs and enums that C++ defines, as ctypes, so that the two sides cannot drift apart.

A struct is read if it is plain: one `type name;` or `type name[N];` per line. It may extend one other.
"""

import ctypes
import re
from functools import cache
from typing import Any

from ckgen.files import CSRC, TEMPLATES
from ckgen.once import once

_HEADERS = ((TEMPLATES, "abi/*.h"), (TEMPLATES, "arch/emu/machine.h"), (CSRC, "planner/*.h"), (CSRC, "log/*.h"))
_SCALARS = {
    "char": ctypes.c_char,
    "char*": ctypes.c_uint64,
    "void*": ctypes.c_uint64,
    "i32": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "f64": ctypes.c_double,
}


@cache
def _definitions() -> str:
    text = "".join(path.read_text(encoding="utf-8") for root, each in _HEADERS for path in root.glob(each))
    return re.sub(r"//.*", "", text)


def _body(keyword: str, name: str) -> str:
    [body] = re.findall(rf"\b{keyword} {name}(?: : \w+)? {{(.*?)}};", _definitions(), re.DOTALL)
    return str(body)


@once
def struct(name: str) -> Any:
    fields = []
    for declaration in _body("struct", name).split(";")[:-1]:
        [(kind, field, length)] = re.findall(r"^(\S+) (\w+)(?:\[(\d+)])?$", declaration.strip())
        element: Any = _SCALARS.get(kind) or struct(kind)
        fields.append((field, element * int(length) if length else element))
    bases = [struct(base) for base in re.findall(rf"\bstruct {name} : (\w+) {{", _definitions())]
    return type(name, (*bases, ctypes.Structure), {"_fields_": fields, "__slots__": ()})


@cache
def enum(name: str) -> dict[str, int]:
    return {member: index for index, member in enumerate(re.findall(r"\w+", _body("enum", name)))}
