"""Environments and networks of the stored format-1 runs.

The runs record these class names, spaces and dynamics, so do not change them.
"""

import equinox as eqx
import gymnasium as gym
import numpy as np
import optax
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance, MultiDiscrete, Tuple

import tandem


class RandomObservationEnv(gym.Env):
    """Samples each observation from its space, and rewards actions whose sum is near `target`."""

    observation_space = Box(-1, 1, (3,))
    action_space = Box(-2, 2, (2,))

    def __init__(self, target=1.0, episode_length=7):
        self.target, self.episode_length = target, episode_length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.sample_observation(), self.build_info()

    def step(self, action):
        self.step_count += 1
        reward = -abs(float(np.sum(action)) - self.target)
        truncated = self.step_count >= self.episode_length
        return self.sample_observation(), reward, False, truncated, self.build_info()

    def sample_observation(self):
        return self.np_random.uniform(-1, 1, 3).astype(np.float32)

    def build_info(self):
        return {}


class ImageEnv(RandomObservationEnv):
    """Draws one vertical line in a random column and channel."""

    observation_space = Box(0, 255, (12, 16, 3), np.uint8)

    def sample_observation(self):
        image = np.zeros((12, 16, 3), np.uint8)
        image[:, self.np_random.integers(16), self.np_random.integers(3)] = 255
        return image


class DiscreteImageEnv(ImageEnv):
    action_space = Discrete(4)


class InfoMaskEnv(RandomObservationEnv):
    """Forbids one random action in each step, through `info["action_mask"]`."""

    action_space = Discrete(4, start=1)

    def build_info(self):
        return {"action_mask": np.arange(4) != self.np_random.integers(4)}


class MethodMaskEnv(RandomObservationEnv):
    """Forbids one value of the first action dimension, through `action_masks()`."""

    action_space = MultiDiscrete([3, 2])

    def action_masks(self):
        return np.arange(5) != self.step_count % 3


class DictEnv(RandomObservationEnv):
    observation_space = Dict(
        arm=Tuple([Box(-1, 1, (3,)), Discrete(3)]),
        body=Dict(mass=Box(1, 5, (1,)), speed=Box(-1, 1, (3,))),
        forces=Box(-1, 1, (3,)),
    )

    def sample_observation(self):
        sample_vector = super().sample_observation
        mass = self.np_random.uniform(1, 5, 1).astype(np.float32)
        return {
            "arm": (sample_vector(), self.np_random.integers(3)),
            "body": {"mass": mass, "speed": sample_vector()},
            "forces": sample_vector(),
        }


class GraphEnv(RandomObservationEnv):
    observation_space = Graph(Box(0, 1, (2,)), Discrete(2))
    action_space = Discrete(8)

    def sample_observation(self):
        node_count = self.np_random.integers(5, 9)
        return GraphInstance(
            self.np_random.random((node_count, 2), np.float32),
            self.np_random.integers(2, size=node_count),
            self.np_random.integers(node_count, size=(node_count, 2)),
        )


def make_wrapped_env(limit, scale):
    """Return a wrapped environment whose rewards are multiplied by `scale[0]`."""
    env = gym.wrappers.TimeLimit(RandomObservationEnv(episode_length=100), limit)
    return gym.wrappers.TransformReward(env, lambda reward: scale[0] * reward)


def build_mlp(input_size, output_size, key):
    return eqx.nn.MLP(input_size, output_size, 8, depth=1, key=key)


CUSTOM_NETWORKS = tandem.Networks(
    encoder=lambda example, key: eqx.nn.Linear(example.size, 6, key=key),
    actor=build_mlp,
    critic=build_mlp,
    critic_optimiser=optax.adamw(1e-3),
)
