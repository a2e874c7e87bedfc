"""Mirrors the replay buffer's observations on an accelerator, and gathers batches there.

The host's copy serves checkpoints, so a run that was saved on one device resumes on another.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tandem.errors import SettingError
from tandem.nn.compiled import bounded_jit
from tandem.ops.arrays import Array
from tandem.replay.memory import MAX_MEMORY_FRACTION
from tandem.replay.observation_storage import Arrays, ColumnSpan, ObservationStorage

MAX_TRANSFER_BYTES = 2**26


@partial(bounded_jit, donate_argnums=0)
def _scatter_rows(tables: list[jax.Array], slots: Array, rows: Sequence[Array]) -> list[jax.Array]:
    return [table.at[slots].set(part) for table, part in zip(tables, rows, strict=True)]


@bounded_jit
def _gather_rows(tables: list[jax.Array], slots: Array) -> Array:
    return jnp.concatenate([table[slots] for table in tables], axis=-1)


class DeviceObservationStorage(ObservationStorage):
    """Transfers each observation to `device` once. Frames are not deduplicated there."""

    def __init__(
        self, capacity: int, spans: Sequence[ColumnSpan], dtype: np.dtype, device: jax.Device
    ):
        super().__init__(capacity, spans, dtype)
        dtypes = [np.dtype((span.get_dtype(dtype), (span.size,))) for span in spans]
        row_bytes = sum(span_dtype.itemsize for span_dtype in dtypes)
        memory = (device.memory_stats() or {}).get("bytes_limit", np.inf)
        if capacity * row_bytes > MAX_MEMORY_FRACTION * memory:
            raise SettingError(
                f"The replay needs {capacity * row_bytes / 1e9:,.1f} GB on the device, which has "
                f"{memory / 1e9:.1f} GB. Decrease replay_size."
            )
        self._configure_jax = partial(jax.enable_x64, dtype == np.float64)
        with self._configure_jax():
            self._tables = [jnp.zeros((capacity, *d.shape), d.base, device=device) for d in dtypes]
        self._max_transfer_rows = 1 << (MAX_TRANSFER_BYTES // row_bytes).bit_length()
        self._stale_slots: list[np.ndarray] = []

    def set_rows(self, slots: np.ndarray, rows: np.ndarray) -> None:
        super().set_rows(slots, rows)
        self._stale_slots.append(slots)

    def unpack_rows(self, slots: np.ndarray, packed: Arrays) -> None:
        super().unpack_rows(slots, packed)
        self._stale_slots.append(slots)

    def gather_rows(self, slots: np.ndarray) -> Array:
        stale = np.concatenate([np.zeros(0, np.intp), *self._stale_slots])
        self._stale_slots.clear()
        with self._configure_jax():
            for start in range(0, len(stale), self._max_transfer_rows):
                block = stale[start : start + self._max_transfer_rows]
                # Padding to a power of two limits the number of compiled shapes.
                block = np.resize(block, 1 << (len(block) - 1).bit_length())
                rows = [storage.get_rows(block) for storage in self._storages]
                self._tables = _scatter_rows(self._tables, block, rows)
            return _gather_rows(self._tables, slots)
