"""The requests that a `SeparateBatchedEnv` sends to an environment, possibly in a worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol, cast

import gymnasium as gym
import numpy as np

from tandem.envs.isolation import IsolatedEnv, RandomState
from tandem.envs.shared_state import run_deferred_probes
from tandem.envs.values import (
    ENDS_RETURN,
    get_action_mask,
    get_ends_return,
    parse_flag,
    parse_reward,
    parse_step_result,
)

type Request[A, R] = Callable[[IsolatedEnv, A], R]
type StepResponse = tuple[object, object, float, bool, bool, RandomState | None]
"""(observation, mask, reward, terminated, done, the random state if done)."""


class EnvExecutor(Protocol):
    """Runs requests on a fixed number of environments."""

    def __len__(self) -> int: ...

    def execute_request[A, R](
        self, request: Request[A, R], arguments: Mapping[int, A]
    ) -> Iterator[R]:
        """Yield `request(envs[index], argument)` for each item. Exhaust the iterator."""


class LocalExecutor:
    """Runs requests in this process."""

    def __init__(self, envs: Sequence[gym.Env]):
        self._envs, self._isolated_envs = envs, list[IsolatedEnv]()

    def __len__(self) -> int:
        return len(self._envs)

    def execute_request[A, R](
        self, request: Request[A, R], arguments: Mapping[int, A]
    ) -> Iterator[R]:
        if not self._isolated_envs:
            for env in self._envs:
                run_deferred_probes(env)
            self._isolated_envs = list(map(IsolatedEnv, self._envs))
        envs = self._isolated_envs
        return (request(envs[index], argument) for index, argument in arguments.items())


def reset_env(env: IsolatedEnv, seed: int | None) -> tuple[object, object]:
    """Reset `env` with `seed`, and return the observation and the action mask."""
    observation, info = env.reset(seed=seed)
    return observation, get_action_mask(cast(gym.Env, env.env), info)


def step_env(env: IsolatedEnv, action: object) -> StepResponse:
    """Apply the decoded `action`, and validate the reward and the flags."""
    result = env.step(action)
    if type(result) is not tuple or len(result) != 5:
        parse_step_result(result)
    # The rest of `parse_step_result` is inlined, since its calls would slow a fast environment.
    observation, reward, terminated, truncated, info = result
    if terminated is not False or truncated is not False:
        terminated = parse_flag(terminated, "terminated")
        truncated = parse_flag(truncated, "truncated")
    reward = float(reward) if isinstance(reward, float) else parse_reward(reward)
    ends_return = (type(info) is not dict or ENDS_RETURN in info) and get_ends_return(info)
    done = terminated or truncated
    is_continuous = type(action) is np.ndarray and action.dtype.kind == "f"  # Skips the lookup.
    mask = None if terminated or is_continuous else get_action_mask(env.env, info)  # type: ignore[arg-type]
    random_state = env.get_random_state() if done else None
    return observation, mask, reward, terminated or ends_return, done, random_state
