import numpy as np
import pytest

from tandem.nn.layers import BatchNorm, Sequential, enable_batch_statistics, set_running_moments


def test_batch_norm_uses_batch_moments_in_training_and_running_moments_in_inference():
    network = Sequential((BatchNorm(*np.float32([[2], [1], [0], [1]])),))
    rows = np.float32([[10], [30]])
    for _ in range(200):
        training_network, get_running_moments = enable_batch_statistics(network)
        assert training_network(rows).ravel() == pytest.approx([-1, 3], abs=1e-4)
        network = set_running_moments(network, get_running_moments())
    assert network(np.float32([[40]])).item() == pytest.approx(5, abs=1e-3)
