"""Exploration noise processes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np


class NoiseState(NamedTuple):
    """The current sample, of shape (envs, *shape), and the steps that remain in its period."""

    values: np.ndarray
    steps_left: int


@dataclass(frozen=True)
class Noise:
    """Describes the noise that an actor takes: standard normal, or uniform in [-1, 1]."""

    shape: tuple[int, ...]
    """The shape of one environment's sample."""
    distribution: Literal["normal", "uniform"] = "normal"
    period: int = 1
    """The number of steps for which a sample is repeated, including `independent_steps`."""
    autocorrelation: float = 0.0
    """The fraction of a sample that is added to the next, as in an Ornstein-Uhlenbeck process."""
    independent_steps: int = 0
    """The number of steps at the end of each period that get independent samples."""

    def init_state(self, env_count: int, dtype: np.dtype) -> NoiseState:
        """Return the state before the first sample, for `env_count` environments."""
        return NoiseState(np.zeros((env_count, *self.shape), dtype), 0)

    def sample_next(
        self, state: NoiseState, previous_indices: np.ndarray, rng: np.random.Generator
    ) -> NoiseState:
        """Return the state one step after `state`.

        Args:
            state: The current state.
            previous_indices: Shape (envs,). Negative where an episode starts, which resets the
                autocorrelation but not the period.
            rng: The source of new samples.
        """
        if state.steps_left > self.independent_steps:
            return NoiseState(state.values, state.steps_left - 1)
        values = self._sample_independent(state.values.shape, state.values.dtype, rng)
        if self.autocorrelation:
            continues = previous_indices >= 0
            values[continues] += self.autocorrelation * state.values[continues]
        return NoiseState(values, (state.steps_left - 1) % self.period)

    def sample_sequence(
        self, state: NoiseState, steps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, NoiseState]:
        """Return `steps` samples that start with `state`'s, and the state after them.

        The samples have shape (steps, envs, *shape). `autocorrelation` is ignored.
        """
        steps_left = (state.steps_left - np.arange(steps + 1)) % self.period
        indices = np.append(0, np.cumsum(steps_left[:-1] <= self.independent_steps))
        shape = indices[-1], *state.values.shape
        samples = self._sample_independent(shape, state.values.dtype, rng)
        values = np.concatenate([state.values[None], samples])[indices]
        return values[:-1], NoiseState(values[-1], int(steps_left[-1]))

    def _sample_independent(
        self, shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator
    ) -> np.ndarray:
        if self.distribution == "normal":
            return rng.standard_normal(shape, dtype)
        return rng.uniform(-1, 1, shape).astype(dtype)
