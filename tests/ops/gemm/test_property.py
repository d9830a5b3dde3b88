"""No instance accepts a random problem and errs. A failure names its seed and its problem."""

import numpy as np
import pytest

from ckgen.hardware.dtypes import DTYPES
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.types import Types
from ckgen.verify.factors import sample
from ckgen.verify.guarded import poison
from ckgen.verify.reference import gemm_reference, mismatch
from tests.ops.gemm.harness import LAYOUTS, for_each, restrided, results, shipped

EPILOGUES = [
    "relu(acc + d0)",
    "acc * d0 * d1",
    "gelu(acc + d0) + d1",
    "clamp(acc * d0 + d1, -d2 * d2, 100) - d3",
    "silu(acc) * sigmoid(d0) + tanh(d1 - acc) / (1 + d2 ** 2)",
    "max(acc, d0) - min(d1, d2) * d3",
]
D_TYPES = [dtype for dtype in DTYPES.values() if dtype.name != "tf32"]


def pick(generator, choices):
    return choices[generator.integers(len(choices))]


def extent(generator, largest, smallest=1):
    """Mostly at or next to a multiple of a vector or a tile."""
    step = pick(generator, [1, 1, 8, 16, 64])
    size = step * int(generator.integers(1, (largest if step > 1 else 20) // step + 1))
    return max(size + pick(generator, [0, 0, 0, -1, 1]), smallest)


def scattered(generator, values, order, is_output=False):
    """The values with random strides that keep the order's unit stride. Only an input may overlap itself."""
    batch, rows, columns = values.shape
    lines, length = (rows, columns) if order == "R" else (columns, rows)
    # Half are left aligned, so that the fast paths run too.
    is_aligned = generator.random() < 0.5
    pitch, skew = (
        (-(-length // 16) * 16, 0)
        if is_aligned
        else (length + pick(generator, [0, 1, 3]), pick(generator, [0, 1, 2, 4]))
    )
    styles = [(pitch * lines, pitch), (pitch, pitch * batch), (pitch * lines + (16 if is_aligned else 1), pitch)]
    if not is_output:
        styles += [(0, pitch), (pitch, pitch), (pitch, 0), (16, 16) if is_aligned else (1, max(length // 2, 1))]
    batch_stride, pitch = (stride * pick(generator, [1, 1, 1, -1]) for stride in pick(generator, styles))
    return restrided(values, (batch_stride, pitch, 1) if order == "R" else (batch_stride, 1, pitch), skew)


def check_one(device, seed, types, epilogue, layout):
    generator = np.random.default_rng(seed)
    batch, m, n = pick(generator, [1, 1, 2, 3]), extent(generator, 140), extent(generator, 140)
    k, split_k = extent(generator, 260, smallest=0), pick(generator, [None, None, 1, 2, 3, 40])
    is_random = bool(generator.integers(2))
    scalars = [1, 1, 0, -2, 0.5] + [0.3, -1.7] * is_random
    alpha, beta = (float(np.float32(pick(generator, scalars + extra))) for extra in ([1], [0, 0]))

    def operand(shape, dtype, order, is_read=True, is_output=False):
        values = sample(generator, shape, dtype, is_random) if is_read else poison(shape, dtype.array_name)
        return scattered(generator, values, order, is_output)

    a = operand((pick(generator, [1, batch, batch]), m, k), types.input, layout[0], alpha != 0)
    b = operand((pick(generator, [1, batch, batch]), k, n), types.input, layout[1], alpha != 0)
    c = operand((batch, m, n), types.output, layout[2], beta != 0, is_output=True)
    d = [
        operand(tuple(pick(generator, [1, each]) for each in c.shape), dtype, pick(generator, "RC"))
        for dtype in types.d
    ]
    given = {name: pick(generator, [value, np.float32([value])]) for name, value in [("alpha", alpha), ("beta", beta)]}
    options = given | {"split_k": split_k, "tf32": types.input.name == "tf32"}
    options["epilogue"] = None if epilogue.is_identity else epilogue.text
    problem = f"seed {seed}, {options}, {[(each.dtype.name, each.shape, each.strides) for each in (a, b, c, *d)]}"
    try:
        for name, result in results(device, a, b, c, d=d, **options).items():
            instance = shipped(device.target)[name].with_ending(types, epilogue)
            [reference] = gemm_reference(instance, a, b, c, alpha, beta, d, is_exact=not is_random)
            assert not mismatch(result, reference, types.output), name
    except Exception as error:
        error.add_note(problem)
        raise


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_instance_accepts_and_errs(device, layout):
    for index, dtype in enumerate(device.target.input_types):
        for turn in range(3):
            seed = [LAYOUTS.index(layout), index, turn]
            check_one(device, seed, Types(dtype, dtype.default_output), parse_epilogue("acc"), layout)


def test_no_instance_errs_with_any_epilogue_and_output_type(device):
    inputs = device.target.input_types

    def check_ending(index):
        generator = np.random.default_rng(index)
        dtype, epilogue = inputs[index % len(inputs)], parse_epilogue(EPILOGUES[index % len(EPILOGUES)])
        d = tuple(D_TYPES[(4 * index + each) % len(D_TYPES)] for each in range(epilogue.operand_count))
        types = Types(dtype, pick(generator, device.target.outputs_for(dtype)), d)
        for turn in range(10):
            check_one(device, [index, turn], types, epilogue, LAYOUTS[3 * index % len(LAYOUTS)])

    for_each(check_ending, range(len(inputs)))
