import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance

import tandem


class Hub(gym.Env):
    """Find the centre of a star."""

    observation_space = Graph(node_space=Box(0, 1, (1,)), edge_space=None)
    action_space = Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.centre, *leaves = self.np_random.permutation(self.np_random.integers(3, 11))
        links = np.array([(leaf, self.centre) for leaf in leaves])
        self.graph = GraphInstance(np.ones((len(leaves) + 1, 1), np.float32), None, links)
        return self.graph, {}

    def step(self, action):
        return self.graph, float(action == self.centre), True, False, {}


policy = tandem.train(tandem.A2C(graph_layers=1), Hub, steps=1_024).policy
star = GraphInstance(np.ones((50, 1)), None, np.array([(leaf, 49) for leaf in range(49)]))
assert policy(star) == 49
