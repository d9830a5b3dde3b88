import numpy as np
import pytest

from ckgen import Error

GEMM = "./rocblas-bench -f gemm -r h -m 8 -n 16 -k 32"
BATCHED = "rocblas-bench -f gemm_strided_batched -r s -m 8 -n 16 -k 32 --batch_count 3"
EX = "rocblas-bench -f gemm_ex -m 8 -n 16 -k 32"
LT = "hipblaslt-bench -m 8 -n 16 -k 32"
PROFILE = """- { rocblas_function: "rocblas_hgemm", transA: 'N', M: 8, N: 16, K: 32, call_count: 7 }"""
LT_PROFILE = "- {function: matmul, M: 96, N: 8, K: 32, transA: T, transB: N, a_type: bf16_r, b_type: bf16_r, %s}"
CK = "ckProfiler %s 1 0 1 0 1 96 8 32 -1 -1 %s"


def operands(*texts):
    return [dict(zip(("shape", "dtype"), text.split(), strict=True)) for text in texts]


def view(memory, order, rows, columns, ld, stride):
    steps = (stride, ld, 1) if order == "R" else (stride, 1, ld)
    return np.lib.stride_tricks.as_strided(memory, (2, rows, columns), [8 * step for step in steps])


@pytest.mark.parametrize("space", ["\N{NO-BREAK SPACE}", "\t", "  "])
def test_an_epilogues_comment_survives_other_spaces(expect, space):
    line = f"{GEMM} # epilogue relu(acc + d0); column f32".replace(" ", space)
    expect(line, epilogue="relu(acc + d0)", d=operands("row f32"))


