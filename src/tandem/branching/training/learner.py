"""The interface that imitation and reinforcement learning share."""

from abc import ABC, abstractmethod
from collections import defaultdict

import jax
import numpy as np

from tandem.branching.model.network import NetworkWeights
from tandem.branching.training.batches import BatchPacker
from tandem.branching.training.episodes import EpisodeBuffer, SolveEpisode
from tandem.branching.training.settings import BranchingSettings
from tandem.loops.learner import Metrics, require_finite
from tandem.storage import Arrays


class BranchingLearner(ABC):
    """Updates the network from the episodes in `buffer`, sampling minibatches with `rng`."""

    def __init__(
        self, settings: BranchingSettings, buffer: EpisodeBuffer, rng: np.random.Generator
    ):
        self._settings, self._buffer, self._rng = settings, buffer, rng
        self._packer = BatchPacker(settings.batch_size)
        self._metrics: dict[str, list[float]] = defaultdict(list)

    @abstractmethod
    def is_update_due(self, is_collection_finished: bool = False) -> bool:
        """Return whether `run_updates` has work, given whether more episodes can arrive."""

    @abstractmethod
    def run_updates(self, progress: float) -> None:
        """Run a bounded number of updates. `progress` is the elapsed fraction of the budget."""

    @abstractmethod
    def get_state(self) -> Arrays:
        """Return the networks, the optimisers and the counters."""

    @abstractmethod
    def set_state(self, arrays: Arrays) -> None:
        """Restore `arrays` from `get_state`."""

    @abstractmethod
    def _get_device_weights(self) -> NetworkWeights: ...

    def add_episode(self, episode: SolveEpisode) -> None:
        """Append `episode` to the buffer."""
        self._buffer.append(episode)

    def get_weights(self) -> NetworkWeights:
        """Return the policy's weights as NumPy arrays, after checking that they are finite."""
        weights = jax.tree.map(np.array, self._get_device_weights())
        require_finite(zip(NetworkWeights._fields, weights, strict=True))
        return weights

    def pop_metrics(self) -> dict[str, float]:
        """Return the mean of each metric since the last call."""
        metrics, self._metrics = self._metrics, defaultdict(list)
        return {name: float(np.mean(values)) for name, values in metrics.items()}

    def _record_metrics(self, metrics: Metrics) -> None:
        require_finite(metrics.items())
        for name, value in metrics.items():
            self._metrics[name].append(float(value))
