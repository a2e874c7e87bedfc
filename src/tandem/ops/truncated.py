"""The Gaussian truncated to [-1, 1], in log space so that its mean may lie far outside."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.special import log_ndtr, ndtri

from tandem.ops.arrays import Array
from tandem.ops.distributions import (
    LOG_SQRT_TWO_PI,
    QUADRATURE_NODES,
    Gaussian,
    compute_quadrature_std,
)

NEWTON_STEPS = 3


class TruncatedGaussian(NamedTuple):
    """`mean` and `log_std`, both (batch, action_dim), describe the Gaussian before truncation."""

    mean: Array
    log_std: Array

    def _compute_interval(self) -> tuple[Array, Array, Array]:
        """Return the bounds' standard scores, mirrored into the lower tail, and their log mass."""
        low, high = ((bound - jnp.abs(self.mean)) * jnp.exp(-self.log_std) for bound in (-1, 1))
        return low, high, log_ndtr(high) + jnp.log(-jnp.expm1(log_ndtr(low) - log_ndtr(high)))

    def sample(self, noise: Array) -> Array:
        """Return the actions that have the same quantiles as the standard normal `noise`."""
        low, _, log_mass = self._compute_interval()
        sign = jnp.where(self.mean < 0, -1, 1)
        z = _invert_log_ndtr(jnp.logaddexp(log_ndtr(low), log_ndtr(sign * noise) + log_mass))
        return (self.mean + sign * jnp.exp(self.log_std) * z).clip(-1, 1)

    def log_prob(self, actions: Array) -> Array:
        """Return the log-density of `actions` in each dimension."""
        return Gaussian(*self).log_prob(actions) - self._compute_interval()[2]

    def entropy(self) -> Array:
        """Return the entropy of each dimension."""
        low, high, log_mass = self._compute_interval()
        low_term, high_term = (z * jnp.exp(_compute_log_density(z) - log_mass) for z in (low, high))
        return Gaussian(*self).entropy() + log_mass + (low_term - high_term) / 2

    def std(self) -> Array:
        """Return the standard deviation of each dimension, by quadrature."""
        expanded = TruncatedGaussian(self.mean[..., None], self.log_std[..., None])
        return compute_quadrature_std(expanded.sample(QUADRATURE_NODES))


def _compute_log_density(z: Array) -> Array:
    return -(z**2) / 2 - LOG_SQRT_TWO_PI


def _invert_log_ndtr(log_probability: Array) -> Array:
    """Return the standard normal quantile, also where the probability itself would underflow."""
    is_in_tail = log_probability < math.log(1e-30)
    z = -jnp.sqrt(-2 * jnp.minimum(log_probability, -1))
    for _ in range(NEWTON_STEPS):
        z -= (log_ndtr(z) - log_probability) * jnp.exp(log_ndtr(z) - _compute_log_density(z))
    probability = jnp.exp(log_probability).clip(1e-30, 1 - jnp.finfo(z.dtype).epsneg)
    return jnp.where(is_in_tail, z, ndtri(probability))
