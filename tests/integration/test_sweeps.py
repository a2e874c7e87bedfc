import dataclasses
import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import (
    SMALL_FLAGS,
    SMALL_OFF_POLICY,
    TANDEM_COMMAND,
    TEST_ENVS_FILE,
    make_small_algorithm,
    read_checkpoint_bytes,
    read_files,
    run_command,
    train_quietly,
    wait_until,
)
from support.envs import EchoEnv

import tandem
from tandem.cli.main import main
from tandem.runs.config import read_toml
from tandem.sweeps.manifest import RunOutcome, SweepManifest

OPTIONS = {"progress": False, "eval_episodes": 1, "out": "sweep"}


class ConfiguredEnv(EchoEnv):
    def __init__(self, length=5, data_file=None, api_key=None):
        super().__init__(length)


def create_short_env():
    return EchoEnv(3)


def create_long_env():
    return EchoEnv(9)


def store_sweep(env, algorithm=None, **options):
    """Create a sweep that counts as trained without starting a worker, and return its call."""
    algorithm, jobs = algorithm or make_small_algorithm(), []

    def record_steps(scheduler, strategy):
        while job := strategy.get_next_job():
            jobs.append(job)
            for name, seed in job.seeds.items():
                strategy.record_outcome(RunOutcome(name, seed, "running", 1))

    def call_sweep(env=env, algorithm=algorithm, **changes):
        """Return the first job of a call with `changes`, in which None removes an argument."""
        arguments = OPTIONS | {"steps": 120, "seeds": 1} | options | changes
        jobs.clear()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tandem.sweeps.scheduler.SweepScheduler.run_jobs", record_steps)
            tandem.sweep(algorithm, env, **{k: v for k, v in arguments.items() if v is not None})
        return jobs[0]

    call_sweep()
    return call_sweep


def test_seed_matches_single_run_and_sweep_extends():
    result = tandem.sweep(make_small_algorithm(), "Pendulum-v1", 120, seeds=1, seed=3, **OPTIONS)
    single_run = train_quietly("Pendulum-v1", 120, seed=3, out="single")
    assert read_checkpoint_bytes("sweep/seed-3") == read_checkpoint_bytes("single")
    assert result.runs == [RunOutcome("seed-3", 3, "done", 120, single_run.score)]

    original_files = read_files("sweep/seed-3")
    result = tandem.sweep(tandem.SAC(), "Pendulum-v1", 120, seeds=2, seed=3, **OPTIONS)
    assert read_files("sweep/seed-3") == original_files
    assert [run.state for run in result.runs] == ["done", "done"]
    configs = [read_toml(Path(f"sweep/seed-{seed}/config.toml")) for seed in (3, 4)]
    assert configs[1] == configs[0] | {"seed": 4}
    with pytest.raises(tandem.SettingError, match="eval_max_steps is None there"):
        tandem.sweep(make_small_algorithm(), "Pendulum-v1", 120, eval_max_steps=5, **OPTIONS)
    with pytest.raises(tandem.SettingError, match=r"different sweep: gamma is 0\.99 there"):
        tandem.sweep(make_small_algorithm(gamma=0.5), "Pendulum-v1", 120, seed=9, **OPTIONS)


def test_omitted_settings_come_from_stored_sweep_after_defaults_change():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class NextReleaseSAC(tandem.SAC):
        defaults = {"gamma": 0.5, "n_step": 7}  # noqa: RUF012

    search = {"tau": (0.01, 0.1)}
    call_sweep = store_sweep(EchoEnv, search=search, trials=1, seeds=2, seed=4, eval_episodes=3)
    omitted = dict.fromkeys(["steps", "seeds", "seed", "eval_episodes"])
    job = call_sweep(algorithm=NextReleaseSAC(**SMALL_OFF_POLICY), **omitted)
    assert job.algorithm.to_dict() == make_small_algorithm(tau=job.algorithm.tau).to_dict()
    assert (job.options["steps"], job.options["eval_episodes"]) == (120, 3)
    assert job.seeds == {"trial-0/seed-4": 4}


def test_other_factory_is_rejected():
    call_sweep = store_sweep(create_short_env, eval_env=create_short_env)
    call_sweep(seeds=2)
    for changes in {"env": create_long_env}, {"eval_env": create_long_env}, {"eval_env": None}:
        with pytest.raises(tandem.SettingError, match="different sweep"):
            call_sweep(**changes)


