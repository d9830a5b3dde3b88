"""aiter's quantised tables, which say their scales only in the names of the file and the kernel."""

import re

from ckgen.errors import quoted
from ckgen.hardware.dtypes import DTYPES, DType
from ckgen.workloads.epilogues import PLAIN_B, Epilogue, fused
from ckgen.workloads.fields import Fields, NotTunable
from ckgen.workloads.problems import DOperand

_NOT_READ = re.compile(r"(?<![a-z\d])(?:a6w\d|a\d+w6|a(?:8|16)w4)")
_FP4 = re.compile(r"f4gemm|(?<![a-z\d])(?:a4w4|afp4wfp4)")
_OTHER_BLOCKS = re.compile(r"mxscale|group32")
_BLOCKS = re.compile(r"block_?scale")


def _operands(name: str) -> dict[str, str]:
    """The columns that a name stands for."""
    if "a16wfp4" in name:
        return {"a_type": "bf16", "b_type": "f4e2m1", "scaleb": "mx"}
    if (found := _NOT_READ.search(name)) or (not _FP4.search(name) and (found := _OTHER_BLOCKS.search(name))):
        raise NotTunable(
            f"A name has {quoted(found[0])}, which is no kind that ckgen knows. "
            "If it has the types and scales, state them in the columns dtype, b_type, scale_a and scale_b."
        )
    if _FP4.search(name):
        return {"a_type": "f4e2m1", "scalea": "mx", "scaleb": "mx"}
    is_mx, is_weight_only = "mxfp8" in name, "a16w8" in name
    if not (is_mx or _BLOCKS.search(name)):
        if is_weight_only:
            raise NotTunable("A name has 'a16w8', which does not say B's type. State it in a b_type column.")
        return {}
    of_a, of_b = ("mx", "mx") if is_mx else ("1x128", "128x128")
    if is_weight_only:
        return {"a_type": "bf16", "b_type": "fp8", "scaleb": of_b}
    return {"a_type": "fp8", "scalea": of_a, "scaleb": of_b}


def take_blocks(fields: Fields, file_name: str, default: DType | None) -> None:
    """Fills in the types and scales of a block-scaled or 4-bit table, unless the row has its own."""
    name = f"{file_name} {fields.text('kernel_name', '')}"
    if fields.text("q_dtype_w", "") == "mxfp8":
        name += f" {fields.values.pop('q_dtype_w')}"
    if any(each in fields for each in ("b_type", "scales", "scalea", "scaleb")) or not (columns := _operands(name)):
        return
    for column in ("a_type", "b_type"):
        if columns.get(column) == "fp8":
            # A wider `dtype` is the result's. --dtype may be meant for another file, so only its encoding counts.
            stated = [fields.text("q_dtype_w")] if "q_dtype_w" in fields else []
            stated += [fields.text("dtype")] if "dtype" in fields and fields.operand_type("dtype").size == 1 else []
            columns[column] = next(iter(stated), default.name if default and default.is_fp8 else "fp8")
        elif columns.get(column) == "bf16" and fields.text("dtype", "") and fields.operand_type("dtype").size == 2:
            columns[column] = fields.text("dtype")
    fields.values = columns | fields.values
    described = ", ".join(f"{column.replace('scale', 'scale_')} {value}" for column, value in columns.items())
    fields.assumed.append(f"As in aiter's tables of this name, the row has {described}.")
    if "preshuffle" in name:
        fields.assumed.append(PLAIN_B)


def is_scaled(fields: Fields, file_name: str, dtype: DType) -> bool:
    """Whether the row is of an a8w8 table, and has no scales or epilogue of its own."""
    is_named = "a8w8" in file_name or "a8w8" in fields.text("kernel_name", "")
    if is_named and dtype.size > 1:
        fields.assumed.append(f"This is a plain GEMM of {dtype}, though its name says a8w8.")
    has_own = any(name in fields for name in ("epilogue", "activation", "scalea", "scaleb")) or fields.is_on("scaleab")
    return (is_named or "q_dtype_w" in fields) and dtype.size == 1 and not has_own


def scaled(fields: Fields, file_name: str) -> tuple[DType, Epilogue]:
    """The output's type, and the epilogue."""
    fields.assumed.append("As in aiter's a8w8, f32 vectors scale the rows and columns, and the default result is bf16.")
    if "bpreshuffle" in file_name:
        fields.assumed.append(PLAIN_B)
    out_dtype = fields.dtype("c_type") if "c_type" in fields else DTYPES["bf16"]
    return out_dtype, fused(("column", "row"), DOperand(out_dtype, "row") if fields.is_on("bias") else None)
