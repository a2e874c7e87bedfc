import jax
import numpy as np
import pytest
from pyscipopt import SCIP_PARAMSETTING, Model
from support.milps import build_market_split, make_random_rule, write_model

from tandem.branching.families import Auction
from tandem.branching.model import kernels
from tandem.branching.model.features import build_graph
from tandem.branching.model.network import init_layer
from tandem.branching.model.relaxation import CANDIDATE, COLUMN, ROW, Relaxation, SearchState
from tandem.branching.solver import native_reader
from tandem.branching.solver.brancher import Brancher
from tandem.branching.solver.python_reader import read_relaxation
from tandem.branching.solver.solving import solve_file
from tandem.branching.training.batches import BatchPacker
from tandem.branching.training.reinforcement import BranchingActor, BranchingCritic

SEARCH = SearchState(
    depth=2.0, node_bound=10.0, root_bound=9.0, global_bound=9.5, cutoff_bound=14.0
)


@pytest.fixture(scope="module")
def relaxation_pairs():
    """The output of both readers in real solves, with cuts, incumbents and general integers."""
    pairs = []

    class ReadingBrancher(Brancher):
        def select_candidate(self, graph, logits, candidates):
            pairs.append((native_reader.build_reader(self.model)(), read_relaxation(self.model)))
            return super().select_candidate(graph, logits, candidates)

    Auction(items=30, bids=150).populate_model(auction := Model(), np.random.default_rng(4))
    auction.setHeuristics(SCIP_PARAMSETTING.OFF)
    for model in build_market_split(0, upper_bound=2), auction:
        model.hideOutput()
        model.setParams({"limits/nodes": 12, "separating/maxroundsroot": 1})
        ReadingBrancher(make_random_rule().weights).include_in(model)
        model.optimize()
    assert len({len(lp.columns) for lp, _ in pairs}) > 1
    return pairs


@pytest.fixture
def relaxations(relaxation_pairs):
    return [lp for lp, _ in relaxation_pairs]


def compute_logits(lp, search=SEARCH):
    return kernels.compute_logits(make_random_rule().weights, build_graph(lp, search))


def test_native_reader_matches_python_reader(relaxation_pairs):
    assert native_reader.build_reader(Model()).func is not read_relaxation
    for actual, expected in relaxation_pairs:
        assert [array.tobytes() for array in actual] == [array.tobytes() for array in expected]


def test_unsupported_scip_version_uses_python_reader_with_same_tree(monkeypatch):
    file, weights = write_model(build_market_split(2), "split.lp"), make_random_rule().weights
    expected = solve_file(file, "learned", weights)
    monkeypatch.setattr(native_reader, "SCIP_MAJOR_VERSION", -1)
    assert solve_file(file, "learned", weights).nodes == expected.nodes > 10


def test_graph_has_row_sides_that_rounding_violates():
    """x = 0.25 is in a tight row, a row with enough slack, and a row with too little slack."""
    lp = Relaxation(
        np.array([(0.25, 0, 1, 1, 0), (0, 0, 1, 3, 2)], COLUMN),
        np.array([(1, 1, 1e20, 0.25), (0.25, -1e20, 5, 0), (0.5, -1e20, 1, 0)], ROW),
        np.array([(0, 1, 1, 0, 0, 0)], CANDIDATE),
        np.array([0, 2, 3, 4], np.int32),
        np.array([0, 1, 0, 0], np.int32),
        np.array([4.0, 4.0, 1.0, 2.0]),
    )
    graph = build_graph(lp, SEARCH)
    assert (graph.edge_candidates.tolist(), graph.edge_constraints.tolist()) == ([0, 0], [0, 1])
    # The signed coefficient, the fraction of the row's fractionality, and the violation.
    assert graph.edges == pytest.approx(np.array([[-2 / 3, 1, 1 / 3], [2 / 3, 1, 1 / 2]]))


def test_features_are_bounded_and_scale_invariant(relaxations):
    for lp in relaxations:
        assert all((abs(table) <= 1).all() for table in build_graph(lp, SEARCH)[:3])
        scaled = Relaxation(*(array.copy() for array in lp))
        row_scales = 2.0 ** np.random.default_rng(0).integers(-3, 4, len(lp.rows))
        scaled.coefficients[:] *= row_scales.repeat(np.diff(lp.row_offsets))
        for field in "activity", "lower", "upper":
            scaled.rows[field] *= row_scales
        scaled.rows["dual"] *= 1024 / row_scales
        for field in "cost", "reduced_cost":
            scaled.columns[field] *= 1024
        for field in "down_pseudocost", "up_pseudocost":
            scaled.candidates[field] *= 1024
        search = SearchState(SEARCH.depth, *(1024 * bound for bound in SEARCH[1:]))
        assert compute_logits(scaled, search) == pytest.approx(compute_logits(lp), abs=1e-5)


def test_logits_are_permutation_equivariant(relaxations):
    lp, rng = relaxations[-1], np.random.default_rng(0)
    column_order, order = rng.permutation(len(lp.columns)), rng.permutation(len(lp.candidates))
    indices, candidates = np.argsort(column_order).astype(np.int32), lp.candidates[order]
    candidates["column"] = indices[candidates["column"].astype(int)]
    permuted = lp._replace(
        columns=lp.columns[column_order],
        candidates=candidates,
        entry_columns=indices[lp.entry_columns],
    )
    assert compute_logits(permuted) == pytest.approx(compute_logits(lp)[order], abs=1e-5)
    assert np.ptp(compute_logits(lp)) > 1e-3


def test_batched_jax_network_matches_compiled_network(relaxations):
    rng = np.random.default_rng(0)
    weights = jax.tree.map(
        lambda w: w + np.float32(rng.normal(0, 0.1, w.shape)), make_random_rule().weights
    )
    graphs = [build_graph(lp, SEARCH) for lp in relaxations]
    actor, critic = BranchingActor(weights), BranchingCritic(weights, init_layer(rng, 16, 8))
    predict_batch = jax.jit(
        lambda batch: (actor.get_distribution(batch).logits[:, 0], critic(batch))
    )
    packer, values_by_order = BatchPacker(5), [{}, {}]
    for values in values_by_order:
        for indices, batch in packer.iterate_batches(graphs, rng.permutation(len(graphs))):
            outputs = map(np.asarray, predict_batch(batch))
            for index, logits, value in zip(indices, *outputs, strict=True):
                if index >= 0:
                    expected = kernels.compute_logits(weights, graphs[index])
                    assert logits[logits > -1e29] == pytest.approx(expected, abs=2e-3)
                    values[index] = value
    assert len(values_by_order[0]) == len(graphs)
    assert values_by_order[0] == pytest.approx(values_by_order[1], abs=2e-3)


def test_packer_grows_for_oversized_graph(relaxations):
    small, packer = build_graph(relaxations[0], SEARCH), BatchPacker(4)
    large = small._replace(candidates=small.candidates.repeat(2000, axis=0))
    next(packer.iterate_batches([small], np.arange(1)))
    batches = packer.iterate_batches([small, large], np.array([1, 0, 1, 1]))
    assert [index for indices, _ in batches for index in indices if index >= 0] == [1, 0, 1, 1]
