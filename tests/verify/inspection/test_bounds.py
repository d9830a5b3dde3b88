"""Each bound has a kernel that breaks it."""

import pytest

from ckgen.compile.build import device_compiler
from ckgen.verify.inspection.bounds import breaches
from ckgen.verify.inspection.limits import limits
from ckgen.verify.inspection.report import inspect_instance

MEDIUM = {"tile": "128x128x64"}
STAGED = MEDIUM | {"pipeline": "staged"}
PRIORITY = "__builtin_amdgcn_s_setprio(Level);"
DEPOSIT = "carrier.deposit(shared);"
READ = "return *(const Word*)address;"
READ_IN_HALVES = (
    "return bit_cast<Pack<Word, 16 / sizeof(Word)>>(Pack<u64, 2>{{*(u64*)address, *(u64*)(address + 128)}}).at[0];"
)
SCALAR_REGISTERS = ", ".join(f'"s{index}"' for index in range(96))
BAD_KERNELS = {
    "spills": (MEDIUM, {PRIORITY: "volatile int kept[4]; kept[thread_index() % 4] = 1;"}),
    "scalar spills": (MEDIUM, {PRIORITY: f'asm volatile("" ::: {SCALAR_REGISTERS});'}),
    "branches": (MEDIUM, {DEPOSIT: f"{DEPOSIT} if (stream.tiles_left <= 0) return;"}),
    "prefetch": ({}, {DEPOSIT: f"fetch(); {DEPOSIT} return;"}),
    "accumulator copies": (MEDIUM, {PRIORITY: 'asm volatile("v_accvgpr_write_b32 a0, 0" ::: "a0");'}),
    "load width": (STAGED | {"vector": 4}, {}),
    "read width": (MEDIUM, {READ: READ_IN_HALVES}),
    "counts": (MEDIUM, {"i < Count; ++i) wave.multiply": "i < Count - 1; ++i) wave.multiply"}),
    "shared cycles": (MEDIUM | {"waves": "2x4"}, {}),
    "bank conflicts": (STAGED | {"swizzle": "none"}, {}),
    "vector instructions": (MEDIUM, {PRIORITY: 'asm volatile("v_nop\\n v_nop\\n v_nop\\n v_nop\\n v_nop");'}),
    "registers": (
        {},
        {
            "(threads, threads), amdgpu_waves_per_eu(waves_per_simd)": "(256, 256)",
            PRIORITY: 'asm volatile("" ::: "a255");',
        },
    ),
}


def report_on(instance):
    return inspect_instance(instance, device_compiler(instance.target, "zig"))


@pytest.mark.parametrize("bound", BAD_KERNELS)
def test_a_bad_kernel_breaks_the_bound(instance_with, spoil, bound):
    fields, edits = BAD_KERNELS[bound]
    for old, new in edits.items():
        spoil(old, new)
    assert bound in breaches(report_on(instance_with(**fields)))


INT4 = {"pipeline": "staged", "dtype": {"a": "bf16", "b": "u4"}, "scales": {"b": "1x128"}, "tile": "16x64x128"}
BLOCKS = {"pipeline": "staged", "dtype": "f8e4m3fnuz", "scales": {"a": "1x128", "b": "128x128"}, "tile": "16x64x256"}
BAD_QUANTIZED_KERNELS = {
    "bf16 is converted by pairs": (INT4, "Either<kLooksUpBytes,", "Either<false,", "conversions"),
    "a sum is divided by its scale": (BLOCKS, "c)) * scales.at", "c)) / scales.at", "conversions"),
    "converted chunks are not swizzled": (INT4, "kGrowth > 1", "false", "bank conflicts"),
}


@pytest.mark.parametrize("fault", BAD_QUANTIZED_KERNELS)
def test_a_bad_quantised_kernel_breaks_its_bound_alone(instance_with, spoil, fault):
    fields, old, new, bound = BAD_QUANTIZED_KERNELS[fault]
    assert not breaches(report_on(instance_with(**fields)))
    spoil(old, new)
    assert set(breaches(report_on(instance_with(**fields)))) == {bound}


def test_a_small_tile_must_keep_all_its_stages_in_flight(instance_with, spoil):
    instance = instance_with(pipeline="multistage", tile="32x64x128")
    assert not breaches(report_on(instance))
    assert "98,304 bytes in flight" in limits(report_on(instance))
    spoil("if (refills) fetch(a, b, slot);", "if (refills) fetch(a, b, slot); wait_for_copies<12>();")
    assert set(breaches(report_on(instance))) == {"prefetch"}


def test_the_figures_are_those_of_the_tile(instance_with):
    report = report_on(instance_with())
    loop = report.loop
    assert (loop.mix["matrix"], loop.global_loads, loop.shared_reads, loop.shared_writes) == (
        128,
        {16: 8},
        {16: 24},
        {16: 8},
    )
    assert (loop.matrix_cycles, loop.prefetch_cycles, report.shared_per_matrix_cycle) == (2048, 2048, 0.5)
    assert (report.shared_bytes, report.blocks_per_unit, report.waves_per_simd) == (65_536, 1, 2)


def test_unswizzled_reads_conflict_four_ways(instance_with):
    # A phase reads one chunk of four rows, and the next chunk of four more. There are 4 waves of 16 reads of 8 phases.
    assert report_on(instance_with(**STAGED, swizzle="none")).conflict_cycles == 4 * 16 * 8 * 3


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "1 block, for want of registers and shared memory; nothing in the loop"),
        (MEDIUM | {"waves": "2x4"}, "shared memory limits the loop"),
        (STAGED | {"swizzle": "none"}, "bank conflicts limit the loop"),
        (INT4 | {"target": "gfx950", "stages": 1}, "converting and scaling limit the loop"),
    ],
)
def test_the_limit_is_put_in_words(instance_with, fields, words):
    assert words in limits(report_on(instance_with(**fields)))
