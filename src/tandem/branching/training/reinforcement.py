"""Minimises the size of the search tree with the updates of `Reinforce` and `A2C`.

Tree sizes are heavy-tailed, and are compared by their geometric mean. The critic therefore
estimates the log of a size, and an advantage is log(estimated size / actual size).
"""

from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from tandem import storage
from tandem.algorithms.policy_gradient import (
    A2C,
    BaselineState,
    PolicyGradient,
    Reinforce,
    StochasticActorState,
)
from tandem.branching.model import network
from tandem.branching.model.network import NetworkWeights
from tandem.branching.training.batches import PackedBatch
from tandem.branching.training.episodes import EpisodeBuffer
from tandem.branching.training.learner import BranchingLearner
from tandem.branching.training.returns import compute_node_costs
from tandem.branching.training.settings import BranchingSettings
from tandem.loops.learner import Metrics
from tandem.loops.on_policy import ROW_COUNT, MinibatchInfo, RolloutBatch
from tandem.nn.compiled import COMPILER_OPTIONS, bounded_jit
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.arrays import Array
from tandem.ops.distributions import Categorical
from tandem.ops.returns import compute_explained_variance, standardise_masked
from tandem.ops.schedules import compute_decay_factor

INITIAL_LOG_SIZE, MAX_LOG_SIZE = 2.0, 20.0


class BranchingActor(NamedTuple):
    """The graph network, with the interface of a policy-gradient actor."""

    weights: NetworkWeights

    def get_distribution(self, batch: PackedBatch) -> Categorical:
        """Return the policy, whose logits have shape `(batch_size, 1, action_count)`."""
        logits = network.compute_logits(self.weights, batch.float32_graph)[batch.candidate_indices]
        return Categorical.from_mask(batch.candidate_indices[:, None] >= 0, logits[:, None])


class BranchingCritic(NamedTuple):
    """A separate graph network, mean pooling over constraints and candidates, and an MLP."""

    trunk: NetworkWeights
    hidden: Array

    def __call__(self, batch: PackedBatch) -> Array:
        """Return the estimated log node cost of each decision, of shape `(batch_size,)`."""
        batch_size, means = len(batch.candidate_indices), []
        for embeddings, segments in zip(
            network.compute_embeddings(self.trunk, batch.float32_graph),
            (batch.constraint_segments, batch.candidate_segments),
            strict=True,
        ):
            counts = jnp.maximum(jnp.bincount(segments, length=batch_size), 1)[:, None]
            means.append(jax.ops.segment_sum(embeddings, segments, batch_size) / counts)
        hidden = network.apply_relu(network.apply_linear(jnp.hstack(means), self.hidden))
        return INITIAL_LOG_SIZE + network.apply_linear(hidden, self.trunk.output)[:, 0]


class ReinforcementState(NamedTuple):
    """The networks with their optimisers, and the number of rollouts that they learned from."""

    critics: BaselineState
    actor: StochasticActorState
    updates: np.ndarray


_predict_values = bounded_jit(BranchingCritic.__call__, compiler_options=COMPILER_OPTIONS)