@pytest.mark.parametrize("trans_a", "NTC")
@pytest.mark.parametrize("trans_b", "NT")
def test_the_row_major_problem_computes_the_logged_call_in_the_same_memory(read, trans_a, trans_b):
    [p] = read(
        f"rocblas-bench -f gemm_strided_batched --transposeA {trans_a} --transposeB {trans_b} -m 3 -n 4 -k 5 "
        "--lda 7 --ldb 6 --ldc 9 --stride_a 41 --stride_b 37 --stride_c 43 --batch_count 2"
    ).counts
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 100))
    logged, ours = np.zeros((2, 100), np.int64)
    op_a = view(a, "C" if trans_a == "N" else "R", 3, 5, 7, 41)
    op_b = view(b, "C" if trans_b == "N" else "R", 5, 4, 6, 37)
    view(logged, "C", 3, 4, 9, 43)[:] = op_a @ op_b
    our_a = view(b, p.layout[0], p.m, p.k, p.lda, p.stride_a)
    our_b = view(a, p.layout[1], p.k, p.n, p.ldb, p.stride_b)
    view(ours, "R", p.m, p.n, p.ldc, p.stride_c)[:] = our_a @ our_b
    assert (ours == logged).all()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (f"{GEMM} --alpha -1 --atomics_not_allowed --beta -0.5", {"beta_nonzero": True, "dtype": "f16"}),
        (f"{GEMM} \\\n  --lda=24 # --ldb 99\n# {GEMM}", {"ldb": 24, "lda": 32, "count": 1}),
        (f"[rank 0] 12:00 {GEMM} --alpha 2 2>&1 | tee out\n{GEMM}", {"count": 2}),
        (f"\x1b[1;32m{GEMM}\x1b[0m", {"k": 32}),
        (f"{GEMM} --batch_count 5 --ldd 99", {"batch": 1, "ldc": 8}),
        (f"{EX} -r bf16_r --compute_type s", {"dtype": "bf16", "out_dtype": "bf16"}),
        (f"{EX} -r i8_r --c_type i32_r --d_type i32_r --ldc 8 --ldd 12", {"out_dtype": "i32", "ldc": 12}),
        (f"{EX} -r bf8_r --d_type h", {"dtype": "f8e5m2fnuz"}),
        (f"{EX} -r f8e4m3 --d_type h", {"dtype": "f8e4m3"}),
        (f"{EX} --math_mode 1", {"dtype": "tf32", "out_dtype": "f32"}),
        (f"{BATCHED} --stride_a 0 --stride_b 5", {"stride_b": 0, "stride_a": 5}),
        (f"{BATCHED} --ldc 24 --stride_c 8", {"stride_c": 8}),
        (BATCHED.replace("_count", ""), {"batch": 3}),
        (PROFILE, {"dtype": "f16", "m": 16, "count": 7}),
        (PROFILE.replace("rocblas", "ckgen").replace("K:", "beta: 2, K:"), {"beta_nonzero": True}),
        (PROFILE.replace('"rocblas_hgemm"', "ckgen_dgemm_batched, batch_count: 4"), {"batch": 4}),
        (PROFILE.replace(", ", ",\n    "), {"k": 32, "count": 7}),
        ("- K: 32\n  M: 8 # rows\n\n  N: 16\n  rocblas_function: rocblas_sgemm\n", {"n": 8, "k": 32}),
        (f"{LT} --transA T --bias_type f32_r --scaleA 0", {"dtype": "f16", "layout": "RCR", "d": []}),
        (f"{LT} -r f32_r --compute_type xf32_r", {"dtype": "tf32"}),
        (f"{LT} -r f8_r --scaleA s", {"out_dtype": "f8e4m3fnuz"}),
        (
            f"{LT} --bias_vector --activation_type gelu --use_e --lde 24 --aux_type f32_r",
            {"epilogue": "gelu(acc + d0), acc + d0", "c2": {"order": "R", "ld": 24, "stride": 0, "dtype": "f32"}},
        ),
        (f"{LT} -r f8_r --d_type f16_r --scaleA s", {"dtype": "f8e4m3fnuz", "epilogue": None}),
        (f"{LT} -r f8_r --d_type f16_r --scaleA 1", {"dtype": "f8e4m3", "epilogue": None}),
        (f"{LT} --scaleA v", {"epilogue": "acc * d0", "d": operands("row f32")}),
        (
            f"{LT} --bias_vector --bias_type f32_r --activation_type gelu",
            {"epilogue": "gelu(acc + d0)", "d": operands("row f32")},
        ),
        (f"{LT} --activation_type clamp --activation_arg2 6", {"epilogue": "min(max(acc, 0), 6.0)"}),
        ("GemmAndBiasTunableOp_BFloat16_TN,tn_8_16_32_ld_40_48_9", {"lda": 48, "d": operands("row bf16")}),
        ("GemmStridedBatchedTunableOp_tf32_NT,nt_8_16_32_B_3,Default,inf", {"layout": "CRR", "batch": 3}),
        ('"GemmTunableOp_double_TT";"tt_8_16_32";"Default";0,5', {"dtype": "f64", "layout": "CCR"}),
        (
            "ScaledGemmTunableOp_Float8_e5m2_Float8_e5m2_Half_TN,tn_8_16_32_ld_32_32_8_rw_1_bias_Half",
            {"dtype": "f8e5m2", "d": operands("column f32", "row f32", "row f16")},
        ),
        ("ckProfiler gemm 2 2 1 1 0 1 8 16 32 -1 20 -1", {"dtype": "bf16", "m": 8, "lda": 8, "ldb": 20}),
        ("ckProfiler batched_gemm 0 1 1 1 0 1 8 16 32 40 -1 -1 -1 0 -1 3", {"stride_a": 320, "stride_b": 0}),
        ("ckProfiler batched_gemm_multi_d 1 0 1 1 0 1 8 16 32 -1 -1 -1 3", {"dtype": "i8", "batch": 3}),
        (CK % ("gemm_universal 1", "-1 1"), {"dtype": "f16", "layout": "RCR", "m": 96, "n": 8, "k": 32}),
        (CK % ("gemm_universal 7", "12 4 1 9 0"), {"dtype": "f8e4m3fnuz", "out_dtype": "bf16", "ldc": 12}),
        (CK % ("gemm_universal_batched 0", "-1 -1 0 -1 5 1"), {"dtype": "bf16", "batch": 5, "stride_b": 0}),
        (CK % ("gemm_bilinear 1", "-1 -1 2 0.5"), {"beta_nonzero": True, "epilogue": None}),
        (
            CK % ("gemm_multiply_multiply 7", "0 0 -1"),
            {"out_dtype": "bf16", "epilogue": "acc * d0 * d1", "d": operands("row f32", "column f32")},
        ),
        (
            CK % ("gemm_multiply_multiply 9", "-1 0 -1 1 1 9 0"),
            {"dtype": "i8", "d": operands("full f16", "column f16")},
        ),
        (CK % ("gemm_add_fastgelu 1", "0 -1"), {"epilogue": "gelu_tanh(acc + d0)", "d": operands("row f16")}),
        (
            LT_PROFILE % "d_type: bf16_r, call_count: 3",
            {"dtype": "bf16", "layout": "RCR", "m": 8, "n": 96, "k": 32, "count": 3},
        ),
        (
            LT_PROFILE % "d_type: f32_r, bias_vector: true, bias_type: bf16_r, swizzleA: false, use_e: false, "
            "aux_type: non-supported type, scaleAlpha_vector: false, compute_type: c_f32_r, activation_type: relu",
            {"out_dtype": "f32", "epilogue": "relu(acc + d0)", "d": operands("row bf16")},
        ),
        ("- {function: gemm_ex, M: 8, N: 4, K: 2, a_type: f32_r, math_mode: 1} # see: x", {"dtype": "tf32", "m": 4}),
        (f"{LT} --batch_count 2 --batch_mode 1 --stride_a 0 --stride_b 0", {"stride_a": 512, "stride_b": 256}),
        ("${tool} -f gemm -r s -m 96 -n 8 -k 32", {"dtype": "f32", "m": 8, "n": 96}),
        ('time "$BENCH" --transA T -m 96 -n 8 -k 32 -i $ITERS', {"dtype": "f16", "layout": "RCR"}),
        ("$DRIVER gemm 2 1 1 1 0 1 8 16 32 -1 -1 -1", {"dtype": "bf16"}),
        ('export B="$ROCM/bin/rocblas-bench -r d"\nRUN="$B -f gemm"\n$RUN -m 8 -n 4 -k 2', {"dtype": "f64"}),
        ("B=rocblas-bench\nB=./hipblaslt-bench\n$B -m 8 -n 4 -k 2", {"dtype": "f16"}),
    ],
)
def test_a_line_is_read_as_its_tool_means_it(expect, text, values):
    expect(text, **values)


