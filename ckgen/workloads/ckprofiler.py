"""Command lines of Composable Kernel's ckProfiler."""

from collections.abc import Mapping
from typing import NamedTuple

from ckgen.errors import Error, quoted
from ckgen.workloads.calls import Call, gemm_problem, require_product
from ckgen.workloads.commands import arguments_of, words_of
from ckgen.workloads.epilogues import written
from ckgen.workloads.fields import MAX_STRIDE, Fields, NotTunable

PROGRAM = "ckprofiler"
_LAYOUTS = {"0": "RRR", "1": "RCR", "2": "CRR", "3": "CCR"}
_COMMON = "dtype layout verify init print time m n k lda ldb"
_BATCHED = "ldc stride_a stride_b stride_c batch"
_TIMING = "warm-up iterations rotating"


class _Operation(NamedTuple):
    # By code: A's and B's, then the output's and the D operands' where they differ. "f16*f8_r" is A's and B's.
    types: Mapping[int, str]
    forms: tuple[str, ...]  # the arguments after the common ones, the current list first
    epilogue: str = "acc"
    d_vectors: tuple[str, ...] = ()  # the shape of each D operand whose stride is 0


_USUAL = {0: "f32", 1: "f16", 2: "bf16", 3: "i8"}
_MIXED = _USUAL | {4: "f8_r*f16", 5: "f16*f8_r"}
_SPLIT = ("ldc splits", f"ldc splits {_TIMING}")
_TWO_D = "ldd0 ldd1 ldc"
_OPERATIONS = {
    "gemm": _Operation(_USUAL | {4: "f8_r"}, ("ldc", "ldc warm-up iterations")),
    "gemm_splitk": _Operation(_MIXED, ("ldc splits", "ldc splits warm-up iterations")),
    "gemm_streamk": _Operation(_USUAL, ("ldc", "ldc blocks")),
    "gemm_universal": _Operation(_MIXED | {7: "f8_r bf16"}, _SPLIT),
    "gemm_universal_reduce": _Operation(_USUAL | {4: "f8_r*f16", 5: "bf16*i8"}, _SPLIT),
    "gemm_universal_streamk": _Operation(_MIXED, ("ldc policy grid", f"ldc policy grid {_TIMING}")),
    "gemm_universal_batched": _Operation(
        {0: "bf16", 1: "f8_r bf16"}, (f"{_BATCHED} splits", f"{_BATCHED} splits {_TIMING}", _BATCHED)
    ),
    "batched_gemm": _Operation(_USUAL, (_BATCHED, "ldc batch")),
    "batched_gemm_multi_d": _Operation({0: "f16", 1: "i8"}, (_BATCHED, "ldc batch")),
    "gemm_bilinear": _Operation(_USUAL, ("ldd0 ldc alpha beta",)),
    "gemm_fastgelu": _Operation(_USUAL, ("ldc",), "gelu_tanh(acc)"),
    "gemm_add_fastgelu": _Operation(
        _USUAL | {4: "f16*i8", 5: "bf16*i8"}, ("ldd0 ldc",), "gelu_tanh(acc + d0)", ("row",)
    ),
    "gemm_add_add_fastgelu": _Operation(_USUAL, (_TWO_D,), "gelu_tanh(acc + d0 + d1)", ("row", "row")),
    "gemm_add_multiply": _Operation(_USUAL, (_TWO_D,), "(acc + d0) * d1", ("row", "row")),
    "gemm_multiply_add": _Operation({0: "f16", 1: "f16*f8_r"}, (_TWO_D,), "acc * d0 + d1", ("row", "row")),
    "gemm_multiply_multiply": _Operation(
        {7: "f8_r bf16 f32", 8: "i8 bf16 f32", 9: "i8 f16", 10: "f8_r f16 f32"},
        (_TWO_D, f"{_TWO_D} splits {_TIMING}"),
        "acc * d0 * d1",
        ("row", "column"),
    ),
}


def find(line: str) -> str | None:
    return arguments_of(PROGRAM, line)


def read(arguments: str) -> Call:
    name, *values = words_of(PROGRAM, arguments) or [""]
    if name not in _OPERATIONS:
        raise NotTunable(f"ckgen does not read ckProfiler's {quoted(name)}.")
    operation = _OPERATIONS[name]
    fields = _fields(name, values)
    require_product(fields)
    if (code := fields.integer("dtype")) not in operation.types:
        raise NotTunable(f"dtype is {code}; of {name}, ckgen reads {', '.join(map(str, operation.types))}.")
    inputs, *others = operation.types[code].split()
    a, _, b = inputs.partition("*")
    dtype, b_dtype = fields.dtype("a_type", a), fields.dtype("b_type", b or a)
    out_dtype = fields.dtype("c_type", others[0] if others else a)

    shapes = [
        vector if fields.integer(f"ldd{index}", 1, MAX_STRIDE) == 0 else "full"
        for index, vector in enumerate(operation.d_vectors)
    ]
    if "full" in shapes or "beta" in fields:
        fields.assumed.append("A whole D operand lies as the output does.")
    epilogue = written(operation.epilogue, [(shape, others[-1] if others else a) for shape in shapes])
    layout = fields.choice("layout", _LAYOUTS)
    return Call.of(gemm_problem(fields, dtype, out_dtype, layout, epilogue, b_dtype), fields)


def _fields(name: str, values: list[str]) -> Fields:
    forms = [f"{_COMMON} {form}".split() for form in _OPERATIONS[name].forms]
    names = next((form for form in forms if len(form) == len(values)), None)
    if names is None:
        raise Error(f"{name} has {len(values)} arguments. Give {len(forms[0])}: {' '.join(forms[0])}.")
    # A negative stride means packed, as a missing one does.
    pairs = zip(names, values, strict=True)
    return Fields(pair for pair in pairs if not (pair[0].startswith(("ld", "stride")) and pair[1][0] == "-"))
