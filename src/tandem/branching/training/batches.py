"""Packs graphs of any size into batches of one shape, so that an update compiles once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tandem.branching.model.network import BipartiteGraph

MIN_CAPACITY, MAX_CAPACITY = 256, 2**18
"""Rows of each feature table. Only a single large graph may exceed the maximum."""
_CANDIDATES, _CONSTRAINTS, _EDGES = range(3)


class PackedBatch(NamedTuple):
    """The disjoint union of `batch_size` graphs. The padding forms one more, unreferenced graph."""

    graph: BipartiteGraph
    candidate_segments: np.ndarray
    """The graph index of each candidate, of shape `(candidate_capacity,)`."""
    constraint_segments: np.ndarray
    """The graph index of each constraint, of shape `(constraint_capacity,)`."""
    candidate_indices: np.ndarray
    """Each graph's rows of `graph.candidates`, padded with -1 to `(batch_size, action_count)`."""

    @property
    def valid_mask(self) -> np.ndarray:
        return self.candidate_indices[:, 0] >= 0

    @property
    def float32_graph(self) -> BipartiteGraph:
        """`graph`, whose features are stored as float16."""
        return BipartiteGraph(*(a.astype(np.float32) if a.ndim == 2 else a for a in self.graph))


class BatchPacker:
    """Chooses table capacities from the first graphs, and increases them only when required."""

    def __init__(self, batch_size: int):
        self._batch_size = batch_size
        self._capacities = np.zeros(3, int)
        self._action_count = 0

    def iterate_batches(
        self, graphs: Sequence[BipartiteGraph], order: np.ndarray
    ) -> Iterator[tuple[np.ndarray, PackedBatch]]:
        """Yield `(indices, batch)`, where `indices` into `graphs` are padded with -1.

        Args:
            graphs: The data set.
            order: The indices of the graphs to pack, of shape `(sample_count,)`.
        """
        sizes = np.array([[len(table) for table in graphs[index][:3]] for index in order])
        if ((max_sizes := sizes.max(0)) >= self._capacities).any():
            mean_total = np.clip(self._batch_size * sizes.mean(0), MIN_CAPACITY, MAX_CAPACITY)
            required = _round_capacity(np.maximum(mean_total, 2 * max_sizes))
            self._capacities = np.maximum(self._capacities, required)
        if max_sizes[_CANDIDATES] > self._action_count:
            self._action_count = max(MIN_CAPACITY, int(_round_capacity(4 * max_sizes[_CANDIDATES])))
        while len(order):
            count = int((sizes[: self._batch_size].cumsum(0) < self._capacities).all(1).sum())
            batch = self._pack_graphs([graphs[index] for index in order[:count]], sizes[:count])
            yield _pad_rows(order[:count], self._batch_size, -1), batch
            order, sizes = order[count:], sizes[count:]

    def _pack_graphs(self, graphs: list[BipartiteGraph], sizes: np.ndarray) -> PackedBatch:
        offsets, capacities = sizes.cumsum(0) - sizes, self._capacities
        fields = [np.concatenate(field) for field in zip(*graphs, strict=True)]
        tables = [_pad_rows(fields[table], capacities[table], 0) for table in range(3)]
        endpoints, segments = [], []
        for table in _CANDIDATES, _CONSTRAINTS:
            nodes = fields[3 + table] + offsets[:, table].repeat(sizes[:, _EDGES])
            padding_node = capacities[table] - 1
            endpoints.append(_pad_rows(nodes.astype(np.int32), capacities[_EDGES], padding_node))
            graph_indices = np.arange(len(graphs), dtype=np.int32).repeat(sizes[:, table])
            segments.append(_pad_rows(graph_indices, capacities[table], self._batch_size))
        actions = np.arange(self._action_count)
        indices = np.where(actions < sizes[:, :1], offsets[:, :1] + actions, -1).astype(np.int32)
        indices = _pad_rows(indices, self._batch_size, -1)
        return PackedBatch(BipartiteGraph(*tables, *endpoints), segments[0], segments[1], indices)


def _pad_rows(table: np.ndarray, row_count: int, fill_value: int) -> np.ndarray:
    padded = np.empty((row_count, *table.shape[1:]), table.dtype)
    padded[: len(table)], padded[len(table) :] = table, fill_value
    return padded


def _round_capacity(sizes: np.ndarray) -> np.ndarray:
    """Round up to a power of sqrt(2), so that similar runs share compiled programs."""
    return np.ceil(2 ** (np.ceil(2 * np.log2(sizes)) / 2)).astype(int)
