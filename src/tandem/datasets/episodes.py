"""The format-independent form of a dataset."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

type NestedArrays = np.ndarray | dict[str, NestedArrays] | tuple[NestedArrays, ...]


class Episode(NamedTuple):
    """One episode of `steps` transitions, in the environment's units.

    Attributes:
        observations: Arrays of shape `(steps + 1, ...)`, nested like the observation space.
        actions: Shape `(steps, ...)`.
        rewards: Shape `(steps,)`, or None if the dataset has no rewards.
        terminated: Whether the last step terminated the episode.
        masks: Action masks of shape `(steps + 1, mask_size)`.
        ends_return: `info["ends_return"]` for each observation, of shape `(steps + 1,)`.
    """

    observations: NestedArrays
    actions: np.ndarray
    rewards: np.ndarray | None
    terminated: bool
    masks: np.ndarray | None = None
    ends_return: np.ndarray | None = None


class Dataset(NamedTuple):
    """Lazily read `episodes`, which have at most `max_steps` transitions in total."""

    max_steps: int
    episodes: Iterator[Episode]
