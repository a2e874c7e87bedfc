import pytest

from tandem.branching.comparison import compute_rule_statistics
from tandem.branching.rule import RULE_NAMES
from tandem.branching.solver.solving import Result
from tandem.branching.training.selection import RuleSelector


def make_results(*seconds, nodes=(1, 1, 1, 1), unsolved=(), decisions=1):
    return {
        name: Result("timelimit" if name in unsolved else "optimal", 0, n, s, decisions, 0, name)
        for name, s, n in zip(RULE_NAMES, seconds, nodes, strict=True)
    }


def test_statistics_are_shifted_geometric_means_with_nodes_where_all_solved():
    rules = compute_rule_statistics(
        [
            make_results(1, 2, 3, 4, nodes=(3, 1, 1, 1)),
            make_results(7, 2, 3, 4, nodes=(15, 1, 1, 1)),
            make_results(3, 9, 9, 1, nodes=(999, 1, 1, 1), unsolved=["stock"]),
        ]
    )
    assert (rules["learned"].seconds, rules["learned"].nodes) == pytest.approx((3, 7))
    assert [(rule.solved, rule.wins) for rule in rules.values()] == [(3, 2), (3, 1), (3, 0), (2, 0)]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (make_results(1, 2, 3, 4), "learned"),
        (make_results(3, 4, 2, 5), "pscost"),
        (make_results(3, 4, 5, 2), "stock"),
        (make_results(1.99, 2, 3, 4), "relpscost"),
        (make_results(1, 2, 3, 4, decisions=0), "relpscost"),
        (make_results(1, 2, 3, 4, unsolved=RULE_NAMES), "stock"),
        ({"learned": make_results(1, 2, 3, 4)["learned"]}, "stock"),
    ],
)
def test_network_is_selected_only_with_measured_speedup(results, expected):
    selector = RuleSelector({"digest": "file.lp"}, {"digest": results})
    assert selector.build_comparison().chosen == expected
