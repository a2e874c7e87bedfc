"""Stores observation rows. Images stay uint8, and a recurring frame is stored once."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tandem.ops.arrays import Array

type Arrays = dict[str, np.ndarray]

POINTER_BYTES = np.dtype(object).itemsize


class ColumnSpan(NamedTuple):
    """Adjacent columns: dense values, an image with channels, or one variable-length array."""

    size: int
    channels: int = 0
    ragged: bool = False
    flags: bool = False

    def get_dtype(self, float_dtype: np.dtype) -> np.dtype:
        """Return uint8 for images and flags, which keep it up to the compiled update."""
        return np.dtype(np.uint8) if self.channels or self.flags else float_dtype


class DenseStorage:
    """One array of shape (capacity, span.size)."""

    def __init__(self, capacity: int, span: ColumnSpan, dtype: np.dtype):
        self._rows = np.empty((capacity, span.size), dtype)

    def set_rows(self, slots: np.ndarray, rows: np.ndarray) -> None:
        self._rows[slots] = rows

    def get_rows(self, slots: np.ndarray) -> np.ndarray:
        return self._rows.take(slots, 0)

    def pack_rows(self, slots: np.ndarray) -> list[np.ndarray]:
        return [self.get_rows(slots)]

    def unpack_rows(self, slots: np.ndarray, *packed: np.ndarray) -> None:
        self.set_rows(slots, *packed)


class RaggedStorage(DenseStorage):
    """One variable-length array for each row, such as a packed graph."""

    def pack_rows(self, slots: np.ndarray) -> list[np.ndarray]:
        arrays = self._rows[slots, 0]
        return [np.concatenate(arrays), np.cumsum([len(array) for array in arrays])]

    def unpack_rows(self, slots: np.ndarray, *packed: np.ndarray) -> None:
        values, stops = packed
        for slot, array in zip(slots, np.split(values, stops[:-1]), strict=True):
            self._rows[slot, 0] = array


class FrameStorage:
    """Each channel is a reference-counted `bytes`, shared by the rows that contain it.

    Frames are deduplicated by content, so the order in which they were stacked is irrelevant.
    """

    def __init__(self, capacity: int, span: ColumnSpan):
        self._rows = np.empty((capacity, span.channels), object)
        self._frame_size = span.size // span.channels
        self._recent_frames: dict[bytes, bytes] = {}

    def set_rows(self, slots: np.ndarray, rows: np.ndarray) -> None:
        frames = rows.astype(np.uint8).reshape(-1, self._frame_size)
        self.unpack_rows(slots, frames, np.arange(len(frames)).reshape(len(slots), -1))

    def get_rows(self, slots: np.ndarray) -> np.ndarray:
        pixels = b"".join(self._rows.take(slots, 0).flat)
        return np.frombuffer(pixels, np.uint8).reshape(*slots.shape, -1)

    def pack_rows(self, slots: np.ndarray) -> list[np.ndarray]:
        """Return the distinct frames, and their indices of shape (rows, channels)."""
        unique: dict[bytes, int] = {}
        indices = [unique.setdefault(frame, len(unique)) for frame in self._rows[slots].flat]
        frames = np.frombuffer(b"".join(unique), np.uint8).reshape(-1, self._frame_size)
        return [frames, np.array(indices, np.int32).reshape(len(slots), self._rows.shape[1])]

    def unpack_rows(self, slots: np.ndarray, frames: np.ndarray, indices: np.ndarray) -> None:
        earlier, self._recent_frames = self._recent_frames, {}
        shared = np.empty(len(frames), object)
        for index, frame in enumerate(map(np.ndarray.tobytes, frames)):
            shared[index] = self._recent_frames.setdefault(frame, earlier.get(frame, frame))
        self._rows[slots] = shared[indices]


def _build_storage(capacity: int, span: ColumnSpan, dtype: np.dtype) -> DenseStorage | FrameStorage:
    if span.ragged:
        return RaggedStorage(capacity, span, np.dtype(object))
    if span.channels:
        return FrameStorage(capacity, span)
    return DenseStorage(capacity, span, span.get_dtype(dtype))


class ObservationStorage:
    """`capacity` rows, with a storage for each of their `spans`. Dense values have `dtype`."""

    def __init__(self, capacity: int, spans: Sequence[ColumnSpan], dtype: np.dtype):
        self._storages = [_build_storage(capacity, span, dtype) for span in spans]
        bounds = accumulate((span.size for span in spans), initial=0)
        self._columns = [slice(*ends) for ends in pairwise(bounds)]

    @staticmethod
    def estimate_row_bytes(spans: Sequence[ColumnSpan], dtype: np.dtype) -> int:
        """Return the bytes of two consecutive observations, if each step adds one new frame."""
        return sum(
            span.size // span.channels * (1 if span.channels % 3 else 3)
            + 2 * span.channels * POINTER_BYTES
            if span.channels
            else 2 * span.size * dtype.itemsize
            for span in spans
        )

    def set_rows(self, slots: np.ndarray, rows: np.ndarray) -> None:
        """Store `rows`, of shape (len(slots), row_size), at `slots`."""
        for storage, columns in zip(self._storages, self._columns, strict=True):
            storage.set_rows(slots, rows[:, columns])

    def gather_rows(self, slots: np.ndarray) -> Array:
        """Return rows of shape (*slots.shape, row_size): uint8 if all are images or flags."""
        parts = [storage.get_rows(slots) for storage in self._storages]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def get_dense_columns(self, slots: np.ndarray) -> np.ndarray:
        """Return the columns at `slots` that are not pixels."""
        parts = [s.get_rows(slots) for s in self._storages if isinstance(s, DenseStorage)]
        return np.concatenate([np.empty((len(slots), 0)), *parts], axis=-1)

    def pack_rows(self, slots: np.ndarray) -> Arrays:
        """Return the rows at `slots` in the compact form that a checkpoint stores."""
        return {
            f"observations.{span_index}.{array_index}": array
            for span_index, storage in enumerate(self._storages)
            for array_index, array in enumerate(storage.pack_rows(slots))
        }

    def unpack_rows(self, slots: np.ndarray, packed: Arrays) -> None:
        """Store the result of `pack_rows` at `slots`."""
        for span_index, storage in enumerate(self._storages):
            keys = sorted(key for key in packed if key.startswith(f"observations.{span_index}."))
            storage.unpack_rows(slots, *(packed[key] for key in keys))
