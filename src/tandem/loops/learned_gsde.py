"""Learns the scale of gSDE for a deterministic actor, whose own loss gives it no gradient.

It is a policy gradient on the newest steps, each of which is used once.
"""

from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from tandem import storage
from tandem.agent import Observations
from tandem.errors import SettingError
from tandem.loops.exploration import Exploration
from tandem.loops.learner import Halves, Learner, require_finite
from tandem.loops.settings import GsdeLearningSettings
from tandem.loops.statistics import RunningStatistics
from tandem.nn.actors import DeterministicActor
from tandem.nn.compiled import COMPILER_OPTIONS, bounded_jit
from tandem.nn.critics import Critics, aggregate_q_values
from tandem.nn.gsde import Gsde
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import Gaussian
from tandem.ops.returns import compute_gae
from tandem.ops.schedules import compute_decay_factor
from tandem.replay.buffer import ReplayBuffer


class NoiseRollout(NamedTuple):
    features: np.ndarray
    noise: np.ndarray
    """Before clipping, which counts as part of the environment."""


def compute_noise_loss(
    gsde: Gsde, encoded: Array, rollout: NoiseRollout, advantage: Array, entropy_weight: Scalar
) -> Array:
    """Return the policy gradient loss of the noise in `rollout`.

    Args:
        gsde: The parameters to learn.
        encoded: The encoded observations, of shape (steps, features), for `gsde.network`.
        rollout: The features and the noise that were used when acting.
        advantage: Of shape (steps,).
        entropy_weight: The entropy coefficient.
    """
    features = gsde.compute_features(encoded, None) if gsde.network else rollout.features
    policy = Gaussian(
        np.zeros((), rollout.noise.dtype),
        gsde.compute_noise_log_std(features, rollout.noise.shape[-1]),
    )
    log_prob, entropy = policy.log_prob(rollout.noise).sum(-1), policy.entropy().sum(-1)
    return -(advantage * log_prob + entropy_weight * entropy).mean()


@partial(bounded_jit, compiler_options=COMPILER_OPTIONS)
def _compute_baseline(actor: DeterministicActor, critics: Critics, observations: Array) -> Array:
    """The value of the greedy action. That of the sampled action would cancel the signal."""
    return aggregate_q_values(critics(observations, actor(observations, None)), 1.0)


@partial(bounded_jit, compiler_options=COMPILER_OPTIONS)
def _update_noise(
    gsde: Gsde,
    optimiser: Optimiser,
    learning_rate: Scalar,
    entropy_weight: Scalar | None,
    *loss_inputs: object,
) -> tuple[Gsde, Optimiser]:
    entropy_weight = 0.0 if entropy_weight is None else entropy_weight
    gradient = jax.grad(compute_noise_loss)(gsde, *loss_inputs, entropy_weight)
    return optimiser.step(gsde, gradient, learning_rate)


