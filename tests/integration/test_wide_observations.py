"""Observations with an offset that float32 cannot resolve, from training to the policy file."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box
from support import make_small_algorithm, read_checkpoint_bytes, train_quietly
from support.envs import EchoEnv

import tandem

OFFSET = 1.7e9


class TimestampEnv(EchoEnv):
    """The first column is `offset` plus a few seconds, which the action should repeat."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, offset=OFFSET):
        super().__init__()
        self.offset = offset

    def sample_observation(self):
        # Multiples of 1/64 are exact with any offset.
        self.state = np.round(super().sample_observation().astype(np.float64) * 64) / 64
        return self.state + np.array([self.offset, 0, 0])

    def compute_reward(self, action):
        return -abs(float(action[0] - self.state[0]))


@pytest.mark.parametrize(
    "algorithm_class",
    [tandem.SAC, tandem.PPO, pytest.param(tandem.EfficientZero, marks=pytest.mark.slow)],
)
def test_loaded_policy_resolves_seconds_and_is_independent_of_the_offset(algorithm_class):
    algorithm, actions, scores = make_small_algorithm(algorithm_class), [], []
    for offset in OFFSET, -1e12:
        make_env, out = partial(TimestampEnv, offset), f"run{offset}"
        scores.append(train_quietly(make_env, algorithm=algorithm, out=out).score)
        policy = tandem.load(out)
        actions.append(policy([[offset + seconds, 0, 0] for seconds in (-0.5, 0, 0.5)]).tolist())
        assert len(np.unique(actions[-1])) == 3
    assert actions[0] == actions[1]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("demos", [None, "demos"])
def test_resumed_run_keeps_its_offsets(demos):
    if demos:
        tandem.record(train_quietly(TimestampEnv, 8).policy, TimestampEnv, demos, episodes=2)
    train_quietly(TimestampEnv, 120, demos=demos, out="uninterrupted")
    for steps in 64, 120:
        train_quietly(TimestampEnv, steps, demos=demos, out="resumed")
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")
