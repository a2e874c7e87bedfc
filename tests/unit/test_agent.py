"""`Agent.act`, the step function that training, the policy and export share."""

import jax
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from support import make_small_algorithm, open_trainer, train_quietly
from support.envs import BaseTestEnv, CountingEnv

import tandem


def test_act_gives_same_actions_in_numpy_and_under_jit():
    algorithm = make_small_algorithm(tandem.QSM, chunk=3, history=2)
    policy = train_quietly(BaseTestEnv, 4, algorithm, eval_every=0).policy
    observations = np.random.default_rng(0).normal(size=(5, 2, 3)).astype(np.float32)

    def run_episode(observations):
        carry, actions = policy.init_carry(2), []
        for observation in observations:
            carry, action = policy.agent.act(carry, observation, None)
            actions.append(action)
        return actions

    expected = np.array([policy.act_on_rows(rows) for rows in observations])
    assert np.array(jax.jit(run_episode)(observations)) == pytest.approx(expected, abs=1e-5)
    assert len(np.unique(expected)) == 10


def test_training_and_policy_keep_history_across_the_end_of_a_return():
    class LifeEnv(CountingEnv):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"ends_return": self.t == 2}

    env = LifeEnv()
    settings = {"noise_std": 0, "warmup_steps": 0, "normalise_observations": False}
    with open_trainer(5, make_small_algorithm(tandem.TD3, history=3, **settings), env) as trainer:
        policy, stacks = trainer.get_policy(), trainer.buffer.get_observations(np.arange(5))
    assert stacks[2:, :, 2].tolist() == [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
    assert np.array_equal(env.received_actions, [policy(rows[-1]) for rows in stacks])


def test_policy_trained_with_masks_requires_a_mask():
    class MaskedEnv(BaseTestEnv):
        action_space = Discrete(3)

        def action_masks(self):
            return [0, 1, 0]

    train_quietly(MaskedEnv, 8, out="run", eval_every=0)
    policy = tandem.load("run")
    assert policy(np.zeros(3), [0, 0, 1]) == 2
    for call in lambda: policy(np.zeros(3)), lambda: policy.score(np.zeros(3), 1):
        with pytest.raises(tandem.EnvError, match="trained with action masks, and mask is None"):
            call()

    class UnmaskedEnv(BaseTestEnv):
        action_space = Discrete(3)

    with pytest.raises(tandem.EnvError, match="UnmaskedEnv gives none"):
        tandem.evaluate(policy, UnmaskedEnv)


def test_policy_save_expands_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    policy = train_quietly(BaseTestEnv, 4, eval_every=0).policy
    policy.save("~/policy.safetensors")
    assert tandem.load(tmp_path / "home" / "policy.safetensors")(np.ones(3)) == policy(np.ones(3))
