"""Random problems and specs, for the soak."""

import math
from dataclasses import replace
from random import Random
from typing import Any

from ckgen.hardware.dtypes import DTYPES, FP4, U4, DType, operand_type_named
from ckgen.hardware.targets import Target, target_named
from ckgen.runtime.device import ALIGNMENT, Device
from ckgen.spec.epilogue import OPERANDS, parse_epilogue
from ckgen.spec.fields import Grid, tile_from
from ckgen.spec.gemm.instance import INDICES, GemmInstance
from ckgen.spec.gemm.operands import compute_type
from ckgen.spec.gemm.transform import TRANSFORMING_PIPELINES
from ckgen.spec.gemm.types import BY_BLOCK, BY_ROW, MX, U4_SCALES, Scales
from ckgen.spec.trsm.derive import TILE_SIDES
from ckgen.spec.trsm.instance import TrsmInstance
from ckgen.verify.gemm_cases import GemmCase, cluster_tile, resident_tiles
from ckgen.verify.guarded import Padding
from ckgen.verify.trsm_cases import ORDERS, VARIANTS, TrsmCase

_LINE_BYTES = 128
_MOST_RUNS = 8
# For one problem, so that a soak takes minutes and fits a small GPU.
_MOST_ARRAY_BYTES = 64e6
_MOST_EMULATED_OPERATIONS = 3e8
_LONGEST_K = 33_000
# Of the specs near a plain one. Fewer than that are legal.
_QUANTIZED_SHARE = 0.25
_OF_INPUT_TYPE = ("instruction", "vector", "swizzle", "scales")  # derived anew for other types
_D_TYPES = ("f16", "bf16", "f32", "f64", "i8", "i32")
_EPILOGUES = (
    *("acc", "acc", "acc", "acc + d0", "relu(acc + d0)", "silu(acc) * d0 + d1", "gelu(acc * d0 + d1) + d2"),
    *("where(acc > d0, acc, d1) * (acc != 2)", "exp(-abs(acc) / 16) * d0", "gelu_tanh(acc + d0), acc + d0"),
    *("silu(acc) * acc2", "gelu_tanh(acc + d0) * (acc2 + d1)", "silu(acc) * acc2, acc", "acc * (acc2 <= d0), acc2"),
)
_TRANSFORMED_SHARE = 0.25  # of the unquantised specs whose pipeline takes one
_TRANSFORMS = ("none", "relu({0})", "2 * {0} + 1", "1 / {0}", "0.3 * {0} - 0.7", "silu({0})", "where({0} < 1, 2, {0})")


def log_uniform(random: Random, low: float, high: float) -> int:
    return round(math.exp(random.uniform(math.log(low), math.log(max(low, high)))))


def rounded(random: Random, extent: int, tile: int) -> int:
    """Often to a size that a fast path asks for, or to one beside it."""
    step = random.choice((1, 1, 8, 16, tile))
    return max(1, extent + -extent % step + (random.choice((-1, 0, 0, 1)) if step == tile else 0))


def padding_of(random: Random, kind: str, item_size: int) -> Padding:
    vector, line = ALIGNMENT // item_size, _LINE_BYTES // item_size
    if kind == "packed":
        return Padding()
    if kind == "anywhere":
        return Padding(random.randrange(2 * line), 1, random.randrange(9), random.randrange(9))
    # Aligned for the fast paths, but anywhere in a cache line.
    multiple = random.choice((vector, line))
    return Padding(vector * random.randrange(16), multiple, multiple * random.randrange(2), line * random.randrange(2))


def _paddings(random: Random, item_sizes: list[int]) -> tuple[Padding, ...]:
    kinds = random.choice((["packed"], ["aligned"], ["aligned"], ["aligned", "anywhere"]))
    return tuple(padding_of(random, random.choice(kinds), size) for size in item_sizes)


def _gemm_sizes(kind: str, instance: GemmInstance, tiles_held: int, random: Random) -> tuple[int, int, int, int]:
    (m, n), k = cluster_tile(instance), instance.tile.k
    around_ring = log_uniform(random, k / 2, (2 * instance.stages + 3) * k)
    if kind == "long k":
        return 1, log_uniform(random, 1, m), log_uniform(random, 8, 2 * n), log_uniform(random, 16 * k, _LONGEST_K)
    if kind == "large batch":
        sizes = (log_uniform(random, 1, extent) for extent in (m, n, 2 * k))
        return log_uniform(random, 8, 4 * tiles_held), *sizes  # type: ignore[return-value]
    if kind == "few tiles":
        return random.randint(1, 3), log_uniform(random, 1, 4 * m), log_uniform(random, 1, 4 * n), around_ring
    batch, items = random.choice((1, 1, 3)), tiles_held * random.uniform(1, 3.5) / instance.kernel_cluster.size
    rows = log_uniform(random, 2, items / batch / 2)
    columns = math.ceil(items / batch / rows)
    return batch, rows * m - random.randrange(m), columns * n - random.randrange(n), around_ring


