"""`CKGEN_LAYER`: puts a call in rocBLAS's terms, for the log that exported libraries write too (csrc/log)."""

import ctypes
import os
import re
from functools import cache
from typing import Any, NamedTuple

from ckgen.compile.build import build_host_library
from ckgen.hardware.dtypes import BY_ARRAY_NAME, DType
from ckgen.operations import OPERATIONS, load
from ckgen.runtime.abi import enum, struct
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.types import Scales, Types
from ckgen.spec.instance import Instance
from ckgen.spec.trsm.instance import TrsmInstance


class LogEntry(NamedTuple):
    blas: Any  # a BlasCall
    remark: str = ""


def _layers_wanted() -> int:
    text = os.environ.get("CKGEN_LAYER", "").strip().lower()
    return int(text, 0) & 7 if re.fullmatch(r"[1-9][0-9]{0,8}|0x[0-9a-f]{1,8}", text) else 0


MASK = _layers_wanted()


@cache
def _log() -> Any:
    return ctypes.PyDLL(str(build_host_library('#include "log/call_log.h"\n', "-O1").path)).ckgen_log_call


def _type_name(dtype: DType) -> bytes:
    # What rocBLAS's two fp8 names mean depends on the GPU, and it has none for four bits, so ckgen's are logged.
    return (dtype.name if dtype.is_fp8 or dtype.bits == 4 else f"{BY_ARRAY_NAME[dtype.array_name]}_r").encode()


def _steps(matrix: Any, is_turned: bool) -> tuple[int, int]:
    """The strides down a column and along a row, of the matrix or its transpose."""
    down, along = abs(matrix.row_stride), abs(matrix.column_stride)
    return (along, down) if is_turned else (down, along)


def _of_values(matrix: Any, dtype: DType, is_a: bool) -> Any:
    """With strides that count values. Between the lines of an operand of four bits, a call counts bytes."""
    if dtype.bits > 4:
        return matrix
    own = type(matrix).from_buffer_copy(matrix)
    for name in ("batch_stride", "row_stride" if is_a else "column_stride"):
        setattr(own, name, 2 * getattr(own, name))
    return own


def _is_column_major(steps: tuple[int, int], rows: int, columns: int) -> bool:
    down, along = steps
    return down == 1 or (rows <= 1 and (columns <= 1 or along != 1))


def _stored(matrix: Any, is_turned: bool, rows: int, columns: int, dtype: DType) -> tuple[bool, Any]:
    """Whether the operand is the transpose of a column-major matrix, and that matrix."""
    down, along = steps = _steps(matrix, is_turned)
    is_transposed = not _is_column_major(steps, rows, columns)
    ld = max(down, columns, 1) if is_transposed else max(along, rows, 1)
    return is_transposed, struct("BlasMatrix")(matrix.data, ld, abs(matrix.batch_stride), _type_name(dtype))


def _operand_shape(row_stride: int, column_stride: int) -> str:
    """What logs and workloads call an epilogue's operand with these strides."""
    return ("scalar", "row", "column", "full")[2 * bool(row_stride) + bool(column_stride)]


def _letter(choices: bytes, is_second: object) -> bytes:
    return choices[1:] if is_second else choices[:1]


def _second_matrices(instance: GemmInstance, call: Any, is_turned: bool) -> dict[str, object]:
    """B2 and the second output, in the line's own column-major terms. There B2 may be a second A."""
    m, n = (call.n, call.m) if is_turned else (call.m, call.n)
    words: dict[str, object] = {}
    if instance.products > 1:
        name, shape = ("a2", (m, call.k)) if is_turned else ("b2", (call.k, n))
        _, matrix = _stored(_of_values(call.b2, instance.types.b, False), is_turned, *shape, instance.types.b)
        words |= {f"ld{name}": matrix.ld, f"stride_{name}": matrix.stride}
    if dtype := instance.types.output2:
        is_transposed, matrix = _stored(call.out2, is_turned, m, n, dtype)
        words |= {"c2_type": dtype, "transc2": "NT"[is_transposed], "ldc2": matrix.ld, "stride_c2": matrix.stride}
    return words


