"""A bfloat16 matrix product with float32 accumulation, in the forward and the backward pass."""

import jax
import jax.numpy as jnp

from tandem.ops.arrays import Array


def _contract_axes(a: Array, b: Array, axes: tuple[int, int]) -> Array:
    dimension_numbers = ((axes[0],), (axes[1],)), ((), ())
    return jax.lax.dot_general(a, b, dimension_numbers, preferred_element_type=jnp.float32)


def _compute_forward(x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    x, weight = x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
    return _contract_axes(x, weight, (1, 0)), (x, weight)


def _compute_backward(residuals: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Round `gradient` too. JAX's default rule would multiply it in float32, which is slower."""
    (x, weight), gradient = residuals, gradient.astype(jnp.bfloat16)
    return _contract_axes(gradient, weight, (1, 1)), _contract_axes(x, gradient, (0, 0))


@jax.custom_vjp
def matmul_bfloat16(x: Array, weight: Array) -> Array:
    """Multiply `x`, (batch, inputs), by `weight`, (inputs, outputs). The result is float32."""
    return _compute_forward(x, weight)[0]


matmul_bfloat16.defvjp(_compute_forward, _compute_backward)
