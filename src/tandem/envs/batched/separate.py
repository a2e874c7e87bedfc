"""Steps single environments one by one, and replays their episodes when a run resumes."""

import json
import logging
from dataclasses import dataclass, field

import numpy as np

from tandem.envs.batched.base import BatchedEnv, StepResult
from tandem.envs.batched.executor import EnvExecutor, reset_env, step_env
from tandem.envs.isolation import IsolatedEnv, RandomState
from tandem.envs.values import InvalidValueError
from tandem.ops.arrays import all_finite
from tandem.spaces.env_spaces import Spaces
from tandem.storage import Payload

MAX_REPLAY_STEPS = 10_000

type Outcome = tuple[float, bool, bool, RandomState | None]
"""(reward, terminated, done, the random state if done)."""

logger = logging.getLogger("tandem")


@dataclass
class EpisodeLog:
    """What is needed to replay an episode up to its current step."""

    seed: int | None = None
    random_state: RandomState | None = None
    actions: list[np.ndarray] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)
    """One for each observation, starting with the reset's. Empty before the reset."""


class SeparateBatchedEnv(BatchedEnv):
    """A batch of the single environments that `executor` runs."""

    def __init__(self, name: str, spaces: Spaces, executor: EnvExecutor, time_limit: int | None):
        super().__init__(name, spaces, len(executor), time_limit)
        self._executor = executor
        self._logs = [EpisodeLog() for _ in range(self.env_count)]
        self._unmasked_rows = self._observations.copy()
        self._false_flags = (np.zeros(self.env_count, bool),) * 2

    def _schedule_reset(self, seed: int) -> None:
        self._logs = [EpisodeLog(seed + index) for index in range(self.env_count)]

    def _reset_done_envs(self) -> None:
        seeds = {index: log.seed for index, log in enumerate(self._logs) if not log.checksums}
        if seeds:
            self._observations = self._observations.copy()  # The last StepResult refers to it.
            for index, row in zip(seeds, self._send_resets(seeds), strict=True):
                self._observations[index] = row
                self._logs[index].checksums.append(self.spaces.compute_checksum(row))

    def _send_resets(self, seeds: dict[int, int | None]) -> list[np.ndarray]:
        rows: list[np.ndarray] = []
        try:
            for index, response in zip(
                seeds, self._executor.execute_request(reset_env, seeds), strict=True
            ):
                rows.append(self._encode_observation(index, *response, is_reset=True))
        except InvalidValueError as error:
            raise self._build_error(list(seeds)[len(rows)], str(error), is_reset=True) from None
        return rows

    def _send_actions(self, actions: dict[int, np.ndarray]) -> tuple[np.ndarray, list[Outcome]]:
        """Return rows for the whole batch, of which only those in `actions` are meaningful."""
        rows, shape = self._unmasked_rows.copy(), self.spaces.vector_shape
        vectors = rows[:, self.spaces.layout.features] if shape else rows
        outcomes: list[Outcome] = []
        copied_observations = {}
        try:
            responses = self._executor.execute_request(step_env, actions)
            for index, response in zip(actions, responses, strict=True):
                observation, mask, reward, terminated, done, random_state = response
                if (
                    mask is None
                    and type(observation) is np.ndarray
                    and observation.shape == shape
                    and observation.dtype.kind in "fiub"
                ):  # The usual case. These rows are validated together, below.
                    vectors[index] = copied_observations[index] = observation
                else:
                    rows[index] = self._encode_observation(index, observation, mask, done=done)
                reward = self._require_finite_reward(index, reward)
                outcomes.append((reward, terminated, done, random_state))
        except InvalidValueError as error:
            raise self._build_error(list(actions)[len(outcomes)], str(error)) from None
        if shape and not all_finite(vectors):
            for index, observation in copied_observations.items():
                if not all_finite(vectors[index]):
                    self._encode_observation(index, observation, None)  # Names an overflow.
                    self._encode_observation(index, vectors[index], None)  # If it was overwritten.
        return rows, outcomes

    def _step_envs(self, actions: np.ndarray) -> StepResult:
        rows, outcomes = self._send_actions(
            dict(enumerate(self.spaces.actions.decode_rows(actions)))
        )
        for index, (_, _, done, random_state) in enumerate(outcomes):
            log = self._logs[index]
            if done:
                self._logs[index] = EpisodeLog(random_state=random_state)
            elif len(log.actions) <= MAX_REPLAY_STEPS:
                log.actions.append(actions[index])
                log.checksums.append(self.spaces.compute_checksum(rows[index]))
        rewards, terminations, dones, _ = zip(*outcomes, strict=True)
        self._observations = rows
        has_flag = any(dones) or any(terminations)
        flags = np.array([terminations, dones]) if has_flag else self._false_flags
        return StepResult(slice(None), rows, np.array(rewards), *flags)

    def get_state(self) -> Payload:
        state = super().get_state()
        starts = [[log.seed, log.random_state] for log in self._logs]
        state.metadata["starts"] = json.loads(json.dumps(starts, default=np.ndarray.tolist))
        for index, log in enumerate(self._logs):
            state.arrays[f"actions.{index}"] = np.array(log.actions, self.spaces.dtype)
            state.arrays[f"checksums.{index}"] = np.array(log.checksums, np.uint32)
        return state

    def set_state(self, saved: Payload) -> None:
        for index, (seed, random_state) in enumerate(saved.metadata["starts"]):
            actions = list(saved.arrays[f"actions.{index}"])
            checksums = saved.arrays[f"checksums.{index}"].tolist()
            self._logs[index] = EpisodeLog(seed, random_state, actions, checksums)
        super().set_state(saved)

    def _replay_episodes(self) -> np.ndarray:
        is_abandoned = np.zeros(self.env_count, bool)
        for index, log in enumerate(self._logs):
            list(
                self._executor.execute_request(
                    IsolatedEnv.set_random_state, {index: log.random_state}
                )
            )
            if log.checksums and (reason := self._replay_episode(index, log)):
                logger.warning(
                    "Environment %d of %s starts a new episode, because %s. The old one counts as "
                    "truncated, and this run will differ from an uninterrupted one.",
                    index,
                    self.name,
                    reason,
                )
                self._logs[index] = EpisodeLog(seed=self._derive_replacement_seed() + index)
                is_abandoned[index] = True
        return is_abandoned

    def _replay_episode(self, index: int, log: EpisodeLog) -> str | None:
        """Return None, or why the replay failed. Hardware gets no action after a mismatch."""
        if len(log.actions) > MAX_REPLAY_STEPS:
            return f"its last one is longer than the {MAX_REPLAY_STEPS:,} steps that are replayed"
        (row,) = self._send_resets({index: log.seed})
        if self.spaces.compute_checksum(row) != log.checksums[0]:
            return "its reset did not repeat the recorded observation"
        for step_number, action in enumerate(log.actions, start=1):
            (decoded_action,) = self.spaces.actions.decode_rows(action[None])
            rows, ((_, _, done, _),) = self._send_actions({index: decoded_action})
            row = rows[index]
            if done or self.spaces.compute_checksum(row) != log.checksums[step_number]:
                return f"step {step_number} of its last one did not repeat the recorded observation"
        self._observations[index] = row
        return None
