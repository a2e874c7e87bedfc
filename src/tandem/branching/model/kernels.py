"""Compiles the network for inference on one core, without padding or BLAS threads.

Numba's cache is keyed by the contents of this file, so delete it after editing `network`.
"""

from collections.abc import Callable

import numpy as np
from numba.extending import overload, register_jitable

from tandem.branching.model import network
from tandem.branching.model.compilation import compile_cached

type Kernel = Callable[..., object]

_JIT_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}


def _register_overload(function: Kernel) -> Callable[[Kernel], None]:
    """Make Numba compile the decorated kernel in place of `function`."""

    def register_kernel(kernel: Kernel) -> None:
        overload(function, jit_options=_JIT_OPTIONS, strict=False)(lambda *_: kernel)

    return register_kernel


@_register_overload(network.apply_linear)
def _apply_linear(inputs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    input_size, width = inputs.shape[1], layer.shape[1]
    outputs = np.empty((len(inputs), width), np.float32)
    for i in range(len(inputs)):
        for j in range(width):
            outputs[i, j] = layer[input_size, j]
        for k in range(0, input_size, 4):  # Unrolled, because the stores dominate the cost.
            a, b, c, d = inputs[i, k], inputs[i, k + 1], inputs[i, k + 2], inputs[i, k + 3]
            for j in range(width):
                outputs[i, j] += (
                    a * layer[k, j]
                    + b * layer[k + 1, j]
                    + c * layer[k + 2, j]
                    + d * layer[k + 3, j]
                )
    return outputs


@_register_overload(network.apply_relu)
def _apply_relu(inputs: np.ndarray) -> np.ndarray:
    for i in range(len(inputs)):
        for j in range(inputs.shape[1]):
            inputs[i, j] = max(inputs[i, j], np.float32(0))
    return inputs


@_register_overload(network.aggregate_messages)
def _aggregate_messages(
    sources: np.ndarray,
    targets: np.ndarray,
    edges: np.ndarray,
    layer: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
) -> np.ndarray:
    sums, degrees = np.zeros_like(targets), np.zeros(len(targets), np.float32)
    for edge in range(len(edges)):
        source, target = np.uint32(senders[edge]), np.uint32(receivers[edge])
        a, b, c = edges[edge, 0], edges[edge, 1], edges[edge, 2]
        degrees[target] += 1
        for j in range(sums.shape[1]):
            edge_term = a * layer[0, j] + b * layer[1, j] + c * layer[2, j] + layer[3, j]
            message = sources[source, j] + targets[target, j] + edge_term
            sums[target, j] += max(message, np.float32(0))
    for i in range(len(sums)):
        scale = np.float32(1 / np.sqrt(degrees[i] + 1))
        for j in range(sums.shape[1]):
            sums[i, j] *= scale
    return sums


for _shared in network.apply_graph_convolution, network.compute_embeddings, network.compute_logits:
    register_jitable(_shared)


@compile_cached
def compute_logits(weights: network.NetworkWeights, graph: network.BipartiteGraph) -> np.ndarray:
    """Run `network.compute_logits` as machine code."""
    return network.compute_logits(weights, graph)  # type: ignore[return-value]
