"""The newest search result for each row of a replay buffer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tandem.ops.arrays import Array
from tandem.storage import Payload


class SearchTargets(NamedTuple):
    """Targets for the policy and value heads. Discrete actions need only their weights."""

    actions: Array
    weights: Array
    value: Array
    update_count: Array | None
    """The number of updates that had been done at the time of the search."""


class SearchTargetBuffer:
    """Targets for the newest `size` rows, each with `candidate_count` actions of `action_size`."""

    def __init__(self, size: int, candidate_count: int, action_size: int, dtype: DTypeLike):
        self._size, self._row_count = size, 0
        self.columns: dict[str, np.ndarray] = {
            "actions": np.zeros((size, candidate_count, action_size), dtype),
            "weights": np.zeros((size, candidate_count), dtype),
            "value": np.zeros(size, dtype),
            "update_count": np.zeros(size, np.int64),
        }

    def set_targets(self, indices: np.ndarray, targets: SearchTargets) -> None:
        """Store `targets`, whose arrays broadcast to one row for each of `indices`."""
        for column, rows in zip(self.columns.values(), targets, strict=True):
            column[indices % self._size] = rows
        self._row_count = max(self._row_count, indices.max(initial=-1) + 1)

    def get_targets(self, indices: np.ndarray) -> SearchTargets:
        """Return the targets at `indices`, with their leading axes."""
        return SearchTargets(*(c.take(indices % self._size, 0) for c in self.columns.values()))

    def select_stalest(self, indices: np.ndarray, count: int) -> np.ndarray:
        """Return `count` of `indices` with the oldest searches, repeating them only if needed."""
        indices = np.unique(indices)
        order = np.argsort(self.columns["update_count"][indices % self._size], kind="stable")
        return np.resize(indices[order], count)

    def get_state(self) -> Payload:
        rows = slice(self._row_count)
        return Payload({}, {f"searches.{name}": c[rows] for name, c in self.columns.items()})

    def set_state(self, saved: Payload) -> None:
        targets = SearchTargets(*(saved.arrays[f"searches.{name}"] for name in self.columns))
        self.set_targets(np.arange(len(targets.value)), targets)
