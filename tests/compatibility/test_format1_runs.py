"""Runs, sweeps and datasets that release 0.1.0 stored. Every later release must open them."""

import json
import shutil
from pathlib import Path

import minari
import numpy as np
import pytest
from compatibility import format1_envs
from compatibility.format1_cases import (
    DATASET_SOURCES,
    FORMAT1_DIRECTORY,
    OFF_POLICY,
    RUN_CASES,
    RUN_OPTIONS,
    SWEEP_OPTIONS,
    run_sweep,
)
from safetensors.numpy import load_file

import tandem

# A search in these networks takes many seconds to compile.
PUBLISHED_FORMS = {"efficient-zero-state", "efficient-zero-image", "efficient-zero-atari"}


def mark_slow(names, slow_names):
    return [
        pytest.param(name, marks=pytest.mark.slow if name in slow_names else ()) for name in names
    ]


def copy_fixture(name):
    """Copy or unpack the fixture `name` into the working directory."""
    if (FORMAT1_DIRECTORY / name).is_dir():
        shutil.copytree(FORMAT1_DIRECTORY / name, name)
    else:
        shutil.unpack_archive(FORMAT1_DIRECTORY / f"{name}.tar.xz")


def copy_run(name):
    """Copy the run `name` with its demonstrations, and return its case."""
    case = RUN_CASES[name]
    copy_fixture(name)
    if demos := case.options.get("demos"):
        copy_fixture(demos)
    return case


def read_expected(name, key):
    return np.array(json.loads((FORMAT1_DIRECTORY / f"{name}.json").read_text())[key])


def read_metrics(directory):
    return [json.loads(line) for line in Path(directory, "metrics.jsonl").read_text().splitlines()]


def read_weight_matrices(directory):
    """Return the bytes of each distinct float matrix in a checkpoint, whatever its key."""
    arrays = load_file(Path(directory, "checkpoint", "state.safetensors"))
    arrays.pop("learner.errors", None)  # Format 1 stored these even without prioritised replay.
    return {
        array.tobytes()
        for array in arrays.values()
        if array.dtype.kind == "f" and array.ndim > 1 and min(array.shape) >= 6
    }


def assert_actions_match(actual, expected, tolerance=1e-3):
    """Compare relative to the largest action, because briefly trained actions are near zero."""
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", RUN_CASES)
def test_stored_policy_returns_recorded_actions(name):
    case = copy_run(name)
    policy, key = case.load_policy(name), "actions"
    if isinstance(case.algorithm, tandem.EfficientZero):
        policy, key = policy.without_search(), "head_actions"
    assert_actions_match(case.compute_actions(policy), read_expected(name, key))
    assert case.load_policy(f"{name}/best.safetensors").origin.score is not None


@pytest.mark.parametrize(
    "name", mark_slow(["efficient-zero-masks", *sorted(PUBLISHED_FORMS)], PUBLISHED_FORMS)
)
def test_stored_policy_returns_recorded_search_actions(name):
    case = copy_run(name)
    actions = case.compute_actions(case.load_policy(name))
    assert_actions_match(actions, read_expected(name, "actions"))


@pytest.mark.parametrize("name", RUN_CASES)
def test_original_call_restores_finished_run(name):
    case = copy_run(name)
    stored_steps, stored_weights = read_metrics(name)[-1]["steps"], read_weight_matrices(name)
    run = case.train_run(name)
    assert run.steps == stored_steps
    assert read_weight_matrices(name) >= stored_weights


@pytest.mark.slow
@pytest.mark.parametrize("name", RUN_CASES)
def test_extended_run_matches_release(name):
    """The release extended the same checkpoint, so a misplaced optimiser moment is detected."""
    case = copy_run(name)
    stored_metrics = read_metrics(name)
    run = case.train_run(name, case.extended_steps)
    metrics = read_metrics(name)
    assert metrics[: len(stored_metrics)] == stored_metrics
    assert metrics[-1]["updates"] > stored_metrics[-1]["updates"] > 0
    expected = read_expected(name, "resumed_actions")
    assert_actions_match(case.compute_actions(run.policy), expected, tolerance=0.02)


def test_stored_run_rejects_other_env_kwargs():
    case = copy_run("sac-class")
    with pytest.raises(tandem.SettingError, match="target"):
        case.train_run("sac-class", 200, env_kwargs={"target": 0.25, "episode_length": 9})


@pytest.mark.parametrize("name", SWEEP_OPTIONS)
def test_stored_sweep_opens_and_reports(name):
    copy_fixture(name)
    manifest = json.loads(Path(name, "sweep.json").read_text())
    result = run_sweep(name)
    assert {run.name: run.score for run in result.runs} == {
        run_name: run["score"] for run_name, run in manifest["runs"].items()
    }
    assert [trial.settings for trial in result.trials] == [
        trial["settings"] for trial in manifest["trials"]
    ]
    tandem.report(name, "report.html")
    assert all(run_name in Path("report.html").read_text() for run_name in manifest["runs"])


@pytest.mark.slow
def test_stored_seed_sweep_extends():
    copy_fixture("sweep-seeds")
    stored_metrics = read_metrics("sweep-seeds/seed-0")
    result = run_sweep("sweep-seeds", steps=136, seeds=3)
    assert [(run.state, run.steps) for run in result.runs] == [("done", 136)] * 3
    assert read_metrics("sweep-seeds/seed-0")[: len(stored_metrics)] == stored_metrics


@pytest.mark.slow
def test_stored_search_extends():
    copy_fixture("sweep-search")
    stored_trials = json.loads(Path("sweep-search/sweep.json").read_text())["trials"]
    trials = run_sweep("sweep-search", trials=3).trials
    assert [trial.state for trial in trials] == ["done"] * 3
    assert [trial.score for trial in trials[:2]] == [trial["score"] for trial in stored_trials]


@pytest.mark.parametrize(
    ("name", "env"),
    [("dataset-pendulum", "Pendulum-v1"), ("dataset-masks", format1_envs.InfoMaskEnv)],
)
def test_stored_dataset_is_accepted_as_demos(name, env):
    copy_fixture(name)
    run = tandem.train(tandem.SAC(**OFF_POLICY), env, 4, demos=name, **RUN_OPTIONS)
    assert run.steps == 4


@pytest.mark.parametrize("name", ["dataset-pendulum", "dataset-minatar", "dataset-gymnax"])
def test_minari_recovers_environment_of_stored_dataset(name):
    """A dataset names the entry point of its environment, which may be inside tandem."""
    copy_fixture(name)
    dataset = minari.MinariDataset(Path(name, "data").absolute())
    episode, (metadata,) = dataset[0], dataset.storage.get_episode_metadata([0])
    observation, _ = dataset.recover_environment().reset(seed=int(metadata["seed"]))
    np.testing.assert_allclose(observation, episode.observations[0], rtol=1e-5)
    assert dataset.spec.env_spec.id == RUN_CASES[DATASET_SOURCES[name]].env
