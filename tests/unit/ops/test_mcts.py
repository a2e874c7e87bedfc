"""The compiled search, against a direct recursive implementation of the algorithm."""

import math
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax
from support import parametrize_first_fast

from tandem.ops.distributions import MASKED_LOGIT
from tandem.ops.mcts import Node, SearchConfig, run_gumbel_search

GAMMA, STATE_SIZE = 0.9, 5


def make_fake_node(state, width, noise=None):
    """Return nodes with sampled actions and uniform logits, or without `noise` with indices."""
    xp = state.__array_namespace__()
    value, waves = 3 * xp.sin(state.sum(-1)), xp.sin(state[:, :1] * xp.arange(1, width + 1))
    if noise is None:
        return Node(state, value, 2 * waves, 0 * waves + xp.arange(width))
    return Node(state, value, 0 * waves, waves + noise)


def step_fake_model(width, state, action, noise):
    xp = state.__array_namespace__()
    state = xp.sin(1.7 * state[:, ::-1] + (1 + action[:, None]) * xp.arange(1, STATE_SIZE + 1))
    return state[:, 0], GAMMA * (state[:, 1] > -0.9), make_fake_node(state, width, noise)


@dataclass
class ReferenceNode:
    node: Node
    reward: float = 0.0
    discount: float = GAMMA
    children: dict = field(default_factory=dict)

    def __post_init__(self):
        self.returns, self.logits = [self.node.value[0]], self.node.logits[0]

    def count_visits(self):
        children = (self.children.get(action) for action in range(len(self.logits)))
        return np.array([len(child.returns) if child else 0 for child in children])

    def compute_sigma(self, observed):
        value, count = np.mean(self.returns), len(self.returns)
        visited = {
            action: child.reward + child.discount * np.mean(child.returns)
            for action, child in self.children.items()
        }
        if visited:
            mean_q = np.average([*visited.values()], weights=softmax(self.logits)[[*visited]])
            value = (value + count * mean_q) / (1 + count)
        q = np.array([visited.get(action, value) for action in range(len(self.logits))])
        if observed and max(observed) > min(observed):
            q = (q - min(observed)) / max(max(observed) - min(observed), 0.01)
        return (50 + self.count_visits().max()) * 0.1 * q.clip(0, 1)

    def run_simulation(self, step, noise, snapshot, observed, action=None):
        if action is None:
            improved = softmax(self.logits + self.compute_sigma(snapshot))
            action = np.argmax(improved - self.count_visits() / (1 + len(self.returns)))
        if action in self.children:
            child_return = self.children[action].run_simulation(step, noise, snapshot, observed)
        else:
            reward, discount, node = step(self.node.state, self.node.actions[:, action], noise)
            self.children[action] = ReferenceNode(node, reward[0], discount[0])
            observed.append(child_return := reward[0] + discount[0] * node.value[0])
        self.returns.append(child_return)
        observed.append(self.reward + self.discount * child_return)
        return observed[-1]


