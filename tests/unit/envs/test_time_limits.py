"""The ways to set a time limit."""

from functools import partial

import gymnasium as gym
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import RepeatAction, TimeLimit
from support import REQUIRES_DM_CONTROL
from support.batched_envs import ScalarEnv

from tandem.envs.factory import EnvFactory
from tandem.envs.time_limits import get_time_limit


class SelfLimitedEnv(ScalarEnv):
    def __init__(self, horizon):
        self.horizon = horizon


def create_limited_env(limit=12_000):
    return TimeLimit(ScalarEnv(), limit)


def create_async_env():
    return AsyncVectorEnv([partial(gym.make, "Pendulum-v1", 12_000)], context="spawn")


@pytest.mark.parametrize(
    ("env", "kwargs", "expected"),
    [
        (ScalarEnv, {}, None),
        ("Pendulum-v1", {}, 200),
        ("Pendulum-v1", {"max_episode_steps": 12_000}, 12_000),
        (create_limited_env, {}, 12_000),
        (lambda: RepeatAction(create_limited_env(), 2), {}, 12_000),
        (lambda: TimeLimit(RepeatAction(create_limited_env(), 2), 7), {}, 7),
        (lambda: VectorWrapper(SyncVectorEnv([ScalarEnv, create_limited_env])), {}, 12_000),
        (create_async_env, {}, 12_000),
        (lambda: gym.make_vec("CartPole-v1", 2, max_episode_steps=12_000), {}, 12_000),
        (SelfLimitedEnv, {"horizon": 12_000}, 12_000),
        (SelfLimitedEnv, {"horizon": 24}, None),
        ("gymnax/Pendulum-v1", {"max_steps_in_episode": 12_000}, 12_000),
        ("PongNoFrameskip-v4", {}, 108_000),
        pytest.param("DMC/cartpole-swingup-v0", {}, 1000, marks=REQUIRES_DM_CONTROL),
    ],
)
def test_get_time_limit(env, kwargs, expected):
    with EnvFactory(env, kwargs) as factory:
        assert get_time_limit(factory.primary_env) == expected
