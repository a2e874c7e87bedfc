"""Adapts an environment with the gymnax interface to Gymnasium's."""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tandem.envs.values import parse_flag, parse_reward
from tandem.errors import EnvError, require_extra
from tandem.ops.arrays import Array
from tandem.settings import reject_unknown_names

type PyTree = Any

_GYMNAX_ATTRIBUTES = "default_params", "reset", "step", "observation_space", "action_space"


def is_jax_env(value: object) -> bool:
    """Return whether `value` is an instance with the gymnax interface."""
    has_interface = all(hasattr(value, name) for name in _GYMNAX_ATTRIBUTES)
    return has_interface and not isinstance(value, type | gym.Env)


class JaxEnvState(NamedTuple):
    """Everything that the next step depends on. The field names are checkpoint keys."""

    key: Array
    state: PyTree
    observation: PyTree


class JaxStepResult(NamedTuple):
    """One transition. `final_observation` precedes any automatic reset."""

    final_observation: PyTree
    reward: Array
    terminated: Array
    truncated: Array


def sample_key(rng: np.random.Generator) -> np.ndarray:
    """Return a JAX random key, as uint32 of shape (2,)."""
    return rng.integers(2**32, size=2, dtype=np.uint32)


class JaxEnv(gym.Env):
    """Training compiles the pure `init_state` and `step_state`. Other callers use `reset`, `step`.

    Args:
        env: An instance with the interface of gymnax 1.1.
        **overrides: New values for fields of its `default_params`.
    """

    def __init__(self, env: Any, /, **overrides: object):
        with require_extra("gymnax"):
            from gymnax.environments.spaces import gymnax_space_to_gym_space
        self._jax = jax = import_module("jax")  # Workers of other environments do not import JAX.
        self.inner, self.params = env, env.default_params
        if overrides:
            names = [field.name for field in dataclasses.fields(self.params)]
            reject_unknown_names(overrides, names, "parameter of the environment")
            self.params = dataclasses.replace(self.params, **overrides)
        self.observation_space = gymnax_space_to_gym_space(env.observation_space(self.params))
        self.action_space = gymnax_space_to_gym_space(env.action_space(self.params))
        self._compiled_init = jax.jit(self.init_state)
        self._compiled_step = jax.jit(self.step_state)

    @property
    def time_limit(self) -> int | None:
        """The parameter `max_steps_in_episode`, if the environment has one."""
        limit = getattr(self.params, "max_steps_in_episode", None)
        return None if limit is None else np.asarray(limit).item()

    @cached_property
    def digest(self) -> str:
        """A hash of the traced program, which is equal only for equivalent environments."""
        key = np.zeros(2, np.uint32)
        action = np.zeros(self.action_space.shape or (), self.action_space.dtype)
        function = self._jax.jit(lambda key, action: self.step_state(self.init_state(key), action))
        program = function.lower(key, action).as_text()
        return hashlib.sha256(f"{program}{self.action_space}".encode()).hexdigest()

    def init_state(self, key: Array) -> JaxEnvState:
        """Return the start of an episode, for a `key` of shape (2,)."""
        with self._jax.enable_x64(False):
            key, reset_key = self._jax.random.split(key)
            observation, state = self.inner.reset(reset_key, self.params)
        return JaxEnvState(key, state, observation)

    def step_state(
        self, env_state: JaxEnvState, action: Array
    ) -> tuple[JaxEnvState, JaxStepResult]:
        """Apply `action`. If the episode ends, the returned state starts the next one."""
        with self._jax.enable_x64(False):
            key, step_key = self._jax.random.split(env_state.key)
            values = self.inner.step(step_key, env_state.state, action, self.params)
        if len(values) != 6:
            raise EnvError(
                f"step returned {len(values)} values. As in gymnax 1.0 and later, it must return "
                "six, with separate terminated and truncated flags."
            )
        observation, state, reward, terminated, truncated, info = values
        result = JaxStepResult(info["final_observation"], reward, terminated, truncated)
        return JaxEnvState(key, state, observation), result

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[PyTree, dict[str, object]]:
        super().reset(seed=seed)
        self._env_state = self._compiled_init(sample_key(self.np_random))
        return self._convert_to_numpy(self._env_state.observation), {}

    def step(self, action: object) -> tuple[PyTree, float, bool, bool, dict[str, object]]:
        self._env_state, result = self._compiled_step(self._env_state, action)
        observation, reward, terminated, truncated = self._convert_to_numpy(result)
        flags = parse_flag(terminated, "terminated"), parse_flag(truncated, "truncated")
        return observation, parse_reward(reward), *flags, {}

    def _convert_to_numpy(self, tree: PyTree) -> PyTree:
        return self._jax.tree.map(lambda leaf: np.array(leaf)[()], tree)


def create_gymnax_env(name: str, **overrides: object) -> JaxEnv:
    """Create gymnax's environment `name`, with `overrides` for its parameters."""
    return JaxEnv(import_module("gymnax").make(name)[0], **overrides)