def run_reference_search(node, step, config, gumbel, noise):
    root, observed, simulations, candidates = (
        ReferenceNode(node),
        [],
        config.simulations,
        config.candidates,
    )
    survivors, remaining = (
        np.argsort(-root.logits - gumbel, kind="stable")[:candidates],
        simulations,
    )
    while remaining:
        survivor_count = len(survivors)
        visit_count = (
            remaining
            if survivor_count <= 2
            else min(
                remaining,
                survivor_count
                * max(1, math.floor(simulations / (survivor_count * math.log2(candidates)))),
            )
        )
        for visit_index in range(visit_count):
            if visit_index % survivor_count == 0 or not config.is_parallel:
                snapshot = list(observed)
            if root.logits[action := survivors[visit_index % survivor_count]] > MASKED_LOGIT:
                step_noise = None if noise is None else noise[None, root.count_visits()[action]]
                root.run_simulation(step, step_noise, snapshot, observed, action)
        scores = (root.logits + gumbel + root.compute_sigma(observed))[survivors]
        survivors, remaining = (
            survivors[np.argsort(-scores, kind="stable")][: max(2, survivor_count // 2)],
            remaining - visit_count,
        )
    return (
        survivors[0],
        softmax(root.logits + root.compute_sigma(observed)),
        np.mean(root.returns),
        root.count_visits(),
    )


@parametrize_first_fast(
    "config,width",
    (SearchConfig(17, 4, 6), 6),
    (SearchConfig(16, 4, 6, is_parallel=False), 6),
    (SearchConfig(32, 16, 2, is_parallel=False), 16),
    (SearchConfig(32, 16, 2), 16),
    (SearchConfig(16, 8, 18), 18),
    (SearchConfig(50, 3, 3), 3),
    (SearchConfig(5, 5, 7), 7),
    (SearchConfig(4, 1, 1), 1),
)
def test_search_matches_recursive_reference(config, width, full_precision):
    assert_matches_reference(config, width)


def test_sequential_search_of_sampled_actions_matches_reference(full_precision):
    assert_matches_reference(SearchConfig(12, 4, 2, is_parallel=False), 4)


def assert_matches_reference(config, width):
    rng, is_sampled = np.random.default_rng(0), config.branches != width
    states, gumbel = (
        rng.normal(size=(30, STATE_SIZE)),
        rng.gumbel(size=(30, width)) * (not is_sampled),
    )
    noise = rng.normal(size=(30, config.iteration_count, 2)) if is_sampled else None
    root = make_fake_node(states, width, rng.normal(size=(30, width)) if is_sampled else None)
    if not is_sampled:
        root.logits[:10, 1:][rng.random((10, width - 1)) < 0.7] = MASKED_LOGIT
    step = partial(step_fake_model, config.branches)
    result = jax.jit(
        lambda *inputs: run_gumbel_search(inputs[0], step, config, GAMMA, *inputs[1:])
    )(root, gumbel, noise)
    for row in range(30):
        single_root = Node(*(column[row : row + 1] for column in root))
        expected = run_reference_search(
            single_root, step, config, gumbel[row], noise[row] if is_sampled else None
        )
        for actual_field, expected_field in zip(result, expected, strict=True):
            assert np.asarray(actual_field)[row] == pytest.approx(expected_field, abs=1e-9)
    assert (np.asarray(result.visit_counts).sum(-1)[10:] == config.simulations).all()
    assert not np.asarray(result.visit_counts + result.policy)[root.logits == MASKED_LOGIT].any()


@pytest.mark.parametrize(
    ("simulations", "candidates", "expected"),
    [
        (32, 16, [(16, 1), (8, 1), (4, 2)]),
        (16, 8, [(8, 1), (4, 1), (2, 2)]),
        (16, 4, [(4, 2), (2, 4)]),
        (4, 2, [(2, 2)]),
    ],
)
def test_halving_phases_match_the_published_schedule(simulations, candidates, expected):
    assert [
        visit_mask.shape[::-1]
        for visit_mask in SearchConfig(simulations, candidates, 2).iterate_phases()
    ] == expected


def test_search_with_exact_model_improves_on_prior():
    """A chain rewards the third consecutive right move with 1, and stopping at once with 0.2."""

    def make_node(position):
        logits = jnp.tile(jnp.array([0.5, 0.0]), (len(position), 1))  # The prior favours stopping.
        return Node(position, 0.0 * position, logits, 0 * logits + jnp.arange(2))

    def step_chain(position, action, _):
        reward = jnp.where(action == 0, 0.2 * (position == 0), position == 2)
        return reward, GAMMA * ((action == 1) & (position < 2)), make_node(position + action)

    positions = jnp.arange(3.0)
    result = jax.jit(
        lambda root: run_gumbel_search(root, step_chain, SearchConfig(32, 2, 2), GAMMA)
    )(make_node(positions))
    assert make_node(positions).logits.argmax(-1).tolist() == [0, 0, 0]
    assert result.best_index.tolist() == [1, 1, 1]
    assert (result.policy[:, 1] > 0.7).all()  # The prior gives it 0.38.
