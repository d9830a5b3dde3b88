"""Damaged logs, tables and traces give legal problems or our error.

`python -m tests.workloads.test_fuzz ROUNDS` runs for longer.
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

from ckgen import Error
from ckgen.workloads import read_workload
from tests.support import mutated
from tests.workloads.test_cublas import CASES
from tests.workloads.test_reader import DAMAGE, SEEDS
from tests.workloads.test_trace import A8, B8, MM, NONE, A, B, event, scalar, tensor, text_of

SCALES = tensor([8, 1], [1, 1], "float"), tensor([1, 96], [96, 1], "float")
TEXTS = (
    *SEEDS,
    *(text for text, _ in CASES),
    "m,n,k,dtype,b_type,scale_a,scale_b\n16,64,256,fp8,,1x128,128x128\n16,64,256,bf16,f4e2m1,,mx\n",
    "m,n,k,dtype,b_type,group_size,scales\n16,64,256,bf16,u4,64,\n8,8,8,i8,,,row\n",
    "m,n,k,dtype,experts,groups_along,row_index,epilogue,d\n9,8,8,f16,3,m,gather,silu(acc + d0) * acc2,row\n",
    'm;n;k;dtype;out_dtype;epilogue;d\n8;8;8;f16;f8e4m3 f16;"gelu(acc * d0), acc";column:f32\n',
    "op,m,n,dtype,side,uplo,trans,diag,batch,lda\ntrsm,8,4,f32,R,U,T,N,2,9\n",
    "M,N,K,q_dtype_w,bias\n8,32,64,torch.float8_e4m3fnuz,True\n",
    "hipblaslt-bench -m 32 -n 8 -k 64 --transA T --a_type f4_r --b_type f8_r --c_type bf16_r --scaleA 3 --scaleB 3",
    "rocblas-bench -f gemm -r h -m 8 -n 4 -k 2 # epilogue relu(acc + d0); column f16",
    "rocblas-bench -f gemm_ex --transposeA T -m 8 -n 4 -k 256 --a_type f8e4m3 --b_type f8e4m3 --c_type bf16_r "
    "--d_type bf16_r --compute_type f32_r # weights a; scale_a 128x128; scale_b 1x128",
    'BENCH="./rocblas-bench -r h"\n$BENCH -f gemm -m 8 \\\n -n 4 -k 2\n',
    text_of(MM, event("aten::addmm", tensor([96], [1]), A, B, scalar(1), scalar(1), start=5)),
    text_of(event("aten::_scaled_mm", A8, B8, *SCALES, NONE, NONE, scalar(15), scalar(False))),
)
WORD = re.compile(r"([\w.]+)")
WORDS = (*sorted({word for text in TEXTS for word in WORD.findall(text)}), *DAMAGE, "9" * 5000, "2147483647", "inf")


def damaged(generator):
    text = generator.choice(TEXTS)
    if generator.random() < 0.3:
        return mutated(text + generator.choice(["", generator.choice(TEXTS)]), generator, [*DAMAGE, *"[]()=$"])
    # A word in another's place gets further than noise does.
    parts = WORD.split(text)
    for _ in range(generator.randint(1, 2)):
        parts[generator.randrange(1, len(parts), 2)] = generator.choice(generator.choice([WORDS, DAMAGE, parts[1::2]]))
    return "".join(parts)


def problems_in(path, text):
    path.write_text(text, encoding="utf-8")
    try:
        counts = read_workload([path]).counts
    except Error as error:
        assert str(path) in str(error) and len(str(error)) < 4000, text
        return []
    for problem, count in counts.items():
        fields = json.loads(json.dumps(problem.as_json()))
        assert count > 0 and str(problem).isprintable(), text
        assert all(0 < fields[name] < 2**31 for name in ("batch", "m", "n", "k", "lda", "ldb", "ldc")), text
    return list(counts)


def test_each_text_is_read_before_it_is_damaged(tmp_path):
    assert [text for text in TEXTS if not problems_in(tmp_path / "log", text)] == []


def test_damaged_text_gives_legal_problems_or_an_error_that_names_the_file(tmp_path, rounds=1000):
    generator = random.Random(0)
    assert {bool(problems_in(tmp_path / "log", damaged(generator))) for _ in range(rounds)} == {False, True}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        test_damaged_text_gives_legal_problems_or_an_error_that_names_the_file(Path(folder), int(sys.argv[1]))
