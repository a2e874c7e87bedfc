"""Random shift and intensity augmentation of images (Kostrikov et al. 2020)."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from tandem.ops.arrays import Array

MAX_SHIFT_PIXELS = 4
INTENSITY_STD = 0.05


class Augmentation(NamedTuple):
    """One shift in pixels and one intensity gain for each row of a batch."""

    vertical_shift: Array
    horizontal_shift: Array
    gain: Array

    @classmethod
    def sample(cls, rng: np.random.Generator, shape: tuple[int, ...], dtype: DTypeLike) -> Self:
        """Sample augmentations of batch shape `shape`, with gains of type `dtype`."""
        shifts = rng.integers(-MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS + 1, (2, *shape), np.int32)
        gain = 1 + INTENSITY_STD * rng.standard_normal(shape).clip(-2, 2)
        return cls(shifts[0], shifts[1], gain.astype(dtype))

    def apply(self, images: Array) -> Array:
        """Augment `images`, of shape (batch, ..., height, width), replicating the edge pixels."""
        batch_shape = (-1,) + (1,) * (images.ndim - 1)
        for axis, shift in (-2, self.vertical_shift), (-1, self.horizontal_shift):
            indices = jnp.arange(images.shape[axis]).reshape(-1, *[1] * (-1 - axis))
            indices = (indices + shift.reshape(batch_shape)).clip(0, images.shape[axis] - 1)
            images = jnp.take_along_axis(images, indices, axis)
        return images * self.gain.reshape(batch_shape)
