"""Encodings with which a network predicts a scalar of unknown magnitude.

Network outputs have shape (..., codec.size). Values, targets and losses have shape (...).
"""

from dataclasses import dataclass
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from tandem.ops.arrays import Array, Scalar

LINEAR_COEFFICIENT = 0.001


def apply_signed_hyperbolic[S: Scalar](x: S) -> S:
    """Return MuZero's sign(x) * (sqrt(|x| + 1) - 1) + 0.001x, without cancellation."""
    magnitude = cast(Scalar, abs(x))
    return cast(S, x / ((magnitude + 1) ** 0.5 + 1) + LINEAR_COEFFICIENT * x)


def apply_signed_parabolic[S: Scalar](y: S) -> S:
    """Invert `apply_signed_hyperbolic`."""
    magnitude = cast(Scalar, abs(y))
    slope = 1 + 2 * LINEAR_COEFFICIENT
    root = 2 * y / (slope + (slope**2 + 4 * LINEAR_COEFFICIENT * magnitude) ** 0.5)
    return cast(S, root * (cast(Scalar, abs(root)) + 2))


def apply_symlog(x: Array) -> Array:
    """Return sign(x) * ln(1 + |x|)."""
    return jnp.sign(x) * jnp.log1p(jnp.abs(x))


def cross_entropy(logits: Array, target: Array) -> Array:
    """Return the cross-entropy of `logits` to the probabilities `target`, both (..., classes)."""
    return -(target * jax.nn.log_softmax(logits)).sum(-1)


@dataclass(frozen=True)
class TwoHotCodec:
    """Logits of `size` bins in ±`limit`, evenly spaced after `apply_signed_hyperbolic`."""

    limit: float
    size: int

    def encode(self, values: Array) -> Array:
        """Return probabilities that interpolate `values` between the two nearest bins."""
        fraction = apply_signed_hyperbolic(values) / apply_signed_hyperbolic(self.limit)
        position = fraction.clip(-1, 1) * ((self.size - 1) / 2)
        bins = np.arange(self.size, dtype=values.dtype) - (self.size - 1) / 2
        return jnp.maximum(1 - jnp.abs(position[..., None] - bins), 0)

    def decode(self, outputs: Array) -> Array:
        """Return the values that the logits `outputs` represent."""
        bound = apply_signed_hyperbolic(self.limit)
        centres = np.linspace(-bound, bound, self.size, dtype=outputs.dtype)
        weights = jnp.exp(outputs - outputs.max(-1, keepdims=True))
        return apply_signed_parabolic((weights * centres).sum(-1) / weights.sum(-1))

    def compute_loss(self, outputs: Array, target: Array) -> Array:
        """Return the cross-entropy of `outputs` to the encoded `target`."""
        return cross_entropy(outputs, self.encode(target))


@dataclass(frozen=True)
class SymlogCodec:
    """One output, which is the symlog of the value."""

    size: int = 1

    def decode(self, outputs: Array) -> Array:
        """Return the values that `outputs` represent."""
        return jnp.sign(outputs[..., 0]) * jnp.expm1(jnp.abs(outputs[..., 0]))

    def compute_loss(self, outputs: Array, target: Array) -> Array:
        """Return half the squared error of `outputs` to symlog(`target`)."""
        return (outputs[..., 0] - apply_symlog(target)) ** 2 / 2


@dataclass(frozen=True)
class ScalarCodec:
    """One output, which is the value itself."""

    size: int = 1

    def decode(self, outputs: Array) -> Array:
        """Return the values that `outputs` represent."""
        return outputs[..., 0]

    def compute_loss(self, outputs: Array, target: Array) -> Array:
        """Return the squared error of `outputs` to `target`."""
        return (outputs[..., 0] - target) ** 2


type ValueCodec = TwoHotCodec | SymlogCodec | ScalarCodec
