import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.storage.pytrees import flatten_tree, unflatten_tree

WEIGHTS = np.float32([1, -2, 3])
GRADIENTS = np.float32([[0.1, -4, 2], [3, 0.2, -1], [-0.5, 0.1, 0.1]])
LEARNING_RATE = 0.1


def make_config(value):
    """Return a configuration in which each runtime hyperparameter is `value`."""
    names = "beta2", "epsilon", "max_norm", "l2_penalty", "weight_decay"
    return OptimiserConfig(**dict.fromkeys(names, value))


def test_changed_hyperparameters_match_optax_without_recompilation():
    traced_optimisers = []

    @jax.jit
    def run_steps(optimiser):
        traced_optimisers.append(optimiser)
        weights = WEIGHTS
        for gradient in GRADIENTS:
            weights, optimiser = optimiser.step(weights, gradient, LEARNING_RATE)
        return weights

    for value in 0.1, 0.3, 0.9:
        reference = optax.chain(
            optax.clip_by_global_norm(value),
            optax.add_decayed_weights(value),
            optax.adamw(LEARNING_RATE, b2=value, eps=value, weight_decay=value),
        )
        expected, state = WEIGHTS, reference.init(WEIGHTS)
        for gradient in GRADIENTS:
            updates, state = reference.update(gradient, state, expected)
            expected = optax.apply_updates(expected, updates)
        assert_allclose(run_steps(Optimiser.create(WEIGHTS, make_config(value))), expected, 1e-5)
    assert len(traced_optimisers) == 1


def test_hyperparameters_are_not_stored_and_come_from_the_template():
    constants = OptimiserConfig(max_norm=0.5, l2_penalty=1e-4, weight_decay=0.03)
    arrays = flatten_tree(Optimiser.create(WEIGHTS, constants))
    template = Optimiser.create(WEIGHTS, make_config(0.1))
    assert flatten_tree(template).keys() == arrays.keys()
    assert unflatten_tree(template, arrays).hyperparameters == template.hyperparameters


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_runtime_hyperparameters_preserve_the_dtype(dtype, full_precision):
    weights = WEIGHTS.astype(dtype)
    optimiser = Optimiser.create(weights, make_config(0.1))
    updated, _ = jax.eval_shape(lambda state: state.step(weights, weights, 0.1), optimiser)
    assert updated.dtype == dtype
