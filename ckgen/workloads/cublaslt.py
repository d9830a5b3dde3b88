"""The trace lines of cuBLASLt's log, which leave out whatever has its default value."""

import re

from ckgen.errors import Error, quoted
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.workloads.calls import Call, gemm_problem, input_types, require_product, take_d_for_c
from ckgen.workloads.epilogues import Epilogue, switched
from ckgen.workloads.fields import Fields, NotTunable

_CALL = re.compile(r"\[trace\]\[cublaslt\w{0,20}matmul\].*")
_ADDRESS = re.compile(r"=0x0*+[1-9a-f][\da-f]*+")
_EMULATION = re.compile(r"emulationdesc=\[[^\[\]]*+\]")  # how the sum is made, at no loss
_GROUP = re.compile(r"\b(\w++)=\[([^\[\]]*+)\]")
_PAIR = re.compile(r"\b(\w++)=(\S*+)")
_OF_CALL = ("a", "b", "c", "d", "alpha", "beta", "workspace", "workspacesizeinbytes", "outofplace", "stream")
_OF_MATRIX = ("type", "rows", "cols", "ld", "order", "batchcount", "stridedbatchoffset", "batchmode")
_OF_PRODUCT = (
    *("compute_type", "transa", "transb", "transc", "fillmode", "pointermode", "epilogue", "bias_type", "bias_stride"),
    *("aux_type", "lde", "stride_e", "ascalemode", "bscalemode", "dscalepointer", "cscalepointer", "amaxdpointer"),
    *("ascalepointer", "bscalepointer", "biaspointer", "epilogueauxpointer", "scaletype", "smcounttarget"),
    *("fastaccumulationflag", "epilogueauxscalepointer", "epilogueauxamaxpointer"),
)
_ALIASES = {
    "computetype": "compute_type",
    "biasdatatype": "bias_type",
    "biasbatchstride": "bias_stride",
    "epilogueauxdatatype": "aux_type",
    "epilogueauxld": "lde",
    "epilogueauxbatchstride": "stride_e",
}
_IS_ROW_MAJOR = {"order_col": False, "order_row": True}
_IS_TRANSPOSED = {"op_n": False, "op_t": True, "op_c": True}
_IS_POINTER_ARRAY = {"strided": False, "pointer_array": True}
# The values of cudaDataType.
_TYPE_CODES = {"0": "f32", "1": "f64", "2": "f16", "3": "i8", "10": "i32", "14": "bf16", "28": "f8e4m3", "29": "f8e5m2"}
_OF_OUTPUTS = ("cscale", "dscale", "amaxd", "epilogueauxscale", "epilogueauxamax")
_HAS_ALPHA_VECTOR = {
    "mode_host": False,
    "mode_device": False,
    "alpha_device_vector_beta_zero": True,
    "alpha_device_vector_beta_host": True,
}
# ReLU's second output is a mask of bits, which ckgen cannot write.
_EPILOGUE = re.compile(r"epilogue_(?:default|bias|relu(?:_bias)?|gelu(?:_aux)?(?:_bias)?)")


def find(line: str) -> str | None:
    call = _CALL.search(line) if "[cublaslt]" in line else None
    return _ADDRESS.sub("=set", _EMULATION.sub("", call[0])) if call else None


