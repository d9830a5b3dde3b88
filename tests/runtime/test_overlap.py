"""Which launches ask for programmatic dependent launch."""

import sys

import pytest

from tests import stand_in_cuda
from tests.support import run_program

OVERLAPS, CAPTURED = "6=1", 14
PROGRAM = """
import sys
import ckgen
from ckgen.arrays.views import Form, View
from ckgen.compile.cache import Entry
from ckgen.dispatch.operation import parts_of
from ckgen.runtime.cuda import CudaDevice
from ckgen.runtime.spacer import Spacer

CudaDevice.build = lambda *_: Entry(None, b"no code", True)
stream, side = map(int, sys.argv[1:])
a, b, c = (View(i << 32, Form("bfloat16", (side, side), (side, 1), "cuda:0", 0), None) for i in (1, 2, 3))
dispatch = parts_of(ckgen.Gemm(a, b, c, split_k=16))[0]
plan, addresses = dispatch.chooser.compiled(), [(4 + i) << 32 for i in range(len(dispatch.slots))]
enqueue, spacer = dispatch.enqueuer(plan), Spacer(dispatch.device)

enqueue(stream, 9 << 32, 1.0, 0.0, *addresses)
dispatch.launch(addresses, list(zip(dispatch.scalars, (1.0, 0.0))), 9 << 32, stream, plan)
spacer.launch(stream)
enqueue(stream, 9 << 32, 1.0, 0.0, *addresses)
"""


@pytest.mark.parametrize(
    ("stream", "side", "second_call"), [(0, 1024, False), (CAPTURED, 1024, True), (CAPTURED, 4096, False)]
)
def test_a_short_launch_overlaps_only_one_that_is_known_to_be_ckgens(tmp_path, stream, side, second_call):
    pytest.importorskip("cuda.bindings")
    driver = stand_in_cuda.settings(stand_in_cuda.install(tmp_path))
    run = run_program([sys.executable, "-c", PROGRAM, str(stream), str(side)], tmp_path, **driver)
    assert run.returncode == 0, run.stderr
    overlaps = [OVERLAPS in line for line in run.stdout.splitlines() if line.startswith("launch")]
    assert overlaps[::2] == [False, second_call, False]
    assert overlaps[1::2] == [True] * 3  # each call's reduction
