"""Finds a kernel's hot loop in AMD assembly, and counts what it holds."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from ckgen.hardware.banks import BANK_BYTES
from ckgen.hardware.instructions import MX_FORMATS, scaled_mfma
from ckgen.hardware.targets import Target

# The first that matches a mnemonic names its kind.
_KINDS = {
    "matrix": r"v_(mfma|wmma)_",
    "accumulator_copy": r"v_accvgpr_",
    "permute": r"v_perm_b32",
    "vector": r"v_",
    "global_load": r"(global|buffer)_load_",
    "flat": r"(flat|scratch)_",
    "shared_read": r"ds_(read|load)",
    "shared_write": r"ds_(write|store)",
    "branch": r"s_c?branch",
    "barrier": r"s_barrier(_wait)?$",
    "wait": r"s_wait|s_nop|s_delay_alu",
    "scalar": r"s_",
    "other": r"",
}
_MULTIPLY_ADD = r"\bv_(?:pk_|dual_)?(?:fma|dot|mad_i32_i)"
_WORD_BYTES = {"byte": 1, "short": 2, "dword": 4}


@dataclass(frozen=True)
class HotLoop:
    """One trip of one wave."""

    mix: dict[str, int]  # instructions by kind
    # Accesses by their bytes per lane. An instruction with two addresses makes two.
    global_loads: dict[int, int]
    shared_reads: dict[int, int]
    shared_writes: dict[int, int]
    matrix_cycles: float
    shared_cycles: float  # with every bank busy, and with the copies that go straight to shared memory
    # The fewest matrix cycles from a global load to the wait that retires it. None if the loop waits for none.
    prefetch_cycles: float | None


def _mnemonic(instruction: str) -> str:
    return re.sub(r"_e(32|64)$", "", instruction.split()[0])


def _spelling(name: str) -> str:
    """What a matrix instruction's mnemonic has in common with its builtin, on every target."""
    return name.removesuffix("_1k").replace("_", "")


def _scaled_cycles(instruction: str) -> float | None:
    """Of the instruction that takes MX scales, whose rate goes by its operands' formats. A zero is not printed."""
    if not instruction.startswith("v_mfma_scale_"):
        return None
    names = {code: name for name, code in MX_FORMATS.items()}
    codes = (re.search(rf"{field}:(\d)", instruction) for field in ("cbsz", "blgp"))
    return scaled_mfma(*(names[int(code[1]) if code else 0] for code in codes)).cycles


def _kind(instruction: str) -> str:
    return next(kind for kind, pattern in _KINDS.items() if re.match(pattern, _mnemonic(instruction)))


def _loops(assembly: str, entry: str) -> list[list[str]]:
    """Each loop's own instructions, from its header on. The compiler's comments say which loop a block is in."""
    body = assembly.partition(f"\n{entry}:")[2].partition("\n.Lfunc_end")[0]
    loops: dict[str, list[str]] = defaultdict(list)
    starts = {}
    label = loop = ""
    for line in body.splitlines():
        if block := re.match(r"\.L(BB\w+):|; %bb\.", line):
            label, loop = block[1], ""
        if "Loop Header" in line:
            loop, starts[label] = label, len(loops[label])
        elif member := re.search(r"in Loop: Header=(\w+)", line):
            loop = member[1]
        if loop and re.match(r"\s+[a-z]", line):
            loops[loop].append(line.partition(";")[0].strip())
    for header, loop_body in loops.items():
        # A jump that follows the back edge is the way out, and no part of a trip.
        if len(loop_body) > 1 and loop_body[-2].endswith(f".L{header}") and loop_body[-1].startswith("s_branch"):
            loop_body.pop()
    return [loops[header][start:] + loops[header][:start] for header, start in starts.items()]


def _accesses(instruction: str) -> list[int]:
    mnemonic = _mnemonic(instruction)
    if bits := re.search(r"_[bui](\d+)", mnemonic):
        size = int(bits[1]) // 8
    else:
        [(word, count)] = re.findall(r"(byte|short|dword)x?(\d?)", mnemonic)
        size = _WORD_BYTES[word] * int(count or 1)
    return [size] * (2 if re.match(r"ds_[a-z]+_?2", mnemonic) else 1)


def _loads_left_by(instruction: str) -> int | None:
    """How many global loads may still be in flight after it, if it waits for them."""
    if count := re.match(r"s_waitcnt .*vmcnt\((\d+)\)|s_wait_loadcnt (\w+)", instruction):
        return int(count[1] or count[2], 0)
    both = re.match(r"s_wait_loadcnt_dscnt (\w+)", instruction)
    return int(both[1], 0) >> 8 if both else None


def _prefetch_cycles(loop: list[str], cycles: list[float]) -> float | None:
    trips = 8  # loads retire in order, and no pipeline is deeper than this
    now, issued, distances = 0.0, [], []
    for instruction, duration in zip(loop * trips, cycles * trips, strict=True):
        now += duration
        if re.match(_KINDS["global_load"], instruction):
            issued.append(now)
        elif (left := _loads_left_by(instruction)) is not None:
            while len(issued) > left:
                distances.append(now - issued.pop(0))
    return min(distances, default=None)


def hot_loop(assembly: str, entry: str, target: Target) -> HotLoop | None:
    """The loop with the most matrix instructions, or else multiply-adds. Of equals, the shortest."""

    def heat(loop: list[str]) -> tuple[int, int, int]:
        matrix, adds = (len(re.findall(kind, " ".join(loop))) for kind in (_KINDS["matrix"], _MULTIPLY_ADD))
        return matrix, 0 if matrix else adds, -len(loop)

    loop = max(_loops(assembly, entry), key=heat, default=[])
    if not any(heat(loop)[:2]):
        return None
    kinds = list(map(_kind, loop))
    rates = {_spelling(f"v_{each.name}"): each.cycles for each in target.matrix_instructions}
    cycles = [_scaled_cycles(each) or rates.get(_spelling(_mnemonic(each)), 0) for each in loop]
    sizes: dict[str, Counter[int]] = {kind: Counter() for kind in ("global_load", "shared_read", "shared_write")}
    shared_cycles = 0.0
    for instruction, kind in zip(loop, kinds, strict=True):
        if kind in sizes:
            sizes[kind].update(accesses := _accesses(instruction))
            if kind != "global_load" or "lds" in instruction:
                words = sum(max(size // BANK_BYTES, 1) for size in accesses) * target.family.wave_size
                shared_cycles += words / target.banks.width(is_write=kind == "shared_write")
    return HotLoop(
        mix={kind: kinds.count(kind) for kind in _KINDS},
        global_loads=dict(sizes["global_load"]),
        shared_reads=dict(sizes["shared_read"]),
        shared_writes=dict(sizes["shared_write"]),
        matrix_cycles=sum(cycles),
        shared_cycles=shared_cycles,
        prefetch_cycles=_prefetch_cycles(loop, cycles) if any(cycles) else None,
    )
