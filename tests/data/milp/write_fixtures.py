"""Writes the fixtures of this directory with the modelling tools that they are named after.

Run `python write_fixtures.py TOOL` in an environment that has the tool. The committed files are
from PuLP 3.3.2 and 4.4.0, Pyomo 6.11.0, OR-Tools 9.15, python-mip 3.0.0, HiGHS 1.16.1 and
Gurobi 14.0.0. The files hold one model, whose optimum is 17.5 plus `OFFSET` where it is written:

    maximise  3 a + 2 b - c + d + 5 e - 2 f + OFFSET
    2 a + 3 e <= 14.5,  -2.5 <= b - c <= 4,  a + d <= 1.5,  f + g >= 3,  b + g <= 1.25
"""

import sys
from math import inf
from pathlib import Path

OFFSET = 7
COSTS = 3, 2, -1, 1, 5, -2, 0, 0
BOUNDS = (0, inf), (-inf, inf), (-5, -1), (-inf, -2), (0, 1), (-4, 9), (0, 20), (0, 1)
INTEGER_INDICES = {0, 3, 4, 5, 7}
ROWS = (
    ({0: 2, 4: 3}, -inf, 14.5),
    ({1: 1, 2: -1}, -2.5, 4),
    ({0: 1, 3: 1}, -inf, 1.5),
    ({5: 1, 6: 1}, 3, inf),
    ({1: 1, 6: 1}, -inf, 1.25),
)
NAMES = {
    "plain": ("a b c d e f g unused", "r0 r1 r2 r3 r4"),
    "indexed": (
        "x[1,2] t[-1] y[2027-01-06] route_A-B größe $cost flow(a,b) z[0][1]",
        "$budget cap[A-B] größe_max r.3 c(4)",
    ),
    "keywords": ("max free st end bin gen e1 bounds", "RHS min BOUNDS end MARKER"),
    "symbols": ("2nd 1_2 a+b p/q k:1 x*y u<w r^2", "1 a:b *star a>=b 5%"),
}


def sum_terms(coefficients, variables):
    return sum(value * variables[index] for index, value in coefficients.items() if value)


def get_finite(bound):
    return None if abs(bound) == inf else bound


def iterate_inequalities(variables, row_names):
    """Yield `(name, inequality)`, with two inequalities for a range."""
    for name, (coefficients, lower, upper) in zip(row_names, ROWS, strict=True):
        if upper < inf:
            yield name, sum_terms(coefficients, variables) <= upper
        if lower > -inf:
            yield name + "_lo" * (upper < inf), sum_terms(coefficients, variables) >= lower


def write_pulp(label, names, row_names):
    import pulp

    stem = f"pulp{pulp.__version__[0]}_{label}"
    problem = pulp.LpProblem("model", pulp.LpMaximize)
    variables = [
        problem.add_variable(
            name, *map(get_finite, BOUNDS[i]), "Integer" if i in INTEGER_INDICES else "Continuous"
        )
        for i, name in enumerate(names)
    ]
    problem += sum_terms(dict(enumerate(COSTS)), variables) + OFFSET
    for name, inequality in iterate_inequalities(variables, row_names):
        problem += inequality, name
    problem.writeLP(f"{stem}.lp")
    problem.writeMPS(f"{stem}.mps")
    if label == "plain":
        problem.writeMPS(f"{stem}_objsense.mps", with_objsense=True)


def write_pyomo(label, names, row_names):
    import pyomo.environ as pyo

    model = pyo.ConcreteModel()
    model.v = pyo.Var(names)
    variables = [model.v[name] for name in names]
    for index, variable in enumerate(variables):
        variable.domain = pyo.Integers if index in INTEGER_INDICES else pyo.Reals
        variable.bounds = tuple(map(get_finite, BOUNDS[index]))
    objective = sum_terms(dict(enumerate(COSTS)), variables) + OFFSET
    model.profit = pyo.Objective(expr=objective, sense=pyo.maximize)
    model.c = pyo.Constraint(row_names)
    for name, (coefficients, lower, upper) in zip(row_names, ROWS, strict=True):
        model.c[name] = get_finite(lower), sum_terms(coefficients, variables), get_finite(upper)
    for suffix in "lp", "mps":
        model.write(f"pyomo_{label}.{suffix}", io_options={"symbolic_solver_labels": True})


