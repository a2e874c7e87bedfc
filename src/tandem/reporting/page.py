"""Renders the report's sections and its HTML page."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tandem import algorithms
from tandem.errors import require_extra
from tandem.reporting.grouping import (
    SeedGroup,
    TaskRuns,
    find_differing_settings,
    format_setting,
    group_by,
    group_runs,
)
from tandem.reporting.reading import RunRecord
from tandem.reporting.statistics import (
    IntervalEstimate,
    MeanCurve,
    bootstrap_interquartile_mean,
    compute_mean_curve,
)
from tandem.storage.comparison_file import ComparisonFile, RuleSummary

with require_extra("report"):
    import jinja2

    from tandem.reporting import charts

COUNTER_METRICS = {"steps", "seconds", "episodes", "updates", "solves"}
"""These get no chart of their own."""


class _TaskSection(NamedTuple):
    task: TaskRuns
    differing_settings: list[str]
    score_charts: dict[str, str]
    """By the metric on the horizontal axis."""
    interval_chart: str | None
    metric_charts: dict[str, str]


class _AggregateSection(NamedTuple):
    task_count: int
    rows: list[tuple[str, str, IntervalEstimate]]
    """The colour, the label and the normalised score of each group."""
    chart: str


class _ComparisonSection(NamedTuple):
    name: str
    instance_count: int
    rows: list[tuple[str, str, RuleSummary]]
    """The colour, the name and the summary of each rule."""
    chart: str


def render_page(runs: Sequence[RunRecord], comparison_files: Mapping[str, Path]) -> str:
    """Return the HTML page for `runs` and for `comparison_files`, which are keyed by name."""
    tasks = group_runs(runs)
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        run_count=len(runs),
        task_sections=list(map(_build_task_section, tasks)),
        aggregate=_build_aggregate_section(tasks),
        comparisons=[_build_comparison_section(*item) for item in comparison_files.items()],
        format_number=_format_number,
        format_setting=format_setting,
    )


def _build_task_section(task: TaskRuns) -> _TaskSection:
    groups = dict(zip(charts.COLOURS, task.groups, strict=False))
    for colour, group in groups.items():
        group.colour = colour

    def compute_curves(metric: str, x_metric: str) -> dict[str, MeanCurve]:
        curves = {
            colour: compute_mean_curve([run.get_series(metric, x_metric) for run in group.runs])
            for colour, group in groups.items()
        }
        return {colour: curve for colour, curve in curves.items() if curve}

    estimates = {colour: group.estimate for colour, group in groups.items() if group.estimate}
    return _TaskSection(
        task,
        find_differing_settings(task.groups),
        {
            x_metric: charts.plot_curves(compute_curves(task.score_metric, x_metric), x_metric)
            for x_metric in ("steps", "seconds")
            if task.score_metric
        },
        charts.plot_intervals(estimates, "interquartile mean") if len(estimates) > 1 else None,
        {
            metric: charts.plot_curves(
                compute_curves(metric, "steps"), "steps", charts.SMALL_SIZE_INCHES
            )
            for metric in task.metrics
            if metric not in {*COUNTER_METRICS, task.score_metric}
        },
    )


def _build_aggregate_section(tasks: Sequence[TaskRuns]) -> _AggregateSection | None:
    """Compare the groups that all tasks share, on scores normalised to [0, 1] for each task."""
    task_groups = [
        _index_by_configuration(task.groups)
        for task in tasks
        if task.score_metric.endswith("return")
    ]
    if len(task_groups) < 2:
        return None
    shared_keys = [key for key in task_groups[0] if all(key in groups for groups in task_groups)]
    if len(shared_keys) < 2:
        return None
    normalised_scores: dict[str, list[list[float]]] = {key: [] for key in shared_keys}
    for groups in task_groups:
        all_scores = np.hstack([groups[key].scores for key in shared_keys])
        for key in shared_keys:
            scores = (np.array(groups[key].scores) - all_scores.min()) / (np.ptp(all_scores) or 1)
            normalised_scores[key].append(scores.tolist())
    estimates = {key: bootstrap_interquartile_mean(normalised_scores[key]) for key in shared_keys}
    ranked_keys = sorted(shared_keys, key=estimates.__getitem__, reverse=True)
    rows = [
        (colour, task_groups[0][key].label, estimates[key])
        for colour, key in zip(charts.COLOURS, ranked_keys, strict=False)
    ]
    chart = charts.plot_intervals(
        {colour: estimate for colour, _, estimate in rows}, "normalised score"
    )
    return _AggregateSection(len(task_groups), rows, chart)


def _index_by_configuration(groups: Sequence[SeedGroup]) -> dict[str, SeedGroup]:
    """Key the scored `groups` of a task so that corresponding groups of other tasks match.

    A setting whose default is "auto" depends on the task, so it is part of the key only where
    no other setting distinguishes two groups.
    """

    def format_fixed_settings(group: SeedGroup) -> str:
        name, defaults = group.settings["algorithm"], {}
        if name in algorithms.NAMES:
            defaults = algorithms.get_algorithm_class(name).get_defaults()
        items = sorted(group.settings.items())
        return repr([(key, value) for key, value in items if defaults.get(key) != "auto"])

    partitions = group_by((group for group in groups if group.scores), format_fixed_settings)
    return {
        key + repr([group.settings.get(name) for name in find_differing_settings(partition)]): group
        for key, partition in partitions.items()
        for group in partition
    }


def _build_comparison_section(name: str, file: Path) -> _ComparisonSection:
    comparison = ComparisonFile.read_file(file)
    rows = [
        (colour, *item)
        for colour, item in zip(charts.COLOURS, comparison.rules.items(), strict=False)
    ]
    solve_seconds = {colour: summary.solve_seconds for colour, _, summary in rows}
    chart = charts.plot_solved_counts(solve_seconds, comparison.instances)
    return _ComparisonSection(name, comparison.instances, rows, chart)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
