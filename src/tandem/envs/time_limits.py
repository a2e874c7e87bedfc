"""Find the maximum episode length of an environment."""

import math
from collections.abc import Iterable
from numbers import Real

from gymnasium.wrappers import TimeLimit

from tandem.envs.adapters.jax_env import JaxEnv
from tandem.envs.wrappers import AnyEnv, get_local_members, get_remote_attributes, iterate_layers

DEFAULT_MAX_EPISODE_STEPS = 10_000
"""Evaluation cuts an episode here unless the environment declares a larger limit."""

_LIMIT_NAMES = "_max_episode_steps", "max_episode_steps"
_AMBIGUOUS_LIMIT_NAMES = (
    "max_steps",
    "max_episode_length",
    "episode_length",
    "horizon",
    "time_limit",
)
"""These may have another unit or meaning, so they only ever raise the default."""


def get_time_limit(env: AnyEnv) -> int | None:
    """Return an upper bound on the number of steps in an episode, or None if none is declared.

    The outermost `TimeLimit` is used if there is one. Otherwise the result is the largest limit
    that any layer or member declares. Inner limits may count repeated actions or emulator frames,
    so episodes can be shorter than the result.
    """
    for layer in iterate_layers(env):
        if isinstance(layer, TimeLimit):
            return _get_largest_limit([layer._max_episode_steps])
    base = env.unwrapped
    limits = [*_read_limits(env, _LIMIT_NAMES), *map(get_time_limit, get_local_members(env))]
    limits.append(base.spec and base.spec.max_episode_steps)
    limits.append(isinstance(base, JaxEnv) and base.time_limit)
    limits.append(getattr(getattr(base, "_env", None), "_step_limit", None))  # dm_control
    if get_setting := getattr(getattr(base, "ale", None), "getInt", None):
        limits.append(get_setting("max_num_frames_per_episode"))
    ambiguous_limit = _get_largest_limit(_read_limits(env, _AMBIGUOUS_LIMIT_NAMES)) or 0
    limits.append(ambiguous_limit > DEFAULT_MAX_EPISODE_STEPS and ambiguous_limit)
    return _get_largest_limit(limits)


def _read_limits(env: AnyEnv, names: Iterable[str]) -> list[object]:
    spec, values = env.unwrapped.spec, list[object]()
    for name in names:
        values += [getattr(layer, name, None) for layer in iterate_layers(env)]
        values += [spec and spec.kwargs.get(name), *get_remote_attributes(env, name)]
    return values


def _get_largest_limit(values: Iterable[object]) -> int | None:
    limits = [float(x) for x in values if isinstance(x, Real) and 0 < float(x) < math.inf]
    return math.ceil(max(limits)) if limits else None