def write_ortools(label, names, row_names):
    from ortools.linear_solver import pywraplp

    solver = pywraplp.Solver.CreateSolver("SCIP")
    variables = [solver.Var(*BOUNDS[i], i in INTEGER_INDICES, name) for i, name in enumerate(names)]
    solver.Maximize(sum_terms(dict(enumerate(COSTS)), variables) + OFFSET)
    for name, (coefficients, lower, upper) in zip(row_names, ROWS, strict=True):
        row = solver.RowConstraint(lower, upper, name)
        for index, value in coefficients.items():
            row.SetCoefficient(variables[index], value)
    texts = solver.ExportModelAsLpFormat(False), solver.ExportModelAsMpsFormat(False, False)
    for suffix, text in zip(("lp", "mps"), texts, strict=True):
        Path(f"ortools_{label}.{suffix}").write_text(text)


def write_mip(label, names, row_names):
    import mip

    model = mip.Model(sense=mip.MAXIMIZE, solver_name=mip.CBC)
    variables = [
        model.add_var(name, *BOUNDS[i], var_type="I" if i in INTEGER_INDICES else "C")
        for i, name in enumerate(names)
    ]
    model.objective = mip.maximize(sum_terms(dict(enumerate(COSTS)), variables) + OFFSET)
    for name, inequality in iterate_inequalities(variables, row_names):
        model.add_constr(inequality, name)
    for suffix in "lp", "mps":
        model.write(f"mip_{label}.{suffix}")
    Path(f"mip_{label}.mps.mps.gz").rename(f"mip_{label}.mps.gz")


def write_highs(label, names, row_names):
    import highspy

    model = highspy.Highs()
    model.silent()
    types = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
    for i, name in enumerate(names):
        model.addVariable(*BOUNDS[i], COSTS[i], types[i in INTEGER_INDICES], name)
    for index, (coefficients, lower, upper) in enumerate(ROWS):
        model.addRow(lower, upper, len(coefficients), [*coefficients], [*coefficients.values()])
        model.passRowName(index, row_names[index])
    model.changeObjectiveSense(highspy.ObjSense.kMaximize)
    model.changeObjectiveOffset(OFFSET)
    for suffix in "lp", "mps":
        model.writeModel(f"highs_{label}.{suffix}")


def write_gurobi(label, names, row_names):
    import gurobipy

    model = gurobipy.Model()
    variables = [
        model.addVar(*BOUNDS[i], vtype="I" if i in INTEGER_INDICES else "C", name=name)
        for i, name in enumerate(names)
    ]
    objective = sum_terms(dict(enumerate(COSTS)), variables) + OFFSET
    model.setObjective(objective, gurobipy.GRB.MAXIMIZE)
    for name, inequality in iterate_inequalities(variables, row_names):
        model.addConstr(inequality, name)
    for suffix in "lp", "mps":
        model.write(f"gurobi_{label}.{suffix}")


def write_gurobi_extensions():
    """Write a model with SOS, indicator, quadratic and semi-continuous parts. Its optimum is 25."""
    import gurobipy

    model = gurobipy.Model()
    a, b, c, d = (model.addVar(ub=10, obj=1, name=f"v[{index},-1]") for index in range(4))
    switch = model.addVar(vtype="B", obj=8, name="switch")
    model.addVar(lb=2, ub=5, vtype="S", obj=-1, name="batch")
    model.addSOS(1, [a, b], [1, 2])
    model.addConstr((switch == 1) >> (c <= 3))
    model.addConstr(d * d + d * switch <= 20, "quadratic")
    model.addRange(a + c, 1, 100)
    model.ModelSense = gurobipy.GRB.MAXIMIZE
    for suffix in "lp", "mps":
        model.write(f"extensions.{suffix}")


if __name__ == "__main__":
    for label, (names, row_names) in NAMES.items():
        globals()[f"write_{sys.argv[1]}"](label, names.split(), row_names.split())
    if sys.argv[1] == "gurobi":
        write_gurobi_extensions()
