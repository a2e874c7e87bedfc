import numpy as np
import pytest
from scipy.stats import norm, truncnorm
from support.arrays import call_jitted

from tandem.ops.truncated import TruncatedGaussian


def test_truncated_gaussian_matches_scipy_also_far_outside_its_bounds():
    mean, std = np.float32([0, 0.7, -0.9, 2, 5, -5, 3]), np.float32([1, 0.1, 4, 0.5, 0.1, 0.1, 0.2])
    noise, actions = np.float32([[-2.5], [0], [1]]), np.float32([[0.999], [-0.2]])
    reference = truncnorm((-1 - mean) / std, (1 - mean) / std, mean, std)
    samples, log_probs, entropies = call_jitted(
        lambda policy: (policy.sample(noise), policy.log_prob(actions), policy.entropy()),
        TruncatedGaussian(mean, np.log(std)),
    )
    assert samples == pytest.approx(reference.ppf(norm.cdf(noise)), abs=1e-4)
    assert log_probs == pytest.approx(reference.logpdf(actions), rel=1e-4, abs=1e-3)
    grid = np.linspace(-1 + 1e-6, 1 - 1e-6, 20_001)[:, None]
    expected_entropies = -np.trapezoid(reference.pdf(grid) * reference.logpdf(grid), grid, axis=0)
    assert entropies[:4] == pytest.approx(expected_entropies[:4], abs=1e-4)
    assert entropies[4:] == pytest.approx(expected_entropies[4:], abs=0.1)
