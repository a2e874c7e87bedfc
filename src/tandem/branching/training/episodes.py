"""The decisions that training solves record, and the buffer that a checkpoint saves them from."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from tandem.branching.model.network import BipartiteGraph
from tandem.storage import Arrays

MAX_BYTES = 10**9
"""Above this size, the buffer evicts its oldest episodes."""


class SolveEpisode(NamedTuple):
    """The recorded decisions of one solve."""

    graphs: list[BipartiteGraph]
    labels: Arrays
    """Arrays with one row per graph: the expert's scores, or the actions and the tree structure."""

    @property
    def byte_count(self) -> int:
        return sum(array.nbytes for graph in self.graphs for array in graph)

    def to_arrays(self) -> Arrays:
        """Return `labels`, and each graph field concatenated, with its lengths."""
        arrays = dict(self.labels)
        for name, field in zip(BipartiteGraph._fields, zip(*self.graphs, strict=True), strict=True):
            arrays[name] = np.concatenate(field)
            arrays[f"{name}.lengths"] = np.array([len(array) for array in field])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Invert `to_arrays`."""
        labels = dict(arrays)
        fields = [
            np.split(labels.pop(name), labels.pop(f"{name}.lengths").cumsum()[:-1])
            for name in BipartiteGraph._fields
        ]
        return cls([BipartiteGraph(*graph) for graph in zip(*fields, strict=True)], labels)


class EpisodeBuffer:
    """An `AppendOnlyBuffer` whose rows are whole episodes."""

    row_bytes = MAX_BYTES  # Makes the checkpoint write one file per episode.

    def __init__(self) -> None:
        self.first_index = 0
        self.decision_count = 0
        self._episodes: deque[SolveEpisode] = deque()
        self._byte_count = 0

    def __iter__(self) -> Iterator[SolveEpisode]:
        return iter(self._episodes)

    @property
    def count(self) -> int:
        return self.first_index + len(self._episodes)

    @property
    def is_half_full(self) -> bool:
        return self._byte_count > MAX_BYTES / 2

    def append(self, episode: SolveEpisode) -> None:
        """Add `episode`, and evict the oldest episodes above `MAX_BYTES`."""
        self._episodes.append(episode)
        self._byte_count += episode.byte_count
        self.decision_count += len(episode.graphs)
        while self._byte_count > MAX_BYTES and len(self._episodes) > 1:
            self._evict_oldest()

    def clear(self) -> None:
        """Evict all episodes. `count` does not change."""
        while self._episodes:
            self._evict_oldest()

    def list_graphs(self) -> list[BipartiteGraph]:
        """Return the graphs of all decisions, oldest first."""
        return [graph for episode in self for graph in episode.graphs]

    def concatenate_labels(self, name: str) -> np.ndarray:
        """Return the label `name` of all decisions, oldest first."""
        return np.concatenate([episode.labels[name] for episode in self])

    def export_rows(self, start: int, stop: int) -> Arrays:
        """Return the episode with index `start`. `stop` is always `start + 1`."""
        return self._episodes[start - self.first_index].to_arrays()

    def import_rows(self, start: int, rows: Arrays) -> None:
        """Append `rows` from `export_rows` as the episode with index `start`."""
        self.first_index = start - len(self._episodes)
        self.append(SolveEpisode.from_arrays(rows))

    def _evict_oldest(self) -> None:
        oldest = self._episodes.popleft()
        self._byte_count -= oldest.byte_count
        self.decision_count -= len(oldest.graphs)
        self.first_index += 1
