"""Small environments with known optimal policies."""

import time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict


class BaseTestEnv(gym.Env):
    """Episodes of a fixed length. Subclasses override the observation and the reward."""

    observation_space = Box(-np.inf, np.inf, (3,))
    action_space = Box(-2, 2, (1,))

    def __init__(self, length=5, terminates=False, number=0):
        self.length, self.terminates, self.number = length, terminates, number
        self.episode, self.t, self.received_actions, self.closed = -1, 0, [], False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        self.observation = self.sample_observation()
        return self.observation, {}

    def step(self, action):
        self.received_actions.append(action.copy())
        reward = self.compute_reward(action)
        self.t += 1
        self.observation = self.sample_observation()
        done = self.t >= self.length
        return self.observation, reward, done and self.terminates, done and not self.terminates, {}

    def sample_observation(self):
        return np.zeros(3, np.float32)

    def compute_reward(self, action):
        return 1.0

    def close(self):
        self.closed = True


class CountingEnv(BaseTestEnv):
    """Observes (its number, episode, t)."""

    def sample_observation(self):
        return np.array([self.number, self.episode, self.t], np.float32)


class EchoEnv(BaseTestEnv):
    """Rewards the action that equals the first of three random observations."""

    def sample_observation(self):
        return self.np_random.uniform(-1, 1, 3).astype(np.float32)

    def compute_reward(self, action):
        return -abs(float(action[0] - self.observation[0]))


class SlowEnv(EchoEnv):
    def compute_reward(self, action):
        time.sleep(0.005)
        return super().compute_reward(action)


class FaultyEnv(EchoEnv):
    """Returns `value` in `field` at step `at`."""

    def __init__(self, field="reward", value=np.nan, at=37):
        super().__init__()
        self.field, self.value, self.at = field, value, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if len(self.received_actions) == self.at:
            if self.field == "crash":
                raise ZeroDivisionError("the simulator crashed")
            if self.field == "reward":
                reward = self.value
            else:
                observation[2] = self.value
        return observation, reward, *rest


class CrashingEnv(FaultyEnv):
    def __init__(self):
        super().__init__("crash")


class ObservationRewardEnv(EchoEnv):
    def compute_reward(self, action):
        return float(self.observation[0])


class DelayedRewardEnv(CountingEnv):
    def sample_observation(self):
        return super().sample_observation() * [0, 0, 1]

    def compute_reward(self, action):
        return float(self.t == 2)


class BarImageEnv(BaseTestEnv):
    """Observes a bar on the left or the right, and rewards an action towards that side."""

    observation_space = Dict(camera=Box(0, 255, (12, 16, 3), np.uint8), noise=Box(-1, 1, (1,)))

    def sample_observation(self):
        self.side, camera = self.np_random.choice([-1, 1]), np.zeros((12, 16, 3), np.uint8)
        camera[:, 8 + self.side * self.np_random.integers(2, 7), 1] = 255
        return {"camera": camera, "noise": np.float32([self.np_random.uniform(-1, 1)])}

    def compute_reward(self, action):
        return self.side * float(action[0]) / 2


def make_env_class(observation_space, action_space):
    class Sampled(BaseTestEnv):
        def sample_observation(self):
            observation_space.seed(int(self.np_random.integers(2**30)))
            return observation_space.sample()

    Sampled.observation_space, Sampled.action_space = observation_space, action_space
    return Sampled


class TwoPeaksEnv(gym.Env):
    """One step, in which the actions (-0.6, -0.6) and (0.6, 0.6) are equally good."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        distance = min(np.linalg.norm(action - peak) for peak in (-0.6, 0.6))
        return np.zeros(1, np.float32), float(np.exp(-((distance / 0.4) ** 2))), True, False, {}
