"""Selects the network or one of SCIP's rules, by solve time on held-out instances."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from tandem.branching.comparison import Comparison, compute_rule_statistics
from tandem.branching.formats.translation import Sense
from tandem.branching.model.network import NetworkWeights
from tandem.branching.rule import RULE_NAMES, RuleName
from tandem.branching.solver.pool import SolverPool, SolverTask
from tandem.branching.solver.solving import Result, solve_file

MIN_SPEEDUP = 1.03
"""A smaller speed-up of the network is measurement noise."""

ResultsByDigest = dict[str, dict[RuleName, Result]]


class RuleSelector:
    """Solves held-out instances with every rule.

    Args:
        held_out_files: The instances, keyed by digest.
        results: Results from earlier calls.
        sense: Overrides the objective sense of the files, unless it is None.
    """

    def __init__(
        self,
        held_out_files: Mapping[str, Path],
        results: ResultsByDigest,
        sense: Sense | None = None,
    ):
        self._files, self._sense = held_out_files, sense
        self.results = {digest: dict(results.get(digest, {})) for digest in held_out_files}

    def discard_stale_results(self) -> None:
        """Before further training, discard the network's results and all unsolved ones."""
        for results in self.results.values():
            for name, result in list(results.items()):
                if name == "learned" or not result.solved:
                    del results[name]

    def run_solves(
        self,
        pool: SolverPool,
        weights: NetworkWeights,
        budget_seconds: float,
        get_remaining_seconds: Callable[[], float],
    ) -> Iterator[None]:
        """Run the missing solves in `pool`, and yield at each poll.

        Args:
            pool: The workers.
            weights: The network.
            budget_seconds: The total time for selection, in which one instance always fits.
            get_remaining_seconds: Returns the unused time.
        """
        time_limit = budget_seconds / math.ceil(len(RULE_NAMES) / pool.size)
        digest_by_file = {file: digest for digest, file in self._files.items()}
        solve_with = partial(solve_file, weights=weights, sense=self._sense)
        tasks = (
            SolverTask(partial(solve_with, rule_name=name, time_limit=min(time_limit, seconds)), f)
            for f, digest in digest_by_file.items()
            for name in RULE_NAMES
            if name not in self.results[digest] and (seconds := get_remaining_seconds()) > 0
        )

        def store_result(task: SolverTask, result: Result) -> None:
            # A solve that the end of the budget truncated is no evidence about its rule.
            if result.solved or result.seconds >= 0.9 * time_limit:
                self.results[digest_by_file[task.file]][result.rule] = result

        return pool.poll_tasks(tasks, store_result, get_remaining_seconds)

    def build_comparison(self) -> Comparison:
        """Select a rule. It is "stock" until some solved instance has a result for every rule."""
        complete_results = {
            str(self._files[digest]): results
            for digest, results in self.results.items()
            if len(results) == len(RULE_NAMES) and any(r.solved for r in results.values())
        }
        if not complete_results:
            return Comparison("stock", {}, {})
        statistics = compute_rule_statistics(list(complete_results.values()))
        baseline = min(RULE_NAMES[1:], key=lambda name: statistics[name].seconds)
        has_branched = any(r["learned"].learned_decisions for r in complete_results.values())
        is_faster = MIN_SPEEDUP * statistics["learned"].seconds < statistics[baseline].seconds
        chosen = "learned" if has_branched and is_faster else baseline
        return Comparison(chosen, statistics, dict(complete_results))
