"""Self-supervised similarity losses between two batches of features."""

import jax.numpy as jnp

from tandem.ops.arrays import Array, Scalar

MIN_NORM = 1e-5
VARIANCE_EPSILON = 1e-10


def cosine_loss(first: Array, second: Array) -> Array:
    """Return the negative cosine similarity of `first` and `second`, both (..., features)."""

    def compute_norm(x: Array) -> Array:
        return jnp.maximum((x * x).sum(-1), MIN_NORM**2) ** 0.5

    return -(first * second).sum(-1) / (compute_norm(first) * compute_norm(second))


def barlow_loss(first: Array, second: Array, valid_mask: Array, off_diagonal: Scalar) -> Array:
    """Return the squared distance of the cross-correlation from identity (Zbontar et al. 2021).

    Args:
        first: Shape (batch, features).
        second: Shape (batch, features).
        valid_mask: Shape (batch,). Selects the rows that are correlated.
        off_diagonal: The weight of the off-diagonal (redundancy) terms.
    """
    row_weights = (valid_mask / jnp.maximum(valid_mask.sum(), 1)).astype(first.dtype)

    def standardise_columns(x: Array) -> Array:
        x = x - row_weights @ x
        return x * (row_weights @ x**2 + VARIANCE_EPSILON) ** -0.5

    weighted = row_weights[:, None] * standardise_columns(first)
    correlations = weighted.T @ standardise_columns(second)
    identity = jnp.eye(len(correlations), dtype=first.dtype)
    return ((correlations - identity) ** 2 * (identity + off_diagonal * (1 - identity))).sum()
