"""Solves one instance with one branching rule."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyscipopt import Model

from tandem import storage
from tandem.branching.formats.translation import Sense
from tandem.branching.model.network import NetworkWeights
from tandem.branching.rule import RuleName, RuleSource, get_solver_parameters, load
from tandem.branching.solver.instances import (
    FILE_NAME,
    Instance,
    InstancePath,
    read_instance,
    validate_instance_file,
)
from tandem.branching.solver.pool import SolverPool, SolverTask
from tandem.errors import InstanceError, SettingError
from tandem.settings import Positive, validate_value

if TYPE_CHECKING:
    from tandem.branching.solver.brancher import Brancher

SOLVED_STATUSES = "optimal", "infeasible", "unbounded"


@dataclass(frozen=True)
class Result:
    """The result of one solve."""

    status: str
    """One of "optimal", "infeasible", "unbounded" and "timelimit". A comparison adds "error"."""
    objective: float | None
    """The objective value of the best solution, or None without one."""
    nodes: int
    seconds: float
    """From presolve to the end, including the network and excluding reading the file."""
    learned_decisions: int
    decision_seconds: float
    """The time spent on feature extraction and inference."""
    rule: RuleName
    values: dict[str, float] = field(default_factory=dict, repr=False)
    """The best solution, keyed by the variable names in the file."""
    sense: Sense = "min"
    """The direction in which the objective was optimised: "min" or "max"."""

    @property
    def solved(self) -> bool:
        return self.status in SOLVED_STATUSES


def solve(
    file: InstancePath,
    policy: RuleSource | None = None,
    *,
    rule: RuleName | None = None,
    time_limit: float | None = None,
    solution: InstancePath | None = None,
    sense: Sense | None = None,
) -> Result:
    """Solve one instance in a worker process.

    Args:
        file: An MPS or LP file, optionally gzipped.
        policy: A run directory, a policy file or a loaded rule. SCIP's own rules need none.
        rule: "learned", "relpscost", "pscost" or "stock". The default is the policy's choice.
        time_limit: The limit in seconds, or None for no limit.
        solution: A file to write the best solution to, in SCIP's format.
        sense: "min" or "max" overrides the file's objective sense.
    """
    path, loaded_rule = validate_instance_file(file), None if policy is None else load(policy)
    default_name = loaded_rule.chosen if loaded_rule else "learned"
    rule_name = validate_value("rule", rule, RuleName | None) or default_name
    if rule_name == "learned" and loaded_rule is None:
        raise SettingError("Pass a policy, or set rule to relpscost, pscost or stock.")
    function = partial(
        solve_file,
        rule_name=rule_name,
        weights=loaded_rule.weights if loaded_rule else None,
        time_limit=validate_value("time_limit", time_limit, Positive | None),
        sense=validate_value("sense", sense, Sense | None),
        include_values=True,
    )
    solution_file = None if solution is None else _validate_solution_file(solution)
    with SolverPool(1) as pool:
        [(_, result)] = pool.run_tasks([SolverTask(function, path)])
    if result.status == "error":
        raise InstanceError(
            f"SCIP failed on {path}. Check its constraints, and scale extreme coefficients."
        )
    if solution_file:
        storage.write_atomically(solution_file, _format_solution(result).encode())
    return result


def _validate_solution_file(solution: InstancePath) -> Path:
    """Check before the solve that its result can be written, and overwrites no input."""
    path = storage.expand_path(solution)
    if path.is_dir() or FILE_NAME.fullmatch(path.name) or path.suffix == ".safetensors":
        raise SettingError(f"solution cannot be {path}. Pass a file name such as answer.sol.")
    with storage.translate_write_errors(path):
        tempfile.TemporaryFile(dir=path.parent).close()
    return path


def _format_solution(result: Result) -> str:
    """Use SCIP's format, which omits zeros."""
    lines = [f"solution status: {result.status}"]
    if result.objective is None:
        lines.append("no solution available")
    else:
        lines.append(f"objective value: {result.objective!r}")
        lines += (f"{name} {value!r}" for name, value in result.values.items() if value)
    return "\n".join(lines) + "\n"


