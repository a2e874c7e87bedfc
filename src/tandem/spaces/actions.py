"""Action codecs: a Box is encoded in [-1, 1], and discrete actions as indices from 0."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import cast

import numpy as np
from gymnasium import spaces

from tandem.errors import EnvError, SettingError
from tandem.ops.arrays import Array, clip, get_namespace
from tandem.ops.distributions import Categorical, reshape_by_dimension
from tandem.spaces.casting import parse_real_array, subtract_offset
from tandem.spaces.observations import get_discrete_ranges

# Larger bounds, such as the largest float32, are placeholders for "unbounded".
MAX_ACTION_MAGNITUDE = 1e30
MAX_EXACT_INTEGER = 2**52


class ActionCodec(ABC):
    """Converts between actions in the environment's units and rows of floats.

    A codec owns `size` action columns and `mask_size` mask columns, so a composite codec is the
    concatenation of its parts' columns.

    Attributes:
        space: The environment's action space.
        size: The number of columns of an encoded action.
        mask_size: The number of flags in an action mask; 0 if no action can be masked.
    """

    space: spaces.Space
    size: int
    mask_size: int

    @abstractmethod
    def decode(self, rows: Array) -> Array:
        """Convert `rows` of shape `(..., size)` to actions with the space's shape and dtype."""

    @abstractmethod
    def decode_rows(self, rows: np.ndarray) -> list[np.ndarray]:
        """Convert `rows` of shape `(batch, size)` to one member of the space each."""

    @abstractmethod
    def encode(self, actions: object, overshoot: float = 0.0) -> np.ndarray:
        """Validate one action or a batch, and return shape `(size,)` or `(batch, size)`.

        Args:
            actions: In the environment's units.
            overshoot: How far a continuous action may exceed its bounds, in half-ranges.
        """

    @abstractmethod
    def encode_mask(self, mask: object, batch_shape: tuple[int, ...]) -> np.ndarray:
        """Validate `mask`, and return shape `(mask_size,)` or `(*batch_shape, mask_size)`."""

    @abstractmethod
    def sample_uniform(self, masks: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Return encoded actions that are uniform over those allowed.

        Args:
            masks: Shape `(batch, mask_size)`.
            uniform: Samples from U(-1, 1), of shape `(batch, size)`.
        """


class ContinuousActionCodec(ActionCodec):
    """Maps a bounded Box to [-1, 1] with its `centre` and `half_range`, of shape `(size,)`."""

    space: spaces.Box

    def __init__(self, space: spaces.Box):
        low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        magnitude = max(abs(low).max(initial=0), abs(high).max(initial=0))
        if magnitude > MAX_ACTION_MAGNITUDE or not space.is_bounded():
            raise EnvError(
                f"The action space {space} is unbounded. "
                "Set the Box's low and high to the actuators' finite limits."
            )
        self.space, self.size, self.mask_size = space, low.size, 0
        self._low, self._high = space.low.ravel(), space.high.ravel()
        self.centre = (high + low).ravel() / 2
        self.half_range = subtract_offset(self._high, self._low) / 2
        self._is_unit = bool((low == -1).all() and (high == 1).all())
        self._is_integer = space.low.dtype.kind != "f"
        self._exceeds_float64 = self._is_integer and magnitude > MAX_EXACT_INTEGER
        precision = np.promote_types(space.low.dtype, np.float32)
        self._scaling = self.centre.astype(precision), self.half_range.astype(precision)

    def decode(self, rows: Array) -> Array:
        if self._exceeds_float64:
            actions = self._decode_large_integers(rows)
        else:
            centre, half_range = self._scaling
            actions = rows if self._is_unit else centre + half_range * rows
            actions = clip(actions, self._low, self._high)
            if self._is_integer:
                actions = get_namespace(rows).rint(actions)
        return _cast_to_space(actions, self.space).reshape(rows.shape[:-1] + self.space.shape)

    def _decode_large_integers(self, rows: Array) -> Array:
        """Add the distance from the nearer bound in integer arithmetic, which cannot overflow."""
        xp = get_namespace(rows)
        distance = xp.rint((1 - xp.minimum(xp.abs(rows.astype(np.float64)), 1)) * self.half_range)
        steps = xp.minimum(distance, 2.0**63 - 1024).astype(self._low.dtype)
        return xp.where(rows < 0, self._low + steps, self._high - steps)

    def decode_rows(self, rows: np.ndarray) -> list[np.ndarray]:
        actions = cast(np.ndarray, self.decode(rows))
        return [actions[index, ...] for index in range(len(rows))]  # Arrays even with shape ().

    def encode(self, actions: object, overshoot: float = 0.0) -> np.ndarray:
        values = _flatten_actions(actions, self.space)
        if self._exceeds_float64:
            offsets = subtract_offset(values, self._low) - self.half_range
        else:
            offsets = values.astype(np.float64) - self.centre
        float_dtypes = [array.dtype for array in (values, self._low) if array.dtype.kind == "f"]
        epsilon = max((float(np.finfo(dtype).eps) for dtype in float_dtypes), default=0.0)
        tolerance = (1e-6 + overshoot) * self.half_range + min(8 * epsilon, 1e-6) * abs(self.centre)
        if not (abs(offsets) <= self.half_range + tolerance).all():
            raise EnvError(f"an action is outside {self.space}")
        return offsets / np.where(self.half_range, self.half_range, 1)

    def encode_mask(self, mask: object, batch_shape: tuple[int, ...]) -> np.ndarray:
        raise SettingError(f"A mask needs discrete actions, and the action space is {self.space}.")

    def sample_uniform(self, masks: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return uniform


class DiscreteActionCodec(ActionCodec):
    """Encodes each dimension as an index from 0.

    Attributes:
        counts: The number of choices in each dimension.
        first: The action that index 0 stands for, of shape `(size,)`.
    """

    space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        if isinstance(space, spaces.MultiBinary):
            options = (range(2),) * int(np.prod(space.shape))
        else:
            options = get_discrete_ranges(space)
        self.space, self.size, self.counts = space, len(options), tuple(map(len, options))
        self.mask_size = sum(self.counts)
        self.first = np.array([option.start for option in options], np.int64)
        self._shape = space.shape or ()
        self._mask_starts = np.cumsum([0, *self.counts[:-1]])

    def decode(self, rows: Array) -> Array:
        actions = _cast_to_space(rows.astype(int) + self.first, self.space)
        return actions.reshape(rows.shape[:-1] + self._shape)[()]

    def decode_rows(self, rows: np.ndarray) -> list[np.ndarray]:
        return list(self.decode(rows))

    def encode(self, actions: object, overshoot: float = 0.0) -> np.ndarray:
        rows = subtract_offset(_flatten_actions(actions, self.space), self.first)
        if not (rows == clip(np.rint(rows), 0, np.array(self.counts) - 1)).all():
            raise EnvError(f"an action is outside {self.space}")
        return rows

    def encode_mask(self, mask: object, batch_shape: tuple[int, ...]) -> np.ndarray:
        allowed = parse_mask(mask) if batch_shape else flatten_mask(mask)
        if allowed.shape not in ((self.mask_size,), (*batch_shape, self.mask_size)):
            raise EnvError(f"the mask is not {self.mask_size} flags, one for each choice")
        if not np.logical_or.reduceat(allowed, self._mask_starts, axis=-1).all():
            raise EnvError("the mask allows no action")
        return allowed

    def unmask_empty_dimensions(self, allowed: Array) -> Array:
        """In `allowed` of shape `(..., mask_size)`, set all flags of a dimension that has none."""
        xp = get_namespace(allowed)
        dimensions = [
            allowed[..., start : start + count]
            for start, count in zip(self._mask_starts.tolist(), self.counts, strict=True)
        ]
        return xp.concatenate(
            [flags + (1 - flags.max(-1, keepdims=True)) for flags in dimensions], axis=-1
        )

    def sample_uniform(self, masks: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        allowed = reshape_by_dimension(masks, self.counts) > 0
        distribution = Categorical.from_mask(allowed, np.zeros(1, uniform.dtype))
        return np.asarray(distribution.select_action(uniform))


def build_action_codec(space: spaces.Space) -> ActionCodec:
    """Return the codec for the action space `space`."""
    match space:
        case spaces.Box():
            return ContinuousActionCodec(space)
        case spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary():
            return DiscreteActionCodec(space)
    raise EnvError(
        f"Cannot use the action space {space}. Wrap the environment so that it takes a Box, "
        "Discrete, MultiDiscrete or MultiBinary."
    )


def parse_mask(mask: object) -> np.ndarray:
    """Return `mask`, an array of zeros and ones, as a boolean array of the same shape."""
    try:
        values = parse_real_array(mask)
    except TypeError, ValueError, OverflowError:
        raise EnvError("the mask is not an array of flags") from None
    if ((allowed := values == 1) != values).any():
        raise EnvError("the mask has flags other than 0 and 1")
    return allowed


def flatten_mask(mask: object) -> np.ndarray:
    """Return one `mask`, which may be nested as in `Space.sample`, as a boolean vector."""
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([flatten_mask(dimension) for dimension in mask])
    return parse_mask(mask).ravel()


def _cast_to_space(actions: Array, space: spaces.Space) -> Array:
    if isinstance(actions, np.ndarray):
        return actions.astype(space.dtype, copy=False)
    # JAX narrows 64-bit dtypes unless they are enabled. Workers must not import it.
    return actions.astype(import_module("jax").dtypes.canonicalize_dtype(space.dtype))


def _flatten_actions(actions: object, space: spaces.Space) -> np.ndarray:
    try:
        values = parse_real_array(actions)
    except TypeError, ValueError, OverflowError:
        raise EnvError("the action is not an array of real numbers") from None
    if values.shape == space.shape:
        return values.reshape(-1)
    if values.shape[1:] != space.shape:
        raise EnvError(f"the action has shape {values.shape}, and its space has {space.shape}")
    return values.reshape(len(values), -1)
