import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.arrays import call_jitted, load_reference_case

from tandem.ops.value_codecs import (
    SymlogCodec,
    TwoHotCodec,
    apply_signed_hyperbolic,
    apply_signed_parabolic,
    apply_symlog,
    cross_entropy,
)


@pytest.mark.parametrize("quantity", ["value", "reward"])
def test_two_hot_codec_matches_reference(quantity, full_precision):
    inputs, expected = load_reference_case("efficient_zero", f"scalar_to_support_{quantity}")
    codec = TwoHotCodec(inputs["high"], inputs["bins"])
    # The original keeps 1e-5 of the top bin's weight in the bin below.
    probabilities = call_jitted(codec.encode, inputs["x"])
    assert probabilities == pytest.approx(expected["probabilities"], abs=1.1e-5)
    inputs, expected = load_reference_case("efficient_zero", f"support_to_scalar_{quantity}")
    assert call_jitted(codec.decode, inputs["logits"]) == pytest.approx(expected["x"], abs=1e-6)


@given(st.floats(-5e4, 5e4, width=32, allow_subnormal=False))
def test_value_transform_round_trips_at_every_magnitude(x):
    actual = apply_signed_parabolic(apply_signed_hyperbolic(np.float32(x)))
    assert actual == pytest.approx(x, rel=1e-5, abs=1e-30)


def test_two_hot_codec_round_trips_both_signs():
    codec = TwoHotCodec(float(apply_signed_parabolic(300.0)), 601)
    values = np.float32([-3000, -2.5, 0, 0.3, 50_000])
    actual = call_jitted(lambda x: codec.decode(jnp.log(codec.encode(x))), values)
    assert actual == pytest.approx(values, rel=1e-4, abs=1e-4)


def test_symlog_codec_matches_reference(full_precision):
    inputs, expected = load_reference_case("efficient_zero", "symlog_symexp")
    assert call_jitted(apply_symlog, inputs["x"]) == pytest.approx(expected["symlog"], abs=1e-6)
    decoded = call_jitted(SymlogCodec().decode, inputs["y"][:, None])
    assert decoded == pytest.approx(expected["symexp"], abs=1e-6)
    inputs, expected = load_reference_case("efficient_zero", "symlog_loss")
    loss = call_jitted(SymlogCodec().compute_loss, inputs["prediction"][:, None], inputs["target"])
    assert loss == pytest.approx(expected["loss"], abs=1e-6)


def test_cross_entropy_matches_reference(full_precision):
    inputs, expected = load_reference_case("efficient_zero", "cross_entropy")
    loss = call_jitted(cross_entropy, inputs["logits"], inputs["target"])
    assert loss == pytest.approx(expected["loss"], abs=1e-6)
