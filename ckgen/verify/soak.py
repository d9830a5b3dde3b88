"""Runs seeded random problems on every instance, and on legal specs that nobody has shipped."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from itertools import islice
from queue import SimpleQueue
from random import Random
from typing import Any, NamedTuple

from ckgen.errors import DeviceError, Error, SpecError
from ckgen.runtime.device import Device
from ckgen.runtime.registry import open_device
from ckgen.runtime.worker import Worker
from ckgen.spec.catalogue import legal_instances
from ckgen.spec.instance import Instance
from ckgen.verify.suite import suite_of

# A worker that is silent for longer is taken to hang. The compiler has a time limit of its own.
CHECK_SECONDS, _LOAD_SECONDS = 120, 3600
_TRIES_PER_SPEC, _TRIES_FOR_A_NEW_SPEC = 200, 4
_QUANTIZED_TURNS = 4  # few are shipped, and they stand for many types and scales


class Problem(NamedTuple):
    number: int
    instance: Instance
    case: Any


class Outcome(NamedTuple):
    problem: Problem
    failure: str


def _near(instance: Instance, random: Random) -> Instance:
    """`instance` itself, if no draw is legal."""
    for _ in range(_TRIES_PER_SPEC):
        with suppress(SpecError):
            if legal := legal_instances(suite_of(instance).vary_spec(instance.as_spec(), random)):
                return legal[0]
    return instance


class Soak:
    """A problem depends on the instances, the device, the seed and its own number, and on nothing else."""

    def __init__(self, instances: Sequence[Instance], device: Device, seed: int, unshipped: int) -> None:
        self.device, self._seed = device, seed
        random, by_pipeline = Random(seed), defaultdict(list)
        for instance in instances:
            by_pipeline[instance.op, instance.pipeline, bool(instance.signature.quantization)].append(instance)
        groups = [group for (*_, is_quantized), group in by_pipeline.items() if not is_quantized]
        groups += [group for (*_, is_quantized), group in by_pipeline.items() if is_quantized] * _QUANTIZED_TURNS
        known = dict.fromkeys(instances)
        for index in range(unshipped):
            # Some pipelines have few legal specs, so a draw may repeat.
            draws = (_near(random.choice(groups[index % len(groups)]), random) for _ in range(_TRIES_FOR_A_NEW_SPEC))
            known |= dict.fromkeys(islice((each for each in draws if each not in known), 1))
        self.instances = list(known)
        random.shuffle(self.instances)

    def problem(self, number: int) -> Problem:
        instance = self.instances[number % len(self.instances)]
        case = suite_of(instance).draw_case(instance, self.device, Random(f"{self._seed} {number}"))
        return Problem(number, instance, case)

    def problems(self, calls: int) -> list[Problem]:
        """The first that together make so many calls. The instances take turns."""
        problems: list[Problem] = []
        while calls > 0:
            problems.append(self.problem(len(problems)))
            calls -= problems[-1].case.runs
        return problems


class Runner:
    """It lives in a worker process, since a GPU's context does not outlast a fault."""

    def __init__(self, device: str) -> None:
        self._device = open_device(device)

    def load(self, instance: Instance) -> None:
        self._device.functions(instance)

    def check(self, problem: Problem) -> str:
        return suite_of(problem.instance).check(problem.instance, self._device, problem.case)


def _outcomes(problems: Sequence[Problem], worker: Worker, patience: float, stops_at_fault: bool) -> list[Outcome]:
    """Of one instance's problems."""
    outcomes = []
    for problem in problems:
        try:
            worker.call(_LOAD_SECONDS, "load", problem.instance)
        except Error as error:
            return [Outcome(problem, str(error))]
        try:
            outcomes.append(Outcome(problem, worker.call(patience, "check", problem)))
        except Error as error:
            outcomes.append(Outcome(problem, str(error)))
            if stops_at_fault and isinstance(error, DeviceError):
                break
    return outcomes


def run(
    problems: Sequence[Problem],
    device: Device,
    jobs: int,
    patience: float = CHECK_SECONDS,
    stops_at_fault: bool = False,
) -> Generator[Outcome, None, None]:
    """In no fixed order. An instance that cannot be built fails once. Closing it ends the workers.

    With `stops_at_fault`, an instance that faults or hangs runs no more of its problems.
    """
    by_instance = defaultdict(list)
    for problem in problems:
        by_instance[problem.instance].append(problem)
    idle: SimpleQueue[Worker] = SimpleQueue()

    def work(share: Sequence[Problem]) -> list[Outcome]:
        worker = idle.get()
        try:
            return _outcomes(share, worker, patience, stops_at_fault)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for _ in range(jobs):
            idle.put(stack.enter_context(closing(Worker(Runner, device.name))))
        for future in as_completed([pool.submit(work, share) for share in by_instance.values()]):
            yield from future.result()
