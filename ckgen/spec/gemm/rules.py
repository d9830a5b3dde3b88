"""Rules that several pipelines share."""

from collections.abc import Iterable, Iterator

from ckgen.errors import either
from ckgen.hardware.instructions import Instruction, scaled_mfma
from ckgen.hardware.targets import TARGETS
from ckgen.spec.fields import MAX_EXTENT, Grid, Illegal, Tile, halved
from ckgen.spec.gemm.instance import CHUNK_BYTES, Choice, Product

_LONGEST_RUN = 8  # columns that a lane stores at once


def is_named(instruction: Instruction, text: str) -> bool:
    """By a spec."""
    wanted = {"dl": "fma", "xdl": "mfma"}.get(text, text.removeprefix("v_"))
    kind, shape = instruction.kind, f"{instruction.m}x{instruction.n}x{instruction.k}"
    return wanted in (instruction.name, instruction.short_name, kind, shape, f"{kind}_{shape}")


def choose_instruction(choice: Choice, kinds: tuple[str, ...]) -> Instruction:
    dtype, target = choice.types.input, choice.target
    if choice.types.feeds_scales:
        return scaled_mfma(choice.types.a.name, choice.types.b.name)
    usable = [each for each in target.instructions_for(dtype) if each.kind in kinds]
    if not usable:
        raise Illegal("dtype", f"dtype {dtype} has no {either(kinds)} instruction on {target}.", pipeline=["staged"])
    if choice.instruction is None:
        return usable[0]
    for each in usable:
        if is_named(each, choice.instruction):
            return each
    raise Illegal(
        "instruction",
        f"instruction {choice.instruction} does not exist for {dtype} in the {choice.pipeline} pipeline on {target}.",
        instruction=(each.short_name for each in usable),
    )


def require_mfma(choice: Choice) -> None:
    """For the pipelines that use CDNA's buffer loads."""
    if not choice.target.has_instruction("mfma"):
        raise Illegal(
            "pipeline",
            f"pipeline {choice.pipeline} does not run on {choice.target}.",
            pipeline=["staged"],
            target=(each for each in TARGETS.values() if each.has_instruction("mfma")),
        )


def wave_instruction(choice: Choice, kinds: tuple[str, ...] = ("mfma", "wmma", "mma", "fma")) -> Instruction:
    """One that a single wave issues from its registers, and that divides the tile's M and N."""
    instruction = choose_instruction(choice, kinds)
    require_multiple(choice, "m", instruction.m, f"the height of {instruction.short_name}")
    require_multiple(choice, "n", max(instruction.n, _LONGEST_RUN), f"the width of {instruction.short_name}")
    return instruction


def refuse_pins(choice: Choice, *fields: str) -> None:
    for field in fields:
        if (value := getattr(choice, field)) is not None:
            raise Illegal(field, f"{field} {value} means nothing to the {choice.pipeline} pipeline.", **{field: [None]})


def require_waves_among(choice: Choice, waves: Grid, legal: list[Grid]) -> Grid:
    """`waves` is the spec's grid. `legal` and the result are the kernel's."""
    if choice.turned(waves) not in legal:
        raise Illegal(
            "waves",
            f"waves {waves} cannot share tile {choice.tile} in the {choice.pipeline} pipeline.",
            waves=map(choice.turned, legal),
        )
    return choice.turned(waves)


def fragment_bytes(choice: Product, instruction: Instruction) -> int:
    """What a lane holds of one row for one step of K: whole chunks, whatever the instruction takes."""
    return max(CHUNK_BYTES, instruction.k * choice.types.input.size // instruction.lanes.k_groups)


def k_step(choice: Product, instruction: Instruction) -> int:
    return fragment_bytes(choice, instruction) * instruction.lanes.k_groups // choice.types.input.size


def require_multiple(choice: Choice, axis: str, step: int, reason: str) -> None:
    """`axis` is the kernel's m, n or k."""
    extent = getattr(choice.kernel_tile, axis)
    if extent % step == 0:
        return
    shown = {"m": "n", "n": "m"}.get(axis, axis) if choice.layout[2] == "C" else axis
    nearest = [size for size in (extent // step * step, extent // step * step + step) if 0 < size <= MAX_EXTENT]
    raise Illegal(
        "tile",
        f"tile {choice.tile}: {shown.upper()} = {extent} is not a multiple of {step}, {reason} on {choice.target}.",
        tile=(choice.tile._replace(**{shown: size}) for size in nearest),
    )


def require_whole_steps(choice: Choice, instruction: Instruction) -> int:
    """Of K, as it is read from shared memory. Returns the step."""
    step = k_step(choice, instruction)
    require_multiple(choice, "k", step, f"what one read of {choice.types.input} feeds to {instruction.short_name}")
    return step


def _short_of_shared(choice: Choice, needed: int, **proposals: Iterable[object]) -> Illegal:
    target = choice.target
    return Illegal(
        "tile",
        f"tile {choice.tile} needs {needed:,} bytes of shared memory; {target} has {target.shared_bytes:,}.",
        **proposals,
        target=(each for each in TARGETS.values() if each.family == target.family and needed <= each.shared_bytes),
    )


def require_stages_fit(choice: Choice, stages: int, stage_bytes: int, step: int, besides: int = 0) -> None:
    """In shared memory, with `besides` bytes more. `step` is what the tile's K must be a multiple of."""
    tile, room = choice.tile, choice.target.shared_bytes - besides
    if stages * stage_bytes > room:
        k, fewer = tile.k * room // (stages * stage_bytes) // step * step, room // stage_bytes
        raise _short_of_shared(
            choice,
            besides + stages * stage_bytes,
            stages=[fewer] if fewer else [],
            tile=[tile._replace(k=k)] if k else halved(tile),
        )


def require_exchange_fits(choice: Choice, waves: Grid, needed: int) -> None:
    """The shared memory through which the waves' accumulators pass, whatever K is."""
    if needed > choice.target.shared_bytes:
        raise _short_of_shared(choice, needed, waves=halved(waves), tile=halved(choice.tile))


def _smaller_tiles(choice: Choice) -> Iterator[Tile]:
    """Half the K goes first if the operands take more room than the accumulators."""
    tile = choice.tile
    shallower = [tile._replace(k=tile.k // 2)] if tile.k > 1 else []
    is_deep = choice.stage_bytes > choice.accumulator_bytes
    yield from (*shallower, *halved(tile)) if is_deep else (*halved(tile), *shallower)


def require_registers(choice: Choice, waves: Grid, needed: int, limit: int) -> None:
    if needed > limit:
        raise Illegal(
            "tile",
            f"tile {choice.tile} on {waves} waves needs about {needed:,} registers per lane; {choice.target} "
            f"allows {limit}.",
            waves=[None],
            stages=[None],
            tile=_smaller_tiles(choice),
        )
