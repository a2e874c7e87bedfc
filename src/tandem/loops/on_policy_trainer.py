"""The on-policy loop: collect a rollout, estimate its advantages, and run epochs of updates."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tandem.agent import ObservationNormaliser, Observations
from tandem.loops.collector import RolloutCollector
from tandem.loops.components import RandomStreams, build_buffer, merge_states
from tandem.loops.exploration import Exploration
from tandem.loops.interfaces import Stateful, TrainingContext
from tandem.loops.learner import Halves, Learner, Metrics, UpdateFunction
from tandem.loops.on_policy import ROW_COUNT, MinibatchInfo, OnPolicy, RolloutBatch
from tandem.loops.seed_batcher import JitCall
from tandem.loops.statistics import RunningStatistics
from tandem.ops.arrays import Array
from tandem.ops.returns import compute_explained_variance, compute_gae, standardise_masked
from tandem.policy import Policy
from tandem.storage import Payload


class EpochInputs(NamedTuple):
    """The inputs of all epochs on one rollout."""

    rollout: RolloutBatch
    minibatch_indices: Array
    """Of shape (updates, batch), with -1 for padding."""
    normaliser: ObservationNormaliser
    learning_rate: Array
    entropy_weight: Array

    def run_updates[State](
        self, update_fn: UpdateFunction[State], state: State, frozen_state: object
    ) -> tuple[State, Metrics]:
        def apply_update(state: State, inputs: tuple[Array, Array]) -> tuple[State, Metrics]:
            is_first, indices = inputs
            batch = _select_rows(self.rollout, indices)
            batch = batch._replace(observation=self.normaliser(batch.observation))
            info = MinibatchInfo(indices >= 0, is_first, self.learning_rate, self.entropy_weight)
            return update_fn(state, frozen_state, batch, info)

        is_first = jnp.arange(len(self.minibatch_indices)) == 0
        state, metrics = jax.lax.scan(apply_update, state, (is_first, self.minibatch_indices))
        row_counts = jnp.asarray(metrics.pop(ROW_COUNT))
        # Losses are averaged over minibatches, and the other metrics over rows.
        return state, {
            name: jnp.average(
                values, weights=row_counts > 0 if name.endswith("loss") else row_counts
            )
            for name, values in metrics.items()
        }


def _select_rows[Tree](tree: Tree, indices: Array | slice) -> Tree:
    return jax.tree.map(lambda column: column[indices], tree)


def _evaluate_rollout(
    state: Halves,
    acting_normaliser: ObservationNormaliser,
    normaliser: ObservationNormaliser,
    observation_pairs: tuple[Observations, Observations],
    actions: Array,
    minibatch_indices: Array,
) -> tuple[Array, ...]:
    """Return the behaviour log-probabilities, and the values of both observations of each row."""

    def evaluate_minibatch(indices: Array) -> tuple[Array, ...]:
        pair = _select_rows(observation_pairs, indices)
        policy = state.actor.actor.get_distribution(acting_normaliser(pair[0]))
        values = (state.critics.baseline_network(normaliser(rows)) for rows in pair)
        return policy.log_prob(actions[indices]).sum(-1), *values

    columns = jax.lax.map(evaluate_minibatch, minibatch_indices)
    return tuple(column.ravel()[: len(actions)] for column in columns)


class OnPolicyTrainer:
    """Trains `algorithm` in `context`, alternating between a rollout and its updates."""

    pretraining_progress = 0, 0

    def __init__(self, algorithm: OnPolicy, context: TrainingContext):
        self._algorithm, self._spaces, env_count = algorithm, context.spaces, int(algorithm.envs)
        self._rollout_size = math.ceil(algorithm.rollout_steps / env_count) * env_count
        self._streams = streams = RandomStreams(context.seed)
        self.buffer = build_buffer(algorithm, context.spaces, self._rollout_size)
        self.statistics = RunningStatistics(algorithm, context.spaces, self.buffer)
        self.learner = Learner(algorithm, context, algorithm.init, streams.weights)
        parts = self.buffer, self.statistics, self.learner, Exploration(), streams
        self.collector = RolloutCollector(context, env_count, *parts)
        self._components: list[Stateful] = [*parts[1:], self.collector]

    @property
    def steps(self) -> int:
        return self.buffer.count

    def advance(self) -> None:
        rollout_end = self.statistics.row_count + self._rollout_size
        self.collector.collect_steps(rollout_end - self.steps)
        if self.steps >= rollout_end:
            self._run_epochs()

    def estimate_advantages(self) -> tuple[RolloutBatch, Metrics]:
        """Return the newest rollout with its estimates, and metrics that describe them."""
        settings, size, statistics = self._algorithm, self._rollout_size, self.statistics
        acting_normaliser = statistics.normaliser
        statistics.add_new_rows()
        indices = np.arange(self.steps - size, self.steps)
        batch = statistics.get_scaled_batch(self.buffer, indices, 1)
        # Collated together, so that graphs and their successors get the same padding.
        both = self._spaces.collate_rows(
            np.concatenate([batch.observation, batch.next_observation])
        )
        pairs = _select_rows(both, slice(size)), _select_rows(both, slice(size, None))
        inputs = self.learner.state, acting_normaliser, statistics.normaliser, pairs, batch.action
        call = JitCall(_evaluate_rollout, (), (*inputs, self._split_minibatches(np.arange(size))))
        log_prob, value, next_value = map(np.asarray, self.learner.run_compiled(call))

        previous = self.buffer.get_previous_indices(indices) - indices[0]
        reward, discount = np.asarray(batch.reward), np.asarray(batch.discount)
        compute_advantage = partial(compute_gae, reward, discount, value, next_value, previous)
        advantage: Array = compute_advantage(settings.gae_lambda)
        uses_return = settings.critic_target == "return"
        target = value + (compute_advantage(1.0) if uses_return else advantage)
        metrics: Metrics = {
            "mean_advantage": advantage.mean(),
            "explained_variance": compute_explained_variance(value, target),
        }
        if settings.normalise_advantages == "rollout":
            advantage = standardise_masked(advantage, np.ones(size, bool))
        estimates = (column.astype(settings.dtype) for column in (advantage, target))
        return RolloutBatch(pairs[0], batch.action, log_prob, *estimates), metrics

    def get_identity(self) -> dict[str, object]:
        return {}

    def get_policy(self) -> Policy:
        return self.collector.get_policy()

    def get_metrics(self) -> dict[str, float]:
        return self.collector.get_metrics() | self.learner.get_metrics()

    def get_state(self) -> Payload:
        return merge_states(self._components)

    def set_state(self, saved: Payload) -> None:
        for component in self._components:
            component.set_state(saved)

    def close(self) -> None:
        self.learner.close()

    def _run_epochs(self) -> None:
        settings, learner, rng = self._algorithm, self.learner, self._streams.sampling
        rollout, metrics = self.estimate_advantages()
        permutations = (rng.permutation(self._rollout_size) for _ in range(settings.passes))
        indices = np.concatenate([self._split_minibatches(order) for order in permutations])
        entropy_weight = settings.compute_entropy_weight(learner.update_count)
        inputs = (
            EpochInputs(
                rollout,
                indices,
                self.statistics.normaliser,
                rate,
                np.asarray(entropy_weight, settings.dtype),
            )
            for rate in learner.compute_learning_rates(self.steps)
        )
        learner.start_actor_critic_round(Halves(*inputs), update_count=1)
        learner.metrics |= metrics
        self.collector.sync_agent(learner.state, learner.metrics)

    def _split_minibatches(self, indices: np.ndarray) -> np.ndarray:
        batch_size = min(int(self._algorithm.batch_size), self._rollout_size)
        padded = np.append(indices, [-1] * (-len(indices) % batch_size))
        return padded.astype(np.int32).reshape(-1, batch_size)
