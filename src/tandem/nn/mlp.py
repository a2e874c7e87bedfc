"""Multilayer perceptrons and their activations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, Protocol, Self

import numpy as np
from jax.tree_util import register_dataclass
from numpy.typing import DTypeLike

from tandem.ops.arrays import Array, clip, get_namespace
from tandem.ops.products import matmul_bfloat16

MIN_BFLOAT16_WIDTH = 128

Activation = Literal["relu", "tanh", "mish", "hardswish"]


class Network(Protocol):
    """A pytree of weights that maps a batch (an array or a pytree of arrays) to an array."""

    def __call__(self, x: Any, /) -> Array: ...


def static_field(**options: Any) -> Any:
    """Declare a dataclass field as pytree metadata. `options` go to `dataclasses.field`."""
    return field(metadata={"static": True}, **options)


def apply_rms_norm(x: Array) -> Array:
    """Scale `x` to a root mean square of 1 along its last axis."""
    return x * ((x * x).sum(-1, keepdims=True) / x.shape[-1] + 1e-6) ** -0.5


def relu(x: Array) -> Array:
    """Return max(x, 0)."""
    return get_namespace(x).maximum(x, 0)


def tanh(x: Array) -> Array:
    """Return tanh(x), in the namespace of `x`."""
    return get_namespace(x).tanh(x)


def hardswish(x: Array) -> Array:
    """Return x * clip(x / 6 + 0.5, 0, 1)."""
    return x * clip(x * (1 / 6) + 0.5, 0, 1)


def mish(x: Array) -> Array:
    """Return x * tanh(softplus(x)), with one transcendental function rather than three."""
    exponential = get_namespace(x).exp(get_namespace(x).minimum(x, 20))
    numerator = exponential * (exponential + 2)
    return x * numerator / (numerator + 2)


ACTIVATIONS = {"relu": relu, "tanh": tanh, "mish": mish, "hardswish": hardswish}


@register_dataclass
@dataclass(frozen=True)
class MLP:
    """Linear layers, separated by an optional RMS normalisation and an activation."""

    weights: tuple[Array, ...]
    """Each of shape (inputs, outputs)."""
    biases: tuple[Array, ...]
    rms_norm: bool = static_field(default=False)
    activation: Activation = static_field(default="relu")
    bfloat16: bool = static_field(default=False)
    """Whether wide hidden layers multiply in bfloat16, which requires JAX."""

    @classmethod
    def create(
        cls,
        sizes: Sequence[int],
        rng: np.random.Generator,
        dtype: DTypeLike,
        *,
        rms_norm: bool = False,
        activation: Activation = "relu",
        orthogonal: bool = False,
        xavier: bool = False,
        output_gain: float = 1.0,
    ) -> Self:
        """Initialise an MLP in NumPy, because JAX would compile a program for every shape.

        By default, weights and biases are uniform in ±1 / sqrt(inputs).

        Args:
            sizes: The widths of the input, the hidden layers and the output.
            rng: The source of the initial weights.
            dtype: The type of the weights.
            rms_norm: Whether to normalise before each activation.
            activation: The activation of the hidden layers.
            orthogonal: Use orthogonal weights, of gain sqrt(2) in hidden layers, and zero biases.
            xavier: Use Xavier uniform weights and zero biases.
            output_gain: Scales the last layer, under every initialisation.
        """
        weights, biases = [], []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            is_output_layer = index == len(sizes) - 2
            gain = output_gain if is_output_layer else 2**0.5 if orthogonal else 1.0
            bias = np.zeros(outputs)
            if orthogonal:
                weight = gain * _sample_orthogonal(inputs, outputs, rng)
            elif xavier:
                bound = gain * (6 / (inputs + outputs)) ** 0.5
                weight = rng.uniform(-bound, bound, (inputs, outputs))
            else:
                bound = gain / inputs**0.5
                weight = rng.uniform(-bound, bound, (inputs, outputs))
                bias = rng.uniform(-bound, bound, outputs)
            weights.append(weight.astype(dtype))
            biases.append(bias.astype(dtype))
        return cls(tuple(weights), tuple(biases), rms_norm, activation)

    def __call__(self, x: Array) -> Array:
        """Map `x` from (batch, inputs) to (batch, outputs)."""
        return self.compute_output(self.compute_hidden(x))

    def compute_hidden(self, x: Array) -> Array:
        """Return the last hidden layer's activations for `x`, of shape (batch, inputs)."""
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            if self.bfloat16 and min(weight.shape) >= MIN_BFLOAT16_WIDTH:
                x = self.apply_activation(matmul_bfloat16(x, weight) + bias)
            else:
                # In NumPy, `dot` has less call overhead than `@`.
                x = self.apply_activation(x.dot(weight) + bias)
        return x

    def compute_output(self, hidden: Array) -> Array:
        """Apply the output layer to `hidden`, of shape (batch, width)."""
        return hidden.dot(self.weights[-1]) + self.biases[-1]

    def apply_activation(self, x: Array) -> Array:
        """Apply the optional RMS normalisation and the activation to `x`, (..., width)."""
        x = apply_rms_norm(x) if self.rms_norm else x
        return ACTIVATIONS[self.activation](x)


def _sample_orthogonal(inputs: int, outputs: int, rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.normal(size=(max(inputs, outputs), min(inputs, outputs))))
    q *= np.sign(np.diag(r))
    return np.ascontiguousarray(q if inputs >= outputs else q.T)
