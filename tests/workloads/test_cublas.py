"""cuBLAS's and cuBLASLt's logs."""

import pytest

from ckgen import Error

GEMM = {
    "transa": "CUBLAS_OP_T(1)",
    "transb": "CUBLAS_OP_N(0)",
    "m": 96,
    "n": 8,
    "k": 32,
    "lda": 40,
    "ldb": 32,
    "ldc": 96,
}
HALF = dict.fromkeys(("Atype", "Btype", "Ctype"), "CUDA_R_16BF(14)") | {"computeType": "CUBLAS_COMPUTE_32F(68)"}
SINGLE = dict.fromkeys(("Atype", "Btype", "Ctype"), "CUDA_R_32F(0)")
RCR = {"layout": "RCR", "m": 8, "n": 96, "k": 32, "lda": 32, "ldb": 40, "ldc": 96}


def record(function, arguments, mode="CUBLAS_DEFAULT_MATH"):
    pointers = dict.fromkeys(("handle", "alpha", "A", "beta"), "POINTER (IN HEX:0x0x7f00)")
    return (
        f"I! cuBLAS (v12.8) function cublasStatus_t cublas{function}(cublasHandle_t, int) called:\n"
        + "".join(f"i!  {name}: type=SOME TYPE; val={value}\n" for name, value in (pointers | arguments).items())
        + "i! Time: 2026-01-01T00:00:00 elapsed from start 0.0 minutes or 0.0 seconds\n"
        f"i!Process=1; Thread=2; GPU=0; Handle=POINTER (IN HEX:0x0x7f00); MathMode={mode}\n"
        "i! COMPILED WITH: GNU GCC/G++ / 8.5.0\n\n"
    )


def lt(compute="", inputs="R_16BF", output="R_16BF", each="", beta="0", function="Matmul"):
    return (
        f"[2026-01-01 00:00:00][cublasLt][7][Trace][cublasLt{function}] A=0X7F00 "
        f"Adesc=[type={inputs} rows=32 cols=96 ld=40{each}] B=0X7F80 Bdesc=[type={inputs} rows=32 cols=8 ld=32{each}] "
        f"C=0X0 Cdesc=[type={output} rows=96 cols=8 ld=96{each}] "
        f"D=0X7FC0 Ddesc=[type={output} rows=96 cols=8 ld=96{each}] "
        f"computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T {compute}] "
        f"algo=[algoId=66 tile=MATMUL_TILE_64x8] workSpace=0X0 workSpaceSizeInBytes=0 "
        f"beta={beta} outOfPlace=1 stream=0X0\n"
    )


def operands(*texts):
    return [dict(zip(("shape", "dtype"), text.split(), strict=True)) for text in texts]


