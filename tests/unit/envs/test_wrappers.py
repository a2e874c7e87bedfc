"""Wrappers with running statistics."""

import gymnasium as gym
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, vector
from support import train_quietly
from support.batched_envs import ScalarEnv

import tandem


class Standardise(NormalizeObservation):
    pass


def create_async_env():
    return AsyncVectorEnv([lambda: NormalizeReward(gym.make("Pendulum-v1"))], context="spawn")


def create_normalised_env():
    return NormalizeObservation(ScalarEnv())


@pytest.mark.parametrize(
    ("env", "name"),
    [
        (create_normalised_env, "NormalizeObservation"),
        (gym.Wrapper(NormalizeReward(ScalarEnv())), "NormalizeReward"),
        (lambda: Standardise(ScalarEnv()), "Standardise"),
        (lambda: SyncVectorEnv([create_normalised_env]), "NormalizeObservation"),
        (lambda: vector.NormalizeObservation(SyncVectorEnv([ScalarEnv])), "NormalizeObservation"),
        (lambda: vector.NormalizeReward(SyncVectorEnv([ScalarEnv])), "NormalizeReward"),
        (create_async_env, "NormalizeReward"),
    ],
)
def test_train_rejects_running_statistics(env, name, tmp_path):
    with pytest.raises(tandem.EnvError, match=f"{name} keeps running.*Remove the wrapper"):
        train_quietly(env, out="run")
    assert not (tmp_path / "run").exists()


def test_evaluation_and_check_reject_running_statistics():
    policy = train_quietly(ScalarEnv, 4).policy
    with pytest.raises(tandem.EnvError, match="NormalizeObservation keeps"):
        tandem.evaluate(policy, create_normalised_env)
    with pytest.raises(tandem.EnvError, match="NormalizeObservation keeps"):
        train_quietly(ScalarEnv, 4, eval_env=create_normalised_env)
    assert "NormalizeObservation keeps" in tandem.check(create_normalised_env).problems[0]


def test_frozen_statistics_are_accepted():
    env = create_normalised_env()
    env.update_running_mean = False
    assert train_quietly(env, 4).steps == 4
