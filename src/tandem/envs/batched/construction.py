"""Build the `BatchedEnv` that suits an environment."""

import math
from typing import cast

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv, VectorEnv

from tandem.envs.adapters.jax_env import JaxEnv
from tandem.envs.batched.base import BatchedEnv
from tandem.envs.batched.executor import EnvExecutor, LocalExecutor
from tandem.envs.batched.separate import SeparateBatchedEnv
from tandem.envs.batched.vector import VectorBatchedEnv
from tandem.envs.batched.workers import WorkerExecutor
from tandem.envs.factory import EnvFactory
from tandem.envs.shared_state import reject_shared_state
from tandem.envs.time_limits import get_time_limit
from tandem.envs.wrappers import AnyEnv, get_local_members
from tandem.errors import EnvError, SettingError
from tandem.spaces.construction import build_spaces
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.observation_mask import validate_observation_mask


def get_env_spaces(env: AnyEnv) -> tuple[gym.Space, gym.Space]:
    """Return the observation and action spaces of `env`, or of one member of a vector."""
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    names = f"{prefix}observation_space", f"{prefix}action_space"
    for name in names:
        if not isinstance(getattr(env, name, None), gym.Space):
            raise EnvError(f"{env} has no {name}. Set it to a Gymnasium space in __init__.")
    return getattr(env, names[0]), getattr(env, names[1])


def choose_env_count(factory: EnvFactory, preferred_count: int) -> int:
    """Return the number of instances passed, or `preferred_count` rounded up to divide evenly."""
    if isinstance(factory.primary_env, VectorEnv):
        return factory.primary_env.num_envs
    if not factory.can_create_copies:
        return 1
    worker_count = max(factory.workers, 1)
    return math.ceil(preferred_count / worker_count) * worker_count


def build_training_envs(factory: EnvFactory, spaces: Spaces, env_count: int) -> BatchedEnv:
    """Return a batch of `env_count` environments, which includes `factory.primary_env` if local."""
    env = factory.primary_env
    validate_observation_mask(spaces.fields, spaces.actions)
    if isinstance(env, JaxEnv):
        if factory.workers:
            raise SettingError(
                f"workers={factory.workers}, but a JAX environment is compiled and needs no "
                "workers. Set workers to 0."
            )
        return _build_compiled_envs(factory.name, spaces, env, env_count)
    executor: EnvExecutor
    if factory.workers:
        if isinstance(env, VectorEnv) or not factory.can_create_copies:
            raise SettingError(
                "Workers create their own environments. Pass an id, or a function that creates a "
                "single environment, or set workers to 0."
            )
        if env_count < factory.workers:
            raise SettingError(
                f"envs={env_count} must be at least workers={factory.workers}. Increase envs."
            )
        executor = WorkerExecutor(factory, env_count)
    elif isinstance(env, VectorEnv):
        if env_count != env.num_envs:
            raise SettingError(
                f"envs is {env_count}, and the vector environment has {env.num_envs}. "
                'Set envs to that number, or to "auto".'
            )
        return wrap_batched_env(factory.name, spaces, env)
    else:
        copies = [cast(gym.Env, factory.create_env()) for _ in range(env_count - 1)]
        executor = LocalExecutor([env, *copies])
    return SeparateBatchedEnv(factory.name, spaces, executor, get_time_limit(env))


def build_evaluation_envs(
    name: str, factory: EnvFactory, spaces: Spaces, max_env_count: int
) -> BatchedEnv:
    """Return one new copy, or up to `max_env_count` if they step in parallel."""
    env = factory.primary_env
    if isinstance(env, JaxEnv):
        return _build_compiled_envs(name, spaces, env, max_env_count)
    if factory.workers:
        executor = WorkerExecutor(factory, min(factory.workers, max_env_count))
        return SeparateBatchedEnv(name, spaces, executor, get_time_limit(env))
    return wrap_batched_env(name, spaces, factory.create_env())


def _build_compiled_envs(name: str, spaces: Spaces, env: JaxEnv, env_count: int) -> BatchedEnv:
    from tandem.envs.batched.compiled import CompiledBatchedEnv  # It imports JAX.

    return CompiledBatchedEnv(name, spaces, env, env_count)


def wrap_batched_env(name: str, spaces: Spaces, env: AnyEnv) -> BatchedEnv:
    """Return a batch of the single or vector environment `env`, which must match `spaces`."""
    spaces = spaces.match_spaces(build_spaces(*get_env_spaces(env), spaces.dtype))
    if not isinstance(env, VectorEnv):
        return SeparateBatchedEnv(name, spaces, LocalExecutor([env]), get_time_limit(env))
    members = get_local_members(env)
    for index, member in enumerate(members):
        reject_shared_state(members[:index], member)
    if type(env) is SyncVectorEnv:  # Its members can be stepped, and so replayed, individually.
        return SeparateBatchedEnv(name, spaces, LocalExecutor(members), get_time_limit(env))
    return VectorBatchedEnv(name, spaces, env)
