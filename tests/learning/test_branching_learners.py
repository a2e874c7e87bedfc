import numpy as np
import pytest
from support.milps import make_random_rule

from tandem.branching.model import kernels
from tandem.branching.model.network import (
    CANDIDATE_FEATURE_COUNT,
    CONSTRAINT_FEATURE_COUNT,
    BipartiteGraph,
)
from tandem.branching.training.episodes import EpisodeBuffer, SolveEpisode
from tandem.branching.training.imitation import ImitationLearner
from tandem.branching.training.reinforcement import ReinforcementLearner
from tandem.branching.training.settings import BranchingSettings


def sample_marked_graph(rng):
    """Return four identical candidates, and the index of the one whose constraint is marked."""
    marked_index, indices = rng.integers(4), np.arange(4, dtype=np.int32)
    constraints = np.zeros((4, CONSTRAINT_FEATURE_COUNT), np.float32)
    constraints[marked_index] = 1
    candidates = np.zeros((4, CANDIDATE_FEATURE_COUNT), np.float32)
    permutation = rng.permutation(indices)
    edges = np.ones((4, 3), np.float32)
    graph = BipartiteGraph(candidates, constraints, edges, permutation, indices)
    return graph, permutation[marked_index]


def compute_min_target_probability(learner, rng):
    probabilities = []
    for graph, target in [sample_marked_graph(rng) for _ in range(8)]:
        odds = np.exp(kernels.compute_logits(learner.get_weights(), graph))
        probabilities.append(odds[target] / odds.sum())
    return min(probabilities)


def sample_chain_episode(weights, rng):
    """Sample decisions until the policy selects the marked candidate."""
    graphs, actions, target = [], [], None
    while not actions or actions[-1] != target:
        graph, target = sample_marked_graph(rng)
        graphs.append(graph)
        actions.append((kernels.compute_logits(weights, graph) + rng.gumbel(size=4)).argmax())
    labels = {"action": np.array(actions), "parent": np.arange(len(graphs)) - 1}
    zeros = np.zeros(len(graphs))
    return SolveEpisode(graphs, labels | {"log_prob": zeros, "open_children": zeros})


def test_imitation_learns_through_edges_and_ignores_padding():
    rng, settings = np.random.default_rng(0), BranchingSettings(imitation_rate=0.02)
    learner = ImitationLearner(settings, EpisodeBuffer(), rng, make_random_rule().weights)
    graphs, targets = zip(*(sample_marked_graph(rng) for _ in range(100)), strict=True)
    probed = np.array([[*rng.permutation(4), -1] for _ in graphs])
    scores = np.where(probed < 0, 99, 3.0 * (probed == np.array(targets)[:, None]))
    learner.add_episode(
        SolveEpisode(list(graphs), {"probed": probed, "scores": np.float32(scores)})
    )
    while learner.is_update_due():
        learner.run_updates(0)
    assert compute_min_target_probability(learner, rng) > 0.9
    assert learner.is_update_due(is_collection_finished=True)
    assert learner.pop_metrics()["agreement"] > 0.7


@pytest.mark.parametrize("method", ["reinforce", pytest.param("gae", marks=pytest.mark.slow)])
def test_reinforcement_minimises_and_predicts_tree_size(method):
    rng, buffer = np.random.default_rng(0), EpisodeBuffer()
    settings = BranchingSettings(method=method, width=8, learning_rate=0.01)
    learner = ReinforcementLearner(settings, buffer, rng, make_random_rule().weights)
    for _ in range(25):
        weights = learner.get_weights()
        while buffer.decision_count < 128:
            learner.add_episode(sample_chain_episode(weights, rng))
        learner.pop_metrics()
        learner.run_updates(0)
    assert compute_min_target_probability(learner, rng) > 0.9
    assert abs(learner.pop_metrics()["mean_advantage"]) < 0.2
