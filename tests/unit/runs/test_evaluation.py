from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from support import make_small_algorithm, train_quietly
from support.envs import BaseTestEnv, EchoEnv

import tandem
from tandem.envs.batched.construction import wrap_batched_env
from tandem.runs.evaluation import Evaluator


@pytest.mark.parametrize("wrap", [lambda envs: envs, VectorWrapper])
def test_evaluation_is_unbiased_by_episode_length(wrap, any_algorithm_class):
    envs = wrap(SyncVectorEnv([partial(BaseTestEnv, 1), partial(BaseTestEnv, 100)]))
    policy = train_quietly(BaseTestEnv, 8, make_small_algorithm(any_algorithm_class)).policy
    assert tandem.evaluate(policy, envs, episodes=10).mean == 50.5
    assert tandem.evaluate(policy, envs, episodes=3).lengths == [1, 100, 1]


def test_evaluation_seeds_episode_i_with_seed_plus_i():
    policy = train_quietly(EchoEnv, 8).policy
    returns = tandem.evaluate(policy, EchoEnv, episodes=3, seed=5).returns
    assert len(set(returns)) == 3
    assert tandem.evaluate(policy, EchoEnv, episodes=2, seed=6).returns == returns[1:]


def test_evaluation_truncates_endless_episode_with_warning(caplog):
    policy, endless_env = train_quietly(BaseTestEnv, 8).policy, partial(BaseTestEnv, np.inf)
    caplog.clear()
    assert tandem.evaluate(policy, endless_env, episodes=1, max_steps=7).returns == [7]
    assert not caplog.text
    assert tandem.evaluate(policy, endless_env, episodes=1).returns == [10_000]
    assert "truncates the episodes of BaseTestEnv after 10000 steps" in caplog.text


@pytest.mark.parametrize("is_vector", [False, True])
def test_evaluation_honours_time_limit_wrapper_beyond_default_limit(is_vector, caplog):
    def make_env():
        return gym.wrappers.TimeLimit(BaseTestEnv(np.inf), 10_050)

    policy = train_quietly(BaseTestEnv, 8).policy
    caplog.clear()
    env = SyncVectorEnv([make_env]) if is_vector else make_env
    assert tandem.evaluate(policy, env, episodes=1).lengths == [10_050]
    assert not caplog.text


def test_env_kwargs_override_training_arguments_of_registered_id():
    policy = train_quietly("Pendulum-v1", 8, env_kwargs={"max_episode_steps": 3, "g": 2.0}).policy
    evaluate = partial(tandem.evaluate, policy, episodes=1)
    assert evaluate("Pendulum-v1") == evaluate(gym.make("Pendulum-v1", max_episode_steps=3, g=2.0))
    assert evaluate("Pendulum-v1", env_kwargs={"g": 9.0}) == evaluate(
        gym.make("Pendulum-v1", max_episode_steps=3, g=9.0)
    )


def test_training_arguments_apply_only_to_training_env():
    train_quietly(BaseTestEnv, 8, env_kwargs={"length": 7}, out="run")
    evaluate = partial(tandem.evaluate, tandem.load("run"), episodes=1)
    assert evaluate(BaseTestEnv).lengths == [7]
    assert evaluate(BaseTestEnv, env_kwargs={"terminates": True}).lengths == [7]
    assert evaluate(partial(BaseTestEnv, length=9)).lengths == [9]
    for other_env in EchoEnv, BaseTestEnv(), lambda: BaseTestEnv(5):
        assert evaluate(other_env).lengths == [5]


class HiddenCoinEnv(BaseTestEnv):
    """Rewards the action that equals an unobserved coin flip."""

    action_space = Discrete(2)

    def compute_reward(self, action):
        return float(action == (self.np_random.random() > 0.5))


def test_sampling_policy_is_independent_of_env_seed_and_repeatable():
    policy = train_quietly(HiddenCoinEnv, 16, make_small_algorithm(tandem.PPO)).policy
    envs = wrap_batched_env("coin", policy.spaces, HiddenCoinEnv(length=250))
    evaluator = Evaluator(envs, episodes=4, seed=0, max_steps=None, sample=True)
    assert evaluator(policy).mean / 250 == pytest.approx(0.5, abs=0.06)
    assert evaluator(policy) == evaluator(policy)
