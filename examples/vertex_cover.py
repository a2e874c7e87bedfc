"""Minimum weighted vertex cover on Barabási-Albert graphs.

tandem train ppo examples/vertex_cover.py:VertexCover --steps 15000 --out runs/cover
tandem eval runs/cover --env examples/vertex_cover.py:VertexCover --env-kwargs nodes=50,100
"""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance


def sample_edges(node_count: int, edges_per_node: int, rng: np.random.Generator) -> np.ndarray:
    """Grow a star by preferential attachment, and return its edges of shape `(edges, 2)`."""
    edges = [(leaf, 0) for leaf in range(1, edges_per_node + 1)]
    for node in range(edges_per_node + 1, node_count):
        degrees = np.bincount(np.ravel(edges))
        neighbours = rng.choice(node, edges_per_node, replace=False, p=degrees / degrees.sum())
        edges += [(node, neighbour) for neighbour in neighbours]
    return np.array(edges)


class VertexCover(gym.Env):
    """Select nodes until every edge is covered. Each node costs its weight.

    The observation has the uncovered edges, and the action mask allows their endpoints.
    """

    observation_space = Graph(node_space=Box(0, 1, (1,)), edge_space=Discrete(1))

    def __init__(self, nodes: tuple[int, int] = (15, 30), edges_per_node: int = 2):
        self.node_range, self.edges_per_node = nodes, edges_per_node
        self.action_space = Discrete(nodes[1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        node_count = self.np_random.integers(*self.node_range, endpoint=True)
        self.weights = self.np_random.uniform(0.1, 1, node_count).astype(np.float32)
        self.uncovered = sample_edges(node_count, self.edges_per_node, self.np_random)
        return self._build_graph(), {}

    def step(self, action):
        self.uncovered = self.uncovered[(self.uncovered != action).all(axis=1)]
        return self._build_graph(), -float(self.weights[action]), not len(self.uncovered), False, {}

    def action_masks(self):
        return self._count_degrees() > 0

    def select_greedy_action(self):
        """Return the node with the most uncovered edges per unit of weight."""
        return np.argmax(self._count_degrees() / self.weights)

    def _count_degrees(self):
        return np.bincount(self.uncovered.ravel(), minlength=len(self.weights))

    def _build_graph(self):
        edge_types = np.zeros(len(self.uncovered), np.int64)
        return GraphInstance(self.weights[:, None].copy(), edge_types, self.uncovered.copy())
