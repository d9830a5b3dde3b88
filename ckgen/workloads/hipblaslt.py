"""hipBLASLt's two logs: hipblaslt-bench lines, and the profile with call counts."""

import re

from ckgen.errors import quoted
from ckgen.workloads.calls import (
    Call,
    blas_layout,
    gemm_problem,
    input_types,
    require_product,
    take_d_for_c,
    take_pointer_arrays,
)
from ckgen.workloads.commands import BENCH_ALIASES, BENCH_OPTIONS, arguments_of, options_in, words_of
from ckgen.workloads.epilogues import SWITCHES, switched
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import GemmProblem
from ckgen.workloads.profiles import pairs_in, profiled_call

PROGRAM = "hipblaslt-bench"
_ALIASES = BENCH_ALIASES | {
    "f": "function",
    "bias_vector": "bias",
    "activation_type": "activation",
    "swizzlea": "swizzle_a",
    "swizzleb": "swizzle_b",
}
_ADAPTIVE_TIMING = (
    *("warmup_time", "sample_time", "measure_time", "max_measure_time", "min_iters", "max_iters", "noise_threshold"),
    *("stability_threshold", "stability_window", "stability_interval"),
)
_OPTIONS = BENCH_OPTIONS | {
    *SWITCHES,
    *("batch_mode", "compute_input_typea", "compute_input_typeb"),
    # These say how a problem is run, timed and checked.
    *("scale_type", "api_method", "algo_method", "requested_solution", "requested_solution_num", "splitk", "wgm"),
    *("rotating", "use_user_args", "skip_slow_solution_ratio", "dump_matrix", "ulp", "solution_name", "kernel_name"),
    *("sm_count_target", "streamk_tile_scheduling", "hybrid_assignment_policy", "uniform_summation_order"),
    *("cotenant-cus", "cotenant-max-occupancy", "adaptive", *_ADAPTIVE_TIMING),
    *(f"adaptive_{option}" for option in _ADAPTIVE_TIMING),
}
_FUNCTION_KEY = re.compile(r"""\bfunction["']?\s*:\s*["']?matmul""")


def find_bench(line: str) -> str | None:
    return arguments_of(PROGRAM, line)


def read_bench(arguments: str) -> Call:
    words = words_of(PROGRAM, arguments.replace("non-supported type", "default"))
    if "--grouped_gemm" in words and words.count("-m") > 1:
        raise NotTunable("ckgen has nothing like grouped_gemm.")
    fields = Fields(options_in(words), _ALIASES)
    return Call.of(_problem(fields), fields)


def find_profile(line: str) -> str | None:
    return line if "matmul" in line and _FUNCTION_KEY.search(line) else None


def read_profile(entry: str) -> Call:
    fields = Fields(pairs_in(entry), _ALIASES)
    return profiled_call(_problem(fields), fields)


def _problem(fields: Fields) -> GemmProblem:
    if (function := fields.text("function", "matmul")) != "matmul":
        raise NotTunable(f"{quoted(function)} is not a GEMM that ckgen has.")
    fields.require_known(_OPTIONS)
    require_product(fields)
    take_d_for_c(fields)
    # The versions that give scale modes as numbers also have the names f8_fnuz_r and bf8_fnuz_r.
    fields.rocm_fp8_is_fnuz = not fields.text("scalea", "").isdecimal()
    if "precision" not in fields and "a_type" not in fields:
        fields.assumed.append("The type is f16, the default; the line gives none.")
    precision, layout = fields.text("precision", "f16_r"), blas_layout(fields)
    a, b = (fields.operand_type(name, precision) for name in ("a_type", "b_type"))
    out_dtype, wider = fields.dtype("c_type", precision), a if a.bits >= b.bits else b
    for option, own in (("compute_input_typea", a), ("compute_input_typeb", b)):
        if fields.text(option, "") and fields.operand_type(option) not in (own, wider):
            raise NotTunable(f"{option} is not {wider}; ckgen does not convert an input to multiply it.")
    if fields.choice("batch_mode", {"0": False, "1": True}, "0"):
        for matrix in "abc":
            fields.values.pop(f"stride_{matrix}", None)
        take_pointer_arrays(fields, layout)
    if fields.text("activation", "") == "gelu":
        fields.assumed.append("gelu is the exact one; hipBLASLt computes what ckgen calls gelu_tanh.")
    dtype, b_dtype = input_types(fields, a, b)
    return gemm_problem(fields, dtype, out_dtype, layout, switched(fields, out_dtype, "column"), b_dtype)
