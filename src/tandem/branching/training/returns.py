"""Credit assignment: the number of nodes that each decision of a solve accounts for."""

from typing import Literal

import numpy as np

from tandem.ops.returns import compute_gae
from tandem.storage import Arrays

CHILD_COUNT = 2


def compute_node_costs(
    labels: Arrays, estimates: np.ndarray, returns: Literal["tree", "time"], gae_lambda: float = 1.0
) -> np.ndarray:
    """Return each decision's lambda-return in nodes, of shape `(decision_count,)`.

    Args:
        labels: One episode's `parent`, `open_children` and `nodes_to_next`.
        estimates: The critic's estimates of the result, for bootstrapping where a limit applied.
        returns: Count the decision's subtree ("tree") or all later nodes ("time").
        gae_lambda: 1 gives the counted nodes, and 0 the one-step estimate.
    """
    count, open_children = len(estimates), labels["open_children"]
    if returns == "tree":
        previous, immediate_costs = labels["parent"], np.full(count, CHILD_COUNT)
        bootstrap = open_children * np.maximum(estimates - CHILD_COUNT, 0) / CHILD_COUNT
    else:
        previous, immediate_costs = np.arange(count) - 1, labels["nodes_to_next"]
        bootstrap = np.where(np.arange(count) == count - 1, open_children.any() * estimates, 0)
    next_estimates = np.bincount(previous + 1, estimates, count + 1)[1:] + bootstrap
    discounts = np.ones(count)
    return estimates + compute_gae(
        immediate_costs, discounts, estimates, next_estimates, previous, gae_lambda
    )
