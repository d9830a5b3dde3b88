"""rocBLAS's two logs, which ckgen also writes: rocblas-bench lines, and the profile with call counts."""

import re

from ckgen.errors import quoted
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.workloads.calls import (
    Call,
    as_computed,
    blas_layout,
    gemm_problem,
    input_dtype,
    require_product,
    take_d_for_c,
    take_pointer_arrays,
    trsm_problem,
)
from ckgen.workloads.commands import BENCH_ALIASES, BENCH_OPTIONS, arguments_of, options_in, words_of
from ckgen.workloads.epilogues import NO_EPILOGUE, Epilogue, written
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import Problem
from ckgen.workloads.profiles import pairs_in, profiled_call

PROGRAM = "rocblas-bench"
FUNCTION = re.compile(
    r"(?:rocblas_|ckgen_)?(?P<letter>[hsdcz])?(?P<op>gemm|grouped_gemm|trsm)"
    r"(?:_batched|(?P<strided>_strided_batched))?(?P<ex>_ex)?(?:_64)?"
)
_ALIASES = BENCH_ALIASES | dict.fromkeys(("f", "rocblas_function", "ckgen_function"), "function")
_OPTIONS = BENCH_OPTIONS | {
    *("side", "uplo", "diag", "flags", "math_mode"),
    # These belong to other functions, or say how this one is run.
    *("kl", "ku", "incx", "incy", "incb", "stride_x", "stride_y", "geam_ex_op", "composite_compute_type"),
    *("algo", "atomics_mode", "api", "init", "t", "test", "z", "parallel_devices", "workspace_size", "name_filter"),
    *("flush_batch_count", "flush_memory_size", "flush_malloc_size", "pointer_mode_host", "pointer_mode_device"),
}
_ALLOWS_TF32 = {"0": False, "1": True}
# A bench line has the sum of these, and a profile a name.
_FLAGS = {
    "none": 0,
    "pack_int": 1,
    "use_cu_efficiency": 2,
    "fp16_alt_impl": 4,
    "check_solution_index": 8,
    "fp16_alt_impl_rnz": 16,
    "fp16_alt_impl_round": 16,
    "stochastic_rounding": 32,
}
_FUNCTION_KEY = re.compile(r"""(?:rocblas|ckgen)_function["']?\s*:|\bfunction["']?\s*:\s*["']?(?:gemm|trsm)""")
_OF_SECOND_MATRICES = ("lda2", "stride_a2", "ldb2", "stride_b2", "c2_type", "transc2", "ldc2", "stride_c2")
_OF_FIELDS = (*_OF_SECOND_MATRICES, "groups_along", "row_index", "weights", "scale_a", "scale_b")


def find_bench(line: str) -> str | None:
    return arguments_of(PROGRAM, line)


def read_bench(arguments: str) -> Call:
    fields = Fields(options_in(words_of(PROGRAM, arguments)), _ALIASES)
    return Call.of(_problem(fields, arguments), fields)


def find_profile(line: str) -> str | None:
    return line if "function" in line and _FUNCTION_KEY.search(line) else None


def read_profile(entry: str) -> Call:
    fields = Fields(pairs_in(entry), _ALIASES)
    return profiled_call(_problem(fields, entry), fields)


def _epilogue(line: str, fields: Fields) -> Epilogue:
    """ckgen's own log gives it in a comment: `# epilogue relu(acc + d0); column f16`.

    What the comment says of a second B, a second output, groups or quantisation joins `fields`.
    """
    comment = " ".join(line.split()).partition(" # epilogue ")[2]  # a pasted line may have other kinds of space
    text, *remarks = comment.split("; ")
    pairs = [remark.partition(" ")[::2] for remark in remarks]
    if any(name in ("transform_a", "transform_b") for name, _ in pairs):
        raise NotTunable("The call transforms A or B, so it runs only its own specs. Time those with ckgen profile.")
    fields.values.update(pair for pair in pairs if pair[0] in _OF_FIELDS)
    if "weights" in fields:
        fields.values |= {f"scale{matrix}": fields.text(f"scale_{matrix}", "none") for matrix in "ab"}
    return written(text, [pair for pair in pairs if pair[0] not in _OF_FIELDS]) if text else NO_EPILOGUE


def _problem(fields: Fields, line: str) -> Problem:
    name = fields.text("function")
    function = FUNCTION.fullmatch(name)
    if not function:
        raise NotTunable(f"{quoted(name)} is not a GEMM or TRSM that ckgen has.")
    fields.require_known(_OPTIONS)
    require_product(fields)
    # The bench accepts every option for every function, and uses only those that the function has.
    unused = [] if function["strided"] else ["stride_a", "stride_b", "stride_c", "stride_d"]
    for option in unused + ([] if "_batched" in name else ["batch"]):
        fields.values.pop(option, None)
    if not function["letter"] and not any(field in fields for field in ("precision", "a_type", "compute_type")):
        fields.assumed.append("The type is f32, the default; the line gives none.")
    precision = function["letter"] or fields.text("precision", "f32_r")
    fields.values["precision"] = precision

    if function["op"] == "trsm":
        stated = [field for field in ("compute_type", "a_type") if function["ex"] and field in fields]
        return trsm_problem(fields, fields.dtype(stated[0] if stated else "precision"), default_uplo="u")
    epilogue, b_dtype = _epilogue(line, fields), None
    if function["ex"]:
        take_d_for_c(fields)
        if "weights" in fields:
            dtype, b = (fields.operand_type(name) for name in ("a_type", "b_type"))
            b_dtype = None if b == dtype else b
        else:
            dtype = input_dtype(fields.dtype("a_type", precision), fields.dtype("b_type", precision))
        out_dtype = fields.dtype("c_type", precision)
        _check_flags(fields, dtype)
    else:
        dtype = out_dtype = fields.dtype("precision")
    if "weights" not in fields and (function["ex"] or "xf32" in fields.text("compute_type", "")):
        dtype = as_computed(fields, dtype)
    if fields.choice("math_mode", _ALLOWS_TF32, "0") and dtype.name == "f32":
        dtype = DTYPES["tf32"]
    layout = blas_layout(fields)
    if not function["strided"]:
        take_pointer_arrays(fields, layout)
    if function["op"] == "grouped_gemm" and "groups_along" not in fields:
        raise NotTunable("The line has lost its comment, which gives the axis of its groups.")
    return gemm_problem(fields, dtype, out_dtype, layout, epilogue, b_dtype)


def _check_flags(fields: Fields, dtype: DType) -> None:
    flags = fields.integer("flags", 0) if fields.text("flags", "0").isdecimal() else fields.choice("flags", _FLAGS)
    if flags & _FLAGS["pack_int"] and dtype.is_integer:
        raise NotTunable("flags asks for i8 packed in fours; ckgen takes plain matrices.")
    if flags >= _FLAGS["stochastic_rounding"]:
        raise NotTunable(f"flags is {flags}; ckgen has no stochastic rounding, and knows no higher flag.")
    if flags & (_FLAGS["fp16_alt_impl"] | _FLAGS["fp16_alt_impl_rnz"]) and dtype.name == "f16":
        fields.assumed.append("f16 is multiplied as it is; flags asks for rocBLAS's alternative rounding.")
