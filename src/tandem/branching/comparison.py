"""Compares the learned rule with SCIP's own rules on the same instances."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tandem import storage
from tandem.branching.formats.translation import Sense
from tandem.branching.rule import RULE_NAMES, RuleName, RuleSource, load
from tandem.branching.solver.instances import InstancePath, InstancePaths, list_instance_files
from tandem.branching.solver.pool import SolverPool, SolverTask, WorkerCount
from tandem.branching.solver.solving import Result, solve_file
from tandem.settings import Positive, validate_value
from tandem.storage.comparison_file import ComparisonFile, RuleSummary

type InstanceResults = Mapping[RuleName, Result]


@dataclass(frozen=True)
class RuleStatistics:
    """One rule's results, aggregated over the instances."""

    seconds: float
    """The shifted geometric mean over all instances. An unsolved one counts with its run time."""
    nodes: float
    """The same mean over the instances that every rule solved, or over all if there are none."""
    solved: int
    wins: int
    """The number of instances that this rule solved fastest."""


@dataclass(frozen=True)
class Comparison:
    """The results of all four rules on the same instances."""

    chosen: RuleName
    """The rule that the policy solves with by default."""
    rules: dict[RuleName, RuleStatistics]
    results: dict[str, InstanceResults]
    """Keyed by file path."""

    def save(self, path: Path) -> None:
        """Write the JSON file `path`, which `tandem.report` reads."""
        summaries = {}
        for name, statistics in self.rules.items():
            results = [instance_results[name] for instance_results in self.results.values()]
            solve_seconds = [result.seconds for result in results if result.solved]
            summaries[str(name)] = RuleSummary(
                statistics.seconds, statistics.nodes, statistics.wins, solve_seconds
            )
        ComparisonFile(len(self.results), summaries).write_file(path)


def compute_shifted_geometric_mean(values: Iterable[float]) -> float:
    """Return the geometric mean of `values` with a shift of 1, which damps values near 0."""
    return float(np.expm1(np.log1p(list(values)).mean()))


def compute_rule_statistics(instances: Sequence[InstanceResults]) -> dict[RuleName, RuleStatistics]:
    """Aggregate the results of `instances`, each of which has a result for every rule."""
    solved_results = [[r for r in results.values() if r.solved] for results in instances]
    solved_by_all = [results for results in instances if all(r.solved for r in results.values())]
    winners = [min(results, key=lambda r: r.seconds).rule for results in solved_results if results]
    return {
        name: RuleStatistics(
            seconds=compute_shifted_geometric_mean(results[name].seconds for results in instances),
            nodes=compute_shifted_geometric_mean(
                results[name].nodes for results in solved_by_all or instances
            ),
            solved=sum(results[name].solved for results in instances),
            wins=winners.count(name),
        )
        for name in RULE_NAMES
    }


def compare(
    instances: InstancePaths,
    policy: RuleSource,
    *,
    time_limit: float = 3600,
    workers: WorkerCount = "auto",
    ray: str | None = None,
    out: InstancePath | None = None,
    progress: bool = False,
    sense: Sense | None = None,
) -> Comparison:
    """Solve each instance with the network, `relpscost`, `pscost` and stock SCIP, on one core each.

    Args:
        instances: A directory of MPS or LP files, or a list of files and directories.
        policy: A run directory, a policy file or a loaded rule.
        time_limit: The limit of each solve, in seconds.
        workers: The number of concurrent solves, or "auto" for one per core.
        ray: The address of a Ray cluster to solve on.
        out: A JSON file to write for `tandem.report`.
        progress: Print each solve's result to standard error.
        sense: "min" or "max" overrides the objective sense of every file.
    """
    files, rule = list(dict.fromkeys(list_instance_files(instances))), load(policy)
    time_limit = validate_value("time_limit", time_limit, Positive)
    sense = validate_value("sense", sense, Sense | None)
    output_file = None if out is None else storage.prepare_output_file(out, ".json")
    solve_with = partial(solve_file, weights=rule.weights, time_limit=time_limit, sense=sense)
    tasks = [SolverTask(partial(solve_with, rule_name=n), f) for f in files for n in RULE_NAMES]
    results: dict[str, dict[RuleName, Result]] = {str(file): {} for file in files}
    with SolverPool(validate_value("workers", workers, WorkerCount), ray) as pool:
        pool.validate_files(files, sense)
        for finished_count, (task, result) in enumerate(pool.run_tasks(tasks), start=1):
            results[str(task.file)][result.rule] = result
            if progress:
                print(
                    f"{finished_count}/{len(tasks)}  {task.file.name}  {result.rule}: "
                    f"{result.status}, {result.seconds:.2f} s, {result.nodes:,} nodes",
                    file=sys.stderr,
                )
    statistics = compute_rule_statistics(list(results.values()))
    comparison = Comparison(rule.chosen, statistics, dict(results))
    if output_file:
        comparison.save(output_file)
    return comparison