def _shrunk(case: GemmCase, instance: GemmInstance, device: Device) -> GemmCase:
    """Halves a case until it is within the limits."""
    tile, dtype, products = instance.tile, instance.types.input, instance.products
    output_bytes = sum(each.size for each in instance.output_types)
    while True:
        batch, m, n, k = case.batch, case.m, case.n, case.k
        partials = products * m * n * dtype.sum.size * case.split_k / 4
        size = batch * max(m * n * output_bytes, partials, max(m, products * n) * k * dtype.size)
        work = 2 * products * batch * max(m, tile.m) * max(n, tile.n) * max(k, tile.k)
        room = _MOST_EMULATED_OPERATIONS / work if device.is_emulated else _MOST_ARRAY_BYTES / size
        if room >= 1:
            return replace(case, runs=min(case.runs, int(2 * room)))
        lengths = {"batch": batch, "m": m / tile.m, "n": n / tile.n, "k": k / tile.k / 32}
        axis = max(lengths, key=lengths.__getitem__)
        changes: dict[str, Any] = {axis: getattr(case, axis) // 2 + 1}
        if changes[axis] >= getattr(case, axis):
            return replace(case, runs=1)
        case = replace(case, **changes)


def gemm_case(instance: GemmInstance, device: Device, random: Random) -> GemmCase:
    kind = random.choice(("few tiles", "few tiles", "long k", "large batch", "full GPU"))
    # The emulator stands in for a GPU of a few compute units.
    clusters = random.randint(1, 5) if device.is_emulated and kind != "long k" else 0
    tiles_held = clusters * instance.kernel_cluster.size or resident_tiles(instance, device)
    batch, m, n, k = _gemm_sizes(kind, instance, tiles_held, random)
    types, tile = instance.types, instance.kernel_tile
    is_random = random.random() < 0.2
    alpha, beta = random.choice([(1, 0)] * 4 + [(1, 1), (2, -1), (-1, 0), (0.7, -1.3) if is_random else (0, 1)])
    case = GemmCase(
        kind,
        batch,
        *instance.turned(Grid(rounded(random, m, tile.m), rounded(random, n, tile.n))),
        rounded(random, k, tile.k),
        _paddings(random, [types.a.size or 1, types.b.size or 1, types.output.size, types.output.size]),
        is_random,
        alpha,
        beta,
        has_device_scalars=random.random() < 0.1,
        broadcasts_b=random.random() < 0.2,
        has_only_rows=random.random() < 0.3,
        runs=random.randint(1, _MOST_RUNS),
        workspace_offset=ALIGNMENT * random.randrange(8),
        split_k=random.choice((0, 0, random.randint(1, 4), random.randint(1, 16))),
        persistent_clusters=clusters,
    )
    if instance.products > 1:
        [padding] = _paddings(random, [types.b.size or 1])
        case = replace(case, strides_of_b2=padding, broadcasts_b2=random.random() < 0.2, turns_c=random.random() < 0.2)
    elif types.quantization or any(types.transform):
        case = replace(case, turns_c=random.random() < 0.2)
    if second := instance.types.output2:
        case = replace(case, strides_of_c2=_paddings(random, [second.size])[0], turns_c2=random.random() < 0.2)
    return _shrunk(case, instance, device)


def trsm_case(instance: TrsmInstance, device: Device, random: Random) -> TrsmCase:
    (m, n), most_elements = instance.tile, 3e4 if device.is_emulated else 2e6
    takes_any_size = instance.pipeline != "tiny"
    k = log_uniform(random, 1, min(8 * m, math.sqrt(most_elements)) if takes_any_size else m)
    sides = log_uniform(random, 1, 4 * n)
    batch = log_uniform(random, 1, most_elements / (max(k, m) * (k + max(sides, n))))
    return TrsmCase(
        "drawn",
        batch,
        k,
        sides,
        random.choice(VARIANTS),
        random.choice(ORDERS),
        _paddings(random, [instance.dtype.size])[0],
        alpha=random.choice((1, 1, -0.7, 2)),
        runs=random.randint(1, _MOST_RUNS),
        has_device_alpha=random.random() < 0.1,
        broadcasts_a=random.random() < 0.2,
        uses_lists=batch < 100 and random.random() < 0.3,
    )


def _some_of(changes: dict[str, Any], random: Random) -> dict[str, Any]:
    return dict(random.sample(list(changes.items()), random.randint(1, min(3, len(changes)))))


def _with(spec: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """What depends on the tile is derived anew."""
    return {key: value for key, value in spec.items() if key not in ("waves", "stages")} | changes


def _output_type(target: Target, dtype: DType, random: Random) -> str:
    """fp8 less often, since its rounding hides small errors."""
    choices = target.outputs_for(dtype)
    return random.choices(choices, [1 if each.is_fp8 else 4 for each in choices])[0].name


def _quantization(target: Target, random: Random) -> tuple[DType, DType, Scales]:
    """The stored types of A and B, and their scales. Each kind of the docs is as likely as the next."""
    narrow = [each for each in DTYPES.values() if each.bits == 8]
    own = [each for each in target.input_types if each.bits == 8]
    half, of_a = DTYPES[random.choice(("f16", "bf16"))], random.choice((None, None, BY_ROW, MX))
    any_a = random.choice((half, half, random.choice(own), FP4))
    same = random.choice([*own, *own, *(each for each in target.input_types if each.bits < 64)])
    return random.choice(
        [
            (same, same, Scales(random.choice((None, BY_ROW, BY_ROW)), random.choice((BY_BLOCK, BY_ROW)))),
            (same, same, Scales(random.choice((BY_ROW, MX)), random.choice((None, MX, BY_BLOCK)))),
            (random.choice([*own, FP4]), random.choice([*narrow, FP4]), Scales(MX, MX)),
            (half, random.choice(narrow), Scales()),
            (half, random.choice(narrow), Scales(of_a, random.choice((BY_BLOCK, BY_ROW, MX)))),
            (any_a, U4, Scales(MX if any_a == FP4 else of_a, random.choice(U4_SCALES))),
            (any_a, FP4, Scales(of_a, MX)),
        ]
    )


def gemm_spec(spec: dict[str, Any], random: Random) -> dict[str, Any]:
    """One near `spec`, which need not be legal."""
    (m, n, k), (a, b) = tile_from(spec["tile"]), (operand_type_named(spec["dtype"][name]) for name in "ab")
    target, epilogue = target_named(spec["target"]), parse_epilogue(random.choice(_EPILOGUES))
    scales, is_quantized = Scales(), a != b or "scales" in spec or random.random() < _QUANTIZED_SHARE
    if is_quantized:
        a, b, scales = _quantization(target, random)
        spec = {key: value for key, value in spec.items() if key not in _OF_INPUT_TYPE}
    dtype = compute_type(a, b, scales) or a
    outputs, orders_of_c = ("c", "c2")[: len(epilogue.outputs)], "R" if epilogue.products > 1 or is_quantized else "RC"
    d_types = {name: random.choice(_D_TYPES) for name in OPERANDS[: epilogue.operand_count]}
    sides = 8, *range(16, 257, 16), m, m, m, n, n, n
    choices = {
        "stages": random.randint(1, 6),
        "waves": f"{2 ** random.randrange(4)}x{2 ** random.randrange(3)}",
        "instruction": random.choice(target.instructions_for(dtype)).name,
    }
    if "cluster" in spec:
        choices |= {"cluster": random.choice(("2x1", "1x2", "2x2", "4x1")), "schedule": "pingpong"}
    if "vector" in spec:
        choices |= {"vector": 2 ** random.randrange(3), "swizzle": "none"}
    if spec["pipeline"] in ("staged", "pingpong", "multistage"):
        choices["scheduler"] = "persistent"
    always = {
        "tile": f"{random.choice(sides)}x{random.choice(sides)}x{random.choice((k // 2, k, k, 2 * k))}",
        "layout": "".join(
            map(random.choice, ("R" if a.bits == 4 else "RC", "C" if b.bits == 4 else "RC", orders_of_c))
        ),
        "dtype": {"a": a.name, "b": b.name} | {name: _output_type(target, a, random) for name in outputs} | d_types,
        "scales": scales.as_spec() or "none",
        "epilogue": epilogue.text,
    }
    spec = {key: value for key, value in spec.items() if key != "transform"}
    if not is_quantized and spec["pipeline"] in TRANSFORMING_PIPELINES and random.random() < _TRANSFORMED_SHARE:
        always["transform"] = {name: random.choice(_TRANSFORMS).format(name) for name in "ab"}
    if is_quantized and spec["op"] == "gemm" and random.random() < 0.5:
        always |= {"op": "grouped_gemm", "groups": "m", "index": random.choice(INDICES)}
    return _with(spec, always | _some_of(choices, random))


def trsm_spec(spec: dict[str, Any], random: Random) -> dict[str, Any]:
    """One near `spec`, which need not be legal."""
    return _with(spec, {"tile": f"{random.choice(TILE_SIDES)}x{random.choice((1, *TILE_SIDES))}"})
