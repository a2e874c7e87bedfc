"""`tandem check`."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Text
from support import REQUIRES_DM_CONTROL, VERTEX_COVER_FILE
from support.batched_envs import ScalarEnv
from support.envs import BaseTestEnv, FaultyEnv, make_env_class

import tandem
from tandem.cli.main import main


class UnseededEnv(ScalarEnv):
    def compute_observation(self, action):
        return np.random.default_rng().random()


class OutOfBoundsEnv(ScalarEnv):
    observation_space = Box(0, 3, (1,))

    def compute_observation(self, action):
        return self.step_count


class ClassStateEnv(ScalarEnv):
    position = 0.0

    def compute_observation(self, action):
        ClassStateEnv.position = ClassStateEnv.position + action if self.step_count else 0.0
        return ClassStateEnv.position


class LegacyResetEnv(ScalarEnv):
    def reset(self):
        return np.float32([0])


class ArrayFlagEnv(ScalarEnv):
    def step(self, action):
        return np.float32([0]), 0.0, np.zeros(3, bool), False, {}


class HiddenCoinEnv(ScalarEnv):
    """Rewards the action that equals a coin flip, which it does not reveal."""

    action_space = Discrete(2)

    def step(self, action):
        reward = float(action == (self.np_random.random() > 0.5))
        return np.float32([0]), reward, False, False, {}


class ObservationMaskEnv(gym.Env):
    observation_space = Dict(action_mask=MultiBinary(4))
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"action_mask": np.int8([0, 0, 1, 0])}, {}

    def step(self, action):
        assert action == 2
        return {"action_mask": np.int8([0, 0, 1, 0])}, 0.0, False, False, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (LegacyResetEnv, "reset did not take (seed, options)"),
        (ArrayFlagEnv, "not a single True or False"),
        (UnseededEnv, "for the same seed"),
        (partial(FaultyEnv, "observation", np.nan, 50), "at its step 50, observation[2] is nan"),
        (OutOfBoundsEnv, "observation[0] reached 4"),
        (ClassStateEnv, "Look at ClassStateEnv.position"),
        (make_env_class(Box(0, 1), Box(-np.inf, np.inf)), "unbounded"),
        (make_env_class(Text(3), Box(0, 1)), "Cannot use the space Text"),
        (make_env_class(Dict(action_mask=MultiBinary(3)), Discrete(4)), "action_mask"),
    ],
)
def test_check_reports_problem(env, message):
    assert message in " ".join(tandem.check(env, seconds=0.3).problems)


def test_check_notes_an_episode_that_never_ends():
    result = tandem.check(BaseTestEnv, {"length": np.inf}, seconds=0.05)
    assert (result.problems, result.episode_length) == ([], None)
    assert "No episode ended" in result.notes[0]
    limited_env = gym.wrappers.TimeLimit(BaseTestEnv(np.inf), 12_000)
    assert "No episode ended" not in " ".join(tandem.check(limited_env, seconds=0.05).notes)


def test_check_samples_actions_independently_of_the_environment():
    assert "same reward" not in " ".join(tandem.check(HiddenCoinEnv, seconds=0.3).notes)


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        "Taxi-v4",
        f"{VERTEX_COVER_FILE}:VertexCover",
        "Hopper-v5",
        pytest.param("dm_control/cartpole-swingup-v0", marks=REQUIRES_DM_CONTROL),
        gym.make_vec("Pendulum-v1", 2),
        ObservationMaskEnv,
    ],
)
def test_check_accepts_valid_environment(env):
    assert tandem.check(env, seconds=0.1).problems == []


def test_check_command_prints_the_result(capsys):
    arguments = ["check", "Pendulum-v1", "--env-kwargs", "max_episode_steps=20", "--seconds=.1"]
    assert main(arguments) == 0
    output = capsys.readouterr().out
    assert all(text in output for text in ("steps a second", "20 steps with", "sac, td3, ddpg"))
    assert output.count("Note") == output.count("slow enough")  # That one depends on the load.
    assert main(["check", "support.envs:FaultyEnv"]) == 2
    assert "the reward is nan" in capsys.readouterr().err
