"""Environments that share a simulator are rejected, and others are left alone."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from support import train_quietly
from support.batched_envs import ScalarEnv, collect_observations, open_training_envs, step_envs

import tandem

STATE = {"position": 0.0}
POSITION = 0.0
GAINS = np.ones(3)
ACTION_LOG = []
COUNTS = {"steps": 0}


class CartEnv(ScalarEnv):
    def __init__(self, position=None):
        self.position = np.zeros(1) if position is None else position

    def start_episode(self, seed):
        self.position[0] = 0

    def compute_observation(self, action):
        self.position[0] += action
        return self.position[0]


class ClassArrayEnv(CartEnv):
    position = np.zeros(1)

    def __init__(self):
        pass


class ClassScalarEnv(ScalarEnv):
    position = 0.0

    def start_episode(self, seed):
        type(self).position = 0.0

    def compute_observation(self, action):
        type(self).position += action
        return self.position


class GlobalDictEnv(ScalarEnv):
    def start_episode(self, seed):
        STATE["position"] = self.np_random.uniform(-3, 3)

    def compute_observation(self, action):
        STATE["position"] += action
        return STATE["position"]


def advance_simulator(action):
    global POSITION
    POSITION = np.random.default_rng().uniform(-3, 3) if action is None else POSITION + action
    return POSITION + np.random.default_rng().normal(0, 0.01)


class StochasticSimulatorEnv(ScalarEnv):
    """Its start state and noise ignore the seed."""

    def start_episode(self, seed):
        advance_simulator(None)

    def compute_observation(self, action):
        return advance_simulator(action)


class Simulator:
    position = 0.0

    def update(self, action):
        self.position = 0.0 if action is None else self.position + action
        return self.position


SIMULATOR = Simulator()


class SimulatorObjectEnv(ScalarEnv):
    def compute_observation(self, action):
        return SIMULATOR.update(action if self.step_count else None)


class MaskedQueueEnv(ScalarEnv):
    """Observes the previous action, from a list that all copies share."""

    action_space = gym.spaces.Discrete(50)
    queue = []  # noqa: RUF012

    def action_masks(self):
        return np.arange(50) > 24

    def start_episode(self, seed):
        self.queue[:] = [0]

    def step(self, action):
        assert action > 24
        self.queue.append(action)
        return np.float32(self.queue[-2:-1]), 0.0, False, False, {}


create_shared_cart = partial(CartEnv, np.zeros(1))
CART = CartEnv()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (ClassArrayEnv, {}, "copies of ClassArrayEnv share state.*Look at position"),
        (ClassScalarEnv, {}, "copies of ClassScalarEnv share state"),
        (GlobalDictEnv, {"eval_every": 0}, "Look at STATE.*pass one instance"),
        (StochasticSimulatorEnv, {}, "Look at POSITION"),
        (SimulatorObjectEnv, {}, "Look at SIMULATOR"),
        (SimulatorObjectEnv(), {"eval_env": SimulatorObjectEnv()}, "share state"),
        (ClassScalarEnv(), {"eval_env": ClassScalarEnv()}, "share state"),
        (MaskedQueueEnv, {}, "copies of MaskedQueueEnv share state"),
        (ClassArrayEnv(), {"eval_env": ClassArrayEnv()}, "share state"),
        (GlobalDictEnv(), {"eval_env": GlobalDictEnv}, "share state"),
        (create_shared_cart, {}, "copies of CartEnv share state"),
        (create_shared_cart, {"workers": 2, "eval_every": 0}, "copies of CartEnv share state"),
        (SyncVectorEnv([create_shared_cart] * 2), {}, "share state"),
        (VectorWrapper(SyncVectorEnv([GlobalDictEnv] * 2)), {}, "share state"),
        (SyncVectorEnv([CartEnv, *[lambda: CART] * 2]), {}, "same environment twice"),
        (VectorWrapper(SyncVectorEnv([lambda: gym.Wrapper(CART)] * 2)), {}, "same environment"),
        (SyncVectorEnv([CartEnv, lambda: CART]), {"eval_env": CART}, "is the training environment"),
    ],
)
def test_train_rejects_shared_state(env, options, message):
    with pytest.raises(tandem.Error, match=message):
        train_quietly(env, **options)


def test_remedy_works_in_the_same_output_directory():
    with pytest.raises(tandem.EnvError, match="pass one instance"):
        train_quietly(GlobalDictEnv, 8, out="run")
    assert train_quietly(GlobalDictEnv(), 8, out="run").steps == 8


@pytest.mark.parametrize(
    ("env", "env_count", "workers"), [(GlobalDictEnv(), 1, 0), (GlobalDictEnv, 2, 2)]
)
def test_one_copy_per_process_is_accepted(env, env_count, workers):
    with open_training_envs(env, env_count, workers=workers) as envs:
        assert np.array_equal(envs.get_observations().copy(), step_envs(envs).next_observation)


class LookupTableEnv(ScalarEnv):
    """Reads a mutable global, and observes its number of episodes."""

    episode_count = 0

    def start_episode(self, seed):
        self.episode_count += 1

    def compute_observation(self, action):
        return GAINS[0] * self.episode_count


class NoisyLookupTableEnv(ScalarEnv):
    def compute_observation(self, action):
        return GAINS[np.random.default_rng().integers(3)] * np.random.default_rng().integers(2)


class LoggingEnv(ScalarEnv):
    class_log = []  # noqa: RUF012

    def step(self, action):
        self.class_log.append(action)
        ACTION_LOG.append(action)
        COUNTS["steps"] += 1
        return super().step(action)


def test_probe_does_not_alter_the_training_copies():
    with open_training_envs(LookupTableEnv, 2) as envs:
        assert collect_observations(envs, 5).T.tolist() == [[1, 1, 1, 1, 2]] * 2


def test_independent_noise_is_not_taken_for_interference():
    for _ in range(10):
        with open_training_envs(NoisyLookupTableEnv, 2) as envs:
            step_envs(envs)


@pytest.mark.parametrize("env", [LoggingEnv, SyncVectorEnv([LoggingEnv] * 2)])
def test_log_or_counter_causes_no_probe(env):
    ACTION_LOG.clear()
    with open_training_envs(env, 2) as envs:
        collect_observations(envs, 3)
    assert len(ACTION_LOG) == 6


def test_restoring_state_sends_nothing_until_episodes_resume():
    class RecordedTableEnv(LookupTableEnv, LoggingEnv):
        def start_episode(self, seed):
            ACTION_LOG.append("reset")

    with open_training_envs(RecordedTableEnv, 2) as envs:
        collect_observations(envs, 2)
        state = envs.get_state()
    ACTION_LOG.clear()
    with open_training_envs(RecordedTableEnv, 2) as envs:
        envs.set_state(state)
        restored = envs.get_state()
        assert not ACTION_LOG
        assert not envs.resume_episodes().any() and ACTION_LOG
    assert restored.metadata == state.metadata
    assert all(np.array_equal(restored.arrays[key], state.arrays[key]) for key in state.arrays)
