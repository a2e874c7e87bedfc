"""Offsets that keep wide observations distinguishable in float32."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance

from tandem.spaces.construction import build_spaces
from tandem.spaces.serialisation import deserialise_spaces, serialise_spaces

UNIT_BOX = Box(-1, 1, (1,))
WIDE_BOX = Box(-np.inf, np.inf, (2,), np.float64)


def build_centred_spaces(observation_space, action_space=UNIT_BOX, critic_only=()):
    spaces = build_spaces(observation_space, action_space, "float32", critic_only)
    spaces.enable_centring()
    return spaces


def copy_through_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [
        (np.float64, 1_700_000_000),
        (np.int32, 1_700_000_000),
        (np.uint32, 4_000_000_000),
        (np.int64, -1_700_000_000_000_000_001),
        (np.uint64, 2**64 - 100),
    ],
)
def test_only_columns_with_a_large_offset_are_centred(dtype, offset):
    spaces = build_centred_spaces(Box(0, 9, (2,), dtype) if dtype != np.float64 else WIDE_BOX)
    observations = np.array([[offset, 5], [offset + 3, 6], [offset - 1, 7]], dtype)
    expected = [[0, 5], [3, 6], [-1, 7]]
    assert [spaces.encode(observation).tolist() for observation in observations] == expected
    assert spaces.encode_unchecked([observations]).tolist() == expected
    restored = deserialise_spaces(copy_through_json(serialise_spaces(spaces)))
    assert restored.encode(observations[::-1]).tolist() == expected[::-1]
    assert "offsets" not in serialise_spaces(spaces, with_offsets=False)
    assert spaces.vector_shape is None


def test_narrow_bounds_lower_the_threshold():
    spaces = build_centred_spaces(Box(47.1, 47.1001, (1,), np.float64))
    rows = spaces.encode([[47.10005], [47.1000501]])
    assert rows.ravel() == pytest.approx([0, 1e-7], abs=1e-12)


def test_ordinary_float64_observations_are_only_cast():
    spaces, observation = build_centred_spaces(WIDE_BOX), np.array([0.1, -900.7])
    assert spaces.encode(observation).tobytes() == observation.astype(np.float32).tobytes()
    assert spaces.encode([1e6, 0]).tolist() == [1e6, 0]
    assert spaces.vector_shape == (2,)
    assert "offsets" not in serialise_spaces(spaces)


def test_actor_spaces_share_the_offsets_of_their_own_fields():
    spaces = build_centred_spaces(Dict(a=WIDE_BOX, b=WIDE_BOX), critic_only=["b"])
    spaces.encode({"a": [1e9, 1], "b": [2, 3e9]})
    assert spaces.encode({"a": [1e9 + 1, 1], "b": [2, 3e9 + 4]}).tolist() == [1, 1, 2, 4]
    restored = deserialise_spaces(serialise_spaces(spaces.get_policy_spaces()))
    assert restored.encode({"a": [1e9 + 2, 1]}).tolist() == [2, 1]


def test_set_state_replaces_the_offsets():
    saved, resumed = build_centred_spaces(WIDE_BOX), build_centred_spaces(WIDE_BOX)
    saved.encode([1e9, 0])
    resumed.encode([2e9, 0])
    resumed.set_state(copy_through_json(saved.get_state()))
    assert resumed.encode([1e9 + 1, 0]).tolist() == [1, 0]
    resumed.enable_centring()
    resumed.set_state({})
    assert resumed.encode([1e9, 0]).tolist() == [1e9, 0]


def test_graph_edges_are_centred_from_the_first_graph_that_has_any():
    graph_space = Graph(WIDE_BOX, WIDE_BOX)
    spaces, nodes = (
        build_centred_spaces(graph_space, Discrete(2)),
        np.array([[1e9, 1], [1e9 + 2, 1]]),
    )
    spaces.encode(GraphInstance(nodes, None, None))
    graph = GraphInstance(
        nodes + np.array([1, 0]), np.array([[0, 5e9], [0, 5e9 + 1]]), np.eye(2, dtype=int)
    )
    larger_env_spaces = spaces.match_spaces(build_spaces(graph_space, Discrete(9), "float32"))
    for graph_spaces in spaces, spaces.get_policy_spaces(), larger_env_spaces:
        node_rows, edge_rows = graph_spaces.select_moment_columns(graph_spaces.encode([graph]))
        assert (node_rows.tolist(), edge_rows.tolist()) == ([[1, 1], [3, 1]], [[0, 0], [0, 1]])
