"""Gumbel search with sequential halving (Danihelka et al. 2022), scored as in EfficientZero V2.

Each candidate action at a root has its own subtree, whose node j is created by its j-th visit.
So all subtrees grow at the same index, and one model call expands every surviving candidate of
every root.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import MASKED_LOGIT

VISIT_OFFSET, VALUE_SCALE = 50, 0.1  # The paper's c_visit and c_scale.
MIN_VALUE_RANGE = 0.01
NO_CHILD = -1

type ModelState = Any
"""A pytree of arrays that the search passes to the model without inspecting it."""


class Node(NamedTuple):
    """A batch of model states, each with the actions to consider in it."""

    state: ModelState
    value: Array
    """Shape (batch,)."""
    logits: Array
    """Shape (batch, actions). A root's illegal actions have `MASKED_LOGIT`."""
    actions: Array
    """Shape (batch, actions, ...): action indices, or samples from a policy."""


type StepFunction = Callable[[ModelState, Array, Array | None], tuple[Array, Array, Node]]
"""Maps batches of states, actions and noise to the rewards, the discounts and the next nodes."""


class SearchResult(NamedTuple):
    """The result of a search from each root."""

    best_index: Array
    """The index of the selected action among the root's actions. Shape (roots,)."""
    policy: Array
    """The improved policy. Shape (roots, actions)."""
    value: Array
    """The mean of the root's value and the simulated returns. Shape (roots,)."""
    visit_counts: Array
    """Shape (roots, actions)."""


