"""CPU time to each target of the task suite, for tandem's SAC and its peers."""

from contextlib import suppress

from benchmarks.harness import Harness, MissingResultError
from benchmarks.tables import SEEDS, Rows
from benchmarks.tasks.suite import HELD_OUT_TASKS, TASK_SETS, TASKS

TIMEOUT_SECONDS = 300
EVAL_INTERVAL_FRACTION = 0.1
SEED_COUNTS = {"tandem": 5, "rltools": 2, "sbx-like-tandem": 2, "sbx": 1}


def load_or_measure_runs(harness: Harness, library: str, task_name: str) -> list[dict]:
    """Return the last point of each seed's curve. In `read` mode, omit the missing seeds."""
    if library == "sbx" and task_name not in HELD_OUT_TASKS:
        return []
    last_points = []
    for seed in SEEDS[: SEED_COUNTS[library]]:
        with suppress(MissingResultError):
            points = harness.load_or_measure_curve(
                "suite",
                library,
                task_name,
                seed,
                target=TASKS[task_name].target,
                timeout_seconds=TIMEOUT_SECONDS,
                interval_fraction=EVAL_INTERVAL_FRACTION,
            )
            last_points.append(points[-1])
    return last_points


def tabulate_suite_targets(harness: Harness) -> Rows:
    """The suite's tasks and their targets."""
    yield ["Set", "Task", "Target", "Derivation"]
    for set_name, tasks in TASK_SETS.items():
        for task_name, task in tasks.items():
            yield [set_name, task_name, f"{task.target:,}", task.target_source]


def tabulate_suite(harness: Harness, task_names: list[str], libraries: list[str]) -> Rows:
    """CPU seconds to the target by seed. A run that timed out shows its last return."""
    yield ["Task", "Target", *libraries]
    for task_name in task_names:
        target = TASKS[task_name].target
        cells = [
            "; ".join(
                f"{point['seconds']:.1f}"
                if point["return"] >= target
                else f">{point['seconds']:.0f} ({point['return']:,.1f})"
                for point in load_or_measure_runs(harness, library, task_name)
            )
            for library in libraries
        ]
        if any(cells):
            yield [task_name, f"{target:,}", *cells]


TABLES = (tabulate_suite_targets,)
