import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tandem.nn.mlp import MLP


@pytest.mark.parametrize("output_gain", [0, 0.1])
@pytest.mark.parametrize("options", [{}, {"xavier": True}, {"orthogonal": True}], ids=str)
def test_output_gain_scales_only_the_last_layer(options, output_gain):
    unscaled, scaled = (
        MLP.create((3, 8, 2), np.random.default_rng(0), "float64", output_gain=gain, **options)
        for gain in (1, output_gain)
    )
    assert_array_equal(scaled.weights[0], unscaled.weights[0])
    assert_allclose(scaled.weights[1], output_gain * unscaled.weights[1])
    assert_allclose(scaled.biases[1], output_gain * unscaled.biases[1])


def test_xavier_initialisation_has_the_published_bound_and_zero_biases():
    mlp = MLP.create((100, 50), np.random.default_rng(0), "float64", xavier=True)
    assert 0.199 < abs(mlp.weights[0]).max() <= 0.2
    assert not mlp.biases[0].any()
