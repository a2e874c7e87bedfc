"""A ring buffer of transitions, read as n-step transitions or as sequences."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tandem.ops.arrays import Array
from tandem.replay.memory import require_memory
from tandem.replay.observation_storage import Arrays, ColumnSpan, ObservationStorage

if TYPE_CHECKING:
    import jax

MAX_PENDING_VALUES = 4096
SIZE_CHECK_ROW_COUNT = 200


class Transitions(NamedTuple):
    """One row for each step."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray
    terminated: np.ndarray
    """Whether the return ends here. After `ends_return`, the episode itself continues."""
    previous: np.ndarray
    """The index of the preceding row of the same episode, or -1."""


class Batch(NamedTuple):
    """n-step transitions, whose value is reward + discount * V(next_observation)."""

    observation: Array
    action: Array
    reward: Array
    discount: Array
    next_observation: Array
    weight: Array
    """The importance sampling weight of each transition in a loss."""


class Sequences(NamedTuple):
    """Consecutive steps. After its last step, a sequence repeats it and its final observation."""

    row_index: Array | None
    valid_mask: Array
    observation: Array
    """Has one more entry than there are steps."""
    action: Array
    reward: Array
    terminated: Array


class ReplayBuffer:
    """Rows are indexed in order of arrival, and linked within episodes.

    So any number of environments can add rows in any order, and no sequence leaves its episode.

    Args:
        size: The number of newest rows that can be sampled.
        spans: The columns of an observation.
        action_size: The number of columns of an action.
        dtype: The floating-point type of the columns.
        history: The number of stacked observations that reads return.
        env_count: The number of environments that add rows.
    """

    def __init__(
        self,
        size: int,
        spans: Sequence[ColumnSpan],
        action_size: int,
        dtype: DTypeLike,
        *,
        history: int = 1,
        env_count: int = 1,
    ):
        self._spans, self._dtype = spans, np.dtype(dtype)
        dtypes = {
            "action": np.dtype((self._dtype, (action_size,))),
            "reward": self._dtype,
            "terminated": np.dtype(bool),
            "previous": np.dtype(np.int64),
        }
        self.row_bytes = ObservationStorage.estimate_row_bytes(spans, self._dtype)
        self.row_bytes += sum(column.itemsize for column in [*dtypes.values(), np.dtype(np.intp)])
        require_memory(size, self.row_bytes)
        self.size, self.action_size, self.count, self._history = size, action_size, 0, history
        # The oldest rows are kept only as the history of those that can be sampled.
        self._capacity = size + (history - 1) * env_count
        self._columns = {name: np.empty(self._capacity, dtypes[name]) for name in dtypes}
        # The observation of slot i is at offset 2i, and its next observation at 2i + 1.
        self._observations = ObservationStorage(2 * self._capacity, spans, self._dtype)
        self._next_slots = np.empty(self._capacity, np.intp)  # The slot itself if none follows.
        self._pending: list[Transitions] = []
        self._flushed_count = 0
        self._max_pending = min(size, MAX_PENDING_VALUES // sum(span.size for span in spans))

    @property
    def first_index(self) -> int:
        """The index of the oldest row that is still stored."""
        return max(0, self.count - self._capacity)

    def mirror_to_device(self, device: jax.Device) -> None:
        """Gather observations on `device`. Call it before the first row is added."""
        from tandem.replay.device_storage import DeviceObservationStorage  # It imports JAX.

        arguments = 2 * self._capacity, self._spans, self._dtype, device
        self._observations = DeviceObservationStorage(*arguments)

    def add_transitions(self, rows: Transitions) -> np.ndarray:
        """Add `rows`, which the caller must not modify afterwards, and return their indices."""
        row_count = len(rows.reward)
        if self.count + row_count - self._flushed_count > self._max_pending:
            self._flush_pending()
        if row_count:  # A vector environment may spend a whole step on resets.
            self._pending.append(rows)
        self.count += row_count
        return np.arange(self.count - row_count, self.count)

    def export_rows(self, start: int, stop: int | None = None) -> Arrays:
        """Return the stored rows with indices in [`start`, `stop`), with each frame once."""
        slots = self._get_slot_range(start, stop)
        columns = {name: column.take(slots, 0) for name, column in self._columns.items()}
        return columns | self._observations.pack_rows(_get_offset_pairs(slots))

    def import_rows(self, start: int, rows: Arrays) -> None:
        """Restore `rows` from `export_rows(start, ...)`."""
        self.count = start + len(rows["previous"])
        self._observations.unpack_rows(_get_offset_pairs(self._write_columns(rows)), rows)

    def get_statistics_inputs(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the observations, without pixels, and the rewards from index `start` on."""
        slots = self._get_slot_range(start)
        return self._observations.get_dense_columns(2 * slots), self._columns["reward"].take(slots)

    def get_previous_indices(self, indices: np.ndarray) -> np.ndarray:
        """Return the index of the row before each of `indices` in its episode, or -1."""
        return self._columns["previous"].take(self._get_slots(indices))

    def get_action_column(self, indices: np.ndarray, column: int) -> np.ndarray:
        """Return one `column` of the stored actions at `indices`."""
        return self._columns["action"][self._get_slots(indices), column]

    def get_observations(self, indices: np.ndarray) -> Array:
        """Return the observations at `indices`, stacked with their history."""
        return self._gather_stacks(2 * self._get_slots(indices))

    def get_n_step_batch(
        self,
        indices: np.ndarray,
        n_step: int,
        gamma: float,
        *,
        scale_rewards: Callable[[np.ndarray], np.ndarray] = np.asarray,
        ignore_terminations: bool = False,
    ) -> Batch:
        """Return transitions of up to `n_step` steps, with the leading axes of `indices`.

        Args:
            indices: The first row of each transition.
            n_step: The maximum number of rewards to sum.
            gamma: The discount factor.
            scale_rewards: Applied to each reward before it is discounted.
            ignore_terminations: Whether to bootstrap after a termination.
        """
        rewards = self._columns["reward"]
        first = last = self._get_slots(indices)
        reward = scale_rewards(rewards.take(first))
        discount = np.full_like(reward, gamma)
        for _ in range(n_step - 1):
            next_slots = self._next_slots.take(last)
            continues = next_slots != last
            reward = reward + continues * discount * scale_rewards(rewards.take(next_slots))
            discount = np.where(continues, discount * gamma, discount)
            last = next_slots
        if not ignore_terminations:
            discount *= ~self._columns["terminated"].take(last)
        return Batch(
            observation=self._gather_stacks(2 * first),
            action=self._columns["action"].take(first, 0),
            reward=reward,
            discount=discount,
            next_observation=self._gather_stacks(2 * last + 1),
            weight=np.ones_like(reward),
        )

    def get_sequence_indices(self, starts: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
        """Return the row indices and the valid mask, both of shape (*starts.shape, length)."""
        slots = [self._get_slots(starts)]
        for _ in range(length - 1):
            slots.append(self._next_slots.take(slots[-1]))
        indices = self.count - 1 - (self.count - 1 - np.stack(slots, -1)) % self._capacity
        return indices, np.diff(indices, prepend=-1) != 0

    def get_sequences(self, starts: np.ndarray, length: int) -> Sequences:
        """Return `length` steps from each of `starts`, on a new axis after those of `starts`."""
        indices, valid_mask = self.get_sequence_indices(starts, length)
        slots = indices % self._capacity
        observations = self._gather_stacks(np.concatenate([2 * slots[..., :1], 2 * slots + 1], -1))
        columns = (self._columns[name].take(slots, 0) for name in Sequences._fields[3:])
        return Sequences(indices, valid_mask, observations, *columns)

    def _get_slots(self, indices: np.ndarray) -> np.ndarray:
        self._flush_pending()
        return indices % self._capacity

    def _get_slot_range(self, start: int, stop: int | None = None) -> np.ndarray:
        return self._get_slots(np.arange(max(start, self.first_index), stop or self.count))

    def _flush_pending(self) -> None:
        """Write the pending rows. That costs little more for many steps than for one."""
        if not self._pending:
            return
        rows = Transitions(*map(np.concatenate, zip(*self._pending, strict=True)))
        self._pending.clear()
        must_check_size = self._flushed_count < SIZE_CHECK_ROW_COUNT <= self.count
        offsets = _get_offset_pairs(self._write_columns(rows._asdict()))
        self._observations.set_rows(offsets, np.concatenate([rows[0], rows.next_observation]))
        if must_check_size:  # Only real steps show how many image channels are new in each.
            exported = self.export_rows(0)
            actual_bytes = sum(array.nbytes for array in exported.values())
            self.row_bytes = max(self.row_bytes, actual_bytes // len(exported["reward"]))
            require_memory(self.size, self.row_bytes)

    def _write_columns(self, columns: Arrays) -> np.ndarray:
        """Write and link the newest rows, except for their observations. Return their slots."""
        previous, self._flushed_count = columns["previous"], self.count
        slots = np.arange(self.count - len(previous), self.count) % self._capacity
        for name, column in self._columns.items():
            column[slots] = columns[name]
        self._next_slots[slots] = slots
        previous_slots = previous % self._capacity
        # A history continues across the end of a return, but a sequence of rewards does not.
        is_linked = (previous >= self.first_index) & ~self._columns["terminated"][previous_slots]
        self._next_slots[previous_slots[is_linked]] = slots[is_linked]
        return slots

    def _gather_stacks(self, newest_offsets: np.ndarray) -> Array:
        if self._history == 1:
            return self._observations.gather_rows(newest_offsets)
        offsets = [newest_offsets]
        for _ in range(self._history - 1):  # The first observation of an episode is repeated.
            slots, is_next = np.divmod(offsets[-1], 2)
            previous = self._columns["previous"].take(slots)
            offsets.append(2 * np.where(is_next | (previous < 0), slots, previous % self._capacity))
        return self._observations.gather_rows(np.stack(offsets[::-1], axis=-1))


def _get_offset_pairs(slots: np.ndarray) -> np.ndarray:
    return np.concatenate([2 * slots, 2 * slots + 1])
