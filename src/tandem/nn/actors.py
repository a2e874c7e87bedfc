"""Actors, which map observations to continuous actions in [-1, 1] or to category indices.

`actor(observations, noise)` returns actions of shape (batch, action_dim). `observations` is
normalised, of shape (batch, row_size) or (batch, history, row_size). `noise` is a sample of
`actor.noise`, of shape (batch, *actor.noise.shape), or None for the deterministic action.
"""

import math
from dataclasses import dataclass

import jax
from jax.tree_util import register_dataclass

from tandem.nn.encoders import Encoder
from tandem.nn.gsde import Gsde
from tandem.nn.mlp import MLP, Network, static_field
from tandem.ops.arrays import Array, clip, get_namespace
from tandem.ops.distributions import Categorical, Gaussian, TanhGaussian, reshape_by_dimension
from tandem.ops.noise import Noise

LOG_STD_RANGE = -20.0, 2.0


def _forward_with_gsde(
    encoder: Encoder, network: Network, gsde: Gsde, observations: Array
) -> tuple[Array, Array]:
    """Return the network's outputs and the gSDE features."""
    state = encoder(observations)
    if not isinstance(network, MLP):
        return network(state), gsde.compute_features(state, None)
    hidden = network.compute_hidden(state)
    return network.compute_output(hidden), gsde.compute_features(state, hidden)


@register_dataclass
@dataclass(frozen=True)
class SquashedActor:
    """A tanh-Gaussian policy. `network` outputs the mean and then, without gSDE, the log std."""

    encoder: Encoder
    network: Network
    noise: Noise = static_field()
    gsde: Gsde | None = None

    def get_distribution(self, observations: Array) -> TanhGaussian:
        """Return the action distribution at `observations`."""
        action_dim = self.noise.shape[-1]
        if self.gsde:
            mean, features = _forward_with_gsde(self.encoder, self.network, self.gsde, observations)
            return TanhGaussian(mean, self.gsde.compute_noise_log_std(features, action_dim))
        outputs = self.network(self.encoder(observations))
        return TanhGaussian(outputs[:, :action_dim], clip(outputs[:, action_dim:], *LOG_STD_RANGE))

    def __call__(self, observations: Array, noise: Array | None) -> Array:
        tanh = get_namespace(observations).tanh
        if noise is None:
            return tanh(self.network(self.encoder(observations))[:, : self.noise.shape[-1]])
        if self.gsde:
            mean, features = _forward_with_gsde(self.encoder, self.network, self.gsde, observations)
            return tanh(mean + self.gsde.clip_noise(self.gsde.compute_noise(features, noise)))
        return self.get_distribution(observations).sample(noise)


@register_dataclass
@dataclass(frozen=True)
class DeterministicActor:
    """Outputs tanh(network). Exploration noise is added after tanh, and the sum clipped to ±1."""

    encoder: Encoder
    network: Network
    noise: Noise = static_field()
    noise_scale: float = static_field(default=0.0)
    gsde: Gsde | None = None

    def get_distribution(self, observations: Array) -> Gaussian | None:
        """Return the stationary distribution before clipping, or None if there is no noise."""
        xp = get_namespace(observations)
        if self.gsde:
            mean, features = _forward_with_gsde(self.encoder, self.network, self.gsde, observations)
            log_std = self.gsde.compute_noise_log_std(features, mean.shape[-1])
            return Gaussian(xp.tanh(mean), log_std)
        if not self.noise_scale:
            return None
        mean = self(observations, None)
        std = self.noise_scale / math.sqrt(1 - self.noise.autocorrelation**2)
        return Gaussian(mean, xp.full_like(mean, math.log(std)))

    def sample_with_features(self, observations: Array, noise: Array) -> tuple[Array, Array, Array]:
        """Return the actions, the gSDE features and the unclipped action noise. Requires gSDE."""
        assert self.gsde
        mean, features = _forward_with_gsde(self.encoder, self.network, self.gsde, observations)
        action_noise = self.gsde.compute_noise(features, noise)
        actions = get_namespace(mean).tanh(mean) + self.gsde.clip_noise(action_noise)
        return clip(actions, -1, 1), features, action_noise

    def __call__(self, observations: Array, noise: Array | None) -> Array:
        if self.gsde and noise is not None:
            return self.sample_with_features(observations, noise)[0]
        mean = get_namespace(observations).tanh(self.compute_pre_tanh(observations))
        return mean if noise is None else clip(mean + self.noise_scale * noise, -1, 1)

    def compute_pre_tanh(self, observations: Array) -> Array:
        """Return the network's outputs at `observations`, of shape (batch, action_dim)."""
        return self.network(self.encoder(observations))


@register_dataclass
@dataclass(frozen=True)
class CategoricalActor:
    """A masked categorical policy. `network` outputs the logits of each dimension in order."""

    encoder: Encoder
    network: Network
    counts: tuple[int, ...] = static_field()
    """The number of categories in each action dimension."""

    @property
    def noise(self) -> Noise:
        """One uniform sample for each action dimension."""
        return Noise((len(self.counts),), "uniform")

    def get_action_mask(self, observations: Array) -> Array:
        """Read the mask, (batch, action_dim, categories), from the latest observation's start."""
        latest = observations[:, -1] if observations.ndim == 3 else observations
        return reshape_by_dimension(latest[:, : sum(self.counts)], self.counts) > 0

    def get_distribution(self, observations: Array) -> Categorical:
        """Return the masked action distribution at `observations`."""
        logits = reshape_by_dimension(self.network(self.encoder(observations)), self.counts)
        return Categorical.from_mask(self.get_action_mask(observations), logits)

    def __call__(self, observations: Array, noise: Array | None) -> Array:
        return self.get_distribution(observations).select_action(noise)


@register_dataclass
@dataclass(frozen=True)
class GaussianActor:
    """An unbounded Gaussian policy. Clipping its actions is treated as part of the environment."""

    encoder: Encoder
    network: Network
    noise: Noise = static_field()
    log_std: Array | None = None
    """State-independent, of shape (action_dim,). None with gSDE."""
    gsde: Gsde | None = None

    def get_distribution(self, observations: Array) -> Gaussian:
        """Return the action distribution at `observations`."""
        if not self.gsde:
            mean = self(observations, None)
            return Gaussian(mean, get_namespace(mean).broadcast_to(self.log_std, mean.shape))
        mean, features = _forward_with_gsde(self.encoder, self.network, self.gsde, observations)
        if isinstance(features, jax.Array) and not self.gsde.network:
            features = jax.lax.stop_gradient(features)
        return Gaussian(mean, self.gsde.compute_noise_log_std(features, mean.shape[-1]))

    def __call__(self, observations: Array, noise: Array | None) -> Array:
        if self.gsde and noise is not None:
            mean, features = _forward_with_gsde(self.encoder, self.network, self.gsde, observations)
            return mean + self.gsde.compute_noise(features, noise)
        mean = self.network(self.encoder(observations))
        if noise is None:
            return mean
        assert self.log_std is not None
        return Gaussian(mean, self.log_std).sample(noise)
