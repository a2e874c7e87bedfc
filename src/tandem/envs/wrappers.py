"""Traverse wrapper stacks, and reject the wrappers that a policy file cannot reproduce."""

from collections.abc import Iterator

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from gymnasium.wrappers.utils import RunningMeanStd

from tandem.errors import EnvError

type AnyEnv = gym.Env | VectorEnv

WRAPPERS_ADDED_BY_MAKE = OrderEnforcing, PassiveEnvChecker, TimeLimit


def iterate_layers(env: AnyEnv) -> Iterator[AnyEnv]:
    """Yield the wrappers of `env`, outermost first, and then the base environment."""
    while isinstance(env, gym.Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env


def get_local_members(env: AnyEnv) -> list[gym.Env]:
    """Return the members of a vector environment that run in this process."""
    return env.unwrapped.envs if isinstance(env.unwrapped, SyncVectorEnv) else []


def iterate_all_layers(env: AnyEnv) -> Iterator[AnyEnv]:
    """Yield the layers of `env`, followed by those of its members in this process."""
    for each in env, *get_local_members(env):
        yield from iterate_layers(each)


def get_remote_attributes(env: AnyEnv, name: str) -> tuple[object, ...]:
    """Return attribute `name` of each `AsyncVectorEnv` member, or () unless all members have it."""
    base = env.unwrapped
    if isinstance(base, AsyncVectorEnv) and all(base.call("has_wrapper_attr", name)):
        return base.get_attr(name)
    return ()


def is_suite_wrapper(layer: object) -> bool:
    """Return whether tandem added this wrapper, so that its name must not be recorded."""
    return isinstance(layer, gym.Wrapper) and type(layer).__module__ == "tandem.envs.suites"


def reject_running_statistics(env: AnyEnv) -> None:
    """Raise `EnvError` if a wrapper of `env` or of its members updates running statistics.

    A wrapper whose `update_running_mean` is False is a fixed transform, and is accepted.
    """
    names = [
        type(layer).__name__
        for layer in iterate_all_layers(env)
        if any(isinstance(value, RunningMeanStd) for value in vars(layer).values())
        and getattr(layer, "update_running_mean", True)
    ]
    if isinstance(base := env.unwrapped, AsyncVectorEnv):
        is_frozen = (flags := get_remote_attributes(env, "update_running_mean")) and not any(flags)
        names += [
            name
            for attribute, name in (
                ("obs_rms", "NormalizeObservation"),
                ("return_rms", "NormalizeReward"),
            )
            if any(base.call("has_wrapper_attr", attribute)) and not is_frozen
        ]
    if names:
        raise EnvError(
            f"{names[0]} keeps running statistics, which differ between environment copies and "
            "are not saved with the policy, so scores and the saved policy would be wrong. "
            "Remove the wrapper: tandem normalises observations and rewards itself."
        )
