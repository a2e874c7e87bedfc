"""Partitions runs into tasks, and the runs of a task into groups of seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tandem.envs.identity import find_difference
from tandem.reporting.reading import DataSource, RunRecord
from tandem.reporting.statistics import IntervalEstimate, bootstrap_interquartile_mean
from tandem.settings import JsonObject

SCORE_METRICS = "eval_return", "train_return", "nodes"
"""A task is scored by the first of these that one of its runs recorded."""
MAX_SETTINGS_IN_LABEL = 3


@dataclass
class SeedGroup:
    """The runs of one experiment: equal task, settings and data."""

    settings: JsonObject
    runs: list[RunRecord]
    """One run for each seed: the longest, if there are several."""
    duplicates: list[RunRecord]
    """The other runs of these seeds. They are not independent samples, so statistics omit them."""
    scores: list[float]
    """The latest score of each of `runs` that has one."""
    estimate: IntervalEstimate | None
    label: str = ""
    colour: str | None = None
    """None if the charts omit the group, because there are more groups than colours."""


@dataclass
class TaskRuns:
    """The runs on one environment or one set of instances."""

    label: str
    metrics: list[str]
    score_metric: str
    """Empty if no run has a score."""
    groups: list[SeedGroup] = field(default_factory=list)
    """Sorted from the best score to the worst."""


def group_runs(runs: Sequence[RunRecord]) -> list[TaskRuns]:
    """Return the tasks of `runs`, in order of first appearance."""
    task_labels = _label_sources({run.name: run.task for run in runs})
    runs_by_task = group_by(runs, lambda run: task_labels[run.name])
    return [_build_task(label, task_runs) for label, task_runs in runs_by_task.items()]


def group_by[T, K: Hashable](items: Iterable[T], get_key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return `items` partitioned by `get_key`, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return dict(groups)


def find_differing_settings(groups: Sequence[SeedGroup]) -> list[str]:
    """Return the names of the settings whose values are not equal in all `groups`."""
    names = dict.fromkeys(name for group in groups for name in group.settings)
    return [name for name in names if len({repr(group.settings.get(name)) for group in groups}) > 1]


def format_setting(value: object) -> str:
    """Return `value` as the report shows it, with the long floats of a search abbreviated."""
    if isinstance(value, float) and len(repr(value)) > 12:
        return f"{value:.5g}"
    return "none" if value is None else str(value)


def _label_sources(sources: Mapping[str, DataSource]) -> dict[str, str]:
    """Return a label for each run name, such that equal labels mean equal `sources`."""
    partitions: list[list[str]] = []
    for run_name, source in sources.items():
        if source.identity is None:
            continue
        for partition in partitions:
            if not find_difference(sources[partition[0]].identity, source.identity):
                partition.append(run_name)
                break
        else:
            partitions.append([run_name])
    # A format-1 run has only a label. It joins a partition unless several have that label.
    unidentified_names = [name for name, source in sources.items() if source.identity is None]
    for label, run_names in group_by(unidentified_names, lambda name: sources[name].label).items():
        matches = [names for names in partitions if label in (sources[n].label for n in names)]
        if len(matches) == 1:
            matches[0].extend(run_names)
        else:
            partitions.append(run_names)
    label_counts = Counter(sources[partition[0]].label for partition in partitions)
    labels: dict[str, str] = {}
    for partition in partitions:
        label = sources[partition[0]].label
        suffix = f" (as in {partition[0]})" if label_counts[label] > 1 else ""
        labels |= dict.fromkeys(partition, label + suffix)
    return labels


def _build_task(label: str, runs: list[RunRecord]) -> TaskRuns:
    metrics = list(dict.fromkeys(metric for run in runs for row in run.rows for metric in row))
    task = TaskRuns(label, metrics, next((name for name in SCORE_METRICS if name in metrics), ""))
    settings = {run.name: dict(run.settings) for run in runs}
    for key in dict.fromkeys(key for run in runs for key in run.sources):
        sources = {run.name: run.sources[key] for run in runs if key in run.sources}
        for run_name, source_label in _label_sources(sources).items():
            settings[run_name][key] = source_label
    for members in group_by(runs, lambda run: repr(sorted(settings[run.name].items()))).values():
        task.groups.append(_build_group(settings[members[0].name], members, task.score_metric))
    for groups in group_by(task.groups, lambda group: group.settings["algorithm"]).values():
        _label_groups(groups)
    sign = 1 if task.score_metric == "nodes" else -1
    task.groups.sort(
        key=lambda group: sign * group.estimate.value if group.estimate else float("inf")
    )
    return task


def _build_group(settings: JsonObject, members: list[RunRecord], score_metric: str) -> SeedGroup:
    runs, duplicates = [], []
    for seed_runs in group_by(members, lambda run: run.seed).values():
        longest_run, *other_runs = sorted(
            seed_runs, key=lambda run: (run.get_latest_value(score_metric) is None, -run.steps)
        )
        runs.append(longest_run)
        duplicates += other_runs
    scores = [score for run in runs if (score := run.get_latest_value(score_metric)) is not None]
    estimate = bootstrap_interquartile_mean([scores]) if scores else None
    return SeedGroup(settings, runs, duplicates, scores, estimate)


def _label_groups(groups: list[SeedGroup]) -> None:
    """Label the `groups` of one algorithm by the settings that distinguish them."""
    names = find_differing_settings(groups)
    for group in groups:
        parts = [f"{name}={format_setting(group.settings.get(name))}" for name in names]
        if len(parts) > MAX_SETTINGS_IN_LABEL:
            parts = [group.runs[0].name]
        group.label = " ".join([group.settings["algorithm"], *parts])
