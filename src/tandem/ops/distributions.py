"""Action distributions. Actions, noise and per-dimension results are (batch, action_dim)."""

import math
from typing import NamedTuple, Self

import numpy as np

from tandem.ops.arrays import Array, clip, get_namespace

MASKED_LOGIT = -1e30
LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)

# Quadrature for expectations over a standard normal, exact to rounding for smooth functions.
QUADRATURE_NODES = np.linspace(-7, 7, 281)
_DENSITIES = np.exp(-(QUADRATURE_NODES**2) / 2)
QUADRATURE_WEIGHTS = _DENSITIES / _DENSITIES.sum()


def compute_quadrature_std(values: Array) -> Array:
    """Return the standard deviation of a function, given its `values` at `QUADRATURE_NODES`."""
    return ((values - (values @ QUADRATURE_WEIGHTS)[..., None]) ** 2 @ QUADRATURE_WEIGHTS) ** 0.5


class Gaussian(NamedTuple):
    """A Gaussian with diagonal covariance."""

    mean: Array
    log_std: Array

    def sample(self, noise: Array) -> Array:
        """Transform the standard normal `noise` into actions."""
        return self.mean + self.std() * noise

    def log_prob(self, actions: Array) -> Array:
        """Return the log-density of `actions` in each dimension."""
        return -0.5 * ((actions - self.mean) / self.std()) ** 2 - self.log_std - LOG_SQRT_TWO_PI

    def entropy(self) -> Array:
        """Return the entropy of each dimension."""
        return self.log_std + LOG_SQRT_TWO_PI + 0.5

    def std(self) -> Array:
        """Return the standard deviation of each dimension."""
        return get_namespace(self.log_std).exp(self.log_std)


class TanhGaussian(NamedTuple):
    """The distribution of tanh(mean + std * noise), for standard normal noise."""

    mean: Array
    log_std: Array

    def sample(self, noise: Array) -> Array:
        """Transform the standard normal `noise` into actions."""
        return get_namespace(self.mean).tanh(Gaussian(*self).sample(noise))

    def sample_log_prob(self, noise: Array) -> Array:
        """Return the joint log-density of `sample(noise)`, exact even where tanh saturates."""
        gaussian = -0.5 * noise**2 - self.log_std - LOG_SQRT_TWO_PI
        return (gaussian - _compute_log_tanh_derivative(Gaussian(*self).sample(noise))).sum(-1)

    def log_prob(self, actions: Array) -> Array:
        """Return the log-density of `actions` in each dimension. ±1 is rounded towards zero."""
        bound = 1 - np.finfo(self.mean.dtype).epsneg
        pre_tanh = get_namespace(actions).arctanh(clip(actions, -bound, bound))
        return Gaussian(*self).log_prob(pre_tanh) - _compute_log_tanh_derivative(pre_tanh)

    def entropy(self) -> Array:
        """Return the entropy of each dimension, by quadrature."""
        log_derivatives = _compute_log_tanh_derivative(self._compute_pre_tanh_nodes())
        return Gaussian(*self).entropy() + log_derivatives @ QUADRATURE_WEIGHTS

    def std(self) -> Array:
        """Return the standard deviation of each dimension, by quadrature."""
        return compute_quadrature_std(get_namespace(self.mean).tanh(self._compute_pre_tanh_nodes()))

    def _compute_pre_tanh_nodes(self) -> Array:
        return Gaussian(self.mean[..., None], self.log_std[..., None]).sample(QUADRATURE_NODES)


def _compute_log_tanh_derivative(x: Array) -> Array:
    return 2 * (math.log(2) - x - get_namespace(x).logaddexp(-2 * x, 0))


class Categorical(NamedTuple):
    """An independent categorical distribution for each action dimension."""

    logits: Array
    """Shape (batch, action_dim, categories)."""

    @classmethod
    def from_mask(cls, mask: Array, logits: Array) -> Self:
        """Exclude the categories where `mask`, of the shape of `logits`, is false.

        They get a finite logit, so that entropies and gradients stay finite.
        """
        return cls(get_namespace(logits).where(mask, logits, MASKED_LOGIT))

    def select_action(self, noise: Array | None) -> Array:
        """Return category indices as floats: the mode, or a sample for uniform `noise` in ±1."""
        xp, max_logit = get_namespace(self.logits), self.logits.max(-1, keepdims=True)
        if noise is None:
            indices = self.logits.argmax(-1)
        else:
            cumulative = xp.cumsum(xp.exp(self.logits - max_logit), -1)
            # A quantile in (0, 1] is first reached at a category with non-zero probability.
            quantile = xp.maximum((noise[..., None] + 1) / 2, 1e-30)
            indices = (cumulative < quantile * cumulative[..., -1:]).sum(-1)
        return indices.astype(max_logit.dtype) + 0 * max_logit[..., 0]  # Propagates NaN.

    def compute_log_probabilities(self) -> Array:
        """Return the log-probability of every category, in the shape of `logits`."""
        xp = get_namespace(self.logits)
        shifted = self.logits - self.logits.max(-1, keepdims=True)
        return shifted - xp.log(xp.exp(shifted).sum(-1, keepdims=True))

    def compute_probabilities(self) -> Array:
        """Return the probability of every category, in the shape of `logits`."""
        return get_namespace(self.logits).exp(self.compute_log_probabilities())

    def log_prob(self, actions: Array) -> Array:
        """Return the log-probability of the category indices `actions` in each dimension."""
        is_out_of_range = actions >= self.logits.shape[-1]
        log_probabilities = select_by_index(self.compute_log_probabilities(), actions)
        return get_namespace(actions).where(is_out_of_range, MASKED_LOGIT, log_probabilities)

    def entropy(self) -> Array:
        """Return the entropy of each dimension."""
        return -(self.compute_probabilities() * self.compute_log_probabilities()).sum(-1)


def reshape_by_dimension(rows: Array, counts: tuple[int, ...]) -> Array:
    """Reshape `rows` from (batch, sum(counts)) to (batch, len(counts), max(counts)).

    `counts` has the number of categories in each action dimension. The padding is zero.
    """
    if len(set(counts)) == 1:
        return rows.reshape(rows.shape[0], len(counts), -1)
    categories = np.arange(max(counts))
    valid_mask = categories < np.array(counts)[:, None]
    columns = np.where(valid_mask, np.cumsum([0, *counts[:-1]])[:, None] + categories, 0)
    return get_namespace(rows).where(valid_mask, rows[:, columns], 0)


def select_by_index(table: Array, indices: Array) -> Array:
    """Index the last axis of `table`, (..., n), with `indices`, (...).

    This uses a mask, because the gradient of XLA's gather is slower.
    """
    xp = get_namespace(table)
    return xp.where(indices[..., None] == xp.arange(table.shape[-1]), table, 0).sum(-1)


type Distribution = Gaussian | TanhGaussian | Categorical
