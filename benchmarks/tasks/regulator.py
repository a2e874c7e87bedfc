"""Random linear-quadratic regulators (LQR), for which the optimal controller is known."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np
from scipy import linalg

ACTION_COST = 0.1
DAMPING = 0.02


class Regulator(gym.Env):
    """A marginally stable linear plant with the cost `|state|^2 + ACTION_COST * |action|^2`.

    Args:
        plant_seed: Selects the plant's matrices.
        state_size: Dimension of the state, which is the observation.
        action_size: Dimension of the action.
        time_step: Discretisation interval of the continuous-time plant.
        action_limit: Bound on the magnitude of each action component.
    """

    def __init__(
        self,
        plant_seed: int = 0,
        state_size: int = 4,
        action_size: int = 2,
        time_step: float = 0.1,
        action_limit: float = 10.0,
    ) -> None:
        rng = np.random.default_rng(plant_seed)
        random_matrix = rng.normal(size=(state_size, state_size))
        generator = (random_matrix - random_matrix.T) / 2 - DAMPING * np.eye(state_size)
        self.state_matrix = linalg.expm(time_step * generator)
        self.input_matrix = time_step * rng.normal(size=(state_size, action_size))
        self.action_limit = action_limit
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (state_size,), np.float64)
        self.action_space = gym.spaces.Box(-action_limit, action_limit, (action_size,), np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, len(self.state_matrix))
        return self.state.copy(), {}

    def step(self, action: np.ndarray) -> tuple:
        reward = -float(self.state @ self.state + ACTION_COST * (action @ action))
        self.state = self.state_matrix @ self.state + self.input_matrix @ action
        return self.state.copy(), reward, False, False, {}

    def build_lqr_controller(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the Riccati solution, clipped to `action_limit`. Unclipped, it is optimal."""
        a, b = self.state_matrix, self.input_matrix
        q, r = np.eye(len(a)), ACTION_COST * np.eye(b.shape[1])
        cost_to_go = linalg.solve_discrete_are(a, b, q, r)
        gain = np.linalg.solve(r + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a)
        return lambda state: np.clip(-gain @ state, -self.action_limit, self.action_limit)
