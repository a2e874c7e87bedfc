"""A diffusion policy: a denoising network, its time embeddings, and the reverse process."""

from dataclasses import dataclass
from typing import NoReturn

import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from tandem.errors import SettingError
from tandem.nn.compiled import bounded_jit, configure_inference
from tandem.nn.encoders import Encoder
from tandem.nn.mlp import MLP, Network, static_field
from tandem.ops.arrays import Array
from tandem.ops.diffusion import Diffusion
from tandem.ops.noise import Noise


@register_dataclass
@dataclass(frozen=True)
class SinusoidalEmbedding:
    """Embeds step indices, (steps, 1), with sinusoids of fixed frequencies and then an MLP."""

    network: MLP

    def __call__(self, t: Array) -> Array:
        frequency_count = len(self.network.weights[0]) // 2
        angles = t * jnp.asarray(10_000.0 ** -np.linspace(0, 1, frequency_count), t.dtype)
        return self.network(jnp.hstack([jnp.sin(angles), jnp.cos(angles)]))


@register_dataclass
@dataclass(frozen=True)
class FourierEmbedding:
    """Embeds step indices, (steps, 1), with sinusoids of learned frequencies and then an MLP."""

    frequencies: Array
    network: MLP

    def __call__(self, t: Array) -> Array:
        angles = 2 * np.pi * t * self.frequencies
        return self.network(jnp.hstack([jnp.cos(angles), jnp.sin(angles)]))


@register_dataclass
@dataclass(frozen=True)
class ResidualMLP:
    """An MLP whose hidden layers after the first form pre-activation residual blocks in pairs."""

    layers: MLP

    def __call__(self, x: Array) -> Array:
        mlp = self.layers

        def apply_linear(x: Array, index: int) -> Array:
            return x @ mlp.weights[index] + mlp.biases[index]

        x = apply_linear(x, 0)
        for index in range(1, len(mlp.weights) - 1, 2):
            hidden = apply_linear(mlp.apply_activation(x), index)
            x += apply_linear(mlp.apply_activation(hidden), index + 1)
        return mlp.compute_output(x)


@register_dataclass
@dataclass(frozen=True)
class DiffusionActor:
    """An actor whose action is a flattened chunk of shape (batch, size)."""

    encoder: Encoder
    denoiser: Network
    """Its input concatenates the noisy chunk, the time embedding and the encoder's features."""
    time_embedding: Network | None
    """None selects a one-hot embedding."""
    diffusion: Diffusion = static_field()
    size: int = static_field()
    """The chunk length times the action dimension."""
    predicts_action: bool = static_field(default=False)
    """Whether the denoiser outputs the clean action before tanh, rather than the noise."""

    @property
    def noise(self) -> Noise:
        """The initial state of the reverse process, and one sample for each step."""
        return Noise((self.diffusion.steps + 1, self.size))

    def predict_action_and_noise(
        self, features: Array, noisy_actions: Array, t: Array | int
    ) -> tuple[Array, Array]:
        """Return the estimates of the clean actions and of the noise, both (batch, size).

        Args:
            features: The encoder's output, of shape (batch, features).
            noisy_actions: Shape (batch, size).
            t: One step index, or indices of shape (batch,).
        """
        output = self._apply_denoiser(features, noisy_actions, t)
        action_weight, noise_weight = self.diffusion.get_mixing_coefficients(t, noisy_actions)
        if self.predicts_action:
            return jnp.tanh(output), (
                noisy_actions - action_weight * jnp.tanh(output)
            ) / noise_weight
        return (noisy_actions - noise_weight * output) / action_weight, output

    def _apply_denoiser(self, features: Array, noisy_actions: Array, t: Array | int) -> Array:
        batch_size, dtype = noisy_actions.shape[0], noisy_actions.dtype
        steps = jnp.arange(self.diffusion.steps, dtype=dtype)[:, None]
        if self.time_embedding:
            embeddings = self.time_embedding(steps)
        else:
            embeddings = jnp.eye(len(steps), dtype=dtype)
        embedding = jnp.broadcast_to(embeddings[t], (batch_size, embeddings.shape[1]))
        return self.denoiser(jnp.hstack([noisy_actions, embedding, features]))

    def __call__(self, observations: Array, noise: Array | None) -> Array:
        if not isinstance(observations, np.ndarray):
            return self._run_chain(observations, noise)
        with configure_inference(observations.dtype):
            return np.asarray(_run_compiled_chain(self, observations, noise))

    def _run_chain(self, observations: Array, noise: Array | None) -> Array:
        features, explore = self.encoder(observations), noise is not None
        if noise is None:
            noise = jnp.zeros((features.shape[0], *self.noise.shape), features.dtype)
        return self.diffusion.sample(
            lambda x, t: self.predict_action_and_noise(features, x, t)[0], noise, explore
        )

    def network(self, features: Array) -> Array:
        """Return the denoiser's unclipped outputs at `features`, for a policy's fingerprint.

        This stands in for the `network` field of the other actors.
        """
        with configure_inference(features.dtype):
            noisy_actions = jnp.ones((features.shape[0], self.size), features.dtype)
            return np.asarray(self._apply_denoiser(features, noisy_actions, 0))

    def get_distribution(self, observations: Array) -> NoReturn:
        """Raise `SettingError`, since the density is intractable."""
        raise SettingError(
            "A diffusion policy has no density in closed form. Call it with sample=True instead."
        )


_run_compiled_chain = bounded_jit(DiffusionActor._run_chain)
