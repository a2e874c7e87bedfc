"""Validate the results of a vector environment's members before Gymnasium casts them."""

from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from tandem.envs.values import ENDS_RETURN, InvalidValueError, parse_step_result
from tandem.envs.wrappers import get_local_members
from tandem.errors import EnvError


class _MemberProxy:
    def __init__(self, env: gym.Env):
        self._env = env
        self.problem: str | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._env, name)

    def step(self, action: object) -> tuple[object, ...]:
        try:
            result = _convert_step_result(self._env.step(action))
            _require_real_arrays(result[0])
        except InvalidValueError as error:
            self.problem = str(error)
            raise
        return result


class _PipeProxy:
    def __init__(self, pipe: Connection):
        self._pipe = pipe
        self.problem: str | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._pipe, name)

    def recv(self) -> tuple[object, bool]:
        result, is_success = self._pipe.recv()
        if not (is_success and isinstance(result, tuple) and len(result) == 5):
            return result, is_success
        try:
            converted = _convert_step_result(result)
            for name, index in ("terminated", 2), ("truncated", 3):
                # The member's process has already used the truth value to decide on a reset.
                if bool(result[index]) != converted[index]:
                    raise InvalidValueError(f"{name} is {result[index]!r}, which is not a boolean")
        except InvalidValueError as error:
            # Raising here would leave the other members' results in their pipes.
            self.problem, converted = str(error), (result[0], 0.0, False, False, {})
        return converted, is_success


class MemberValidator:
    """Intercepts the members of a `SyncVectorEnv` or the pipes of an `AsyncVectorEnv`.

    Args:
        envs: A vector environment. The results of other classes are validated by the caller alone.
        build_error: Makes an exception from a member's index and a description of the problem.
    """

    def __init__(self, envs: VectorEnv, build_error: Callable[[int, str], EnvError]):
        self._build_error, base = build_error, envs.unwrapped
        self._sources: list[object]
        self._proxies: list[_MemberProxy | _PipeProxy]
        if isinstance(base, AsyncVectorEnv):
            self._sources = base.parent_pipes  # type: ignore[assignment]
            self._proxies = list(map(_PipeProxy, base.parent_pipes))
        else:
            self._sources = members = get_local_members(envs)  # type: ignore[assignment]
            self._proxies = list(map(_MemberProxy, members))

    def call_step[A, R](self, step: Callable[[A], R], actions: A) -> R:
        """Return `step(actions)`. The caller's environment holds proxies only during the call."""
        originals, self._sources[:] = self._sources.copy(), self._proxies
        try:
            return step(actions)
        finally:
            for index, proxy in enumerate(self._proxies):
                if self._sources[index] is proxy:  # The pipe of a failed member becomes None.
                    self._sources[index] = originals[index]
            for index, proxy in enumerate(self._proxies):
                if problem := proxy.problem:
                    proxy.problem = None
                    raise self._build_error(index, problem) from None


def _convert_step_result(result: object) -> tuple[object, ...]:
    observation, reward, terminated, truncated, ends_return, info = parse_step_result(result)
    if isinstance(info, dict) and ENDS_RETURN in info:
        info = info | {ENDS_RETURN: ends_return}
    return observation, reward, terminated, truncated, info


def _require_real_arrays(observation: object) -> None:
    if isinstance(observation, np.ndarray):
        is_masked = type(observation) is not np.ndarray and np.ma.is_masked(observation)
        if is_masked or observation.dtype.kind not in "fiubO":
            raise InvalidValueError("observation is not an array of real numbers")
    elif isinstance(observation, Mapping | tuple):
        for part in observation.values() if isinstance(observation, Mapping) else observation:
            _require_real_arrays(part)
