from pathlib import Path

import numpy as np
import pytest

import tandem
from tandem import branching
from tandem.branching.solver.instances import read_instance


def generate_arrays(family, **sizes):
    """Return the objective's sense, its costs, the matrix, and the two sides of each row."""
    [file] = branching.generate(family, family, count=1, seed=3, **sizes)
    model = read_instance(file).model
    variables, rows = model.getVars(), model.getConss()
    coefficients = [model.getValsLinear(row) for row in rows]
    matrix = np.array([[row.get(v.name, 0) for v in variables] for row in coefficients])
    sides = np.array([(model.getLhs(row), model.getRhs(row)) for row in rows])
    return model.getObjectiveSense(), np.array([v.getObj() for v in variables]), matrix, sides


@pytest.mark.parametrize("density", [0.1, 0.95])
def test_set_cover_has_density_and_covers_every_row(density):
    sense, costs, matrix, sides = generate_arrays("setcover", rows=40, columns=30, density=density)
    assert (sense, matrix.shape, matrix.sum()) == ("minimize", (40, 30), int(1200 * density))
    assert matrix.max() == 1 and matrix.sum(0).min() >= 2 and matrix.sum(1).min() >= 1
    assert 1 <= costs.min() < costs.max() <= 100 and (sides[:, 0] == 1).all()


def test_auction_sells_each_item_at_most_once():
    sense, prices, matrix, sides = generate_arrays("auction", items=20, bids=70)
    assert (sense, len(prices)) == ("maximize", 70) and prices.min() >= 0
    assert len(matrix) > 20, "a bidder with substitutes gets a dummy item"
    assert matrix.sum(0).min() >= 1 and (sides[:, 1] == 1).all()


def test_facility_location_has_capacity_ratio():
    _, costs, matrix, sides = generate_arrays("facility", customers=6, sites=4, ratio=3)
    assert (len(costs), len(matrix)) == (6 * 4 + 4, 6 + 4 + 1 + 6 * 4)
    assert 3 * sides[10, 0] - 4 <= matrix[10].sum() <= 3 * sides[10, 0]


def test_independent_set_constrains_each_edge_exactly_once():
    sense, _, matrix, _ = generate_arrays("indset", nodes=50, affinity=4)
    pair_counts = np.triu(matrix.T @ matrix, 1)
    assert (sense, pair_counts.max(), pair_counts.sum()) == ("maximize", 1, 4 * (50 - 4))
    assert matrix.sum(1).max() > 2, "a clique constraint replaces its edges"


def test_knapsack_capacity_is_half_of_total_weight():
    _, profits, matrix, sides = generate_arrays("knapsack", items=30, bins=3)
    assert matrix.shape == (3 + 30, 90) and 10 <= profits.min() < profits.max() <= 19
    assert sides[:3, 1].sum() == profits.sum() / 3 // 2


def test_generate_is_deterministic_and_overwrites_nothing():
    def generate_bytes(**options):
        return [f.read_bytes() for f in branching.generate("knapsack", "k", bins=2, **options)]

    expected = generate_bytes(count=2, items=9)
    assert generate_bytes(count=3, items=9)[:2] == expected
    assert len({*expected, *generate_bytes(count=2, items=9, seed=1)}) == 4
    with pytest.raises(tandem.StorageError, match="would overwrite"):
        generate_bytes(count=1, items=10)


@pytest.mark.parametrize(
    ("family", "sizes", "cause"),
    [
        ("setcovr", {}, "Did you mean setcover"),
        ("setcover", {"row": 5}, "Did you mean rows"),
        ("setcover", {"rows": 10}, "density=0.05 is too low"),
        ("setcover", {"rows": 10**6, "columns": 10**6}, "the limit is"),
        ("indset", {"nodes": 4}, "must exceed affinity"),
        ("auction", {"count": 0}, "count cannot be 0"),
    ],
)
def test_invalid_sizes_are_rejected(family, sizes, cause):
    with pytest.raises(tandem.SettingError, match=cause):
        branching.generate(family, "output", **sizes)
    assert not Path("output").exists()