@dataclass(frozen=True)
class SearchConfig:
    """The size of a search."""

    simulations: int
    candidates: int
    """The number of root actions with which sequential halving starts."""
    branches: int
    """The number of actions at a node below the root."""
    is_parallel: bool = True
    """Whether the surviving candidates are visited in parallel, with the same `MinMaxStats`."""

    def iterate_phases(self) -> Iterator[np.ndarray]:
        """Yield, for each halving phase, a visit mask of shape (iterations, survivors)."""
        remaining, survivors = self.simulations, self.candidates
        phase_count = math.log2(self.candidates)
        while remaining:
            visit_count = remaining
            if survivors > 2:
                visits_each = max(1, int(self.simulations / survivors / phase_count))
                visit_count = min(remaining, survivors * visits_each)
            iterations = math.ceil(visit_count / survivors)
            yield np.arange(iterations * survivors).reshape(iterations, survivors) < visit_count
            remaining, survivors = remaining - visit_count, max(2, survivors // 2)

    @property
    def iteration_count(self) -> int:
        """The maximum number of visits to one candidate."""
        return sum(map(len, self.iterate_phases()))


class MinMaxStats(NamedTuple):
    """The range of the returns in a root's whole tree."""

    low: Array
    high: Array


class Subtree(NamedTuple):
    """One entry for each node. Node 0 is the root, with the candidate as its only action."""

    state: ModelState
    value: Array
    """The mean of the returns that were backed up through the node."""
    logits: Array
    actions: Array
    reward: Array
    discount: Array
    visit_count: Array
    children: Array


class SearchPath(NamedTuple):
    """The path from node 0 to the edge (`node`, `branch`) that is expanded next.

    The last three fields have one entry for each node. For a node on the path, the return is
    `reward_sum + discount_product * edge_return`.
    """

    node: Array
    branch: Array
    is_on_path: Array
    reward_sum: Array
    discount_product: Array


def transform_completed_q_values(
    logits: Array, visit_counts: Array, q_values: Array, value: Array, stats: MinMaxStats
) -> Array:
    """Return sigma(completed Q), which the search adds to one node's logits.

    Args:
        logits: The prior, of shape (actions,).
        visit_counts: Shape (actions,).
        q_values: Shape (actions,). Entries of unvisited actions are ignored.
        value: The node's value, of shape ().
        stats: The range that is rescaled to [0, 1].
    """
    is_visited, total_count = visit_counts > 0, 1 + visit_counts.sum()
    weights = jax.nn.softmax(jnp.where(is_visited, logits, MASKED_LOGIT))
    mean_q = (weights * jnp.where(is_visited, q_values, value)).sum()
    completed = jnp.where(is_visited, q_values, (value + total_count * mean_q) / (1 + total_count))
    scaled = (completed - stats.low) / jnp.maximum(stats.high - stats.low, MIN_VALUE_RANGE)
    scaled = jnp.where(stats.high > stats.low, scaled, completed).clip(0, 1)
    return (VISIT_OFFSET + visit_counts.max()) * VALUE_SCALE * scaled


def _select_path(tree: Subtree, stats: MinMaxStats) -> tuple[SearchPath, ModelState, Array]:
    """Descend to an unexpanded edge, and return the path and that edge's state and action."""
    q_values = tree.reward + tree.discount * tree.value
    indices = jnp.arange(len(q_values))

    def visit_node(carry: tuple[SearchPath, Array]) -> tuple[SearchPath, Array]:
        path, node = carry
        children, logits = tree.children[node], tree.logits[node]
        counts = jnp.where(children == NO_CHILD, 0, tree.visit_count[children])
        sigma = transform_completed_q_values(
            logits, counts, q_values[children], tree.value[node], stats
        )
        branch = jnp.argmax(jax.nn.softmax(logits + sigma) - counts / (2 + counts.sum()))
        reward_sum = path.reward_sum + path.discount_product * tree.reward[node]
        discount_product = path.discount_product * tree.discount[node] + (indices == node)
        is_on_path = path.is_on_path | (indices == node)
        path = SearchPath(node, jnp.int32(branch), is_on_path, reward_sum, discount_product)
        return path, children[branch]

    zero, is_root = jnp.int32(0), indices == 0
    path = SearchPath(zero, zero, is_root, 0 * q_values, is_root.astype(q_values.dtype))
    if len(q_values) > 2:  # A subtree with room for only the candidate needs no loop.
        start = path, tree.children[0, 0]
        path, _ = jax.lax.while_loop(lambda carry: carry[1] != NO_CHILD, visit_node, start)
    state = jax.tree.map(lambda column: column[path.node], tree.state)
    return path, state, tree.actions[path.node, path.branch]


def _back_up(
    tree: Subtree, path: SearchPath, leaf: Subtree, is_active: Array, leaf_index: Array
) -> tuple[Subtree, MinMaxStats]:
    """Store `leaf` as node `leaf_index`. If `is_active`, link it and update the path's values."""
    edge_return = leaf.reward + leaf.discount * leaf.value
    returns = path.reward_sum + path.discount_product * edge_return
    is_updated = path.is_on_path & is_active
    visit_count = tree.visit_count + is_updated
    value = jnp.where(is_updated, tree.value + (returns - tree.value) / visit_count, tree.value)
    nodes, branches = jnp.indices(tree.children.shape, sparse=True)
    is_new_edge = is_active & (nodes == path.node) & (branches == path.branch)
    children = jnp.where(is_new_edge, leaf_index, tree.children)
    tree = jax.tree.map(
        lambda column, entry: jax.lax.dynamic_update_index_in_dim(column, entry, leaf_index, 0),
        tree._replace(value=value, visit_count=visit_count, children=children),
        leaf,
    )
    # Node 0's discount is gamma, so the range also covers the root's discounted return.
    observed = jnp.append(tree.reward + tree.discount * returns, edge_return)
    mask = jnp.append(is_updated, is_active)
    return tree, MinMaxStats(
        observed.min(where=mask, initial=np.inf), observed.max(where=mask, initial=-np.inf)
    )


def _build_leaf(node: Node, reward: Array, discount: Array, visit_count: int) -> Subtree:
    children = jnp.full(node.logits.shape, NO_CHILD, jnp.int32)
    return Subtree(*node, reward, discount, jnp.full_like(reward, visit_count), children)


def _run_simulations(
    step: StepFunction,
    trees: Subtree,
    stats: MinMaxStats,
    is_active: Array,
    leaf_index: Array,
    noise: Array | None,
) -> tuple[Subtree, MinMaxStats]:
    """Run one simulation in each subtree. The leading axes are (survivors, roots)."""
    shape = is_active.shape
    paths, *inputs = jax.vmap(jax.vmap(_select_path), (0, None))(trees, stats)
    noise = jax.tree.map(lambda rows: jnp.broadcast_to(rows, (shape[0], *rows.shape)), noise)
    rows = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), (*inputs, noise))
    reward, discount, node = jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), step(*rows))
    back_up = jax.vmap(jax.vmap(partial(_back_up, leaf_index=leaf_index)))
    trees, observed = back_up(trees, paths, _build_leaf(node, reward, discount, 1), is_active)
    return trees, MinMaxStats(
        jnp.minimum(stats.low, observed.low.min(0)), jnp.maximum(stats.high, observed.high.max(0))
    )


