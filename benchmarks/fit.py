"""Fits a cost model's constants to timings, and reports its regret: `python -m benchmarks.fit --help`.

A problem's regret is the time of the plan that the model picks, over that of the fastest plan that was timed. One
problem in four is held out of the fit.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, minimize

from benchmarks.fit_data import Constants, Timings, flattened, nested
from ckgen.hardware.cost_models import cost_model, cost_model_file
from ckgen.hardware.targets import target_named

TIMINGS = sorted(Path(__file__).with_name("results").glob("h100-plans-*.json.gz"))
_SHARED_ERROR_WEIGHT = 0.3  # an error that all of a problem's plans share changes no choice
_PRIOR_WEIGHT = 0.03  # keeps a constant that the timings say nothing of where it was
_TYPICAL_ERROR = 0.05
_SHARPNESS = 50  # a plan that costs 2% more has a third of the chance
_ERROR_WEIGHT, _DRIFT_WEIGHT = 0.1, 2e-4  # keep the costs near the times, which `explain` and the tuner rely on


def residuals(timings: Timings, constants: Constants) -> NDArray[np.float64]:
    """Plans far slower than their problem's best matter little, unless the model favours them."""
    costs = timings.costs(constants)
    errors = np.log(costs / timings.microseconds)
    weights = np.maximum(timings.least(timings.microseconds) / timings.microseconds, timings.least(costs) / costs) ** 2
    shared = timings.total(errors * weights) / timings.total(weights)
    return np.asarray(weights * (errors - (1 - _SHARED_ERROR_WEIGHT) * shared))


def _smooth_regret(timings: Timings, constants: Constants) -> float:
    """The mean logarithm of the regret, if a plan's chance to be picked fell steeply with its cost."""
    costs = timings.costs(constants)
    chances = (timings.least(costs) / costs) ** _SHARPNESS
    regrets = np.log(timings.microseconds / timings.least(timings.microseconds))
    error = np.abs(np.log(costs / timings.microseconds)).mean()
    return float((chances / timings.total(chances) * regrets).sum() / len(timings.problems) + _ERROR_WEIGHT * error)


def _constants_that_count(timings: Timings, constants: Constants) -> list[str]:
    costs = timings.costs(constants)
    return [name for name, value in constants.items() if (timings.costs(constants | {name: 2 * value}) != costs).any()]


def fitted(
    timings: Timings, start: Constants, steps: int = 40, starts_near: bool = False, only: Sequence[str] = ()
) -> Constants:
    """First to the times, and then to the choices. It moves logarithms, so a constant of zero stays zero."""
    names = [name for name in _constants_that_count(timings, start) if name in only or not only]
    if not names:
        return start

    def moved(logs: NDArray[np.float64]) -> Constants:
        return start | {name: start[name] * factor for name, factor in zip(names, np.exp(logs), strict=True)}

    by_times = least_squares(
        lambda logs: np.concatenate([residuals(timings, moved(logs)), _PRIOR_WEIGHT * logs]),
        np.zeros(len(names)),
        loss="soft_l1",
        f_scale=_TYPICAL_ERROR,
        max_nfev=1 if starts_near else steps,
    ).x
    by_choices = minimize(
        lambda logs: _smooth_regret(timings, moved(logs)) + _DRIFT_WEIGHT * np.square(logs - by_times).sum(),
        by_times,
        method="L-BFGS-B",
        options={"maxiter": steps, "eps": 1e-4},
    ).x
    return moved(by_choices)


def regret(timings: Timings, constants: Constants) -> str:
    regrets = timings.regrets(constants)
    mean, rare = np.exp(np.log(regrets).mean()), np.quantile(regrets, 0.95)
    return (
        f"{mean - 1:.2%} on average, {rare - 1:.0%} for one in 20, {regrets.max() - 1:.0%} at worst, of {len(regrets)}"
    )


def ablate(train: Timings, held_out: Timings, constants: Constants) -> None:
    """Takes each term out in turn, and lets the rest make up for it. Rates and factors cannot be zero."""
    for name in _constants_that_count(train, constants):
        if not name.endswith("per_cycle") and "slowdown" not in name:
            without = fitted(train, constants | {name: 0}, steps=6, starts_near=True)
            print(f"  without {name}: {regret(held_out, without)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit", description="Fit a cost model to timings.")
    parser.add_argument("timings", type=Path, nargs="*", default=TIMINGS, help="of fit_timings, or ckgen checkup")
    parser.add_argument("--target", type=target_named, default="sm90a")
    parser.add_argument("--specs", type=Path, nargs="*", default=[], help="candidates beside the shipped ones")
    parser.add_argument("--ablate", action="store_true", help="also fit with each constant at zero in turn")
    parser.add_argument("--write", action="store_true", help="fit, and replace the target's constants")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="move only these, such as tma.launch")
    arguments = parser.parse_args()

    everything = Timings.read(arguments.timings, arguments.target, arguments.specs)
    constants = flattened(cost_model(arguments.target))
    if unknown := set(arguments.only) - set(constants):
        parser.error(f"--only: the model has no {min(unknown)}. See {cost_model_file(arguments.target).name}.")
    for op in everything.operations:
        train, held_out = everything.split(op)
        print(f"{op}, held out, with today's constants: {regret(held_out, constants)}")
        if arguments.write:
            constants = fitted(train, constants, only=arguments.only)
            print(f"{op}, fitted on: {regret(train, constants)}\n{op}, held out: {regret(held_out, constants)}")
        if arguments.ablate:
            ablate(train, held_out, constants)
    if arguments.write:
        source = f"Fitted by benchmarks/fit.py to {', '.join(path.name for path in arguments.timings)}."
        rounded = {name: float(f"{value:.3g}") for name, value in constants.items()}
        text = json.dumps({"source": source, **nested(rounded)}, indent=2)
        cost_model_file(arguments.target).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
