"""Samplers select the rows of each round's minibatches. One sampler may wrap another."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tandem import storage
from tandem.ops.arrays import Array
from tandem.ops.schedules import compute_decay_factor
from tandem.replay.buffer import ReplayBuffer
from tandem.replay.priorities import PriorityTree


class Selection(NamedTuple):
    """Rows of one buffer. The arrays have shape (updates, rows)."""

    buffer: ReplayBuffer
    indices: np.ndarray
    weights: np.ndarray | None = None


class Sampler(Protocol):
    def sample(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Selection]:
        """Return selections that, joined along their second axis, have `shape`."""

    def record_errors(self, errors: Array | None) -> None:
        """Receive the TD `errors` of the last `sample`, which may still be a future result."""

    def get_state(self) -> storage.Payload: ...

    def set_state(self, saved: storage.Payload) -> None: ...


def is_chunk_start(buffer: ReplayBuffer, indices: np.ndarray) -> np.ndarray:
    """Return whether each of `indices` is the first step of an action chunk."""
    return buffer.get_action_column(indices, -1) == 0


@dataclass
class RecencySampler:
    """Samples relative ages as uniform ** exponent, which rises from 1 over `ramp_steps`."""

    buffer: ReplayBuffer
    exponent: float
    ramp_steps: int
    chunk_size: int = 1

    def sample(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Selection]:
        if self.chunk_size == 1:
            return [Selection(self.buffer, self._sample_indices(rng, shape))]
        # Rejection sampling: rewinding a row to its chunk's start would favour long chunks.
        starts, (update_count, row_count) = np.zeros(0, np.intp), shape
        while len(starts) < update_count * row_count:
            proposal_count = row_count * self.chunk_size + row_count // 2
            indices = self._sample_indices(rng, (update_count, proposal_count))
            starts = np.append(starts, indices[is_chunk_start(self.buffer, indices)])
        return [Selection(self.buffer, starts[: update_count * row_count].reshape(shape))]

    def record_errors(self, errors: Array | None) -> None:
        pass

    def get_state(self) -> storage.Payload:
        return storage.Payload({}, {})

    def set_state(self, saved: storage.Payload) -> None:
        pass

    def _sample_indices(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        count = self.buffer.count
        exponent = 1 + (self.exponent - 1) * min(1, count / self.ramp_steps)
        ages = (min(count, self.buffer.size) * rng.random(shape) ** exponent).astype(np.intp)
        return count - 1 - ages


class PrioritySampler:
    """Samples by TD error. A round's errors apply one round late, so nothing waits for them.

    Args:
        buffer: The rows to sample.
        exponent: The priority exponent, alpha.
        correction: The initial importance sampling exponent, beta.
        horizon: The step at which beta reaches 1.
        initial_errors: Zeros with the shape and dtype of a round's errors.
        chunk_size: If above 1, only the first steps of chunks are sampled.
    """

    def __init__(
        self,
        buffer: ReplayBuffer,
        exponent: float,
        correction: float,
        horizon: int,
        initial_errors: np.ndarray,
        chunk_size: int = 1,
    ):
        self._buffer, self._correction, self._horizon = buffer, correction, horizon
        self._tree, self._has_chunks = PriorityTree(buffer.size, exponent), chunk_size > 1
        self._sampled_indices = np.full(initial_errors.shape, -1)
        self._pending: tuple[np.ndarray, Array] = self._sampled_indices.copy(), initial_errors

    def sample(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Selection]:
        self._add_new_rows()
        remaining = compute_decay_factor("linear", self._buffer.count / self._horizon, 0)
        indices, weights = self._tree.sample(rng, shape, 1 - remaining * (1 - self._correction))
        self._sampled_indices[:, : shape[1]] = indices  # A wrapping sampler fills the other rows.
        return [Selection(self._buffer, indices, weights.astype(self._pending[1].dtype))]

    def record_errors(self, errors: Array | None) -> None:
        assert errors is not None, "prioritised replay needs TD_ERRORS in the critics' metrics"
        self.update_priorities(self._pending[0], np.asarray(self._pending[1]))
        self._pending = self._sampled_indices, errors
        self._sampled_indices = np.full(errors.shape, -1)

    def update_priorities(self, indices: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities from `errors`, at those `indices` that can still be sampled."""
        is_stored = indices >= max(self._buffer.count - self._buffer.size, 0)
        if is_stored.any():
            self._add_new_rows()
            self._tree.update_priorities(indices[is_stored], errors[is_stored])

    def get_state(self) -> storage.Payload:
        return storage.Payload({}, storage.flatten_tree(self._get_tree()))

    def set_state(self, saved: storage.Payload) -> None:
        tree = storage.unflatten_tree(self._get_tree(), saved.arrays)
        self._tree.set_state(tree["priorities"])
        self._pending = tree["pending_errors"]

    def _get_tree(self) -> dict:
        return {"priorities": self._tree.get_state(), "pending_errors": self._pending}

    def _add_new_rows(self) -> None:
        count = self._buffer.count
        indices = np.arange(max(self._tree.row_count, count - self._buffer.size), count)
        self._tree.add_rows(indices, not self._has_chunks or is_chunk_start(self._buffer, indices))
