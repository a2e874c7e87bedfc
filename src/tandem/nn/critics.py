"""Action-value and state-value networks.

Observations are normalised, of shape (batch, row_size) or (batch, history, row_size). Actions
have shape (batch, action_dim).
"""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
from jax.tree_util import register_dataclass

from tandem.nn.encoders import Encoder
from tandem.nn.mlp import Network, static_field
from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import select_by_index
from tandem.ops.value_codecs import ScalarCodec, ValueCodec


@register_dataclass
@dataclass(frozen=True)
class Critics:
    """An ensemble of Q-networks that share one encoder."""

    encoder: Encoder
    members: tuple[Network, ...]
    discrete: bool = static_field(default=False)
    """Whether a member outputs a value for every action, rather than taking an action as input."""
    codec: ValueCodec = static_field(default=ScalarCodec())

    def __call__(self, observations: Array, actions: Array) -> Array:
        """Return the Q-values of `actions` at `observations`, of shape (critics, batch)."""
        return self.codec.decode(self.compute_outputs(observations, actions))

    def compute_outputs(self, observations: Array, actions: Array) -> Array:
        """Return the encoded Q-values of `actions`, of shape (critics, batch, codec.size)."""
        if self.discrete:
            outputs = self._compute_all_outputs(observations).swapaxes(-1, -2)
            return select_by_index(outputs, actions[None, :, :1])
        inputs = jnp.concatenate([self.encoder(observations), actions], axis=-1)
        return jnp.stack([member(inputs) for member in self.members])

    def compute_action_values(self, observations: Array) -> Array:
        """Return every discrete action's Q-value, of shape (critics, batch, actions)."""
        return self.codec.decode(self._compute_all_outputs(observations))

    def _compute_all_outputs(self, observations: Array) -> Array:
        features = self.encoder(observations)
        outputs = jnp.stack([member(features) for member in self.members])
        return outputs.reshape(*outputs.shape[:2], -1, self.codec.size)

    def select_first(self) -> Self:
        """Return an ensemble of only the first member."""
        return replace(self, members=self.members[:1])


@register_dataclass
@dataclass(frozen=True)
class ValueNetwork:
    """Maps observations to state values of shape (batch,)."""

    encoder: Encoder
    network: Network

    def __call__(self, observations: Array) -> Array:
        return self.network(self.encoder(observations))[:, 0]


def aggregate_q_values(values: Array, pessimism: Scalar) -> Array:
    """Reduce `values`, (critics, ...), to their mean at `pessimism` 0 or their minimum at 1."""
    return (1 - pessimism) * values.mean(0) + pessimism * values.min(0)
