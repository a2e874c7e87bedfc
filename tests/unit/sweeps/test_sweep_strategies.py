"""The strategies, driven as by the scheduler, with computed scores in place of training."""

import json
import math
from pathlib import Path

import pytest
from support import make_small_algorithm

import tandem
from tandem.envs.factory import EnvDescriptor
from tandem.runs.config import read_toml, write_config
from tandem.sweeps.manifest import RunOutcome, SweepManifest
from tandem.sweeps.search import SearchStrategy
from tandem.sweeps.search_space import SearchSpace
from tandem.sweeps.seeds import SeedStrategy
from tandem.sweeps.tracker import SweepTracker
from tandem.sweeps.worker import JobSpec, ProgressMessage


def build_tracker(manifest, env_kwargs=None, **options):
    options = {"steps": 100, "stop_at": None, "eval_every": "auto"} | options
    env = EnvDescriptor("Pendulum-v1", env_kwargs or {}, None)
    job = JobSpec(make_small_algorithm(), env, None, None, options, {})
    return SweepTracker(Path(), manifest, job, {}, None)


def run_search(manifest, search, trial_count, compute_score, seeds=(0,), max_jobs=1000):
    """Return the steps of each job. A score of None fails the run after one high evaluation."""
    space, job_steps = SearchSpace(make_small_algorithm(), search), []
    strategy = SearchStrategy(build_tracker(manifest), space, seeds, trial_count)
    while len(job_steps) < max_jobs and (job := strategy.get_next_job()):
        [(name, seed)], score = job.seeds.items(), compute_score(job.algorithm)
        if score is None:
            strategy.should_stop(ProgressMessage(name, 10, 1000.0))
            strategy.record_outcome(RunOutcome(name, seed, "failed", 10, error="diverged"))
            continue
        for steps in range(10, 101, 10):
            if strategy.should_stop(ProgressMessage(name, steps, score + seed)):
                break
        strategy.record_outcome(RunOutcome(name, seed, "done", steps, score + seed))
        job_steps.append(steps)
    return job_steps