def test_other_path_argument_is_rejected():
    for year in 2023, 2024:
        Path(f"{year}.csv").write_text(str(year))
    call_sweep = store_sweep(ConfiguredEnv, env_kwargs={"data_file": Path("2023.csv")})
    with pytest.raises(tandem.SettingError, match=r"different sweep.*data_file"):
        call_sweep(env_kwargs={"data_file": Path("2024.csv")})


def test_demonstrations_are_compared_by_contents():
    def write_dataset(action):
        states, actions = np.zeros((4, 3), np.float32), np.full((4, 1), action, np.float32)
        np.savez("demos.npz", states=states, actions=actions, traj_lengths=[4])

    bounds = {"obs_min": [-1] * 3, "obs_max": [1] * 3, "action_min": [-2], "action_max": [2]}
    np.savez("normalization.npz", **bounds)
    write_dataset(0.25)
    call_sweep = store_sweep("Pendulum-v1", make_small_algorithm(tandem.QSM), demos="demos.npz")
    shutil.copy("demos.npz", "renamed.npz")
    call_sweep(demos="renamed.npz")
    write_dataset(0.5)
    for demos in "demos.npz", None:
        with pytest.raises(tandem.SettingError, match="different sweep: demos"):
            call_sweep(demos=demos)


def test_format_1_sweep_resumes_without_its_secrets_and_removed_settings():
    env_kwargs = {"api_key": "hidden-value", "length": 4}
    call_sweep = store_sweep(ConfiguredEnv, make_small_algorithm(tandem.QSM), env_kwargs=env_kwargs)
    document = json.loads(Path("sweep/sweep.json").read_text()) | {"format_version": 1}
    for key in "env_identity", "demos_digest":
        del document["identity"][key]
    document["identity"] |= {"gsde": False, "smoothness": 0.0, "gsde_layers": [64]}
    document["identity"]["env_kwargs"] = ["api_key='hidden-value'", "length=4"]
    document["runs"]["seed-9"] = vars(RunOutcome("seed-9", 9, "failed", error="no hidden-value"))
    Path("sweep/sweep.json").write_text(json.dumps(document))

    with pytest.raises(tandem.SettingError, match="length=4") as error_info:
        call_sweep(env_kwargs=env_kwargs | {"length": 6})
    assert "hidden" not in str(error_info.value)
    assert call_sweep().env.kwargs == env_kwargs
    assert not [path for path, data in read_files("sweep").items() if b"hidden" in data]


