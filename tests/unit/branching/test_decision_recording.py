import jax
import numpy as np
import pytest
from support.milps import build_market_split, compute_min_deviation, make_random_rule, write_model

from tandem.branching.solver.brancher import Brancher
from tandem.branching.training import episodes
from tandem.branching.training.episodes import EpisodeBuffer, SolveEpisode
from tandem.branching.training.recording import compute_strong_branching_scores, record_episode
from tandem.branching.training.returns import compute_node_costs
from tandem.branching.training.settings import BranchingSettings

#     0        Decisions in visiting order. In TRUNCATED_TREE, one child of 3 is still open.
#   1   2
#   3
TREE = {
    "parent": np.array([-1, 0, 0, 1]),
    "nodes_to_next": np.array([1, 1, 3, 2]),
    "open_children": np.zeros(4, int),
}
TRUNCATED_TREE = TREE | {"open_children": np.array([0, 0, 0, 1])}
ESTIMATES = np.array([20.0, 10.0, 4.0, 8.0])


@pytest.mark.parametrize(
    ("labels", "returns", "gae_lambda", "expected"),
    [
        (TREE, "tree", 1.0, [8, 4, 2, 2]),
        (TREE, "tree", 0.0, [16, 10, 2, 2]),
        (TREE, "tree", 0.5, [13.5, 7, 2, 2]),
        (TRUNCATED_TREE, "tree", 1.0, [11, 7, 2, 5]),
        (TREE, "time", 1.0, [7, 6, 5, 2]),
        (TREE, "time", 0.0, [11, 5, 11, 2]),
        (TRUNCATED_TREE, "time", 1.0, [15, 14, 13, 10]),
    ],
)
def test_node_costs_match_reference_values(labels, returns, gae_lambda, expected):
    assert compute_node_costs(labels, ESTIMATES, returns, gae_lambda) == pytest.approx(expected)


def sample_episode(**values):
    file, weights = write_model(build_market_split(0), "split.lp"), make_random_rule().weights
    return record_episode(file, False, weights, BranchingSettings(method="gae", **values), 0, 60)


def test_complete_episode_matches_search_tree():
    (graphs, labels), result = sample_episode()
    assert result.objective == pytest.approx(compute_min_deviation(0))
    assert len(graphs) == result.learned_decisions > 10 and not labels["open_children"].any()
    assert labels["parent"][0] == -1 and (labels["parent"] < np.arange(len(graphs))).all()
    assert np.bincount(labels["parent"][1:]).max() == 2
    assert compute_node_costs(labels, np.ones(len(graphs)), "tree")[0] == 2 * len(graphs)
    assert compute_node_costs(labels, np.ones(len(graphs)), "time")[0] == result.nodes


def test_node_limit_records_open_children():
    (_, labels), result = sample_episode(node_limit=6)
    branched_children = np.bincount(labels["parent"][1:], minlength=len(labels["parent"]))
    assert not result.solved and labels["open_children"].sum() >= 2
    assert (labels["open_children"] + branched_children <= 2).all()


def test_training_solve_uses_sense_setting():
    _, result = sample_episode(sense="max")
    assert result.sense == "max" and result.status != "optimal"


def test_strong_branching_scores_match_child_lp_gains():
    pairs = []

    class DivingBrancher(Brancher):
        def select_candidate(self, graph, logits, candidates):
            model, variable = self.model, candidates[0]
            bound, value, gains = model.getLPObjVal(), variable.getLPSol(), []
            [score] = compute_strong_branching_scores(model, [variable])
            for set_bound, limit in (
                (model.chgVarUbDive, value // 1),
                (model.chgVarLbDive, value // 1 + 1),
            ):
                model.startDive()
                set_bound(variable, limit)
                gains.append(np.inf if model.solveDiveLP()[1] else model.getLPObjVal() - bound)
                model.endDive()
            if 1e-4 < min(gains) <= max(gains) < model.getCutoffbound() - bound:
                pairs.append((np.exp(score), np.prod(gains)))
            return 0

    DivingBrancher(make_random_rule().weights).include_in(model := build_market_split(1))
    model.optimize()
    assert len(pairs) > 3
    assert np.divide(*np.array(pairs).T) == pytest.approx(1, rel=1e-4)


def test_buffer_evicts_oldest_episodes_and_round_trips(monkeypatch):
    episode, _ = sample_episode()
    monkeypatch.setattr(episodes, "MAX_BYTES", 2.5 * episode.byte_count)
    buffer = EpisodeBuffer()
    for _ in range(4):
        buffer.append(episode)
    assert (buffer.first_index, buffer.count) == (2, 4)
    assert buffer.decision_count == 2 * len(episode.graphs)
    restored = SolveEpisode.from_arrays(buffer.export_rows(3, 4))
    assert jax.tree.all(jax.tree.map(np.array_equal, restored, episode))
