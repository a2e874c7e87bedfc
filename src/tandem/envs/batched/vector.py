"""Steps a Gymnasium vector environment, in any of its autoreset modes."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from tandem.envs.batched.base import BatchedEnv, StepResult
from tandem.envs.batched.member_validation import MemberValidator
from tandem.envs.isolation import IsolatedEnv
from tandem.envs.shared_state import run_deferred_probes
from tandem.envs.time_limits import get_time_limit
from tandem.envs.values import (
    ENDS_RETURN,
    MASK_KEY,
    MASK_METHOD,
    InvalidValueError,
    parse_flag,
    parse_reward,
)
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces

type VectorInfo = dict[str, Any] | Sequence[dict[str, Any]]
"""A dict of arrays, or a list with a dict for each member."""

logger = logging.getLogger("tandem")


class VectorBatchedEnv(BatchedEnv):
    """A batch of the members of the vector environment `envs`."""

    def __init__(self, name: str, spaces: Spaces, envs: VectorEnv):
        super().__init__(name, spaces, envs.num_envs, get_time_limit(envs))
        self._envs = envs
        # The attribute takes precedence: vector environments of one class share their metadata.
        declared_mode = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared_mode))
        self._pending_seed: int | None = None
        self._done = np.zeros(self.env_count, bool)
        self._is_discrete = isinstance(spaces.actions, DiscreteActionCodec)
        self._get_masks = _find_mask_method(envs) if self._is_discrete else None
        self._validator = MemberValidator(envs, self._build_error)

    @cached_property
    def _isolated_envs(self) -> IsolatedEnv:
        run_deferred_probes(self._envs)
        return IsolatedEnv(self._envs)

    def _schedule_reset(self, seed: int) -> None:
        self._pending_seed = seed

    def _reset_done_envs(self) -> None:
        arguments: dict[str, Any] = {"seed": self._pending_seed}
        if self._pending_seed is not None:
            is_reset = np.ones(self.env_count, bool)
        elif self._mode is AutoresetMode.DISABLED and self._done.any():
            is_reset, arguments["options"] = self._done, {"reset_mask": self._done.copy()}
        else:
            return
        try:
            observations, info = self._isolated_envs.reset(**arguments)
        except InvalidValueError as error:
            raise self._build_error(0, str(error), is_reset=True) from None
        rows = self._encode_batch(observations, info, is_reset=is_reset, done=~is_reset)
        self._observations = np.where(is_reset[:, None], rows, self._observations)
        self._pending_seed, self._done = None, np.zeros(self.env_count, bool)

    def _step_envs(self, actions: np.ndarray) -> StepResult:
        decoded = self.spaces.actions.decode(actions)
        result = self._validator.call_step(self._isolated_envs.step, decoded)
        observations, rewards, terminations, truncations, info = result
        terminated = self._parse_flags(terminations, "terminated")
        done = terminated | self._parse_flags(truncations, "truncated")
        if self._mode is AutoresetMode.SAME_STEP:
            indices = np.arange(self.env_count)
            rows = self._encode_batch(observations, info, is_reset=done, done=np.zeros_like(done))
            final_rows = rows.copy()
            for index in np.flatnonzero(done).tolist():
                observation = _get_info_value(info, index, "final_obs")
                mask = _get_info_value(info, index, "final_info", MASK_KEY)
                mask = mask if self._is_discrete else None
                final_rows[index] = self._encode_observation(index, observation, mask, done=True)
        else:
            # In next-step mode, a member whose episode was done spends this step on its reset.
            indices = np.flatnonzero(~self._done)
            rows = final_rows = self._encode_batch(observations, info, self._done, done)
        rewards = self._parse_values(rewards, "reward", parse_reward)
        reward = np.array([self._require_finite_reward(i, rewards[i]) for i in indices.tolist()])
        if isinstance(info, list | tuple) or ENDS_RETURN in info or "final_info" in info:
            for keys in (ENDS_RETURN,), ("final_info", ENDS_RETURN):
                values = [_get_info_value(info, index, *keys) for index in range(self.env_count)]
                flags = [False if value is None else value for value in values]
                terminated = terminated | self._parse_flags(flags, f"info[{ENDS_RETURN!r}]")
        self._observations, self._done = rows, done
        return StepResult(indices, final_rows[indices], reward, terminated[indices], done[indices])

    def _parse_flags(self, values: object, name: str) -> np.ndarray:
        is_plain = type(values) is np.ndarray and values.dtype == bool
        if is_plain and values.shape == (self.env_count,):  # type: ignore[attr-defined]
            return np.array(values)
        return np.array(self._parse_values(values, name, partial(parse_flag, name=name)))

    def _parse_values[T](
        self, values: Any, name: str, parse_value: Callable[[object], T]
    ) -> list[T]:
        is_sequence = isinstance(values, list | tuple) or np.ndim(values) > 0
        if not (is_sequence and len(values) == self.env_count):
            raise self._build_error(0, f"{name} is {values!r}, and not one value for each member")
        results: list[T] = []
        try:
            for value in values:
                results.append(parse_value(value))
        except InvalidValueError as error:
            raise self._build_error(len(results), str(error)) from None
        return results

    def _encode_batch(
        self, observations: object, info: VectorInfo, is_reset: np.ndarray, done: np.ndarray
    ) -> np.ndarray:
        method_masks = self._get_masks() if self._get_masks else None
        rows = []
        for index, observation in enumerate(iterate(self._envs.observation_space, observations)):
            mask = _get_info_value(info, index, MASK_KEY) if self._is_discrete else None
            if mask is None and method_masks is not None:
                mask = method_masks[index]
            flags = {"is_reset": is_reset[index], "done": done[index]}
            rows.append(self._encode_observation(index, observation, mask, **flags))
        return np.array(rows)

    def _replay_episodes(self) -> np.ndarray:
        if self._step_counts.any():
            logger.warning(
                "%s starts new episodes, because a vector environment cannot be replayed. The old "
                "ones count as truncated, and this run will differ from an uninterrupted one.",
                self.name,
            )
            self._schedule_reset(self._derive_replacement_seed())
        return np.ones(self.env_count, bool)


def _find_mask_method(envs: VectorEnv) -> Callable[[], Sequence[object]] | None:
    call_members = getattr(envs.unwrapped, "call", None)
    if call_members and all(call_members("has_wrapper_attr", MASK_METHOD)):
        return partial(call_members, MASK_METHOD)
    return getattr(envs, MASK_METHOD, None) or getattr(envs.unwrapped, MASK_METHOD, None)


def _get_info_value(info: VectorInfo, env_index: int, *keys: str) -> object:
    """Return one member's value at the nested `keys`, or None if it has none."""
    is_list, is_present = not isinstance(info, dict), True
    value: Any = info if isinstance(info, dict) else info[env_index]
    for key in keys:
        if not isinstance(value, dict) or key not in value:
            return None
        is_present = is_list or value.get(f"_{key}", {env_index: True})[env_index]
        value = value[key]
    if is_list or not is_present:
        return value if is_present else None
    return value if isinstance(value, dict) else value[env_index]
