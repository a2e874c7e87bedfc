"""Small environments that each isolate one property of an algorithm or one cost."""

import math
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

OPTIMAL_ACTIONS = -0.6, 0.6
FRAME_SHAPE = 84, 84


class BanditEnv(gym.Env):
    """Base class of one-step episodes with a constant observation."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action: np.ndarray) -> tuple:
        return np.zeros(1, np.float32), self.sample_reward(action), True, False, {}

    def sample_reward(self, action: np.ndarray) -> float:
        raise NotImplementedError


class BimodalBandit(BanditEnv):
    """The actions (-0.6, -0.6) and (0.6, 0.6) are both optimal."""

    action_space = gym.spaces.Box(-1, 1, (2,))

    def sample_reward(self, action: np.ndarray) -> float:
        distance = min(np.linalg.norm(action - mode) for mode in OPTIMAL_ACTIONS)
        return float(np.exp(-((distance / 0.4) ** 2)))


class RiskyBandit(BanditEnv):
    """Detects a critic that is biased towards good outcomes.

    The action sets a stake in [0, 1], which pays +1 times itself with probability 0.8 and -6 times
    itself otherwise. The expected reward is -0.4 times the stake, so the optimal stake is 0.
    """

    action_space = gym.spaces.Box(-1, 1, (1,))

    def sample_reward(self, action: np.ndarray) -> float:
        stake = (float(action[0]) + 1) / 2
        return stake * (1 if self.np_random.random() < 0.8 else -6)


class RandomVectorEnv(gym.Env):
    """Uniform random observations of size `observation_size`, in episodes of 100 steps."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, observation_size: int) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (observation_size,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.step_count = 0
        return self.step(np.zeros(1))[0], {}

    def step(self, action: np.ndarray) -> tuple:
        self.step_count += 1
        observation = self.np_random.random(self.observation_space.shape, np.float32)
        return observation, float(action[0]), False, self.step_count == 100, {}


class RandomFrameEnv(gym.Env):
    """Random greyscale frames, which a replay buffer cannot deduplicate."""

    observation_space = gym.spaces.Box(0, 255, FRAME_SHAPE, np.uint8)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        return self.step(np.zeros(1))[0], {}

    def step(self, action: np.ndarray) -> tuple:
        return self.np_random.integers(256, size=FRAME_SHAPE, dtype=np.uint8), 0.0, False, False, {}


class SlowPendulum(gym.Wrapper):
    """Pendulum-v1 with 2 ms of CPU time per step."""

    def __init__(self) -> None:
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action: np.ndarray) -> tuple:
        deadline = time.thread_time() + 0.002
        result = self.env.step(action)
        while time.thread_time() < deadline:
            pass
        return result


class CheckpointTimedCheetah(gym.Wrapper):
    """HalfCheetah-v5 that logs each pause between steps in which `run/` received a checkpoint.

    A pause also contains a round of updates, so it is an upper bound on the checkpoint's cost.
    """

    state_path = Path("run/checkpoint/state.safetensors")
    log_path = Path("checkpoint_seconds.txt")
    # Class attributes, because the training and evaluation instances step in one process.
    last_step_time = math.inf
    checkpoint_mtime = 0.0

    def __init__(self) -> None:
        super().__init__(gym.make("HalfCheetah-v5"))

    def step(self, action: np.ndarray) -> tuple:
        cls, now = type(self), time.perf_counter()
        pause_seconds, cls.last_step_time = now - cls.last_step_time, now
        if (
            pause_seconds > 1e-3
            and (mtime := cls.state_path.stat().st_mtime) > cls.checkpoint_mtime
        ):
            if cls.checkpoint_mtime:  # The first checkpoint precedes the first step.
                with cls.log_path.open("a") as log:
                    print(round(pause_seconds, 3), file=log)
            cls.checkpoint_mtime = mtime
        return self.env.step(action)
