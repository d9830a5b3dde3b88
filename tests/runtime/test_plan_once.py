"""The plan that is launched is the one that was sized, wherever the arrays lie."""

import random

import numpy as np
import pytest

import ckgen
from ckgen.errors import Unsupported
from ckgen.hardware.targets import TARGETS
from ckgen.runtime.abi import struct
from ckgen.runtime.emu import Emulator
from ckgen.runtime.planner import Plan
from ckgen.runtime.registry import gpu_names, open_device
from ckgen.spec.catalogue import load_catalogue
from ckgen.verify.guarded import Guarded

SPACING = 1 << 40  # between the arrays, and then the workspace
WORKSPACE = 5 * SPACING


def drawn_call(instance, generator):
    m, n, k = (round(2 ** generator.uniform(0, top)) for top in (9, 9, 15))
    batch, size = generator.choice([1, 1, 3]), instance.types.input.size

    def matrix(index, rows, columns, order):
        pitch = -(-(columns if order == "R" else rows) // (step := generator.choice([1, 16, 128]))) * step
        strides = (pitch, 1) if order == "R" else (1, pitch)
        return struct("Matrix")(index * SPACING + generator.choice([0, 0, size]), pitch * max(rows, columns), *strides)

    a, b, c = map(matrix, (1, 2, 3), (m, k, m), (k, n, n), instance.layout)
    call = struct("GemmCall")(batch, m, n, k, a, b, c, c, workspace=WORKSPACE)
    call.alpha.value = 2
    return call


def written_ends(instance, plan, call):
    """Where each launch's writes to the workspace end, by its own arguments."""
    ends = [WORKSPACE]
    for launch in plan.launches():
        entry = instance.entries[launch.entry]
        if entry.endswith("_repack"):
            jobs = struct("RepackArguments").from_buffer_copy(launch.arguments).jobs
            for job, operand in zip(jobs[:2], instance.operands, strict=True):
                lines = job.lines if operand.contiguous_k == instance.loads_contiguous_k(operand) else job.length
                elements = (call.batch - 1) * job.to.batch_stride + lines * job.to.row_stride
                ends += [job.to.data + elements * max(operand.stored.size, 1)] if job.blocks else []
        elif entry.endswith("_reduce"):
            partials = struct("ReduceArguments").from_buffer_copy(launch.arguments).gemm.partials
            elements = call.batch * plan.split_k * partials.batch_stride
            ends.append(partials.data + elements * instance.types.input.sum.size)
    return ends


def words_of(plan):
    launches = plan.launches()
    geometry = [(each.entry, *each.grid, each.cluster) for each in launches]
    return geometry, [word for each in launches for word in each.arguments[: each.argument_bytes // 8]]


@pytest.mark.parametrize("target", ["sm90a", "gfx942"])
def test_moving_every_pointer_moves_only_pointers_and_stays_inside_the_workspace(target):
    generator, device = random.Random(0), Emulator(TARGETS[target])
    instances = [each for each in load_catalogue(None, [device.target]).instances if each.op == "gemm"]
    with_workspace = 0
    for instance in generator.choices(instances, k=600):
        call = drawn_call(instance, generator)
        plan = Plan(instance, device, call)
        geometry, before = words_of(plan)
        moves = {0}
        for record in (call.a, call.b, call.c, call.out):
            moves.add(move := 16 * generator.randrange(1, 1 << 20))
            record.data += move
        assert max(written_ends(instance, plan, call)) <= WORKSPACE + plan.workspace_size
        assert Plan(instance, device, call).workspace_size == plan.workspace_size
        moved_geometry, after = words_of(plan)
        assert moved_geometry == geometry
        assert {new - old for new, old in zip(after, before, strict=True)} <= moves
        with_workspace += plan.workspace_size > 0
    assert with_workspace > 100


@pytest.mark.parametrize("change", ["a.data", "a.row_stride", "beta.value"])
def test_a_plan_refuses_a_call_that_it_was_not_made_for(change):
    device = open_device("emu")
    instance = next(each for each in load_catalogue(None, [device.target]).instances if each.op == "gemm")
    call = drawn_call(instance, random.Random(0))
    plan, (part, field) = Plan(instance, device, call), change.split(".")
    setattr(getattr(call, part), field, getattr(getattr(call, part), field) + 2)
    with pytest.raises(Unsupported, match="Plan it anew"):
        plan.launches()


@pytest.mark.parametrize("where", ["emu:sm90a", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("rows", "cut", "k"), [(80, 16, 8192), (96, 32, 32768)])
def test_views_that_start_off_a_cache_line(where, rows, cut, k):
    device = open_device(next(gpu_names()) if where == "gpu" else where)
    whole = Guarded(device, np.ones((rows, k + 64), np.float16), (k + 64, 1)).view

    def part(first, count, offset, is_transposed):
        shape, strides = (count, k), (k + 64, 1)
        form = whole.form._replace(shape=shape[:: 1 - 2 * is_transposed], strides=strides[:: 1 - 2 * is_transposed])
        return whole._replace(address=whole.address + 2 * (first * (k + 64) + offset), form=form)

    for offset in (0, 8, 40):
        a, b = part(0, cut, offset, False), part(cut, rows - cut, offset, True)
        c = Guarded(device, np.zeros((cut, rows - cut), np.float16), (rows - cut, 1))
        op = ckgen.Gemm(a, b, c.view)
        workspace = Guarded(device, np.full(op.workspace_size, 0xFF, np.uint8), (1,))
        for run in (lambda: op.run(workspace.view), lambda: ckgen.gemm(a, b, c.view)):  # noqa: B023
            c.restore()
            run()
            assert (c.read()[0] == k).all() and workspace.read()[1]
