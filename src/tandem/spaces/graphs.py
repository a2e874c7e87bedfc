"""Gymnasium's Graph observations, where the action selects a node."""

import zlib
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from tandem.errors import EnvError
from tandem.ops import graphs
from tandem.ops.distributions import Categorical
from tandem.ops.normalise import Normaliser, RunningMeanVariance
from tandem.replay.observation_storage import ColumnSpan
from tandem.spaces.actions import DiscreteActionCodec, parse_mask
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.layout import ObservationLayout
from tandem.spaces.observations import Field, iterate_fields

# Node indices are stored as float32.
MAX_NODES = 2**24


class GraphSpaces(Spaces):
    """Encodes a graph and its mask as one packed array, in a row with one object column.

    Attributes:
        tables: The fields of `"nodes"` and of `"edges"`.
        widths: The number of features of a node and of an edge.
    """

    observation: spaces.Graph
    actions: DiscreteActionCodec

    def __init__(self, observation: spaces.Graph, action: spaces.Space, dtype: DTypeLike):
        if not isinstance(action, spaces.Discrete):
            raise EnvError(
                f"With Graph observations the action picks a node, and the action space is "
                f"{action}. Make it Discrete, with the largest number of nodes."
            )
        super().__init__(observation, action, dtype)
        self.row_dtype, self.row_size = np.dtype(object), 1
        self.layout = ObservationLayout(slice(0, 0), slice(0, 1), slice(0, 1), {})
        self.spans = [ColumnSpan(1, ragged=True)]
        table_spaces = {"nodes": observation.node_space, "edges": observation.edge_space}
        self.tables = {
            name: [] if space is None else list(iterate_fields(space, (name,)))
            for name, space in table_spaces.items()
        }
        self.fields = []
        self.widths = [sum(field.size for field in table) for table in self.tables.values()]

    @property
    def all_fields(self) -> list[Field]:
        return [*self.tables["nodes"], *self.tables["edges"]]

    def encode(self, observation: object, mask: object = None, ended: bool = False) -> np.ndarray:
        if isinstance(observation, spaces.GraphInstance):
            row = np.empty(1, object)
            row[0] = self._pack_graph(observation, mask, ended)
            return row
        if not (isinstance(observation, list | tuple) and observation) or not all(
            isinstance(graph, spaces.GraphInstance) for graph in observation
        ):
            raise EnvError("the observation is not a gymnasium.spaces.GraphInstance")
        masks = [None] * len(observation) if mask is None else mask
        if not isinstance(masks, Sequence | np.ndarray) or len(masks) != len(observation):
            raise EnvError("there must be one mask for each graph")
        return np.array(
            [
                self.encode(graph, masks[index], ended and index == len(masks) - 1)
                for index, graph in enumerate(observation)
            ]
        )

    def _pack_graph(self, graph: spaces.GraphInstance, mask: object, ended: bool) -> np.ndarray:
        links = np.asarray([] if graph.edge_links is None else graph.edge_links)
        links = links if links.size else np.zeros((0, 2), int)
        nodes = self._encode_table(graph, "nodes", None)
        edges = self._encode_table(graph, "edges", len(links))
        node_count = len(nodes)
        if node_count > self.actions.mask_size:
            raise EnvError(
                f"the graph has {node_count} nodes, and the action space is {self.action}"
            )
        if links.dtype.kind not in "iu" or links.shape != (len(edges), 2):
            raise EnvError(f"edge_links is not {len(edges)} pairs of integers, one for each edge")
        if len(links) and not 0 <= links.min() <= links.max() < node_count:
            raise EnvError(f"edge_links names a node outside the {node_count} in the graph")
        allowed = np.ones(node_count, bool) if mask is None or ended else parse_mask(mask)
        if allowed.ndim != 1 or len(allowed) < node_count:
            raise EnvError(f"the mask is not {node_count} flags, one for each node")
        if not (ended or allowed[:node_count].any()):
            raise EnvError("the mask allows no action" if node_count else "the graph has no nodes")
        return graphs.pack_graph(nodes, edges, links, allowed[:node_count])

    def _encode_table(
        self, graph: spaces.GraphInstance, name: str, row_count: int | None
    ) -> np.ndarray:
        fields, values = self.tables[name], getattr(graph, name)
        if not fields:
            return np.zeros((row_count or 0, 0), self.dtype)
        if row_count == 0 or (isinstance(values, np.ndarray) and not values.size):
            return np.zeros((0, sum(field.size for field in fields)), self.dtype)
        centre = self.centring.centre_values if self.centring.is_active else None
        columns = [field.encode({name: values}, self.dtype, centre) for field in fields]
        if any(column.ndim != 2 for column in columns):
            raise EnvError(f"observation[{name!r}] does not have a row for each of the {name}")
        return np.concatenate(columns, axis=-1)

    def collate_rows(self, rows: np.ndarray) -> graphs.GraphBatch:
        return graphs.batch_graphs(rows[:, 0].tolist())

    def compute_checksum(self, row: np.ndarray) -> int:
        return zlib.crc32(row[0].data)

    def sample_random_actions(self, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        allowed = self.collate_rows(rows).is_candidate[:, None]
        return np.asarray(Categorical.from_mask(allowed, np.zeros(1)).select_action(uniform))

    def make_probe_batch(self, history: int) -> graphs.GraphBatch:
        nodes, edges = (
            np.sin(np.arange(3 * width), dtype=self.dtype).reshape(3, width)
            for width in self.widths
        )
        links = np.array([[0, 1], [1, 2], [0, 2]])
        return graphs.batch_graphs([graphs.pack_graph(nodes, edges, links, np.ones(3))])

    def init_moments(self) -> tuple[RunningMeanVariance, ...]:
        return tuple(map(RunningMeanVariance.empty, self.widths))

    def select_moment_columns(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        nodes, edges = map(np.concatenate, zip(*map(graphs.unpack_graph, rows[:, 0]), strict=True))
        return nodes[:, 1:], edges[:, 2:]

    def build_normaliser(
        self, moments: Sequence[RunningMeanVariance] = ()
    ) -> graphs.GraphNormaliser:
        if moments:
            tables = [table.build_normaliser(self.dtype) for table in moments]
        else:
            tables = [Normaliser.identity(width, self.dtype) for width in self.widths]
        return graphs.GraphNormaliser(*tables)

    def slice_actor_normaliser[N](self, normaliser: N) -> N:
        return normaliser

    def get_policy_spaces(self) -> Spaces:
        """A graph policy accepts any number of nodes."""
        unlimited = self._replace_action_space(self.action)
        unlimited.actions = DiscreteActionCodec(
            spaces.Discrete(MAX_NODES, start=self.actions.first[0])
        )
        return unlimited

    def match_spaces(self, env_spaces: Spaces) -> Spaces:
        if (
            not isinstance(env_spaces, GraphSpaces)
            or self.tables != env_spaces.tables
            or self.actions.first[0] != env_spaces.actions.first[0]
        ):
            raise self._build_mismatch_error(env_spaces)
        return self._replace_action_space(env_spaces.action)

    def _replace_action_space(self, action: spaces.Space) -> GraphSpaces:
        replaced = GraphSpaces(self.observation, action, self.dtype)
        replaced.centring = self.centring
        return replaced
