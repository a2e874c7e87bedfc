"""A small convolutional network, implemented with matrix products.

On the CPU, the gradient of XLA's convolution is 30 to 80 times slower inside `jax.lax.scan`.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from jax.tree_util import register_dataclass
from numpy.typing import DTypeLike

from tandem.nn.mlp import MLP, apply_rms_norm, static_field
from tandem.ops.arrays import Array, get_namespace

FEATURE_COUNT = 64
MAX_FLATTENED_SIDE = 6


def space_to_depth(images: Array, block_size: int) -> Array:
    """Move each square of `block_size` pixels into the channels of one pixel.

    `images` has shape (batch, height, width, channels), and is zero-padded to whole blocks.
    """
    xp = get_namespace(images)
    batch_size, height, width, channels = images.shape
    # The ONNX exporter does not support `pad` with a symbolic batch size.
    if row_padding := -height % block_size:
        images = xp.concatenate([images, 0 * images[:, :row_padding]], axis=1)
    if column_padding := -width % block_size:
        images = xp.concatenate([images, 0 * images[:, :, :column_padding]], axis=2)
    row_count, column_count = images.shape[1] // block_size, images.shape[2] // block_size
    blocks = images.reshape(batch_size, row_count, block_size, column_count, block_size, channels)
    return blocks.swapaxes(2, 3).reshape(batch_size, row_count, column_count, -1)


def apply_convolution(layer: MLP, images: Array, stride: int) -> Array:
    """Convolve with a kernel of side `2 * stride`, as one product for its four quadrants.

    Args:
        layer: One linear layer, with a weight of shape (4 * stride**2 * channels, outputs).
        images: Shape (batch, height, width, channels).
        stride: The stride in pixels.
    """
    x, output_size = space_to_depth(images, stride), len(layer.biases[0])
    kernel = layer.weights[0].reshape(4, -1, output_size).swapaxes(0, 1)
    weight = kernel.reshape(-1, 4 * output_size)
    quadrants = x.reshape(-1, len(weight)).dot(weight).reshape(*x.shape[:-1], 4, output_size)
    upper = quadrants[:, :-1, :-1, 0] + quadrants[:, :-1, 1:, 1]
    return upper + quadrants[:, 1:, :-1, 2] + quadrants[:, 1:, 1:, 3] + layer.biases[0]


@register_dataclass
@dataclass(frozen=True)
class ConvNet:
    """Maps images of shape (batch, channels, height, width) to (batch, FEATURE_COUNT)."""

    layers: tuple[MLP, ...]
    summary: MLP
    """The linear layer that follows the flattened feature map."""
    strides: tuple[int, ...] = static_field()

    @classmethod
    def create(cls, shape: tuple[int, ...], rng: np.random.Generator, dtype: DTypeLike) -> Self:
        """Initialise a network for images of `shape`, which is (channels, height, width)."""
        channels, *sides = shape
        layers: list[MLP] = []
        strides = []
        while min(sides) > MAX_FLATTENED_SIDE:
            stride, outputs = 4 if min(sides) >= 48 else 2, 32 if layers else 16
            layers.append(_init_layer(4 * stride**2 * channels, outputs, rng, dtype))
            strides.append(stride)
            channels, sides = outputs, [math.ceil(side / stride) - 1 for side in sides]
        projection = _init_layer(channels * math.prod(sides), FEATURE_COUNT, rng, dtype)
        return cls(tuple(layers), projection, tuple(strides))

    def __call__(self, images: Array) -> Array:
        x = images.transpose(0, 2, 3, 1)
        for layer, stride in zip(self.layers, self.strides, strict=True):
            x = layer.apply_activation(apply_convolution(layer, x, stride))
        return apply_rms_norm(self.summary(x.reshape(x.shape[0], -1)))


def _init_layer(inputs: int, outputs: int, rng: np.random.Generator, dtype: DTypeLike) -> MLP:
    """He initialisation. Non-zero biases would dominate the few pixels that vary between images."""
    weight = rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(dtype)
    return MLP((weight,), (np.zeros(outputs, dtype),))
