import jax
import numpy as np
import pytest
from support.arrays import call_jitted, load_reference_case

from tandem.ops.similarity import barlow_loss, cosine_loss

pytestmark = pytest.mark.usefixtures("full_precision")


def test_cosine_loss_matches_reference_and_has_finite_gradient():
    inputs, expected = load_reference_case("efficient_zero", "cosine_loss")
    loss = call_jitted(cosine_loss, inputs["a"][None], inputs["b"][None])[0]
    assert loss == pytest.approx(expected["loss"], abs=1e-6)
    gradient = call_jitted(jax.grad(lambda a: cosine_loss(a, inputs["b"]).sum()), inputs["a"])
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("name", ["barlow_loss", "barlow_loss_heavy_off_diagonal"])
def test_barlow_loss_matches_reference_on_and_off_the_diagonal(name):
    """The original's correlations C are (n - 1) / n of the true ones, so its loss is converted."""
    inputs, expected = load_reference_case("efficient_zero", name)
    z1, z2 = inputs["z1"], inputs["z2"]
    row_count, feature_count = z1.shape
    mask, bias = np.ones(row_count), (row_count - 1) / row_count
    total = call_jitted(barlow_loss, z1, z2, mask, inputs["off_diagonal_weight"])
    # The on-diagonal terms for z2 and -z2 are sum((C - 1)**2) and sum((C + 1)**2).
    diagonal, negated = (call_jitted(barlow_loss, z1, z, mask, 0.0) for z in (z2, -z2))
    trace, squared_trace = (negated - diagonal) / 4, (negated + diagonal) / 2 - feature_count
    converted_diagonal = bias**2 * squared_trace - 2 * bias * trace + feature_count
    actual = converted_diagonal + bias**2 * (total - diagonal)
    assert actual == pytest.approx(expected["loss"], abs=1e-6)


def test_barlow_loss_of_equal_opposite_constant_and_masked_features():
    inputs, _ = load_reference_case("efficient_zero", "barlow_loss")
    z1, z2 = inputs["z1"], inputs["z2"]
    row_count, feature_count = z1.shape
    mask = np.ones(row_count)
    assert call_jitted(barlow_loss, z1, z1, mask, 0.0) == pytest.approx(0, abs=1e-12)
    assert call_jitted(barlow_loss, z1, -z1, mask, 0.0) == pytest.approx(4 * feature_count)
    assert call_jitted(barlow_loss, 0 * z1, z2, mask, 0.5) == pytest.approx(feature_count)
    padded = [np.vstack([z, 99 + z]) for z in (z1, z2)]
    actual = call_jitted(barlow_loss, *padded, np.arange(2 * row_count) < row_count, 0.5)
    assert actual == pytest.approx(call_jitted(barlow_loss, z1, z2, mask, 0.5))
