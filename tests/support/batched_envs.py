"""Step batched environments without a learner."""

from contextlib import contextmanager

import gymnasium as gym
import numpy as np

from tandem.envs.batched.construction import build_training_envs, get_env_spaces
from tandem.envs.factory import EnvFactory
from tandem.spaces.construction import build_spaces


class ScalarEnv(gym.Env):
    """Episodes of 4 steps. Subclasses define the scalar observation."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        self.start_episode(seed)
        return np.float32([self.compute_observation(0.0)]), {}

    def step(self, action):
        self.step_count += 1
        observation = np.float32([self.compute_observation(float(action[0]))])
        return observation, 0.0, False, self.step_count == 4, {}

    def start_episode(self, seed):
        pass

    def compute_observation(self, action):
        return 0.0


@contextmanager
def open_training_envs(env, env_count=1, seed=0, workers=0):
    """Yield the batch that training would build, with a reset scheduled."""
    with EnvFactory(env, workers=workers) as factory:
        spaces = build_spaces(*get_env_spaces(factory.primary_env), "float32")
        envs = build_training_envs(factory, spaces, env_count)
        envs.reset(seed)
        yield envs


def step_envs(envs):
    """Apply the action 0 to each environment."""
    envs.get_observations()
    return envs.step(np.zeros((envs.env_count, envs.spaces.actions.size), np.float32))


def collect_observations(envs, step_count):
    """Return the first observation column before each step, with shape (step_count, env_count)."""
    rows = []
    for _ in range(step_count):
        rows.append(envs.get_observations()[:, 0].copy())
        step_envs(envs)
    return np.array(rows)
