"""Steps many copies of a JAX environment in one program, and whole rollouts in one scan."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tandem import storage
from tandem.agent import Actor, Agent, Carry, ObservationNormaliser
from tandem.envs.adapters.jax_env import JaxEnv, JaxEnvState, PyTree, sample_key
from tandem.envs.batched.base import BatchedEnv, StepResult
from tandem.envs.time_limits import get_time_limit
from tandem.nn.compiled import COMPILER_OPTIONS, bounded_jit, configure_inference
from tandem.ops.arrays import Array, all_finite
from tandem.spaces.env_spaces import Spaces

type Rollout = tuple[Array, Array, StepResult]
"""Observations, actions and results, each with time_step_count * env_count rows."""


@dataclass(frozen=True)
class JaxEnvFunctions:
    """Pure batched functions. Equivalent environments compare equal, and so share programs."""

    cache_key: Hashable
    env: JaxEnv = field(compare=False)
    spaces: Spaces = field(compare=False)

    def init_states(self, keys: Array) -> tuple[JaxEnvState, Array]:
        """Return the start states and their encoded rows, for `keys` of shape (env_count, 2)."""
        env_state = jax.vmap(self.env.init_state)(keys)
        # A reset may return a Python 0 where `step` returns another dtype.
        actions = jnp.zeros((len(keys), self.spaces.actions.size), self.spaces.dtype)
        template = jax.eval_shape(self.step, env_state, actions)[0]
        env_state = jax.tree.map(lambda x, like: x.astype(like.dtype), env_state, template)
        return env_state, self.encode_observations(env_state.observation)

    def step(self, env_state: JaxEnvState, actions: Array) -> tuple[JaxEnvState, StepResult]:
        """Apply encoded `actions` of shape (env_count, action_size)."""
        decoded = self.spaces.actions.decode(actions)
        decoded = decoded.astype(jnp.float32 if decoded.dtype.kind == "f" else jnp.int32)
        env_state, result = jax.vmap(self.env.step_state)(env_state, decoded)
        reward, terminated, truncated = (x.reshape(len(decoded)) for x in result[1:])
        done = jnp.where(truncated != 0, truncated, terminated)  # An invalid flag stays visible.
        rows = self.encode_observations(result.final_observation)
        return env_state, StepResult(None, rows, reward, terminated, done)  # type: ignore[arg-type]

    def encode_observations(self, observations: PyTree) -> Array:
        """Return rows of shape (env_count, row_size)."""
        return self.spaces.encode_unchecked(
            [x.select_value(observations).reshape(-1, *x.shape) for x in self.spaces.fields]
        )


@partial(bounded_jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _init_states(functions: JaxEnvFunctions, keys: Array) -> tuple[JaxEnvState, Array]:
    return functions.init_states(keys)


@partial(bounded_jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _step_states(
    functions: JaxEnvFunctions, env_state: JaxEnvState, actions: Array
) -> tuple[JaxEnvState, Array, StepResult]:
    env_state, result = functions.step(env_state, actions)
    return env_state, functions.encode_observations(env_state.observation), result


def scan_rollout(
    functions: JaxEnvFunctions,
    actor_row_size: int,
    env_state: JaxEnvState,
    actor: Actor,
    normaliser: ObservationNormaliser,
    noise: Array,
) -> tuple[JaxEnvState, Array, Rollout]:
    """Act and step once for each leading index of `noise`.

    Args:
        functions: The environment.
        actor_row_size: The number of leading observation columns that the actor receives.
        env_state: The batched state before the rollout.
        actor: Maps normalised observations and noise to encoded actions.
        normaliser: Normalises observations.
        noise: Shape (time_step_count, env_count, ...).

    Returns:
        The final state, its encoded rows, and the rollout.
    """

    def run_time_step(env_state: JaxEnvState, step_noise: Array) -> tuple[JaxEnvState, Rollout]:
        rows = functions.encode_observations(env_state.observation)
        _, actions = Agent(actor, normaliser).act(Carry(), rows[:, :actor_row_size], step_noise)
        actions = actions.astype(rows.dtype)
        env_state, result = functions.step(env_state, actions)
        return env_state, (rows, actions, result)

    env_state, stacked = jax.lax.scan(run_time_step, env_state, noise)
    rollout = jax.tree.map(lambda column: column.reshape(-1, *column.shape[2:]), stacked)
    return env_state, functions.encode_observations(env_state.observation), rollout


class CompiledBatchedEnv(BatchedEnv):
    """A batch of copies of `env`. Their whole state is arrays, so resuming needs no replay."""

    def __init__(self, name: str, spaces: Spaces, env: JaxEnv, env_count: int):
        super().__init__(name, spaces, env_count, get_time_limit(env))
        self._env = env
        self._cache_key = env.digest, spaces.dtype, tuple(spaces.fields)

    @property
    def functions(self) -> JaxEnvFunctions:
        """The pure functions. Their key includes the observation offsets, which they embed."""
        offsets = repr(self.spaces.get_state()) if self.spaces.centring.is_active else None
        return JaxEnvFunctions((self._cache_key, offsets), self._env, self.spaces)

    def _schedule_reset(self, seed: int) -> None:
        rngs = (np.random.default_rng(seed + index) for index in range(self.env_count))
        keys = np.array(list(map(sample_key, rngs)))
        if self.spaces.centring.pending:  # The first observation fixes the offsets.
            self._encode_observation(0, self._env.reset(seed=seed)[0], None, is_reset=True)
        with configure_inference(self.spaces.dtype):
            self.env_state, rows = jax.tree.map(np.asarray, _init_states(self.functions, keys))
        self._require_finite(rows, "the observation")
        self._observations = rows

    def _reset_done_envs(self) -> None:
        """The environment resets itself within `step`."""

    def _step_envs(self, actions: np.ndarray) -> StepResult:
        with configure_inference(self.spaces.dtype):
            result = self._commit_steps(*_step_states(self.functions, self.env_state, actions))
        return result._replace(env_indices=slice(None))

    def commit_rollout(
        self, env_state: JaxEnvState, rows: Array, rollout: Rollout
    ) -> tuple[np.ndarray, np.ndarray, StepResult]:
        """Validate the results of `scan_rollout`, adopt its final state, and return the rollout."""
        observations, actions, result = rollout
        result = self._commit_steps(env_state, rows, result)
        rewards, done = (x.reshape(-1, self.env_count) for x in (result.reward, result.done))
        cumulative, completed = self._returns + rewards.cumsum(0), np.zeros(self.env_count)
        for time_step, index in np.argwhere(done).tolist():
            self.recent_returns.append(float(cumulative[time_step, index] - completed[index]))
            completed[index] = cumulative[time_step, index]
        self._returns = cumulative[-1] - completed
        self._step_counts = self._step_counts + len(rewards)
        self.episode_count += int(done.sum())
        return np.asarray(observations), np.asarray(actions), result

    def _commit_steps(self, env_state: JaxEnvState, rows: Array, result: StepResult) -> StepResult:
        result, rows = jax.tree.map(np.asarray, result), np.asarray(rows)
        self._require_finite(result.next_observation, "the observation")
        self._require_finite(result.reward, "the reward")
        self._require_finite(rows, "the observation")
        if result.reward.dtype.kind == "c":
            self._reject_values(result.reward, result.reward.imag != 0, "the reward")
        terminated = self._convert_flags(result.terminated, "terminated")
        done = self._convert_flags(result.done, "truncated")
        self.env_state, self._observations = env_state, rows
        reward = result.reward.real.astype(np.float64)
        return StepResult(result.env_indices, result.next_observation, reward, terminated, done)

    def _convert_flags(self, flags: np.ndarray, name: str) -> np.ndarray:
        if flags.dtype != bool:
            self._reject_values(flags, (flags != 0) & (flags != 1), name)
        return flags.astype(bool, copy=False)

    def _require_finite(self, values: np.ndarray, name: str) -> None:
        if values.dtype.kind == "c" or not all_finite(values):
            self._reject_values(values, ~np.isfinite(values), name)

    def _reject_values(self, values: np.ndarray, is_invalid: np.ndarray, name: str) -> None:
        if is_invalid.any():
            position = tuple(np.argwhere(is_invalid)[0].tolist())
            time_step, index = divmod(position[0], self.env_count)
            raise self._build_error(index, f"{name} has {values[position]}", step_offset=time_step)

    def _get_saved_tree(self) -> dict[str, tuple[JaxEnvState, np.ndarray]]:
        return {"position": (self.env_state, self._observations)}  # The key is stored in files.

    def get_state(self) -> storage.Payload:
        return super().get_state()._replace(arrays=storage.flatten_tree(self._get_saved_tree()))

    def set_state(self, saved: storage.Payload) -> None:
        tree = storage.unflatten_tree(self._get_saved_tree(), saved.arrays)
        self.env_state, self._observations = tree["position"]
        super().set_state(saved)

    def _replay_episodes(self) -> np.ndarray:
        return np.zeros(self.env_count, bool)
