"""An exported policy's inputs and outputs, and the pure function between them."""

from abc import ABC, abstractmethod
from typing import NamedTuple, cast

import numpy as np

from tandem.agent import Carry
from tandem.ops.arrays import Array, get_namespace
from tandem.ops.graphs import GraphBatch, GraphNormaliser
from tandem.ops.normalise import Normaliser
from tandem.policy import Policy
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.graphs import GraphSpaces
from tandem.spaces.observations import Field, ImageField, OneHotField


class TensorSpec(NamedTuple):
    """An input or output of an exported policy. An axis with a name has any size."""

    name: str
    shape: tuple[int | str, ...]
    dtype: np.dtype


class PolicySignature(ABC):
    """The deterministic `policy` as a function of arrays that match `inputs`.

    Attributes:
        has_mask: Whether the last input is an action mask.
        output_names: The names of the arrays that a call returns.
    """

    inputs: list[TensorSpec]
    output_names: list[str]

    def __init__(self, policy: Policy, has_mask: bool):
        self.policy, self.spaces, self.has_mask = policy, policy.spaces, has_mask

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        return self.decode_outputs(self.select_actions(self.encode_inputs(*arrays)))

    def select_actions(self, observations: Array | GraphBatch) -> Array:
        """Return encoded actions of shape `(batch, chunk * size)` for encoded `observations`."""
        # The file is stateless: its caller supplies the history and steps through the chunk.
        _, actions = self.policy.agent.act(Carry(), observations, None)
        return actions

    @abstractmethod
    def encode_inputs(self, *arrays: Array) -> Array | GraphBatch:
        """Convert `arrays`, one for each of `inputs`, to the normaliser's input."""

    @abstractmethod
    def decode_outputs(self, rows: Array) -> tuple[Array, ...]:
        """Convert the result of `select_actions` to one array for each of `output_names`."""

    @abstractmethod
    def sample_inputs(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Sample `count` observations or nodes, with the means and deviations of training."""

    def _describe_field(self, field: Field, axes: tuple[int | str, ...], *root: str) -> TensorSpec:
        dtype = {ImageField: "uint8", OneHotField: "int64"}.get(type(field), self.spaces.dtype.name)
        if (offset := self.spaces.centring.offsets.get(field.name)) is not None:
            dtype = "float64" if offset.dtype.kind == "f" else "int64"
        name = ".".join(map(str, (*root, *field.path)))
        return TensorSpec(name, (*axes, *field.shape), np.dtype(dtype))

    def _sample_field(
        self,
        field: Field,
        spec: TensorSpec,
        count: int,
        normaliser: Normaliser,
        start: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Sample `count` values of `field`, whose columns in `normaliser` begin at `start`."""
        shape = [count, *map(int, spec.shape[1:])]
        if isinstance(field, ImageField):
            return rng.integers(field.max_value, size=shape, dtype=np.uint8, endpoint=True)
        if isinstance(field, OneHotField):
            bounds = np.array([(option.start, option.stop) for option in field.options])
            low, high = (bound.reshape(field.shape) for bound in bounds.T)
            return rng.integers(low, high, shape)
        if self.spaces.observation_mask and field in self.spaces.observation_mask.fields:
            return rng.integers(2, size=shape).astype(spec.dtype)
        shift, scale = (
            np.reshape(column[start : start + field.size], field.shape)
            for column in (normaliser.shift, normaliser.scale)
        )
        values = (shift + rng.standard_normal(shape) / scale).astype(spec.dtype)
        offset = self.spaces.centring.offsets.get(field.name)
        return values if offset is None else values + offset.astype(spec.dtype)


class BatchSignature(PolicySignature):
    """Takes a batch, with one input for each array of the observation."""

    def __init__(self, policy: Policy, has_mask: bool):
        super().__init__(policy, has_mask)
        self._history = policy.actor.encoder.history
        self._chunk = policy.origin.settings.get("chunk", 1)
        axes = ("batch",) if self._history == 1 else ("batch", self._history)
        self.inputs = [
            self._describe_field(field, axes, "observation") for field in self.spaces.fields
        ]
        if has_mask:
            shape = "batch", self.spaces.actions.mask_size
            self.inputs.append(TensorSpec("mask", shape, np.dtype(bool)))
        self.output_names = ["action", "chunk"] if self._chunk > 1 else ["action"]

    def encode_inputs(self, *arrays: Array) -> Array:
        if not self.has_mask:
            return self.spaces.encode_unchecked(arrays)
        mask = arrays[-1][:, None] if self._history > 1 else arrays[-1]
        return self.spaces.encode_unchecked(arrays[:-1], mask)

    def decode_outputs(self, rows: Array) -> tuple[Array, ...]:
        codec = self.spaces.actions
        if self._chunk == 1:
            return (codec.decode(rows),)
        chunks = codec.decode(rows.reshape(-1, self._chunk, codec.size))
        return chunks[:, 0], chunks

    def sample_inputs(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        normaliser, codec = cast(Normaliser, self.policy.normaliser), self.spaces.actions
        field_slices = self.spaces.layout.field_slices.items()
        arrays = [
            self._sample_field(field, spec, count, normaliser, columns.start, rng)
            for (field, columns), spec in zip(field_slices, self.inputs, strict=False)
        ]
        if self.has_mask and isinstance(codec, DiscreteActionCodec):
            scores = [rng.random((count, choice_count)) for choice_count in codec.counts]
            arrays.append(np.hstack([score >= score.max(1, keepdims=True) / 2 for score in scores]))
        return arrays


class GraphSignature(PolicySignature):
    """Takes one graph of any size."""

    spaces: GraphSpaces

    def __init__(self, policy: Policy, has_mask: bool):
        super().__init__(policy, has_mask)
        self._field_specs = {
            field: self._describe_field(field, field.path[:1]) for field in self.spaces.all_fields
        }
        links_spec = TensorSpec("edge_links", ("edges", 2), np.dtype(np.int64))
        self.inputs = [*self._field_specs.values(), links_spec]
        if has_mask:
            self.inputs.append(TensorSpec("mask", ("nodes",), np.dtype(bool)))
        self.output_names = ["action"]

    def encode_inputs(self, *arrays: Array) -> GraphBatch:
        xp, dtype = get_namespace(arrays[0]), self.spaces.dtype
        columns = {
            field: field.encode_unchecked(
                self.spaces.centring.centre_unchecked(field, values), dtype
            )
            for field, values in zip(self._field_specs, arrays, strict=False)
        }
        links = arrays[len(columns)]
        nodes, edges = (
            xp.concatenate([columns[field] for field in table], axis=1)
            if table
            else xp.zeros((links.shape[0], 0), dtype)
            for table in self.spaces.tables.values()
        )
        is_node, is_edge = (xp.ones(table.shape[0], bool) for table in (nodes, links))
        # ONNX's Reshape misreads an empty axis, so a graph gets one edge of padding.
        edges, links, is_edge = (
            xp.concatenate([table, np.zeros((1, *table.shape[1:]), table.dtype)])
            for table in (edges, links, is_edge)
        )
        parts = nodes, edges, links, is_node, is_edge, arrays[-1] if self.has_mask else is_node
        return GraphBatch(*(part[None] for part in parts))

    def decode_outputs(self, rows: Array) -> tuple[Array, ...]:
        return (self.spaces.actions.decode(rows)[0],)

    def sample_inputs(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        row_counts, arrays = {"nodes": count, "edges": 2 * (count - 1)}, []
        for name, table in self.spaces.tables.items():
            normaliser, start = getattr(cast(GraphNormaliser, self.policy.normaliser), name), 0
            for field in table:
                spec = self._field_specs[field]
                arrays.append(
                    self._sample_field(field, spec, row_counts[name], normaliser, start, rng)
                )
                start += field.size
        arrays.append(rng.integers(count, size=(row_counts["edges"], 2)))
        if self.has_mask:
            arrays.append(np.arange(count) % 3 != 1)
        return arrays


def build_signature(policy: Policy, has_mask: bool) -> PolicySignature:
    """Return the signature of `policy`, with a `mask` input if `has_mask`."""
    if isinstance(policy.spaces, GraphSpaces):
        return GraphSignature(policy, has_mask)
    return BatchSignature(policy, has_mask)
