"""Small mixed-integer programs that require branching, and helpers for the branching tests."""

import itertools
import signal
from pathlib import Path

import numpy as np
from pyscipopt import Model, quicksum

from tandem.branching.model.network import init_weights
from tandem.branching.rule import Rule
from tandem.branching.solver.solving import solve_file

MILP_FIXTURES = Path(__file__).parents[1] / "data" / "milp"
FIXED_MPS = b"""\
* Names with spaces require the fixed columns.
NAME          small
ROWS
 N  cost
 G  at least
COLUMNS
    MARKER    'MARKER'                 'INTORG'
    big box   cost               5.0   at least           3.0
    MARKER    'MARKER'                 'INTEND'
    loose     cost               2.0   at least           1.0
RHS
    rhs       at least           7.0
BOUNDS
 UP bound     big box           10.0
ENDATA
"""
"""Its optimum is 12."""
FREE_MPS = b"""\
NAME small
OBJSENSE
    MAX
ROWS
 N profit
 L room
COLUMNS
 m 'MARKER' 'INTORG'
 a_long_name_of_a_variable profit 5 room 3
 m 'MARKER' 'INTEND'
 loose profit 1 room 1
RHS
 rhs room 7
BOUNDS
 UP bound a_long_name_of_a_variable 10
ENDATA
"""
"""Its optimum is 11."""
LP = b"Maximize\n profit: 5 a + b\nSubject To\n room: 3 a + b <= 7\nGenerals\n a\nEnd\n"
"""Its optimum is 11."""


def _sample_market(seed, size, row_count=3):
    weights = np.random.default_rng(seed).integers(1, 100, (row_count, size))
    return weights, weights.sum(1) // 2


def build_market_split(seed, size=11, maximise=False, upper_bound=1, row_count=3):
    """Minimise the deviation of each weighted sum from half of its row's total weight."""
    model = Model()
    model.hideOutput()
    variables = [model.addVar(f"x{j}", "I", ub=upper_bound) for j in range(size)]
    slacks = []
    for i, (weights, target) in enumerate(zip(*_sample_market(seed, size, row_count), strict=True)):
        slacks += [over := model.addVar(f"over{i}"), under := model.addVar(f"under{i}")]
        total = quicksum(int(w) * x for w, x in zip(weights, variables, strict=True))
        model.addCons(total - over + under == target, f"half{i}")
    if maximise:
        model.setObjective(7 - quicksum(slacks), "maximize")
    else:
        model.setObjective(quicksum(slacks))
    return model


def compute_min_deviation(seed, size=11, upper_bound=1):
    """Solve `build_market_split` by enumeration."""
    weights, targets = _sample_market(seed, size)
    points = np.array(list(itertools.product(range(upper_bound + 1), repeat=size)))
    return abs(points @ weights.T - targets).sum(1).min()


def write_model(model, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    model.writeProblem(str(path), verbose=False)
    return Path(path)


def write_instances(count, directory="instances", first_seed=0):
    """Write market splits in both formats and in mixed sizes."""
    for seed in range(first_seed, first_seed + count):
        suffix = ["lp", "mps"][seed % 2]
        write_model(build_market_split(seed, 11 + seed % 3), f"{directory}/{seed}.{suffix}")
    return Path(directory)


def write_file(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def solve_bytes(name, data, sense=None):
    return solve_file(write_file(name, data), "stock", sense=sense, include_values=True)


def make_random_rule(seed=0, chosen="learned"):
    return Rule(init_weights(8, np.random.default_rng(seed)), chosen)


def kill_process(_):
    signal.raise_signal(signal.SIGKILL)
