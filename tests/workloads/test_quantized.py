"""Scales and narrow weights, in each format that has them."""

import pytest

from ckgen import Error
from tests.workloads.test_cublas import lt
from tests.workloads.test_trace import NONE, event, scalar, tensor, text_of

BLOCK = "gemm f8e4m3 to bf16 RCR 8x384x512 scales {a: 1x128, b: 128x128}"
MXFP8 = "gemm f8e4m3 to bf16 RCR 8x384x512 scales {a: mx, b: mx}"
MXFP4 = "gemm f4e2m1 to bf16 RCR 8x384x512 scales {a: mx, b: mx}"
INT4 = "gemm bf16 by u4 RCR 8x384x512 scales {b: 1x64}"
INT8 = "gemm bf16 by i8 RCR 8x384x512 acc * d0"
LT = "hipblaslt-bench -m 384 -n 8 -k 512 --transA T --transB N --c_type bf16_r --d_type bf16_r "
A, B = tensor([8, 512], [512, 1], "c10::Float8_e4m3fn"), tensor([512, 384], [1, 512], "c10::Float8_e4m3fn")
A4, B4 = tensor([8, 256], [256, 1], "c10::Float4_e2m1fn_x2"), tensor([256, 384], [1, 256], "c10::Float4_e2m1fn_x2")
X, E8M0 = tensor([8, 512], [512, 1], "c10::BFloat16"), tensor([2048], [1], "c10::Float8_e8m0fnu")


def table(columns, cells):
    return f"m,n,k,{columns}\n8,384,512,{cells}"


def scaled_mm(a, b, *scales):
    return text_of(event("aten::_scaled_mm", a, b, *scales, NONE, NONE, scalar(15), scalar(False)))


def scaled_mm_v2(*recipes):
    lists = [(([[8, 4]], [[1, 8]], "TensorList", ""), ([], [], "ScalarList", each), NONE) for each in recipes]
    return text_of(event("aten::_scaled_mm_v2", A, B, *lists[0], *lists[1], NONE, scalar(15), NONE, scalar(False)))


def int4pack_mm(group):
    weights, scales = tensor([48, 4, 32, 4], [512, 128, 4, 1], "int"), tensor([512 // group, 384, 2], [768, 2, 1])
    return text_of(event("aten::_weight_int4pack_mm", X, weights, scalar(group), scales))


READ = [
    (table("dtype,scales", "f8e4m3,block"), BLOCK),
    (table("dtype,scale_a,scale_b", "f8e4m3,mx,mx"), MXFP8),
    (table("dtype", "fp4"), MXFP4),
    (table("dtype,b_type,group_size", "bf16,int4,64"), INT4),
    (table("dtype,b_type,group_size", "bf16,int4,-1"), INT4.replace("1x64", "1x128")),
    (table("dtype,b_type,scales", "bf16,i8,row"), INT8),
    (table("dtype,scales,bias", "i8,row,true"), "gemm i8 to bf16 RCR 8x384x512 acc * d0 * d1 + d2"),
    (table("dtype,scales,beta", "f8e4m3,tensor,1"), f"{BLOCK} beta"),
    (table("dtype,b_type,scale_b,layout", "bf16,u4,1x64,RCC"), INT4.replace("RCR", "RCC")),
    (table("q_dtype_w", "mxfp8"), MXFP8),
    (table("kernelName", "a8w8_blockscale_1x128x128_256x64"), BLOCK),
    (LT + "--a_type f8_r --b_type f8_r --scaleA 3 --scaleB 3", MXFP8),
    (LT + "--a_type f4_r --b_type f4_r --scaleA 1001 --scaleB 1001", MXFP4),
    (LT + "--a_type i8_r --b_type bf16_r --scaleA 2", INT8),
    (
        "ScaledGemmTunableOp_Float4_e2m1fn_x2_Float4_e2m1fn_x2_BFloat16_TN,tn_384_8_512_ld_512_512_384_rw_0_bias_None",
        MXFP4,
    ),
    (
        lt("aScaleMode=BLK128x128_32F bScaleMode=VEC128_32F", "R_8F_E4M3")
        .replace("=32 ", "=512 ")
        .replace("=32]", "=512]"),
        BLOCK.replace("384", "96"),
    ),
    (lt("aScaleMode=VEC32_UE8M0 bScaleMode=VEC32_UE8M0", "R_4F_E2M1"), MXFP4.replace("384x512", "96x32")),
    (scaled_mm(A, B, tensor([8, 4], [1, 8], "float"), tensor([4, 3], [1, 4], "float")), BLOCK),
    (scaled_mm(A, B, E8M0, E8M0), MXFP8),
    (scaled_mm(A4, B4, E8M0, E8M0), MXFP4),
    (scaled_mm_v2("[4]", "[5]"), BLOCK),
    (scaled_mm_v2("[3]", "[3]"), MXFP8),
    (int4pack_mm(64), INT4),
    (
        text_of(event("aten::_weight_int8pack_mm", X, tensor([384, 512], [512, 1], "signed char"), tensor([384], [1]))),
        INT8,
    ),
]


@pytest.mark.parametrize(("text", "problem"), READ, ids=range(len(READ)))
def test_a_quantised_call_is_read_as_what_it_is(read, text, problem):
    [found] = read(text).counts
    assert (str(found), found.lda, found.ldb) == (problem, found.k, found.k)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("a8w8_blockscale_untuned_gemm.csv", BLOCK),
        ("a8w8_blockscale_bpreshuffle_tuned_gemm.csv", BLOCK),
        ("a4w4_blockscale_untuned_gemm.csv", MXFP4),
        ("a8w8_mxfp8_bpreshuffle_tuned_gemm.csv", MXFP8),
    ],
)
@pytest.mark.parametrize("dtype", [None, "i8", "bf16"])
def test_aiters_tables_are_known_by_their_names(read, name, problem, dtype):
    assert list(map(str, read("M,N,K\n8,384,512", dtype, name).counts)) == [problem]


