"""A masked action is never taken."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from support import make_small_algorithm, train_quietly
from support.envs import BaseTestEnv

import tandem

MASK_SOURCES = "info", "method", "observation"


class MaskedEnv(BaseTestEnv):
    """Asserts that each action is allowed. The terminal observation allows none."""

    def __init__(self, space=None, length=5, mask_source="info"):
        super().__init__(length, terminates=True)
        self.action_space, self.mask_source = space or Discrete(4, start=2), mask_source
        self.counts = np.ravel(getattr(space, "nvec", [2] * 3 if space else 4))
        if mask_source == "method":
            self.action_masks = lambda: np.concatenate(self.allowed)
        if mask_source == "observation":
            mask_space = MultiBinary(int(self.counts.sum()))
            self.observation_space = Dict(state=self.observation_space, action_mask=mask_space)

    def sample_observation(self):
        self.allowed = [
            (self.np_random.permutation(count) < min(count - 1, 2)) & (self.t < self.length)
            for count in self.counts
        ]
        state = super().sample_observation()
        if self.mask_source != "observation":
            return state
        return {"state": state, "action_mask": np.concatenate(self.allowed).astype(np.int8)}

    def compute_reward(self, action):
        indices = np.ravel(action - getattr(self.action_space, "start", 0))
        assert all(flags[index] for flags, index in zip(self.allowed, indices, strict=True))
        return 1.0

    def build_info(self):
        mask = self.allowed[0].astype(np.int8) if len(self.allowed) == 1 else tuple(self.allowed)
        return {"action_mask": mask} if self.mask_source == "info" else {}

    def reset(self, **options):
        return super().reset(**options)[0], self.build_info()

    def step(self, action):
        return *super().step(action)[:4], self.build_info()


@pytest.mark.parametrize("mask_source", MASK_SOURCES)
@pytest.mark.parametrize(
    ("algorithm_class", "space"),
    [
        (tandem.SAC, None),
        pytest.param(tandem.EfficientZero, None, marks=pytest.mark.slow),
        pytest.param(tandem.Reinforce, None, marks=pytest.mark.slow),
        pytest.param(tandem.A2C, MultiDiscrete([2, 5, 3]), marks=pytest.mark.slow),
        (tandem.PPO, MultiBinary(3)),
    ],
)
def test_training_and_evaluation_apply_masks(algorithm_class, space, mask_source):
    def make_env():
        return gym.wrappers.RecordEpisodeStatistics(MaskedEnv(space, mask_source=mask_source))

    run = train_quietly(make_env, algorithm=make_small_algorithm(algorithm_class), eval_episodes=5)
    assert run.score == 5


@pytest.mark.parametrize("mask_source", MASK_SOURCES)
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrapper", [VectorWrapper, gym.wrappers.vector.DictInfoToList])
def test_vector_env_masks_are_applied(mode, mask_source, wrapper):
    env_functions = [partial(MaskedEnv, None, length, mask_source) for length in (2, 5)]
    envs = wrapper(SyncVectorEnv(env_functions, autoreset_mode=mode))
    policy = train_quietly(envs, algorithm=make_small_algorithm(tandem.PPO)).policy
    assert tandem.evaluate(policy, envs, episodes=4).returns == [2, 5, 2, 5]


@pytest.mark.slow
def test_worker_masks_are_applied_with_a_history():
    algorithm = make_small_algorithm(tandem.PPO, history=2)
    run = train_quietly(partial(MaskedEnv, mask_source="method"), 64, algorithm, workers=1)
    assert run.score == 5


def test_loaded_policy_applies_masks():
    make_env = partial(MaskedEnv, MultiDiscrete([2, 5]))
    train_quietly(make_env, 64, make_small_algorithm(tandem.PPO), out="run")
    policy, mask = tandem.load("run"), [0, 1, 1, 0, 0, 0, 1]
    samples = policy(np.zeros((200, 3)), mask, sample=True)
    assert {tuple(row) for row in samples.tolist()} == {(1, 0), (1, 4)}
    assert policy(np.zeros(3), ([1, 0], [0, 0, 0, 1, 0])).tolist() == [0, 3]
    likelihood = policy.score(np.zeros((3, 3)), [[1, 0], [1, 4], [0, 0]], mask)
    assert np.exp(likelihood.log_prob).sum() == pytest.approx(1)
    with pytest.raises(tandem.EnvError, match="the mask allows no action"):
        policy(np.zeros(3), [0, 0, 1, 1, 1, 1, 1])


def test_observation_mask_is_applied_in_demonstrations_and_the_loaded_policy():
    make_env = partial(MaskedEnv, mask_source="observation")
    tandem.record(train_quietly(make_env, 8).policy, make_env, "demos", episodes=2, sample=True)
    train_quietly(make_env, 64, demos="demos", out="run")
    observations = {"state": np.zeros((4, 3)), "action_mask": np.eye(4)}
    assert tandem.load("run")(observations, sample=True).tolist() == [2, 3, 4, 5]


def test_observation_mask_of_the_wrong_size_is_rejected_before_training():
    env = MaskedEnv(mask_source="observation")
    env.action_space = Discrete(5)
    with pytest.raises(tandem.EnvError, match=r"\['action_mask'\] has 4 flags"):
        train_quietly(env)


def test_empty_mask_error_names_the_step():
    class DeadEndEnv(MaskedEnv):
        def build_info(self):
            return {"action_mask": self.allowed[0] & (self.t != 3)}

    with pytest.raises(tandem.EnvError, match=r"DeadEndEnv.* step 3, the mask allows no action"):
        train_quietly(DeadEndEnv, algorithm=make_small_algorithm(tandem.PPO))


def test_policy_accepts_gymnasium_nested_masks():
    make_env = partial(MaskedEnv, MultiDiscrete([[2], [3]]))
    policy = train_quietly(make_env, 4, make_small_algorithm(tandem.PPO)).policy
    assert policy(np.zeros(3), ((np.int8([0, 1]),), (np.int8([0, 0, 1]),))).tolist() == [[1], [2]]