def _run_phase(
    step: StepFunction,
    is_parallel: bool,
    trees: Subtree,
    stats: MinMaxStats,
    visit_mask: Array,
    noise: Array | None,
) -> tuple[Subtree, MinMaxStats]:
    """Add one node to each subtree for each row of `visit_mask`, (iterations, survivors, roots)."""
    node_count, iteration_count = trees.visit_count.shape[2], len(visit_mask)

    def run_iteration(
        carry: tuple[Subtree, MinMaxStats], inputs: tuple[Array, Array, Array | None]
    ) -> tuple[tuple[Subtree, MinMaxStats], None]:
        (trees, stats), (is_active, leaf_index, noise) = carry, inputs
        if is_parallel:
            return _run_simulations(step, trees, stats, is_active, leaf_index, noise), None

        def visit_survivor(
            stats: MinMaxStats, survivor: tuple[Subtree, Array]
        ) -> tuple[MinMaxStats, Subtree]:
            return _run_simulations(step, survivor[0], stats, survivor[1], leaf_index, noise)[::-1]

        survivors = jax.tree.map(lambda x: x[:, None], (trees, is_active))
        stats, trees = jax.lax.scan(visit_survivor, stats, survivors)
        return (jax.tree.map(lambda x: x[:, 0], trees), stats), None

    def pad_node_axis(array: Array) -> Array:
        return jnp.pad(array, [(0, iteration_count * (axis == 2)) for axis in range(array.ndim)])

    leaf_indices = node_count + jnp.arange(iteration_count, dtype=jnp.int32)
    iterations = slice(node_count - 1, node_count - 1 + iteration_count)
    noise = jax.tree.map(lambda x: x[:, iterations].swapaxes(0, 1), noise)
    carry = jax.tree.map(pad_node_axis, trees), stats
    return jax.lax.scan(run_iteration, carry, (visit_mask, leaf_indices, noise))[0]


def _init_subtrees(root: Node, action_indices: Array, branches: int, gamma: Scalar) -> Subtree:
    """Return a one-node subtree for each of `action_indices`, of shape (candidates, roots)."""

    def init_subtree(root: Node, action_index: Array) -> Subtree:
        zero, action = jnp.zeros_like(root.value), root.actions[action_index]
        logits, actions = jnp.zeros(branches, zero.dtype), jnp.stack([action] * branches)
        leaf = _build_leaf(Node(root.state, zero, logits, actions), zero, zero + gamma, 0)
        return jax.tree.map(lambda x: x[None], leaf)

    return jax.vmap(jax.vmap(init_subtree), (None, 0))(root, action_indices)


def run_gumbel_search(
    root: Node,
    step: StepFunction,
    config: SearchConfig,
    gamma: Scalar,
    gumbel: Scalar = 0.0,
    noise: Array | None = None,
) -> SearchResult:
    """Search from a batch of roots.

    Args:
        root: The roots, with logits of shape (roots, actions).
        step: The model.
        config: The number of simulations, candidates and branches.
        gamma: The discount factor.
        gumbel: Gumbel noise of shape (roots, actions), or 0 for a deterministic search.
        noise: Shape (roots, config.iteration_count, ...). `step` gets one slice at each iteration.
    """
    roots, scores = jnp.arange(len(root.value)), root.logits + gumbel
    survivors = jax.lax.top_k(scores, config.candidates)[1].T
    trees = _init_subtrees(root, survivors, config.branches, gamma)
    stats = MinMaxStats(jnp.full_like(root.value, np.inf), jnp.full_like(root.value, -np.inf))
    counts = q_values = jnp.zeros_like(root.logits)
    order = jnp.indices(survivors.shape)[0]
    for phase_index, phase_mask in enumerate(config.iterate_phases()):
        survivor_count = phase_mask.shape[1]
        if phase_index:
            trees = jax.tree.map(itemgetter((order[:survivor_count], roots)), trees)
        survivors = survivors[:survivor_count]
        visit_mask = phase_mask[..., None] & (root.logits[roots, survivors] > MASKED_LOGIT)
        trees, stats = _run_phase(step, config.is_parallel, trees, stats, visit_mask, noise)

        counts = counts.at[roots, survivors].set(trees.visit_count[..., 0])
        q_values = q_values.at[roots, survivors].set(trees.value[..., 0])
        value = (root.value + (counts * q_values).sum(-1)) / (1 + counts.sum(-1))
        sigma = jax.vmap(transform_completed_q_values)(root.logits, counts, q_values, value, stats)
        order = jax.lax.top_k((scores + sigma)[roots, survivors].T, len(survivors))[1].T
        survivors = survivors[order, roots]
    return SearchResult(survivors[0], jax.nn.softmax(root.logits + sigma), value, counts)
