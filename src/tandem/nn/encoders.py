"""Encoders, which map normalised observations or history stacks to (batch, features)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax.tree_util import PyTreeDef, register_dataclass

from tandem.nn.gru import GRU
from tandem.nn.mlp import Network, static_field
from tandem.ops.arrays import Array, get_namespace


class FieldSlice(NamedTuple):
    """The offset and shape of one observation field within a flat row."""

    start: int
    shape: tuple[int, ...]

    def select_columns(self, rows: Array) -> Array:
        """Extract the field from `rows`, (batch, row_size), as (batch, *shape)."""
        return rows[:, self.start : self.start + math.prod(self.shape)].reshape(-1, *self.shape)


@register_dataclass
@dataclass(frozen=True)
class ConcatEncoder:
    """Concatenates the fields, each after its network, or flattened if its network is None."""

    networks: tuple[Network | None, ...]
    field_slices: tuple[FieldSlice, ...] = static_field()

    def __call__(self, rows: Array) -> Array:
        features = []
        for network, field_slice in zip(self.networks, self.field_slices, strict=True):
            field = field_slice.select_columns(rows)
            features.append(network(field) if network else field.reshape(rows.shape[0], -1))
        return get_namespace(rows).concatenate(features, axis=-1)


@register_dataclass
@dataclass(frozen=True)
class StructuredEncoder:
    """Passes `network` the fields in the nested dicts and tuples of the observation space."""

    network: Network
    field_slices: tuple[FieldSlice, ...] = static_field()
    structure: PyTreeDef = static_field()

    def __call__(self, rows: Array) -> Array:
        fields = [field_slice.select_columns(rows) for field_slice in self.field_slices]
        return self.network(jax.tree.unflatten(self.structure, fields))


@register_dataclass
@dataclass(frozen=True)
class Encoder:
    """Encodes each frame of a history stack, then concatenates the frames or applies a GRU."""

    frame_encoder: Network | None = None
    gru: GRU | None = None
    columns: tuple[int, int | None] = static_field(default=(0, None))
    """The slice of a row to read. It skips the mask and, for an actor, privileged observations."""
    history: int = static_field(default=1)

    def __call__(self, observations: Array) -> Array:
        """Encode `observations`, of shape (batch, row_size) or (batch, history, row_size)."""
        x = observations[..., slice(*self.columns)]
        if self.frame_encoder:
            x = self.frame_encoder(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)
        if self.gru:
            # The skip connection makes the latest frame usable before the GRU is trained.
            return get_namespace(x).concatenate([x[:, -1], self.gru(x)], axis=-1)
        return x if x.ndim == 2 else x.reshape(x.shape[0], -1)
