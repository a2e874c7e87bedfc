import numpy as np
import pytest
from scipy import stats

from tandem.reporting.statistics import bootstrap_interquartile_mean, compute_mean_curve


def test_interquartile_mean_and_interval_match_scipy():
    scores = np.random.default_rng(0).normal(size=21)
    value, low, high = bootstrap_interquartile_mean([scores])
    assert value == pytest.approx(stats.trim_mean(scores, 0.25))
    expected = stats.bootstrap(
        [scores], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=0
    )
    assert (low, high) == pytest.approx(tuple(expected.confidence_interval), abs=0.04)


def test_bootstrap_is_stratified_by_task():
    assert bootstrap_interquartile_mean([[1, 1], [3, 3]]) == (2, 2, 2)


def test_mean_curve_does_not_extrapolate():
    series = [([0, 4], [0, 4]), ([0, 2, 8], [2, 6, 0]), ([], [])]
    curve = compute_mean_curve([(np.array(x), np.array(y)) for x, y in series])
    assert (curve.x.tolist(), curve.mean.tolist()) == ([0, 2, 4, 8], [1, 4, 4, 0])
    assert curve.is_complete.tolist() == [True, True, True, False]
    assert (curve.low[1], curve.high[1]) == (2, 6)
