import pytest
from support.milps import build_market_split, make_random_rule, write_file, write_model

from tandem.branching.rule import RULE_NAMES
from tandem.branching.solver.solving import solve_file

WEIGHTS = make_random_rule().weights


@pytest.mark.parametrize("rule_name", RULE_NAMES)
@pytest.mark.parametrize(
    ("rows", "status", "objective"),
    [
        ("x + y <= 3.5", "optimal", 3),
        ("x + y <= -1", "infeasible", None),
        ("x - y <= 1", "unbounded", None),
        ("x - y <= 1\n u + v >= 3\n u + w <= 1\n v + w <= 1", "infeasible", None),
        ("u + v >= 3\n u + w <= 4\n v - w <= 1", "unbounded", None),
    ],
)
def test_status_without_branching(rule_name, rows, status, objective):
    text = f"Maximize\n x + y\nSubject To\n {rows}\nGenerals\n x y\nEnd\n"
    result = solve_file(write_file("small.lp", text.encode()), rule_name, WEIGHTS)
    assert (result.status, result.objective, result.learned_decisions) == (status, objective, 0)
    assert result.sense == "max"


def test_time_limit_returns_incumbent():
    file = write_model(build_market_split(0, 50, row_count=6), "hard.lp")
    result = solve_file(file, "learned", WEIGHTS, time_limit=0.5)
    assert (result.status, result.solved) == ("timelimit", False) and result.objective > 0


def test_feasible_problem_with_unbounded_relaxation_is_unbounded():
    """SCIP itself reports this problem as infeasible."""
    weights = (
        [42, 32, 26, 14, 16, 3, 4, 1, 9, 40, 32, 45, 25, 30],
        [48, 36, 31, 27, 28, 46, 14, 40, 33, 1, 20, 43, 28, 2],
    )
    first, second = (" + ".join(f"{w} x{j}" for j, w in enumerate(row)) for row in weights)
    text = (
        f"Maximize\n u + v + t + x0\nSubject To\n {first} = 104\n {second} = 201\n"
        " 2 u - 3 v + t + x1 <= 4\n -2 u + 3 v - 2 t + x2 <= 7\n"
        " u + v - 5 t + x3 <= 9\n u - 7 v + t + x4 <= 3\n"
        f"Binary\n {' '.join(f'x{j}' for j in range(14))}\nEnd\n"
    )
    file = write_file("ray.lp", text.encode())
    assert {solve_file(file, name, WEIGHTS).status for name in RULE_NAMES} == {"unbounded"}


def test_error_in_problem_transformation_gives_error_status():
    data = b"Max\n x\nst\n c: continuous = 1 -> x <= 1\nEnd\n"
    result = solve_file(write_file("indicator.lp", data), "stock")
    assert (result.status, result.objective) == ("error", None)
