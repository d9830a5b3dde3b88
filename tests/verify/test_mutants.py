"""Real kernel source, with one fault put in. `ckgen verify` must fail each, on the instance that has it."""

import pytest

from ckgen.errors import DeviceError
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.gemm import check_gemm
from ckgen.verify.gemm_cases import gemm_cases

HOPPER = {"target": "sm90a", "pipeline": "wgmma"}
SPECS = {
    "staged": {"tile": "64x64x64"},
    "pingpong": {"pipeline": "pingpong", "tile": "128x128x64"},
    "direct to LDS": {"pipeline": "pingpong", "tile": "128x128x64", "target": "gfx950"},
    "persistent": {"pipeline": "pingpong", "tile": "128x128x64", "scheduler": "persistent"},
    "multistage": {"pipeline": "multistage", "tile": "16x64x128", "stages": 3},
    "tiny": {"pipeline": "tiny", "tile": "32x32x32"},
    "skinny": {"pipeline": "skinny", "tile": "16x16x128"},
    "wgmma": HOPPER | {"tile": "64x128x64", "stages": 3},
    "overhang": HOPPER | {"tile": "64x80x64", "stages": 3},
    "two rows": HOPPER | {"tile": "64x128x64", "stages": 3, "epilogue": "acc * d0 + d1"},
    "narrow row": HOPPER
    | {
        "pipeline": "tma",
        "dtype": {"a": "f64", "d0": "f32"},
        "layout": "RRR",
        "tile": "64x64x16",
        "epilogue": "acc + d0",
    },
    "multicast": HOPPER | {"tile": "64x64x64", "stages": 3, "cluster": "2x1"},
    "ping-pong": HOPPER | {"tile": "64x64x64", "stages": 3, "schedule": "pingpong"},
    "tf32": HOPPER | {"dtype": "tf32", "layout": "RRR", "tile": "64x64x32", "stages": 3},
    "f64": HOPPER | {"pipeline": "tma", "dtype": "f64", "tile": "64x64x16", "stages": 3},
    "gated": {"tile": "64x32x64", "epilogue": "silu(acc) * acc2"},
    "gated pingpong": {"pipeline": "pingpong", "tile": "128x64x64", "epilogue": "silu(acc) * acc2"},
    "gated pair": HOPPER | {"tile": "64x64x64", "stages": 3, "epilogue": "silu(acc) * acc2, acc"},
    "fp8 out": {"tile": "64x64x64", "dtype": {"a": "f16", "c": "f8e4m3"}},
}
NO_GROUP_OFFSET = "raster.h", "group * grid.group_height.value + within", "within"
NO_PARTIAL_GROUP = "raster.h", "group < grid.full_groups", "true"
UNFENCED_RELEASE = "ring.h", "fence_async_proxy();", ""
KERNEL = "warp_specialized.h"

