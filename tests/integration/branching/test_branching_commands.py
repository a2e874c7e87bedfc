import json
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from pyscipopt import Model
from support import TANDEM_COMMAND, wait_until
from support.milps import (
    MILP_FIXTURES,
    build_market_split,
    compute_min_deviation,
    kill_process,
    make_random_rule,
    write_instances,
    write_model,
)

import tandem
from tandem import branching
from tandem.branching.rule import RULE_NAMES
from tandem.branching.solver.pool import SolverPool, SolverTask
from tandem.cli.main import main

MAXIMISATION_WITHOUT_SENSE = MILP_FIXTURES / "mip_indexed.mps.gz"


def run_branch(capfd, *arguments):
    assert main(["branch", *map(str, arguments)]) == 0
    return capfd.readouterr().out


def test_solution_file_is_readable_by_scip():
    file = write_model(build_market_split(1), "split.mps")
    result = branching.solve(file, rule="pscost", solution="answer.sol")
    (model := Model()).readProblem(str(file))
    solution = model.readSolFile("answer.sol")
    assert model.checkSol(solution, original=True)
    assert model.getSolObjVal(solution) == pytest.approx(compute_min_deviation(1))
    assert result.objective == pytest.approx(compute_min_deviation(1))
    assert set(result.values) == {variable.name for variable in model.getVars()}


@pytest.mark.parametrize("solution", ["split.mps", ".", "missing/answer.sol"])
def test_invalid_solution_path_is_rejected_before_solving(solution):
    expected = write_model(build_market_split(1, size=60), "split.mps").read_bytes()
    with pytest.raises(tandem.Error, match=re.escape(solution)):
        branching.solve("split.mps", rule="stock", solution=solution)
    assert Path("split.mps").read_bytes() == expected


def test_solve_reports_and_overrides_sense(capfd):
    arguments = "solve", MAXIMISATION_WITHOUT_SENSE, "--rule=stock"
    assert "Status: unbounded\nSense: min\n" in run_branch(capfd, *arguments)
    result = json.loads(run_branch(capfd, *arguments, "--sense=max", "--json", "--solution=a.sol"))
    assert (result["objective"], result["sense"]) == (pytest.approx(17.5), "max")
    assert {"x[1,2] 5.0", "größe 1.0"} < set(Path("a.sol").read_text("utf-8").splitlines())


def test_compare_overrides_sense():
    comparison = branching.compare(
        MAXIMISATION_WITHOUT_SENSE, make_random_rule(), sense="max", workers=1
    )
    [results] = comparison.results.values()
    assert [result.objective for result in results.values()] == pytest.approx([17.5] * 4)


def test_compare_always_runs_network(capfd):
    make_random_rule(chosen="pscost").save("rule.safetensors")
    arguments = "compare", write_instances(2), "--policy", "rule.safetensors", "--json"
    output = json.loads(run_branch(capfd, *arguments))
    assert (output["chosen"], tuple(output["rules"])) == ("pscost", RULE_NAMES)
    assert all(list(row) == ["seconds", "nodes", "solved"] for row in output["rules"].values())
    comparison = branching.compare("instances", "rule.safetensors")
    for seed, results in enumerate(comparison.results.values()):
        for name, result in results.items():
            assert result.objective == pytest.approx(compute_min_deviation(seed, 11 + seed))
            assert (result.learned_decisions > 0) == (name == "learned")


def test_solver_crash_names_file():
    with SolverPool(1) as pool, pytest.raises(tandem.InstanceError, match=r"died on a\.lp 3 times"):
        list(pool.run_tasks([SolverTask(kill_process, Path("a.lp"))]))


def test_sigint_ends_long_solve():
    file = write_model(build_market_split(0, 80), "hard.lp")
    command = [*TANDEM_COMMAND, "branch", "solve", file, "--rule=stock"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE)
    [worker] = wait_until(psutil.Process(process.pid).children)
    wait_until(lambda: worker.cpu_times().user > 0.3)  # The pool has registered it by then.
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=10)[1], process.returncode) == (b"", 130)
    assert not worker.is_running()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trian", "Did you mean train"),
        ("train nowhere --out run", "nowhere: No such file"),
        ("train broken --out run", "bad.lp: it does not finish with End"),
        ("train instances/0.lp --out run", "two different instances"),
        ("train instances --out run --minutes -1", "minutes cannot be -1"),
        ("train instances --out run --method dqn", "Choose from: auto, imitate, reinforce, gae"),
        ("train instances --out run --returns time", "returns.* in imitation"),
        ("solve instances/0.lp", "Pass a policy"),
        ("solve instances/0.lp --policy run", "no policy file"),
        ("solve instances/0.lp --rule stock --time-limit 0", "time_limit cannot be 0"),
        ("solve instances/0.lp --rule stock --sense up", "Choose from: min, max"),
        ("generate cover run", "Did you mean setcover"),
        ("generate auction run --rows 5", "Unknown setting --rows"),
    ],
)
def test_invalid_arguments_give_one_message_and_no_output(arguments, cause, capfd):
    write_instances(2)
    (write_instances(2, "broken") / "bad.lp").write_text("Maximize\n x\n")
    assert main(["branch", *arguments.split()]) == 2
    message = capfd.readouterr().err.splitlines()[-1]
    assert re.match(f"error: .*{cause}", message) and not Path("run").exists()
