"""Validates an instance of any operation. `ckgen verify` and the pytest plugin both come here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random
from typing import Any, cast

from ckgen.errors import DeviceError, Unsupported
from ckgen.operations import OPERATIONS, load
from ckgen.runtime.device import Device
from ckgen.spec.instance import Instance
from ckgen.verify import draws
from ckgen.verify.gemm import check_gemm
from ckgen.verify.gemm_cases import gemm_cases
from ckgen.verify.grouped import check_grouped
from ckgen.verify.grouped_cases import grouped_cases
from ckgen.verify.grouped_draws import grouped_case, grouped_spec
from ckgen.verify.lists import check_list, drawn_list, list_cases
from ckgen.verify.quantize import check_quantize
from ckgen.verify.quantize_cases import drawn_quantize_case, drawn_quantize_spec, quantize_cases
from ckgen.verify.trsm import check_trsm
from ckgen.verify.trsm_cases import trsm_cases


@dataclass(frozen=True)
class Suite:
    cases: Callable[[Any, Device], Iterable[Any]]
    check: Callable[[Any, Device, Any], str]
    draw_case: Callable[[Any, Device, Random], Any]
    vary_spec: Callable[[dict[str, Any], Random], dict[str, Any]]


GEMM = Suite(gemm_cases, check_gemm, draws.gemm_case, draws.gemm_spec)
GROUPED = Suite(
    lambda each, device: list_cases(each) if each.takes_lists else grouped_cases(each, device),
    lambda each, device, case: (check_list if each.takes_lists else check_grouped)(each, device, case),
    lambda each, device, random: drawn_list(each, random) if each.takes_lists else grouped_case(each, device, random),
    grouped_spec,
)
TRSM = Suite(trsm_cases, check_trsm, draws.trsm_case, draws.trsm_spec)
QUANTIZE = Suite(quantize_cases, check_quantize, drawn_quantize_case, drawn_quantize_spec)


def suite_of(instance: Instance) -> Suite:
    return cast(Suite, load(OPERATIONS[instance.op].suite))


def failures_of(instance: Instance, device: Device) -> list[str]:
    """A line for each case that fails."""
    suite, failures = suite_of(instance), []
    for case in suite.cases(instance, device):
        try:
            if failure := suite.check(instance, device, case):
                failures.append(f"{case}: {failure}")
        except (DeviceError, Unsupported) as error:
            failures.append(f"{case}: {error}")
    return failures
