"""Generalised state-dependent exploration (Raffin et al. 2020).

The action noise is linear in features of the state, with weights that are resampled periodically.
"""

from dataclasses import dataclass

from jax.tree_util import register_dataclass

from tandem.nn.mlp import MLP, static_field
from tandem.ops.arrays import Array, clip, get_namespace

VARIANCE_EPSILON = 1e-6


@register_dataclass
@dataclass(frozen=True)
class Gsde:
    """The learned parameters of gSDE."""

    log_std: Array
    """Shape (features, action_dim), or (features, 1) if the action dimensions share it."""
    network: MLP | None = None
    """If given, a separate network that computes the features from the state."""
    from_actor: bool = static_field(default=True)
    """Without `network`: whether the features are the actor's last hidden layer or the state."""
    expln: bool = static_field(default=False)
    """Whether the standard deviation grows logarithmically where `log_std` is positive."""
    limit: float | None = static_field(default=None)
    """The maximum magnitude of the action noise."""

    def compute_features(self, state: Array, actor_hidden: Array | None) -> Array:
        """Return the features, of shape (batch, features).

        Args:
            state: The encoder's output, of shape (batch, inputs).
            actor_hidden: The actor's last hidden layer, or None for a custom actor.
        """
        if self.network:
            return self.network.apply_activation(self.network(state))
        if not self.from_actor:
            return state
        assert actor_hidden is not None
        return actor_hidden

    def compute_std(self) -> Array:
        """Return the standard deviation of the noise weights, in the shape of `log_std`."""
        xp = get_namespace(self.log_std)
        if not self.expln:
            return xp.exp(self.log_std)
        # Each branch gets a safe input, because the unselected one is also differentiated.
        is_positive = self.log_std > 0
        positive = xp.where(is_positive, self.log_std, 0)
        negative = xp.where(is_positive, 0, self.log_std)
        return xp.log1p(positive) + xp.exp(negative)

    def compute_noise(self, features: Array, unit_noise: Array) -> Array:
        """Return the unclipped action noise, of shape (batch, action_dim).

        Args:
            features: Shape (batch, features).
            unit_noise: Standard normal, of shape (batch, features, action_dim).
        """
        return (features[:, None] @ (self.compute_std() * unit_noise))[:, 0]

    def clip_noise(self, noise: Array) -> Array:
        """Clip the action `noise` to ±`limit`, if there is a limit."""
        return noise if self.limit is None else clip(noise, -self.limit, self.limit)

    def compute_noise_log_std(self, features: Array, action_dim: int) -> Array:
        """Return the action noise's log std, (batch, action_dim), at `features`."""
        xp = get_namespace(features)
        variance = features**2 @ self.compute_std() ** 2 + VARIANCE_EPSILON
        return xp.broadcast_to(xp.log(variance) / 2, (len(features), action_dim))
