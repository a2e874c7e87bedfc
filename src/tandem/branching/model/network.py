"""The graph network, written once: JAX traces it for training, and Numba compiles it for inference.

Only `apply_linear`, `apply_relu` and `aggregate_messages` have a second form, in `kernels`.
"""

from typing import NamedTuple

import numpy as np

from tandem.ops.arrays import Array, get_namespace

CANDIDATE_FEATURE_COUNT, CONSTRAINT_FEATURE_COUNT, EDGE_FEATURE_COUNT = 60, 24, 3


class BipartiteGraph(NamedTuple):
    """The branching candidates, and the constraints that rounding one of them would violate."""

    candidates: np.ndarray
    """Shape `(candidate_count, CANDIDATE_FEATURE_COUNT)`."""
    constraints: np.ndarray
    """Shape `(constraint_count, CONSTRAINT_FEATURE_COUNT)`."""
    edges: np.ndarray
    """Shape `(edge_count, EDGE_FEATURE_COUNT)`."""
    edge_candidates: np.ndarray
    """The candidate index of each edge, of shape `(edge_count,)`."""
    edge_constraints: np.ndarray
    """The constraint index of each edge, of shape `(edge_count,)`."""


class NetworkWeights(NamedTuple):
    """The last row of each matrix is its bias. The four matrices of a convolution are stacked."""

    candidates: Array
    constraints: Array
    edges: Array
    to_constraints: Array
    to_candidates: Array
    hidden: Array
    output: Array


def init_layer(rng: np.random.Generator, *shape: int, gain: float = 1.0) -> np.ndarray:
    """Sample matrices of `shape`, scaled by `gain`, and append a zero bias row to each."""
    matrices = rng.normal(0, gain / shape[-2] ** 0.5, shape)
    return np.insert(matrices, shape[-2], 0, axis=-2).astype(np.float32)


def init_weights(width: int, rng: np.random.Generator) -> NetworkWeights:
    """Sample the initial weights of a network whose node embeddings have size `width`."""
    return NetworkWeights(
        candidates=init_layer(rng, CANDIDATE_FEATURE_COUNT, width, gain=2),
        constraints=init_layer(rng, CONSTRAINT_FEATURE_COUNT, width, gain=2),
        edges=init_layer(rng, 2, EDGE_FEATURE_COUNT, width),
        to_constraints=init_layer(rng, 4, width, width, gain=0.7),
        to_candidates=init_layer(rng, 4, width, width, gain=0.7),
        hidden=init_layer(rng, width, width, gain=1.4),
        output=init_layer(rng, width, 1, gain=0.1),
    )


def apply_linear(inputs: Array, layer: Array) -> Array:
    """Map `inputs` of shape `(n, i)` to `(n, o)` with a `layer` of shape `(i + 1, o)`."""
    return inputs @ layer[:-1] + layer[-1]


def apply_relu(inputs: Array) -> Array:
    """Return the elementwise maximum of `inputs` and 0."""
    return get_namespace(inputs).maximum(inputs, 0)


def aggregate_messages(
    sources: Array, targets: Array, edges: Array, layer: Array, senders: Array, receivers: Array
) -> Array:
    """Return each target's sum of incoming messages, divided by `sqrt(degree + 1)`.

    Args:
        sources: Source embeddings, of shape `(source_count, width)`.
        targets: Target embeddings, of shape `(target_count, width)`.
        edges: Edge features, of shape `(edge_count, EDGE_FEATURE_COUNT)`.
        layer: The edge embedding, of shape `(EDGE_FEATURE_COUNT + 1, width)`.
        senders: The source index of each edge, of shape `(edge_count,)`.
        receivers: The target index of each edge, of shape `(edge_count,)`.
    """
    xp = get_namespace(targets)
    messages = apply_relu(sources[senders] + targets[receivers] + apply_linear(edges, layer))
    degrees = xp.ones((len(targets), 1), targets.dtype).at[receivers].add(1)
    return xp.zeros_like(targets).at[receivers].add(messages) / xp.sqrt(degrees)


def apply_graph_convolution(
    layers: Array,
    edge_layer: Array,
    sources: Array,
    targets: Array,
    edges: Array,
    senders: Array,
    receivers: Array,
) -> Array:
    """Return new target embeddings. Matrix products are per node, which is cheaper than per edge.

    `layers` has shape `(4, width + 1, width)`. `aggregate_messages` describes the other arguments.
    """
    source_terms, target_terms = apply_linear(sources, layers[0]), apply_linear(targets, layers[1])
    messages = aggregate_messages(source_terms, target_terms, edges, edge_layer, senders, receivers)
    return apply_relu(apply_linear(targets, layers[2]) + apply_linear(messages, layers[3]))


def compute_embeddings(weights: NetworkWeights, graph: BipartiteGraph) -> tuple[Array, Array]:
    """Return the constraint and candidate embeddings, after one convolution in each direction."""
    candidates = apply_relu(apply_linear(graph.candidates, weights.candidates))
    constraints = apply_relu(apply_linear(graph.constraints, weights.constraints))
    edges, columns, rows = graph.edges, graph.edge_candidates, graph.edge_constraints
    constraints = apply_graph_convolution(
        weights.to_constraints, weights.edges[0], candidates, constraints, edges, columns, rows
    )
    candidates = apply_graph_convolution(
        weights.to_candidates, weights.edges[1], constraints, candidates, edges, rows, columns
    )
    return constraints, apply_relu(apply_linear(candidates, weights.hidden))


def compute_logits(weights: NetworkWeights, graph: BipartiteGraph) -> Array:
    """Return the policy's logits, of shape `(candidate_count,)`."""
    return apply_linear(compute_embeddings(weights, graph)[1], weights.output)[:, 0]