def solve_file(
    file: Path,
    rule_name: RuleName,
    weights: NetworkWeights | None = None,
    time_limit: float | None = None,
    sense: Sense | None = None,
    include_values: bool = False,
) -> Result:
    """Solve in this process. `solve` describes the arguments that the two share.

    Args:
        weights: The network, which only the rule "learned" requires.
        include_values: Whether to fill `Result.values`.
    """
    with open_instance(file, rule_name, time_limit, sense) as instance:
        model, brancher = instance.model, None
        if rule_name == "learned" and weights:
            brancher = _include_brancher(model, weights)
        result = run_solver(model, rule_name, brancher)
        if result.status == "inforunbd" or (result.status == "infeasible" and _has_ray(model)):
            return _disambiguate_status(model, result, time_limit)
        if include_values and result.objective is not None:
            return replace(result, values=_get_solution_values(instance))
        return result


def compile_network(_: Path, weights: NetworkWeights) -> None:
    """Compile the inference code for `weights` in this process, as a `SolverTask`."""
    _include_brancher(Model(), weights)


def _include_brancher(model: Model, weights: NetworkWeights) -> Brancher:
    from tandem.branching.solver.brancher import Brancher  # SCIP's own rules do not import Numba.

    (brancher := Brancher(weights)).include_in(model)
    return brancher


@contextmanager
def open_instance(
    file: Path, rule_name: RuleName, time_limit: float | None, sense: Sense | None
) -> Iterator[Instance]:
    """Read `file` with `sense`, and set the parameters for `rule_name` and `time_limit`."""
    model = (instance := read_instance(file, sense)).model
    model.setParams(get_solver_parameters(rule_name))
    model.setParam("limits/time", min(time_limit or model.infinity(), model.infinity()))
    try:
        yield instance
    finally:
        model.free()  # The reference cycle with a plug-in would delay this until a collection.


def run_solver(model: Model, rule_name: RuleName, brancher: Brancher | None) -> Result:
    """Optimise `model`, and return a result for `rule_name` with the counters of `brancher`."""
    start_time = time.perf_counter()
    try:
        model.optimizeNogil()
        status: str = model.getStatus()
    except Exception as error:
        if not str(error).startswith("SCIP:"):
            raise
        status = "error"  # One failed solve must not abort a comparison or a training run.
    seconds = time.perf_counter() - start_time
    is_transformed = model.getStageName() != "TRANSFORMING"  # An error can leave this stage.
    has_solution = is_transformed and model.getNSols() and status not in ("unbounded", "inforunbd")
    return Result(
        status=status,
        objective=model.getSolObjVal(model.getBestSol()) if has_solution else None,
        nodes=model.getNTotalNodes() if is_transformed else 0,
        seconds=seconds,
        learned_decisions=brancher.decisions if brancher else 0,
        decision_seconds=brancher.seconds if brancher else 0.0,
        rule=rule_name,
        sense="max" if model.getObjectiveSense() == "maximize" else "min",
    )


def _has_ray(model: Model) -> bool:
    """Whether the objective is unbounded over the variables' bounds alone."""
    sign = 1 if model.getObjectiveSense() == "maximize" else -1
    return any(
        model.isInfinity(v.getUbOriginal() if sign * v.getObj() > 0 else -v.getLbOriginal())
        for v in model.getVars()
        if v.getObj()
    )


def _disambiguate_status(model: Model, result: Result, time_limit: float | None) -> Result:
    """Solve for feasibility: SCIP confuses infeasible and unbounded if the LP is unbounded."""
    model.freeTransform()
    model.setObjective(0)
    if time_limit:
        model.setParam("limits/time", min(max(time_limit - result.seconds, 0), model.infinity()))
    feasibility = run_solver(model, result.rule, None)
    status = "unbounded" if feasibility.status == "optimal" else feasibility.status
    return replace(result, status=status, seconds=result.seconds + feasibility.seconds)


def _get_solution_values(instance: Instance) -> dict[str, float]:
    """Omit the auxiliary variables that SCIP adds for indicators and quadratic objectives."""
    model, names = instance
    solution = model.getBestSol()
    return {names[v.name]: model.getSolVal(solution, v) for v in model.getVars() if v.name in names}
