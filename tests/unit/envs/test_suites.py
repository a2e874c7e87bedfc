"""The benchmark suites, with their real emulators and renderer."""

import subprocess
import sys
from ctypes.util import find_library

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from support import (
    REQUIRES_DM_CONTROL,
    get_stored_transitions,
    make_small_algorithm,
    open_trainer,
    read_checkpoint_bytes,
    run_command,
    train_quietly,
)
from support.batched_envs import ScalarEnv

import tandem
from tandem.algorithms.efficient_zero.updates import update_model
from tandem.envs.factory import EnvFactory
from tandem.envs.suites import get_portable_spec
from tandem.loops.learner import Update

REQUIRES_OSMESA = pytest.mark.skipif(not find_library("OSMesa"), reason="needs libosmesa6")
SHORT_RUN_SETTINGS = {
    "batch_size": 2,
    "envs": 1,
    "warmup_steps": 12,
    "final_updates": 0,
    "rate_warmup": 10,
    "replay_size": 1000,
    "learning_rate": 0.02,
    "act_every": 8,
    "target_every": 8,
}


@REQUIRES_DM_CONTROL
def test_control_tasks_repeat_each_action_twice():
    with (
        EnvFactory("DMC/cartpole-swingup-v0") as repeated,
        EnvFactory("dm_control/cartpole-swingup-v0") as original,
    ):
        for factory in repeated, original:
            factory.primary_env.reset(seed=3)
        first, second = (original.primary_env.step(np.ones(1)) for _ in range(2))
        observation, reward, *_ = repeated.primary_env.step(np.ones(1))
    assert reward == first[1] + second[1]
    assert (observation["velocity"] == second[0]["velocity"]).all()


def test_minatar_has_images_and_resumes_exactly():
    options = {"algorithm": make_small_algorithm(envs=1, warmup_steps=1000), "eval_every": 0}
    run = train_quietly("MinAtar/Breakout-v1", 300, out="uninterrupted", **options)
    for steps in range(20, 301, 20):
        train_quietly("MinAtar/Breakout-v1", steps, out="resumed", horizon=300, **options)
    assert run.policy.spaces.has_images
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")


def test_ale_id_without_namespace_is_known_in_a_new_process():
    program = "from tandem.envs.factory import EnvFactory; print(EnvFactory('Pong-v4').name)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Pong-v4\n"


@pytest.mark.parametrize("env", ["MinAtar/Breakout-v1", "Atari/Pong-v0", "gymnax/CartPole-v1"])
def test_portable_spec_recreates_the_environment_without_class_names(env):
    with EnvFactory(env) as factory:
        text = get_portable_spec(factory.primary_env.spec).to_json()
        recreated = gym.make(EnvSpec.from_json(text))
        assert np.array_equal(recreated.reset(seed=1)[0], factory.primary_env.reset(seed=1)[0])
    assert "ReseedOnReset" not in text and "create_" not in text


@pytest.mark.parametrize("wrapper_class", [VectorWrapper, gym.wrappers.vector.DictInfoToList])
def test_vector_environment_can_end_a_return(wrapper_class):
    class LifeLosingEnv(ScalarEnv):
        def step(self, action):
            return *super().step(action)[:4], {"ends_return": self.step_count == 2}

    envs = wrapper_class(SyncVectorEnv([LifeLosingEnv]))
    with open_trainer(4, make_small_algorithm(), envs) as trainer:
        assert get_stored_transitions(trainer).discount.tolist() == [1, 0, 1, 1]


def test_lost_life_ends_the_return_but_not_the_game():
    algorithm = make_small_algorithm(envs=1, warmup_steps=1000)
    with open_trainer(400, algorithm, "Atari/Breakout-v0") as trainer:
        batch, game_count = get_stored_transitions(trainer), trainer.get_metrics()["episodes"]
        terminal_indices = np.flatnonzero(batch.discount == 0)
        starts_episode = trainer.buffer.get_previous_indices(terminal_indices[:-1] + 1) == -1
    assert starts_episode.tolist() == [index % 5 == 4 for index in range(len(starts_episode))]
    assert game_count >= 1 and len(terminal_indices) // 5 == game_count
    index = terminal_indices[0]
    assert (batch.next_observation[index] == batch.observation[index + 1]).all()
    assert gym.spec("Atari/Breakout-v0").max_episode_steps == 27_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "env"),
    [
        ("atari", "Atari/Pong-v0"),
        pytest.param(
            "image", "DMC-pixels/cartpole-swingup-v0", marks=[REQUIRES_DM_CONTROL, REQUIRES_OSMESA]
        ),
    ],
)
def test_pixel_preset_trains_resumes_and_fits_a_batch(preset, env):
    algorithm = tandem.EfficientZero.preset(preset, **SHORT_RUN_SETTINGS)
    options = {"algorithm": algorithm, "eval_max_steps": 3}
    run = train_quietly(env, 40, out="uninterrupted", **options)
    train_quietly(env, 25, out="resumed", horizon=40, **options)
    flags = "--config=resumed/config.toml", "--steps=40", "--out=resumed"
    result = run_command("train", algorithm.name, env, *flags)
    assert result.returncode == 0, result.stderr
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")
    assert tandem.evaluate(tandem.load("uninterrupted"), env, 1, 10_000, 3).mean == run.score

    with open_trainer(20, algorithm, env, horizon=40) as trainer:
        inputs = trainer.build_inputs(np.array([[0, 6]]), np.ones((1, 2), np.float32))
        learner, rng, losses = trainer.learner, np.random.default_rng(0), []
        for _ in range(24):
            target = trainer.target_network.sample_heads(rng)
            learner.start_round(Update(update_model, learner.state, target, inputs), update_count=1)
            losses.append(learner.get_metrics()["loss"])
    assert losses[-1] < losses[0] - 1
