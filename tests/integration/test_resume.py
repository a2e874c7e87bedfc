"""A resumed run is bit-identical to an uninterrupted one, or reports why it is not."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import optax
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from safetensors.numpy import load_file
from support import (
    REQUIRES_DM_CONTROL,
    SMALL_FLAGS,
    SMALL_GRAPH,
    VERTEX_COVER_FILE,
    make_small_algorithm,
    read_checkpoint_bytes,
    read_files,
    read_metric_rows,
    run_command,
    train_quietly,
)
from support.envs import EchoEnv, make_env_class

import tandem
from tandem.envs.batched import separate
from tandem.runs import checkpoint

CAMERA_SPACE = Dict(camera=Box(0, 255, (8, 8, 2), np.uint8), gear=Discrete(2))
ALL_EFFICIENT_ZERO_FEATURES = {
    "prioritised": True,
    "replay_size": 50,
    "history": 2,
    "value_heads": 3,
}
ALL_EFFICIENT_ZERO_FEATURES |= {"value_target": "mixed", "td_updates": 40, "td_steps": 20}
ALL_EFFICIENT_ZERO_FEATURES |= {"imagined_steps": 0, "act_every": 24, "target_every": 40}


def read_untimed_metrics(directory):
    return [row | {"seconds": 0, "steps_per_second": 0} for row in read_metric_rows(directory)]


def read_row_file(directory, start):
    (file,) = Path(directory, "checkpoint").glob(f"rows-{start}-*")
    return load_file(file)


@pytest.mark.parametrize(
    ("algorithm_class", "env", "stop_step"),
    [
        (tandem.SAC, "Pendulum-v1", 900),
        (tandem.TD3, "Hopper-v5", 300),
        pytest.param(tandem.DDPG, "Pendulum-v1", 500, marks=pytest.mark.slow),
        (tandem.QSM, "Pendulum-v1", 500),
    ],
)
def test_new_process_resumes_mid_episode(algorithm_class, env, stop_step):
    train_quietly(env, 1200, make_small_algorithm(algorithm_class), out="uninterrupted")
    train_quietly(env, stop_step, make_small_algorithm(algorithm_class), out="resumed")
    result = run_command(
        "train", algorithm_class.name, env, "--steps=1200", "--out=resumed", *SMALL_FLAGS
    )
    assert result.returncode == 0, result.stderr
    assert "new episode" not in result.stderr
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (EchoEnv, {}),
        (EchoEnv, {"replay_size": 50, "schedule": "cosine", "normalise_rewards": "standardise"}),
        (lambda: SyncVectorEnv([partial(EchoEnv, 3), partial(EchoEnv, 7, True)]), {}),
        pytest.param("HalfCheetah-v5", {"envs": 1, "dtype": "float64"}, marks=pytest.mark.slow),
        (EchoEnv, {"algorithm_class": tandem.QSM, "dtype": "float64", "replay_size": 50}),
        (EchoEnv, {"gsde": True, "gsde_period": 3, "history": 3, "replay_size": 50}),
        (
            EchoEnv,
            {
                "algorithm_class": tandem.TD3,
                "gsde": True,
                "gsde_rollout": 30,
                "gsde_features": "network",
            },
        ),
        pytest.param(
            EchoEnv,
            {
                "algorithm_class": tandem.DDPG,
                "noise": "ou",
                "prioritised": True,
                "replay_size": 50,
            },
            marks=pytest.mark.slow,
        ),
        (
            EchoEnv,
            {
                "algorithm_class": tandem.TD3,
                "history": 2,
                "history_encoder": "gru",
                "dtype": "float64",
            },
        ),
        (make_env_class(CAMERA_SPACE, Discrete(3)), {"replay_size": 50, "history": 2}),
        pytest.param("CartPole-v1", {}, marks=pytest.mark.slow),
        (
            "Taxi-v4",
            {"algorithm_class": tandem.A2C, "envs": 4, "entropy_weight": 1, "entropy_decay": 0.1},
        ),
        pytest.param(
            EchoEnv,
            {"algorithm_class": tandem.Reinforce, "envs": 4, "critic_tau": 0.1, "history": 2},
            marks=pytest.mark.slow,
        ),
        (EchoEnv, {"algorithm_class": tandem.PPO, "envs": 4, "gsde": True, "kl_limit": 0.01}),
        (EchoEnv, {"algorithm_class": tandem.EfficientZero, **ALL_EFFICIENT_ZERO_FEATURES}),
        pytest.param(
            EchoEnv,
            {"algorithm_class": tandem.EfficientZero, "dtype": "float64"},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            f"{VERTEX_COVER_FILE}:VertexCover",
            {"algorithm_class": tandem.PPO, "envs": 4, **SMALL_GRAPH},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_resuming_at_every_report_is_bit_identical(env, settings):
    options = {"algorithm": make_small_algorithm(**settings), "report_every": 20, "eval_every": 60}
    options |= {"eval_max_steps": 10}
    train_quietly(env, out="uninterrupted", **options)
    while train_quietly(env, out="resumed", callback=lambda _: True, **options).steps < 200:
        pass
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")
    assert read_untimed_metrics("resumed") == read_untimed_metrics("uninterrupted")
    assert (
        Path("resumed/best.safetensors").read_bytes()
        == Path("uninterrupted/best.safetensors").read_bytes()
    )


def test_checkpoint_appends_new_rows_and_deletes_evicted_rows():
    for steps in 40, 80, 120, 160:
        train_quietly(EchoEnv, steps, make_small_algorithm(replay_size=70), out="run")
    row_files = {file.stem for file in Path("run/checkpoint").glob("rows-*")}
    assert row_files == {"rows-80-120", "rows-120-160"}


class PerturbedEnv(EchoEnv):
    """Deterministic, except for an offset in the observation at `perturbed_step`."""

    perturbed_step = None

    def __init__(self):
        super().__init__(length=1000)

    def sample_observation(self):
        return super().sample_observation() + (self.t == self.perturbed_step) * np.float32(1e-3)


@pytest.mark.parametrize(
    ("perturbed_step", "reason"), [(0, "its reset did not"), (7, "step 7 of its last")]
)
def test_episode_replay_stops_at_first_mismatch(perturbed_step, reason, caplog):
    train_quietly(PerturbedEnv(), 30, out="run")
    env = PerturbedEnv()
    env.perturbed_step = perturbed_step
    train_quietly(env, 35, out="run")
    assert f"starts a new episode, because {reason}" in caplog.text
    assert (len(env.received_actions), env.episode) == (perturbed_step + 5, 1)
    assert read_row_file("run", 30)["previous"].tolist() == [-1, 30, 31, 32, 33]
    assert not read_row_file("run", 0)["terminated"].any()


@pytest.mark.parametrize(("steps", "replayed_count"), [(20, 20), (21, 0)])
def test_episode_replay_has_maximum_length(steps, replayed_count, monkeypatch, caplog):
    monkeypatch.setattr(separate, "MAX_REPLAY_STEPS", 20)
    train_quietly(PerturbedEnv(), steps, out="run")
    env = PerturbedEnv()
    train_quietly(env, steps + 5, out="run")
    assert len(env.received_actions) == replayed_count + 5
    assert ("longer than the 20 steps" in caplog.text) == (not replayed_count)


def test_vector_env_starts_new_episodes_on_resume(caplog, algorithm_class):
    for steps in 6, 10:
        train_quietly(
            VectorWrapper(SyncVectorEnv([PerturbedEnv, PerturbedEnv])),
            steps,
            make_small_algorithm(algorithm_class),
            out="run",
        )
    assert "a vector environment cannot be replayed" in caplog.text
    assert read_row_file("run", 6)["previous"].tolist() == [-1, -1, 6, 7]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"algorithm": make_small_algorithm(gamma=0.9)}, "gamma is 0.99 there and 0.9 here"),
        (
            {"algorithm": make_small_algorithm(tandem.TD3)},
            "algorithm is 'sac' there and 'td3' here. Pass the stored",
        ),
        ({"env_kwargs": {"g": 2}}, "env is"),
        ({"networks": tandem.Networks(actor_optimiser=optax.sgd(1))}, r"networks is \[\] there"),
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"horizon": 9}, "horizon is 40 there"),
        ({"steps": 20}, "steps is 20, and the run .* is at 40"),
        ({"env": EchoEnv}, "env is 'Pendulum-v1' there and 'EchoEnv' here"),
        ({"env": lambda: gym.make("Pendulum-v1", g=2.0)}, r"Pendulum-v1\(g=2.0\)"),
        ({"env": lambda: gym.wrappers.ClipReward(gym.make("Pendulum-v1"), -1)}, "ClipReward of"),
    ],
)
def test_different_run_is_rejected_without_writing(change, message):
    arguments = {"env": "Pendulum-v1", "steps": 40, "out": "run"}
    train_quietly(**arguments)
    before = read_files("run")
    with pytest.raises(tandem.SettingError, match=message):
        train_quietly(**arguments | change)
    assert read_files("run") == before


def test_finished_run_is_returned_unchanged():
    first = train_quietly(EchoEnv, 42, out="run")
    second = train_quietly(EchoEnv, 42, out="run")
    assert (second.steps, second.score) == (44, first.score)
    assert len(read_metric_rows("run")) == 1


def test_results_without_checkpoint_are_not_overwritten():
    train_quietly(EchoEnv, 40, out="run")
    Path("run/checkpoint/state.safetensors").unlink()
    before = read_files("run")
    with pytest.raises(tandem.StorageError, match="no checkpoint to resume from"):
        train_quietly(EchoEnv, 80, out="run")
    assert read_files("run") == before


@pytest.mark.parametrize("name", ["state", "rows-0-40"])
def test_corrupt_checkpoint_is_reported_and_not_modified(name):
    train_quietly(EchoEnv, 40, out="run")
    file = Path(f"run/checkpoint/{name}.safetensors")
    file.write_bytes(file.read_bytes()[:-1] + b"\x07")
    before = read_files("run")
    with pytest.raises(tandem.StorageError, match=f"{name}.safetensors is damaged"):
        train_quietly(EchoEnv, 80, out="run")
    assert read_files("run") == before


@REQUIRES_DM_CONTROL
def test_dm_control_trains_resumes_and_evaluates(caplog):
    env, options = (
        "dm_control/cartpole-swingup-v0",
        {"algorithm": make_small_algorithm(envs=1), "eval_every": 0},
    )
    train_quietly(env, 1100, out="uninterrupted", **options)
    for steps in 1050, 1100:  # Its second episode starts from a legacy RandomState.
        train_quietly(env, steps, out="resumed", **options)
    assert "new episode" not in caplog.text
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")
    result = run_command("eval", "resumed", "--episodes=1", "--max-steps=5")
    assert (result.returncode, result.stderr) == (0, "")


def test_checkpoint_splits_rows_across_files(monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_ROW_FILE_BYTES", 1000)
    for out, stops in ("uninterrupted", [200]), ("resumed", [20, 120, 200]):
        for steps in stops:
            train_quietly(EchoEnv, steps, make_small_algorithm(replay_size=70), out=out)
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")
    assert len(list(Path("uninterrupted/checkpoint").glob("rows-*"))) == 4


@pytest.mark.slow
def test_new_process_resumes_mid_rollout():
    algorithm = make_small_algorithm(tandem.PPO, envs=4)
    for out, steps in ("uninterrupted", 400), ("resumed", 220):
        train_quietly("Hopper-v5", steps, algorithm, out=out, horizon=400)
    result = run_command(
        "train", "ppo", "Hopper-v5", "--config=uninterrupted/config.toml", "--out=resumed"
    )
    assert result.returncode == 0, result.stderr
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")
