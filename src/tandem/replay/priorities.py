"""The sum tree of proportional prioritised replay (Schaul et al. 2016)."""

import numpy as np

# Gives every row a non-zero probability. It is relative, since errors have the rewards' units.
MIN_FRACTION_OF_MEAN_ERROR = 1e-2


class PriorityTree:
    """Priorities of the newest `size` rows. Node i has the children 2i and 2i + 1.

    A priority is a TD error's magnitude to the power `exponent`.
    """

    def __init__(self, size: int, exponent: float):
        self._size, self._exponent = size, exponent
        self._depth = (size - 1).bit_length()
        self._sums = np.zeros(2 << self._depth)
        self.row_count = 0
        self._max_priority = 0.0

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], correction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return row indices and importance weights of `shape`, for the exponent `correction`.

        The largest weight along the last axis is 1.
        """
        remainder, nodes = rng.random(shape) * self._sums[1], np.ones(shape, np.intp)
        for _ in range(self._depth):
            nodes *= 2
            # Rounding must not select a subtree without rows.
            is_right = (remainder >= self._sums[nodes]) & (self._sums[nodes + 1] > 0)
            remainder -= is_right * self._sums[nodes]
            nodes += is_right
        ages = (self.row_count - 1 - (nodes - (1 << self._depth))) % self._size
        priorities = self._sums[nodes]
        weights = (priorities.min(-1, keepdims=True) / priorities) ** correction
        return self.row_count - 1 - ages, weights

    def add_rows(self, indices: np.ndarray, is_eligible: np.ndarray | bool = True) -> None:
        """Give the newest rows, at `indices`, the maximum priority, or 0 unless `is_eligible`."""
        if len(indices):
            self._set_priorities(indices, is_eligible * (self._max_priority or 1.0))
            self.row_count = int(indices[-1]) + 1

    def update_priorities(self, indices: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities at `indices` from the TD `errors`, which have the same shape."""
        magnitudes = np.abs(errors.ravel(), dtype=np.float64)
        floor = MIN_FRACTION_OF_MEAN_ERROR * magnitudes.mean()
        priorities = (magnitudes + floor + 1e-30) ** self._exponent
        self._max_priority = max(self._max_priority, float(priorities.max()))
        self._set_priorities(indices.ravel(), priorities)

    def get_state(self) -> tuple[np.ndarray, ...]:
        leaves = self._sums[1 << self._depth :][: self._size].astype(np.float32)
        return leaves, np.asarray(self.row_count, np.int64), np.asarray(self._max_priority)

    def set_state(self, state: tuple[np.ndarray, ...]) -> None:
        leaves, row_count, max_priority = state
        self.row_count, self._max_priority = int(row_count), float(max_priority)
        self._set_priorities(np.flatnonzero(leaves), leaves[leaves > 0])

    def _set_priorities(self, indices: np.ndarray, priorities: np.ndarray | float) -> None:
        nodes = indices % self._size + (1 << self._depth)
        self._sums[nodes] = np.float32(priorities)  # The precision that checkpoints store.
        for _ in range(self._depth):
            nodes >>= 1
            self._sums[nodes] = self._sums[2 * nodes] + self._sums[2 * nodes + 1]