def test_home_directory_is_expanded(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("home").mkdir()
    Path("home/plant.py").write_text("from support.envs import EchoEnv")
    assert store_sweep("~/plant.py:EchoEnv", out="~/sweep")().env.env == "home/plant.py:EchoEnv"
    assert Path("home/sweep/sweep.json").exists()


@pytest.mark.parametrize("blocked_path", ["sweep", "sweep/config.toml"])
def test_unusable_output_directory_raises_storage_error(blocked_path):
    Path(blocked_path).parent.mkdir(exist_ok=True)
    Path(blocked_path).write_text("steps = 1")
    with pytest.raises(tandem.StorageError, match="sweep"):
        tandem.sweep(make_small_algorithm(), EchoEnv, **OPTIONS)
    assert read_files(".") == {Path(blocked_path): b"steps = 1"}


@pytest.mark.slow
def test_images_and_custom_networks_match_single_run():
    Path("custom.py").write_text("""
import equinox, gymnasium, numpy, tandem
from support import envs

def build_actor(input_size, output_size, key):
    return equinox.nn.Linear(input_size, output_size, key=key)

networks = tandem.Networks(actor=build_actor)
image_space = gymnasium.spaces.Box(0, 255, (32, 32, 3), numpy.uint8)
Camera = envs.make_env_class(image_space, envs.BaseTestEnv.action_space)
""")
    flags = "custom.py:Camera", "--networks=custom.py:networks", "--steps=120", "--warmup-steps=40"
    assert main(["sweep", "sac", *flags, "--seeds=2", "--out=sweep"]) == 0
    assert main(["train", "sac", *flags, "--out=single"]) == 0
    assert read_checkpoint_bytes("sweep/seed-0") == read_checkpoint_bytes("single")


def test_failed_run_and_dead_worker_do_not_affect_other_runs():
    Path("flaky.py").write_text(f"""
import os, sys
sys.path.append({str(TEST_ENVS_FILE.parents[1])!r})
from support.envs import EchoEnv

class FlakyEnv(EchoEnv):
    def __init__(self, api_key):
        super().__init__()
        assert api_key == "hidden" + "-value"
        self.api_key = api_key

    def step(self, action):
        if len(self.received_actions) == 20 and not os.path.exists("sweep/seed-1"):
            raise ZeroDivisionError(f"the simulator rejected {{self.api_key}}")
        if len(self.received_actions) == 25 and not os.path.exists("died"):
            open("died", "w").close()
            os._exit(9)
        return super().step(action)
""")
    flags = "--seeds=2", "--jobs=1", "--steps=120", "--out=sweep", *SMALL_FLAGS
    process = run_command(
        "sweep", "sac", "flaky.py:FlakyEnv", *flags, "--env-kwargs", "api_key=hidden-value"
    )
    assert process.returncode == 1
    assert "1 of 2 runs finished" in process.stdout
    for text in "seed-0 failed", 'flaky.py", line', "simulator rejected <secret>", "exit status 9":
        assert text in process.stderr
    assert "hidden-value" not in process.stdout + process.stderr
    assert not [path for path, data in read_files("sweep").items() if b"hidden-value" in data]
    env_kwargs = {"api_key": "hidden-value"}
    train_quietly("flaky.py:FlakyEnv", 120, seed=1, env_kwargs=env_kwargs, out="single")
    assert read_checkpoint_bytes("sweep/seed-1") == read_checkpoint_bytes("single")


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_interrupted_sweep_resumes_exactly(signal_number):
    flags = ["sweep", "sac", f"{TEST_ENVS_FILE}:SlowEnv", "--seeds=2", "--steps=600", *SMALL_FLAGS]
    flags += ["--out=sweep", "--report-every=100", "--eval-episodes=1", "--checkpoint-seconds=0.1"]
    with subprocess.Popen([*TANDEM_COMMAND, *flags], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(f.stat().st_size for f in Path().glob("sweep/*/metrics.jsonl")))
        process.send_signal(signal_number)
    assert process.returncode in (130, -signal.SIGKILL)
    assert all(run.state == "running" for run in SweepManifest.read(Path("sweep")).runs.values())
    assert main(flags) == 0
    train_quietly(EchoEnv, 600, out="single")
    assert read_checkpoint_bytes("sweep/seed-0") == read_checkpoint_bytes("single")


@pytest.mark.slow
def test_best_settings_of_command_line_search_reproduce_best_trial(capsys):
    search = ["--search", "learning-rate=1e-4..1e-2", "actor_layers=[8,8],[4]", "rms_norm=true"]
    env = f"{TEST_ENVS_FILE}:EchoEnv"
    flags = [env, "--steps=120", *SMALL_FLAGS, "--trials=2", "--out=sweep"]
    assert main(["sweep", "sac", *flags, *search]) == 0
    best = max(SweepManifest.read(Path("sweep")).trials, key=lambda trial: trial.score)
    assert f"The best is {best.name}" in capsys.readouterr().out
    assert read_toml(Path("sweep/best.toml")).items() >= best.settings.items()
    assert main(["train", "sac", env, "--config=sweep/best.toml", "--out=single"]) == 0
    assert read_checkpoint_bytes("single") == read_checkpoint_bytes(f"sweep/{best.name}/seed-0")


@pytest.mark.parametrize(
    ("env", "changes", "message"),
    [
        ("Pendlum-v1", {}, "Did you mean Pendulum-v1"),
        (EchoEnv(), {}, "creates its own environment"),
        (EchoEnv, {"seeds": 0}, "seeds cannot be 0"),
        (EchoEnv, {"trials": 3}, "trials does nothing"),
        (EchoEnv, {"files": ["a"]}, "files does nothing"),
        (EchoEnv, {"demos": "missing.npz"}, "missing.npz"),
        (EchoEnv, {"search": {"gama": (0, 1)}}, "Did you mean gamma"),
        (EchoEnv, {"search": {"gamma": (0, 2)}}, "gamma cannot be 2"),
        (EchoEnv, {"search": {"gamma": (1, 0)}}, "a lower and a higher"),
        (EchoEnv, {"search": {"gamma": 0.5}}, "list of choices"),
        (EchoEnv, {"search": {"gamma": [0.5]}, "stop_at": 1}, "equal steps"),
        (EchoEnv, {"ray": "no-port"}, "expected HOST:PORT"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_write(env, changes, message):
    with pytest.raises(tandem.Error, match=message):
        tandem.sweep(make_small_algorithm(), env, **OPTIONS | changes)
    assert not any(Path().iterdir())


def test_ray_address_without_listener_is_rejected():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        with pytest.raises(tandem.SettingError, match="No Ray cluster is listening"):
            tandem.sweep(make_small_algorithm(), EchoEnv, ray=address, **OPTIONS)
    assert not any(Path().iterdir())
