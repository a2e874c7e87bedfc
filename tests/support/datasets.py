"""DPPO files for tests, and the environment that they belong to."""

from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

from support.envs import BaseTestEnv


class LinearTargetEnv(BaseTestEnv):
    """The optimal action is 15 plus twice the observation."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(10, 20, (1,))

    def sample_observation(self):
        return self.np_random.uniform(-1, 1, 1).astype(np.float32)

    def compute_reward(self, action):
        return -(float(action[0] - 15 - 2 * self.observation[0]) ** 2)


def write_dppo_files(directory="demos", steps=400, action_error=0.0, prefix="", **overrides):
    """Write episodes of 5 steps that alternately terminate and are truncated.

    Returns the data file and the raw observations. An override of None omits that array.
    """
    observations = np.random.default_rng(0).uniform(-1, 1, (steps, 1))
    raw = {"obs": observations, "action": 15 + 2 * observations + action_error}
    bounds = {f"{key}_{end}": getattr(raw[key], end)(0) for key in raw for end in ("min", "max")}
    states, actions = (2 * (x - x.min()) / (np.ptp(x) + 1e-6) - 1 for x in raw.values())
    arrays = {
        "states": states.astype(np.float32),
        "actions": actions.astype(np.float32),
        "traj_lengths": np.full(steps // 5, 5),
        "rewards": np.full(steps, -(action_error**2)),
        "terminals": np.arange(steps) % 10 == 4,
    } | overrides
    Path(directory).mkdir(exist_ok=True)
    file = Path(directory, f"{prefix}train.npz")
    np.savez(file, **{key: array for key, array in arrays.items() if array is not None})
    np.savez(Path(directory, f"{prefix}normalization.npz"), **bounds)
    return file, observations
