"""Offsets that are subtracted from wide observations before they are cast to float32."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

import numpy as np
from gymnasium.spaces import Box

from tandem.ops.arrays import Array
from tandem.spaces.casting import subtract_offset
from tandem.spaces.observations import Field

# Below these magnitudes float32 resolves a float to 3e-5 and an integer exactly.
MIN_FLOAT_OFFSET = 2**10
MIN_INTEGER_OFFSET = 2**20


class CentringState(TypedDict, total=False):
    """JSON form of `ObservationCentring`: flattened offsets, and pending fields, by field name."""

    offsets: dict[str, list[float]]
    pending: list[str]


class ObservationCentring:
    """Per-field offsets, each fixed by the first value of its field after `enable_fields`.

    Only columns whose first value is too large for float32 to resolve get a non-zero offset, so
    other observations are encoded exactly as without centring.
    """

    def __init__(self) -> None:
        self.offsets: dict[str, np.ndarray] = {}
        self.pending: set[str] = set()
        self.is_active = False

    def enable_fields(self, fields: Iterable[Field], dtype: np.dtype) -> None:
        """Mark as pending the Box `fields` whose values `dtype` cannot hold exactly."""
        self.pending = {
            field.name
            for field in fields
            if isinstance(field.space, Box) and _is_wider(field.space.low.dtype, dtype)
        } - self.offsets.keys()
        self._update_activity()

    def centre_values(self, field: Field, values: np.ndarray) -> np.ndarray:
        """Subtract `field`'s offset from `values` of shape `(..., *field.shape)`."""
        if field.name in self.pending and values.size:
            offset = _choose_offset(field, values.reshape(-1, *field.shape)[0, ...])
            if offset.any():
                self.offsets[field.name] = offset
            self.pending.remove(field.name)
            self._update_activity()
        if field.name not in self.offsets:
            return values
        return subtract_offset(values, self.offsets[field.name])

    def centre_unchecked(self, field: Field, values: Array) -> Array:
        """Like `centre_values` but traceable by JAX: it keeps the precision and fixes no offset."""
        if field.name not in self.offsets:
            return values
        difference = values - self.offsets[field.name].astype(values.dtype)
        if difference.dtype.kind == "u":  # A negative difference has wrapped around.
            return difference.astype(f"i{difference.dtype.itemsize}")
        return difference

    def get_offsets(self, fields: Iterable[Field]) -> dict[str, list[float]]:
        """Return the flattened offsets of those `fields` that have one."""
        names = [field.name for field in fields if field.name in self.offsets]
        return {name: self.offsets[name].ravel().tolist() for name in names}

    def set_state(self, state: CentringState, fields: Iterable[Field]) -> None:
        """Replace the offsets and pending names of `fields` with those in `state`."""
        by_name = {field.name: field for field in fields}
        stored: Mapping[str, list[float]] = state.get("offsets", {})
        self.offsets = {}
        for name, values in stored.items():
            field = by_name[name]
            offset = np.array(values, _get_offset_dtype(field)).reshape(field.shape)
            if not np.isfinite(offset).all():
                raise ValueError(f"the offset of {name} is not finite")
            self.offsets[name] = offset
        self.pending = set(state.get("pending", ()))
        self._update_activity()

    def _update_activity(self) -> None:
        self.is_active = bool(self.offsets or self.pending)


def _is_wider(source: np.dtype, target: np.dtype) -> bool:
    if source.kind == "f":
        return source.itemsize > target.itemsize
    return source.itemsize >= target.itemsize


def _get_offset_dtype(field: Field) -> np.dtype:
    dtype = np.dtype(field.space.dtype)
    return dtype if dtype.kind in "iu" else np.dtype(np.float64)


def _choose_offset(field: Field, first_value: np.ndarray) -> np.ndarray:
    """Return `first_value` in the columns that need an offset, and zero elsewhere."""
    space, dtype = field.space, _get_offset_dtype(field)
    assert isinstance(space, Box)
    magnitude = abs(first_value.astype(np.float64))
    if dtype.kind == "f":
        # Narrow bounds show that a finer resolution is needed, as for a latitude.
        half_width = space.high / 2 - space.low / 2
        scale = np.where(half_width > 0, 2 * np.minimum(half_width, 0.5), 1)
        is_large = magnitude >= MIN_FLOAT_OFFSET * scale
    else:
        is_large = (magnitude >= MIN_INTEGER_OFFSET) & (magnitude <= np.iinfo(dtype).max)
    return np.where(is_large, first_value, 0).astype(dtype)
