"""Runs one sm90a kernel of each kind under NVIDIA's compute-sanitizer.

    python -m tools.sanitize [--tool memcheck] [--cases 8]

The kinds come from the soak's instances, so they include epilogues, transforms and indices that are not shipped.
docs/verification.md says which of them racecheck and synccheck cannot judge.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Hashable
from functools import cache
from itertools import product
from random import Random

from ckgen.compile.build import build_for_gpu
from ckgen.compile.process import in_parallel
from ckgen.hardware.targets import TARGETS
from ckgen.runtime.device import Device
from ckgen.runtime.emu import Emulator
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import load_catalogue
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.instance import Instance
from ckgen.verify.soak import Soak
from ckgen.verify.suite import suite_of

TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
_TARGET = TARGETS["sm90a"]
_UNSHIPPED = 96


def _traits(instance: Instance) -> set[Hashable]:
    """Each is a path through its pipeline's source."""
    traits: dict[str, Hashable] = {}
    if isinstance(instance, GemmInstance):
        types = instance.types
        traits = {name: getattr(instance, name, None) for name in ("is_pingpong", "is_swapped", "left_from_registers")}
        traits |= {"operands": (types.a.bits, types.b.bits), "scales": types.scales, "transform": any(types.transform)}
        traits |= {"groups": (instance.groups_along, instance.index), "multicast": instance.kernel_cluster.size > 1}
        traits |= {"products": instance.products, "outputs": len(instance.output_types), "d": bool(types.d)}
    return {(instance.op, instance.pipeline), *((instance.pipeline, *each) for each in traits.items())}


def _can_judge(tool: str, instance: Instance) -> bool:
    if not isinstance(instance, GemmInstance) or instance.pipeline not in ("wgmma", "tma", "cpasync"):
        return True
    has_scales = any(instance.types.scales)
    if tool == "racecheck":
        return not (has_scales or instance.types.d or instance.gathers or instance.scatters)
    holds_a_barrier = (has_scales and not instance.gathers) or getattr(instance, "takes_unaligned", False)
    return tool != "synccheck" or not holds_a_barrier


@cache
def _drawn() -> list[Instance]:
    return Soak(load_catalogue(None, [_TARGET]).instances, Emulator(_TARGET), 0, _UNSHIPPED).instances


def one_of_each_kind(tool: str) -> list[Instance]:
    left = [each for each in _drawn() if _can_judge(tool, each)]
    traits, chosen = {each: _traits(each) for each in left}, []
    missing = set().union(*traits.values())
    while missing:
        chosen.append(max(left, key=lambda each: len(traits[each] & missing)))
        missing -= traits[chosen[-1]]
    return chosen


def failures(instance: Instance, device: Device, count: int) -> list[str]:
    """On so many of the emulator's cases, which are small enough for racecheck."""
    suite = suite_of(instance)
    cases = list(suite.cases(instance, Emulator(_TARGET)))
    sample = Random(instance.name).sample(cases, min(count, len(cases)))
    return [f"{instance.name}: {case}: {why}" for case in sample if (why := suite.check(instance, device, case))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.sanitize", description=__doc__)
    parser.add_argument("--tool", action="append", choices=TOOLS, help="only this tool; repeats")
    parser.add_argument("--cases", type=int, default=1000, help="the most for each kernel")
    parser.add_argument("--share", type=int, nargs=2, help=argparse.SUPPRESS)  # of a child: its number, and of how many
    arguments = parser.parse_args()
    tools = {tool: one_of_each_kind(tool) for tool in arguments.tool or TOOLS}
    if arguments.share:
        (first, step), [instances] = arguments.share, tools.values()
        found = [line for each in instances[first::step] for line in failures(each, open_device(), arguments.cases)]
        sys.exit("\n".join(found) or None)

    list(in_parallel(build_for_gpu, {each for instances in tools.values() for each in instances}))
    shares = max(len(os.sched_getaffinity(0)) // len(tools), 1)

    def is_clean(job: tuple[str, int]) -> bool:
        tool, share = job
        command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", sys.executable, "-m", "tools.sanitize"]
        command += ["--tool", tool, "--cases", str(arguments.cases), "--share", str(share), str(shares)]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        print(f"{tool}, part {share + 1} of {shares}: {done.stdout if done.returncode else 'clean'}", flush=True)
        return not done.returncode

    outcomes = list(in_parallel(is_clean, list(product(tools, range(shares)))))
    counts = ", ".join(f"{len(instances)} kernels under {tool}" for tool, instances in tools.items())
    print(f"{counts}: {'clean' if all(outcomes) else 'not clean'}.")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
