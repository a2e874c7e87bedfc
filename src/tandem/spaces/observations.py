"""The arrays within an observation, and their encoding as columns of a row."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from tandem.errors import EnvError
from tandem.ops.arrays import Array, get_namespace
from tandem.spaces.casting import parse_real_array

MIN_IMAGE_SIDE = 8

type FieldPath = tuple[str | int, ...]
type CentreFunction = Callable[[Field, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Field:
    """A numeric array within an observation, encoded by flattening.

    Attributes:
        path: The Dict keys and Tuple indices that lead to the array.
        shape: The array's shape in one observation.
        space: The array's own space. Fields that differ only in it are equal.
    """

    path: FieldPath
    shape: tuple[int, ...]
    space: spaces.Space = dataclasses.field(compare=False, repr=False)

    @cached_property
    def name(self) -> str:
        """The expression that selects the array, such as `observation['goal']`."""
        return format_field_name(self.path)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        """The shape that the field's columns represent."""
        return self.shape

    @cached_property
    def size(self) -> int:
        """The number of columns."""
        return math.prod(self.encoded_shape)

    def encode(
        self, observation: object, dtype: np.dtype, centre: CentreFunction | None = None
    ) -> np.ndarray:
        """Validate this field and return new columns of shape `(size,)` or `(batch, size)`.

        Args:
            observation: A whole observation, or a batch of them.
            dtype: The dtype of the result.
            centre: Subtracts an offset from the values before the cast to `dtype`.
        """
        values = self.read_values(observation)
        if centre is not None:
            self._require_range(values, np.dtype(np.float64))
            values = centre(self, values)
        # One dot product detects NaN, infinity and overflow; the exact test is rarely needed.
        if values.dtype.kind == "f" and not float(np.vdot(values, values)) < 1e76:
            self._require_range(values, dtype)
        return values.astype(dtype).reshape(*self._get_batch_shape(values), self.size)

    def encode_unchecked(self, values: Array, dtype: np.dtype) -> Array:
        """Encode `values` of shape `(..., *shape)` without validation, so that JAX can trace it."""
        return values.reshape(*self._get_batch_shape(values), self.size).astype(dtype, copy=False)

    def select_value(self, observation: Any) -> Any:
        """Return this field's part of `observation`."""
        return reduce(getitem, self.path, observation)

    def read_values(self, observation: object) -> np.ndarray:
        """Return this field's array of shape `shape` or `(batch, *shape)`, in its own dtype."""
        try:
            values = parse_real_array(self.select_value(observation))
        except LookupError, TypeError, ValueError, OverflowError:
            raise EnvError(f"{self.name} is missing, or is not an array of real numbers") from None
        if self.shape not in (values.shape, values.shape[1:]):
            raise EnvError(f"{self.name} has shape {values.shape}, and its space has {self.shape}")
        return values

    def _require_range(self, values: np.ndarray, dtype: np.dtype) -> None:
        is_invalid = ~(abs(values) <= np.finfo(dtype).max)
        if is_invalid.any():
            index = np.argwhere(is_invalid)[0].tolist()
            value = values[tuple(index)]
            overflow = f", which overflows {dtype}" if np.isfinite(value) else ""
            raise EnvError(f"{self.name}{index or ''} is {value}{overflow}")

    def _get_batch_shape(self, values: Array) -> tuple[int, ...]:
        return values.shape[: values.ndim - len(self.shape)]


@dataclass(frozen=True)
class OneHotField(Field):
    """Integers that are each one-hot encoded. `options` has the valid range of each."""

    options: tuple[range, ...]

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return (sum(map(len, self.options)),)

    def encode(
        self, observation: object, dtype: np.dtype, centre: CentreFunction | None = None
    ) -> np.ndarray:
        values = self.read_values(observation)
        columns = np.asarray(self.encode_unchecked(values, dtype))
        if np.count_nonzero(columns) != values.size:
            raise EnvError(f"{self.name} is {values.tolist()}, which is outside its space")
        return columns

    def encode_unchecked(self, values: Array, dtype: np.dtype) -> Array:
        values = values.reshape(*self._get_batch_shape(values), len(self.options))
        flags = [
            values[..., index : index + 1] == np.arange(option.start, option.stop)
            for index, option in enumerate(self.options)
        ]
        return get_namespace(values).concatenate(flags, axis=-1).astype(dtype)


@dataclass(frozen=True)
class ImageField(Field):
    """Pixels up to `max_value`, encoded as (channels, height, width). Frames add channels."""

    max_value: int

    @property
    def channels_last(self) -> bool:
        """Whether the environment's channel axis is the last."""
        return len(self.shape) > 2 and self.shape[-1] <= self.shape[-3]

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        sides = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        return math.prod(self.shape) // max(1, math.prod(sides)), *sides

    def encode(
        self, observation: object, dtype: np.dtype, centre: CentreFunction | None = None
    ) -> np.ndarray:
        values = self.read_values(observation)
        if values.dtype not in (np.uint8, bool):
            self._require_range(values, dtype)
            is_invalid = (values < 0) | (values > 255) | (values % 1 != 0)
            if is_invalid.any():
                raise EnvError(
                    f"{self.name} has a pixel of {values[is_invalid][0]:g}, and its space is uint8"
                )
        # The cast copies, so the row never aliases a buffer that the environment reuses.
        return np.asarray(self.encode_unchecked(values.astype(np.uint8, copy=False), dtype))

    def encode_unchecked(self, values: Array, dtype: np.dtype) -> Array:
        planes = get_namespace(values).moveaxis(values, -1, -3) if self.channels_last else values
        return super().encode_unchecked(planes, dtype)


def format_field_name(path: FieldPath) -> str:
    """Return the expression that selects `path` from an observation."""
    return "observation" + "".join(f"[{key!r}]" for key in path)


def iterate_fields(space: spaces.Space, path: FieldPath = ()) -> Iterator[Field]:
    """Yield the fields of `space` depth first, with `path` as the prefix of their paths."""
    match space:
        case spaces.Box() if space.dtype in (np.uint8, bool) and 2 <= len(space.shape) <= 4:
            image = ImageField(path, space.shape, space, int(space.high.max(initial=1)))
            is_image = min(image.encoded_shape[1:]) >= MIN_IMAGE_SIDE
            yield image if is_image else Field(path, space.shape, space)
        case spaces.Box() | spaces.MultiBinary():
            yield Field(path, space.shape, space)
        case spaces.Discrete() | spaces.MultiDiscrete():
            yield OneHotField(path, space.shape or (), space, get_discrete_ranges(space))
        case spaces.Dict():
            for key, subspace in space.items():
                yield from iterate_fields(subspace, (*path, key))
        case spaces.Tuple():
            for index, subspace in enumerate(space):
                yield from iterate_fields(subspace, (*path, index))
        case _:
            raise EnvError(
                f"Cannot use the space {space} for {format_field_name(path)}. Wrap the environment "
                "so that it returns Box, Discrete, MultiDiscrete or MultiBinary values, "
                "alone or in a Dict or Tuple, or else one Graph."
            )


def get_discrete_ranges(space: spaces.Discrete | spaces.MultiDiscrete) -> tuple[range, ...]:
    """Return the valid values of each dimension of `space`."""
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    pairs = zip(np.ravel(space.start).tolist(), counts.tolist(), strict=True)
    return tuple(range(start, start + count) for start, count in pairs)