CASES = [
    (record("Dgemm_v2", GEMM) * 2, RCR | {"dtype": "f64", "count": 2}),
    (record("Hgemm", GEMM).replace(" ", "\N{NO-BREAK SPACE}"), RCR | {"dtype": "f16"}),
    (record("GemmEx", GEMM | HALF).replace("i!", "[rank 0] i!"), RCR | {"dtype": "bf16"}),
    (record("Sgemm_v2_64", GEMM, "CUBLAS_TF32_TENSOR_OP_MATH | CUBLAS_MATH_OTHER"), {"dtype": "tf32"}),
    (record("GemmEx", GEMM | SINGLE | {"computeType": "CUBLAS_COMPUTE_32F_FAST_TF32(77)"}), {"dtype": "tf32"}),
    (record("SgemmEx", GEMM | HALF | {"Ctype": "CUDA_R_32F(0)"}), {"dtype": "bf16", "out_dtype": "f32"}),
    (
        record("GemmStridedBatchedEx", GEMM | HALF | {"strideA": 0, "strideB": 300, "strideC": 800, "batchCount": 3}),
        {"batch": 3, "stride_a": 300, "stride_b": 0, "stride_c": 800},
    ),
    (
        record(
            "StrsmBatched",
            {"side": "CUBLAS_SIDE_RIGHT(1)", "uplo": "CUBLAS_FILL_MODE_UPPER(1)", "trans": "CUBLAS_OP_T(1)"}
            | {"diag": "CUBLAS_DIAG_NON_UNIT(0)", "m": 8, "n": 4, "lda": 5, "ldb": 9, "batchCount": 2},
        ),
        {"op": "trsm", "side": "R", "uplo": "U", "trans": "T", "diag": "N", "m": 8, "lda": 5, "batch": 2},
    ),
    (lt(), RCR | {"dtype": "bf16", "beta_nonzero": False, "epilogue": None}),
    (
        lt("pointerMode=ALPHA_DEVICE_VECTOR_BETA_HOST epilogue=EPILOGUE_BIAS fastAccumulationFlag=1 biasDataType=2"),
        {"epilogue": "acc * d0 + d1", "d": operands("row f32", "row f16")},
    ),
    (lt("pointerMode=MODE_DEVICE", each=" batchCount=2 batchMode=POINTER_ARRAY"), {"batch": 2, "stride_a": 256}),
    (lt(beta="?"), {"beta_nonzero": True}),
    (lt(inputs="R_32F", output="R_32F").replace("E_32F", "E_32F_FAST_TF32"), {"dtype": "tf32"}),
    (lt(each=" batchCount=3 stridedBatchOffset=4000"), {"batch": 3, "stride_a": 4000, "stride_c": 4000}),
    (
        lt("epilogue=EPILOGUE_RELU_BIAS", each=" order=ORDER_ROW"),
        {"layout": "CRR", "m": 96, "n": 8, "epilogue": "relu(acc + d0)", "d": operands("column bf16")},
    ),
    (
        lt("epilogue=EPILOGUE_GELU_AUX_BIAS biasPointer=0x10 epilogueAuxPointer=0x20 epilogueAuxLd=104"),
        {"epilogue": "gelu_tanh(acc + d0), acc + d0", "c2": {"order": "R", "ld": 104, "stride": 0, "dtype": "bf16"}},
    ),
    (
        lt("epilogue=EPILOGUE_BIAS aScalePointer=0x10 bScalePointer=0x20", "R_8F_E4M3", "R_32F"),
        {"dtype": "f8e4m3", "epilogue": "acc + d0", "d": operands("row bf16")},
    ),
    (lt("aScalePointer=0x10 aScaleMode=OUTER_VEC_32F", "R_8F_E5M2"), {"dtype": "f8e5m2", "d": operands("row f32")}),
    # cuBLAS passes its calls on to cuBLASLt, which also has callers of its own.
    ((record("GemmEx", GEMM | HALF) + lt(function="TSTMatmul")) * 2 + lt(), {"count": 3}),
    (lt() + lt().replace("Trace", "Api"), {"count": 1}),
]


@pytest.mark.parametrize(("text", "values"), CASES, ids=range(len(CASES)))
def test_a_call_is_read_as_the_library_means_it(expect, text, values):
    expect(text, **values)


SKIPPED = {
    "complex": record("Cgemm_v2", GEMM),
    "is not a GEMM": record("GemmGroupedBatchedEx", {}),
    "no stride_a": record("SgemmStridedBatched", GEMM | {"batchCount": 2}),
    "no m": record("Sgemm_v2", GEMM).replace("i!  m:", "other output\ni!  m:"),
    "convert f32 to f16": record("Sgemm_v2", GEMM, "CUBLAS_TENSOR_OP_MATH"),
    "does not convert f32": record("GemmEx", GEMM | SINGLE | {"computeType": "CUBLAS_COMPUTE_32F_FAST_16F(74)"}),
    "does not know 'offset'": record("Sgemm_v2", GEMM | {"offset": 1}),
    "does not know 'novelty'": lt("novelty=1"),
    "vec16_ue4m3": lt("aScaleMode=VEC16_UE4M3 bScaleMode=VEC16_UE4M3", "R_4F_E2M1"),
    "triangle": lt("fillMode=MODE_LOWER"),
    "6-bit": lt(inputs="R_6F_E2M3"),
    "epilogue_dgelu": lt("epilogue=EPILOGUE_DGELU"),
    "epilogue_relu_aux": lt("epilogue=EPILOGUE_RELU_AUX"),
    "order_col32": lt(each=" order=ORDER_COL32"),
    "do not fit": lt().replace("transa=OP_T", ""),
    "no cdesc": lt()[:170],
    "beta is missing": lt().partition("beta")[0],
}


@pytest.mark.parametrize("reason", SKIPPED)
def test_a_call_that_cannot_be_tuned_is_listed(read, reason):
    with pytest.raises(Error, match=f":1: skipped: .*{reason}"):
        read(SKIPPED[reason])
