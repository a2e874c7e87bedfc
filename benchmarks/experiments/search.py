"""Hyperparameter search: candidate settings x tasks x seeds, in parallel and resumable."""

import itertools
import math
import queue
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple, Self

from benchmarks.experiments.suite import EVAL_INTERVAL_FRACTION
from benchmarks.harness import BenchmarkError, Harness, Json, MissingResultError
from benchmarks.libraries import measure_curve
from benchmarks.tables import Rows
from benchmarks.tasks.suite import HELD_OUT_TASKS, TASKS, expand_task_names

FAILURE_PENALTY = 2
"""A run that misses its target scores this multiple of its timeout and of its step budget."""
REGRESSION_TOLERANCE = 0.1


class Trial(NamedTuple):
    """One training run of a study."""

    candidate: str
    task_name: str
    seed: int


type Curves = dict[Trial, list[dict]]


@dataclass(frozen=True, kw_only=True)
class Study:
    """A search, as read from a TOML file with these keys.

    Attributes:
        candidates: Keyword arguments of `train_tandem` by name: `algorithm`, `preset` and
            settings. A `grid` table of lists expands to one candidate per combination.
        tasks: Names of tasks or task sets. Held-out tasks are rejected.
        seeds: Training seeds. The suite reports seeds 1 to 5, so a search should use others.
        timeout_seconds: CPU time limit of a run.
        stop_at_target: If false, a run continues to its timeout or its task's step budget.
    """

    candidates: dict[str, dict[str, Json]]
    tasks: list[str]
    seeds: list[int]
    timeout_seconds: float
    stop_at_target: bool = True

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the study at `path`, and expand its grids and task sets."""
        try:
            study = cls(**tomllib.loads(path.read_text()))
            task_names = expand_task_names(study.tasks)
        except (OSError, TypeError, ValueError) as error:
            raise BenchmarkError(f"Invalid study {path}: {error}") from None
        if held_out := [name for name in task_names if name in HELD_OUT_TASKS]:
            raise BenchmarkError(f"tasks must not include held-out tasks, but has {held_out}.")
        candidates = {}
        for name, settings in study.candidates.items():
            grid = settings.pop("grid", {})
            for values in itertools.product(*grid.values()):
                point = dict(zip(grid, values, strict=True))
                suffixes = (f"{key}={value}".replace(" ", "") for key, value in point.items())
                candidates[",".join([name, *suffixes])] = settings | point
        return cls(**vars(study) | {"candidates": candidates, "tasks": task_names})

    def list_trials(self) -> list[Trial]:
        """Return the trials seed by seed, so that an interrupted study is still balanced."""
        product = itertools.product(self.seeds, self.tasks, self.candidates)
        return [Trial(candidate, task_name, seed) for seed, task_name, candidate in product]


def _load_or_run_trial(harness: Harness, study: Study, trial: Trial) -> list[dict]:
    task = TASKS[trial.task_name]
    options = {
        "settings": study.candidates[trial.candidate],
        "step_limit": task.step_budget,
        "timeout_seconds": study.timeout_seconds,
        "target": task.target if study.stop_at_target else None,
    }

    def run_trial() -> Json:
        arguments = "tandem", trial.task_name, trial.seed
        return {"options": options} | harness.call_function(
            measure_curve, *arguments, interval_fraction=EVAL_INTERVAL_FRACTION, **options
        )

    name = f"{trial.candidate}/{trial.task_name}_{trial.seed}"
    result = harness.load_or_compute(name, run_trial)
    if result["options"] != options:
        raise BenchmarkError(
            f"The stored result {name} has the options {result['options']}, not {options}. "
            "Rename the candidate or delete its results."
        )
    return result["points"]


def run_study(
    harness: Harness, study: Study, time_limit_seconds: float = math.inf
) -> tuple[Curves, int]:
    """Run the missing trials, one on each of `harness.cores`.

    Args:
        harness: Stores one result per trial.
        study: The trials to run.
        time_limit_seconds: Wall time after which no further trial starts.

    Returns:
        The curves of the finished trials, and the number of trials that raised an error.
    """
    deadline = time.monotonic() + time_limit_seconds
    curves: Curves = {}
    failed_trials = []
    idle_cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in harness.cores:
        idle_cores.put(core)

    def run_on_idle_core(trial: Trial) -> None:
        core = idle_cores.get()
        mode = harness.mode if time.monotonic() < deadline else "read"
        try:
            pinned_harness = harness.with_options(cores=(core,), mode=mode)
            curves[trial] = _load_or_run_trial(pinned_harness, study, trial)
        except MissingResultError:
            pass
        except BenchmarkError as error:
            print(f"{trial} failed: {error}", file=sys.stderr)
            failed_trials.append(trial)
        finally:
            idle_cores.put(core)

    with ThreadPoolExecutor(len(harness.cores)) as executor:
        list(executor.map(run_on_idle_core, study.list_trials()))
    return curves, len(failed_trials)


def _find_first_success(trial: Trial, points: list[dict]) -> dict | None:
    target = TASKS[trial.task_name].target
    return next((point for point in points if point["return"] >= target), None)


def _has_regressed(points: list[dict]) -> bool:
    best_return = max(point["return"] for point in points)
    return points[-1]["return"] < best_return - REGRESSION_TOLERANCE * abs(best_return)


def tabulate_scores(study: Study, curves: Curves) -> Rows:
    """Geometric means to the target, over the tasks and seeds that every candidate finished."""
    yield ["Candidate", "Solved", "CPU seconds", "Steps", "Last return over 10% below the best"]
    common_runs = [
        (task_name, seed)
        for task_name, seed in itertools.product(study.tasks, study.seeds)
        if all(Trial(candidate, task_name, seed) in curves for candidate in study.candidates)
    ]
    scored_rows = []
    for candidate in study.candidates if common_runs else ():
        trials = [Trial(candidate, *run) for run in common_runs]
        successes = [_find_first_success(trial, curves[trial]) for trial in trials]
        costs = [
            success
            or {
                "seconds": FAILURE_PENALTY * study.timeout_seconds,
                "steps": FAILURE_PENALTY * TASKS[trial.task_name].step_budget,
            }
            for trial, success in zip(trials, successes, strict=True)
        ]
        seconds = geometric_mean(cost["seconds"] for cost in costs)
        row = [
            candidate,
            f"{sum(map(bool, successes))}/{len(trials)}",
            f"{seconds:.1f}",
            f"{geometric_mean(cost['steps'] for cost in costs):,.0f}",
            str(sum(not curves[trial] or _has_regressed(curves[trial]) for trial in trials)),
        ]
        scored_rows.append((seconds, row))
    yield from (row for _, row in sorted(scored_rows))


def tabulate_trials(study: Study, curves: Curves) -> Rows:
    """CPU seconds to the target by seed (`-` if missed), with the last return in parentheses."""
    yield ["Task", "Candidate", *(f"Seed {seed}" for seed in study.seeds)]

    def format_trial(trial: Trial) -> str:
        if not curves.get(trial):
            return "diverged" if trial in curves else ""
        success = _find_first_success(trial, curves[trial])
        seconds = f"{success['seconds']:.1f}" if success else "-"
        return f"{seconds} ({curves[trial][-1]['return']:,.4g})"

    for task_name, candidate in itertools.product(study.tasks, study.candidates):
        yield [
            task_name,
            candidate,
            *(format_trial(Trial(candidate, task_name, seed)) for seed in study.seeds),
        ]
