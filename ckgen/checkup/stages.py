"""Builds, verifies, times and soaks, each until its part of the budget is spent."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from random import Random
from typing import NamedTuple

from ckgen.checkup.budget import finishes_by
from ckgen.checkup.findings import Findings
from ckgen.checkup.shapes import Row, rows_for
from ckgen.checkup.timings import time_rows
from ckgen.compile.cache import Entry
from ckgen.compile.process import in_parallel
from ckgen.errors import BuildError
from ckgen.runtime.device import Device
from ckgen.spec.instance import Instance
from ckgen.verify import soak
from ckgen.verify.suite import suite_of

# The share of the budget by which each stage must end. What one leaves goes to the next.
DEADLINES = {"build": 0.35, "verify": 0.6, "time": 0.85, "soak": 1}
GPU_PATIENCE_SECONDS = 45  # for one case, after which its kernel is taken to hang


class Settings(NamedTuple):
    budget: int  # seconds
    jobs: int  # processes that check
    soak_calls: int
    unshipped: int


class Checkup:
    def __init__(self, shipped: Sequence[Instance], device: Device, settings: Settings, findings: Findings) -> None:
        self._shipped, self._device, self._settings, self._findings = shipped, device, settings, findings
        self._binaries: dict[Instance, Entry] = {}
        for stage in DEADLINES:
            ran_on = "compiled only" if stage == "build" else str(device)
            findings.stages[stage] = {"state": "not started", "ran_on": ran_on, "planned": 0, "done": 0}
        findings.stages["verify"]["passed"] = []
        findings.stages["soak"]["calls"] = 0
        if device.is_emulated:
            findings.stages["time"] |= {"state": "left out: an emulator's times are no speeds", "ran_on": None}

    @cached_property
    def _soak(self) -> soak.Soak:
        return soak.Soak(self._shipped, self._device, 0, self._settings.unshipped)

    @cached_property
    def _rows(self) -> list[Row]:
        return [] if self._device.is_emulated else list(rows_for(self._device, self._shipped))

    def _verify_command(self, instance: Instance) -> str:
        return f"ckgen verify --match {instance.name} --device {self._device.name}"

    def _soak_command(self, number: int) -> str:
        return f"ckgen soak --device {self._device.name} --unshipped {self._settings.unshipped} --problem {number}"

    def _build_each(self, instances: Sequence[Instance], command: Callable[[Instance], str]) -> None:
        def attempt(instance: Instance) -> Entry | str:
            try:
                return self._device.build(instance)
            except BuildError as error:
                return str(error)

        self._findings.stages["build"]["planned"] += len(instances)
        with closing(in_parallel(attempt, instances)) as outcomes:  # type: ignore[type-var]
            for instance, outcome in zip(instances, outcomes, strict=True):
                if isinstance(outcome, str):
                    self._findings.fail("build", instance, None, outcome, command(instance))
                else:
                    self._binaries[instance] = outcome
                self._findings.count("build")

    def _build(self) -> None:
        """What is to be timed comes first. The rest is shuffled, so that a part of it is a fair sample."""
        # A quantised shape may derive its instances, which `ckgen verify` does not know by name.
        commands = {plan.instance: row.command() for row in self._rows for plan in row.plans}
        commands |= {each: self._verify_command(each) for each in Random(0).sample(self._shipped, len(self._shipped))}
        self._build_each(list(commands), commands.__getitem__)
        drawn = self._soak.instances
        unshipped = [instance for instance in drawn if instance not in self._shipped]
        self._build_each(unshipped, lambda instance: self._soak_command(drawn.index(instance)))

    def _is_usable(self, instance: Instance) -> bool:
        return instance in self._binaries and instance not in self._findings.failed

    def _check(
        self,
        stage: str,
        problems: Sequence[soak.Problem],
        command: Callable[[soak.Problem], str],
        on_done: Callable[[soak.Problem], None],
    ) -> None:
        usable = [problem for problem in problems if self._is_usable(problem.instance)]
        patience = soak.CHECK_SECONDS if self._device.is_emulated else GPU_PATIENCE_SECONDS
        with closing(soak.run(usable, self._device, self._settings.jobs, patience, stops_at_fault=True)) as outcomes:
            for problem, failure in outcomes:
                if failure:
                    self._findings.fail(stage, problem.instance, str(problem.case), failure, command(problem))
                on_done(problem)

    def _verify(self) -> None:
        findings, stage = self._findings, self._findings.stages["verify"]
        stage["planned"], shipped = len(self._shipped), set(self._shipped)
        problems = [
            soak.Problem(number, instance, case)
            for instance in self._binaries
            if instance in shipped
            for number, case in enumerate(suite_of(instance).cases(instance, self._device))
        ]
        undecided = Counter(problem.instance for problem in problems)  # the cases that an instance must still pass

        def on_done(problem: soak.Problem) -> None:
            instance = problem.instance
            if not undecided[instance]:
                return
            undecided[instance] = 0 if instance in findings.failed else undecided[instance] - 1
            if not undecided[instance]:
                stage["passed"] += [instance.name] * (instance not in findings.failed)
                findings.count("verify")

        self._check("verify", problems, lambda problem: self._verify_command(problem.instance), on_done)

    def _time(self) -> None:
        self._findings.stages["time"]["planned"] = len(self._rows)
        time_rows(self._rows, self._device, self._binaries, self._findings)

    def _run_soak(self) -> None:
        problems, stage = self._soak.problems(self._settings.soak_calls), self._findings.stages["soak"]
        stage["planned"] = len(problems)

        def on_done(problem: soak.Problem) -> None:
            stage["calls"] += problem.case.runs
            self._findings.count("soak")

        self._check("soak", problems, lambda problem: self._soak_command(problem.number), on_done)

    def run(self, on_stage: Callable[[str], None]) -> None:
        """However it ends, the file holds all that was found."""
        findings = self._findings
        work = {"build": self._build, "verify": self._verify, "time": self._time, "soak": self._run_soak}
        for name, share in DEADLINES.items():
            if (stage := findings.stages[name])["state"] != "not started":
                continue
            stage["state"], ending = "running", "interrupted"
            try:
                findings.save()
                on_stage(name)
                is_done = finishes_by(findings.start + share * self._settings.budget, work[name])
                ending = "finished" if is_done else "out of time"
            finally:
                stage["state"] = ending
                findings.save()
