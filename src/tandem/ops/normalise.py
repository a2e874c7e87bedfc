"""Running statistics, and the normalisers built from them."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from tandem.ops.arrays import Array, clip

STANDARD_SCORE_LIMIT = 10.0
RARE_FRACTION = 0.01
"""A feature that leaves its usual value in at most this fraction of rows is scaled to about ±1."""


class Normaliser(NamedTuple):
    """Computes `(x - shift) * scale`, clipped to ±`limit`.

    `shift` and `scale` have shape (features,), and `limit` has shape ().
    """

    shift: Array
    scale: Array
    limit: Array

    @classmethod
    def identity(cls, size: int, dtype: DTypeLike) -> Self:
        """Return the normaliser that leaves `size` features unchanged."""
        return cls(np.zeros(size, dtype), np.ones(size, dtype), np.full((), np.inf, dtype))

    def slice_columns(self, column_count: int) -> Normaliser:
        """Return the normaliser of the first `column_count` features."""
        return Normaliser(self.shift[:column_count], self.scale[:column_count], self.limit)

    def __call__(self, x: Array) -> Array:
        """Normalise `x`, of shape (..., features)."""
        if type(self.limit) is np.ndarray and float(self.limit) == np.inf:
            return x * self.scale  # Without statistics the shift is zero too.
        return clip((x - self.shift) * self.scale, -self.limit, self.limit)


class MajorityVote(NamedTuple):
    """The Boyer-Moore majority vote in each column, updated one batch at a time."""

    value: np.ndarray
    """The value that most rows have, if there is one. Shape (features,)."""
    margin: np.ndarray
    """The number of rows equal to `value` minus the number of other rows, or 0 if negative."""

    def add_batch(self, batch: np.ndarray) -> MajorityVote:
        """Return the vote after `batch`, of shape (rows, features)."""
        row_count = len(batch)
        median = np.partition(batch, row_count // 2, axis=0)[row_count // 2]
        margin = 2 * (batch == self.value).sum(0) - row_count + self.margin
        median_margin = 2 * (batch == median).sum(0) - row_count - self.margin
        value = np.where(median_margin > margin, median, self.value)
        return MajorityVote(value, np.maximum(np.maximum(margin, median_margin), 0))

    def compute_attenuation(self, sample_count: np.ndarray) -> np.ndarray:
        """Return the factor in [0, 1] for each column's standard score.

        If a fraction p of the rows deviates from the majority value, the standard score of those
        rows is about p ** -0.5: a large input on which the network is rarely trained. The factor
        reduces it to `max(1, p / RARE_FRACTION)`, and is exactly 1 for p above 4.7%.
        """
        fraction = (1 - self.margin / max(float(sample_count), 1)) / 2
        return np.minimum(fraction**0.5 * np.maximum(fraction / RARE_FRACTION, 1), 1)


class RunningMeanVariance(NamedTuple):
    """The mean and variance of all rows so far, in float64."""

    sample_count: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    majority: MajorityVote | None = None
    """Detects rare features. The statistics of a scalar, such as the reward, have none."""

    @classmethod
    def empty(cls, *shape: int) -> Self:
        """Return the statistics of zero rows, where each row has shape `shape`."""
        majority = MajorityVote(np.zeros(shape), np.zeros(shape)) if shape else None
        return cls(np.zeros(()), np.zeros(shape), np.zeros(shape), majority)

    def add_batch(self, batch: np.ndarray) -> RunningMeanVariance:
        """Return the statistics after `batch`, of shape (rows, *shape)."""
        if not len(batch):
            return self
        sample_count = self.sample_count + len(batch)
        weight = len(batch) / sample_count
        batch = batch.astype(np.float64)
        delta = batch.mean(0) - self.mean
        variance = (1 - weight) * (self.variance + weight * delta**2) + weight * batch.var(0)
        majority = self.majority and self.majority.add_batch(batch)
        return RunningMeanVariance(sample_count, self.mean + weight * delta, variance, majority)

    def is_varying(self, dtype: np.dtype) -> np.ndarray:
        """Return whether each column varies by more than the rounding error of `dtype`."""
        limits = np.finfo(dtype)
        return self.variance > (limits.eps * self.mean) ** 2 + limits.tiny

    def compute_rms(self) -> float:
        """Return the root mean square of a scalar, or 1 if all samples are zero."""
        return float(np.sqrt(self.variance + self.mean**2)) or 1.0

    def build_normaliser(self, dtype: np.dtype) -> Normaliser:
        """Return a normaliser in `dtype` that standardises features without amplifying rare ones.

        A constant feature is only centred.
        """
        is_varying = self.is_varying(dtype)
        scale = np.where(is_varying, self.variance, 1) ** -0.5
        if self.majority:
            scale *= np.where(is_varying, self.majority.compute_attenuation(self.sample_count), 1)
        fields = self.mean, scale, STANDARD_SCORE_LIMIT
        return Normaliser(*(np.asarray(field, dtype) for field in fields))
