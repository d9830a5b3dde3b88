import pytest

from ckgen import Error

CLEAN = "m,n,k,dtype,count\n8,16,2048,f16,3\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace("2048", "2.048E+03"),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", " | ", "   ", " ,\t")),
        "Shapes of my model, by M and N\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        'Call Count,K,Data-Type,N,M\n3.0,"2,048",torch.float16,16,8',
        "\tm\tn\tk\tdtype\tcount\n\t8\t16\t2048\thalf\t3",
        "| m | n | k | dtype | count |\n|---|---|---|---|---|\n| 8 | 16 | 2048 | fp16 | 3 |",
        "m,n,k,dtype\n8,16,2048,f16\nk,n,m,dtype,count\n2048,16,8,f16,2",
        "# " + CLEAN.replace("2048", "2.048000000000000000e+03"),
        "# m n k sweep\nA title\n" + CLEAN + "# m,n,k,dtype\n# 1,1,1,f16,1",
        "#,m,n,k,dtype,count\n#1,8,16,2048,f16,3",
        "name,m,n,k,dtype,count\n#1 qkv,8,16,2048,f16,3\n#old,4,4,4,f16,1",
        'm,"time\n(us)",n,k,dtype,count,note\n8,5,16,2048,f16,3,"a ""b"",\n\n# 1,2,3\n"',
        "model,layer_type,seq_len,group,sparse,m,n,k,dtype,count,scaled_mm_us\nx,mlp,512,a,no,8,16,2048,f16,3,1",
        "groups note,fp8,m,n,k,d_type,count\n4,1.25,8,16,2048,f16,3",
        "m,n,k,precision,count,layout,alpha,acc_type\n8,16,2048,f16,3,RC,2,f32",
    ],
)
def test_ordinary_spellings_give_the_clean_result(read, text):
    assert read(text).counts == read(CLEAN).counts


def test_a_table_is_rcr_and_packed_unless_it_says_otherwise(expect):
    expect("B,M,N,K\n2,8,16,32", "i8", layout="RCR", out_dtype="i32", lda=32, ldb=32, ldc=16, stride_b=512)
    expect("m,n,k,layout,lda,beta\n8,16,32,crr,9,1", "f16", layout="CRR", lda=9, ldb=16, beta_nonzero=True)


def test_a_column_major_c_swaps_the_operands_and_turns_the_bias(expect):
    d = [{"dtype": "f16", "shape": "column"}]
    expect("m,n,k,layout,bias\n8,16,32,RRC,True", "f16", layout="CCR", m=16, n=8, d=d)


def test_an_epilogue_may_be_written_out(expect):
    d = [{"dtype": "f16", "shape": "row"}, {"dtype": "f32", "shape": "full"}]
    text = 'm,n,k,epilogue,d\n8,16,32,"max(acc + d0, d1)",row full:f32'
    expect(text, "f16", epilogue="max(acc + d0, d1)", d=d)


def test_b2_and_a_second_output_lie_as_b_and_c_do(expect, read):
    text = 'm,n,k,layout,ldb,epilogue,out_dtype\n8,16,32,RCC,64,"acc * acc2, acc","f8e4m3, f32"'
    b2, c2 = {"order": "C", "ld": 64, "stride": 0}, {"order": "C", "ld": 8, "stride": 0, "dtype": "f32"}
    expect(text, "f16", layout="RCC", m=8, out_dtype="f8e4m3", b2=b2, c2=c2)
    with pytest.raises(Error, match="out_dtype gives two types, and the epilogue has one output"):
        read(text.replace(", acc", ""), "f16")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "layout,m,n,k,a_type,b_type,c_type,d_type\nRCR,8,96,32,f8e4m3,f8e4m3,f16,f16",
            {"dtype": "f8e4m3", "out_dtype": "f16"},
        ),
        ("m,n,k,input_dtype,output_dtype\n8,96,32,fp8,f32", {"dtype": "f8e4m3", "out_dtype": "f32"}),
        ("m,n,k,dtype,compute_type\n8,96,32,f32,xf32_r", {"dtype": "tf32"}),
        ("m,n,k,a_layout,b_layout\n8,96,32,ColumnMajor,row", {"layout": "CRR"}),
        ("M,N,K,StrideA,StrideB\n8,96,32,40,48", {"lda": 40, "ldb": 48}),
        ("B,M,N,K,StrideA,BatchStrideA\n2,8,96,32,40,999", {"lda": 40, "stride_a": 999}),
        ("B,M,N,K,StrideA\n2,8,96,32,999", {"lda": 32, "stride_a": 999}),
        ("transA,transB,M,N,K,lda,ldb,ldc,us\nT,N,96,8,32,32,32,96,5", {"layout": "RCR", "m": 8, "n": 96, "k": 32}),
        (
            "side,uplo,transA,diag,M,N,alpha,lda,ldb,us\nR,U,T,U,8,4,1,5,9, 2.5",
            {"op": "trsm", "side": "R", "uplo": "U", "trans": "T", "diag": "U", "m": 8, "lda": 5, "ldb": 9},
        ),
        (
            "[0]:transA,transB,grouped_gemm,batch_count,m,n,k,d_type,scaleA,activation_type,bias_vector,bias_type,us\n"
            "    T,N,0,1,96,8,32,f16_r,0,relu,1,f32_r,5\nDevice ID 0: 304 CUs, 192 GB\n"
            "[0]:transA,transB,m,n,k,us\n",
            {"dtype": "f16", "m": 8, "epilogue": "relu(acc + d0)", "d": [{"dtype": "f32", "shape": "row"}]},
        ),
    ],
)
def test_other_tools_columns_are_understood(expect, text, values):
    expect(text, "f64", **values)


