"""Running statistics of observations and rewards, and the normalisation that follows from them."""

import math
from typing import NamedTuple

import numpy as np

from tandem import storage
from tandem.agent import ObservationNormaliser
from tandem.loops.settings import TrainingSettings
from tandem.ops.normalise import Normaliser, RunningMeanVariance
from tandem.replay.buffer import Batch, ReplayBuffer
from tandem.spaces.env_spaces import Spaces

FROZEN_CLIP_FACTOR = 10
"""A frozen normaliser meets states far from those that it measured, so it clips later."""


class StatisticsState(NamedTuple):
    observations: tuple[RunningMeanVariance, ...]
    rewards: RunningMeanVariance
    max_abs_reward: np.ndarray
    normaliser: ObservationNormaliser


class RunningStatistics:
    """Tracks the rows of a replay buffer.

    Args:
        settings: Select the normalisation and the discount.
        spaces: The layout of the observations.
        buffer: The rows to track.
        reward_limit: Rewards are scaled down further if their magnitude would exceed this.
    """

    def __init__(
        self,
        settings: TrainingSettings,
        spaces: Spaces,
        buffer: ReplayBuffer,
        reward_limit: float = math.inf,
    ):
        self._settings, self._spaces, self._buffer = settings, spaces, buffer
        self._reward_limit = reward_limit
        self._tracks_observations = settings.normalise_observations
        if settings.normalise_observations:
            spaces.enable_centring()
        self.row_count = 0
        """The number of the buffer's rows that are included."""
        rewards, normaliser = RunningMeanVariance.empty(), spaces.build_normaliser()
        self._state = StatisticsState(spaces.init_moments(), rewards, np.zeros(()), normaliser)

    @property
    def normaliser(self) -> ObservationNormaliser:
        return self._state.normaliser

    @property
    def actor_normaliser(self) -> ObservationNormaliser:
        """The normaliser without the privileged columns."""
        return self._spaces.slice_actor_normaliser(self._state.normaliser)

    def estimate_initial_scale(self, observations: np.ndarray) -> None:
        """Until rows are included, scale down the columns that are large in `observations`."""
        if self._tracks_observations:
            squares = (
                (columns.astype(np.float64) ** 2).max(0, initial=1)
                for columns in self._spaces.select_moment_columns(observations)
            )
            moments = [RunningMeanVariance(np.zeros(()), 0 * square, square) for square in squares]
            self._state = self._state._replace(normaliser=self._spaces.build_normaliser(moments))

    def add_new_rows(self) -> None:
        """Include the rows that the buffer has received since the last call."""
        self.add_rows(*self._buffer.get_statistics_inputs(self.row_count))
        self.row_count = self._buffer.count

    def add_rows(self, observations: np.ndarray, rewards: np.ndarray) -> None:
        """Include `observations` of shape (rows, columns), without pixels, and `rewards`."""
        moments, reward_moments, max_abs_reward, normaliser = self._state
        if self._tracks_observations and len(observations):
            columns = self._spaces.select_moment_columns(observations)
            moments = tuple(map(RunningMeanVariance.add_batch, moments, columns, strict=True))
            normaliser = self._spaces.build_normaliser(moments)
        max_abs_reward = np.asarray(abs(rewards).max(initial=float(max_abs_reward)), np.float64)
        self._state = StatisticsState(
            moments, reward_moments.add_batch(rewards), max_abs_reward, normaliser
        )

    def freeze_normaliser(self) -> None:
        """Stop tracking observations, so that the inputs of a cloned actor do not drift."""
        if self._tracks_observations and isinstance(normaliser := self.normaliser, Normaliser):
            limit = np.asarray(FROZEN_CLIP_FACTOR * normaliser.limit)
            self._state = self._state._replace(normaliser=normaliser._replace(limit=limit))
            self._tracks_observations = False

    def scale_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """Return `rewards`, of any shape, in the units that the critics learn."""
        scaled = self._normalise_rewards(rewards)
        if self._reward_limit == math.inf:
            return scaled
        extremes = self._normalise_rewards(self._state.max_abs_reward * np.array([-1, 1]))
        excess = float(abs(extremes).max()) / self._reward_limit
        return scaled / excess if excess > 1.001 else scaled  # The margin allows for rounding.

    def get_scaled_batch(self, buffer: ReplayBuffer, indices: np.ndarray, n_step: int) -> Batch:
        """Return the `n_step` transitions of `buffer` from `indices`, with scaled rewards."""
        return buffer.get_n_step_batch(
            indices,
            n_step,
            self._settings.gamma,
            scale_rewards=self.scale_rewards,
            ignore_terminations=self._settings.ignore_terminations,
        )

    def get_state(self) -> storage.Payload:
        arrays = storage.flatten_tree({"statistics": self._state})
        metadata = {"statistics_rows": self.row_count, "spaces": self._spaces.get_state()}
        return storage.Payload(metadata, arrays)

    def set_state(self, saved: storage.Payload) -> None:
        template = {"statistics": self._state}
        self._state = storage.unflatten_tree(template, saved.arrays)["statistics"]
        self.row_count = saved.metadata["statistics_rows"]
        self._spaces.set_state(saved.metadata["spaces"])

    def _normalise_rewards(self, rewards: np.ndarray) -> np.ndarray:
        moments, scale = self._state.rewards, self._settings.reward_scale
        match self._settings.normalise_rewards:
            case "scale":
                scale /= moments.compute_rms()
            case "standardise" if moments.is_varying(rewards.dtype):
                rewards, scale = rewards - float(moments.mean), scale / math.sqrt(moments.variance)
            case "bound":
                rewards = rewards / (float(self._state.max_abs_reward) or 1.0)
            case "sign":
                rewards = np.sign(rewards)
        return rewards * scale
