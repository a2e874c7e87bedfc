"""The interface of batched environments, with their shared validation and episode statistics."""

import zlib
from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

import numpy as np

from tandem.errors import EnvError
from tandem.spaces.env_spaces import Spaces
from tandem.storage import Payload

RECENT_EPISODE_COUNT = 10


class StepResult(NamedTuple):
    """One row for each environment that stepped. `next_observation` is never from a reset."""

    env_indices: np.ndarray | slice
    """Selects those environments from the whole batch."""
    next_observation: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    """Terminated or truncated."""


class BatchedEnv(ABC):
    """Alternate `get_observations` and `step`. A step that raises leaves `get_state` unchanged.

    Args:
        name: Identifies the environment in messages.
        spaces: Encodes observations and decodes actions.
        env_count: The batch size.
        time_limit: The result of `get_time_limit`.
    """

    def __init__(self, name: str, spaces: Spaces, env_count: int, time_limit: int | None):
        self.name, self.spaces, self.env_count = name, spaces, env_count
        self.time_limit = time_limit
        self.episode_count, self.has_seen_masks = 0, False
        self.recent_returns: deque[float] = deque(maxlen=RECENT_EPISODE_COUNT)
        self._observations = np.ones((env_count, spaces.row_size), spaces.row_dtype)
        self._returns = np.zeros(env_count)
        self._step_counts = np.zeros(env_count, np.int64)
        self._max_abs_reward = float(np.finfo(spaces.dtype).max)
        self._seed, self._must_resume = 0, False

    def reset(self, seed: int) -> None:
        """Have environment i start a new episode with `seed + i` at the next `get_observations`."""
        self._seed, self._must_resume = seed, False
        self._schedule_reset(seed)

    @abstractmethod
    def _schedule_reset(self, seed: int) -> None: ...

    @abstractmethod
    def _reset_done_envs(self) -> None: ...

    @abstractmethod
    def _step_envs(self, actions: np.ndarray) -> StepResult: ...

    def get_observations(self) -> np.ndarray:
        """Reset the environments whose episode is done, and return rows (env_count, row_size)."""
        self._reset_done_envs()
        return self._observations

    def step(self, actions: np.ndarray) -> StepResult:
        """Apply encoded `actions` of shape (env_count, action_size)."""
        result = self._step_envs(actions)
        self._step_counts[result.env_indices] += 1
        self._returns[result.env_indices] += result.reward
        if np.count_nonzero(result.done):
            done_indices = np.arange(self.env_count)[result.env_indices][result.done]
            self.episode_count += len(done_indices)
            self.recent_returns.extend(self._returns[done_indices].tolist())
            self._returns[done_indices] = 0
        return result

    def get_metrics(self) -> dict[str, float]:
        """Return the episode count and, once there is an episode, the mean recent return."""
        recent = {"train_return": float(np.mean(self.recent_returns))} if self.episode_count else {}
        return {"episodes": self.episode_count, **recent}

    def get_state(self) -> Payload:
        """Return the counters and the episodes in progress."""
        metadata = {
            "episodes": self.episode_count,
            "has_seen_masks": self.has_seen_masks,
            "recent_returns": list(self.recent_returns),
            "returns": self._returns.tolist(),
            "steps": self._step_counts.tolist(),
        }
        return Payload(metadata, {})

    def set_state(self, saved: Payload) -> None:
        """Restore a result of `get_state`. No environment is called until `resume_episodes`."""
        metadata = saved.metadata
        self.episode_count, self.has_seen_masks = metadata["episodes"], metadata["has_seen_masks"]
        self.recent_returns = deque(metadata["recent_returns"], RECENT_EPISODE_COUNT)
        self._step_counts[:], self._returns[:] = metadata["steps"], metadata["returns"]
        self._must_resume = True

    def resume_episodes(self) -> np.ndarray:
        """Bring the environments to the state that `set_state` restored.

        Returns:
            Flags of shape (env_count,): which environments had to abandon their episode.
        """
        if not self._must_resume:
            return np.zeros(self.env_count, bool)
        is_abandoned = self._replay_episodes()
        self._returns[is_abandoned] = 0
        self._must_resume = False
        return is_abandoned

    @abstractmethod
    def _replay_episodes(self) -> np.ndarray: ...

    def _derive_replacement_seed(self) -> int:
        """Seed the episodes that replace abandoned ones, differently for each run and step."""
        return zlib.crc32(self._step_counts.tobytes() + self._returns.tobytes(), self._seed) >> 2

    def _encode_observation(
        self,
        env_index: int,
        observation: object,
        mask: object,
        *,
        is_reset: bool = False,
        done: bool = False,
    ) -> np.ndarray:
        try:
            row = self.spaces.encode(observation, mask, done)
        except EnvError as error:
            raise self._build_error(env_index, str(error), is_reset=is_reset) from None
        self.has_seen_masks |= mask is not None
        if row.ndim > 1:
            problem = "the observation has more axes than its space"
            raise self._build_error(env_index, problem, is_reset=is_reset)
        return row

    def _require_finite_reward(self, env_index: int, reward: float) -> float:
        if not abs(reward) <= self._max_abs_reward:  # NaN fails the comparison too.
            raise self._build_error(env_index, f"the reward is {reward}")
        return reward

    def _build_error(
        self, env_index: int, problem: str, *, is_reset: bool = False, step_offset: int = 0
    ) -> EnvError:
        step_count = self._step_counts[env_index] + step_offset
        call = (
            f"the reset after its step {step_count}" if is_reset else f"its step {step_count + 1}"
        )
        return EnvError(
            f"In environment {env_index} of {self.name}, at {call}, {problem}. "
            "Nothing was learned from it. Correct the environment and run this again."
        )
