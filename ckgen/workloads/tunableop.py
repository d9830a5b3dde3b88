"""PyTorch TunableOp's files, untuned and results."""

import re

from ckgen.errors import Error, quoted
from ckgen.workloads.calls import Call, blas_layout, gemm_problem, guess_interleaving, input_dtype
from ckgen.workloads.epilogues import SCALES_IN_ALPHA, fused
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import DOperand, Shape

_OPERATORS = ("gemm", "gemmandbias", "gemmstridedbatched", "scaledgemm")
# The first two cells, whatever quotes and separates them. The solution and its time are of no use here.
_ROW = re.compile(r"""\b[a-z]{0,40}tunableop_[\w:<>]{1,100}_[nt]{2}\b[\s,;|"']*[^\s,;|"']*""")
_SEPARATOR = re.compile(r"""[\s,;|"']+""")
_SIGNATURE = re.compile(
    r"(?P<transa>[nt])(?P<transb>[nt])_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)(?:_b_(?P<batch>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>\w+))?"
)
_TYPE_NAME = re.compile(r"float\d_[^_]+(?:_x2)?|[^_]+")


def find(line: str) -> str | None:
    row = _ROW.search(line) if "tunableop_" in line else None
    return row[0] if row else None


def read(row: str) -> Call:
    name, signature = [*_SEPARATOR.split(row), ""][:2]
    operator, _, type_names = name[: -len("_tn")].partition("tunableop_")
    if operator not in _OPERATORS:
        raise NotTunable(f"ckgen has nothing like {quoted(name)}.")
    sizes = _SIGNATURE.fullmatch(signature)
    if not sizes or bool(sizes["batch"]) != (operator == "gemmstridedbatched"):
        raise Error(
            f"The signature is {quoted(signature)}. Write it as tn_M_N_K, then _B_BATCH if the operator "
            "is batched, then _ld_LDA_LDB_LDC."
        )
    types = _TYPE_NAME.findall(type_names)
    if len(types) != (3 if operator == "scaledgemm" else 1):
        raise Error(f"The types are {quoted(type_names)}. Give one, or those of A, B and C for a ScaledGemm.")

    stated = [(field, value) for field, value in sizes.groupdict().items() if value]
    fields = Fields([*stated, *zip(("a_type", "b_type", "c_type"), types, strict=False)])
    fields.assumed.append("One call, with beta 0; TunableOp records no counts or scalars.")
    if "lda" not in fields:
        fields.assumed.append("The matrices are packed; this version records no leading dimensions.")
    dtype = input_dtype(fields.operand_type("a_type"), fields.operand_type("b_type", types[0]))
    out_dtype = fields.dtype("c_type", "f32" if dtype.name == "tf32" else dtype.name)

    bias = None
    if operator == "gemmandbias":
        bias = DOperand(out_dtype, "column")
        fields.assumed.append("No activation follows the bias; TunableOp records none.")
    elif fields.text("bias", "none") != "none":
        bias = DOperand(fields.dtype("bias"), "column")
    scales: tuple[Shape, ...] = ("row", "column") if fields.is_on("rowwise") else ()
    if operator == "scaledgemm" and not scales and dtype.bits > 4:
        fields.assumed.append(SCALES_IN_ALPHA)
    layout = blas_layout(fields)
    guess_interleaving(fields, layout)
    return Call.of(gemm_problem(fields, dtype, out_dtype, layout, fused(scales, bias)), fields)
