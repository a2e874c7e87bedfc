"""A learned model of an environment's dynamics, rewards, values and policy in a latent space.

A latent has shape (batch, ...), and an action (batch, action_dim). A discrete action is one index.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import register_dataclass

from tandem.nn.encoders import Encoder
from tandem.nn.layers import LSTM, Sequential
from tandem.nn.mlp import Network, static_field
from tandem.ops.arrays import Array, get_namespace
from tandem.ops.distributions import Categorical, TanhGaussian
from tandem.ops.truncated import TruncatedGaussian
from tandem.ops.value_codecs import ValueCodec

Family = Literal["categorical", "squashed", "truncated"]
type Prior = Categorical | TanhGaussian | TruncatedGaussian


@register_dataclass
@dataclass(frozen=True)
class Dynamics:
    """A residual transition from a latent and an action to the next latent."""

    action_encoder: Network
    transition: Network
    output_layers: Network

    def __call__(self, latent: Array, action: Array) -> Array:
        inputs = jnp.concatenate([latent, self.action_encoder(action)], -1)
        return self.output_layers(latent + self.transition(inputs))


class ValuePrefixState(NamedTuple):
    """The LSTM's state, and the reward sum and step count, both (batch,), since its last reset."""

    lstm: Array
    prefix: Array
    steps: Array


class LatentState(NamedTuple):
    """A latent, and the value prefix's state if the reward head has an LSTM."""

    latent: Array
    prefix_state: ValuePrefixState | None


@register_dataclass
@dataclass(frozen=True)
class RewardHead:
    """Maps the next latent to the encoded reward or value prefix, then a termination logit."""

    head: Network
    stem: Network = Sequential()
    lstm: LSTM | None = None


@dataclass(frozen=True)
class ModelOutputSpec:
    """Specifies how a model's outputs are decoded."""

    value: ValueCodec
    reward: ValueCodec
    family: Family
    action_size: int
    """The number of discrete actions, or of continuous action dimensions."""
    gamma: float
    prefix_steps: int
    """The number of steps after which the value prefix is reset."""
    max_mean: float
    """The bound on the magnitude of a continuous policy's mean."""
    min_std: float
    """The lower bound on its standard deviation."""


@register_dataclass
@dataclass(frozen=True)
class WorldModel:
    """The representation, dynamics and prediction networks of EfficientZero."""

    encoder: Encoder
    embedding: Network
    dynamics: Dynamics
    reward_head: RewardHead
    values: tuple[Network, ...]
    policy: Network
    output_spec: ModelOutputSpec = static_field()
    trunk: Network = Sequential()
    """Maps a latent to the features that the value heads and the policy head share."""
    projector: Network = Sequential()
    predictor: Network = Sequential()

    @property
    def is_discrete(self) -> bool:
        """Whether the actions are discrete."""
        return self.output_spec.family == "categorical"

    def encode_observations(self, observations: Array) -> Array:
        """Return the latents of `observations`, (batch, row_size) or (batch, history, row_size)."""
        return self.embedding(self.encoder(observations))

    def predict_next_latent(self, latent: Array, action: Array) -> Array:
        """Return the latent that follows `latent` under `action`."""
        if self.is_discrete:
            action = (action == jnp.arange(self.output_spec.action_size)).astype(latent.dtype)
        return self.dynamics(latent, action)

    def init_state(self, latent: Array) -> LatentState:
        """Return the state at `latent`, with an empty value prefix."""
        if not (lstm := self.reward_head.lstm):
            return LatentState(latent, None)
        zeros = jnp.zeros((len(latent), lstm.state_size), latent.dtype)
        return LatentState(latent, ValuePrefixState(zeros, zeros[:, 0], zeros[:, 0]))

    def step(self, state: LatentState, action: Array) -> tuple[Array, Array, LatentState]:
        """Return the reward and discount, both (batch,), and the state after `action`."""
        spec, prefix_state = self.output_spec, state.prefix_state
        latent = self.predict_next_latent(state.latent, action)
        features = self.reward_head.stem(latent)
        if prefix_state and self.reward_head.lstm:
            features, lstm_state = self.reward_head.lstm(features, prefix_state.lstm)
        outputs = self.reward_head.head(features)
        reward = prefix = spec.reward.decode(outputs[:, :-1])
        if prefix_state:
            reward, steps = prefix - prefix_state.prefix, prefix_state.steps + 1
            keep = steps < spec.prefix_steps
            prefix_state = ValuePrefixState(lstm_state * keep[:, None], prefix * keep, steps * keep)
        discount = spec.gamma * jax.nn.sigmoid(-outputs[:, -1])
        return reward, discount, LatentState(latent, prefix_state)

    def predict_rewards(self, latents: Array) -> Array:
        """Return the reward head's outputs, (steps, batch, outputs), for an unrolled sequence.

        `latents` has shape (steps, batch, ...), with at most `output_spec.prefix_steps` steps.
        """
        features = self.reward_head.stem(jax.lax.collapse(jnp.asarray(latents), 0, 2))
        if (lstm := self.reward_head.lstm) and (start := self.init_state(latents[0]).prefix_state):
            sequence = jnp.stack(jnp.split(features, len(latents)))
            _, outputs = jax.lax.scan(lambda state, x: lstm(x, state)[::-1], start.lstm, sequence)
            features = jax.lax.collapse(jnp.asarray(outputs), 0, 2)
        return self.reward_head.head(features).reshape(*latents.shape[:2], -1)

    def predict_value(self, features: Array) -> Array:
        """Return the minimum over the value heads, (batch,), at the trunk's `features`."""
        values = [self.output_spec.value.decode(head(features)) for head in self.values]
        return jnp.stack(values).min(0)

    def get_distribution(self, features: Array, observations: Array | None = None) -> Prior:
        """Return the policy head's distribution.

        Args:
            features: The trunk's output.
            observations: Supply the action mask. None for a predicted latent, which has no mask.
        """
        spec, outputs = self.output_spec, self.policy(features)
        if self.is_discrete:
            if observations is None:
                return Categorical(outputs[:, None])
            latest = observations[:, -1] if observations.ndim == 3 else observations
            return Categorical.from_mask(latest[:, None, : spec.action_size] > 0, outputs[:, None])
        xp = get_namespace(outputs)
        mean = spec.max_mean * xp.tanh(outputs[:, : spec.action_size] / spec.max_mean)
        log_std = xp.log(xp.logaddexp(outputs[:, spec.action_size :] + 1, 0) + spec.min_std)
        distribution_class = TanhGaussian if spec.family == "squashed" else TruncatedGaussian
        return distribution_class(mean, log_std)

    def get_greedy_action(self, features: Array, observations: Array | None = None) -> Array:
        """Return a categorical's mode, or else the median, since the mode may lie at a bound.

        The arguments are those of `get_distribution`.
        """
        policy = self.get_distribution(features, observations)
        if isinstance(policy, Categorical):
            return policy.select_action(None)
        return policy.sample(0 * policy.mean)