@pytest.mark.parametrize(
    ("heading", "cell", "reason"),
    [
        *((heading, "8", heading) for heading in ("groups", "g", "num_experts", "group_size", "weight_bits")),
        ("sparsity", "2:4", "sparsity"),
        ("b_transposed", "false", "b_transposed"),
        ("mystery", "true", "mystery"),
        ("mystery", "fp8", "mystery"),
        ("kind", "trsm", "kind"),
        ("scale_granularity", "block", "scale_granularity"),
        ("density", "0.5", "density"),
        ("b_type", "f32", "one type"),
        ("scales", "0.5", "ckgen has tensor"),
        ("scale_b", "1x64", "cannot have scales of 1x64"),
        ("alpha", "0", "alpha is 0"),
        ("uplo", "L", "op column"),
        ("d", "64", "Rename the column"),
        ("scaleA", "block", "ckgen has tensor"),
        ("kernelName", "a6w6_blockscale_1x128", "a6w6"),
    ],
)
def test_a_row_that_a_column_could_change_is_left_out_and_listed(expect, heading, cell, reason):
    notes = expect(f"m,n,k,{heading}\n8,8,8,\n4,4,4,{cell}", "f16", m=8)
    assert [line for line in notes.splitlines() if ":3: skipped: " in line and reason in line]


@pytest.mark.parametrize("row", ["Total,,128,1505,10240", ",Grand total:,1,1,1", "Average,,1.5,2,2", "#old,,4,4,4"])
def test_a_row_that_is_no_problem_is_listed(expect, row):
    assert ":3: skipped: The row" in expect(f"name,part,m,n,k\ntotal_proj,,8,8,8\n{row}", "f16", m=8)


@pytest.mark.parametrize("cells", ["bias\ntrsm,8,8,true", "layout\ntrsm,8,8,RCR", "out_dtype\ntrsm,8,8,f64"])
def test_a_trsm_takes_no_setting_of_a_gemm(read, cells):
    with pytest.raises(Error, match=r":2: skipped: .*TRSM"):
        read(f"op,m,n,{cells}", "f32")


@pytest.mark.parametrize(
    ("name", "text", "dtype"),
    [
        ("a8w8_untuned_gemm.csv", "M,N,K,q_dtype_w\n8,96,32,torch.int8", "i8"),
        ("renamed.csv", "M,N,K,q_dtype_w\n8,96,32,torch.float8_e4m3fnuz", "f8e4m3fnuz"),
        ("a8w8_untuned_batched_gemm.csv", "B,M,N,K\n2,8,96,32", "i8"),
    ],
)
def test_aiters_a8w8_has_its_scales(expect, name, text, dtype):
    d = [{"dtype": "f32", "shape": shape} for shape in ("column", "row")]
    assert "a8w8" in expect(text, "i8", name, dtype=dtype, out_dtype="bf16", epilogue="acc * d0 * d1", d=d)


def test_a_row_may_be_a_trsm(expect):
    expect("op,m,n,side,trans\ntrsm,8,16,R,T", "f32", op="trsm", lda=16, ldb=8, uplo="L", trans="T")


@pytest.mark.parametrize(
    ("cell", "option", "expected"), [("f64", "f32", "f64"), ("", "f32", "f32"), ("", None, "bf16")]
)
def test_the_type_comes_from_the_cell_then_the_option_then_the_name(read, cell, option, expected):
    [problem] = read(f"m,n,k,dtype\n8,8,8,{cell}", option, name="my_bf16_gemm.csv").counts
    assert problem.dtype.name == expected


@pytest.mark.parametrize("name", ["shapes.csv", "a8w8_bf16.csv", "f16_to_f32.csv"])
def test_an_unknown_type_is_asked_for(read, name):
    with pytest.raises(Error, match="--dtype"):
        read("m,n,k\n8,8,8", name=name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k\n", "no rows"),
        pytest.param("m,n,k" + "," * 1000, ":1: The table has over 1,000 columns", id="wide"),
        ('m,n,k,name\n8,8,8,"a\nb"\n8,8,x', ":4: k is 'x'"),
        ('name,m,n,k\n"a,8,8,8\n"b,4,4,4', ":2: "),
        ("m,n,k,M\n8,8,8,8", ":1: Two columns give m"),
        ("m,n,k\n8,8,8\n8,8", ":3: k is missing"),
        ("m,n,k\n8,8,1,024", ":2: The row has 4 cells"),
        ("m,n,k\n8,8,1.000", ":2: k is '1.000'"),
        ("m,n,k\n8,8,8\n#REF!,8,8", ":3: m is '#ref!'"),
        ("m,n,k\n8,8,2.5", ":2: k is '2.5'"),
        ("m,n,k\n8,8,²", ":2: k is '²'"),
        ("m,n,k,dtype\n8,8,8,bf61", ":2: dtype: .*Did you mean 'bf16'"),
        ("m,n,k,layout\n8,8,8,NT", ":2: layout is 'nt'"),
        ("m,n,k,transA\n8,8,8,T", ":2: .*layout column"),
        ("m,n,k,epilogue\n8,8,8,exec(acc)", ":2: epilogue: .*'exec' is not a function"),
        ("m,n,k,epilogue\n8,8,8,acc + d0", ":2: .*Give d a shape"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_and_field(read, text, message):
    with pytest.raises(Error, match=message):
        read(text, "f16")