MUTANTS = {
    # Tile order.
    **{f"raster group ignored, {spec}": (spec, *NO_GROUP_OFFSET) for spec in ("pingpong", "tiny", "multicast", "f64")},
    **{f"partial raster group taken as full, {spec}": (spec, *NO_PARTIAL_GROUP) for spec in ("staged", "wgmma")},
    "dies' shares overlap": ("staged", "scheduler/block.h", " + min(die, grid.items - share * grid.dies.value)", ""),
    "a cluster stops after two tiles": (
        "wgmma",
        KERNEL,
        "write(args, scalars, accumulator, own",
        "if (turn < 2) write(args, scalars, accumulator, own",
    ),
    "a block stops after one tile": ("persistent", "kernel/block.h", "!Scheduler::kIsPersistent", "true"),
    "the other warpgroup's phases miscounted": ("ping-pong", "ring.h", "(stage + steps) / kStages & 1", "0"),
    # Edges.
    "a row past the end is stored": ("staged", "epilogue/staging.h", "? work.rows - row :", "? work.rows - row + 1 :"),
    "a column past the end is stored": (
        "staged",
        "epilogue/staging.h",
        "work.rows && column < work.columns,",
        "work.rows && column <= work.columns,",
    ),
    "a lane stores past the end": ("f64", "direct_store.h", "down < work.rows - row", "down <= work.rows - row"),
    "the edge's map is not used": ("wgmma", "tma_tile.h", "[index].edge", "[index].whole"),
    "an unaligned row's end is dropped": ("wgmma", "unaligned_rows.h", "if (is_last) pass.store_tail();", ""),
    # Tails of K.
    "the tail is not masked": ("staged", "stager.h", "kContiguousK ? k_left - k :", "kContiguousK ? kWidth :"),
    "the tail is skipped": ("pingpong", "feed.h", "if (tail_start < k) {", "if (false) {"),
    "a tail of whole vectors is not cut": ("multistage", "register_ring.h", "slots[0], length)", "slots[0])"),
    "the tail repeats an element": ("tiny", "operand/direct.h", "< end ? value : Element{}", "< end ? value : value"),
    "the last tile of K is dropped": ("wgmma", KERNEL, " + Config::kTileK - 1)", ")"),
    # Splits.
    "splits overlap": ("staged", "raster.h", "min(span, args.k - k)", "args.k - k"),
    "only eight splits are added": ("staged", "reduce.h", "split < splits; split", "split < 1; split"),
    "partial sums of two matrices mix": ("f64", "raster.h", "tile.batch * int(args.grid.splits.value)", "tile.batch"),
    "partial sums are scaled twice": ("staged", "epilogue.h", "is_partial ? 1 : scalars.alpha", "scalars.alpha"),
    "a cluster drops a split": ("wgmma", "cluster_split.h", "other < splits - 1;", "other < min(splits - 1, 2u);"),
    "a cluster's splits are read early": ("wgmma", "cluster_split.h", "wait_cluster_mbarrier(barrier, 0);", ""),
    # Stores.
    "TMA stores past a wave's tile": ("overhang", "epilogue.h", "across + Columns::kExtent <=", "across <="),
    "one row is taken for another": (
        "two rows",
        "epilogue.h",
        "row<T, Subtile>(matrix, part);",
        "row<T, Subtile>(args.d[0], part);",
    ),
    "only the consumers see that alpha is zero": (
        "wgmma",
        KERNEL,
        "== 0) return;  // as the consumers decide",
        "== 0 && args.gemm.alpha.data) return;",
    ),
    "beta is lost": ("wgmma", "epilogue.h", "&& scalars.beta != 0", "&& false"),
    "a subtile is taken for another": ("wgmma", "epilogue.h", "index <= kMiddle", "index < kMiddle"),
    "a buffer is refilled under a TMA store": ("wgmma", "tma_store.h", "wait_for_stores<1>", "wait_for_stores<2>"),
    "a TMA store reads unfenced writes": ("wgmma", "tma_store.h", "fence_async_proxy();", ""),
    "a block leaves under its TMA store": ("wgmma", KERNEL, "store.finish();", ""),
    "fp8 does not saturate": ("fp8 out", "convert.h", "? 240 : 448", "? 240 : 4480"),
    # A second product, and a second output.
    "b2 is read with b's strides": (
        "gated",
        "operand/operand.h",
        "buffer      ? args.b2",
        "buffer ? *new Matrix{args.b2.data, args.b.batch_stride, args.b.row_stride, args.b.column_stride}",
    ),
    "b2 is broadcast when b is": (
        "gated pair",
        "tma_tile.h",
        "args.batched >> index",
        "args.batched >> !Operand::kIsA",
    ),
    "b2 is repacked as b": ("gated pair", "kernel/repack.h", "args.jobs[1 + is_b2]", "args.jobs[1]"),
    "acc2 is acc": ("gated pingpong", "epilogue.h", "acc.at[kProducts - 1].at[e]", "acc.at[0].at[e]"),
    "the products' partial sums mix": ("gated", "epilogue.h", "part.slice * kProducts +", "part.slice +"),
    "the second output is not stored": (
        "gated pair",
        "epilogue.h",
        "store.template write<1>(args.out2, part, results.out2)",
        "(void)0",
    ),
    "the second output gets no box": ("gated pair", "epilogue.h", "write_box<1>", "write_box<0>"),
    "the second output has C's map": (
        "gated pair",
        "tma_store.h",
        "args.has_output_map[Output]",
        "args.has_output_map[0]",
    ),
    # Hand-overs.
    "a stage is freed under f64's loads": ("f64", *UNFENCED_RELEASE),
    "a stage is freed under tf32's loads": ("tf32", *UNFENCED_RELEASE),
    "a stage is freed under wgmma": ("wgmma", "wgmma.h", "wait_for_wgmma<1>();", "wait_for_wgmma<2>();"),
    "a block leaves before its peer": ("multicast", KERNEL, "kSharesLoads && stage <", "false && stage <"),
    "a block leaves under its sends": ("wgmma", KERNEL, "wait_for_cluster();", "(void)0;"),
    "a stage is filled over the last tile's staging": ("persistent", "kernel/block.h", "block_barrier();", ""),
    "the first slot is written over the last": ("multistage", "multistage.h", "if (kStages % 2)", "if (false)"),
    "a copy to LDS is not waited for": (
        "direct to LDS",
        "pingpong.h",
        "wait_for_copies<kCopies>();\n    multiply(wave, kHalf,",
        "sched_barrier();\n    multiply(wave, kHalf,",
    ),
    "the previous launch is not waited for": ("f64", "reduce.h", "pdl_wait();", ""),
}


def passes(spec):
    fields = {"op": "gemm", "dtype": "f16", "layout": "RCR", "target": "gfx942"} | SPECS[spec]
    [instance] = expand_spec(fields).instances
    device = open_device(f"emu:{instance.target}")
    try:
        return not any(check_gemm(instance, device, case) for case in gemm_cases(instance, device))
    except DeviceError:
        return False


@pytest.mark.parametrize("spec", SPECS)
def test_the_source_as_it_is_passes(spec):
    assert passes(spec)


@pytest.mark.parametrize("mutant", MUTANTS)
def test_verify_fails(mutant, mutate_header):
    spec, *mutation = MUTANTS[mutant]
    mutate_header(*mutation)
    assert not passes(spec)
