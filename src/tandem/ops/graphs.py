"""Variable-size graphs: packed into one flat array each, and collated into a padded batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tandem.ops.arrays import Array
from tandem.ops.normalise import Normaliser

MIN_BUCKET_SIZE = 16
HEADER_SIZE = 4


class GraphBatch(NamedTuple):
    """Graphs that are zero-padded to a common number of nodes and of edges."""

    nodes: Array
    """Shape (batch, nodes, node_features)."""
    edges: Array
    """Shape (batch, edges, edge_features)."""
    links: Array
    """The source and target node index of each edge. Shape (batch, edges, 2)."""
    is_node: Array
    """False for padding. Shape (batch, nodes)."""
    is_edge: Array
    """False for padding. Shape (batch, edges)."""
    is_candidate: Array
    """The action mask. Shape (batch, nodes)."""


class GraphNormaliser(NamedTuple):
    """Normalises the node features and the edge features of a `GraphBatch`."""

    nodes: Normaliser
    edges: Normaliser

    def __call__(self, graphs: GraphBatch) -> GraphBatch:
        return graphs._replace(nodes=self.nodes(graphs.nodes), edges=self.edges(graphs.edges))


def pack_graph(
    nodes: np.ndarray, edges: np.ndarray, links: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    """Concatenate the shapes of a node table and an edge table, and both flattened tables.

    The arguments are the unpadded fields of `GraphBatch`, without the batch axis.
    """
    tables = np.column_stack([is_candidate, nodes]), np.column_stack([links, edges])
    header = [*tables[0].shape, *tables[1].shape]
    return np.concatenate([header, *(table.ravel() for table in tables)], dtype=nodes.dtype)


def unpack_graph(graph: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a packed `graph`'s tables: (nodes, 1 + node_features), (edges, 2 + edge_features)."""
    node_count, node_width, edge_count, edge_width = map(int, graph[:HEADER_SIZE])
    edge_offset = HEADER_SIZE + node_count * node_width
    return (
        graph[HEADER_SIZE:edge_offset].reshape(node_count, node_width),
        graph[edge_offset:].reshape(edge_count, edge_width),
    )


def batch_graphs(graphs: Sequence[np.ndarray]) -> GraphBatch:
    """Collate packed `graphs`. Sizes are rounded up to powers of two to limit recompilation."""
    node_tables, edge_tables = zip(*map(unpack_graph, graphs), strict=True)
    (nodes, is_node), (edges, is_edge) = _pad_tables(node_tables), _pad_tables(edge_tables)
    links = edges[..., :2].astype(np.int32)
    return GraphBatch(nodes[..., 1:], edges[..., 2:], links, is_node, is_edge, nodes[..., 0] > 0)


def _pad_tables(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(table) for table in tables])
    bucket_size = max(MIN_BUCKET_SIZE, 1 << int(lengths.max() - 1).bit_length())
    valid_mask = np.arange(bucket_size) < lengths[:, None]
    padded = np.zeros((*valid_mask.shape, tables[0].shape[1]), tables[0].dtype)
    padded[valid_mask] = np.concatenate(tables)
    return padded, valid_mask
