import gymnasium as gym
import numpy as np

import tandem


class Heater(gym.Env):
    """Hold a room at `wanted` degrees with up to 2,000 watts."""

    observation_space = gym.spaces.Box(-50, 100, (1,))
    action_space = gym.spaces.Box(0, 2000, (1,))

    def __init__(self, wanted=19):
        self.wanted = wanted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.degrees, self.minutes = self.np_random.uniform(15, 25), 0
        return np.float32([self.degrees]), {}

    def step(self, action):
        self.degrees += action[0] / 2000 - 0.05 * (self.degrees - 10)
        self.minutes += 1
        reward = -abs(self.degrees - self.wanted)
        return np.float32([self.degrees]), reward, False, self.minutes == 60, {}


assert tandem.check(Heater).problems == []
tandem.train(tandem.TD3(gsde=True), Heater, 5_000, env_kwargs={"wanted": 21}, out="runs/heater")

policy = tandem.load("runs/heater")
assert policy([16.0]) > 1500 > 500 > policy([24.0])