def _quantization(types: Types, is_turned: bool) -> str:
    """Which of the line's matrices is the call's b, and the blocks of their scales."""
    scales = Scales(*reversed(types.scales)) if is_turned else types.scales
    blocks = "".join(f"; scale_{name} {block}" for name, block in scales.as_spec().items())
    return f"; weights {'a' if is_turned else 'b'}{blocks}" if types.quantization else ""


def _transforms(types: Types, is_turned: bool) -> str:
    """By the line's matrices. Each expression keeps the call's name for its operand."""
    ordered = reversed(types.transform) if is_turned else types.transform
    return "".join(f"; transform_{name} {each}" for name, each in zip("ab", ordered, strict=True) if each)


def gemm_entry(instance: GemmInstance, call: Any) -> LogEntry | None:
    if instance.takes_lists:
        return None
    dtype, output, d_types, *_ = types = instance.types
    # A row-major C is the column-major C of the transposed product, with A and B changing places.
    is_turned = call.n <= 1 or _steps(call.out, False)[1] == 1
    sides = (call.m, _of_values(call.a, types.a, True), types.a), (call.n, _of_values(call.b, types.b, False), types.b)
    (m, a, a_type), (n, b, b_type) = reversed(sides) if is_turned else sides
    blas = struct("BlasCall")(f"{instance.op}_strided_batched_ex".encode(), m=m, n=n, k=call.k, batch=call.batch)
    blas.alpha, blas.beta = call.alpha, call.beta
    transposes_a, blas.a = _stored(a, is_turned, m, call.k, a_type)
    transposes_b, blas.b = _stored(b, is_turned, call.k, n, b_type)
    blas.trans_a, blas.trans_b = _letter(b"NT", transposes_a), _letter(b"NT", transposes_b)
    ldc = max(_steps(call.out, is_turned)[1], m, 1)
    blas.c = blas.d = struct("BlasMatrix")(call.out.data, ldc, abs(call.out.batch_stride), _type_name(output))
    blas.compute_type, blas.allows_tf32 = _type_name(types.accumulator), dtype.name == "tf32"
    if instance.epilogue.is_identity and not (instance.groups_along or types.quantization or any(types.transform)):
        return LogEntry(blas)
    remark = f"epilogue {instance.epilogue}"
    for operand, d_type in zip(call.d, d_types, strict=False):
        remark += f"; {_operand_shape(*_steps(operand, is_turned))} {d_type}"
    remark += "".join(f"; {name} {value}" for name, value in _second_matrices(instance, call, is_turned).items())
    if instance.groups_along:
        axis = "n" if instance.cuts_rows and is_turned else instance.groups_along
        remark += f"; groups_along {axis}; row_index {instance.index}"
    return LogEntry(blas, remark + _quantization(types, is_turned) + _transforms(types, is_turned))


def trsm_entry(instance: TrsmInstance, call: Any) -> LogEntry | None:
    if call.task == enum("TrsmTask")["kTaskInvert"]:
        return None
    dtype = instance.dtype
    is_turned = not _is_column_major(_steps(call.b, False), call.m, call.n)
    m, n = (call.n, call.m) if is_turned else (call.m, call.n)
    k = call.n if call.is_right else call.m
    function = f"{'d' if dtype.size == 8 else 's'}trsm{'' if call.b.has_pointers else '_strided'}_batched"
    blas = struct("BlasCall")(function.encode(), m=m, n=n, batch=call.batch, alpha=call.alpha)
    is_row_major, blas.a = _stored(call.a, False, k, k, dtype)
    blas.b = _stored(call.b, is_turned, m, n, dtype)[1]
    blas.side = _letter(b"LR", call.is_right ^ is_turned)
    blas.uplo = _letter(b"LU", call.is_upper ^ is_row_major)
    blas.trans_a = _letter(b"NT", call.is_transposed ^ is_row_major ^ is_turned)
    blas.diag = _letter(b"NU", call.is_unit)
    return LogEntry(blas)


def log_call(instance: Instance, call: Any) -> None:
    entry_of = load(OPERATIONS[instance.op].log)
    if entry := entry_of and entry_of(instance, call):
        _log()(MASK, ctypes.byref(entry.blas), entry.remark.encode())
