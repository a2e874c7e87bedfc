import gzip
import json
import shutil
import signal
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import (
    STORED_RUNS,
    TANDEM_COMMAND,
    read_files,
    read_metric_rows,
    run_command,
    train_quietly,
    wait_until,
)
from support.milps import LP, compute_min_deviation, write_file, write_instances

import tandem
from tandem import branching, storage
from tandem.branching.training import run
from tandem.branching.training.settings import BranchingSettings
from tandem.cli.main import main
from tandem.settings import setting

SMALL = {"progress": False, "workers": 1, "width": 8}


def read_counters():
    checkpoint = storage.read_payload(Path("run/checkpoint/state.safetensors"), "checkpoint")
    return checkpoint.metadata["trainer"]["tally"]


def test_train_selects_on_held_out_instances_and_solve_follows(capfd):
    directory = write_instances(8)
    process = run_command("branch", "train", directory, "--out=run", "--minutes=0.25", "--width=8")
    chosen, counters = branching.load("run").chosen, read_counters()
    assert ("Learning did not help" in process.stdout) == (chosen != "learned"), process
    assert "On 2 held-out instances" in process.stdout
    assert "separating/maxrounds = 0" in process.stderr
    assert len(counters["entries"]) == 2
    assert counters["entries"].keys().isdisjoint(counters["learned_from"])
    assert 11 < counters["seconds"] < 25
    assert read_metric_rows("run")[-1]["steps"] == counters["samples"] > 0
    assert "presolving/maxrestarts = 0" in Path("run/config.toml").read_text()
    assert Path("run/comparison.json").exists()

    assert main(["branch", "solve", "instances/0.lp", "--policy", "run", "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert list(result) == ["status", "objective", "nodes", "seconds", "learned_decisions", "sense"]
    assert result["status"] == "optimal"
    assert result["objective"] == pytest.approx(compute_min_deviation(0))
    assert (result["learned_decisions"] > 0) == (chosen == "learned")

    policy_bytes = Path("run/policy.safetensors").read_bytes()
    repeated = branching.train(directory, out="run", minutes=0.25, **SMALL)
    assert (repeated.samples, repeated.policy.chosen) == (counters["samples"], chosen)
    assert Path("run/policy.safetensors").read_bytes() == policy_bytes


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_interrupted_run_resumes_with_its_samples(signal_number):
    directory = write_instances(4)
    flags = "--out=run", "--method=imitate", "--width=8", "--workers=1"
    command = [*TANDEM_COMMAND, "branch", "train", directory, *flags]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: Path("run/metrics.jsonl").exists() and read_counters()["samples"])
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal_number)
    stderr, counters = process.communicate(timeout=60)[1], read_counters()
    if signal_number == signal.SIGINT:
        assert process.returncode == 130 and f"saved at step {counters['samples']} " in stderr
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))

    episode_files = {file: file.read_bytes() for file in Path("run").rglob("rows-*")}
    minutes = (counters["seconds"] + 4) / 60
    resumed = branching.train(directory, out="run", method="imitate", minutes=minutes, **SMALL)
    episodes = [storage.read_payload(file, "rows") for file in Path("run").rglob("rows-*")]
    assert counters["samples"] < resumed.samples == sum(len(e.arrays["probed"]) for e in episodes)
    assert resumed.policy.chosen == "learned"
    assert episode_files and episode_files.items() <= read_files("run").items()


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "gae", "node_limit": 20, "returns": "time", "clip": 0.3, "critic_tau": 0.1},
        pytest.param({"method": "reinforce", "start": "imitated"}, marks=pytest.mark.slow),
    ],
)
def test_reinforcement_updates_and_resumes(settings):
    def train_for(minutes):
        options = {"out": "run", "rollout_steps": 64, **SMALL, **settings}
        return branching.train(write_instances(3), minutes=minutes, **options).policy.weights.hidden

    initial_weights = train_for(0)
    trained_weights = train_for(0.4 if "start" in settings else 0.08)
    assert not np.array_equal(initial_weights, trained_weights)
    metric_names = {name for row in read_metric_rows("run") for name in row}
    assert {"critic_loss", "actor_loss", "entropy", "kl", "mean_advantage"} <= metric_names
    assert ("agreement" in metric_names) == ("start" in settings)
    assert np.array_equal(train_for(0), trained_weights)


def test_training_ends_early_without_branching(capfd):
    sizes = "--count=3", "--rows=20", "--columns=20", "--density=0.2"
    assert main(["branch", "generate", "setcover", "easy", *sizes]) == 0
    assert main(["branch", "train", "easy", "--out", "run", "--workers=1"]) == 0
    output = capfd.readouterr().out
    assert "network is untrained" in output and "Learning did not help" in output
    assert read_counters()["seconds"] < 60 and branching.load("run").chosen != "learned"


def test_different_run_is_rejected_and_unchanged():
    files = [write_file("a.lp", LP), write_file("b.lp", LP.replace(b"7", b"8"))]
    branching.train(files, out="run", method="imitate", **SMALL)
    expected = read_files("run")
    for changes, cause in [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"method": "auto"}, "method is 'imitate' there"),
        ({"sense": "min"}, "sense is 'file' there"),
    ]:
        with pytest.raises(tandem.SettingError, match=cause):
            branching.train(files, out="run", **SMALL, **changes)
    write_file("b.lp", LP.replace(b"7", b"9"))
    with pytest.raises(tandem.SettingError, match=r"other instances.* 1 of its files \(b\.lp\)"):
        branching.train(files, out="run", **SMALL)
    with pytest.raises(tandem.SettingError, match="algorithm is 'branch' there"):
        train_quietly("Pendulum-v1", out="run")
    assert read_files("run") == expected
    assert main(["eval", "run"]) == 2


def test_instances_are_identified_by_content():
    def train_on(directory):
        branching.train(directory, out="run", minutes=0, **SMALL)
        return tomllib.loads(Path("run/config.toml").read_text())["instances"]

    digest = train_on(write_instances(2))
    with pytest.raises(tandem.SettingError, match=r"other instances.*\(0\.lp, 1\.mps\)"):
        train_on(write_instances(2, "other", first_seed=2))
    moved = Path("instances").rename("moved")
    write_file("moved/renamed.lp.gz", gzip.compress((moved / "0.lp").read_bytes()))
    (moved / "0.lp").unlink()
    assert train_on(moved) == digest
    assert train_on([moved, "other"]) != digest


def test_resumed_run_takes_omitted_settings_from_checkpoint(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class ChangedDefaults(BranchingSettings):
        batch_size: int = setting(64, "")
        probes: int = setting(5, "")

    options = {"instances": write_instances(2), "out": "run", "minutes": 0, "returns": "time"}
    expected = branching.train(method="reinforce", **options, **SMALL).policy.settings
    monkeypatch.setattr(run, "BranchingSettings", ChangedDefaults)
    assert branching.train(**options).policy.settings == expected
    assert main(["branch", "train", "instances", "--out=run", "--config=run/config.toml"]) == 0


def test_format_1_run_accepts_only_its_instances():
    shutil.copytree(STORED_RUNS / "branch", "run")
    with pytest.raises(tandem.SettingError, match="other instances"):
        branching.train(write_instances(2, first_seed=7), out="run", minutes=0)
    resumed = branching.train(STORED_RUNS / "instances", out="run", minutes=0)
    assert resumed.samples == read_metric_rows("run")[-1]["steps"] > 0
    expected = branching.load(STORED_RUNS / "branch").weights
    assert all(map(np.array_equal, resumed.policy.weights, expected, strict=True))