def read(line: str) -> Call:
    if line.count("[trace]") > 1:
        raise Error("Two calls share the line. Log each process to its own file, with %i in CUBLASLT_LOG_FILE.")
    groups = {name: Fields(_PAIR.findall(text), _ALIASES) for name, text in _GROUP.findall(line)}
    fields = Fields(_PAIR.findall(_GROUP.sub("", line)))
    fields.require_known(_OF_CALL)
    require_product(fields)
    for name in ("adesc", "bdesc", "cdesc", "ddesc", "computedesc"):
        if name not in groups:
            raise Error(f"The line has no {name}. Put the whole call on one line.")
        groups[name].require_known(_OF_PRODUCT if name == "computedesc" else _OF_MATRIX)
    Fields((name, "") for name in groups).require_known(("adesc", "bdesc", "cdesc", "ddesc", "computedesc", "algo"))
    if fields.text("beta") == "?":
        fields.values["beta"] = "1"
        fields.assumed.append("beta is not 0; the line does not show it.")
    fields.values |= groups["computedesc"].values
    if not fields.text("fillmode", "full").endswith("full") or fields.choice("transc", _IS_TRANSPOSED, "op_n"):
        raise NotTunable("C is a triangle or is transposed; ckgen has nothing like it.")

    layout = _take_matrices(fields, groups)
    dtype, b_dtype = input_types(fields, fields.operand_type("a_type"), fields.operand_type("b_type"))
    out_dtype = fields.dtype("d_type")
    epilogue = _epilogue(fields, dtype, fields.dtype("c_type") if out_dtype.is_fp8 else out_dtype, out_dtype)
    take_d_for_c(fields)
    problem = gemm_problem(fields, dtype, out_dtype, layout, epilogue, b_dtype)
    # The other names are cuBLAS's way in, and its own log shows those calls too.
    return Call.of(problem, fields, view="own" if "[cublasltmatmul]" in line else "echoed")


def _take_matrices(fields: Fields, groups: dict[str, Fields]) -> str:
    """Returns the layout."""
    orders, shapes = "", []
    for matrix in "abcd":
        described = groups[f"{matrix}desc"]
        is_transposed = fields.choice(f"trans{matrix}", _IS_TRANSPOSED, "op_n")
        orders += "CR"[described.choice("order", _IS_ROW_MAJOR, "order_col") != is_transposed]
        shapes.append((described.text("rows"), described.text("cols"))[:: -1 if is_transposed else 1])
        fields.values |= {
            f"{matrix}_type": described.text("type"),
            f"ld{matrix}": described.text("ld"),
        }
        if not described.choice("batchmode", _IS_POINTER_ARRAY, "strided"):
            fields.values[f"stride_{matrix}"] = described.text("stridedbatchoffset", "0")
    (m, k), (rows_of_b, n), _, of_d = shapes
    batches = {groups[f"{matrix}desc"].text("batchcount", "1") for matrix in "abd"}
    if rows_of_b != k or of_d != (m, n) or len(batches) > 1:
        raise NotTunable("The sizes of A, B and D do not fit each other.")
    fields.values |= {"m": m, "n": n, "k": k, "batch": batches.pop()}
    return orders[:2] + orders[3]


def _epilogue(fields: Fields, dtype: DType, wide_output: DType, out_dtype: DType) -> Epilogue:
    name = fields.text("epilogue", "epilogue_default")
    if not _EPILOGUE.fullmatch(name):
        raise NotTunable(f"ckgen has nothing like {quoted(name)}.")
    for field in ("bias_type", "aux_type"):
        if fields.text(field, "").isdecimal():
            fields.values[field] = fields.choice(field, _TYPE_CODES)
    switches = {
        "bias": "bias" in name,
        "use_e": "aux" in name,
        "scalealpha_vector": fields.choice("pointermode", _HAS_ALPHA_VECTOR, "mode_host"),
        "scaled": any(fields.text(f"{each}pointer", "") == "set" for each in _OF_OUTPUTS),
    }
    fields.values |= {switch: str(int(is_on)) for switch, is_on in switches.items()}
    fields.values["activation"] = "relu" if "relu" in name else "gelu_tanh" if "gelu" in name else "none"
    for matrix in "ab":
        mode = fields.text(f"{matrix}scalemode", "scalar_32f")
        if fields.text(f"{matrix}scalepointer", "") == "set" or mode != "scalar_32f":
            fields.values[f"scale{matrix}"] = mode
    # The bias has the output's type, but for i8 inputs, and for fp8 and fp4 ones it has 16 bits.
    if dtype.bits <= 8:
        usual = "f32" if dtype.is_integer else "f16" if wide_output == DTYPES["f16"] else "bf16"
        fields.values.setdefault("bias_type", usual)
    return switched(fields, out_dtype, "column")
