"""The benchmark's check of a result."""

import pytest

torch = pytest.importorskip("torch")

from benchmarks.drawn import Problem  # noqa: E402
from benchmarks.gemm_problems import Checker, truncated_to_tf32  # noqa: E402


def test_tf32_is_held_to_the_product_of_its_truncated_inputs():
    # Large products of one sign, whose truncations add up. Among millions of short sums some are like this.
    a, b = torch.full((4, 8), 2 + 2.0**-9 - 2.0**-22), torch.full((8, 4), 2 + 2.0**-9 - 2.0**-22)
    checker = Checker(Problem("drawn", "tf32", "RR", 1, 4, 4, 8), a, b)
    assert (truncated_to_tf32(a) == 2).all()
    assert checker.accepts(torch.full((4, 4), 32.0))
    assert not checker.accepts(torch.full((4, 4), 32.001))
