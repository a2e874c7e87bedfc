"""Statistics over seeds, with 95% bootstrap confidence intervals (Agarwal et al. 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLE_COUNT = 2000
MAX_CURVE_POINTS = 300
INTERVAL_PERCENTILES = 2.5, 97.5


class IntervalEstimate(NamedTuple):
    """A point estimate, and the bounds of its confidence interval."""

    value: float
    low: float
    high: float


class MeanCurve(NamedTuple):
    """A mean over runs, and its confidence band. Each field has shape `(point_count,)`."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_complete: np.ndarray
    """Whether every run has data at this point. The band is valid only there."""


def compute_interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Reduce `scores` of shape `(..., count)`, excluding `count // 4` values at each extreme."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def bootstrap_interquartile_mean(task_scores: Sequence[Sequence[float]]) -> IntervalEstimate:
    """Estimate the interquartile mean of all `task_scores`, with a bootstrap stratified by task."""
    rng = np.random.default_rng(0)
    resamples = np.hstack(
        [rng.choice(scores, (RESAMPLE_COUNT, len(scores))) for scores in task_scores]
    )
    low, high = np.percentile(compute_interquartile_mean(resamples), INTERVAL_PERCENTILES).tolist()
    return IntervalEstimate(float(compute_interquartile_mean(np.hstack(task_scores))), low, high)


def compute_mean_curve(series: Sequence[tuple[np.ndarray, np.ndarray]]) -> MeanCurve | None:
    """Average curves by linear interpolation, without extrapolating any.

    Args:
        series: For each run, its increasing `x` and its `y`, both of shape `(point_count,)`.

    Returns:
        The mean curve, or None if no run has a point.
    """
    if not (series := [(x, y) for x, y in series if len(x)]):
        return None
    grid, run_count = np.unique(np.hstack([x for x, _ in series])), len(series)
    if len(grid) > MAX_CURVE_POINTS:
        endpoints = [endpoint for x, _ in series for endpoint in (x[0], x[-1])]
        grid = np.union1d(grid[:: len(grid) // MAX_CURVE_POINTS + 1], endpoints)
    values = np.ma.masked_invalid([np.interp(grid, x, y, np.nan, np.nan) for x, y in series])
    rng = np.random.default_rng(0)
    resample_counts = rng.multinomial(run_count, [1 / run_count] * run_count, RESAMPLE_COUNT)
    resampled_means = resample_counts @ values.filled(0) / run_count
    low, high = np.percentile(resampled_means, INTERVAL_PERCENTILES, axis=0)
    return MeanCurve(grid, values.mean(0).filled(np.nan), low, high, values.count(0) == run_count)
