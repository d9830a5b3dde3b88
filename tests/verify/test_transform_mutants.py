"""As test_mutants.py, for element-wise operations on A and B, and the bound that they get."""

from random import Random

import numpy as np
import pytest

from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec, legal_instances
from ckgen.verify.draws import gemm_spec
from ckgen.verify.gemm import check_gemm
from ckgen.verify.gemm_cases import gemm_cases
from ckgen.verify.reference import gemm_reference
from ckgen.verify.suite import failures_of

# A finite leak on one side meets the other's zeros, and does no harm.
POLE = {"transform": {"a": "1 / a"}}
STAGED = {"transform": {"a": "0.3 * a - 0.7", "b": "2 * b + 1"}, "layout": "CCC"}
TINY = POLE | {"pipeline": "tiny", "dtype": "bf16", "target": "sm90a"}
MUTANTS = {
    "the padding is transformed": (STAGED, "operand/transform.h", "e < valid ? value : Math(0)", "value"),
    "one element too many along K": (POLE, "stager.h", "kContiguousK ? ahead :", "kContiguousK ? ahead + 1 :"),
    "one line too many across K": (POLE | {"layout": "CCR"}, "stager.h", "ahead > 0 ?", "ahead >= 0 ?"),
    "a vector past K": (TINY, "operand/direct.h", "(k < end ? kWidth : 0)", "kWidth"),
    "the rest of a whole matrix's tile": (TINY, "whole_matrices.h", "is_inside ? kWidth : 0", "kWidth"),
}


def instance_of(fields):
    spec = {"op": "gemm", "dtype": "f16", "layout": "RCR", "tile": "16x16x32", "target": "gfx942"} | fields
    [instance] = expand_spec(spec).instances
    return instance, open_device(f"emu:{instance.target}")


@pytest.mark.parametrize(
    "fields",
    [
        STAGED,
        TINY,
        POLE | {"pipeline": "skinny", "target": "gfx1100", "epilogue": "acc * acc2", "transform": {"b": "1 / b"}},
        POLE | {"op": "grouped_gemm", "groups": "k", "dtype": "f64"},
    ],
    ids=["staged", "tiny", "gated", "groups along k"],
)
def test_the_source_as_it_is_passes(fields):
    assert not failures_of(*instance_of(fields))


@pytest.mark.parametrize("mutant", MUTANTS)
def test_a_leak_through_the_padding_fails(mutant, mutate_header):
    fields, *mutation = MUTANTS[mutant]
    mutate_header(*mutation)
    instance, device = instance_of(fields)
    cases = [each for each in gemm_cases(instance, device) if each.name.startswith("padding")]
    assert any(check_gemm(instance, device, case) for case in cases)


def reference_of(transform, a):
    instance, _ = instance_of({"transform": {"a": transform}, "dtype": {"a": "f16", "c": "f32"}})
    [(value, error)] = gemm_reference(instance, np.float16([[a]]), np.float16([[1]]), np.zeros((1, 1)), 1, 0, (), True)
    return value.item(), error.item()


def test_the_bound_allows_either_neighbour_only_next_to_a_tie():
    assert reference_of("2 * a + 1", 3) == (7, 0)
    value, error = reference_of("a / 3", 1)
    assert value == float(np.float16(1 / 3)) and error < 2**-20
    # 2,049 lies between two f16 numbers. An exact sum goes to the even one, and an inexact product to either.
    value, error = reference_of("a + 2048", 1)
    assert value == 2048 and error < 0.01
    value, error = reference_of("a * 204.9", 10)
    assert value == 2049 and 1 <= error < 1.01


def test_the_soak_draws_transforms():
    spec, random = instance_of({})[0].as_spec(), Random(0)
    drawn = [each for _ in range(200) for each in legal_instances(gemm_spec(spec, random))]
    assert {tuple(map(bool, each.types.transform)) for each in drawn} >= {(False, False), (True, True)}
