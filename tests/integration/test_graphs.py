"""Graph observations, where the action picks a node."""

import runpy
from functools import partial

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import VERTEX_COVER_FILE, make_small_algorithm, open_trainer, train_quietly

import tandem
from tandem import PPO
from tandem.nn.compiled import count_cached_programs, release_stale_programs

VertexCover = runpy.run_path(str(VERTEX_COVER_FILE))["VertexCover"]


def sample_graph(rng, nodes, edges):
    links = rng.integers(nodes, size=(edges, 2))
    return GraphInstance(rng.random((nodes, 2), np.float32), rng.integers(2, size=edges), links)


class MarkedEdgeEnv(gym.Env):
    """Rewards the target node of the only edge of type 1."""

    observation_space = Graph(Box(0, 1, (2,)), Discrete(2))

    def __init__(self, max_nodes=12):
        self.action_space = Discrete(max_nodes, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        nodes = self.np_random.integers(3, self.action_space.n + 1)
        self.graph = sample_graph(self.np_random, nodes, nodes)
        self.graph.edges[:] = np.arange(nodes) == 0
        return self.graph, {}

    def step(self, action):
        assert 0 <= action - 10 < len(self.graph.nodes)
        return self.graph, float(action - 10 == self.graph.edge_links[0, 1]), True, False, {}


@pytest.fixture(scope="module")
def trained_networks():
    algorithm = PPO(
        graph_layers=1,
        graph_size=16,
        actor_layers=(16,),
        critic_layers=(16,),
        envs=4,
        rollout_steps=128,
        batch_size=64,
        passes=4,
        actor_rate_factor=3,
    )
    with open_trainer(1536, algorithm, MarkedEdgeEnv) as trainer:
        return trainer.get_policy(), trainer.learner.state.critics.critic


@pytest.mark.slow
def test_policy_generalises_to_larger_graphs(trained_networks):
    policy = train_quietly(MarkedEdgeEnv, 4, make_small_algorithm(PPO, envs=4)).policy
    assert tandem.evaluate(policy, partial(MarkedEdgeEnv, 60), 40).mean < 0.3
    assert tandem.evaluate(trained_networks[0], partial(MarkedEdgeEnv, 60), 40).mean > 0.6


@given(st.integers(1, 40), st.integers(0, 70), st.integers(0, 2**30))
def test_outputs_are_independent_of_batch_padding_and_node_order(
    trained_networks, nodes, edges, seed
):
    (policy, critic), rng = trained_networks, np.random.default_rng(seed)
    graph, order = sample_graph(rng, nodes, edges), rng.permutation(nodes)
    shuffled = graph._replace(
        nodes=graph.nodes[order], edge_links=order.argsort()[graph.edge_links]
    )

    def compute_outputs(*graphs):
        batch = policy.normaliser(policy.spaces.collate_rows(policy.spaces.encode(graphs)))
        batch.nodes[~batch.is_node], batch.edges[~batch.is_edge] = np.nan, np.nan
        value = jax.tree.map(np.asarray, critic)(batch)[-1]
        return policy.actor.get_distribution(batch).compute_probabilities()[-1, 0, :nodes], value

    (probabilities, value), close = (
        compute_outputs(graph),
        partial(assert_allclose, rtol=1e-3, atol=1e-5),
    )
    assert probabilities.sum() == pytest.approx(1)
    for others, expected in (
        ((sample_graph(rng, 70, 200), graph), probabilities),
        ((shuffled,), probabilities[order]),
    ):
        close(compute_outputs(*others)[0], expected)
        close(compute_outputs(*others)[1], value)


def test_policy_accepts_single_and_batched_graphs_with_masks(trained_networks):
    trained_networks[0].save("policy.safetensors")
    policy, rng = tandem.load("policy.safetensors"), np.random.default_rng(0)
    small, large = sample_graph(rng, 3, 0), sample_graph(rng, 100, 300)
    assert policy([small, large]).tolist() == [
        trained_networks[0](small),
        trained_networks[0](large),
    ]
    assert policy([small, large], mask=[[0, 1, 0, 1], np.arange(100) == 99]).tolist() == [11, 109]
    bare = GraphInstance(small.nodes, None, None)
    assert {int(policy(bare, [1, 0, 1], sample=True)) for _ in range(99)} <= {10, 12}
    probabilities = np.exp(policy.score([small] * 5, [10, 11, 12, 13, 99]).log_prob)
    assert (probabilities[:3].sum(), *probabilities[3:]) == (pytest.approx(1), 0, 0)


@pytest.mark.parametrize(
    ("change", "mask", "message"),
    [
        ({"edge_links": np.array([[0, 3]])}, None, "a node outside the 3"),
        ({"edge_links": np.array([[0, 1], [1, 2]])}, None, "not 1 pairs"),
        ({"edge_links": np.array([[0.5, 1]])}, None, "pairs of integers"),
        ({"nodes": np.full((3, 2), np.nan)}, None, r"\['nodes'\]\[0, 0\] is nan"),
        ({"nodes": np.zeros((3, 5))}, None, r"has shape \(3, 5\)"),
        ({"edges": np.array([7])}, None, "outside its space"),
        ({}, [0, 0, 0, 1], "allows no action"),
        ({}, [1, 1], "not 3 flags"),
    ],
)
def test_invalid_graph_is_rejected(trained_networks, change, mask, message):
    graph = sample_graph(np.random.default_rng(0), 3, 1)._replace(**change)
    with pytest.raises(tandem.EnvError, match=message):
        trained_networks[0](graph, mask)


@pytest.mark.parametrize(
    ("algorithm", "changes", "message"),
    [
        (tandem.SAC(), {}, "sac cannot work with Graph observations. Use one of: reinforce"),
        (PPO(history=2), {}, "history=2 cannot be used"),
        (PPO(), {"action_space": Box(0, 1)}, "Make it Discrete"),
        (PPO(), {"action_space": Discrete(5)}, r"nodes, and the action space is Discrete\(5\)"),
    ],
)
def test_unsupported_graph_configuration_is_rejected(algorithm, changes, message):
    env = VertexCover()
    vars(env).update(changes)
    with pytest.raises(tandem.Error, match=message):
        train_quietly(env, algorithm=algorithm)


def test_run_compiles_few_shapes():
    release_stale_programs()
    before = count_cached_programs()
    algorithm = make_small_algorithm(tandem.A2C, rollout_steps=8, graph_layers=0, graph_size=4)
    train_quietly(VectorWrapper(SyncVectorEnv([partial(MarkedEdgeEnv, 32)] * 2)), 400, algorithm)
    assert count_cached_programs() - before <= 3 * 2


@pytest.mark.slow
def test_custom_networks_work_on_graphs():
    class Neighbours(eqx.Module):
        layer: eqx.nn.Linear

        def __call__(self, graph):
            state = jax.vmap(self.layer)(graph.nodes)
            senders, receivers = graph.links.T
            return state.at[receivers].add(state[senders] * graph.is_edge[:, None])

    networks = tandem.Networks(
        encoder=lambda graph, key: Neighbours(eqx.nn.Linear(graph.nodes.shape[1], 5, key=key)),
        actor=lambda inputs, outputs, key: eqx.nn.Linear(inputs, outputs, key=key),
    )
    run = train_quietly(
        MarkedEdgeEnv, 64, make_small_algorithm(tandem.Reinforce), networks=networks, out="run"
    )
    pooled = tandem.Networks(encoder=lambda *_: lambda graph: graph.nodes.mean(0).repeat(16))
    with pytest.raises(tandem.SettingError, match="a row for each node"):
        train_quietly(MarkedEdgeEnv, algorithm=PPO(), networks=pooled)
    graph = sample_graph(np.random.default_rng(0), 30, 50)
    assert tandem.load("run", networks=networks).score(graph, 15) == run.policy.score(graph, 15)


def test_example_reward_is_weight_of_cover():
    env = VertexCover(nodes=(20, 20))
    graph, _ = env.reset(seed=0)
    taken, total_cost, done = [], 0, False
    while not done:
        taken.append(env.select_greedy_action())
        _, reward, done, *_ = env.step(taken[-1])
        total_cost -= reward
    assert len(graph.edge_links) == 2 + 17 * 2
    assert np.isin(graph.edge_links, taken).any(axis=1).all()
    assert total_cost == pytest.approx(graph.nodes[taken].sum())
