import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import make_small_algorithm, train_quietly

import tandem
from tandem.ops.normalise import RunningMeanVariance

FLOAT32 = np.dtype("float32")


def accumulate_statistics(rows, batch_size):
    statistics = RunningMeanVariance.empty(rows.shape[1])
    for start in range(0, len(rows), batch_size):
        statistics = statistics.add_batch(rows[start : start + batch_size])
    return statistics


def compute_max_magnitudes(rows, batch_size=64):
    normaliser = accumulate_statistics(rows, batch_size).build_normaliser(FLOAT32)
    return abs(normaliser(rows)).max(0)


@given(st.lists(st.integers(0, 9), min_size=1).filter(sum), st.sampled_from([0, 1e6]))
def test_moments_are_independent_of_batch_sizes(sizes, offset):
    rows = np.random.default_rng(0).normal(offset, 2, (sum(sizes), 3))
    statistics = RunningMeanVariance.empty(3)
    for batch in np.split(rows, np.cumsum(sizes)):
        statistics = statistics.add_batch(batch)
    assert_allclose(statistics.mean, rows.mean(0))
    assert_allclose(statistics.variance, rows.var(0), atol=1e-8)


def test_normaliser_handles_any_scale_and_constant_features():
    rows = np.float32([[1e-9, 1e9, 0.1, 0], [3e-9, 3e9, 0.1, 0]])
    normaliser = RunningMeanVariance.empty(4).add_batch(rows).build_normaliser(FLOAT32)
    assert_allclose(normaliser(rows), [[-1, -1, 0, 0], [1, 1, 0, 0]], atol=1e-6)
    assert normaliser(rows[0] + 1000).tolist() == [10, pytest.approx(-1, abs=1e-5), 10, 10]


@pytest.mark.parametrize("batch_size", [1, 16, 2000])
@pytest.mark.parametrize(
    "spike_indices",
    [[700], range(5, 2000, 200), range(16), range(1990, 2000)],
    ids=["once", "periodic", "first rows", "last rows"],
)
def test_rare_features_have_unit_magnitude(spike_indices, batch_size):
    usual_values, spike_values = np.float32([[0, 1, 0, 0, -273.15], [1, 0, 1e4, -1e-6, 25]])
    rows = np.tile(usual_values, (2000, 1))
    rows[list(spike_indices)] = spike_values
    assert_allclose(compute_max_magnitudes(rows, batch_size), 1, atol=0.01)


def test_sparse_spikes_of_varying_sign_and_magnitude_are_not_amplified():
    rng = np.random.default_rng(0)
    rows = np.full((4000, 1), 7, np.float32)
    rows[::200, 0] += rng.choice([-1, 1], 20) * rng.uniform(50, 100, 20)
    assert 1 < compute_max_magnitudes(rows) < 1.5


def test_one_hot_features_with_many_categories_are_not_amplified():
    rows = np.eye(200, dtype=np.float32)[np.random.default_rng(0).permutation(2000) % 200]
    assert_allclose(compute_max_magnitudes(rows), 1, atol=0.01)


def test_magnitude_of_a_flag_is_continuous_in_its_frequency():
    counts = np.arange(1, 500)
    rows = np.float32(np.arange(1000)[:, None] < counts)
    assert abs(np.diff(compute_max_magnitudes(rows, 1000))).max() < 0.11


@pytest.mark.parametrize("batch_size", [1, 16, 1000])
def test_dense_features_keep_their_exact_standard_scores(batch_size):
    rng, size = np.random.default_rng(0), 1000
    columns = [
        rng.normal(size=size),
        rng.standard_cauchy(size),
        rng.normal(size=size) + 1000 * (np.arange(size) > 995),
        rng.normal(size=size).clip(0),
        rng.normal(size=size // 50).repeat(50),
        np.arange(size) % 10 == 0,
        np.full(size, 0.1),
    ]
    statistics = accumulate_statistics(np.float32(columns).T, batch_size)
    plain = statistics._replace(majority=None)
    assert_array_equal(
        *(moments.build_normaliser(FLOAT32).scale for moments in (statistics, plain))
    )


class RareSpikeEnv(gym.Env):
    """Rewards the sign of the first feature. The second is irrelevant, and rarely leaves -40."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        signal, spike_quantile = self.np_random.uniform(-1, 1), self.np_random.random()
        self.observation = np.float32([signal, 900 if spike_quantile < 0.005 else -40])
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == (self.observation[0] > 0)), True, False, {}


def test_trained_policy_does_not_amplify_a_rare_spike():
    policy = train_quietly(RareSpikeEnv, 1500, make_small_algorithm(tandem.PPO)).policy
    rows = policy.spaces.encode([np.float32([0, -40]), np.float32([0, 900])])
    assert_allclose(policy.normaliser(rows)[:, -1], [0, 1], atol=0.02)