@pytest.mark.parametrize(
    "text",
    [
        "rocblas-bench -f trsm_strided_batched -r f64_r --side R --uplo L --transposeA C --diag U "
        "-m 8 -n 16 --alpha 1 --lda 20 --stride_a 400 --ldb 9 --stride_b 150 --batch_count 3",
        """- { rocblas_function: "ckgen_dtrsm_strided_batched", side: 'R', uplo: 'L', transA: 'T', """
        "diag: 'U', m: 8, n: 16, lda: 20, stride_A: 400, ldb: 9, stride_B: 150, batch_count: 3 }",
    ],
)
def test_trsm_stays_column_major(expect, text):
    expect(text, op="trsm", dtype="f64", side="R", uplo="L", trans="T", diag="U", m=8, n=16, k=16)
    expect(text, lda=20, ldb=9, stride_a=400, stride_b=150, batch=3)


def test_trsm_ex_takes_its_compute_type(expect):
    expect("rocblas-bench -f trsm_batched_ex -m 8 -n 4 --batch_count 2 --compute_type f64_r", dtype="f64")


@pytest.mark.parametrize(
    ("text", "values", "words"),
    [
        (f"{GEMM} --lda 2", {"ldb": 8}, "lda is too short"),
        (f"{BATCHED} --stride_a 0 --stride_b 0 --stride_c 0", {"stride_c": 128}, "overlap"),
        (f"{BATCHED} --ldc 23 --stride_c 8", {"stride_c": 368}, "overlap"),
        (EX, {"dtype": "f32"}, "the default"),
        ("GemmStridedBatchedTunableOp_Half_NN,nn_8_16_32_B_3_ld_9_32_8", {"stride_b": 288}, "batch stride"),
        (f"{GEMM}\n" * 7 + PROFILE, {"count": 7}, "the same calls"),
        (
            "GemmStridedBatchedTunableOp_Half_NN,nn_64_1_4_B_2048_ld_131072_8192_1",
            {"ldb": 131072, "stride_b": 64, "stride_a": 4, "stride_c": 64},
            "interleaved",
        ),
        (f"{GEMM} --batch_count 8 --lda 64".replace("gemm", "gemm_batched"), {"stride_b": 8}, "interleaved"),
        (f"{GEMM} --batch_count 2 --lda 16".replace("gemm", "gemm_batched"), {"stride_b": 512}, "follows"),
        (f"{EX} -r h --compute_type h", {"dtype": "f16"}, "summed in f32, not f16"),
        (f"{EX} -r h --flags 4", {"dtype": "f16"}, "alternative rounding"),
    ],
)
def test_a_guess_is_told(expect, text, values, words):
    assert words in expect(text, **values)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (GEMM.replace("-f gemm", "-f gemv"), "'gemv' is not"),
        (GEMM.replace("-r h", "-r f32_c"), "complex"),
        (GEMM.replace("-m 8", "-m 0"), "m is 0"),
        (GEMM.replace("-m 8", "-m -8"), "m is -8"),
        (GEMM.replace("-m 8", "-m 2147483648"), "2,147,483,647"),
        (GEMM.replace("-m 8", "-m " + "9" * 5000), "whole number"),
        (GEMM.removesuffix(" -k 32"), "k is missing"),
        (f"{GEMM} -m 9", "twice"),
        (f"{GEMM} {GEMM}", "share the line"),
        (f"{EX} --a_type h --b_type s", "one type"),
        (f"{EX} -r d --d_type h", "f64 to f16"),
        ("rocblas-bench -f trsm -r h -m 8 -n 8", "f32 and f64"),
        (PROFILE.removesuffix(" }"), "closing brace"),
        (f"{LT} --scaleA 5", "scale_a is"),
        (f"{LT} --grouped_gemm", "grouped_gemm"),
        ("GemmTunableOp_c10::complex<float>_NN,nn_8_8_8", "complex"),
        ("GemmStridedBatchedTunableOp_Half_NN,nn_8_8_8", "signature"),
        ("ckProfiler gemm 1 1 8 16 32", "Give 12"),
        (CK % ("gemm_universal 4", "-1 1"), "one type"),
        (CK % ("gemm_universal 6", "-1 1"), "dtype is 6"),
        (CK % ("gemm_ab_scale 7", "-1"), "gemm_ab_scale"),
        (f"{GEMM} --sparse 1", "does not know 'sparse'"),
        (f"{GEMM} --atomics_allowed $MORE", "belongs to no option"),
        (f"{GEMM} --alpha 0.0 --beta 1", "alpha is 0"),
        (f"{GEMM} --math_mode 2", "math_mode"),
        ("${tool} -f gemm -m $m -n 8 -k 8", "Write a whole number"),
        (f"{EX} -r i8_r --d_type i32_r --flags 1", "packed in fours"),
        (f"{EX} --flags 32", "stochastic"),
        (f"{EX} --compute_type f64_r", "in f32"),
        (PROFILE.replace("K:", "a_offset: 2, K:"), "does not know 'a_offset'"),
        (f"{LT} --swizzleA", "swizzle_a"),
        (f"{LT} --int4_encoding 1", "does not know"),
        (f"{LT} -r f32_r --compute_type f32_bf16_r", "does not convert"),
        (f"{LT} --compute_input_typeA f8_r", "does not convert"),
        (f"{LT} --bias_vector --bias_stride 8 --batch_count 2", "its own bias"),
        (f"{LT} --bias_vector --bias_source a", "gradient"),
        (f"{LT} --grouped_gemm -m 4 -n 4 -k 4", "grouped_gemm"),
        (LT_PROFILE % "scaleA: 5", "scale_a is"),
    ],
)
def test_a_line_that_cannot_be_tuned_costs_only_itself(expect, read, line, reason):
    notes = expect(f"{GEMM}\n{line}\n{GEMM}\n", count=2)
    assert ":2: skipped: " in notes and reason in notes
    with pytest.raises(Error, match=f":1: skipped: .*{reason}"):
        read(line)


def test_a_bench_programs_printed_results_are_not_calls(expect):
    results = "transA,transB,M,N,K,rocblas-Gflops,us\nN,N,8,16,32,0.5,9\n"
    expect(f"{results}{GEMM}\n{results}", count=1)
    assert ":2: skipped: These are the results" in expect(f"{results}{GEMM}\n{results}", "f64", count=1)


@pytest.mark.parametrize("scale", ["1", "s"])
@pytest.mark.parametrize(("target", "encoding"), [("gfx942", "fnuz"), ("gfx950", ""), ("sm90a", "")])
def test_the_target_decides_an_encoding_that_is_not_named(read, target, encoding, scale):
    lines = (f"{LT} -r {name} --scaleA {scale}\n" for name in ("f8_r", "bf8_fnuz_r"))
    workload = read("".join(lines), target=target)
    assert [problem.types for problem in workload.counts] == [f"f8e4m3{encoding}", "f8e5m2fnuz"]
    assert [note.lines for note in workload.notes if f"as on {target}" in note.text] == [[1]]


def test_a_stray_quote_swallows_no_call(expect):
    expect(f'"starting\n{GEMM}\ndone"\n{GEMM}', count=2)
