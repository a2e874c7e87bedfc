"""No reward, flag or observation changes in a cast."""

from contextlib import closing
from decimal import Decimal
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from support.batched_envs import ScalarEnv, open_training_envs, step_envs

import tandem


class ConstantEnv(ScalarEnv):
    """Returns `values` from each step, in place of the defaults."""

    def __init__(self, **values):
        self.values = {"observation": np.float32([0]), "reward": 0.0, "terminated": False}
        self.values |= {"truncated": False, "ends_return": False, **values}

    def step(self, action):
        *result, ends_return = self.values.values()
        return *result, {"ends_return": ends_return}


class ConstantVectorEnv(VectorWrapper):
    """Returns `values` as lists, like a vector environment that casts nothing."""

    def __init__(self, **values):
        super().__init__(SyncVectorEnv([ScalarEnv]))
        self.member = ConstantEnv(**values)

    def step(self, actions):
        return tuple([value] for value in self.member.step(actions[0]))


def create_sync_env(**values):
    return VectorWrapper(SyncVectorEnv([partial(ConstantEnv, **values)]))


EACH_PATH = pytest.mark.parametrize("create_env", [ConstantEnv, create_sync_env, ConstantVectorEnv])
EACH_FLAG = pytest.mark.parametrize("name", ["terminated", "truncated", "ends_return"])


@EACH_PATH
@EACH_FLAG
def test_single_flag_keeps_its_value(create_env, name):
    conversions = int, float, np.bool_, jnp.array, lambda x: (x,), lambda x: [np.array([x])]
    for convert_flag in conversions:
        for expected in False, True:
            with open_training_envs(create_env(**{name: convert_flag(expected)})) as envs:
                result = step_envs(envs)
            assert (result.terminated | result.done).tolist() == [expected]
            assert result.done.tolist() == [expected and name != "ends_return"]


@EACH_PATH
@EACH_FLAG
def test_ambiguous_flag_is_rejected(create_env, name):
    masked = np.ma.array([False], mask=True)
    for value in {"__all__": False}, {False}, "False", (), [False] * 2, 0.5, np.nan, 1j, masked:
        with (
            open_training_envs(create_env(**{name: value})) as envs,
            pytest.raises(tandem.EnvError, match=f"environment 0 .* step 1, .*{name}.* is"),
        ):
            step_envs(envs)


@EACH_PATH
def test_reward_is_one_real_number(create_env):
    for value in 2, np.float16(2), [2], np.full((1, 1), 2), jnp.array(2.0), Decimal(2):
        with open_training_envs(create_env(reward=value)) as envs:
            assert step_envs(envs).reward.tolist() == [2]
    masked = np.ma.array(2.0, mask=True)
    for value in "2", b"2", None, np.complex64(2 + 1j), masked, np.array(["2"]), 10**400:
        with (
            open_training_envs(create_env(reward=value)) as envs,
            pytest.raises(tandem.EnvError, match="the reward is"),
        ):
            step_envs(envs)


@pytest.mark.parametrize(
    "observation", [np.array([1 + 1j]), np.array(["1"]), np.ma.array([1.0], mask=True)], ids=repr
)
@pytest.mark.parametrize("create_env", [ConstantEnv, create_sync_env])
def test_observation_that_is_not_real_is_rejected(create_env, observation):
    with (
        open_training_envs(create_env(observation=observation)) as envs,
        pytest.raises(tandem.EnvError, match="step 1, observation"),
    ):
        step_envs(envs)


@pytest.mark.parametrize("value", [{"__all__": False}, (False,)], ids=repr)
def test_flag_that_async_member_misreads_is_rejected(value):
    env = AsyncVectorEnv([ConstantEnv, partial(ConstantEnv, truncated=value)], context="spawn")
    with (
        closing(env),
        open_training_envs(env, 2) as envs,
        pytest.raises(tandem.EnvError, match=r"environment 1 .* step 1, truncated is"),
    ):
        step_envs(envs)


def test_invalid_flag_in_worker_is_located():
    with (
        open_training_envs(partial(ConstantEnv, truncated="no"), workers=1) as envs,
        pytest.raises(tandem.EnvError, match=r"environment 0 .* step 1, truncated is 'no'"),
    ):
        step_envs(envs)
