"""Imitation learning of strong branching's ranking of the candidates."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tandem import storage
from tandem.branching.model.network import NetworkWeights, compute_logits
from tandem.branching.training.batches import PackedBatch
from tandem.branching.training.episodes import EpisodeBuffer, SolveEpisode
from tandem.branching.training.learner import BranchingLearner
from tandem.branching.training.settings import BranchingSettings
from tandem.loops.learner import Metrics
from tandem.nn.compiled import COMPILER_OPTIONS, bounded_jit
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import Categorical
from tandem.ops.schedules import compute_decay_factor

TARGET_EXPONENT = 3.0
"""The target is proportional to this power of the scores, so a near tie is a small error."""
REPLAY_RATIO = 16
"""The mean number of times that a decision is sampled during collection."""
SAMPLES_PER_CALL = 256
_PENDING_SAMPLES_KEY = "owed"
"""The checkpoint's key for the number of pending samples."""


def compute_imitation_loss(
    weights: NetworkWeights, batch: PackedBatch, probed: Array, scores: Array
) -> tuple[Scalar, Metrics]:
    """Return the cross-entropy over the probed candidates, and metrics.

    Args:
        weights: The network.
        batch: The graphs.
        probed: Candidate indices within each graph, padded with -1 to `(batch_size, probes)`.
        scores: Their log strong branching scores, of shape `(batch_size, probes)`.
    """
    logits = compute_logits(weights, batch.float32_graph)[batch.candidate_indices[:, :1] + probed]
    policy = Categorical.from_mask(probed >= 0, logits)
    expert = Categorical.from_mask(probed >= 0, TARGET_EXPONENT * scores)
    log_likelihoods = (expert.compute_probabilities() * policy.compute_log_probabilities()).sum(-1)
    loss = -log_likelihoods.mean(where=batch.valid_mask)
    greedy_actions = policy.logits.argmax(-1, keepdims=True)
    greedy_scores = jnp.take_along_axis(expert.logits, greedy_actions, -1)[:, 0]
    agreement = (greedy_scores == expert.logits.max(-1)).mean(where=batch.valid_mask)
    return loss, {"imitation_loss": loss, "agreement": agreement}


@partial(bounded_jit, compiler_options=COMPILER_OPTIONS)
def _update_weights(
    weights: NetworkWeights,
    optimiser: Optimiser,
    learning_rate: Array,
    batch: PackedBatch,
    probed: Array,
    scores: Array,
) -> tuple[NetworkWeights, Optimiser, Metrics]:
    compute_gradient = jax.grad(compute_imitation_loss, has_aux=True)
    gradient, metrics = compute_gradient(weights, batch, probed, scores)
    return *optimiser.step(weights, gradient, learning_rate), metrics


class ImitationLearner(BranchingLearner):
    """Trains `weights` on the decisions of `ExpertBrancher`, sampled uniformly from `buffer`."""

    def __init__(
        self,
        settings: BranchingSettings,
        buffer: EpisodeBuffer,
        rng: np.random.Generator,
        weights: NetworkWeights,
    ):
        super().__init__(settings, buffer, rng)
        self._weights = weights
        self._optimiser = Optimiser.create(weights, OptimiserConfig(beta2=0.99, max_norm=2.0))
        self._pending_sample_count = 0
        self._indexed_episode_count = -1

    def add_episode(self, episode: SolveEpisode) -> None:
        super().add_episode(episode)
        self._pending_sample_count += REPLAY_RATIO * len(episode.graphs)

    def is_update_due(self, is_collection_finished: bool = False) -> bool:
        # After collection no solves compete for time, so the replay ratio doubles.
        extra_count = is_collection_finished * REPLAY_RATIO * self._buffer.decision_count
        return self._buffer.decision_count > 0 and self._pending_sample_count + extra_count > 0

    def run_updates(self, progress: float) -> None:
        if self._indexed_episode_count != self._buffer.count:
            self._indexed_episode_count = self._buffer.count
            self._graphs = self._buffer.list_graphs()
            self._probed, self._scores = map(self._buffer.concatenate_labels, ("probed", "scores"))
        decay = compute_decay_factor("linear", progress, 0.02)
        learning_rate = np.asarray(self._settings.imitation_rate * decay, np.float32)
        order = self._rng.integers(len(self._graphs), size=SAMPLES_PER_CALL)
        for indices, batch in self._packer.iterate_batches(self._graphs, order):
            labels = self._probed[indices], self._scores[indices]
            weights, optimiser, metrics = _update_weights(
                self._weights, self._optimiser, learning_rate, batch, *labels
            )
            self._record_metrics(metrics)
            self._weights, self._optimiser = weights, optimiser
            self._pending_sample_count -= int((indices >= 0).sum())

    def get_state(self) -> storage.Arrays:
        return storage.flatten_tree(self._build_state_tree())

    def set_state(self, arrays: storage.Arrays) -> None:
        tree = storage.unflatten_tree(self._build_state_tree(), arrays)
        self._weights, self._optimiser = tree["weights"], tree["optimiser"]
        self._pending_sample_count = int(tree[_PENDING_SAMPLES_KEY])

    def _build_state_tree(self) -> dict[str, Any]:
        return {
            "weights": self._weights,
            "optimiser": self._optimiser,
            _PENDING_SAMPLES_KEY: np.int64(self._pending_sample_count),
        }

    def _get_device_weights(self) -> NetworkWeights:
        return self._weights
