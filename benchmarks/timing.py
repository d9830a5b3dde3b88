"""The timing method: rotate operands past the cache, replay graphs, alternate the rivals, take medians."""

import math
import random
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch

ROTATED_BYTES = 200e6
_MOST_SETS = 256
_LEAST_CALLS = 4
_SAMPLE_MICROSECONDS = 2000


def operand_sets(bytes_per_set: int) -> int:
    return min(_MOST_SETS, max(2, math.ceil(ROTATED_BYTES / bytes_per_set)))


def graph_of(call: Callable[[int], object], sets: int) -> tuple[Any, int]:
    """A graph that makes `call` on every operand set in turn, and how many calls it holds."""
    calls = sets * math.ceil(_LEAST_CALLS / sets)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call(0)
        stream.synchronize()
        # Not torch.cuda.graph(), which collects garbage and empties the allocator each time.
        graph.capture_begin()
        try:
            for index in range(calls):
                call(index % sets)
        finally:
            graph.capture_end()
    return graph, calls


def single_call_microseconds(call: Callable[[], object]) -> float:
    """On an idle GPU, this includes what the host takes to launch."""
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return float(1000 * start.elapsed_time(stop))


def _microseconds(graph: Any, replays: int) -> float:
    graph.replay()  # keeps the GPU busy while the host enqueues the rest
    return single_call_microseconds(lambda: [graph.replay() for _ in range(replays)]) / replays


def time_side_by_side(
    calls: Mapping[str, Callable[[int], object]], sets: int, rounds: int = 7, settling_rounds: int = 7
) -> dict[str, float]:
    """The median microseconds of each call, which takes the number of an operand set."""
    graphs = {name: graph_of(call, sets) for name, call in calls.items()}
    replays = {name: math.ceil(_SAMPLE_MICROSECONDS / _microseconds(graph, 1)) for name, (graph, _) in graphs.items()}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    order = random.Random(0)
    # The first rounds do not count: they bring the clock down to what the power limit allows.
    for turn in range(-settling_rounds, rounds):
        # One rival's draw of power slows the next, so none always follows the same one.
        for name in order.sample(list(calls), len(calls)):
            graph, count = graphs[name]
            microseconds = _microseconds(graph, replays[name]) / count
            if turn >= 0:
                samples[name].append(microseconds)
    return {name: statistics.median(times) for name, times in samples.items()}
