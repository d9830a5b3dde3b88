"""Runs one problem on the shipped instances that accept it, with NaN around the inputs and canaries around C."""

from functools import cache
from itertools import product

import ml_dtypes
import numpy as np

import ckgen
from ckgen.compile.process import in_parallel
from ckgen.dispatch.operation import parts_of
from ckgen.hardware.dtypes import BY_ARRAY_NAME, DTYPES
from ckgen.runtime.device import ALIGNMENT
from ckgen.spec.catalogue import load_catalogue
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.gated import gated
from ckgen.spec.gemm.types import Types
from ckgen.verify.guarded import Guarded
from ckgen.verify.reference import Bounded, gemm_reference, mismatch

LAYOUTS = ["".join(letters) for letters in product("RC", repeat=3)]


@cache
def shipped(target):
    return {each.name: each for each in load_catalogue(None, [target]).instances}


def full(shape, value, dtype, order="R"):
    """`value` is broadcast to the shape. `dtype` is ckgen's name."""
    values = np.broadcast_to(np.asarray(value, np.float64), shape).astype(DTYPES[dtype].array_name, order="C")
    return values if order == "R" else np.ascontiguousarray(values.swapaxes(-1, -2)).swapaxes(-1, -2)


def integers(shape, dtype, order="R", seed=0):
    return full(shape, np.random.default_rng([seed, *shape]).integers(-3, 4, shape), dtype, order)


def naturals(shape, dtype, order="R", seed=0):
    """Sums of one sign are exact on every GPU, RDNA3 too."""
    return abs(integers(shape, dtype, order, seed))


def restrided(values, strides, skew=0):
    """`strides`, and `skew` from an aligned address, count elements. Where elements overlap, the last one wins."""
    steps = [max(extent - 1, 0) * stride for extent, stride in zip(values.shape, strides, strict=True)]
    below, size = -sum(step for step in steps if step < 0), values.itemsize
    memory = np.zeros((sum(map(abs, steps)) + skew + 1) * size + ALIGNMENT, np.uint8)
    start = -(memory.ctypes.data + below * size) % ALIGNMENT + (below + skew) * size
    view = np.ndarray(values.shape, values.dtype, memory, start, [stride * size for stride in strides])
    view[...] = values
    return view


def product_of(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def guarded(device, array):
    """On the device, with the array's own strides and alignment."""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Guarded(device, array, strides, array.ctypes.data % ALIGNMENT // array.itemsize)


def for_each(work, items):
    """On threads, since most of the time goes to compilers."""
    return list(in_parallel(work, items))


def results(device, a, b, c, *, d=(), **options):
    """C as each instance leaves it. Where each would need compiling anew, one of each pipeline is run."""

    def placed(value):
        return guarded(device, value).view if isinstance(value, np.ndarray) else value

    output = guarded(device, c)
    options = {name: placed(value) for name, value in options.items()}
    op = ckgen.Gemm(placed(a), placed(b), output.view, d=[placed(each) for each in d], **options)
    names, kernels = op.list_impls(), parts_of(op)[0].chooser.candidates.instances
    assert names, "some instance accepts every legal problem"
    if any(kernels[name].name != name for name in names):
        names = {kernels[name].pipeline: name for name in sorted(names)}.values()
    for_each(device.functions, [kernels[name] for name in names])

    found = {}
    for name in names:
        output.restore()
        op.select_impl(name)
        workspace = Guarded(device, np.full(op.workspace_size, 0xFF, np.uint8), (1,))
        op.run(workspace.view)
        found[name], is_intact = output.read()
        assert is_intact and workspace.read()[1], f"{name} writes out of bounds"
    return found


def _has_subnormals(*arrays):
    return any(((each != 0) & (abs(each) < ml_dtypes.finfo(each.dtype).tiny)).any() for each in arrays)


def _is_inexact(instruction, a, b):
    return instruction.adds_ones_complement or (instruction.flushes_subnormals and _has_subnormals(a, b))


def _excused(instance, a, b, c, *, alpha=1, beta=0, d=(), epilogue="acc", b2=None, **_):
    output, *d_types = (BY_ARRAY_NAME[each.dtype.name] for each in (c, *d))
    instance = instance if b2 is None else gated(instance)
    ended = instance.with_ending(Types(instance.types.input, output, tuple(d_types)), parse_epilogue(epilogue))
    alpha, beta = (float(np.asarray(each).item()) for each in (alpha, beta))
    return gemm_reference(ended, a, b, c, alpha, beta, d, is_exact=not _has_subnormals(a, b), b2=b2)[0].error


def assert_gives(expected, device, a, b, c, **options):
    """Exactly, once `expected` is rounded to C's type, but for what an instruction's record excuses."""
    expected = np.broadcast_to(np.asarray(expected, np.float64), c.shape)
    for name, result in results(device, a, b, c, **options).items():
        instance = shipped(device.target).get(name)
        if instance and _is_inexact(instance.instruction, a, b):
            bound = Bounded(expected, _excused(instance, a, b, c, **options))
            assert not (failure := mismatch(result, bound, BY_ARRAY_NAME[c.dtype.name])), f"{name}: {failure}"
        else:
            wanted = expected.astype(c.dtype).astype(np.float64)
            np.testing.assert_array_equal(result.astype(np.float64), wanted, err_msg=name)
