"""Returns and advantages of transitions that are linked by index within episodes."""

import numpy as np

from tandem.ops.arrays import Array, get_namespace


def compute_gae(
    reward: np.ndarray,
    discount: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    previous_indices: np.ndarray,
    gae_lambda: float = 1.0,
) -> np.ndarray:
    """Return generalised advantage estimates in float64. All arrays have shape (rows,).

    Args:
        reward: The reward of each transition.
        discount: The discount factor, or 0 after a termination.
        value: The value of each observation.
        next_value: The value of each next observation. A row without a successor bootstraps
            from it.
        previous_indices: The index of the preceding row in the same episode, or negative.
        gae_lambda: GAE's lambda. At 1, the result is the discounted return minus `value`.
    """
    advantages = (reward + discount * np.asarray(next_value, np.float64) - value).tolist()
    decay = (gae_lambda * np.asarray(discount, np.float64)).tolist()
    for index, previous_index in reversed(list(enumerate(previous_indices.tolist()))):
        if previous_index >= 0:
            advantages[previous_index] += decay[previous_index] * advantages[index]
    return np.array(advantages)


def standardise_masked[A: Array](values: A, valid_mask: Array) -> A:
    """Standardise `values` over the entries of `valid_mask`, unless it has fewer than two."""
    scores = (values - values.mean(where=valid_mask)) / (values.std(where=valid_mask) + 1e-8)
    return get_namespace(values).where(valid_mask.sum() > 1, scores, values)


def compute_explained_variance(estimates: np.ndarray, targets: np.ndarray) -> float:
    """Return 1 - var(targets - estimates) / var(targets), or 0 if `targets` is constant."""
    variance = targets.var()
    return float(1 - (targets - estimates).var() / variance) if variance else 0.0
