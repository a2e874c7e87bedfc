"""History stacks: the last observations of an episode, oldest first.

A stack of length 1 has no time axis. At the start of an episode, the first observation is
repeated to fill the stack.
"""

import numpy as np
from numpy.typing import DTypeLike


def make_empty_stacks(count: int, length: int, row_size: int, dtype: DTypeLike) -> np.ndarray:
    """Return `count` stacks of zeros, each with `length` rows of `row_size` values."""
    return np.zeros((count, row_size) if length == 1 else (count, length, row_size), dtype)


def stack_episode(episode: np.ndarray, length: int) -> np.ndarray:
    """Return the stack of `length` rows at each step of `episode`, of shape (steps, row_size)."""
    if length == 1:
        return episode
    indices = np.arange(len(episode))[:, None] + np.arange(1 - length, 1)
    return episode[np.maximum(indices, 0)]
