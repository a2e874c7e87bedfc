"""The layers that EfficientZero's models are assembled from."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from tandem.nn.layers import (
    LSTM,
    BatchNorm,
    Convolution,
    Lambda,
    LayerNorm,
    ResidualBlock,
    Sequential,
    average_pool,
    flatten_features,
)
from tandem.nn.mlp import MLP, Network, relu, static_field
from tandem.ops.arrays import Array

RELU, ELU = Lambda(relu), Lambda(jax.nn.elu)
FLATTEN, POOL = Lambda(flatten_features), Lambda(average_pool)


def chain_layers(*layers: Network) -> Sequential:
    """Return a network that applies `layers` in order."""
    return Sequential(layers)


@dataclass(frozen=True)
class LayerFactory:
    """Initialises layers of `dtype` from `rng`. `inputs` and `outputs` are feature counts."""

    rng: np.random.Generator
    dtype: np.dtype

    def build_linear(self, inputs: int, outputs: int, gain: float = 1.0) -> MLP:
        return MLP.create((inputs, outputs), self.rng, self.dtype, output_gain=gain)

    def build_layer_norm(self, *shape: int) -> LayerNorm:
        return LayerNorm(np.ones(shape, self.dtype), np.zeros(shape, self.dtype))

    def build_batch_norm(self, size: int) -> BatchNorm:
        return BatchNorm(*(np.full(size, value, self.dtype) for value in (1, 0, 0, 1)))

    def build_lstm(self, inputs: int, size: int) -> LSTM:
        return LSTM(self.build_linear(inputs + size, 4 * size))

    def build_dense(self, inputs: int, outputs: int, activation: Network = RELU) -> Sequential:
        """Return a linear layer, batch normalisation and `activation`."""
        return chain_layers(
            self.build_linear(inputs, outputs), self.build_batch_norm(outputs), activation
        )

    def build_feedforward(self, inputs: int, width: int, outputs: int) -> Sequential:
        """Return layer normalisation, and then an MLP with one hidden layer of `width`."""
        layers = self.build_linear(inputs, width), RELU, self.build_linear(width, outputs)
        return chain_layers(self.build_layer_norm(inputs), *layers)

    def build_convolution(
        self, inputs: int, outputs: int, side: int = 3, stride: int = 1
    ) -> Convolution:
        kernel = self.build_linear(side * side * inputs, outputs).weights[0]
        return Convolution(kernel.reshape(side, side, inputs, outputs), stride)

    def build_conv_norm(
        self, inputs: int, outputs: int, side: int = 3, stride: int = 1
    ) -> Sequential:
        convolution = self.build_convolution(inputs, outputs, side, stride)
        return chain_layers(convolution, self.build_batch_norm(outputs))

    def build_conv_block(self, inputs: int, outputs: int, stride: int = 1) -> Sequential:
        """Return a residual block of two convolutions, with a projection shortcut if strided."""
        first = self.build_conv_norm(inputs, outputs, 3, stride)
        branch = chain_layers(first, RELU, self.build_conv_norm(outputs, outputs))
        shortcut = (
            self.build_convolution(inputs, outputs, 3, stride) if stride > 1 else Sequential()
        )
        return chain_layers(ResidualBlock(branch, shortcut), RELU)


@register_dataclass
@dataclass(frozen=True)
class ImageReshape:
    """Maps rows of flattened (channels, height, width) to (batch, height, width, channels)."""

    sides: tuple[int, ...] = static_field()

    def __call__(self, rows: Array) -> Array:
        return rows.reshape(rows.shape[0], -1, *self.sides).transpose(0, 2, 3, 1)


@register_dataclass
@dataclass(frozen=True)
class ActionPlanes:
    """One constant plane for each action dimension. A one-hot action gives index / action count."""

    sides: tuple[int, ...] = static_field()
    is_one_hot: bool = static_field()

    def __call__(self, actions: Array) -> Array:
        if self.is_one_hot:
            count = actions.shape[1]
            actions = actions @ jnp.arange(count, dtype=actions.dtype)[:, None] / count
        shape = actions.shape[0], *self.sides, actions.shape[1]
        return jnp.broadcast_to(actions[:, None, None], shape)
