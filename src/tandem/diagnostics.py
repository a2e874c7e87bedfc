"""`check`: an environment's interface errors, its speed, and the algorithms that support it."""

import re
import time
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import (
    check_env,
    check_reset_return_type,
    check_reset_seed_determinism,
)

from tandem import algorithms
from tandem.envs.batched.construction import get_env_spaces, wrap_batched_env
from tandem.envs.factory import EnvFactory, EnvLike
from tandem.envs.generators import preserve_global_generators
from tandem.envs.shared_state import reject_interference
from tandem.envs.time_limits import DEFAULT_MAX_EPISODE_STEPS
from tandem.envs.values import get_action_mask
from tandem.envs.wrappers import reject_running_statistics
from tandem.errors import EnvError
from tandem.settings import Positive, validate_value
from tandem.spaces.construction import build_spaces
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.observation_mask import validate_observation_mask
from tandem.spaces.observations import Field

MAX_SPEED_FOR_WORKERS = 1_000
"""In steps per second. For a faster environment, messaging costs more than workers gain."""
ENV_SEED = 0
ACTION_SEED = ENV_SEED, 1
"""Differs from `ENV_SEED`, so that the actions are independent of the environment's noise."""

# Gymnasium's warnings that do not apply, since tandem rescales and normalises.
_IRRELEVANT_WARNING = re.compile(
    "different from the unwrapped|symmetric and normalized|observation space m..imum value is"
    "|is an image but|unconventional shape|bounds are not in"
)


@dataclass
class EnvCheckResult:
    """The result of `check`."""

    name: str
    observation_space: gym.Space
    action_space: gym.Space
    problems: list[str] = field(default_factory=list)
    """What prevents training or breaks Gymnasium's interface."""
    notes: list[str] = field(default_factory=list)
    steps_per_second: float | None = None
    episode_length: float | None = None
    """The mean under random actions, if any episode ended."""
    algorithms: list[str] = field(default_factory=list)


def check(
    env: EnvLike, env_kwargs: Mapping[str, object] | None = None, seconds: float = 2.0
) -> EnvCheckResult:
    """Run Gymnasium's checker and tandem's own. This sends random actions to the environment.

    Args:
        env: A Gymnasium id, an instance, a vector environment, or a function that creates one.
        env_kwargs: Keyword arguments for creating `env`.
        seconds: The maximum duration of the random rollout.
    """
    seconds = validate_value("seconds", seconds, Positive)
    with (
        warnings.catch_warnings(record=True) as caught_warnings,
        EnvFactory(env, env_kwargs, validate_wrappers=False) as factory,
    ):
        warnings.simplefilter("always")
        instance = factory.primary_env
        result = EnvCheckResult(factory.name, *get_env_spaces(instance))
        try:
            reject_running_statistics(instance)
            spaces = _run_random_rollout(factory, result, seconds)
            if isinstance(instance, gym.Env):
                with preserve_global_generators():
                    _run_gymnasium_checker(instance, spaces)
                if factory.can_create_copies:
                    reject_interference(instance, cast(gym.Env, factory.create_env()))
        except (EnvError, AssertionError, gym.error.Error) as error:
            result.problems.append(" ".join(str(error).split()) or repr(error))
    messages = (re.sub(r"\x1b\[\d+m|WARN: ", "", str(each.message)) for each in caught_warnings)
    result.notes += [x for x in dict.fromkeys(messages) if not _IRRELEVANT_WARNING.search(x)]
    return result


def _run_gymnasium_checker(env: gym.Env, spaces: Spaces) -> None:
    if (
        isinstance(env.observation_space, gym.spaces.Graph)
        or spaces.has_observation_mask
        or get_action_mask(env, env.reset(seed=ENV_SEED)[1]) is not None
    ):  # The complete checker would take masked actions.
        check_reset_return_type(env)
        check_reset_seed_determinism(env)
    else:
        check_env(env, skip_render_check=True, skip_close_check=True)


def _run_random_rollout(factory: EnvFactory, result: EnvCheckResult, seconds: float) -> Spaces:
    """Step the environment as training would, and add the measurements to `result`."""
    env_spaces = result.observation_space, result.action_space
    spaces = build_spaces(*env_spaces, "float32")
    validate_observation_mask(spaces.fields, spaces.actions)
    result.algorithms = algorithms.list_supporting_algorithms(*env_spaces)
    envs = wrap_batched_env(factory.name, spaces, factory.primary_env)
    envs.reset(ENV_SEED)
    rng, noise_shape = np.random.default_rng(ACTION_SEED), (envs.env_count, spaces.actions.size)
    step_count = last_done_step = 0
    outcomes: set[tuple[float, bool]] = set()
    violations = list(_find_bound_violations(spaces, envs.get_observations()))
    step_seconds, deadline = 0.0, time.monotonic() + seconds
    while not step_count or (
        step_count < DEFAULT_MAX_EPISODE_STEPS and time.monotonic() < deadline
    ):
        noise = rng.uniform(-1, 1, noise_shape)
        actions = spaces.sample_random_actions(envs.get_observations(), noise)
        start_time = time.perf_counter()
        step = envs.step(actions)
        step_seconds += time.perf_counter() - start_time
        step_count += len(step.reward)
        violations = violations or list(_find_bound_violations(spaces, step.next_observation))
        outcomes.update(zip(step.reward.tolist(), step.terminated.tolist(), strict=True))
        last_done_step = step_count if step.done.any() else last_done_step
    result.steps_per_second = step_count / step_seconds
    result.problems += violations
    if envs.episode_count:
        result.episode_length = last_done_step / envs.episode_count
    elif envs.time_limit is None:
        result.notes.append(
            f"No episode ended in {step_count:,} random steps. If none ever does, wrap it in "
            f"TimeLimit: evaluation cuts an episode only after {DEFAULT_MAX_EPISODE_STEPS:,} steps."
        )
    if len(outcomes) == 1:
        result.notes.append(
            f"All {step_count:,} random steps had the same reward. Check that actions affect it."
        )
    if result.steps_per_second < MAX_SPEED_FOR_WORKERS and factory.can_create_copies:
        result.notes.append("It is slow enough to benefit from workers, one for each free core.")
    return spaces


def _find_bound_violations(spaces: Spaces, rows: np.ndarray) -> Iterator[str]:
    """Yield a message for each Box field with a value outside its bounds in `rows`."""
    for observation_field in spaces.fields:
        box = observation_field.space
        if type(observation_field) is Field and isinstance(box, gym.spaces.Box):
            values = spaces.layout.field_slices[observation_field].select_columns(rows)
            with np.errstate(over="ignore"):
                is_outside = (values < np.float32(box.low)) | (values > np.float32(box.high))
            for position in np.argwhere(is_outside)[:1].tolist():
                name = f"{observation_field.name}{position[1:] or ''}"
                yield f"{name} reached {values[*position]:g}, outside {box}."
