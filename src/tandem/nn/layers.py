"""Composable layers. Images have shape (batch, height, width, channels)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.tree_util import register_dataclass

from tandem.nn.mlp import MLP, Network, static_field
from tandem.ops.arrays import Array

type BatchMoments = list[tuple[Array, Array]]
"""Pairs of a mean and a variance, each of shape (features,)."""

NORM_EPSILON = 1e-5
BATCH_NORM_MOMENTUM = 0.1


@register_dataclass
@dataclass(frozen=True)
class Sequential:
    """Applies `layers` in order. With no layers it is the identity."""

    layers: tuple[Network, ...] = ()

    def __call__(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x


@register_dataclass
@dataclass(frozen=True)
class ResidualBlock:
    """Computes `branch(x) + shortcut(x)`."""

    branch: Network
    shortcut: Network = Sequential()

    def __call__(self, x: Array) -> Array:
        return self.branch(x) + self.shortcut(x)


@register_dataclass
@dataclass(frozen=True)
class Lambda:
    """Wraps a function that has no weights."""

    function: Callable[[Array], Array] = static_field()

    def __call__(self, x: Array) -> Array:
        return self.function(x)


@register_dataclass
@dataclass(frozen=True)
class Convolution:
    """XLA's convolution with half padding. Its gradient is much slower inside `jax.lax.scan`."""

    kernel: Array
    """Shape (side, side, input_channels, output_channels)."""
    stride: int = static_field(default=1)

    def __call__(self, x: Array) -> Array:
        return jax.lax.conv_general_dilated(
            jnp.asarray(x),
            jnp.asarray(self.kernel),
            window_strides=(self.stride, self.stride),
            padding=[(len(self.kernel) // 2,) * 2] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )


def average_pool(x: Array) -> Array:
    """Average the images `x` over 3 by 3 windows, with a stride of 2 and zero padding."""
    padding = (0, 0), (1, 1), (1, 1), (0, 0)
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 3, 3, 1), (1, 2, 2, 1), padding) / 9


def flatten_features(x: Array) -> Array:
    """Reshape `x` from (batch, ...) to (batch, features)."""
    return x.reshape(x.shape[0], -1)


@register_dataclass
@dataclass(frozen=True)
class LayerNorm:
    """Layer normalisation over all axes except the batch axis."""

    scale: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        axes = tuple(range(1, x.ndim))
        x = x - x.mean(axes, keepdims=True)
        variance = (x * x).mean(axes, keepdims=True)
        return x * (variance + NORM_EPSILON) ** -0.5 * self.scale + self.shift


@register_dataclass
@dataclass(frozen=True)
class BatchNorm:
    """Batch normalisation of the last axis, in inference mode. See `enable_batch_statistics`."""

    scale: Array
    shift: Array
    mean: Array
    variance: Array

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) * ((self.variance + NORM_EPSILON) ** -0.5 * self.scale) + self.shift


@dataclass(frozen=True)
class _TrainingBatchNorm:
    """Normalises each batch by its own moments, and records them."""

    norm: BatchNorm
    batch_moments: BatchMoments = field(default_factory=list)

    def __call__(self, x: Array) -> Array:
        axes = tuple(range(x.ndim - 1))
        self.batch_moments.append((mean := x.mean(axes), variance := x.var(axes)))
        return replace(self.norm, mean=mean, variance=variance)(x)

    def compute_running_moments(self) -> tuple[Array, Array]:
        mean, variance = self.norm.mean, self.norm.variance
        for batch_mean, batch_variance in self.batch_moments:
            mean = mean + BATCH_NORM_MOMENTUM * (batch_mean - mean)
            variance = variance + BATCH_NORM_MOMENTUM * (batch_variance - variance)
        return mean, variance


def _map_batch_norms[Tree](function: Callable[[BatchNorm], Network], network: Tree) -> Tree:
    def is_batch_norm(node: object) -> bool:
        return isinstance(node, BatchNorm)

    return jax.tree.map(
        lambda node: function(node) if is_batch_norm(node) else node, network, is_leaf=is_batch_norm
    )


def enable_batch_statistics[Tree](network: Tree) -> tuple[Tree, Callable[[], BatchMoments]]:
    """Put every `BatchNorm` of the pytree `network` in training mode.

    Returns:
        The modified copy, and a function that returns the running moments of its layers,
        updated with every batch that the copy has processed.
    """
    network = _map_batch_norms(_TrainingBatchNorm, network)
    norms = [leaf for leaf in jax.tree.leaves(network) if isinstance(leaf, _TrainingBatchNorm)]
    return network, lambda: [norm.compute_running_moments() for norm in norms]


def set_running_moments[Tree](network: Tree, moments: BatchMoments) -> Tree:
    """Return a copy of `network` whose `BatchNorm` layers have `moments`, in traversal order."""
    pairs = iter(moments)
    return _map_batch_norms(lambda norm: BatchNorm(norm.scale, norm.shift, *next(pairs)), network)


@register_dataclass
@dataclass(frozen=True)
class LSTM:
    """One step of a long short-term memory."""

    gates: MLP

    @property
    def state_size(self) -> int:
        """The width of the state, which concatenates the output and the cell."""
        return len(self.gates.biases[0]) // 2

    def __call__(self, x: Array, state: Array) -> tuple[Array, Array]:
        """Return the output and next state for `x`, (batch, inputs), and `state`."""
        output, cell = jnp.split(state, 2, -1)
        logits = self.gates(jnp.hstack([x, output]))
        input_gate, forget_gate, output_gate, candidate = jnp.split(logits, 4, -1)
        cell = jax.nn.sigmoid(forget_gate) * cell + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        output = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
        return output, jnp.hstack([output, cell])
