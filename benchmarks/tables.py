"""Markdown tables, and the two comparisons that every algorithm has: throughput, time to target."""

from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.harness import Harness, MissingResultError

type Rows = Iterator[list[str]]
"""A table's header, followed by its rows."""

SEEDS = 1, 2, 3, 4, 5
TIME_TO_TARGET_HEADER = [
    *("Task", "Library", "Seconds by seed", "Median seconds", "Median steps", "tandem's speedup")
]


class RunBudget(NamedTuple):
    """The runs of one library in a time-to-target comparison."""

    seed_count: int
    timeout_seconds: int


def format_table(table: Iterable[list[str]]) -> str:
    """Format a header and rows as a Markdown table."""
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def format_values(values: Iterable[float], digits: int = 0) -> str:
    """Format one value per run as a table cell, with `digits` decimal places."""
    return "; ".join(f"{value:,.{digits}f}" for value in values)


def compare_throughput(harness: Harness, libraries: list[str], interval: int, steps: int) -> Rows:
    """Steps per second on HalfCheetah-v5 and two cores, from step `interval` to `steps`.

    Speedups are those of `libraries[0]`. In `read` mode, other libraries may be missing.
    """
    harness = harness.with_options(core_count=2)
    options = {"step_limit": steps, "interval": interval, "evaluate": False}
    rates: dict[str, list[float]] = {}
    for seed in SEEDS[:3]:  # Interleaved, so that a period of high load affects every library.
        for library in libraries:
            try:
                first, *_, last = harness.load_or_measure_curve(
                    "throughput", library, "HalfCheetah-v5", seed, **options
                )
            except MissingResultError:
                if library == libraries[0]:
                    raise
                continue
            rate = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
            rates.setdefault(library, []).append(rate)
    yield ["Library", "Steps per second by seed", "Median", "tandem's speedup"]
    for library, values in rates.items():
        speedup = median(rates[libraries[0]]) / median(values)
        yield [library, format_values(values), f"{median(values):,.0f}", f"{speedup:.2f}x"]


def compare_time_to_target(
    harness: Harness, env_id: str, target: int, budgets: dict[str, RunBudget], interval: int = 5000
) -> Rows:
    """Rows under `TIME_TO_TARGET_HEADER`. Speedups are those of the first library of `budgets`."""
    reference_seconds = None
    for library, (seed_count, timeout_seconds) in budgets.items():
        options = {"target": target, "timeout_seconds": timeout_seconds, "interval": interval}
        last_points = [
            harness.load_or_measure_curve("time-to-target", library, env_id, seed, **options)[-1]
            for seed in SEEDS[:seed_count]
        ]
        prefixes = ["" if point["return"] >= target else ">" for point in last_points]
        median_prefix = ">" if 2 * prefixes.count(">") > len(prefixes) else ""
        seconds = median(point["seconds"] for point in last_points)
        reference_seconds = reference_seconds or seconds
        digits = int(seconds < 10)
        yield [
            f"{env_id} to {target:,}",
            library,
            "; ".join(
                f"{prefix}{point['seconds']:,.{digits}f}"
                for prefix, point in zip(prefixes, last_points, strict=True)
            ),
            f"{median_prefix}{seconds:,.{digits}f}",
            f"{median_prefix}{median(point['steps'] for point in last_points):,.0f}",
            f"{median_prefix}{seconds / reference_seconds:.1f}x",
        ]
