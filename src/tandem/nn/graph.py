"""A message-passing graph network, with an actor and a value function that use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import jax
import numpy as np
from jax.tree_util import register_dataclass
from numpy.typing import DTypeLike

from tandem.nn.mlp import MLP, Network, apply_rms_norm, static_field
from tandem.ops.arrays import Array, get_namespace
from tandem.ops.distributions import Categorical
from tandem.ops.graphs import GraphBatch
from tandem.ops.noise import Noise

TYPICAL_NODE_COUNT = 16
"""Divides a sum over nodes, so that its initial magnitude is close to that of a mean."""


def segment_sum(rows: Array, segment_ids: Array, segment_count: int) -> Array:
    """Sum `rows`, (n, width), by `segment_ids`, (n,), into shape (segment_count, width)."""
    if not isinstance(rows, np.ndarray):
        return jax.ops.segment_sum(rows, segment_ids, segment_count, mode="promise_in_bounds")
    width = rows.shape[1]
    flat_indices = segment_ids[:, None] * width + np.arange(width)
    sums = np.bincount(flat_indices.ravel(), rows.ravel(), segment_count * width)
    return sums.reshape(segment_count, width).astype(rows.dtype)


def compute_node_mean(values: Array, is_node: Array) -> Array:
    """Average `values`, (batch, nodes, features), over the nodes of `is_node`, (batch, nodes)."""
    xp = get_namespace(values)
    node_counts = xp.maximum(is_node.sum(1, keepdims=True), 1).astype(values.dtype)
    return xp.where(is_node[..., None], values, 0).sum(1) / node_counts


@register_dataclass
@dataclass(frozen=True)
class MessagePassing:
    """Outputs (batch * nodes, 2 * size): each node's state, and the mean state of its graph.

    Each edge carries a message in both directions, gated by its features and the direction.
    """

    embedding: MLP
    gates: tuple[MLP, ...]
    updates: tuple[MLP, ...]

    @classmethod
    def create(
        cls,
        widths: Sequence[int],
        size: int,
        layer_count: int,
        rng: np.random.Generator,
        dtype: DTypeLike,
    ) -> Self:
        """Initialise a network.

        Args:
            widths: The number of node features and of edge features.
            size: The width of a node's state.
            layer_count: The number of message-passing rounds.
            rng: The source of the initial weights.
            dtype: The type of the weights.
        """
        node_width, edge_width = widths
        return cls(
            MLP.create((node_width + 1, size), rng, dtype),
            tuple(MLP.create((edge_width + 1, size), rng, dtype) for _ in range(layer_count)),
            tuple(MLP.create((2 * size, size, size), rng, dtype) for _ in range(layer_count)),
        )

    def __call__(self, graphs: GraphBatch) -> Array:
        xp, (batch_size, node_count, _) = get_namespace(graphs.nodes), graphs.nodes.shape
        is_edge, total_nodes = graphs.is_edge.reshape(-1, 1), batch_size * node_count
        links = (graphs.links + node_count * xp.arange(batch_size)[:, None, None]).reshape(-1, 2)
        senders, receivers = links.T.ravel(), links[:, ::-1].T.ravel()
        edges = xp.where(is_edge, graphs.edges.reshape(links.shape[0], graphs.edges.shape[2]), 0)
        direction = xp.ones((links.shape[0], 1), edges.dtype)
        edges = xp.concatenate([xp.hstack([edges, direction]), xp.hstack([edges, -direction])])
        edge_mask = xp.concatenate([is_edge, is_edge]).astype(edges.dtype)

        nodes = xp.where(graphs.is_node[..., None], graphs.nodes, 0).reshape(total_nodes, -1)
        degrees = segment_sum(edge_mask, receivers, total_nodes)
        state = self.embedding(xp.hstack([nodes, xp.log1p(degrees)]))
        for gate, update in zip(self.gates, self.updates, strict=True):
            messages = state[senders] * (gate(edges) * edge_mask)
            aggregated = segment_sum(messages, receivers, total_nodes)
            state = apply_rms_norm(state + update(xp.hstack([state, aggregated])))
        pooled = compute_node_mean(state.reshape(batch_size, node_count, -1), graphs.is_node)
        return xp.hstack([state, xp.repeat(pooled, node_count, axis=0)])


@register_dataclass
@dataclass(frozen=True)
class NodeEncoder:
    """Outputs features of shape (batch * nodes, features), including rows for the padding."""

    network: Network
    history: ClassVar[int] = 1

    def __call__(self, graphs: GraphBatch) -> Array:
        return self.network(graphs).reshape(graphs.is_node.size, -1)


@register_dataclass
@dataclass(frozen=True)
class NodeActor:
    """A categorical policy over each graph's candidate nodes. Actions have shape (batch, 1)."""

    encoder: NodeEncoder
    network: Network
    noise: Noise = static_field(default=Noise((1,), "uniform"))

    def get_distribution(self, graphs: GraphBatch) -> Categorical:
        """Return the distribution over the nodes of `graphs`, with logits (batch, 1, nodes)."""
        logits = self.network(self.encoder(graphs)).reshape(graphs.is_candidate.shape)
        return Categorical.from_mask(graphs.is_candidate[:, None], logits[:, None])

    def __call__(self, graphs: GraphBatch, noise: Array | None) -> Array:
        return self.get_distribution(graphs).select_action(noise)


@register_dataclass
@dataclass(frozen=True)
class GraphValue:
    """State values, (batch,), as a mean plus a sum over nodes: only some scale with graph size."""

    encoder: NodeEncoder
    network: Network

    def __call__(self, graphs: GraphBatch) -> Array:
        outputs = self.network(self.encoder(graphs)).reshape(*graphs.is_node.shape, 2)
        mean, per_node = compute_node_mean(outputs, graphs.is_node).T
        return mean + per_node * graphs.is_node.sum(1).astype(per_node.dtype) / TYPICAL_NODE_COUNT