def test_the_target_gives_a_block_scaled_table_its_encoding(read):
    [problem] = read("M,N,K\n8,384,512", None, "a8w8_blockscale_untuned_gemm.csv", "gfx942").counts
    assert (problem.dtype.name, problem.b_dtype) == ("f8e4m3fnuz", None)


def test_json_has_new_fields_only_for_what_d_cannot_hold(read):
    rows, blocks = (each.as_json() for each in read("m,n,k,b_type,scale_b\n8,8,200,,column\n8,8,200,u4,", "f16").counts)
    assert rows["d"] == [{"dtype": "f32", "shape": "row"}]
    assert {key: blocks[key] for key in blocks.keys() - rows.keys()} == {"b_dtype": "u4", "scale_b": "1x128"}
    assert (blocks["dtype"], blocks["ldb"], blocks["d"]) == ("f16", 224, [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (table("dtype", "int4"), "as b_type"),
        (table("dtype,b_type", "f32,u4"), "narrower weights"),
        (table("dtype,b_type,group_size", "bf16,u4,256"), "32, 64, 128"),
        (table("dtype,scale_a", "f8e4m3,128x128"), "cannot have scales of 128x128"),
        (table("dtype,scales", "f64,row"), "f64"),
        (table("dtype,layout", "fp4,CCR"), "row-major"),
        (table("dtype,scales,experts,groups_along", "f8e4m3,block,4,k"), "groups along k"),
        (table("kernelName", "a8w8_blockscale_mxscale"), "mxscale"),
        ("m,n,k,dtype\n8,8,33,fp4", "Make it even"),
        ("op,m,n,dtype,scale_a\ntrsm,8,8,f32,row", "TRSM"),
        (LT + "--a_type f4_r --b_type f4_r --scaleA 6 --scaleB 6", "scale_a is '6'"),
        (scaled_mm_v2("[2]", "[2]"), "1x16"),
        (int4pack_mm(256), "group size is 256"),
    ],
    ids=lambda each: each[-20:],
)
def test_what_no_call_can_state_is_listed(read, text, reason):
    with pytest.raises(Error, match=f"skipped: .*{reason}"):
        read(text)
