"""Recorded episodes as a replay buffer, and the sampler that mixes them into minibatches."""

import copy
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tandem.datasets.reading import Episode, open_dataset, translate_dataset_errors
from tandem.envs.factory import EnvFactory
from tandem.errors import DataError, SettingError
from tandem.ops.arrays import Array
from tandem.replay.buffer import ReplayBuffer, Transitions
from tandem.replay.samplers import Sampler, Selection
from tandem.spaces.actions import ContinuousActionCodec
from tandem.spaces.centring import ObservationCentring
from tandem.spaces.env_spaces import Spaces
from tandem.storage import Payload

MAX_EFFECTIVE_STEPS = 50_000
"""Demonstrations count as at most this many steps, so a large dataset cannot dominate new data."""
ACTION_TOLERANCE = 1e-3
"""An action that exceeds its bounds by this fraction of the half-range was merely rounded."""


class Demonstrations:
    """A dataset, validated against an environment and encoded into `buffer`.

    Args:
        path: The dataset.
        spaces: The spaces of the environment.
        env_factory: The environment, to compare with the one that the dataset names.
        history: The number of stacked observations.
        chunk_size: The number of actions that the policy chooses together.
    """

    def __init__(
        self,
        path: Path,
        spaces: Spaces,
        env_factory: EnvFactory | None,
        history: int,
        chunk_size: int,
    ):
        self._arguments = path, spaces, env_factory, history, chunk_size
        self._load_episodes()

    def refresh_encoding(self) -> None:
        """Encode the dataset again if a checkpoint has restored other observation offsets."""
        if self._arguments[1].get_state()["offsets"] != self._offsets:
            self._load_episodes()

    def _load_episodes(self) -> None:
        path, spaces, env_factory, history, chunk_size = self._arguments
        self.has_rewards, self.checksum = True, 0
        starts = [np.zeros(0, int)]
        with translate_dataset_errors(path):
            dataset = open_dataset(path, env_factory, spaces.action)
            size, action_size = max(dataset.max_steps, 1), chunk_size * spaces.actions.size
            try:
                self.buffer = ReplayBuffer(
                    size, spaces.spans, action_size, spaces.dtype, history=history
                )
            except SettingError:
                raise ValueError(f"its {size:,} steps do not fit in memory. Use fewer") from None
            for index, episode in enumerate(dataset.episodes):
                with translate_dataset_errors(f"episode {index} of {path}"):
                    if len(episode.actions):
                        starts.append(self._add_episode(episode, spaces, chunk_size))
        self._offsets = spaces.get_state()["offsets"]
        self.start_indices = np.concatenate(starts)
        """The rows from which a whole chunk follows."""
        if not len(self.start_indices):
            raise DataError(
                f"Cannot learn from {path}: it has no episode of {chunk_size} or more steps."
            )

    def _add_episode(self, episode: Episode, spaces: Spaces, chunk_size: int) -> np.ndarray:
        """Return the indices of the new rows from which a whole chunk follows."""
        length, first_index = len(episode.actions), self.buffer.count
        if first_index + length > self.buffer.size:
            raise ValueError("the dataset has more steps than it says")
        masks = episode.masks if spaces.actions.mask_size else None
        observations = spaces.encode(episode.observations, masks, ended=True)
        if observations.shape[:-1] != (length + 1,):
            raise ValueError(f"its {length} actions need {length + 1} observations")
        self.has_rewards &= episode.rewards is not None
        rewards = np.zeros(length) if episode.rewards is None else episode.rewards
        with np.errstate(over="ignore"):
            rewards = np.asarray(rewards, spaces.dtype).reshape(length)
        for name, values in ("a reward", rewards), ("an action", episode.actions):
            if not np.isfinite(values).all():
                raise ValueError(f"{name} is {values[~np.isfinite(values)][0]}")
        actions = spaces.actions.encode(episode.actions, ACTION_TOLERANCE)
        if isinstance(spaces.actions, ContinuousActionCodec):
            actions = actions.clip(-1, 1)
        if actions.shape[:-1] != (length,):
            raise ValueError(f"its actions have shape {episode.actions.shape}")
        padded = np.pad(actions.astype(spaces.dtype), [(0, chunk_size - 1), (0, 0)])
        chunks = sliding_window_view(padded, (chunk_size, actions.shape[1])).reshape(length, -1)
        terminated = episode.terminated & (np.arange(length) == length - 1)
        if episode.ends_return is not None:
            terminated |= np.asarray(episode.ends_return, bool).reshape(length + 1)[1:]
        previous = np.append(-1, first_index + np.arange(length - 1))
        rows = Transitions(
            observations[:-1], chunks, rewards, observations[1:], terminated, previous
        )
        starts_return = np.append(True, terminated[:-1])
        # Stored runs hold this checksum, so it ignores offsets, observation masks and histories.
        hashed_rows = rows._replace(previous=np.where(starts_return, -1, previous))
        if spaces.centring.offsets or spaces.has_observation_mask:
            plain_spaces = copy.copy(spaces)
            plain_spaces.centring, plain_spaces.observation_mask = ObservationCentring(), None
            plain = plain_spaces.encode(episode.observations, masks, ended=True)
            hashed_rows = hashed_rows._replace(observation=plain[:-1], next_observation=plain[1:])
        for column in hashed_rows:
            self.checksum = zlib.crc32(column.tobytes(), self.checksum)
        return_ids, start_count = np.cumsum(starts_return), max(length - chunk_size + 1, 0)
        is_within_return = return_ids[:start_count] == return_ids[chunk_size - 1 :]
        return self.buffer.add_transitions(rows)[:start_count][is_within_return]


@dataclass
class DemonstrationSampler:
    """Takes a fraction of each minibatch from `demos`, which falls as `buffer` fills."""

    inner: Sampler
    buffer: ReplayBuffer
    demos: Demonstrations

    def sample(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Selection]:
        update_count, batch_size = shape
        demo_steps = min(self.demos.buffer.count, MAX_EFFECTIVE_STEPS)
        demo_count = round(batch_size * (demo_steps / (demo_steps + self.buffer.count)))
        if not demo_count:
            return self.inner.sample(rng, shape)
        indices = rng.choice(self.demos.start_indices, (update_count, demo_count))
        # Without rewards, the rows are only cloned, and have no weight in the critics' loss.
        weights = None if self.demos.has_rewards else np.zeros(indices.shape, np.float32)
        remaining = update_count, batch_size - demo_count
        selections = self.inner.sample(rng, remaining) if demo_count < batch_size else []
        return [*selections, Selection(self.demos.buffer, indices, weights)]

    def record_errors(self, errors: Array | None) -> None:
        self.inner.record_errors(errors)

    def get_state(self) -> Payload:
        return self.inner.get_state()

    def set_state(self, saved: Payload) -> None:
        self.inner.set_state(saved)
        self.demos.refresh_encoding()
