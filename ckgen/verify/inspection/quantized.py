"""What scales and conversions add to one trip of a `staged` loop, for one lane."""

from typing import NamedTuple

from ckgen.hardware.conversions import conversion_instructions
from ckgen.hardware.dtypes import U4
from ckgen.integers import ceil_div
from ckgen.spec.gemm.instance import CHUNK_BYTES, Operand
from ckgen.spec.gemm.staged import StagedInstance
from ckgen.spec.gemm.types import MX

_FOR_LOAD = 3  # of a scale: an address of 64 bits
_FOR_ZERO_POINT = 7  # to part it from its scale, and for what is subtracted from each kind of nibble
_FOR_E8M0 = 6  # to f32, with its least exponent and its NaN


class ScaleTraffic(NamedTuple):
    loads: int  # each of which is then written to shared memory
    reads: int


def _loads(instance: StagedInstance, operand: Operand) -> int:
    if operand.stored == U4:
        return instance.loads_of(operand)
    return operand.buffers * ceil_div(instance.scale_bytes(operand), 4 * operand.buffers * instance.threads)


def _runs(instance: StagedInstance) -> int:
    """The sums that are scaled in one tile."""
    blocks = [each.k for each in instance.types.scales if each]
    return max(instance.tile.k // min(blocks), 1) if blocks and not instance.types.feeds_scales else 0


def _lines(instance: StagedInstance) -> tuple[int, int]:
    """The rows and the columns of a lane's accumulators."""
    instruction, (rows, columns) = instance.instruction, instance.wave_tile
    across = instance.products * columns // instruction.n
    return rows // instruction.m * instruction.rows.count, across * instruction.columns.count


def _reads(instance: StagedInstance, operand: Operand) -> int:
    if not operand.scale:
        return 0
    lines, instruction = _lines(instance)[operand.name == "B"], instance.instruction
    if instance.types.feeds_scales:
        return instance.tile.k // instruction.k * lines // (instruction.rows.count if operand.name == "A" else 1)
    width = instance.wave_tile.n
    return _runs(instance) * (
        lines if operand.scale.rows == 1 else operand.buffers * ceil_div(width, operand.scale.rows)
    )


def scale_traffic(instance: StagedInstance) -> ScaleTraffic:
    operands = instance.operands
    return ScaleTraffic(
        sum(_loads(instance, each) for each in operands), sum(_reads(instance, each) for each in operands)
    )


def _for_operand(instance: StagedInstance, operand: Operand) -> float:
    values = instance.loads_of(operand) * CHUNK_BYTES * 8 // operand.stored.bits
    count = values * conversion_instructions(instance.target, operand.stored, operand.compute)
    is_decoded = operand.scale == MX and not instance.types.feeds_scales
    for_scale = _FOR_LOAD + _FOR_ZERO_POINT * (operand.stored == U4) + _FOR_E8M0 * is_decoded
    return count + _loads(instance, operand) * for_scale


def converting_and_scaling(instance: StagedInstance) -> float:
    """In vector instructions. Each sum takes an FMA, and an integer one a conversion. Two scales take a product."""
    (rows, columns), (of_a, of_b) = _lines(instance), instance.types.scales
    products = rows * _reads(instance, instance.operands[1]) if of_a and of_b and _runs(instance) else 0
    sums = _runs(instance) * rows * columns * (1 + instance.types.input.is_integer)
    return sums + products + sum(_for_operand(instance, each) for each in instance.operands)
