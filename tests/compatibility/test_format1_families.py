"""One format-1 run of each algorithm family on Pendulum, and one branching run."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import STORED_RUNS, parametrize_first_fast, read_metric_rows, train_quietly

import tandem
from tandem import branching
from tandem.cli.main import main
from tandem.settings import setting

EXPECTED = json.loads((STORED_RUNS / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["actions"])
def test_stored_policy_returns_recorded_actions(name):
    actions = tandem.load(STORED_RUNS / name)(EXPECTED["observations"])
    assert actions == pytest.approx(np.array(EXPECTED["actions"][name]), abs=1e-3)


@parametrize_first_fast("name", *EXPECTED["actions"])
def test_stored_run_resumes_from_its_config(name):
    stored_rows = read_metric_rows(shutil.copytree(STORED_RUNS / name, "run"))
    flags = "--config=run/config.toml", "--out=run", "--steps=200"
    assert main(["train", name, "Pendulum-v1", *flags]) == 0
    rows = read_metric_rows("run")
    assert rows[: len(stored_rows)] == stored_rows
    assert rows[-1]["updates"] > stored_rows[-1]["updates"]


def test_setting_added_after_run_takes_its_default():
    @dataclass(frozen=True, kw_only=True)
    class ExtendedSAC(tandem.SAC):
        novelty: float = setting(0.0, "A setting that the stored run does not record.")

    shutil.copytree(STORED_RUNS / "sac", "run")
    settings = tandem.load("run").origin.settings
    with pytest.raises(tandem.SettingError, match=r"novelty.*0\.0"):
        train_quietly("Pendulum-v1", 124, ExtendedSAC(**settings, novelty=1), out="run")
    assert train_quietly("Pendulum-v1", 124, ExtendedSAC(**settings), out="run").steps == 124


def test_stored_branching_rule_solves_instance():
    result = branching.solve(STORED_RUNS / "instances" / "0.lp", STORED_RUNS / "branch")
    assert result.objective == pytest.approx(EXPECTED["objective"])
    assert result.learned_decisions > 0


@pytest.mark.slow
def test_stored_branching_run_resumes():
    last_row = read_metric_rows(shutil.copytree(STORED_RUNS / "branch", "run"))[-1]
    flags = "--config=run/config.toml", "--out=run", f"--minutes={last_row['seconds'] / 60 + 0.2}"
    assert main(["branch", "train", str(STORED_RUNS / "instances"), *flags]) == 0
    assert read_metric_rows("run")[-1]["steps"] > last_row["steps"]


@pytest.mark.slow
def test_report_lists_stored_runs():
    tandem.report(STORED_RUNS)
    page = Path("report.html").read_text()
    for name in [*EXPECTED["actions"], "branch", "ppo-graphs", "sac-gymnax"]:
        assert name in page