@partial(bounded_jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _update_networks(
    algorithm: PolicyGradient,
    critic_state: BaselineState,
    actor_state: StochasticActorState,
    batch: RolloutBatch,
    info: MinibatchInfo,
) -> tuple[BaselineState, StochasticActorState, Metrics]:
    critic_state, critic_metrics = algorithm.update_critics(critic_state, actor_state, batch, info)
    actor_state, actor_metrics = algorithm.update_actor(actor_state, critic_state, batch, info)
    metrics = critic_metrics | actor_metrics
    del metrics[ROW_COUNT]
    return critic_state, actor_state, metrics


def _build_algorithm(settings: BranchingSettings) -> PolicyGradient:
    values: dict[str, Any] = {"clip": settings.clip, "critic_tau": settings.critic_tau}
    if settings.entropy_weight:
        values |= {"entropy_weight": settings.entropy_weight, "entropy_decay": 0.1}
    if settings.method == "gae":
        return A2C(gae_lambda=settings.gae_lambda, **values)
    return Reinforce(**values)


class ReinforcementLearner(BranchingLearner):
    """Trains `weights` on-policy on the decisions of `SamplingBrancher`, then clears `buffer`."""

    def __init__(
        self,
        settings: BranchingSettings,
        buffer: EpisodeBuffer,
        rng: np.random.Generator,
        weights: NetworkWeights,
    ):
        super().__init__(settings, buffer, rng)
        self._algorithm = _build_algorithm(settings)
        width, config = settings.width, OptimiserConfig(max_norm=1.0)
        # The updates need only `get_distribution` and `__call__`, not the declared network types.
        actor: Any = BranchingActor(weights)
        critic: Any = BranchingCritic(
            network.init_weights(width, rng), network.init_layer(rng, 2 * width, width)
        )
        target_critic = critic if settings.critic_tau else None
        self._state = ReinforcementState(
            BaselineState(critic, target_critic, Optimiser.create(critic, config)),
            StochasticActorState(actor, Optimiser.create(actor, config), np.zeros((), bool)),
            np.zeros((), np.int64),
        )

    def is_update_due(self, is_collection_finished: bool = False) -> bool:
        required_count = 1 if is_collection_finished else self._settings.rollout_steps
        return self._buffer.decision_count >= required_count or self._buffer.is_half_full

    def run_updates(self, progress: float) -> None:
        critic_state, actor_state, update_count = self._state
        graphs = self._buffer.list_graphs()
        batches = list(self._packer.iterate_batches(graphs, self._rng.permutation(len(graphs))))
        values = np.empty(len(graphs) + 1)  # The last element receives the padding's values.
        baseline = cast(BranchingCritic, critic_state.baseline_network)
        for indices, batch in batches:
            values[indices] = _predict_values(baseline, batch)
        columns = self._build_rollout_columns(values[:-1])
        decay = compute_decay_factor("linear", progress, 0.1)
        learning_rate = np.asarray(self._settings.learning_rate * decay, np.float32)
        entropy_weight = self._algorithm.compute_entropy_weight(int(update_count))
        schedules = learning_rate, np.asarray(entropy_weight, np.float32)
        for batch_index, (indices, batch) in enumerate(batches):
            rollout_batch = RolloutBatch(batch, *(column[indices] for column in columns))
            info = MinibatchInfo(indices >= 0, np.asarray(batch_index == 0), *schedules)
            critic_state, actor_state, metrics = _update_networks(
                self._algorithm, critic_state, actor_state, rollout_batch, info
            )
            self._record_metrics(metrics)
        self._state = ReinforcementState(critic_state, actor_state, np.asarray(update_count + 1))
        self._buffer.clear()

    def get_state(self) -> storage.Arrays:
        return storage.flatten_tree(self._state)

    def set_state(self, arrays: storage.Arrays) -> None:
        self._state = storage.unflatten_tree(self._state, arrays)

    def _build_rollout_columns(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the fields of `RolloutBatch` after `observation`, from the critic's `values`."""
        clipped_values = values.clip(0, MAX_LOG_SIZE)
        boundaries = np.cumsum([len(episode.graphs) for episode in self._buffer])[:-1]
        estimates = np.split(np.exp(clipped_values), boundaries)

        def compute_log_costs(gae_lambda: float) -> np.ndarray:
            costs = [
                compute_node_costs(episode.labels, estimate, self._settings.returns, gae_lambda)
                for episode, estimate in zip(self._buffer, estimates, strict=True)
            ]
            return np.log(np.concatenate(costs))

        advantages = clipped_values - compute_log_costs(self._algorithm.gae_lambda)
        targets = compute_log_costs(1.0)
        explained = compute_explained_variance(values, targets)
        self._record_metrics({"mean_advantage": advantages.mean(), "explained_variance": explained})
        columns = (
            self._buffer.concatenate_labels("action")[:, None],
            self._buffer.concatenate_labels("log_prob"),
            standardise_masked(advantages, np.ones(len(values), bool)),
            targets,
        )
        return [np.asarray(column, np.float32) for column in columns]

    def _get_device_weights(self) -> NetworkWeights:
        actor: Any = self._state.actor.actor
        return actor.weights