@pytest.fixture(autouse=True)
def _skip_disk_sync(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def test_search_converges_prunes_and_resumes():
    arguments = {"gamma": (0, 1)}, 30, lambda algorithm: -abs(algorithm.gamma - 0.3), (0, 2)
    job_steps = run_search(SweepManifest({}), *arguments, max_jobs=7)
    job_steps += run_search(SweepManifest.read(Path()), *arguments)
    trials = SweepManifest.read(Path()).trials
    assert len(trials) == 30
    assert set(job_steps) == {30, 100}, "a trial is pruned after three tenths"
    assert job_steps.count(100) == 2 * sum(trial.state == "done" for trial in trials)
    assert max(trial.score for trial in trials) == pytest.approx(1, abs=0.03)


def test_invalid_combination_fails_only_its_trial():
    search = {"critic_layers": [[8], [8, 8]], "temperature": [0, 1]}
    run_search(manifest := SweepManifest({}), search, 20, lambda algorithm: 0)
    assert sorted(trial.state for trial in manifest.trials) == ["done"] * 2 + ["failed"] * 2


@pytest.mark.parametrize(
    ("search", "trial_count", "expected_count"),
    [
        ({"batch_size": [32, 64, 128, 256], "n_step": [1, 2, 3]}, 20, 12),
        ({"batch_size": [32, 64, 128], "n_step": [1, 2, 3], "gamma": [0.5, 0.9, 0.99]}, 25, 25),
        ({"batch_size": (2, 30)}, 40, 29),
        ({"batch_size": [8, 8, 16], "n_step": (1, 4)}, 20, 8),
    ],
)
def test_search_runs_every_trial_until_space_is_exhausted(search, trial_count, expected_count):
    def compute_score(algorithm):
        return algorithm.batch_size * algorithm.n_step * algorithm.gamma

    run_search(SweepManifest({}), search, 7, compute_score)
    run_search(manifest := SweepManifest.read(Path()), search, trial_count, compute_score)
    assert len(manifest.trials) == expected_count
    assert len({repr(trial.settings) for trial in manifest.trials}) == expected_count


@pytest.mark.parametrize("max_learning_rate", [1e-2, 1e-3])
def test_search_avoids_region_of_failed_trials(max_learning_rate):
    def compute_score(algorithm):
        rate = algorithm.learning_rate
        return math.log(rate) if rate <= max_learning_rate else None

    run_search(manifest := SweepManifest({}), {"learning_rate": (1e-4, 0.1)}, 40, compute_score)
    failed_trials = [trial for trial in manifest.trials[-20:] if trial.state == "failed"]
    uniform_failure_count = 20 * math.log(0.1 / max_learning_rate) / math.log(1000)
    assert len(failed_trials) < uniform_failure_count
    assert all(trial.score is None for trial in failed_trials)
    assert manifest.get_best_trial().settings["learning_rate"] > max_learning_rate / 2


def test_best_settings_are_current_when_search_is_interrupted():
    manifest = SweepManifest({})
    run_search(manifest, {"gamma": (0, 1)}, 30, lambda algorithm: algorithm.gamma, max_jobs=4)
    completed_trials = [trial for trial in manifest.trials if trial.state == "done"]
    assert len(completed_trials) == 3
    assert read_toml(Path("best.toml")) == {"gamma": max(t.score for t in completed_trials)}


def store_completed_seed(steps=100, score=5.0, **config):
    """Write the files of `seed-0`, and return a manifest in which it is done at 100 steps."""
    Path("seed-0").mkdir(exist_ok=True)
    Path("seed-0/policy.safetensors").touch()
    Path("seed-0/metrics.jsonl").write_text(json.dumps({"steps": steps, "eval_return": score}))
    write_config(Path("seed-0/config.toml"), {"steps": steps} | config)
    return SweepManifest({}, {"seed-0": RunOutcome("seed-0", 0, "done", 100, 5.0)})


@pytest.mark.parametrize("options", [{}, {"steps": 200, "stop_at": 5.0}, {"steps": 50}])
def test_completed_seed_is_not_trained_again(options):
    strategy = SeedStrategy(build_tracker(store_completed_seed(), **options), [0], 1)
    assert strategy.get_next_job() is None


@pytest.mark.parametrize(
    ("stored_run", "options"),
    [
        ({}, {"steps": 200}),
        ({}, {"steps": 200, "stop_at": 6.0}),
        ({"steps": 60}, {}),
        ({"score": -3.0}, {}),
    ],
)
def test_extended_or_modified_seed_loses_its_state_and_score(stored_run, options):
    strategy = SeedStrategy(build_tracker(store_completed_seed(**stored_run), **options), [0], 1)
    assert SweepManifest.read(Path()).runs == {"seed-0": RunOutcome("seed-0", 0, "running", 100)}
    assert strategy.get_next_job().seeds == {"seed-0": 0}


def test_progress_does_not_count_extended_seed_as_ended(monkeypatch, capsys):
    monkeypatch.setattr("tandem.runs.progress.LOG_INTERVAL_SECONDS", 0)
    job = build_tracker(SweepManifest({}), steps=200).base_job
    tracker = SweepTracker(Path(), store_completed_seed(), job, {}, 2)
    SeedStrategy(tracker, [0, 1], 1).should_stop(ProgressMessage("seed-1", 100))
    assert capsys.readouterr().err.startswith("0/2 runs")


def test_new_seed_with_fewer_steps_than_completed_seed_is_rejected():
    with pytest.raises(tandem.SettingError, match="steps is 50, and the run in seed-0 is at 100"):
        SeedStrategy(build_tracker(store_completed_seed(), steps=50), [0, 1], 1)


def test_new_seed_inherits_resolved_auto_values():
    strategy = SeedStrategy(build_tracker(store_completed_seed(envs=3, gamma=0.1)), [0, 1], 1)
    job = strategy.get_next_job()
    assert (job.seeds, job.algorithm) == ({"seed-1": 1}, make_small_algorithm(envs=3))


def test_errors_are_stored_without_secrets():
    env_kwargs = {
        "api_key": "first-value",
        "client": {"password": "second\\value"},
        "url": "tcp://user:third-value@localhost/?token=fourth-value",
        "mode": "ordinary",
    }
    error = "first-value 'second\\\\value' third-value fourth-value api_key='old-value' ordinary"
    stored_outcome = RunOutcome("seed-0", 0, "failed", error=error)
    tracker = build_tracker(SweepManifest({}, {"seed-0": stored_outcome}), env_kwargs)
    tracker.record_outcome(RunOutcome("seed-1", 1, "failed", error=error))
    expected = "<secret> '<secret>' <secret> <secret> api_key='<secret>' ordinary"
    assert [run.error for run in SweepManifest.read(Path()).runs.values()] == [expected] * 2
