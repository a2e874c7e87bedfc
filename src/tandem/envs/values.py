"""Validate the rewards, flags and masks that an environment returns, without lossy casts."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from tandem.errors import EnvError
from tandem.spaces.observation_mask import MASK_KEY

MASK_METHOD = "action_masks"
ENDS_RETURN = "ends_return"
"""An `info` flag: learning treats the step as terminal, and the episode continues."""


class InvalidValueError(EnvError):
    """The message is a clause, to which a `BatchedEnv` adds the environment index and step."""


class ParsedStep(NamedTuple):
    """The validated result of `gymnasium.Env.step`."""

    observation: object
    reward: float
    terminated: bool
    truncated: bool
    ends_return: bool
    info: object


def parse_step_result(result: object) -> ParsedStep:
    """Validate the result of `gymnasium.Env.step`, except for its observation.

    Raises:
        InvalidValueError: If converting the reward or a flag would change its value.
    """
    if not (isinstance(result, tuple) and len(result) == 5):
        raise InvalidValueError(
            "step did not return (observation, reward, terminated, truncated, info)"
        )
    observation, reward, terminated, truncated, info = result
    flags = parse_flag(terminated, "terminated"), parse_flag(truncated, "truncated")
    return ParsedStep(observation, parse_reward(reward), *flags, get_ends_return(info), info)


def _extract_scalar(value: object) -> float | None:
    """Return the only real number in a scalar, array or sequence, or None if there is not one."""
    if isinstance(value, (list, tuple)):
        return _extract_scalar(value[0]) if len(value) == 1 else None
    if isinstance(value, (int, Real, Decimal, np.bool_)):
        try:
            return float(value)
        except OverflowError:
            return None
    if not hasattr(value, "__array__") or np.ma.is_masked(value):
        return None
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind in "mM" or array.item() is value:
        return None
    return _extract_scalar(array.item())


def parse_flag(value: object, name: str) -> bool:
    """Convert a boolean, 0 or 1, or an array or sequence of one such element.

    Args:
        value: What the environment returned.
        name: The flag's name, for the error message.
    """
    if value is False or value is True:
        return value
    if type(value) is np.bool_:
        return bool(value)
    if (number := _extract_scalar(value)) not in (0, 1):
        raise InvalidValueError(f"{name} is {value!r}, which is not a single True or False")
    return number == 1


def parse_reward(value: object) -> float:
    """Convert a real number, or an array or sequence of one. The result may be non-finite."""
    if isinstance(value, (float, np.float32)):
        return float(value)
    if (number := _extract_scalar(value)) is None:
        raise InvalidValueError(f"the reward is {value!r}, which is not one real number")
    return number


def get_ends_return(info: object) -> bool:
    """Return the validated `ENDS_RETURN` flag of `info`, which defaults to False."""
    value = info.get(ENDS_RETURN) if isinstance(info, (dict, Mapping)) else None
    return value is not None and parse_flag(value, f"info[{ENDS_RETURN!r}]")


def get_action_mask(env: gym.Env, info: object) -> object:
    """Return the mask from `info` or from `env.action_masks`, or None if there is none."""
    if isinstance(info, dict) and MASK_KEY in info:
        mask = info[MASK_KEY]
    elif (method := _find_mask_method(env)) is None:
        return None
    else:
        mask = method() if callable(method) else method
    return None if isinstance(env.action_space, gym.spaces.Box) else mask


def _find_mask_method(env: gym.Env) -> object:
    """Several times faster than `get_wrapper_attr` in the usual case, where there is no method."""
    while (method := getattr(env, MASK_METHOD, None)) is None and isinstance(env, gym.Wrapper):
        env = env.env
    return method
