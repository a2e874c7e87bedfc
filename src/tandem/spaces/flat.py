"""Spaces whose observations are encoded as fixed-size rows of floats."""

import zlib
from collections.abc import Sequence
from typing import cast

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from tandem.errors import EnvError, SettingError, suggest_closest
from tandem.ops.arrays import Array, get_namespace
from tandem.ops.history import make_empty_stacks
from tandem.ops.normalise import Normaliser, RunningMeanVariance
from tandem.replay.observation_storage import ColumnSpan
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.layout import ObservationLayout
from tandem.spaces.observation_mask import find_observation_mask
from tandem.spaces.observations import ImageField, iterate_fields


class FlatSpaces(Spaces):
    """Box, Discrete, MultiDiscrete and MultiBinary observations, alone or in Dicts and Tuples.

    Args:
        observation: The observation space.
        action: The action space.
        dtype: The dtype of a row.
        critic_only: Dict keys that the actor does not receive. A dot selects a nested key.

    Attributes:
        numeric_columns: The indices of the columns that are neither mask nor pixels.
    """

    def __init__(
        self,
        observation: spaces.Space,
        action: spaces.Space,
        dtype: DTypeLike,
        critic_only: Sequence[str] = (),
    ):
        super().__init__(observation, action, dtype)
        actor_fields = all_fields = list(iterate_fields(observation))
        self.observation_mask = find_observation_mask(all_fields, self.actions)
        if critic_only:
            self.actor_spaces = FlatSpaces(_remove_keys(observation, critic_only), action, dtype)
            self.actor_spaces.centring = self.centring
            actor_fields = self.actor_spaces.fields
            if self.has_observation_mask and not self.actor_spaces.has_observation_mask:
                raise SettingError(
                    f"critic_only={list(critic_only)} hides the action mask, which the actor needs "
                    "to select an allowed action. Remove that key from critic_only."
                )
        mask_size = self.actions.mask_size
        self.layout = ObservationLayout.from_fields(
            mask_size, actor_fields, [field for field in all_fields if field not in actor_fields]
        )
        if not (self.layout.feature_count and self.actions.size):
            raise EnvError(f"One of {observation} and {action} is empty. Each needs a value.")
        self.fields = list(self.layout.field_slices)
        self.row_dtype, self.row_size = self.dtype, self.layout.features.stop
        is_vector = isinstance(observation, spaces.Box) and len(observation.shape) == 1
        self._vector_shape = observation.shape if is_vector else None

        max_values = [
            field.max_value if isinstance(field, ImageField) else 0 for field in self.fields
        ]
        sizes = [field.size for field in self.fields]
        self._column_max_values = np.repeat([1, *max_values], [mask_size, *sizes])
        self.numeric_columns = np.flatnonzero(self._column_max_values == 0)
        self.has_images = any(max_values)
        self.spans = [ColumnSpan(self.row_size)]
        if self.has_images:
            self.spans = [ColumnSpan(mask_size, flags=True)] * bool(mask_size) + [
                ColumnSpan(
                    field.size, field.encoded_shape[0] if isinstance(field, ImageField) else 0
                )
                for field in self.fields
            ]

    @property
    def vector_shape(self) -> tuple[int, ...] | None:
        return None if self.centring.is_active else self._vector_shape

    def encode(self, observation: object, mask: object = None, ended: bool = False) -> np.ndarray:
        centre = self.centring.centre_values if self.centring.is_active else None
        parts = [field.encode(observation, self.dtype, centre) for field in self.fields]
        batch_shape = parts[0].shape[:-1]
        if len(parts) > 1 and any(part.shape[:-1] != batch_shape for part in parts):
            raise EnvError("the parts of the observation have different batch sizes")
        if self.actions.mask_size or mask is not None:
            allowed = np.ones((*batch_shape, self.actions.mask_size), self.dtype)
            if mask is not None:
                self._apply_mask(allowed, mask, ended)
            if self.observation_mask is not None:
                arrays = [field.read_values(observation) for field in self.observation_mask.fields]
                flags = self.observation_mask.select_flags(arrays)
                self._apply_mask(allowed, flags * allowed, ended)
            parts.insert(0, allowed)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _apply_mask(self, allowed: np.ndarray, mask: object, ended: bool) -> None:
        """Write `mask` to `allowed`. An invalid mask after an episode's last step is ignored."""
        try:
            allowed[:] = self.actions.encode_mask(mask, allowed.shape[:-1])
        except EnvError:
            if not ended:
                raise
            if allowed.ndim > 1:
                if not (isinstance(mask, np.ndarray) and mask.shape == allowed.shape):
                    raise
                allowed[:-1] = self.actions.encode_mask(mask[:-1], (len(mask) - 1,))

    def encode_unchecked(self, arrays: Sequence[Array], mask: Array | None = None) -> Array:
        xp, by_field = get_namespace(arrays[0]), dict(zip(self.fields, arrays, strict=True))
        parts = [
            field.encode_unchecked(self.centring.centre_unchecked(field, values), self.dtype)
            for field, values in by_field.items()
        ]
        if isinstance(self.actions, DiscreteActionCodec):
            allowed = xp.ones((*parts[0].shape[:-1], self.actions.mask_size), self.dtype)
            if mask is not None:
                allowed = allowed * mask.astype(self.dtype)
            if self.observation_mask is not None:
                flags = self.observation_mask.select_flags(
                    [by_field[field].astype(self.dtype) for field in self.observation_mask.fields]
                )
                # As in `encode`, a terminal observation may allow no action.
                allowed = self.actions.unmask_empty_dimensions(allowed * flags)
            parts.insert(0, allowed)
        return xp.concatenate(parts, axis=-1)

    def collate_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def compute_checksum(self, row: np.ndarray) -> int:
        return zlib.crc32(row.data)

    def sample_random_actions(self, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return self.actions.sample_uniform(rows[:, self.layout.mask], uniform)

    def make_probe_batch(self, history: int) -> np.ndarray:
        stacks = make_empty_stacks(4, history, self.row_size, self.dtype)
        return np.sin(np.arange(stacks.size), dtype=self.dtype).reshape(stacks.shape)

    def init_moments(self) -> tuple[RunningMeanVariance, ...]:
        return (RunningMeanVariance.empty(len(self.numeric_columns)),)

    def select_moment_columns(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        has_all_columns = rows.shape[1] == self.row_size
        return (rows[:, self.numeric_columns if has_all_columns else self.layout.features],)

    def build_normaliser(self, moments: Sequence[RunningMeanVariance] = ()) -> Normaliser:
        normaliser = Normaliser.identity(self.row_size, self.dtype)
        normaliser.scale[:] /= np.maximum(self._column_max_values, 1)
        if not moments:
            return normaliser
        numeric = moments[0].build_normaliser(self.dtype)
        normaliser.shift[self.numeric_columns] = numeric.shift
        normaliser.scale[self.numeric_columns] = numeric.scale
        return normaliser._replace(limit=numeric.limit)

    def slice_actor_normaliser[N](self, normaliser: N) -> N:
        return cast(N, cast(Normaliser, normaliser).slice_columns(self.layout.actor.stop))

    def get_policy_spaces(self) -> Spaces:
        return self.actor_spaces

    def match_spaces(self, env_spaces: Spaces) -> Spaces:
        if (
            not isinstance(env_spaces, FlatSpaces)
            or not set(self.fields) <= set(env_spaces.fields)
            or self.action != env_spaces.action
        ):
            raise self._build_mismatch_error(env_spaces)
        return self


def _remove_keys(space: spaces.Space, keys: Sequence[str]) -> spaces.Space:
    """Return `space` without the Dict `keys`. A dot selects a nested key."""
    known_keys: list[str] = []

    def prune_space(parent: spaces.Space, prefix: str) -> spaces.Space:
        if not isinstance(parent, spaces.Dict):
            return parent
        known_keys.extend(f"{prefix}{key}" for key in parent)
        children = [(key, prune_space(child, f"{prefix}{key}.")) for key, child in parent.items()]
        return spaces.Dict([item for item in children if f"{prefix}{item[0]}" not in keys])

    remainder = prune_space(space, "")
    for key in keys:
        if key not in known_keys:
            fallback = (
                f"Choose from: {', '.join(known_keys)}." if known_keys else "It needs a Dict space."
            )
            raise SettingError(
                f"critic_only names {key!r}, which is not a key of the observation. "
                + suggest_closest(key, known_keys, fallback)
            )
    if not any(iterate_fields(remainder)):
        raise SettingError(
            f"critic_only={list(keys)} leaves the actor nothing to observe. Name fewer keys."
        )
    return remainder
