"""The one table of operations.

Every layer has a part of each operation, and most layers lie above the lowest that needs the table. So a row names
its parts, as an entry point does, and each layer loads only its own.
"""

import pkgutil
from functools import cache
from typing import Any, NamedTuple


class Registration(NamedTuple):
    """Each part is `module:attribute`. The planner's is in csrc/planner/planner.cpp."""

    schema: str  # spec: a subclass of `Fields`
    derive: str  # spec: from one alternative of each field to an instance
    record: str  # runtime: from an instance to the planner's struct
    suite: str  # verify: a `Suite`
    adapter: str  # tuning: from a problem to an `Adapter`
    log: str = ""  # dispatch: from an instance and a call to a `LogEntry`, if rocBLAS has words for it
    export: str = ""  # export: `Rules`, if ckgen.h has functions for it


OPERATIONS = {
    "gemm": Registration(
        schema="ckgen.spec.gemm.schema:GemmFields",
        derive="ckgen.spec.gemm.derive:derive_gemm",
        record="ckgen.runtime.records:kernel_record",
        suite="ckgen.verify.suite:GEMM",
        adapter="ckgen.tuning.adapters.gemm:GemmAdapter.of",
        log="ckgen.dispatch.call_log:gemm_entry",
        export="ckgen.export.rules:GEMM",
    ),
    "grouped_gemm": Registration(
        schema="ckgen.spec.gemm.schema:GroupedFields",
        derive="ckgen.spec.gemm.derive:derive_grouped",
        record="ckgen.runtime.records:grouped_record",
        suite="ckgen.verify.suite:GROUPED",
        adapter="ckgen.tuning.adapters.grouped:GroupedAdapter.of",
        log="ckgen.dispatch.call_log:gemm_entry",
        export="ckgen.export.rules:GEMM",
    ),
    "trsm": Registration(
        schema="ckgen.spec.trsm.schema:TrsmFields",
        derive="ckgen.spec.trsm.derive:derive_trsm",
        record="ckgen.runtime.records:kernel_record",
        suite="ckgen.verify.suite:TRSM",
        adapter="ckgen.tuning.adapters.trsm:TrsmAdapter",
        log="ckgen.dispatch.call_log:trsm_entry",
        export="ckgen.export.rules:TRSM",
    ),
    "quantize": Registration(
        schema="ckgen.spec.quantize.schema:QuantizeFields",
        derive="ckgen.spec.quantize.derive:derive_quantize",
        record="ckgen.runtime.quantize_record:quantize_record",
        suite="ckgen.verify.suite:QUANTIZE",
        adapter="ckgen.tuning.adapters.quantize:QuantizeAdapter",
        export="ckgen.export.rules:QUANTIZE",
    ),
}


@cache
def load(part: str) -> Any:
    """None for a part that the operation lacks."""
    return pkgutil.resolve_name(part) if part else None
