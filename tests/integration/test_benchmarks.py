"""The benchmarks' entry point, task suite, search, and the documented tables."""

import json
import re
import sys
from pathlib import Path

import pytest

from benchmarks.__main__ import main
from benchmarks.curves import CurveRecorder, compute_mean_return
from benchmarks.harness import REPOSITORY_ROOT, RESULTS_ROOT
from benchmarks.tasks.dc_motor import PiController
from benchmarks.tasks.suite import TASKS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks require Linux.")

DOCUMENTED_TABLES = re.findall(
    r"^Table `(\S+)`(?: on `(\S+)`)?:\n\n((?:\|.*\n)+)",
    (REPOSITORY_ROOT / "docs" / "benchmarks.md").read_text(),
    re.MULTILINE,
)
STUDY = """
tasks = ["pendulum"]
seeds = [100]
timeout_seconds = 0.001
[candidates.small]
warmup_steps = 800
actor_layers = [8]
critic_layers = [8]
grid = { batch_size = [8] }
"""


def run_search(directory: Path, study: str, *flags: str) -> int:
    (directory / "study.toml").write_text(study)
    return main(["search", str(directory / "study.toml"), f"--results={directory}", *flags])


def test_documented_tables_match_the_stored_results(capsys):
    assert len(DOCUMENTED_TABLES) > 30
    for name, machine, table in DOCUMENTED_TABLES:
        assert main(["tables", name, "--mode=read", f"--results={RESULTS_ROOT / machine}"]) == 0
        assert table in capsys.readouterr().out


def test_read_mode_reports_a_missing_result(tmp_path, capsys):
    assert main(["tables", "workers", "--mode=read", f"--results={tmp_path}"]) == 2
    assert "workers.json does not exist" in capsys.readouterr().err


@pytest.mark.parametrize("task_name", [name for name in TASKS if name.startswith("regulator")])
def test_regulator_target_is_three_percent_below_the_lqr_return(task_name):
    task = TASKS[task_name]
    env = task.make_eval_env()
    controller, limit = env.unwrapped.build_lqr_controller(), env.unwrapped.action_limit
    lqr_return = compute_mean_return(lambda state: controller(state) / limit, env, task.eval_seeds)
    assert task.target == pytest.approx(1.03 * lqr_return, abs=2e-3)


def test_dc_motor_target_is_the_pi_controller_return():
    task = TASKS["dc-motor"]
    env_in_volts = task.make_eval_env().env
    pi_return = compute_mean_return(PiController(), env_in_volts, task.eval_seeds)
    assert task.target == pytest.approx(pi_return, abs=1e-3)


def test_reward_shift_applies_to_training_only():
    task = TASKS["regulator-shifted"]
    training_return, eval_return = (
        compute_mean_return(lambda state: 0 * state[:2], env, [0])
        for env in (task.make_training_env(), task.make_eval_env())
    )
    assert training_return - eval_return == pytest.approx(100 * 100)


def test_recorder_widens_its_interval_and_records_the_last_step():
    recorder = CurveRecorder(TASKS["pendulum"], 100, 10, interval_fraction=0.5, evaluate=False)
    stop_steps = [steps for steps in range(1, 101) if recorder.record_point(steps, abs)]
    assert [point["steps"] for point in recorder.points] == [10, 20, 30, 50, 80, 100]
    assert stop_steps == [100]


def test_search_trains_resumes_and_rejects_changed_settings(tmp_path, capsys):
    assert run_search(tmp_path, STUDY, "--time-limit=0") == 0
    assert not list(tmp_path.rglob("*.json"))

    assert run_search(tmp_path, STUDY) == 0
    [result_path] = tmp_path.rglob("*.json")
    [point] = json.loads(result_path.read_text())["points"]
    assert point["steps"] == 1000
    assert "| small,batch_size=8 | 0/1 | 0.0 | 60,000 | 0 |" in capsys.readouterr().out

    assert run_search(tmp_path, STUDY) == 0
    assert "measuring" not in capsys.readouterr().err
    assert run_search(tmp_path, STUDY.replace("800", "900")) == 1
    assert "Rename the candidate" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pendulum", "held-out", "must not include held-out tasks"),
        ("pendulum", "pendulm", "unknown tasks ['pendulm']"),
        ("seeds", "seed", "unexpected keyword argument 'seed'"),
    ],
)
def test_search_rejects_an_invalid_study(tmp_path, capsys, old, new, message):
    assert run_search(tmp_path, STUDY.replace(old, new)) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_compare_versions_finds_identical_arrays_in_one_version(capsys):
    assert main(["compare-versions", sys.executable, "--cases", "ddpg"]) == 0
    assert re.search(r"\| ddpg \| policy (\d+)/\1, learner (\d+)/\2,", capsys.readouterr().out)
