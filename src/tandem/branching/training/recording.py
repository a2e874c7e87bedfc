"""Training solves, which run in workers and record their decisions."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pyscipopt import Model, Variable
from pyscipopt.scip import Node

from tandem.branching.model.network import BipartiteGraph, NetworkWeights
from tandem.branching.solver.brancher import Brancher
from tandem.branching.solver.solving import Result, open_instance, run_solver
from tandem.branching.training.episodes import SolveEpisode
from tandem.branching.training.settings import BranchingSettings
from tandem.ops.distributions import Categorical

TREE_TIMEOUT_SECONDS = 20.0
"""The limit after the first recorded decision, or three times the time until then if greater."""
MAX_EPISODE_BYTES = 100_000_000
ALWAYS_PROBED_DECISIONS = 64
"""Decision n is probed with probability 64 / n, so that large trees do not dominate the data."""
MIN_GAIN = 1e-6
NO_ITERATION_LIMIT = 2**31 - 1


class RecordingBrancher(Brancher):
    """Stores graphs and labels, and limits the solve's duration and memory."""

    def __init__(
        self, weights: NetworkWeights, settings: BranchingSettings, rng: np.random.Generator
    ):
        super().__init__(weights)
        self._settings, self._rng = settings, rng
        self._graphs: list[BipartiteGraph] = []
        self._labels: dict[str, list[ArrayLike]] = defaultdict(list)
        self._byte_count = 0

    def build_episode(self, result: Result) -> SolveEpisode:
        """Return the recorded decisions of the solve that ended with `result`."""
        labels = {name: np.array(rows) for name, rows in self._labels.items()}
        return SolveEpisode(self._graphs, labels)

    def _record_decision(self, graph: BipartiteGraph, **labels: ArrayLike) -> None:
        if not self._graphs:
            root_seconds = self.model.getSolvingTime()
            time_limit = root_seconds + max(TREE_TIMEOUT_SECONDS, 3 * root_seconds)
            self.model.setParam("limits/time", min(self.model.getParam("limits/time"), time_limit))
        graph = BipartiteGraph(*(a.astype(np.float16 if a.ndim == 2 else np.int32) for a in graph))
        self._graphs.append(graph)
        for name, label in labels.items():
            self._labels[name].append(label)
        self._byte_count += sum(array.nbytes for array in graph)
        if self._byte_count > MAX_EPISODE_BYTES:
            self.model.interruptSolve()

    def _sample_candidates(self, logits: np.ndarray, count: int) -> np.ndarray:
        """Sample `count` indices from the policy without replacement (Gumbel top-k)."""
        return np.argsort(-(logits + self._rng.gumbel(size=len(logits))))[:count]


class ExpertBrancher(RecordingBrancher):
    """Scores candidates sampled from the policy by strong branching, and selects the best."""

    def select_candidate(
        self, graph: BipartiteGraph, logits: np.ndarray, candidates: list[Variable]
    ) -> int:
        if len(logits) == 1 or self._rng.random() * self.decisions > ALWAYS_PROBED_DECISIONS:
            return int(logits.argmax())
        probed = self._sample_candidates(logits, self._settings.probes)
        scores = compute_strong_branching_scores(self.model, [candidates[k] for k in probed])
        if scores is None:
            return int(logits.argmax())
        padding = 0, self._settings.probes - len(probed)
        self._record_decision(
            graph,
            probed=np.pad(probed, padding, constant_values=-1),
            scores=np.pad(scores, padding).astype(np.float32),
        )
        return probed[scores.argmax()]


def compute_strong_branching_scores(model: Model, variables: list[Variable]) -> np.ndarray | None:
    """Return log(down gain * up gain) for each of `variables`, or None if an LP was not solved."""
    node_bound = model.getLPObjVal()
    model.startStrongbranch()
    try:
        probes = [
            model.getVarStrongbranch(v, NO_ITERATION_LIMIT, idempotent=True) for v in variables
        ]
    finally:
        model.endStrongbranch()
    for _, _, is_down_valid, is_up_valid, *_, has_lp_error in probes:
        if has_lp_error or not (is_down_valid and is_up_valid):
            return None
    gains = np.array([probe[:2] for probe in probes]) - node_bound
    return np.log(np.maximum(gains, MIN_GAIN)).sum(1)


class SamplingBrancher(RecordingBrancher):
    """Samples from the policy, and records the structure of the search tree."""

    def __init__(
        self, weights: NetworkWeights, settings: BranchingSettings, rng: np.random.Generator
    ):
        super().__init__(weights, settings, rng)
        self._decision_index_by_node: dict[int, int] = {}

    def select_candidate(
        self, graph: BipartiteGraph, logits: np.ndarray, candidates: list[Variable]
    ) -> int:
        [action], node = self._sample_candidates(logits, 1), self.model.getCurrentNode()
        self._record_decision(
            graph,
            action=action,
            log_prob=Categorical(logits).compute_log_probabilities()[action],
            parent=self._find_ancestor_decision(node),
            node_count=self.model.getNTotalNodes(),
        )
        self._decision_index_by_node[node.getNumber()] = self.decisions
        return action

    def build_episode(self, result: Result) -> SolveEpisode:
        graphs, labels = episode = super().build_episode(result)
        if graphs:
            is_truncated = self.model.getStageName() == "SOLVING"
            node_groups = self.model.getOpenNodes() if is_truncated else []
            counts = Counter(
                self._find_ancestor_decision(n) for group in node_groups for n in group
            )
            labels["open_children"] = np.array([counts[index] for index in range(len(graphs))])
            labels["nodes_to_next"] = np.diff(labels.pop("node_count"), append=result.nodes + 1)
        return episode

    def _find_ancestor_decision(self, node: Node | None) -> int:
        """The decision is not always at the parent, because constraint handlers also branch."""
        while node and (node := node.getParent()):
            if (index := self._decision_index_by_node.get(node.getNumber())) is not None:
                return index
        return -1


def record_episode(
    file: Path,
    use_expert: bool,
    weights: NetworkWeights,
    settings: BranchingSettings,
    solve_index: int,
    time_limit: float,
) -> tuple[SolveEpisode, Result]:
    """Run one training solve.

    Args:
        file: The instance.
        use_expert: Record strong branching scores, instead of sampled actions.
        weights: The current network.
        settings: The run's settings.
        solve_index: The index of this solve in the run, which seeds it.
        time_limit: The limit in seconds.
    """
    rng = np.random.default_rng([settings.seed, solve_index])
    with open_instance(file, "learned", time_limit, settings.sense_override) as (model, _):
        model.setParam("limits/totalnodes", min(settings.node_limit, 2**62))
        # Gives a different tree each time that an instance is repeated.
        model.setParam("randomization/randomseedshift", int(rng.integers(2**20)))
        brancher = (ExpertBrancher if use_expert else SamplingBrancher)(weights, settings, rng)
        brancher.include_in(model)
        result = run_solver(model, "learned", brancher)
        return brancher.build_episode(result), result
