import numpy as np
import pytest
from support.arrays import call_jitted

from tandem.ops.augmentation import Augmentation


def test_augmentation_shifts_all_channels_equally_and_replicates_the_edge():
    images = np.random.default_rng(0).random((40, 3, 9, 12), np.float32)
    augmentation = Augmentation.sample(np.random.default_rng(1), (40,), np.float32)
    padded = np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4)], "edge")
    augmented = call_jitted(augmentation.apply, images)
    for actual, image, dy, dx, gain in zip(augmented, padded, *augmentation, strict=True):
        assert actual == pytest.approx(gain * image[:, 4 + dy : 13 + dy, 4 + dx : 16 + dx])
    assert set(augmentation.vertical_shift) == set(range(-4, 5))
    assert 0.02 < abs(augmentation.gain - 1).max() <= 0.1001