class LearnedGsde(Exploration):
    """Holds the `Gsde` parameters itself. The learner's copy never changes and is never used.

    Args:
        settings: Select learning or annealing.
        env_count: The number of parallel environments.
        horizon: The step at which annealing ends.
        learner: Supplies the actor and the critics for the baseline.
        buffer: Supplies the rewards of the newest steps.
        statistics: Normalise those steps.
    """

    is_traceable: ClassVar[bool] = False

    def __init__(
        self,
        settings: GsdeLearningSettings,
        env_count: int,
        horizon: int,
        learner: Learner[Halves],
        buffer: ReplayBuffer,
        statistics: RunningStatistics,
    ):
        if (capacity := settings.gsde_rollout + env_count) > buffer.size:
            raise SettingError(
                f"replay_size={buffer.size} must be at least gsde_rollout + envs, {capacity}."
            )
        self._settings, self._horizon = settings, horizon
        self._learner, self._buffer, self._statistics = learner, buffer, statistics
        actor = jax.tree.map(np.asarray, learner.state.actor.actor)
        self._initial_gsde: Gsde = actor.gsde
        self._gsde, dtype = self._initial_gsde, actor.gsde.log_std.dtype
        self._optimiser = Optimiser.create(self._gsde, OptimiserConfig(max_norm=1.0))
        self.rollout = NoiseRollout(*(np.zeros((capacity, n), dtype) for n in actor.noise.shape))
        self.rollout_length = np.zeros((), np.int64)
        self._last_step: list[Array] | None = None

    def extract_actor(self, state: Halves) -> DeterministicActor:
        return replace(jax.tree.map(np.asarray, state.actor.actor), gsde=self._gsde)

    def select_actions(
        self, actor: DeterministicActor, observations: Observations, noise: Array
    ) -> Array:
        if actor.gsde is not self._gsde:  # It was updated after the collector's last sync.
            actor = replace(actor, gsde=self._gsde)
        actions, *self._last_step = actor.sample_with_features(observations, noise)
        return actions

    def record_step(self, env_indices: np.ndarray | slice) -> None:
        if self._last_step is None:  # A warm-up step.
            return
        rows, start = [column[env_indices] for column in self._last_step], self.rollout_length
        self.rollout_length = start + len(rows[0])
        for column, new_rows in zip(self.rollout, rows, strict=True):
            column[start : self.rollout_length] = new_rows
        if self.rollout_length >= self._settings.gsde_rollout:
            final = self._settings.gsde_final_log_std
            self._gsde = self._learn_scale() if final is None else self._anneal_scale(final)
            require_finite(("the noise's scale", leaf) for leaf in jax.tree.leaves(self._gsde))
            self.rollout_length = np.zeros((), np.int64)

    def get_metrics(self) -> dict[str, float]:
        return {"gsde_std": float(self._gsde.compute_std().mean())}

    def get_state(self) -> storage.Payload:
        return storage.Payload({}, storage.flatten_tree(self._get_tree()))

    def set_state(self, saved: storage.Payload) -> None:
        state = storage.unflatten_tree(self._get_tree(), saved.arrays)["gsde"]
        self._gsde, self._optimiser, self.rollout, self.rollout_length = state

    def _get_tree(self) -> dict:
        return {"gsde": (self._gsde, self._optimiser, self.rollout, self.rollout_length)}

    def _anneal_scale(self, final_log_std: float) -> Gsde:
        remaining = compute_decay_factor("linear", self._buffer.count / self._horizon, 0)
        offset = remaining * (self._initial_gsde.log_std - final_log_std)
        return replace(self._initial_gsde, log_std=final_log_std + offset)

    def _learn_scale(self) -> Gsde:
        settings, state, statistics = self._settings, self._learner.state, self._statistics
        statistics.add_new_rows()
        indices = self._buffer.count - self.rollout_length + np.arange(settings.gsde_rollout)
        batch = statistics.get_scaled_batch(self._buffer, indices, 1)
        observations = statistics.normaliser(np.stack([batch.observation, batch.next_observation]))
        rollout = NoiseRollout(*(column[: len(indices)] for column in self.rollout))
        with self._learner.configure_jax():
            value, next_value = (
                np.asarray(_compute_baseline(state.actor.actor, state.critics.critics, rows))
                for rows in observations
            )
            previous = self._buffer.get_previous_indices(indices) - indices[0]
            reward, discount = np.asarray(batch.reward), np.asarray(batch.discount)
            advantage = compute_gae(reward, discount, value, next_value, previous)
            encoded = (
                self.extract_actor(state).encoder(observations[0]) if self._gsde.network else None
            )
            inputs = encoded, rollout, advantage.astype(reward.dtype)
            scalars = settings.gsde_learning_rate, settings.gsde_entropy_weight or None
            updated = _update_noise(self._gsde, self._optimiser, *scalars, *inputs)
        gsde, self._optimiser = jax.tree.map(np.asarray, updated)
        return gsde
